"""Time Stable-Baselines3's PPO against the evader, and our IPPO until it reaches the same return.

Usage: python benchmarks/learning.py [SB3_TIMESTEPS]
"""

import re
import sys
import tempfile
from pathlib import Path

import pursuit_lab
from pursuit_lab.reporting.tables import Table
from workloads import run_python

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/trainers/sb3_example.py"

output = run_python(EXAMPLE, *(["--timesteps", sys.argv[1]] if sys.argv[1:] else []))[1]
row = re.findall(r"\| ppo .*", output)[0]
sb3_seconds = float(re.findall(r"Trained in (\d+) s", output)[0])
target_return = float(row.split("|")[3].split()[0])
timings = []
for seed in range(3):
    episodes, mean_return = 2_000, -1.0
    while mean_return < target_return:  # Each timing includes start-up and the learning curve.
        episodes *= 2
        with tempfile.TemporaryDirectory() as directory:
            options = ["--team", "ippo", "--episodes", episodes, "--seed", seed, "--out", directory]
            seconds, _ = run_python("-m", "pursuit_lab", "train", *options)
            mean_return = pursuit_lab.evaluate(directory, seed=1, baselines=False).short_reward.mean
    timings.append(seconds)
low, high = min(timings), max(timings)
rows = [
    ["Stable-Baselines3's PPO", f"{sb3_seconds:.0f}", ""],
    ["IPPO", f"{low:.1f} to {high:.1f}", f"{sb3_seconds / high:.0f} to {sb3_seconds / low:.0f}"],
]
print(Table(f"Until a return of {target_return}", ["trainer", "seconds", "speedup"], rows))
