"""Print the captures of a finished sweep, which its own tables omit.

Usage: python docs/captures.py SWEEP_DIRECTORY
"""

import sys

from pursuit_lab import Results

print("Captures per 25-step episode\n\n| team | captures |\n| --- | --- |")
for row in Results.load(sys.argv[1]).rows():
    print(f"| {row['team']} | {row['captures']:.2f} ± {row['captures_ci95']:.2f} |")
