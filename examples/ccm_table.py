"""Cross-map every pair of columns in a CSV file whose first column is the time.

Usage: python examples/ccm_table.py FILE.csv [TEST]
"""

import sys
from itertools import permutations

import numpy as np

from collab_wrappers import ccm_all_pairs

table = np.genfromtxt(sys.argv[1], delimiter=",", names=True)
series = {name: table[name] for name in table.dtype.names[1:]}
pairs = ccm_all_pairs(series, test=sys.argv[2] if sys.argv[2:] else "auto")
for index in permutations(range(len(series)), 2):
    print(
        f"{pairs.names[index[0]]} -> {pairs.names[index[1]]}: skill {pairs.skill[index]:.2f}, "
        f"{pairs.test[index]}, p = {pairs.p_value[index]:.3f}, q = {pairs.q_value[index]:.3f}"
        + (", direction undetermined" if pairs.undetermined[index] else "")
    )
