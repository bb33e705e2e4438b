"""Cross-play for the teams of a sweep: one of their agents joins each of the zoo's teams.

Usage: python examples/strangers.py runs/signal
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import pursuit_lab
from collab_wrappers import Estimate
from pursuit_lab.reporting.tables import Table

PARTNERS = ["chaser", "spring", "maddpg"]
returns: dict[str, list[np.ndarray]] = defaultdict(list)
for directory in sorted(Path(sys.argv[1]).glob("*_seed*")):
    condition, _, seed = directory.name.rpartition("_seed")
    result = pursuit_lab.cross_play([directory, *PARTNERS], seed=int(seed))
    returns[condition].append(result.matrix[0, 1:])
rows = [
    [name, *(f"{Estimate.of(column):.1f}" for column in np.transpose(by_seed))]
    for name, by_seed in returns.items()
]
print(Table("Reward in 25 steps against the evader; ± is over seeds", ["guest", *PARTNERS], rows))
