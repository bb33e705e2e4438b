"""The recorder behind the environments' built-in score and every wrapper."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from _pursuit.protocols import NO_AGENT, Cast, TrajectorySource
from collab_wrappers.recording.trajectory import Trajectory

MAX_POSITIONS = 2**28  # 4 GB
_TRANSITION_FIELDS = ("actions", "rewards")  # These have no row for the initial state.


class Recorder:
    """Buffers the running episodes of `source`. Subclasses override `on_episodes_closed`.

    Args:
        cast: The agents' roles; by default those of `source`.
        record_transitions: Whether to record actions and rewards too.
        n_steps: The expected episode length. The buffers grow if it is exceeded.
    """

    def __init__(
        self,
        source: TrajectorySource,
        cast: Cast | None = None,
        record_transitions: bool = False,
        n_steps: int = 31,
    ) -> None:
        self.trajectory_source, self.cast = source, cast or source.cast
        # Pairs of a `Trajectory` field and the attribute of `source` that fills it.
        tips = "recorded_tips" if hasattr(type(source), "recorded_tips") else "tips"
        self._fields = [("positions", "positions"), ("pendulum", tips)][: 1 + source.probed]
        self._fields += [(name, name) for name in _TRANSITION_FIELDS if record_transitions]
        self._capacity, self._worlds = n_steps + 1, np.arange(source.n_worlds)
        self._check_size(n_steps)
        self._buffers: dict[str, np.ndarray] = {}  # each of shape (capacity, n_worlds, ...)
        self._running = np.zeros(source.n_worlds, bool)
        self._slots, self._viewers = np.full((2, source.n_worlds), NO_AGENT)
        # World i has taken `_row - _offsets[i]` steps. `_aligned` means that all offsets are 0.
        self._row, self._offsets, self._aligned = 0, np.zeros(source.n_worlds, int), True
        source.listeners.append(self)

    def _check_size(self, n_steps: int) -> None:
        if (size := len(self._worlds) * n_steps * len(self.cast.agents)) > MAX_POSITIONS:
            raise ValueError(
                f"That would record {size:,} positions at once, and the limit is "
                f"{MAX_POSITIONS:,}. Use fewer worlds or a smaller max_cycles."
            )

    def on_episodes_closed(self, worlds: np.ndarray, complete: bool) -> None:
        """Handle the episodes of `worlds` (indices). `complete` is false if a reset interrupted them."""

    def iter_episodes(self, worlds: np.ndarray | None = None) -> Iterator[Trajectory]:
        """Iterate over the episodes of `worlds` (indices), by default all that have taken a step.

        The arrays are copied immediately, and each `Trajectory` is built lazily.
        """
        steps, cast = self._row - self._offsets, self.cast
        worlds = np.flatnonzero(self._running & (steps > 0)) if worlds is None else worlds
        arrays = {name: x[: self._row + 1].take(worlds, 1) for name, x in self._buffers.items()}
        ends, roles = steps[worlds] + 1, (self._slots[worlds], self._viewers[worlds])

        def build_episode(index: int, slot: int, viewer: int) -> Trajectory:
            fields: dict[str, Any] = {"probe": None if slot == NO_AGENT else cast.agents[slot]}
            fields["viewer"] = None if viewer == NO_AGENT else cast.agents[viewer]
            for name, array in arrays.items():
                rows = array[int(name in _TRANSITION_FIELDS) : ends[index], index]
                fields[name] = np.array(rows, float, order="C")
            return Trajectory(cast, **fields)

        return map(build_episode, range(len(ends)), *roles)

    def on_reset(self, worlds: np.ndarray) -> None:
        """Start new episodes in `worlds` (a mask), and close any that this interrupts."""
        source = self.trajectory_source
        index: Any = slice(None) if all(worlds.tolist()) else worlds
        if any(self._running.tolist()):
            self._close_episodes(worlds, complete=False)
        self._offsets[~self._running] = self._row
        self._running[index], min_offset = True, min(self._offsets.tolist())
        self._row, self._offsets = self._row - min_offset, self._offsets - min_offset
        self._aligned = not any(self._offsets.tolist())
        self._slots[index], self._viewers[index] = source.slots[index], source.viewers[index]
        for name, attribute in self._fields:
            values = getattr(source, attribute)
            if name not in self._buffers:
                self._buffers[name] = np.empty((self._capacity, *values.shape), values.dtype)
            self._buffers[name][0, index] = values[index]

    def on_step(self) -> None:
        self._row = row = self._row + 1
        if row >= self._capacity:
            self._check_size(row)
            self._buffers = {name: np.concatenate([x, x]) for name, x in self._buffers.items()}
            self._capacity *= 2
        if self._buffers:  # There are none if the recorder was attached during an episode.
            index = row if self._aligned else (row - self._offsets, self._worlds)
            for name, attribute in self._fields:
                self._buffers[name][index] = getattr(self.trajectory_source, attribute)

    def on_episode_end(self, worlds: np.ndarray) -> None:
        self._close_episodes(worlds, complete=True)

    def _close_episodes(self, worlds: np.ndarray, complete: bool) -> None:
        indices = (worlds & self._running & (self._offsets < self._row)).nonzero()[0]
        self._running[worlds] = False
        if indices.size:
            self.on_episodes_closed(indices, complete)

    def snapshot(self) -> Any:
        """Return a copy of the running episodes, for `restore`."""
        buffers = {name: buffer[: self._row + 1].copy() for name, buffer in self._buffers.items()}
        metadata = np.array([self._running, self._slots, self._viewers, self._offsets])
        return buffers, self._row, metadata

    def restore(self, saved: Any) -> None:
        buffers, self._row, metadata = saved
        running, self._slots, self._viewers, self._offsets = metadata.copy()
        self._buffers = {name: buffer.copy() for name, buffer in buffers.items()}
        self._running, self._aligned = running.astype(bool), not self._offsets.any()
        self._capacity = self._row + 1
