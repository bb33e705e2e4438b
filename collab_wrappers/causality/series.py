"""Validation and standardisation of the series that users pass to `ccm`."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from _pursuit.kernels import compile_in_place
from _pursuit.missing import find_missing_codes
from collab_wrappers.causality.alignment import MAX_STEPS, align_by_index, to_float_array
from collab_wrappers.causality.decomposition import fit_trend_and_seasonality
from collab_wrappers.causality.short_memory import MemoryDiagnostics
from collab_wrappers.crossmap.embedding import standardize_columns

MAX_COORDINATES = 64
_OUTLIER_DISTANCE = 8  # from the central 96% of the values, in units of their range


@dataclass(frozen=True)
class Series:
    """Concatenated episodes, standardised per coordinate. A step is NaN in all or no coordinates."""

    name: str
    values: np.ndarray  # (n_steps, n_coordinates)
    lengths: tuple[int, ...]
    has_gaps: bool

    @classmethod
    def from_data(cls, name: str, data: Any) -> Series:
        """Validate `data`: an array (steps[, coordinates]) or a list of such episodes."""
        is_nested = isinstance(data, list | tuple) and len(data) > 0 and np.ndim(data[0]) > 0
        is_nested = is_nested or getattr(data, "ndim", 0) == 3
        episodes = [_parse_episode(name, episode) for episode in (data if is_nested else [data])]
        if len({episode.shape[1] for episode in episodes}) > 1:
            raise ValueError(f"The episodes of {name} differ in their number of coordinates.")
        lengths = tuple(map(len, episodes))
        if sum(lengths) > MAX_STEPS or episodes[0].shape[1] > MAX_COORDINATES:
            raise ValueError(
                f"{name} has {sum(lengths):,} steps of {episodes[0].shape[1]:,} coordinates, and the "
                f"limits are {MAX_STEPS:,} and {MAX_COORDINATES}. Time must be the first axis."
            )
        if max(lengths) < 4:
            hint = " A list of lists means episodes; pass a vector series as an array." * is_nested
            raise ValueError(f"{name} is too short: no episode exceeds {max(lengths)} steps.{hint}")
        values = np.concatenate(episodes)
        inf_step, gap_count = _expand_gaps(values)
        if inf_step >= 0:
            raise ValueError(f"{name} is infinite at step {inf_step}. Mark missing values as NaN.")
        if gap_count == len(values):
            raise ValueError(f"{name} is NaN at every step.")
        gap_count += _mask_missing_codes(name, values)
        scaled = standardize_columns(values)
        peaks = np.fmax.reduce(np.abs(scaled)).tolist()
        if max(peaks) > 4 and (outlier_steps := _find_outliers(name, values)).size:
            values[outlier_steps], gap_count = np.nan, gap_count + outlier_steps.size
            scaled = standardize_columns(values)
        if not any(varying := [peak > 0 for peak in peaks]):
            raise ValueError(f"{name} is constant, so there is nothing to cross-map.")
        scaled = scaled if all(varying) else scaled.compress(varying, 1)
        return cls(name, scaled, lengths, gap_count > 0)

    @property
    def episodes(self) -> list[np.ndarray]:
        """`values`, split by episode."""
        return np.split(self.values, np.cumsum(self.lengths)[:-1])

    @cached_property
    def diagnostics(self) -> MemoryDiagnostics:
        """The properties that decide which tests are valid."""
        return MemoryDiagnostics(self.episodes)

    @cached_property
    def baseline(self) -> np.ndarray:
        """The level and the scale that depend on time alone, shape (2, n_steps, n_coordinates)."""
        fits = [list(map(fit_trend_and_seasonality, episode.T)) for episode in self.episodes]
        return np.hstack(list(map(np.dstack, fits)))

    @cached_property
    def residuals(self) -> Series:
        """The deviations from the baseline's level, in units of its scale."""
        level, scale = self.baseline
        return replace(self, values=(self.values - level) / scale)

    def add_baseline(self, residuals: np.ndarray, steps: slice = slice(None)) -> None:
        """Add the baseline at `steps` to `residuals` (n_steps, count, n_coordinates), in place."""
        level, scale = self.baseline[:, steps, None]
        residuals *= scale
        residuals += level


