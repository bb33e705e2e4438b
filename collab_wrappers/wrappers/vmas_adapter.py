"""The adapter for VMAS's batched API. This module is imported only for a VMAS environment."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from vmas.simulator.environment import Environment

from _pursuit.arrays import as_array
from _pursuit.protocols import Info
from _pursuit.streams import hash_to_seed
from collab_wrappers.simulators.values import combine_dones, key_by_agent
from collab_wrappers.wrappers.hooks import WrapperHooks
from collab_wrappers.wrappers.layers import unwrap_env


class _AnnotatedScenario:
    """A proxy that extends the scenario's `info`, from which TorchRL infers the info keys."""

    def __init__(self, scenario: Any, extra: Info) -> None:
        vars(self).update(_scenario=scenario, _extra=extra)

    def info(self, agent: Any) -> Info:
        return self._scenario.info(agent) | self._extra

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scenario, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._scenario, name, value)


class VmasAdapter(WrapperHooks, Environment):
    """A subclass of `Environment`, as TorchRL requires, that delegates to the wrapped one.

    VMAS has no time limit by default, so a reset ends an episode, as `done` does.
    """

    _DEFAULT_INFO_LAYOUT = "flat"  # TorchRL keeps only the keys that exist at the start.

    def __init__(self, env: Any) -> None:
        self.env, self.unwrapped = env, unwrap_env(env)
        self._agent_names = [agent.name for agent in env.agents]
        self._is_seeded = self._has_started = False

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)

    @property
    def scenario(self) -> Any:
        extra = self._to_tensors(self._get_vector_info(None))
        return _AnnotatedScenario(self.env.scenario, extra) if extra else self.env.scenario

    @property
    def max_steps(self) -> int | None:
        return self.unwrapped.max_steps

    @max_steps.setter
    def max_steps(self, steps: int | None) -> None:
        self.unwrapped.max_steps = steps

    def seed(self, seed: int | None = None) -> Any:
        self._seed_probe(seed or 0)
        return self.env.seed(seed)

    def _seed_probe(self, seed: int | None) -> None:
        if seed is None and not self._is_seeded:  # The seed of `make_env` then sets the pendulums.
            seed = hash_to_seed(as_array(self.vmas_random_state[0]))
        self._is_seeded = True
        self._prepare_reset(seed)

    def reset(
        self,
        seed: int | None = None,
        return_observations: bool = True,
        return_info: bool = False,
        return_dones: bool = False,
    ) -> Any:
        self._seed_probe(seed)
        self._notify_episode_end(worlds := np.ones(self.num_envs, bool))
        self.env.reset(seed, False)
        self._notify_reset(worlds)
        return self._get_reset_outputs(return_observations, return_info, return_dones)

    def reset_at(
        self,
        index: int | torch.Tensor | None,
        return_observations: bool = True,
        return_info: bool = False,
        return_dones: bool = False,
    ) -> Any:
        index = None if index is None else operator.index(as_array(index).item())
        self._check_batch_index(index)
        self._ensure_started()
        self._notify_episode_end(worlds := (np.arange(self.num_envs) == index) | (index is None))
        self.env.reset_at(index, False)
        self._notify_reset(worlds)
        return self._get_reset_outputs(return_observations, return_info, return_dones)

    def _notify_reset(self, worlds: np.ndarray) -> None:
        self._has_started = True
        if self._owned_source:
            self._owned_source.notify_reset(worlds)

    def _ensure_started(self) -> None:
        """Start the first episodes without a call to `reset`, since `make_env` resets the worlds."""
        if not self._has_started:
            self._seed_probe(None)
            if isinstance(self.env, VmasAdapter):
                self.env._ensure_started()
            self._notify_reset(np.ones(self.num_envs, bool))

    def _get_reset_outputs(self, observations: bool, infos: bool, dones: bool) -> Any:
        outputs = self.get_from_scenario(observations, False, infos, dones)
        return outputs[0] if outputs and len(outputs) == 1 else outputs

    def get_from_scenario(
        self,
        get_observations: bool,
        get_rewards: bool,
        get_infos: bool,
        get_dones: bool,
        dict_agent_names: bool | None = None,
    ) -> Any:
        self._ensure_started()
        flags = get_observations, get_rewards, get_infos, get_dones
        outputs = self.env.get_from_scenario(*flags, dict_agent_names)
        if get_observations:
            outputs[0] = self._apply_by_agent(self._transform_observations, outputs[0])
        if get_infos:
            outputs[-1] = self._annotate_infos(outputs[-1], None)
        return outputs

    def step(self, actions: Any) -> Any:
        self._ensure_started()
        observations, rewards, *dones, infos = self._step_env(actions)
        agent_rewards = key_by_agent(self._agent_names, rewards)
        if self._owned_source:
            self._owned_source.notify_step(key_by_agent(self._agent_names, actions), agent_rewards)
        observations = self._apply_by_agent(self._transform_observations, observations)
        if (ended := combine_dones(dones)).any():
            self._notify_episode_end(ended)
        if (bonus := self._pop_bonus()) is not None:
            pairs = zip(agent_rewards.items(), bonus.T)
            totals = {agent: reward + reward.new_tensor(extra) for (agent, reward), extra in pairs}
            rewards = _match_container(rewards, totals)
        infos = self._annotate_infos(infos, ended if ended.any() else None)
        return [observations, rewards, *dones, infos]

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.render(*args, **kwargs)

    def to(self, device: Any) -> None:
        self.env.to(device)

    def _apply_by_agent(self, transform: Any, values: Any) -> Any:
        return _match_container(values, transform(key_by_agent(self._agent_names, values)))

    def _annotate_infos(self, infos: Any, ended: np.ndarray | None) -> Any:
        extra = self._to_tensors(self._get_vector_info(ended))
        items = key_by_agent(self._agent_names, infos).items()
        return _match_container(infos, {agent: info | extra for agent, info in items})

    def _to_tensors(self, info: Any) -> Any:
        """Convert a vector info and drop its masks. Each world's entry is its latest result."""
        if not isinstance(info, dict):
            return torch.as_tensor(info, device=self.device)
        return {key: self._to_tensors(info[key]) for key in info if not key.startswith("_")}


def _match_container(reference: Any, values: dict[str, Any]) -> Any:
    """Return `values` as a dict if `reference` is one, otherwise as a list."""
    return values if isinstance(reference, Mapping) else list(values.values())
