"""A chaotic double pendulum in one teammate's place, for the score."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from _pursuit import streams
from _pursuit.pendulum import TIP, Pendulums
from collab_wrappers.simulators.bounds import ProbeBounds
from pursuit_lab.evaluation.backends.protocol import (
    POSITION,
    Override,
    ProbedEnv,
    TimeStep,
    VectorMultiAgentEnv,
)
from pursuit_lab.evaluation.backends.third_party import ThirdPartyBackend
from pursuit_lab.evaluation.interventions.base import Intervention

_STREAM = 2**40  # This child of the seed is unrelated to those of the batches.

type Probe = tuple[int, int | None, np.ndarray]
"""The replaced agent's index in the team, its sole viewer's, and the tip's path (n_steps + 1, 2)."""


class NativePendulum(Intervention):
    """Records the pendulum of a `ProbedEnv`, and overrides nothing."""

    batch_size = None

    def reset(self, env: VectorMultiAgentEnv, episodes: range) -> None:
        self._env = cast(ProbedEnv, env)
        self._tips = [self._env.get_pendulum()[2].copy()]

    def on_step(self, view_actions: np.ndarray, opponent_actions: np.ndarray) -> None:
        self._tips.append(self._env.get_pendulum()[2].copy())

    def get_probes(self) -> Iterator[list[Probe]]:
        """Yield the probes of each world in the finished batch."""
        slots, viewers, _ = self._env.get_pendulum()
        for slot, viewer, tips in zip(slots, viewers, np.stack(self._tips, axis=1)):
            yield [(slot, None if viewer < 0 else viewer, tips)]


class ObservedPendulum(Intervention):
    """Shows teammates a pendulum in one agent's place. That agent itself sees the real world.

    Args:
        map_pendulums: From `VectorMultiAgentEnv.create_pendulum_map`.
        per_agent: Whether each viewer sees a pendulum of its own. An agent that ignores its own
            then leaves no trace of it anywhere, so each agent's test is exact.
    """

    def __init__(
        self,
        team_size: int,
        map_pendulums: Callable[[Pendulums], np.ndarray],
        seed: int,
        per_agent: bool,
    ) -> None:
        super().__init__(range(team_size))
        self._map_pendulums, self._count = map_pendulums, team_size if per_agent else 1
        self._key = streams.create_root_key(streams.derive_seed(seed, _STREAM + (not per_agent)))

    def reset(self, env: VectorMultiAgentEnv, episodes: range) -> None:
        first, count = episodes.start * self._count, len(episodes) * self._count
        keys = streams.spawn_keys(self._key, first, count)
        self._pendulums = Pendulums.from_keys(keys.reshape(-1, self._count).T.flatten())
        self._tips = [self._pendulums.poses[TIP].T.copy()]
        self._worlds = np.arange(len(episodes))
        self._slots = np.array(episodes) % self.view_count
        if isinstance(env, ProbedEnv):
            self._slots = env.get_pendulum()[0].copy()

    def _compute_states(self, timestep: TimeStep) -> np.ndarray:
        """Return the states to show, shape (n_viewers or 1, num_envs, 2, n_axes)."""
        states = self._map_pendulums(self._pendulums)
        return states.reshape(self._count, -1, *states.shape[1:])

    def get_overrides(self, timestep: TimeStep) -> list[Override]:
        team_size, states = self.view_count, self._compute_states(timestep)
        overrides = np.full((team_size, len(self._slots), team_size, *states.shape[2:]), np.nan)
        overrides[:, self._worlds, self._slots] = states
        overrides[self._slots, self._worlds] = np.nan
        return [{POSITION: override} for override in overrides]

    def on_step(self, view_actions: np.ndarray, opponent_actions: np.ndarray) -> None:
        self._pendulums.advance()
        self._tips.append(self._pendulums.poses[TIP].T.copy())

    def get_probes(self) -> Iterator[list[Probe]]:
        """Yield the probes of each world in the finished batch."""
        tips = np.stack(self._tips, axis=1).reshape(self._count, len(self._slots), -1, 2)
        viewers = range(self._count) if self._count > 1 else [None]
        for world, slot in enumerate(self._slots):
            yield [(slot, viewer, tips[viewer or 0, world]) for viewer in viewers if viewer != slot]


class LocalPendulum(ObservedPendulum):
    """A pendulum whose pivot follows each viewer, so that the tip is the offset that it observes.

    Under the null hypothesis the viewer's path is independent of the tip, so the test stays exact.

    Args:
        bounds: The team's lowest and highest position, shape (2, n_axes).
        reach: The pendulum's size, as a fraction of the size of one that spans the arena.
    """

    def __init__(
        self, env: ThirdPartyBackend, bounds: np.ndarray, reach: float, seed: int, per_agent: bool
    ) -> None:
        super().__init__(len(env.spec.cast.team), env.create_pendulum_map(bounds), seed, per_agent)
        (box := ProbeBounds(env.arena)).update(bounds)
        self._centre, self._reach, self._frame_count = box.centre, reach, env.frame_count
        self._low = np.fmin(box.centre - box.half_widths, bounds[0])
        self._high = np.fmax(box.centre + box.half_widths, bounds[1])

    def reset(self, env: VectorMultiAgentEnv, episodes: range) -> None:
        super().reset(env, episodes)
        self._positions: np.ndarray | None = None  # to show at the next step

    def _compute_states(self, timestep: TimeStep) -> np.ndarray:
        """The next pivot is extrapolated, so that the velocity leads exactly to the next position."""
        tips, tip_velocities = np.moveaxis(super()._compute_states(timestep), 2, 0)
        pivots, velocities = timestep.channels[POSITION].transpose(2, 1, 0, 3)
        positions = self._add_pivots(tips, pivots) if self._positions is None else self._positions
        self._positions = self._add_pivots(
            tips + self._frame_count * tip_velocities, pivots + self._frame_count * velocities
        )
        return np.stack([positions, (self._positions - positions) / self._frame_count], axis=2)

    def _add_pivots(self, tips: np.ndarray, pivots: np.ndarray) -> np.ndarray:
        """Reflect at the bounds: clipping would give a viewer in a corner an offset of exactly 0."""
        pivots = np.where(np.isnan(pivots), self._centre, pivots).clip(self._low, self._high)
        positions = pivots + self._reach * (tips - self._centre)
        return 2 * positions.clip(self._low, self._high) - positions
