"""Detection of missing-value codes, such as -999, or (0, 0) in a track.

A code is one exact value that is isolated from the rest of the data. The levels of a discrete
series and the limit of a saturating one adjoin the other values, so they are not codes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_kernel

_NINES = [10.0**digits - decrement for digits in range(2, 10) for decrement in (1, 0.1, 0.01)]
_SIGNED = [*_NINES, 888, 8888, 777, 7777, 32767, 2**31 - 1, 1e20, 1e30, 9.96921e36, 3.4028235e38]
_UNSIGNED = [-1, -9, -9.9, -9.99, -32768, -(2**31), 65535, 2**32 - 1]
# As float32, so that a code matches in either precision.
_SENTINELS = np.unique(np.array([*_SIGNED, *np.negative(_SIGNED), *_UNSIGNED], np.float32))
_MIN_LEVEL_COUNT = 10  # Data with fewer distinct values is discrete.
_MIN_DISTANCE_RATIO = 1.5  # of an isolated value's distance from the others to their range


class MissingCode(NamedTuple):
    """A value that appears to stand for a missing measurement."""

    value: float
    mask: np.ndarray  # (n_steps,): where it occurs
    ambiguous: bool = False  # It may equally be a real level, such as the 0 of an idle machine.


@compile_kernel
def _has_repeated_candidate(values: np.ndarray) -> bool:
    """Test in one pass whether sentinels, 0, the minimum or the maximum occur twice in a column."""
    for column in values.T:
        low, high = np.nanmin(column), np.nanmax(column)
        counts = np.zeros(4)
        for value in column:
            rounded = np.float32(value)
            if rounded <= -1 or rounded >= 99:
                index = min(int(np.searchsorted(_SENTINELS, rounded)), len(_SENTINELS) - 1)
                counts[0] += _SENTINELS[index] == rounded
            counts[1] += value == 0
            counts[2] += value == low
            counts[3] += value == high
        if counts.max() > 1:
            return True
    return False


def find_missing_codes(values: np.ndarray, *, is_track: bool = False) -> list[MissingCode]:
    """Return the missing-value codes in `values` (n_steps, n_coordinates), which may hold NaN.

    Args:
        is_track: Whether `values` are positions. These cannot jump, so no code is ambiguous.
    """
    if not (is_track or _has_repeated_candidate(values)):
        return []
    masks: dict[float, np.ndarray] = {}
    for column in values.T:
        for value in _find_sentinels(column):
            masks[value] = masks.get(value, False) | (column == value)
    codes = [MissingCode(value, mask) for value, mask in masks.items()]
    valid = ~np.any([np.isnan(values).any(axis=1), *masks.values()], axis=0)
    if not valid.any():
        return codes
    first_column = values[valid, 0]
    for value in sorted({0.0, -1.0, float(first_column.min()), float(first_column.max())}):
        mask = valid & (values == value).all(axis=1)
        if mask.sum() < (1 if is_track and value in (0, -1) else 2) or not (valid & ~mask).any():
            continue
        if is_track:
            if _is_reached_by_jumps(values[valid], mask[valid], 2):
                codes.append(MissingCode(value, mask))
        elif _is_isolated(values[valid], mask[valid]):
            codes.append(MissingCode(value, mask, not _is_dropout_pattern(mask[valid])))
    return codes


def _find_sentinels(column: np.ndarray) -> Iterator[float]:
    """Yield the conventional codes in `column` that its other values cannot explain."""
    with np.errstate(over="ignore"):
        rounded = column.astype(np.float32)
    matches = _SENTINELS.take(_SENTINELS.searchsorted(rounded), mode="clip") == rounded
    if matches.sum() < 2:
        return
    others = column[~matches & ~np.isnan(column)]
    if len(level_counts := _count_levels(others)) < 2:
        return
    low, high = others.min(), others.max()
    extent, continuous = high - low, len(level_counts) >= _MIN_LEVEL_COUNT
    for value, count in zip(*np.unique(column[matches], return_counts=True)):
        distance = max(low - value, value - high)
        if distance > _MIN_DISTANCE_RATIO * extent:
            is_code = True
        elif not continuous:
            is_code = False
        elif distance < 0:  # Inside the range, it must recur far more often than any other value.
            is_code = _count_runs(column == value) > 4 * level_counts.max()
        elif np.sum(column == -value) > count / 4 and low != 0:  # saturation on both sides
            is_code = False
        elif value < 0 <= low:
            is_code = distance > 3 * np.median(np.diff(np.unique(others)))
        else:  # The more often a series saturates at a limit, the closer its other values come.
            is_code = distance > extent * max(0.25, 8 / count, 20 / len(others))
        if is_code and count >= 2:
            yield float(value)


def _count_levels(values: np.ndarray) -> np.ndarray:
    """Return the count of each distinct value, ignoring differences that are rounding error."""
    scale = np.abs(values).max(initial=0) or 1
    return np.unique(np.round(values / scale, 9), return_counts=True)[1]


def _count_runs(mask: np.ndarray) -> int:
    return int(mask[0] + np.sum(mask[1:] & ~mask[:-1]))


def _is_isolated(values: np.ndarray, mask: np.ndarray) -> bool:
    """Whether the rows in `mask` are far from the others, which vary continuously."""
    others, point = values[~mask], values[mask.argmax()]
    extent = np.ptp(others, axis=0).max()
    if extent <= 1e-9 * np.abs(point).max() or len(_count_levels(others)) < _MIN_LEVEL_COUNT:
        return False
    if np.abs(others - point).max(axis=1).min() > _MIN_DISTANCE_RATIO * extent:
        return True
    return point[0] in (0, -1) and mask.mean() < 0.5 and _is_reached_by_jumps(values, mask, 4)


def _is_reached_by_jumps(values: np.ndarray, mask: np.ndarray, min_ratio: float) -> bool:
    """Whether the steps into and out of `mask` both exceed `min_ratio` times a long other step."""
    lengths = np.abs(np.diff(values, axis=0)).max(axis=1)
    before, after = mask[:-1], mask[1:]
    ordinary = lengths[~before & ~after & (lengths > 0)]
    # Without any other motion, a step between adjacent grid cells is no jump.
    threshold = min_ratio * (np.quantile(ordinary, 0.95) if ordinary.size else 1)
    transitions = lengths[~before & after], lengths[before & ~after]
    return all(np.median(jumps) > threshold for jumps in transitions if jumps.size)


def _is_dropout_pattern(mask: np.ndarray) -> bool:
    """Whether `mask` is sparse and its runs are short, unlike the off state of a switched signal."""
    run_count = _count_runs(mask)
    return bool(mask.mean() <= 0.25 and run_count >= 3 and mask.sum() <= 1.5 * run_count)
