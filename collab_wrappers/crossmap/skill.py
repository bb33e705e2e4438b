"""Cross-map skill: the correlation of a series with its estimate from each state's neighbours.

One neighbour table serves any number of columns, which makes a null distribution cheap: the
columns are the resampled pendulums, the shifted causes, or the other series.
"""

import math
from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_inline, compile_kernel

_BLOCK_WIDTH = 256  # columns whose accumulators fit in the L1 cache
# The offset of each accumulator in `sums`.
_ESTIMATE, _WEIGHT, _N, _X, _Y, _XX, _YY, _XY = range(0, 8 * _BLOCK_WIDTH, _BLOCK_WIDTH)
_Batch = tuple[tuple[float, np.uint64], ...]  # the weights and column offsets of four neighbours


class Columns(NamedTuple):
    """The series to estimate. At state s, column c holds `values[offsets[s] + c]`."""

    values: np.ndarray  # flat, and roughly centred so that sums of squares keep their precision
    offsets: np.ndarray
    width: int
    gaps: bool = False  # whether `values` may hold NaN

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, rows: np.ndarray, gaps: bool = False) -> Columns:
        """Return the columns in which state s holds `matrix[rows[s]]`, flattened."""
        width = math.prod(matrix.shape[1:])
        return cls(matrix.ravel(), rows * width, width, gaps)


@compile_inline
def _compute_pearson(n: float, x: float, y: float, xx: float, yy: float, xy: float) -> float:
    """Return the correlation from sums, or 0 if either side is constant."""
    variance_x, variance_y = n * xx - x * x, n * yy - y * y
    if not (variance_x > 1e-12 * n * xx and variance_y > 1e-12 * n * yy):
        return 0.0
    return min(max((n * xy - x * y) / math.sqrt(variance_x * variance_y), -1.0), 1.0)


@compile_inline
def _mask_nan(value: float, term: float) -> float:
    return 0.0 if math.isnan(value) else term


@compile_inline
def _add_batch(sums: np.ndarray, n: int, gaps: bool, values: np.ndarray, batch: _Batch) -> None:
    """Add four neighbours to the estimates of `n` columns."""
    (a, base_a), (b, base_b), (c, base_c), (d, base_d) = batch
    for i in range(n):
        u = np.uint64(i)
        p, q, r, s = values[base_a + u], values[base_b + u], values[base_c + u], values[base_d + u]
        if gaps:
            estimate = sums[_ESTIMATE + i] + _mask_nan(p, a * p) + _mask_nan(q, b * q)
            sums[_ESTIMATE + i] = estimate + _mask_nan(r, c * r) + _mask_nan(s, d * s)
            weight = sums[_WEIGHT + i] + _mask_nan(p, a) + _mask_nan(q, b)
            sums[_WEIGHT + i] = weight + _mask_nan(r, c) + _mask_nan(s, d)
        else:
            sums[_ESTIMATE + i] = sums[_ESTIMATE + i] + a * p + b * q + c * r + d * s


@compile_inline
def _add_moments(sums: np.ndarray, n: int, gaps: bool, values: np.ndarray, base: np.uint64) -> None:
    """Add each estimate and its target to the correlation's sums, and reset the estimate."""
    for i in range(n):
        x, y, sums[_ESTIMATE + i] = sums[_ESTIMATE + i], values[base + np.uint64(i)], 0.0
        if gaps:
            is_valid = (sums[_WEIGHT + i] > 0) & (not math.isnan(y))
            x, y = x / sums[_WEIGHT + i] if is_valid else 0.0, y if is_valid else 0.0
            sums[_N + i], sums[_WEIGHT + i] = sums[_N + i] + is_valid, 0.0
        sums[_X + i] += x
        sums[_Y + i] += y
        sums[_XX + i] += x * x
        sums[_YY + i] += y * y
        sums[_XY + i] += x * y


@compile_inline
def _sum_block(
    sums: np.ndarray, block: Columns, rows: np.ndarray, weights: np.ndarray, queries: np.ndarray
) -> None:
    values, offsets, n, gaps, k = block.values, block.offsets, block.width, block.gaps, len(rows)
    for c in range(len(sums)):
        sums[c] = 0.0
    for query in queries:
        for j in range(0, k, 4):  # The last batch is padded with neighbours of weight 0.
            a, b, c, d = j, min(j + 1, k - 1), min(j + 2, k - 1), min(j + 3, k - 1)
            batch = (
                (weights[a, query], np.uint64(offsets[rows[a, query]])),
                (weights[b, query] * (b > a), np.uint64(offsets[rows[b, query]])),
                (weights[c, query] * (c > b), np.uint64(offsets[rows[c, query]])),
                (weights[d, query] * (d > c), np.uint64(offsets[rows[d, query]])),
            )
            _add_batch(sums, n, gaps, values, batch)
        _add_moments(sums, n, gaps, values, np.uint64(offsets[query]))


@compile_kernel
def compute_skills(
    columns: Columns, rows: np.ndarray, weights: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Return the correlation (width,) of each of `columns` with its estimate from neighbours.

    Args:
        rows: Each state's neighbours, shape (k, n).
        weights: Their weights, shape (k, n), renormalised where a neighbour's value is NaN.
        queries: The rows of the states to predict.
    """
    values, offsets, width, gaps = columns
    skills = np.empty(width)
    if width < 4 and not gaps:  # too narrow to vectorise
        column = np.empty(offsets.size)
        for c in range(width):
            for state in range(offsets.size):
                column[state] = values[np.uint64(offsets[state] + c)]  # unsigned: no wrap-around
            x = y = xx = yy = xy = 0.0
            for query in queries:
                row = np.uint64(query)
                estimate, target = 0.0, column[row]
                for j in range(len(rows)):
                    estimate += weights[j, row] * column[rows[j, row]]
                x, y = x + estimate, y + target
                xx, yy, xy = xx + estimate * estimate, yy + target * target, xy + estimate * target
            skills[c] = _compute_pearson(float(queries.size), x, y, xx, yy, xy)
        return skills
    sums = np.empty(8 * _BLOCK_WIDTH)
    for start in range(0, width, _BLOCK_WIDTH):
        n = min(_BLOCK_WIDTH, width - start)
        _sum_block(sums, Columns(values[start:], offsets, n, gaps), rows, weights, queries)
        for c in range(n):
            count = sums[_N + c] if gaps else queries.size
            skills[start + c] = _compute_pearson(
                count, sums[_X + c], sums[_Y + c], sums[_XX + c], sums[_YY + c], sums[_XY + c]
            )
    return skills


def compute_rank_p_value(observed: float, null: np.ndarray) -> float:
    """Return the fraction of `null`, with `observed` added to it, that is at least `observed`."""
    return float(1 + np.count_nonzero(null >= observed - 1e-9)) / (1 + null.size)
