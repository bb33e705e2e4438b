"""Conversion of timestamps, with their jitter and gaps, to integer steps."""

from collections.abc import Callable

import numpy as np

_MAX_JITTER = 0.3  # of an interval or a timestamp from the regular grid, in steps
_MAX_GAP_FRACTION = 0.3  # If more of the intervals exceed one step, the sample rate has changed.


def to_step_indices(
    times: np.ndarray,
    describe: Callable[[int], str],
    episodes: np.ndarray | None = None,
    tracks: np.ndarray | None = None,
) -> np.ndarray:
    """Return the step of each of `times` (n,) in its episode. Raise ValueError if they are uneven.

    Args:
        describe: Names a record by its index, for the error message.
        episodes: Each record's episode index.
        tracks: Each record's track index. The step length is measured within tracks.
    """
    episodes, tracks = (np.zeros(len(times), int) if a is None else a for a in (episodes, tracks))
    by_track = np.lexsort((times, tracks, episodes))
    same_track = (np.diff(tracks[by_track]) == 0) & (np.diff(episodes[by_track]) == 0)
    intervals = np.diff(times[by_track])[same_track]
    if not (intervals := intervals[intervals > 0]).size:
        return np.zeros(len(times), int)
    median = np.quantile(intervals, 0.5, method="lower")
    step_length = intervals[np.abs(intervals / median - 1) < 0.5].mean()
    order = np.lexsort((times, episodes))
    is_start = np.diff(episodes[order], prepend=-1) != 0
    deltas = np.where(is_start, 0, np.diff(times[order], prepend=0) / step_length)
    rounded = np.minimum(deltas.round(), 1e12)
    first = np.maximum.accumulate(np.where(is_start, np.arange(order.size), 0))
    steps, elapsed = rounded.cumsum() - rounded.cumsum()[first], times[order] - times[order][first]
    drift = elapsed * (steps @ steps) / (steps @ elapsed or 1) - steps
    drift -= (np.bincount(first, drift) / np.maximum(np.bincount(first), 1))[first]
    rate_change = (rounded > 1) * ((rounded > 1).sum() > _MAX_GAP_FRACTION * (rounded > 0).sum())
    for mask in (np.abs(deltas - rounded) > _MAX_JITTER, rate_change, np.abs(drift) > _MAX_JITTER):
        if mask.any():
            raise ValueError(
                f"the time steps are uneven: {describe(order[mask.argmax()])} is off the time grid "
                "of the other records. Resample to even steps."
            )
    return steps.astype(int)[np.argsort(order)]
