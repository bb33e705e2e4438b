"""The mutable state of a batch of worlds."""

from typing import NamedTuple

import numpy as np

from _pursuit.pendulum import Pendulums
from _pursuit.protocols import NO_AGENT
from pursuit_env.game.config import Config


class BatchState(NamedTuple):
    """The part of the state that the step kernels read and write.

    A decoy is a second, independent pendulum. It replaces an isolated probe in the observations
    of the agents that must not observe the probe.
    """

    bodies: np.ndarray  # (n_worlds, n_bodies, 4): x, y, vx, vy of agents, then of obstacles
    actions: np.ndarray  # (n_worlds, n_agents, 2) accelerations, or (..., 1) discrete actions
    steps: np.ndarray  # (n_worlds,) the step count of the current episode
    slots: np.ndarray  # (n_worlds,) the predator that the pendulum replaces, or NO_AGENT
    viewers: np.ndarray  # (n_worlds,) the pendulum's only observer, or NO_AGENT
    catches: np.ndarray  # (n_worlds, n_predators, n_prey): the catching pairs of the latest step
    captures: np.ndarray  # (n_worlds,) in the current episode; a prey counts once per step
    poses: np.ndarray  # (6, 2 × n_worlds): each world's pendulum, then each world's decoy
    probe_collides: bool  # whether the pendulum has a body, in which case the decoy is unused


class State(NamedTuple):
    """A `BatchState`, and the random state that determines future steps and episodes."""

    batch: BatchState
    pendulums: Pendulums  # shares its `poses` with `batch`
    keys: np.ndarray  # (n_worlds,) the random stream whose next number seeds the next episode
    ended: np.ndarray  # (n_worlds,) whether the world needs a reset

    @classmethod
    def from_config(cls, config: Config, n_worlds: int) -> State:
        """Return the state of `n_worlds` worlds before the first reset."""
        phases, poses = np.zeros((2, 6, 2 * n_worlds * bool(config.pendulum_slots.size)))
        batch = BatchState(
            bodies=np.zeros((n_worlds, len(config.bodies), 4)),
            actions=np.zeros((n_worlds, len(config.agents), 1 + config.continuous_actions), "f4"),
            steps=np.zeros(n_worlds, int),
            slots=np.full(n_worlds, NO_AGENT),
            viewers=np.full(n_worlds, NO_AGENT),
            catches=np.zeros((n_worlds, config.n_predators, config.n_prey), bool),
            captures=np.zeros(n_worlds, int),
            poses=poses,
            probe_collides=config.pendulum_mode == "paper",
        )
        pendulums = Pendulums(phases, poses, config.arena_size)
        return cls(batch, pendulums, np.zeros(n_worlds, np.uint64), np.ones(n_worlds, bool))

    def get_arrays(self) -> list[np.ndarray]:
        """Return all arrays of the state, without copying them."""
        return [*self.batch[:-1], self.pendulums.phases, self.keys, self.ended]
