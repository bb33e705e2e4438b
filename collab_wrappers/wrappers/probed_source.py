"""A `TrajectorySource` that adds a pendulum to one that has none."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from _pursuit import streams
from _pursuit.pendulum import TIP, Pendulums
from _pursuit.protocols import NO_AGENT, Cast, StepListener, TrajectorySource
from collab_wrappers.simulators.bounds import ProbeBounds


def _sample_choices(choices: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return choices[(keys % np.uint64(len(choices))).astype(int)]


class ProbedSource:
    """Listens to `inner`, and forwards its events with a pendulum in one agent's slot.

    Args:
        candidates: The agents from which each episode's slot is sampled.
        viewer: As `pendulum_viewer` of `PendulumProbe`.
    """

    probed = True

    def __init__(
        self,
        inner: TrajectorySource,
        cast: Cast,
        candidates: Sequence[str],
        viewer: bool | str,
        bounds: ProbeBounds,
    ) -> None:
        self._inner, self.cast, self.n_worlds, self.bounds = inner, cast, inner.n_worlds, bounds
        self._candidates, self._viewer = np.array(cast.indices(candidates)), viewer
        self._team = np.array(cast.indices(cast.team))
        self._bounded_agents = cast.indices(cast.team + cast.prey)
        self.listeners: list[StepListener] = []
        self.key: np.ndarray | None = None  # Sampled at the first reset, so that copies differ.
        self.slots, self.viewers = np.full((2, self.n_worlds), NO_AGENT)
        self.pendulums, self.step_count = Pendulums(*np.zeros((2, 6, self.n_worlds))), 0
        self.is_exposed = False  # whether `state()` revealed the real slot in this episode
        inner.listeners.append(self)

    positions = property(lambda self: self._inner.positions)
    actions = property(lambda self: self._inner.actions)
    rewards = property(lambda self: self._inner.rewards)
    tips = property(lambda self: self.pendulums.poses[TIP].T)

    @property
    def recorded_tips(self) -> np.ndarray:
        """`tips`, or NaN if `is_exposed`, which invalidates the episode's result in files too."""
        return np.full((self.n_worlds, 2), np.nan) if self.is_exposed else self.tips

    def seed(self, seed: int) -> None:
        """Make the following episodes depend only on `seed`."""
        self.key = streams.create_root_key(streams.derive_seed(seed, 0))
        self.bounds.reset()

    def compute_targets(self) -> np.ndarray:
        """Return the tips and their displacements in environment units: (n_worlds, 2, n_axes)."""
        return self.bounds.map_poses(self.pendulums.poses)

    def on_reset(self, worlds: np.ndarray) -> None:
        """Sample a slot, a viewer and a pendulum for each of `worlds`."""
        key = streams.create_root_key(None) if self.key is None else self.key
        self.key, *keys = streams.spawn_keys(key, 0, 4)
        world_keys = streams.spawn_keys(np.concatenate(keys), 0, int(worlds.sum()))
        slot_keys, pendulum_keys, viewer_keys = world_keys.T.copy()
        self.slots[worlds] = slots = _sample_choices(self._candidates, slot_keys)
        if isinstance(self._viewer, str):
            self.viewers[worlds] = self.cast.agents.index(self._viewer)
        elif self._viewer:
            viewers = _sample_choices(self._team[:-1], viewer_keys)
            self.viewers[worlds] = np.where(viewers == slots, self._team[-1], viewers)
        self.pendulums.resample(worlds, pendulum_keys)
        self.is_exposed = False
        self.bounds.update(self.positions[:, self._bounded_agents])
        for listener in self.listeners:
            listener.on_reset(worlds)

    def on_step(self) -> None:
        self.pendulums.advance()
        self.step_count += 1
        if not self.bounds.is_final:
            self.bounds.update(self.positions[:, self._bounded_agents])
        for listener in self.listeners:
            listener.on_step()

    def on_episode_end(self, worlds: np.ndarray) -> None:
        for listener in self.listeners:
            listener.on_episode_end(worlds)

    def snapshot(self) -> Any:
        state = copy.deepcopy((self.key, self.slots, self.viewers, self.pendulums, self.bounds))
        return state, [listener.snapshot() for listener in self.listeners]

    def restore(self, saved: Any) -> None:
        self.key, self.slots, self.viewers, self.pendulums, self.bounds = copy.deepcopy(saved[0])
        for listener, state in zip(self.listeners, saved[1], strict=True):
            listener.restore(state)
