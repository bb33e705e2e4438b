"""The protocols between an environment and the code that records, scores or rewards it.

A `TrajectorySource` notifies its listeners directly, so an intermediate wrapper that skips frames
or resets automatically cannot hide a reset, a step or the end of an episode from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

type Info = dict[str, Any]
INFO_LAYOUTS = ("nested", "flat")
NO_AGENT = -1  # sentinel for an agent index


def add_info_masks(info: Info, worlds: np.ndarray) -> Info:
    """Return the vector `info` with Gymnasium's `_key` mask, a copy of `worlds`, for each key."""
    return info | {f"_{key}": worlds.copy() for key in info}


@dataclass(frozen=True)
class Cast:
    """The names and roles of an episode's agents.

    Attributes:
        agents: All agents whose positions are recorded, in array order.
        team: The agents whose collaboration is measured.
        prey: The agents that the team chases, if any. A teammate's state includes its offset from
            the nearest one.
        isolated: Whether only teammates can observe the probe.
    """

    agents: tuple[str, ...]
    team: tuple[str, ...]
    prey: tuple[str, ...] = ()
    isolated: bool = False

    def indices(self, names: Sequence[str]) -> list[int]:
        """Return the array index of each of `names`."""
        return [self.agents.index(name) for name in names]


class StepListener(Protocol):
    """Receives the events of a `TrajectorySource`. `worlds` is a mask of shape (n_worlds,)."""

    def on_reset(self, worlds: np.ndarray) -> None:
        """Handle new episodes in `worlds`. They truncate any episodes in progress there."""

    def on_step(self) -> None:
        """Handle a step of all worlds, including those whose episode has ended."""

    def on_episode_end(self, worlds: np.ndarray) -> None:
        """Handle the end of the episodes in `worlds`. The same end may be reported twice."""

    def snapshot(self) -> Any:
        """Return the state that `restore` needs to return to this step, any number of times."""

    def restore(self, saved: Any) -> None:
        """Load the state `saved`, which `snapshot` returned."""


class TrajectorySource(Protocol):
    """The current step of a batch of worlds. Its arrays are read-only, and valid for one step."""

    cast: Cast
    n_worlds: int
    probed: bool  # whether the pendulum replaces a member of the team
    listeners: list[StepListener]  # Append a listener to subscribe it to all later events.
    positions: np.ndarray  # (n_worlds, n_agents, n_axes); NaN while an agent is absent
    actions: np.ndarray  # (n_worlds, n_agents, action_size): the latest, padded with NaN
    rewards: np.ndarray  # (n_worlds, n_agents): the latest
    slots: np.ndarray  # (n_worlds,) the agent that the pendulum replaces, or `NO_AGENT`
    viewers: np.ndarray  # (n_worlds,) the pendulum's only observer, or `NO_AGENT` for all teammates
    tips: np.ndarray  # (n_worlds, 2) the positions of the pendulums' tips; defined only if `probed`


@runtime_checkable
class HasTrajectorySource(Protocol):
    """An environment or wrapper that exposes its `TrajectorySource` to outer wrappers."""

    trajectory_source: TrajectorySource
    cast: Cast
    controlled_names: tuple[str, ...]  # the agents behind one scalar reward, as on Gymnasium
    info_layout: str  # the layout of results in its infos; one of `INFO_LAYOUTS`
