"""Gymnasium's interfaces: a learner controls some agents, and policies control the others."""

from typing import Any

import gymnasium
import numpy as np

from _pursuit.protocols import Info
from pursuit_env.api.base import METADATA, ScorerFactory, SingleWorldEnv
from pursuit_env.api.controlled_agents import ControlledAgents
from pursuit_env.api.vector import Autoreset, PursuitVectorEnv, Step
from pursuit_env.game.simulation import Seed


class PursuitGymEnv(SingleWorldEnv, gymnasium.Env):
    """The environment that `gymnasium.make("pursuit_env:Pursuit-v0")` wraps."""

    metadata = METADATA

    def __init__(self, agents: ControlledAgents, create_scorer: ScorerFactory) -> None:
        super().__init__(agents.config, 1, create_scorer)
        self.controlled_agents, self.controlled_names = agents, agents.agents
        self.observation_space, self.action_space = agents.observation_space, agents.action_space

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.controlled_agents, self._create_scorer), {"spec": self.spec}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode. See `Simulation.reset` for `seed` and `options`."""
        super().reset(seed=seed)
        self.simulation.reset(seed, options)
        self.controlled_agents.reset(np.ones(1, bool), seed)
        return self._get_observation(), self._get_info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Take one step. An invalid `action` raises, and leaves the state unchanged."""
        simulation, agents = self.simulation, self.controlled_agents
        simulation.require_running()
        _, rewards = simulation.step(agents.merge_actions(simulation, action))
        if self.render_mode == "human":
            self.render()
        reward = float(agents.sum_rewards(rewards)[0])
        return self._get_observation(), reward, *self._get_done_flags(), self._get_info()

    def _get_observation(self) -> np.ndarray:
        return self.controlled_agents.select_observations(self.simulation.observations)[0]

    def _save_interface(self) -> Any:
        return self.controlled_agents.snapshot()

    def _restore_interface(self, saved: Any) -> np.ndarray:
        self.controlled_agents.restore(saved)
        return self._get_observation()


class PursuitGymVectorEnv(PursuitVectorEnv):
    """The batched environment that `gymnasium.make_vec("pursuit_env:Pursuit-v0", n)` returns."""

    def __init__(
        self,
        agents: ControlledAgents,
        n_envs: int,
        create_scorer: ScorerFactory,
        autoreset_mode: Autoreset,
    ) -> None:
        super().__init__(agents.config, n_envs, create_scorer, autoreset_mode)
        self.controlled_agents, self.controlled_names = agents, agents.agents
        self._arguments = (agents, *self._arguments[1:])
        self._set_spaces(agents.observation_space, agents.action_space)

    def reset(self, *, seed: Seed = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """Start episodes in all worlds, or in those of `options["reset_mask"]`."""
        observations, info = super().reset(seed=seed, options=options)
        self.controlled_agents.reset(self.simulation.steps == 0, seed)
        return self.controlled_agents.select_observations(observations), info

    def step(self, actions: Any) -> Step:
        """Take one step in all worlds. `agent_rewards` then holds the rewards of every agent."""
        simulation, agents = self.simulation, self.controlled_agents
        if not (self._resets_next_step and simulation.started):
            simulation.require_running()
        had_pending_reset = not simulation.running
        actions = agents.merge_actions(simulation, actions, self.num_envs)
        observations, self.agent_rewards, terminated, truncated, info = super().step(actions)
        if "final_obs" in info:
            info["final_obs"] = agents.select_observations(info["final_obs"])
        if (had_pending_reset or "final_obs" in info) and (mask := simulation.steps == 0).any():
            agents.reset(mask)
        rewards = agents.sum_rewards(self.agent_rewards)
        return agents.select_observations(observations), rewards, terminated, truncated, info

    def _save_interface(self) -> Any:
        return self.controlled_agents.snapshot()

    def _restore_interface(self, saved: Any) -> np.ndarray:
        self.controlled_agents.restore(saved)
        return self.controlled_agents.select_observations(self.simulation.observations)
