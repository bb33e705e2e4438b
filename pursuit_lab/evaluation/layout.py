"""Convert nested observations to rows of numbers, and back."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from _pursuit.arrays import as_array
from _pursuit.masks import MASK_KEYS
from collab_wrappers.simulators.values import convert_like

type KeyPath = tuple[Any, ...]


def iter_leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the keys that lead to each array or number in nested dicts and tuples, and that leaf."""
    if isinstance(value, Mapping | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from iter_leaves(item, (*path, key))
    elif value is not None:
        yield path, value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Return `value` with `function` applied to each leaf, in the order of `iter_leaves`."""
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map_leaves(function, item) for item in value)
    return None if value is None else function(value)


def _get_leaf(value: Any, path: KeyPath) -> np.ndarray:
    return as_array(functools.reduce(operator.getitem, path, value))


class ObservationLayout:
    """The entries of the observation `example` within a row.

    Attributes:
        indices: An observation whose every entry is its own index in the row.
        is_mask: For each entry, whether it belongs to an action mask.
        shapes: That of each leaf, by its keys.
    """

    def __init__(self, example: Any) -> None:
        self._example = example
        leaves = {path: as_array(leaf) for path, leaf in iter_leaves(example)}
        for path, leaf in leaves.items():
            if leaf.dtype.kind not in "fiub":
                raise TypeError(f"Observations must hold numbers, got {leaf!r} under {path}.")
        self.shapes = {path: leaf.shape for path, leaf in leaves.items()}
        self._dtypes = [leaf.dtype for leaf in leaves.values()]
        sizes = [leaf.size for leaf in leaves.values()]
        self.size, self.dtype = sum(sizes), np.result_type(np.float32, *self._dtypes)
        self._slices = list(itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *sizes]))))
        self.is_mask = np.repeat([not set(path).isdisjoint(MASK_KEYS) for path in leaves], sizes)
        self.indices = self.unflatten(np.arange(self.size), int)

    def flatten(self, observations: Sequence[Any]) -> np.ndarray:
        """Return shape (n, size) for n observations."""
        try:
            leaves = [np.array([_get_leaf(o, path) for o in observations]) for path in self.shapes]
            return self._join(leaves)
        except (ValueError, LookupError) as error:
            shapes = ", ".join(map(str, self.shapes.values()))
            raise ValueError(f"Every observation must have the shapes {shapes}: {error}") from None

    def flatten_batch(self, batch: Any) -> np.ndarray:
        """Return shape (n, size) for one observation whose leaves have a leading axis of n."""
        return self._join([_get_leaf(batch, path) for path in self.shapes])

    def _join(self, leaves: list[np.ndarray]) -> np.ndarray:
        parts = [leaf.reshape(len(leaf), s.stop - s.start) for leaf, s in zip(leaves, self._slices)]
        return np.concatenate(parts, axis=1, dtype=self.dtype)

    def unflatten(self, rows: np.ndarray, dtype: Any = None) -> Any:
        """Return a new observation with the leading axes of `rows`, in `dtype` or else its own."""
        leaves = (
            rows[..., entries].reshape(rows.shape[:-1] + shape).astype(dtype or own_dtype)[()]
            for entries, shape, own_dtype in zip(self._slices, self.shapes.values(), self._dtypes)
        )
        return map_leaves(lambda _: next(leaves), self._example)

    def split(self, rows: np.ndarray) -> list[Any]:
        """Return one observation per row, as the environment gave them."""
        if isinstance(self._example, np.ndarray):
            return list(self.unflatten(rows))

        def convert_row(row: np.ndarray) -> Any:
            leaves = (leaf for _, leaf in iter_leaves(self.unflatten(row)))
            return map_leaves(lambda example: convert_like(example, next(leaves)), self._example)

        return list(map(convert_row, rows))


class AgentSpec(NamedTuple):
    """An agent's row is its observation, then its action mask, then zeros for padding."""

    action_space: Any
    layout: ObservationLayout
    mask_size: int  # 0 if it has no mask

    def get_masks(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the boolean action masks in `rows`, if there are any."""
        start = self.layout.size
        return rows[..., start : start + self.mask_size] != 0 if self.mask_size else None
