"""PettingZoo's parallel and AEC interfaces."""

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from pettingzoo import AECEnv, ParallelEnv

from _pursuit.checks import format_unknown_name
from _pursuit.protocols import Info
from pursuit_env.api.base import METADATA, ScorerFactory, SingleWorldEnv, tile_box
from pursuit_env.game.actions import make_action_space, reshape_actions
from pursuit_env.game.config import Config
from pursuit_env.game.observations import make_observation_space
from pursuit_env.game.rules import DISCRETE_MOVES

type Infos = dict[str, Info]
type Observations = dict[str, np.ndarray]
# The state that an AEC environment holds in addition to the simulation's.
_TURN_ATTRIBUTES = ("agents", "agent_selection", "_skip_agent_selection")
_RESULT_ATTRIBUTES = ("rewards", "_cumulative_rewards", "terminations", "truncations", "infos")


class _PettingZooEnv(SingleWorldEnv):
    def __init__(self, config: Config, name: str, create_scorer: ScorerFactory) -> None:
        super().__init__(config, 1, create_scorer)
        self.metadata = METADATA | {"name": name, "is_parallelizable": True}
        self.possible_agents = list(config.agents)
        self.agents: list[str] = []
        self.observation_spaces: dict[str, Any] = {
            agent: make_observation_space(config) for agent in config.agents
        }
        self.action_spaces = {agent: make_action_space(config) for agent in config.agents}
        self.state_space = tile_box(make_observation_space(config), len(config.agents))
        self._action_rows = dict(zip(config.agents, self.simulation.actions[0]))
        self._seed: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.config, self.metadata["name"], self._create_scorer), {}

    @cached_property
    def np_random(self) -> np.random.Generator:
        """A generator for wrappers such as SuperSuit's, seeded by the latest seeded `reset`."""
        return np.random.default_rng(self._seed)

    def _reset_simulation(self, seed: int | None, options: Info | None) -> None:
        self.simulation.reset(seed, options)
        if seed is not None:
            self._seed = seed
            vars(self).pop("np_random", None)
        self.agents = self.possible_agents.copy()

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[self._check_agent(agent)]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[self._check_agent(agent)]

    def state(self) -> np.ndarray:
        """Return the concatenated observations, each with the pendulum that its agent observes."""
        return self._get_observation_array("state").flatten()

    def _get_observation_array(self, caller: str) -> np.ndarray:
        if not self.simulation.started:
            raise RuntimeError(f"{caller}() was called before reset().")
        return self.simulation.observations[0]

    def _check_agent(self, agent: str) -> str:
        if agent not in self._action_rows:
            raise ValueError(format_unknown_name("agent", agent, self._action_rows))
        return agent

    def _set_action(self, agent: str, action: Any) -> None:
        if self.config.continuous_actions:
            is_array = type(action) is np.ndarray
            is_canonical = is_array and action.shape == (2,) and action.dtype.kind == "f"
        else:
            is_canonical = isinstance(action, int | np.integer)
        if not is_canonical:
            action = reshape_actions(self.config, action, (), f"action of {agent}")
        self._action_rows[agent][...] = action

    def _render_and_get_infos(self) -> Infos:
        if self.render_mode == "human":
            self.render()
        if self.scorer and (self.scorer.is_flat or not self.simulation.running):
            return {agent: self._get_info() for agent in self._action_rows}
        return {agent: {} for agent in self._action_rows}


class PursuitParallelEnv(_PettingZooEnv, ParallelEnv):
    """All agents act simultaneously. See `docs/environment.md`."""

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Infos]:
        """Start an episode. See `Simulation.reset` for `seed` and `options`."""
        self._reset_simulation(seed, options)
        return self._get_observations(), self._render_and_get_infos()

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Take one step. Invalid `actions` raise, and leave the state unchanged."""
        simulation, names = self.simulation, self._action_rows.keys()
        simulation.require_running()
        if not isinstance(actions, dict | Mapping):
            raise TypeError(f"actions must be a dict by agent, got {type(actions).__name__}.")
        if actions.keys() != names:
            missing_names = sorted(names - set(map(self._check_agent, actions)))
            raise ValueError(f"Actions are missing for {', '.join(missing_names)}.")
        for agent, action in actions.items():
            self._set_action(agent, action)
        _, rewards = simulation.step()
        if not simulation.running:
            self.agents = []
        terminated, truncated = self._get_done_flags()
        terminations = dict.fromkeys(self._action_rows, terminated)
        truncations = dict.fromkeys(self._action_rows, truncated)
        observations, infos = self._get_observations(), self._render_and_get_infos()
        return observations, dict(zip(names, rewards.tolist()[0])), terminations, truncations, infos

    def _get_observations(self) -> Observations:
        return dict(zip(self._action_rows, self.simulation.observations[0].copy()))

    def _restore_interface(self, saved: None) -> Observations:
        self.agents = self.possible_agents.copy() if self.simulation.running else []
        return self._get_observations()


class PursuitAECEnv(_PettingZooEnv, AECEnv):
    """Agents act in turn, and the simulation steps after the last. See `docs/environment.md`."""

    def __init__(self, config: Config, name: str, create_scorer: ScorerFactory) -> None:
        super().__init__(config, name, create_scorer)
        self._skip_agent_selection = None
        self._indices = {agent: index for index, agent in enumerate(config.agents)}

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        """Start an episode. See `Simulation.reset` for `seed` and `options`."""
        self._reset_simulation(seed, options)
        self.infos, self.agent_selection = self._render_and_get_infos(), self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = self.terminations.copy()

    def observe(self, agent: str) -> np.ndarray:
        """Return the current observation of `agent`, shape (n_obs,)."""
        observations = self._get_observation_array("observe")
        return observations[self._indices[self._check_agent(agent)]].copy()

    def step(self, action: Any) -> None:
        """Set the `action` of `agent_selection`. An invalid one raises, and keeps it selected."""
        simulation = self.simulation
        if not simulation.running:
            if self.agents and action is None:
                return self._was_dead_step(None)
            simulation.require_running()
        agent = self.agent_selection
        self._set_action(agent, action)
        row = self._action_rows[agent].tolist()
        if not (math.isfinite(sum(row)) if len(row) == 2 else row[0] in range(len(DISCRETE_MOVES))):
            invalid_actions, self._action_rows[agent][...] = simulation.actions.copy(), 0
            simulation.check_actions(invalid_actions)
        next_index = self._indices[agent] + 1
        self._cumulative_rewards[agent] = 0.0
        if next_index == 1:
            self.rewards = dict.fromkeys(self.agents, 0.0)
        if next_index == len(self.agents):
            _, rewards = simulation.step()
            self.rewards = dict(zip(self.agents, rewards.tolist()[0]))
            self._cumulative_rewards = self.rewards.copy()
            self.infos, next_index = self._render_and_get_infos(), 0
            if not simulation.running:
                flags = (dict.fromkeys(self.agents, flag) for flag in self._get_done_flags())
                self.terminations, self.truncations = flags
        self.agent_selection = self.agents[next_index]

    def _save_interface(self) -> dict[str, Any]:
        names = _TURN_ATTRIBUTES + _RESULT_ATTRIBUTES
        return copy.deepcopy({name: vars(self)[name] for name in names})

    def _restore_interface(self, saved: dict[str, Any]) -> np.ndarray:
        self.__dict__.update(copy.deepcopy(saved))
        return self.observe(self.agent_selection)
