"""The description of a task, and controllers that several families share."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np


class Task(NamedTuple):
    """An environment, and the size of an evaluation in it."""

    description: str
    make_env: Callable[[], Any]
    pair_count: int
    max_cycles: int | None = None
    channels: Mapping[str, Any] | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `pursuit_lab.evaluate`."""
        return {
            "env": self.make_env,
            "benefit_episodes": self.pair_count,
            "max_cycles": self.max_cycles,
            "channels": self.channels,
        }


def build_team(policy: Callable[..., Any], size: int) -> dict[str, Any]:
    """Return a batched policy by agent, each with the agent's index as the first argument."""
    return {f"agent_{index}": functools.partial(policy, index) for index in range(size)}


def select_rows(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[world, indices[world]]` for each world."""
    return values[np.arange(len(values)), indices]


def compute_force(offsets: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """Return the force in [-1, 1] that stops a particle at `offsets`."""
    return np.clip(3 * offsets - velocities, -1, 1)


def encode_continuous_move(forces: np.ndarray) -> np.ndarray:
    """Return MPE's continuous action: stay, left, right, down, up."""
    x, y = np.moveaxis(forces, -1, 0)
    return np.stack([0 * x, -x, x, -y, y], axis=-1).clip(0, 1)


def encode_discrete_move(forces: np.ndarray) -> np.ndarray:
    """Return MPE's discrete action, which is to stay if the force is small."""
    return (encode_continuous_move(forces) + np.array([0.25, 0, 0, 0, 0])).argmax(axis=-1)


def compute_grid_distances(is_free: np.ndarray) -> np.ndarray:
    """Return path lengths `[from_y, from_x, to_y, to_x]`. Only a path's ends may be occupied."""
    cells = np.argwhere(np.ones_like(is_free))
    distances = np.abs(cells[:, None] - cells).sum(axis=2).astype(float)
    distances[distances > 1] = 1_000
    for via in np.flatnonzero(is_free):
        distances = np.minimum(distances, distances[:, via, None] + distances[via])
    return distances.reshape(is_free.shape * 2)
