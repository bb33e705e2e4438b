"""Any PettingZoo or Gymnasium-tuple environment, as copies that step in turn."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import conversions

from _pursuit.masks import find_action_mask
from _pursuit.streams import derive_seed
from collab_wrappers.simulators.registry import create_simulator, find_simulator_class
from collab_wrappers.simulators.simulator import Simulator, StateOverrides
from collab_wrappers.simulators.values import flatten_values, is_equal
from collab_wrappers.wrappers.layers import PASS_THROUGH_WRAPPERS, iter_layers, unwrap_env
from collab_wrappers.wrappers.wrapper import Wrapper
from pursuit_env.api.base import BaseEnv
from pursuit_lab.evaluation.backends.game_simulator import GameSimulator
from pursuit_lab.evaluation.backends.gymnasium import TupleEnvAdapter
from pursuit_lab.evaluation.backends.protocol import ChannelValues
from pursuit_lab.evaluation.backends.replay import WrapperReplay
from pursuit_lab.evaluation.backends.simulated import SimulatorBackend
from pursuit_lab.evaluation.backends.third_party import ByAgent
from pursuit_lab.evaluation.layout import AgentSpec, ObservationLayout

_COPY_COUNT = 20


class PettingZooBackend(SimulatorBackend):
    """`env` and further results of `make_env`, which `functions` may describe.

    Attributes:
        renews_copies: Whether every episode gets a new copy; None until `configure_env_reuse`.
    """

    num_envs = _COPY_COUNT
    renews_copies: bool | None = None

    @staticmethod
    def supports(env: Any) -> bool:
        return isinstance(env, ParallelEnv | AECEnv) or TupleEnvAdapter.supports(env)

    def __init__(self, env: Any, make_env: Callable[[], Any], functions: Mapping[str, Any]) -> None:
        self._make_env, self._functions = make_env, functions
        copies = [env, *(make_env() for _ in range(_COPY_COUNT - 1))]
        if unwrap_env(copies[1]) is unwrap_env(env):
            raise ValueError("env must make a new environment at each call.")
        self._set_copies(copies)
        env = self._envs[0]
        self.name = getattr(env, "metadata", {}).get("name") or type(unwrap_env(env)).__name__
        self.agents, self.agent_specs = tuple(env.possible_agents), {}

    def _set_copies(self, copies: list[Any]) -> None:
        simulators, self._envs = zip(*(_adapt_env(copy, self._functions) for copy in copies))
        if simulators[0]:
            self.set_simulators(simulators)
        self.has_memory = bool(simulators[0]) and _should_replay(self._envs[0], simulators[0])
        self.is_complete &= not self.has_memory
        self.is_own_game = isinstance(simulators[0], GameSimulator)
        pairs = zip(self._envs, simulators) if self.has_memory else ()
        self._replays = [WrapperReplay(env, simulator) for env, simulator in pairs]

    def _call_env(self, world: int, call: Callable[[], Any], is_reset: bool = False) -> Any:
        return self._replays[world].record(call, is_reset) if self._replays else call()

    def reset_worlds(self, seed: int) -> None:
        if self.renews_copies:
            self._set_copies([self._make_env() for _ in self._envs])
        for simulator in self.simulators:
            simulator.clear_state()
        starts = [
            self._call_env(i, functools.partial(env.reset, seed=derive_seed(seed, i) % 2**31), True)
            for i, env in enumerate(self._envs)
        ]
        self._live_observations = [dict(observations) for observations, _ in starts]
        self._infos = [infos for _, infos in starts]
        for agent in self.agents:
            if any(agent not in observations for observations in self._live_observations):
                raise ValueError(f"Every agent must exist from the reset on, and {agent} does not.")
            if agent not in self.agent_specs:
                layout = ObservationLayout(self._live_observations[0][agent])
                space, mask = self._envs[0].action_space(agent), self._find_mask(0, agent)
                self.agent_specs[agent] = AgentSpec(space, layout, 0 if mask is None else mask.size)
        self.running = np.ones(self.num_envs, bool)
        specs, count = self.agent_specs.items(), self.num_envs
        self.observations = {a: np.empty((count, s.layout.size), s.layout.dtype) for a, s in specs}
        self.masks = {a: np.ones((count, s.mask_size), bool) for a, s in specs if s.mask_size}
        self._store_outputs()

    def step_worlds(self, actions: ByAgent) -> ByAgent:
        rewards = {agent: np.zeros(len(self.running)) for agent in actions}
        for world in np.flatnonzero(self.running).tolist():
            env = self._envs[world]
            step = functools.partial(
                env.step, {agent: actions[agent][world] for agent in env.agents}
            )
            observations, world_rewards, *_, self._infos[world] = self._call_env(world, step)
            self._live_observations[world] = {agent: observations[agent] for agent in env.agents}
            self.running[world] = bool(env.agents)
            for agent in world_rewards.keys() & rewards.keys():
                rewards[agent][world] = world_rewards[agent]
        self._store_outputs()
        return rewards

    def _store_outputs(self) -> None:
        self.observations = self._merge_observations(self._live_observations, self.agents)
        for agent, masks in self.masks.items():
            for world, observations in enumerate(self._live_observations):
                if agent in observations and (mask := self._find_mask(world, agent)) is not None:
                    masks[world] = mask

    def _find_mask(self, world: int, agent: str) -> np.ndarray | None:
        observation, info = self._live_observations[world][agent], self._infos[world].get(agent)
        mask = find_action_mask({"observation": observation, "info": info})
        return (
            mask
            if mask is None
            else flatten_values(tuple(mask) if isinstance(mask, list) else mask)
        )

    def _merge_observations(self, by_world: list[ByAgent], agents: Any) -> ByAgent:
        """Return the latest flattened observations of `agents`, updated with those in `by_world`."""
        merged = {agent: self.observations[agent].copy() for agent in agents}
        for agent, rows in merged.items():
            if worlds := [world for world, values in enumerate(by_world) if agent in values]:
                layout = self.agent_specs[agent].layout
                rows[worlds] = layout.flatten([by_world[world][agent] for world in worlds])
        return merged

    def get_real_observations(self) -> Mapping[str, Any]:
        real = self._live_observations[0]
        if not (self._replays and real):
            return real
        replayed = self._replays[0].observe({}, self)
        if not all(is_equal(replayed[agent], real[agent]) for agent in real):
            raise ValueError(
                f"Repeating a step of {self.name} gave other observations, so counterfactuals cannot "
                "pass through its wrappers. Keep the wrappers' state and random generators in their "
                "attributes, or apply their transformation inside the policy."
            )
        return self.simulators[0].observe_unmodified(real)

    def observe_worlds(self, overrides: Mapping[str, ChannelValues], history: Hashable) -> ByAgent:
        converted = {id(o): o for o in overrides.values()}
        targets = {key: self.convert_override(override) for key, override in converted.items()}
        by_world: list[ByAgent] = []
        for world, (simulator, real) in enumerate(zip(self.simulators, self._live_observations)):
            # Viewers that share one mapping are observed together, with the agents moved once.
            mappings: dict[Any, StateOverrides] = {}
            viewers = {}
            for viewer in [viewer for viewer in overrides if viewer in real]:
                items = targets[id(overrides[viewer])].items()
                mapping = {
                    k: v[world : world + 1] for k, v in items if not math.isnan(v[world].item(0))
                }
                if key := tuple((name, values.tobytes()) for name, values in mapping.items()):
                    viewers[viewer] = mappings.setdefault(key, mapping)
            if viewers and self._replays:
                replayed = self._replays[world].observe(viewers, history)
                by_world.append({viewer: replayed[viewer] for viewer in viewers})
            else:
                by_world.append(simulator.observe_counterfactual(real, viewers) if viewers else {})
        return self._merge_observations(by_world, overrides)


def _adapt_env(env: Any, functions: Mapping[str, Any]) -> tuple[Any, ParallelEnv]:
    """Return the simulator, if one is known, and `env` as a parallel one without our wrappers."""
    if isinstance(env, conversions.turn_based_aec_to_parallel_wrapper) or (
        isinstance(env, AECEnv) and not getattr(env, "metadata", {}).get("is_parallelizable")
    ):
        name = getattr(env, "metadata", {}).get("name") or type(unwrap_env(env)).__name__
        raise TypeError(
            f"{name} is a turn-based game, and only agents that act simultaneously can be evaluated. "
            'If its world changes only after the last agent, set metadata["is_parallelizable"].'
        )
    simulator, outer_layer, unwrapped = None, None, unwrap_env(env)
    for layer in list(iter_layers(env)):
        if not isinstance(layer, Wrapper):
            outer_layer = layer
            continue
        simulator = vars(layer).get("simulator", simulator)  # A probe holds the user's functions.
        if outer_layer is None:
            env = layer.env
        else:
            setattr(outer_layer, "aec_env" if "aec_env" in vars(outer_layer) else "env", layer.env)
    if not simulator and (functions or find_simulator_class(unwrapped)):
        simulator = create_simulator(unwrapped, **functions)
    elif not simulator and isinstance(unwrapped, BaseEnv):
        simulator = GameSimulator(unwrapped)
    if TupleEnvAdapter.supports(env):
        return simulator, TupleEnvAdapter(env)
    return simulator, conversions.aec_to_parallel(env) if isinstance(env, AECEnv) else env


def _should_replay(env: Any, simulator: Simulator) -> bool:
    """Test whether a wrapper may change observations in a way that `simulator` does not."""
    layers = iter_layers(env.env if isinstance(env, TupleEnvAdapter) else env)
    if set(map(type, layers)) - {type(simulator.env)} <= PASS_THROUGH_WRAPPERS:
        return False
    if simulator.is_builtin:
        return True
    observations = dict(env.reset(seed=0)[0])  # A user's `observe` may apply the wrappers itself.
    return not is_equal(simulator.observe_unmodified(observations), observations)
