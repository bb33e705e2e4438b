"""Alignment of pandas objects by their index. They are duck-typed, so pandas is not imported."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit.clock import to_step_indices

MAX_STEPS = 2_000_000
_TIME_COLUMN = re.compile(r"date|time|datetime|timestamp|year|day|step|frame", re.IGNORECASE)
_HINT = "To pair the rows by position, pass .to_numpy()."


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "index")


def set_time_index(data: Any) -> Any:
    """Return `data` indexed by its column of dates or times, if it is a data frame that has one."""
    if not (_is_pandas(data) and hasattr(data, "columns")):
        return data
    names = [name for name, column in data.items() if column.dtype.kind == "M"]
    names = names or [name for name in data.columns if _TIME_COLUMN.fullmatch(str(name).strip())]
    if len(names) > 1:
        raise ValueError(f"The columns {names} could each be the time. Make one the index.")
    return data.set_index(names[0]) if names else data


def align_by_index(series: Mapping[str, Any]) -> dict[str, Any]:
    """Return `series` on one regular time grid, over the interval that all of them cover.

    A missing date becomes NaN. An array beside a pandas object is paired with its rows.
    """
    items = list(series.values())
    is_nested = all(isinstance(x, list | tuple) and len(x) == len(items[0]) > 0 for x in items)
    if is_nested and any(_is_pandas(item[0]) for item in items):
        episodes = [align_by_index(dict(zip(series, parts))) for parts in zip(*items)]
        return {name: [episode[name] for episode in episodes] for name in series}
    if not any(map(_is_pandas, items)):
        return dict(series)
    series = {name: set_time_index(data) for name, data in series.items()}
    indexes = {name: data.index for name, data in series.items() if _is_pandas(data)}
    first = next(iter(indexes.values()))
    all_equal = all(index.equals(first) for index in indexes.values())
    values = {name: to_float_array(name, data) for name, data in series.items()}
    if any(not all_equal or len(values[name]) != len(first) for name in series.keys() - indexes):
        raise ValueError(f"An array has no index to be aligned by. {_HINT}")
    # Business days are regular by their frequency. Periods have one even if some are missing.
    is_regular = getattr(first, "freq", None) and not hasattr(first, "to_timestamp")
    if all_equal and is_regular and first.is_monotonic_increasing:
        return values
    times = {name: _parse_index(name, indexes.get(name, first)) for name in series}
    if len({labels.dtype.kind == "M" for labels in times.values()}) > 1:
        raise ValueError(f"Some of {list(series)} are indexed by dates, and some not. {_HINT}")
    start, end = max(t.min() for t in times.values()), min(t.max() for t in times.values())
    grid = functools.reduce(np.union1d, times.values())
    grid = grid[(grid >= start) & (grid <= end)]
    if len(grid) < 2:
        raise ValueError(f"The indexes of {' and '.join(series)} do not overlap. {_HINT}")
    try:
        steps = to_step_indices((grid - grid[0]).astype(float), lambda i: f"the index {grid[i]}")
    except ValueError as error:
        raise ValueError(f"{str(error).capitalize()} {_HINT}") from None
    if steps[-1] >= MAX_STEPS:
        raise ValueError(f"The index spans {steps[-1]:,} steps, and the limit is {MAX_STEPS:,}.")
    aligned = {name: np.full((steps[-1] + 1, *values[name].shape[1:]), np.nan) for name in series}
    for name, labels in times.items():
        in_range = (labels >= start) & (labels <= end)
        rows = steps[np.searchsorted(grid, labels[in_range])]
        duplicates = labels[in_range][rows == np.bincount(rows, minlength=1).argmax()]
        if duplicates.size > 1:
            raise ValueError(
                f"The index of {name} has {duplicates[0]} and {duplicates[1]}, which are one time "
                f"step. Pass any replicates as a list of series. {_HINT}"
            )
        aligned[name][rows] = values[name][in_range]
    return aligned


def to_float_array(name: str, data: Any) -> np.ndarray:
    """Return the array or pandas object `data` as floats, with NaN for masked or missing values."""
    try:
        if (dtype := np.asarray(data).dtype).kind in ("cMm" if _is_pandas(data) else "c"):
            raise TypeError(f"got {dtype}")
        if _is_pandas(data):
            return data.to_numpy(float, na_value=np.nan)
        array = np.asarray(data, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers ({error}).") from None
    return np.where(data.mask, np.nan, array) if np.ma.isMaskedArray(data) else array


def _parse_index(name: str, index: Any) -> np.ndarray:
    """Return `index` as floats or as datetime64."""
    index = index.tz_convert(None) if getattr(index, "tz", None) else index
    labels = np.asarray(index.to_timestamp() if hasattr(index, "to_timestamp") else index)
    labels = labels / np.timedelta64(1, "s") if labels.dtype.kind == "m" else labels
    try:
        times = labels.astype(float if labels.dtype.kind in "iuf" else "datetime64[us]")
    except TypeError, ValueError:
        message = f"The index of {name} must hold numbers or dates, got {labels[0]!r}. {_HINT}"
        raise ValueError(message) from None
    if not len(times) or np.isnan(times).any():
        raise ValueError(f"The index of {name} is empty or has a missing time. {_HINT}")
    return times
