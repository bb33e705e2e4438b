"""VMAS, which is already batched."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from _pursuit.arrays import as_array
from _pursuit.classes import is_instance_by_name
from _pursuit.random_state import get_global_sources, preserve_sources
from collab_wrappers.simulators.registry import create_simulator
from collab_wrappers.simulators.snapshot import StateSnapshot
from collab_wrappers.simulators.values import combine_dones, key_by_agent
from collab_wrappers.wrappers.layers import unwrap_env
from pursuit_lab.evaluation.backends.protocol import ChannelValues
from pursuit_lab.evaluation.backends.simulated import SimulatorBackend
from pursuit_lab.evaluation.backends.third_party import ByAgent
from pursuit_lab.evaluation.layout import AgentSpec, ObservationLayout, map_leaves


class VmasBackend(SimulatorBackend):
    """The worlds of `env`."""

    @staticmethod
    def supports(env: Any) -> bool:
        return is_instance_by_name(env, "vmas", "Environment")

    def __init__(self, env: Any, make_env: Callable[[], Any], functions: Mapping[str, Any]) -> None:
        self._env = env = unwrap_env(env)
        self.set_simulators([simulator := create_simulator(env, **functions)])
        self.agents, self.num_envs, self.agent_specs = simulator.agents, env.num_envs, {}
        self.name = Path(inspect.getfile(env.scenario.make_world)).stem
        for agent, batch in zip(env.agents, key_by_agent(self.agents, env.reset(0)).values()):
            layout = ObservationLayout(map_leaves(lambda leaf: as_array(leaf)[0], batch))
            space, mask_size = env.get_agent_action_space(agent), int(layout.is_mask.sum())
            self.agent_specs[agent.name] = AgentSpec(space, layout, mask_size)
        self._initial_state = StateSnapshot(env, env.num_envs)

    def _flatten_observations(self, tensors: Mapping[str, Any]) -> ByAgent:
        return {a: self.agent_specs[a].layout.flatten_batch(batch) for a, batch in tensors.items()}

    def _store_observations(self, observations: Any) -> None:
        self._tensors = key_by_agent(self.agents, observations)
        self.observations = self._flatten_observations(self._tensors)
        specs = [(agent, spec) for agent, spec in self.agent_specs.items() if spec.mask_size]
        self.masks = {agent: self.observations[agent][:, s.layout.is_mask] for agent, s in specs}

    def reset_worlds(self, seed: int) -> None:
        """Some scenarios, such as `wind_flocking`, keep values that their reset does not clear."""
        with preserve_sources(get_global_sources()):
            self._initial_state.restore()
        self._store_observations(self._env.reset(seed % 2**32))
        self.running = np.ones(self.num_envs, bool)

    def step_worlds(self, actions: ByAgent) -> ByAgent:
        was_running = self.running
        tensors = [self._env.steps.new_tensor(actions[agent]) for agent in self.agents]
        observations, rewards, *dones, _ = self._env.step(tensors)
        self._store_observations(observations)
        self.running = was_running & ~combine_dones(dones)
        rewards = key_by_agent(self.agents, rewards)
        return {agent: as_array(rewards[agent]) * was_running for agent in self.agents}

    def get_real_observations(self) -> Mapping[str, Any]:
        return self._tensors

    def observe_worlds(self, overrides: Mapping[str, ChannelValues], history: Hashable) -> ByAgent:
        distinct = {id(override): override for override in overrides.values()}
        targets = {key: self.convert_override(override) for key, override in distinct.items()}
        viewers = {viewer: targets[id(override)] for viewer, override in overrides.items()}
        simulator = self.simulators[0]
        return self._flatten_observations(simulator.observe_counterfactual(self._tensors, viewers))
