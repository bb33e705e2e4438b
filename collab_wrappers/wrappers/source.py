"""The `TrajectorySource` of a third-party environment."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import MultiEpisodeEnv, MultiEpisodeParallelEnv

from _pursuit.checks import check_choice
from _pursuit.protocols import NO_AGENT, Cast, StepListener
from collab_wrappers.simulators.callbacks import PositionsCallback
from collab_wrappers.simulators.registry import create_simulator, find_simulator_class
from collab_wrappers.simulators.simulator import Simulator
from collab_wrappers.simulators.values import flatten_values
from collab_wrappers.wrappers.layers import Env, iter_layers, unwrap_env


class SourceOptions(TypedDict, total=False):
    """The innermost wrapper's options, which outer ones inherit. `ScoreCollaboration` documents them."""

    team: Sequence[str]
    positions: PositionsCallback
    prey: Sequence[str]


class ThirdPartySource:
    """A `TrajectorySource` that reads a `Simulator`. The innermost `Wrapper` notifies it."""

    probed = False

    def __init__(
        self,
        env: Env,
        team: Sequence[str] | None = None,
        positions: PositionsCallback | None = None,
        prey: Sequence[str] = (),
    ) -> None:
        name = type(unwrapped := unwrap_env(env)).__name__
        is_batched = getattr(find_simulator_class(env), "is_batched", False)
        if not (isinstance(env, ParallelEnv | AECEnv) or is_batched):
            raise TypeError(
                f"{name} is neither a PettingZoo nor a pursuit-collab environment. For a batch of "
                "ours, use gymnasium.make_vec's default mode, or wrap each environment in it."
            )
        if team is None:
            raise TypeError(f"{name} is a third-party environment, which requires team=[...].")
        for layer in iter_layers(env):
            if isinstance(layer, MultiEpisodeEnv | MultiEpisodeParallelEnv):
                raise TypeError(
                    f"{type(layer).__name__} resets {name} internally, so its episodes would be "
                    "concatenated. Apply it outside the collab_wrappers wrappers."
                )
        self.positions_callback, self.simulator = positions, create_simulator(unwrapped, positions)
        self.cast, self.n_worlds = build_cast(self.simulator, team, prey), self.simulator.n_worlds
        self.slots = self.viewers = np.full(self.n_worlds, NO_AGENT)
        self.listeners: list[StepListener] = []
        self.positions, self.tips = np.empty((2, self.n_worlds, len(self.cast.agents), 0))
        self._actions: Mapping[str, Any] = {}
        self._rewards: Mapping[str, Any] = {}

    def notify_reset(self, worlds: np.ndarray) -> None:
        """Read the positions after a reset of `worlds` (a mask), and notify the listeners."""
        self.positions = self.simulator.get_positions(self.cast.agents)
        for name in () if self.simulator.is_builtin else self.cast.team + self.cast.prey:
            if np.isnan(self.positions[:, self.cast.agents.index(name)]).all():
                raise ValueError(f"positions() reports nothing for {name}.")
        for listener in self.listeners:
            listener.on_reset(worlds)

    def notify_step(self, actions: Mapping[str, Any], rewards: Mapping[str, Any]) -> None:
        """Read the positions after a step with `actions` and `rewards`, and notify the listeners."""
        self._actions, self._rewards = actions, rewards
        self.positions = self.simulator.get_positions(self.cast.agents)
        for listener in self.listeners:
            listener.on_step()

    @cached_property
    def _action_width(self) -> int:
        return self.simulator.get_action_width()

    def _stack_values(self, values: Mapping[str, Any], width: int) -> np.ndarray:
        """Return `values` as (n_worlds, n_agents, width), with NaN for padding and absent agents."""
        table = np.full((self.n_worlds, len(self.cast.agents), width), np.nan)
        for index, agent in enumerate(self.cast.agents):
            if values.get(agent) is not None:
                rows = flatten_values(values[agent]).reshape(self.n_worlds, -1)
                table[:, index, : rows.shape[1]] = rows
        return table

    actions = property(lambda self: self._stack_values(self._actions, self._action_width))
    rewards = property(lambda self: self._stack_values(self._rewards, 1)[..., 0])


def override_cast(cast: Cast, team: Sequence[str] | None, prey: Sequence[str] | None) -> Cast:
    """Return `cast` with a new `team` or `prey`. Former teammates may still observe the probe."""
    team = cast.team if team is None else tuple(dict.fromkeys(team))
    prey = cast.prey if prey is None else tuple(prey)
    for name in (*team, *prey):
        check_choice("agent", name, cast.agents)
    if set(team) & set(prey):
        raise ValueError(f"team and prey must not overlap, got {team} and {prey}.")
    return Cast(cast.agents, team, prey, cast.isolated and set(team) == set(cast.team))


def build_cast(simulator: Simulator, team: Sequence[str], prey: Sequence[str]) -> Cast:
    """Return the cast of the simulator's agents and of any non-acting `prey`, such as a landmark."""
    if isinstance(team, str) or isinstance(prey, str):
        raise TypeError(f"team and prey must be lists of names, got {team!r} and {prey!r}.")
    for name in prey if simulator.is_builtin else ():
        check_choice("agent or landmark", name, simulator.bodies)
    return override_cast(Cast(tuple(dict.fromkeys([*simulator.agents, *prey])), ()), team, prey)