def align_series(data_by_name: Mapping[str, Any]) -> list[Series]:
    """Return series with equal episode lengths, without the episodes that are duplicates in all."""
    series = [Series.from_data(name, data) for name, data in align_by_index(data_by_name).items()]
    for other in series[1:]:
        _check_equal_lengths(series[0], other)
    if len(lengths := series[0].lengths) == 1:
        return series
    first_indices: dict[bytes, int] = {}
    episodes = map(np.hstack, zip(*(item.episodes for item in series)))
    is_new = [first_indices.setdefault(x.tobytes(), i) == i for i, x in enumerate(episodes)]
    if all(is_new):
        return series
    message = f"Skipped {is_new.count(False)} of {len(is_new)} episodes, which repeat another."
    warnings.warn(message, stacklevel=3)
    rows, lengths = np.repeat(is_new, lengths), tuple(itertools.compress(lengths, is_new))
    return [replace(item, values=item.values[rows], lengths=lengths) for item in series]


def _check_equal_lengths(first: Series, second: Series) -> None:
    prefix = f"{first.name} and {second.name} have unequal"
    if (count := len(first.lengths)) != len(second.lengths):
        raise ValueError(f"{prefix} numbers of episodes: {count} and {len(second.lengths)}.")
    for index, (expected, actual) in enumerate(zip(first.lengths, second.lengths)):
        if expected != actual:
            location = f" in episode {index}" if count > 1 else ""
            raise ValueError(f"{prefix} lengths{location}: {expected} and {actual}.")


def _mask_missing_codes(name: str, values: np.ndarray) -> int:
    """Set the steps that hold a missing-value code to NaN, in place, and return their count."""
    masked_count = 0
    for code in find_missing_codes(values):
        if code.ambiguous:
            action = "It is read as data. If it is a missing-value code, replace it with NaN."
        else:
            action = "It is read as a missing-value code, like NaN."
            values[code.mask] = np.nan
            masked_count += int(code.mask.sum())
        warnings.warn(
            f"{name} is exactly {code.value:.10g} at {code.mask.sum():,} of {len(values):,} steps, "
            f"far from its other values. {action}",
            stacklevel=5,
        )
    return masked_count


def _find_outliers(name: str, values: np.ndarray) -> np.ndarray:
    """Return the steps whose values are extreme enough to dominate a correlation.

    A series that is mostly one value, such as sparse counts, has none: its extremes are the signal.
    """
    low, q1, q3, high = np.nanquantile(values, [0.02, 0.25, 0.75, 0.98], 0, method="nearest")
    margin = np.where(q3 - q1 > 1e-12 * np.abs(q3), _OUTLIER_DISTANCE * (high - low), np.inf)
    indices = np.argwhere((values > high + margin) | (values < low - margin))
    if indices.size:
        suffix = f", as are {len(indices) - 1} more outliers" * (len(indices) > 1)
        warnings.warn(
            f"{name} is {values[tuple(indices[0])]:g} at step {indices[0, 0]}, which is an outlier. "
            f"It is read as NaN{suffix}. If it is valid data, take the series' logarithm.",
            stacklevel=6,
        )
    return indices[:, 0]


def _parse_episode(name: str, data: Any) -> np.ndarray:
    if (array := to_float_array(name, data)).ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (steps[, coordinates]), got {array.shape}.")
    return array[:, None] if array.ndim == 1 else np.ascontiguousarray(array)


@compile_in_place
def _expand_gaps(values: np.ndarray) -> tuple[int, int]:
    """Set rows with any NaN to NaN. Return the first infinite row, or -1, and the NaN rows' count."""
    gap_count = 0
    for step in range(len(values)):
        is_gap = False
        for c in range(values.shape[1]):
            if np.isinf(values[step, c]):
                return step, gap_count
            is_gap |= np.isnan(values[step, c])
        gap_count += is_gap
        for c in range(values.shape[1] if is_gap else 0):
            values[step, c] = np.nan
    return -1, gap_count
