"""Save and restore an object graph, so that computing observations leaves a simulator unchanged."""

import logging
import operator
import sys
import types
from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from _pursuit.random_state import get_global_sources, wrap_generator
from collab_wrappers.simulators.values import is_equal

MAX_ELEMENTS = 2**18  # per world. Larger arrays are assumed to be read-only maps or weights.
MAX_ITEMS = 2**10  # Longer containers are assumed to be logs, and their items are not saved.
_OPAQUE_TYPES = (type, types.ModuleType, types.FunctionType, types.MethodType, logging.Logger)
_LEAF_TYPES = {int, float, bool, str, type(None), types.FunctionType}
_RENDER_ONLY_KEY = "_last_measurement"  # VMAS's lidars store this only for rendering.


class StateSnapshot:
    """A copy of every attribute, container, array and random generator reachable from `root`.

    The global random generators are included. `world_count` multiplies `MAX_ELEMENTS`.
    """

    def __init__(self, root: Any, world_count: int = 1) -> None:
        self._max_elements = MAX_ELEMENTS * world_count
        self._dicts: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self._sequences: list[tuple[Any, list[Any]]] = []
        self._arrays: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[Any, Any, int | None]] = []
        self._random_sources = get_global_sources()
        tensor_type: Any = getattr(sys.modules.get("torch"), "Tensor", ())
        pending, visited_ids = [root], set()
        while pending:
            if id(item := pending.pop()) in visited_ids:
                continue
            visited_ids.add(id(item))
            if isinstance(item, tensor_type):
                if item.numel() <= self._max_elements and not item.requires_grad:
                    # torch counts the writes to a tensor, unless it was created in inference mode.
                    version = None if item.is_inference() else item._version
                    self._tensors.append((item, item.clone(), version))
            elif len(children := self.save_object(item)) <= MAX_ITEMS:
                pending += [child for child in children if type(child) not in _LEAF_TYPES]
        self._random_states = [source.get_state() for source in self._random_sources]

    def save_object(self, item: Any) -> Any:
        """Save the shallow state of `item`, and return the collection of objects to visit next."""
        if isinstance(item, dict):
            self._dicts.append((item, dict(item)))
            return item.values()
        if isinstance(item, list | deque | set):
            self._sequences.append((item, list(item)))
        if isinstance(item, list | deque | tuple):
            return item
        if isinstance(item, Box | Discrete):  # Only its generator ever changes.
            self._dicts.append((vars(item), dict(vars(item))))
            return (item._np_random,)
        if isinstance(item, np.random.BitGenerator):
            item = np.random.Generator(item)  # It shares the state.
        if isinstance(item, np.ndarray):
            if item.size <= self._max_elements and item.flags.writeable:
                self._arrays.append((item, item.copy()))
        elif source := wrap_generator(item):
            self._random_sources.append(source)
        elif hasattr(item, "__dict__") and not isinstance(item, _OPAQUE_TYPES):
            return self.save_object(vars(item))
        return ()

    def has_changed(self) -> bool:
        """Return whether anything was assigned, modified or sampled since the snapshot."""
        return (
            any(
                value is not saved.get(key) and key != _RENDER_ONLY_KEY
                for live, saved in self._dicts
                for key, value in live.items()
            )
            or not all(_has_same_items(live, saved) for live, saved in self._sequences)
            or any(live.tobytes() != saved.tobytes() for live, saved in self._arrays)
            or any(saved is None or saved != live._version for live, _, saved in self._tensors)
            or not is_equal([s.get_state() for s in self._random_sources], self._random_states)
        )

    def restore(self) -> None:
        """Restore all saved state in place."""
        for live, saved in self._dicts:
            if not _has_same_items(live.values(), saved.values()):
                live.clear()
                live.update(saved)
        for live, values in self._sequences:
            if not _has_same_items(live, values):
                live.clear()
                (live.update if isinstance(live, set) else live.extend)(values)
        for live, values in self._arrays:
            live[...] = values
        for live, values, version in self._tensors:
            if (version is None or version != live._version) and not live.equal(values):
                live.copy_(values)
        for source, state in zip(self._random_sources, self._random_states):
            source.set_state(state)


def _has_same_items(first: Collection[Any], second: Collection[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))
