"""Building blocks of delay embeddings: lagged values, exclusion ranges and standardisation."""

from collections.abc import Sequence

import numpy as np

from _pursuit.kernels import compile_in_place


def standardize_columns(values: np.ndarray) -> np.ndarray:
    """Return `values` (n, d) with column mean 0 and SD 1, ignoring NaN. Constant columns become 0."""
    _standardize_columns(np.ascontiguousarray(values, float), scaled := np.empty(values.shape))
    return scaled


@compile_in_place
def _standardize_columns(values: np.ndarray, scaled: np.ndarray) -> None:
    for c in range(values.shape[1]):
        count, mean, peak, squares = 0, 0.0, 0.0, 0.0
        for row in range(len(values)):
            peak = max(peak, abs(values[row, c])) if not np.isnan(values[row, c]) else peak
        for row in range(len(values)):  # Dividing by the peak prevents overflow and underflow.
            scaled[row, c] = values[row, c] / (peak if peak else 1.0)
            if not np.isnan(scaled[row, c]):
                count, mean = count + 1, mean + scaled[row, c]
        mean /= max(count, 1)
        for row in range(len(values)):
            squares += 0.0 if np.isnan(scaled[row, c]) else (scaled[row, c] - mean) ** 2
        deviation = np.sqrt(squares / max(count, 1))
        scale = 1 / deviation if deviation > 1e-13 else 0.0
        for row in range(len(values)):
            scaled[row, c] = (scaled[row, c] - mean) * scale


class Timeline:
    """The step indices of concatenated episodes with the given `lengths`."""

    def __init__(self, lengths: Sequence[int] | np.ndarray) -> None:
        self.lengths = np.asarray(lengths, np.int64)
        self.starts = self.lengths.cumsum() - self.lengths
        self.start_by_step = self.starts.repeat(self.lengths)
        self.length_by_step = self.lengths.repeat(self.lengths)
        self.time = np.arange(self.start_by_step.size) - self.start_by_step  # within the episode

    def apply_lags(
        self, values: np.ndarray, lags: Sequence[int] | np.ndarray, stride: int = 1
    ) -> np.ndarray:
        """Return `values[::stride]` (n, d) at `lags`, as (n, n_lags, d); NaN outside the episode."""
        lagged = np.empty((-(-len(values) // stride), len(lags), values.shape[1]))
        values, lags = np.ascontiguousarray(values), np.asarray(lags, int)
        _apply_lags(values, self.time, self.length_by_step, lags, stride, lagged)
        return lagged

    def compute_exclusion_ranges(self, steps: np.ndarray, exclusion: int) -> np.ndarray:
        """Return, for each of the sorted `steps`, the half-open range (n, 2) of indices into `steps`
        that lie in the same episode and at most `exclusion` steps away."""
        ranges = np.empty((steps.size, 2), int)
        _fill_ranges(steps, self.time, self.length_by_step, exclusion, ranges)
        return ranges


@compile_in_place
def _apply_lags(
    values: np.ndarray,
    time: np.ndarray,
    length: np.ndarray,
    lags: np.ndarray,
    stride: int,
    lagged: np.ndarray,
) -> None:
    for row in range(len(lagged)):
        step = row * stride
        for index in range(lags.size):
            in_episode = 0 <= time[step] - lags[index] < length[step]
            for c in range(values.shape[1]):
                lagged[row, index, c] = values[step - lags[index], c] if in_episode else np.nan


@compile_in_place
def _fill_ranges(
    steps: np.ndarray, time: np.ndarray, length: np.ndarray, exclusion: int, ranges: np.ndarray
) -> None:
    low = high = 0
    for row in range(steps.size):
        step = steps[row]
        while steps[low] < step - min(exclusion, time[step]):
            low += 1
        last_step = step + min(exclusion, length[step] - time[step] - 1)
        while high < steps.size and steps[high] <= last_step:
            high += 1
        ranges[row, 0], ranges[row, 1] = low, high


def mark_complete_rows(values: np.ndarray) -> np.ndarray:
    """Return a mask (n,) of the rows of `values` (n, d) that have no NaN."""
    _clear_nan_rows(values, mask := np.ones(len(values), bool))
    return mask


@compile_in_place
def _clear_nan_rows(values: np.ndarray, mask: np.ndarray) -> None:
    for row in range(len(values)):
        for value in values[row]:
            mask[row] &= value == value
