"""One adapter per environment API. Each implements its API by calling `WrapperHooks`."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from _pursuit.protocols import Info
from collab_wrappers.wrappers.hooks import WrapperHooks
from collab_wrappers.wrappers.layers import iter_layers

_SINGLE_WORLD_MASK = np.ones(1, bool)


def _add_rewards(rewards: Mapping[str, float], extra: Mapping[str, float]) -> dict[str, float]:
    return {agent: reward + extra.get(agent, 0) for agent, reward in rewards.items()}


class _ForwardingAdapter(WrapperHooks):
    """Forwards public attributes to the inner layers, as PettingZoo's own wrappers do."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        for layer in iter_layers(self.env):  # Some layers forward nothing.
            if hasattr(layer, name):
                return getattr(layer, name)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")


class _PettingZooAdapter(_ForwardingAdapter):
    def _reset_env(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        self._prepare_reset(seed)
        result = self.env.reset(seed=seed, options=options)
        if self._owned_source:
            self._owned_source.notify_reset(_SINGLE_WORLD_MASK)
        self._pop_bonus()  # Discard the bonus of an interrupted episode.
        return result

    def _finish_step(self, actions: Any, rewards: Any, ended: bool) -> dict[str, float]:
        """Notify the listeners that all agents have acted, and return the bonus by agent."""
        if self._owned_source:
            self._owned_source.notify_step(actions, rewards)
        if ended:
            self._notify_episode_end(_SINGLE_WORLD_MASK)
        bonus = self._pop_bonus()
        return {} if bonus is None else dict(zip(self.cast.agents, bonus[0].tolist()))

    def state(self) -> Any:
        return self._transform_state(self.env.state())

    def render(self, *_: Any) -> Any:
        return self.env.render()

    @property
    def max_cycles(self) -> int:
        return self.env.unwrapped.max_cycles

    @max_cycles.setter
    def max_cycles(self, steps: int) -> None:
        self.env.unwrapped.max_cycles = steps


class ParallelAdapter(_PettingZooAdapter, BaseParallelWrapper):
    """PettingZoo's parallel API."""

    API = ParallelEnv

    @property
    def agents(self) -> list[str]:
        return self.env.agents

    @property
    def observe(self) -> Callable[[str], Any]:
        """The inner `observe(agent)`, if there is one, with its result transformed."""
        observe = self.__getattr__("observe")
        return lambda agent: self._transform_observations({agent: observe(agent)})[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self._reset_env(seed, options)
        return self._transform_observations(observations), self._annotate_infos(infos, False)

    def step(self, actions: dict[str, Any]) -> Any:
        actions = self._transform_actions(actions)
        observations, rewards, terminations, truncations, infos = self._step_env(actions)
        ended = not self.env.agents
        if bonus := self._finish_step(actions, rewards, ended):
            rewards = _add_rewards(rewards, bonus)
        infos = self._annotate_infos(infos, ended)
        return self._transform_observations(observations), rewards, terminations, truncations, infos

    def _annotate_infos(self, infos: dict[str, Any], ended: bool) -> dict[str, Any]:
        self._on_infos(infos)
        if not self._get_info(ended):
            return infos
        agents = [key for key in infos if key in self.cast.agents]
        return infos | {agent: infos[agent] | self._get_info(ended) for agent in agents}


class AECAdapter(_PettingZooAdapter, BaseWrapper):
    """PettingZoo's AEC API. A step ends when an agent is selected again, or all have acted."""

    API = AECEnv

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._reset_env(seed, options)
        self._step_actions: dict[str, Any] = {}
        self._step_rewards = dict.fromkeys(self.env.possible_agents, 0.0)
        self._bonus: dict[str, float] = {}
        self._cumulative_bonus = self._step_rewards.copy()
        self._extra_infos = {name: self._get_info(False) for name in self._step_rewards}

    def step(self, action: Any) -> None:
        env, self._bonus = self.env, {}
        has_started = "_step_actions" in vars(self)
        if not has_started or not env.agents or self._is_done(env.agent_selection):
            return env.step(action)  # Outside an episode, the environment raises its own error.
        agent, actions = env.agent_selection, self._step_actions
        self._on_infos(env.infos)
        action = self._transform_actions({agent: action})[agent]
        env.step(action)
        self._on_terminations(env.terminations)
        actions[agent], self._cumulative_bonus[agent] = action, 0.0
        self._step_rewards = rewards = _add_rewards(self._step_rewards, env.rewards)
        active = {name for name in env.agents if not self._is_done(name)}
        # Turns need no counting if an inner layer notifies the source.
        if env.agent_selection in actions or actions.keys() >= active or not self._owned_source:
            self._bonus = self._finish_step(actions, rewards, not active)
            self._extra_infos = {name: self._get_info(not active) for name in rewards}
            self._cumulative_bonus = _add_rewards(self._cumulative_bonus, self._bonus)
            self._step_actions, self._step_rewards = {}, dict.fromkeys(rewards, 0.0)

    def observe(self, agent: str) -> Any:
        return self._transform_observations({agent: self.env.observe(agent)})[agent]

    def _is_done(self, agent: str) -> bool:
        return self.env.terminations[agent] or self.env.truncations[agent]

    @property
    def infos(self) -> dict[str, Any]:
        return {key: info | self._extra_infos.get(key, {}) for key, info in self.env.infos.items()}

    @property
    def rewards(self) -> dict[str, float]:
        return _add_rewards(self.env.rewards, self._bonus)

    @property
    def _cumulative_rewards(self) -> dict[str, float]:
        return _add_rewards(self.env._cumulative_rewards, self._cumulative_bonus)


class _BaseGymnasiumAdapter(_ForwardingAdapter):
    def _add_bonus(self, rewards: Any) -> Any:
        """Add any bonus. A single learner gets the mean over its agents, except the probe's slot."""
        if (bonus := self._pop_bonus()) is None:
            return rewards
        if self.controlled_names:
            indices = self.cast.indices(self.controlled_names)
            bonus = bonus[:, indices].sum(axis=1) / max(len(indices) - 1, 1)
        return rewards + bonus.reshape(np.shape(rewards)).astype(np.asarray(rewards).dtype)


class GymnasiumAdapter(_BaseGymnasiumAdapter, gymnasium.Wrapper):
    """Gymnasium's API, around a pursuit-collab environment."""

    API = gymnasium.Env

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._pop_bonus()  # Discard the bonus of an interrupted episode.
        return observation, info | self._get_info(False)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if ended := terminated or truncated:
            self._notify_episode_end(_SINGLE_WORLD_MASK)
        reward = float(self._add_bonus(reward))
        return observation, reward, terminated, truncated, info | self._get_info(ended)


class VectorAdapter(_BaseGymnasiumAdapter, VectorWrapper):
    """Gymnasium's vector API, around a pursuit-collab batch, in any autoreset mode."""

    API = VectorEnv

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observations, info = self.env.reset(seed=seed, options=options)
        return observations, self._annotate_info(info, None)

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        info = self._annotate_info(info, ended if (ended := terminated | truncated).any() else None)
        return observations, self._add_bonus(rewards), terminated, truncated, info

    def _annotate_info(self, info: Info, ended: np.ndarray | None) -> Info:
        if not isinstance(info, dict):
            raise TypeError(f"DictInfoToList must be outside {type(self).__name__}.")
        is_same_step = self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
        if is_same_step and ended is not None:
            info["final_info"] |= self._get_vector_info(ended)
        return info | self._get_vector_info(None if is_same_step else ended)


PETTINGZOO_ADAPTERS = (ParallelAdapter, AECAdapter)
GYMNASIUM_ADAPTERS = (GymnasiumAdapter, VectorAdapter)
