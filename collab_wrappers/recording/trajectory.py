"""The record of one episode."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from _pursuit.protocols import Cast
from _pursuit.streams import hash_to_seed


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One episode. Row 0 of `positions` is the initial state, and row t follows the t-th step."""

    cast: Cast
    positions: np.ndarray  # (n_steps + 1, n_agents, n_axes); NaN while an agent is absent
    probe: str | None = None  # the teammate that followed the pendulum
    pendulum: np.ndarray | None = None  # (n_steps + 1, 2): the pendulum's tip
    actions: np.ndarray | None = None  # (n_steps, n_agents, width), flattened and padded with NaN
    rewards: np.ndarray | None = None  # (n_steps, n_agents)
    viewer: str | None = None  # the only teammate that observed the pendulum

    @property
    def n_steps(self) -> int:
        """The episode's length."""
        return len(self.positions) - 1

    @property
    def id(self) -> int:
        """A hash that is equal for duplicate episodes, which are not independent samples.

        Duplicates have the same pendulum or, without one, the same positions. It fits a float exactly.
        """
        return hash_to_seed(self.positions if self.pendulum is None else self.pendulum[:2]) >> 16


def deduplicate_episodes(
    episodes: Iterable[Trajectory], key: Callable[[Trajectory], int] = lambda episode: episode.id
) -> list[Trajectory]:
    """Return the longest of `episodes` for each value of `key`, in order of first appearance."""
    longest: dict[int, Trajectory] = {}
    for episode in episodes:
        if episode.n_steps > longest.setdefault(episode_id := key(episode), episode).n_steps:
            longest[episode_id] = episode
    return list(longest.values())
