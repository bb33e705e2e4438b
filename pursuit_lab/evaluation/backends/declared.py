"""Resolve the argument `channels`, which selects entries of observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit.checks import check_choice
from pursuit_lab.evaluation.layout import ObservationLayout, iter_leaves

type DeclaredEntries = dict[str, dict[str, np.ndarray]]
"""Indices into a flattened observation, by channel and then by observing agent."""


def resolve_channels(channels: Any, layouts: Mapping[str, ObservationLayout]) -> DeclaredEntries:
    """Return the entries that `channels` selects in the observations of the agents in `layouts`.

    Args:
        channels: A selector by channel name, or such a dict by agent.
    """
    if not isinstance(channels, Mapping) or not channels:
        raise TypeError(
            f'channels takes a dict such as {{"message": slice(8, 11)}}, got {channels!r}.'
        )
    by_agent = channels if _is_by_agent(channels, layouts) else dict.fromkeys(layouts, channels)
    entries: DeclaredEntries = {}
    for agent, selectors in by_agent.items():
        check_choice("team agent in channels", agent, layouts)
        if not isinstance(selectors, Mapping):
            raise TypeError(
                f"channels[{agent!r}] must be a dict by channel name, got {selectors!r}."
            )
        layout, owners = layouts[agent], dict[int, str]()
        for name, selector in selectors.items():
            try:
                indices = np.unique(_select_entries(layout.indices, selector))
            except (LookupError, TypeError, ValueError) as error:
                hint = " To declare channels by agent, pass {agent: {name: indices}}."
                raise ValueError(
                    f"The channel {name!r}, {selector!r}, does not fit the observation of {agent}: "
                    f"{error}.{hint * (selectors is channels)}"
                ) from None
            if layout.is_mask[indices].any():
                raise ValueError(
                    f"The channel {name!r} holds the action mask, which must stay real."
                )
            for index in indices.tolist():
                if (owner := owners.setdefault(index, name)) != name:
                    raise ValueError(
                        f"The channels {owner!r} and {name!r} overlap at entry {index} of the "
                        f"observation of {agent}."
                    )
            entries.setdefault(str(name), {})[agent] = indices
    if not entries:
        raise ValueError(f"channels declares no channel: {channels!r}.")
    return entries


def _is_by_agent(channels: Mapping[Any, Any], layouts: Mapping[str, ObservationLayout]) -> bool:
    """Test whether the keys name agents, even misspelt ones, as opposed to channels."""
    if not channels.keys().isdisjoint(layouts):
        return True
    is_nested = any(path for layout in layouts.values() for path in layout.shapes)
    return not is_nested and all(isinstance(value, Mapping) for value in channels.values())


def _select_entries(indices: Any, selector: Any) -> np.ndarray:
    """Apply a NumPy index to an array; or a key, or a selector by key, to a dict or tuple."""
    if isinstance(indices, dict | tuple):
        keys = list(indices) if isinstance(indices, dict) else list(range(len(indices)))
        if not isinstance(selector, Mapping):
            selector = dict.fromkeys(selector if isinstance(selector, list) else [selector], ...)
        if ... in selector:
            return np.concatenate([np.ravel(leaf) for _, leaf in iter_leaves(indices)])
        if not all(key in keys for key in selector):
            raise LookupError(f"it has the keys {keys}, so pass a key or {{key: indices}}")
        return np.concatenate([_select_entries(indices[key], s) for key, s in selector.items()])
    if isinstance(selector, str | Mapping):
        raise LookupError(f"it is an array of shape {np.shape(indices)}, and has no keys")
    _check_slices(np.shape(indices), selector if isinstance(selector, tuple) else (selector,))
    if not (selected := np.ravel(np.asarray(indices)[selector])).size:
        raise LookupError("it selects nothing")
    return selected


def _check_slices(shape: tuple[int, ...], selectors: tuple[Any, ...]) -> None:
    """Raise if a slice reaches outside `shape`, where NumPy would shorten it."""
    offset = 0
    for axis, selector in enumerate(selectors):
        if selector is ...:
            offset = len(shape) - len(selectors)
        elif isinstance(selector, slice):
            bound = max(abs(selector.start or 0), abs(selector.stop or 0))
            if bound > shape[axis + offset]:
                raise IndexError(f"it reaches outside the shape {shape}")


def build_selector(indices: Any, is_selected: np.ndarray) -> Any:
    """Return a selector of the entries in `is_selected`; in a grid, of the layers that hold them.

    Args:
        indices: From `ObservationLayout`, or a part of that.
    """
    if isinstance(indices, dict | tuple):
        items = indices.items() if isinstance(indices, dict) else enumerate(indices)
        parts = {key: build_selector(item, is_selected) for key, item in items if item is not None}
        return {key: part for key, part in parts.items() if part is not None} or None
    if not (selected := is_selected[indices]).any():
        return None
    if selected.all():
        return ...
    first, *others = (np.unique(axis).tolist() for axis in np.nonzero(selected))
    if others and len(others[-1]) / selected.shape[-1] < len(first) / len(selected):
        return ..., others[-1]
    return slice(first[0], first[-1] + 1) if np.ptp(first) == len(first) - 1 else first
