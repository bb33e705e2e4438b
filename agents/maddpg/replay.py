"""The replay buffer, with one row per transition in the layout of the critics' inputs."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

MAX_BYTES = 8 * 2**30


class Batch(NamedTuple):
    """Views of sampled rows, as NumPy arrays or torch tensors."""

    inputs: Any  # (n, n_agents × (n_obs + 2)): all observations, then all actions
    next_inputs: Any  # the same for the next step; each learner overwrites its action
    rewards: Any  # (n, n_agents)
    active_mask: Any  # (n, n_agents): 0 if the pendulum replaced the agent, else 1
    not_terminated: Any  # (n, 1): 0 if a capture ended the episode; (n, 0) if captures never do


class ReplayBuffer:
    """A ring buffer of the last `capacity` transitions."""

    def __init__(self, capacity: int, n_agents: int, n_obs: int, terminates: bool = False) -> None:
        joint_size = n_agents * (n_obs + 2)
        widths = [joint_size, joint_size, n_agents, n_agents, terminates]
        self._bounds = np.cumsum([0, *widths]).tolist()
        if (size := 4 * capacity * self._bounds[-1]) > MAX_BYTES:
            raise ValueError(
                f"The replay buffer would take {size / 2**30:.0f} GB, and the limit is "
                f"{MAX_BYTES // 2**30}. Lower buffer_size."
            )
        self._rows = np.empty((capacity, self._bounds[-1]), np.float32)
        self.n_added = 0

    @property
    def rows(self) -> np.ndarray:
        """The filled rows."""
        return self._rows[: self.n_added]

    def add(self, *columns: np.ndarray) -> None:
        """Append transitions. `columns` are arrays (n, ...) in the column order of `Batch`."""
        rows = np.concatenate([column.reshape(len(column), -1) for column in columns], axis=1)
        self._rows[np.arange(self.n_added, self.n_added + len(rows)) % len(self._rows)] = rows
        self.n_added += len(rows)

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return `size` rows, sampled with replacement."""
        return self._rows.take(rng.integers(len(self.rows), size=size), axis=0)

    def split(self, rows: Any) -> Batch:
        """Return views of the column groups of `rows`."""
        return Batch(*(rows[:, start:stop] for start, stop in pairwise(self._bounds)))
