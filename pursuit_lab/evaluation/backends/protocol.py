"""What the pipeline needs of an environment.

Observations and actions are flat, with shape (num_envs, n_agents, width), for the team and for the
opponents separately. Both are padded with zeros to the widest agent's. A state has shape (2, n_axes):
a position, and a velocity in the backend's own unit of time. Without positions, n_axes is 0.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from _pursuit.pendulum import Pendulums
from _pursuit.protocols import Cast
from pursuit_lab.evaluation.policies.protocol import BatchPolicy


class Channel(NamedTuple):
    """A part of an agent's observation that comes from teammates.

    Its values have shape (num_envs, n_team, ...). A state channel holds a part of each agent's own
    state, from which teammates' observations are computed. A declared one holds entries of each
    agent's observation.
    """

    name: str
    is_declared: bool = False


POSITION = Channel("position")  # Its values are states.
type ChannelValues = dict[Channel, np.ndarray]
type Override = ChannelValues | None  # NaN keeps the real value.


class EnvSpec(NamedTuple):
    """The agents of an environment, and the episodes that it is measured in."""

    name: str
    cast: Cast  # The bodies of a `TimeStep` begin with `cast.agents`.
    episode_steps: int | None  # the limit for return and benefit; None if the environment has one
    long_episode_steps: int | None = None  # the length of a second, long kind of episode
    third_party: bool = True  # whether teammates may share channels that the backend does not know

    @property
    def team_indices(self) -> list[int]:
        """The team's indices among the bodies."""
        return self.cast.indices(self.cast.team)

    def describe_episode(self) -> str:
        """Return a name for the episodes of the return and the benefit."""
        return (
            f"episode of {self.name}" if self.third_party else f"{self.episode_steps}-step episode"
        )


class TimeStep(NamedTuple):
    """A batch of worlds after a reset or a step. No later step overwrites its arrays."""

    observations: np.ndarray  # of the team
    opponent_observations: np.ndarray
    states: np.ndarray  # (num_envs, n_bodies, 2, n_axes); NaN for an absent agent
    channels: ChannelValues  # of `POSITION`, and of the environment's `channels`
    rewards: np.ndarray  # (num_envs,): the team's mean, and 0 after an episode's end
    running: np.ndarray  # (num_envs,): whether the episode goes on
    captures: np.ndarray | None = None  # (num_envs,): in the episode so far


class VectorMultiAgentEnv(Protocol):
    """Worlds that step together.

    Attributes:
        channels: Those through which any agent observes a teammate.
        has_positions: Whether teammates can be shown a pendulum.
        has_memory: Whether an observation may hold earlier steps, as behind a frame stack.
        is_egocentric: Whether agents observe their teammates relative to themselves.
    """

    spec: EnvSpec
    channels: tuple[Channel, ...]
    has_positions: bool
    has_memory: bool
    is_egocentric: bool

    @property
    def num_envs(self) -> int | None:
        """The number of worlds in every batch, or None if a batch may have any size."""

    def adapt_policy(self, player: Any, is_team: bool, seed: int) -> BatchPolicy:
        """Adapt what a user gave for the team, or for the opponents."""

    def reset(self, seed: int, episodes: range) -> TimeStep:
        """Start one episode per world. Its start depends on `seed` and its index alone."""

    def step(self, actions: np.ndarray, opponent_actions: np.ndarray) -> TimeStep:
        """Advance the running worlds."""

    def observe(self, overrides: Sequence[Override], history: Hashable = None) -> np.ndarray:
        """Return the team's observations, that of agent j under `overrides[j]`.

        Args:
            history: With `has_memory`, earlier steps are as in the last step's call with this key,
                or else real.
        """

    def compute_action_distances(self, actions: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the distance (n, n_team) between the team's actions.

        It is Euclidean with each range scaled to ±1, and 1 between two discrete choices.
        """

    def create_pendulum_map(self, bounds: np.ndarray) -> Callable[[Pendulums], np.ndarray]:
        """Return a function from n pendulums to states (n, 2, n_axes).

        Args:
            bounds: The lowest and highest position of the team, shape (2, n_axes).
        """


@runtime_checkable
class ForkableEnv(VectorMultiAgentEnv, Protocol):
    """An environment that can simulate from any state, which gives simulated teammates."""

    radii: np.ndarray  # of the bodies

    def fork(self, num_envs: int) -> Self:
        """Return an independent simulation of `num_envs` worlds."""

    def set_states(self, states: np.ndarray) -> None:
        """Move every body, for the next step to start from."""


@runtime_checkable
class ProbedEnv(VectorMultiAgentEnv, Protocol):
    """An environment whose own rules can replace an agent with a pendulum."""

    def enable_pendulum(self, **options: Any) -> Self:
        """Return this environment with the pendulum, under the game options `options`."""

    def get_pendulum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each world's replaced agent, its sole viewer (or -1), and the pendulum's tip."""
