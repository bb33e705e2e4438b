"""Operations on observations and actions, which may be nested dicts, tuples or tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from _pursuit.arrays import as_array
from _pursuit.masks import MASK_KEYS


def key_by_agent(agents: Sequence[str], values: Any) -> dict[str, Any]:
    """Return `values`, a mapping or a sequence in the order of `agents`, as a dict by agent."""
    return dict(values if isinstance(values, Mapping) else zip(agents, values))


def combine_dones(dones: Sequence[Any]) -> np.ndarray:
    """Return the logical or of batched flags, such as terminated and truncated: (n_worlds,)."""
    return np.any([as_array(flags) for flags in dones], axis=0)


def convert_like(reference: Any, values: np.ndarray) -> Any:
    """Return `values` as a tensor if `reference` is one, otherwise unchanged."""
    return reference.new_tensor(values) if hasattr(reference, "new_tensor") else values


def flatten_values(value: Any) -> np.ndarray:
    """Return all numbers in `value` as a 1-D float array."""
    if isinstance(value, dict | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return np.concatenate([flatten_values(part) for part in parts])
    return as_array(value).astype(float).ravel()


def is_equal(first: Any, second: Any) -> bool:
    """Return whether two nested values are equal. NaN equals NaN."""
    if isinstance(first, dict):
        return isinstance(second, dict) and is_equal([*first.items()], [*second.items()])
    if isinstance(first, list | tuple) and not (first and type(first[-1]) is type(first[0]) is int):
        return len(first) == len(second) and all(map(is_equal, first, second))
    if isinstance(first, int | str | tuple | list | None):
        return bool(np.all(first == second))
    first, second = as_array(first), as_array(second)
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")


def add_difference(original: Any, before: Any, after: Any) -> Any:
    """Return `original + after - before`, exactly where two are equal. Action masks are kept."""
    if isinstance(original, dict):
        return {
            key: value if key in MASK_KEYS else add_difference(value, before[key], after[key])
            for key, value in original.items()
        }
    if isinstance(original, tuple):
        return tuple(map(add_difference, original, before, after))
    if before is original:
        return after
    values, before, after = map(as_array, (original, before, after))
    changed = after
    if values.dtype.kind == "f":
        before, after = before.astype(values.dtype), after.astype(values.dtype)
        changed = np.where(values == before, after, values + (after - before))
    return convert_like(original, np.where(after == before, values, changed).astype(values.dtype))


def select_worlds(mask: np.ndarray, if_true: Any, if_false: Any) -> Any:
    """Combine two batched observations, which are tensors or dicts of tensors, by world."""
    if isinstance(if_true, dict):
        return {key: select_worlds(mask, if_true[key], if_false[key]) for key in if_true}
    condition = if_true.new_tensor(mask).bool().reshape(-1, *[1] * (if_true.ndim - 1))
    return if_true.where(condition, if_false)
