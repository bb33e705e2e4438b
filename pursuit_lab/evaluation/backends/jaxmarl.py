"""JaxMARL, whose resets, steps and observations stay jitted and batched."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from _pursuit.classes import is_instance_by_name
from collab_wrappers.simulators.grid import snap_to_cells
from collab_wrappers.simulators.values import is_equal
from pursuit_lab.evaluation.backends.jaxmarl_families import Family, find_family
from pursuit_lab.evaluation.backends.protocol import POSITION, ChannelValues
from pursuit_lab.evaluation.backends.third_party import ByAgent, ThirdPartyBackend
from pursuit_lab.evaluation.layout import AgentSpec, ObservationLayout, map_leaves


class JaxMarlBackend(ThirdPartyBackend):
    """Any JaxMARL environment. One of an unknown `Family` has only the channels that are declared."""

    num_envs = 100

    @staticmethod
    def supports(env: Any) -> bool:
        names = ("MultiAgentEnv", "JaxMARLWrapper")
        return any(is_instance_by_name(env, "jaxmarl", name) for name in names)

    def __init__(self, env: Any, make_env: Callable[[], Any], functions: Mapping[str, Any]) -> None:
        import jax

        if functions:
            raise TypeError("JaxMARL takes no positions, place or observe. Pass channels= instead.")
        self._jax, self.agents, inner = jax, tuple(env.agents), env
        while is_instance_by_name(inner, "jaxmarl", "JaxMARLWrapper"):
            inner = inner._env
        if is_instance_by_name(inner, "jaxmarl", "HanabiEnv"):
            raise TypeError(
                "Hanabi is a turn-based game, and only agents that act simultaneously can be evaluated."
            )
        # A wrapper that changes observations is kept, and then the state gives no channel.
        self._env = env if env is not inner and self._has_other_observations(env, inner) else inner
        self._family: Any = find_family(inner) if self._env is inner else None
        self.name = self._family.name if self._family else inner.name
        if family := self._family:
            self.bodies, self.arena, self.idle_action = (
                family.bodies,
                family.arena,
                family.idle_action,
            )
            self.is_egocentric = family.cells is None
            self.is_complete = type(inner).__module__.startswith("jaxmarl.")
        self._reset, self._step, self._observe = _compile_functions(self._env, self._family)
        self._advance(self._reset, self._create_keys(0))
        self.agent_specs = {}
        for agent in self.agents:
            layout = ObservationLayout(
                map_leaves(lambda leaf: leaf[0], self._raw_observations[agent])
            )
            mask_size = self.masks[agent].shape[1] if self.masks else 0
            self.agent_specs[agent] = AgentSpec(
                _convert_space(env.action_space(agent)), layout, mask_size
            )

    def _has_other_observations(self, env: Any, inner: Any) -> bool:
        starts = (layer.reset(self._jax.random.PRNGKey(0))[0] for layer in (env, inner))
        return not is_equal(*([start[agent] for agent in self.agents] for start in starts))

    def _create_keys(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).integers(2**32, size=(self.num_envs, 2), dtype=np.uint32)

    def _advance(self, function: Any, *args: Any) -> list[Any]:
        """Call the compiled reset or step, and copy its outputs to the host in one transfer."""
        self._carry, outputs = function(*args)
        self._raw_observations, self.masks, self._fields, *others = self._jax.device_get(outputs)
        return others

    def _flatten_observations(self, batches: Mapping[str, Any], agents: Sequence[str]) -> ByAgent:
        return {
            agent: self.agent_specs[agent].layout.flatten_batch(batches[agent]) for agent in agents
        }

    def reset_worlds(self, seed: int) -> None:
        self._advance(self._reset, self._create_keys(seed))
        self.observations = self._flatten_observations(self._raw_observations, self.agents)
        self.running = np.ones(self.num_envs, bool)

    def step_worlds(self, actions: ByAgent) -> ByAgent:
        rewards, is_done = self._advance(self._step, self._carry, actions, self.running)
        self.observations = self._flatten_observations(self._raw_observations, self.agents)
        rewards = {agent: np.where(self.running, rewards[agent], 0) for agent in self.agents}
        self.running = self.running & ~is_done
        return rewards

    def find_state_channels(self) -> list[str]:
        if not self._family:
            return []
        self._team = [self.bodies.index(agent) for agent in self.spec.cast.team]
        return list(filter(self._is_observed, [POSITION.name, *self._family.channels]))

    def _is_observed(self, name: str) -> bool:
        """In MPE, test whether a change to the channel `name` of teammates reaches any agent."""
        if not is_instance_by_name(self._env, "jaxmarl", "SimpleMPE"):
            return True
        field = self._family.position if name == POSITION.name else self._family.channels[name][0]
        for viewer, agent in zip(self._team, self.spec.cast.team):
            changed = self._fields[field].copy()
            changed[:, [source for source in self._team if source != viewer]] += 0.1
            views = (self._fields, self._fields | {field: changed})
            if not is_equal(*(self._observe(self._carry, view)[agent] for view in views)):
                return True
        return False

    def _get_rows(self, field: str, names: Sequence[str]) -> np.ndarray:
        rows = self._fields[field][:, [self.bodies.index(name) for name in names]]
        return rows.reshape(self.num_envs, len(names), -1).astype(float)

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        family = self._family
        return self._get_rows(family.position, names) if family else super().get_positions(names)

    def get_velocities(self, names: Sequence[str]) -> np.ndarray | None:
        family = self._family
        return (
            self._get_rows(family.velocity, names) * family.time_step
            if family and family.velocity
            else None
        )

    def get_channel(self, name: str) -> np.ndarray:
        parts = [
            self._get_rows(field, self.spec.cast.team) for field in self._family.channels[name]
        ]
        return np.concatenate(parts, axis=2)

    def observe_worlds(self, overrides: Mapping[str, ChannelValues], history: Hashable) -> ByAgent:
        distinct = {id(override): override for override in overrides.values()}
        views = {
            key: self._observe(self._carry, self._apply_override(o)) for key, o in distinct.items()
        }
        batches = {viewer: views[id(override)][viewer] for viewer, override in overrides.items()}
        return self._flatten_observations(batches, list(overrides))

    def _apply_override(self, override: ChannelValues) -> dict[str, np.ndarray]:
        """Return the state's fields, with the team's rows taken from `override`."""
        family, new_rows = self._family, dict[str, np.ndarray]()
        for channel, values in override.items():
            if channel != POSITION:
                names = family.channels[channel.name]
                new_rows |= dict(zip(names, np.split(values, len(names), axis=2)))
            elif family.cells is not None:
                real = self.get_positions(self.spec.cast.team)
                new_rows[family.position] = snap_to_cells(values[:, :, 0], real, family.cells)
            else:
                new_rows[family.position] = values[:, :, 0]
                new_rows[family.velocity] = values[:, :, 1] / family.time_step
        fields = dict(self._fields)
        for name, rows in new_rows.items():
            fields[name] = field = fields[name].copy()
            real = field[:, self._team]
            field[:, self._team] = np.where(np.isnan(rows := rows.reshape(real.shape)), real, rows)
        return fields


def _compile_functions(env: Any, family: Family | None) -> tuple[Any, Any, Any]:
    """Return batched functions to reset, step and observe. A carry is a state and a random key."""
    import jax

    names = []
    if family:
        names = [
            family.position,
            *filter(None, [family.velocity]),
            *sum(family.channels.values(), ()),
        ]

    def get_core(state: Any) -> Any:
        return state.state if family and family.is_nested else state

    def read_outputs(observations: Any, state: Any) -> tuple[Any, Any, Any]:
        try:
            masks = {
                a: mask != 0 for a, mask in env.get_avail_actions(state).items() if a in env.agents
            }
        except NotImplementedError:
            masks = {}
        fields = {name: getattr(get_core(state), name) for name in names}
        return {agent: observations[agent] for agent in env.agents}, masks, fields

    def reset(key: Any) -> Any:
        key, reset_key = jax.random.split(key)
        observations, state = env.reset(reset_key)
        return (state, key), read_outputs(observations, state)

    def step(carry: Any, actions: Any, is_running: Any) -> Any:
        key, step_key = jax.random.split(carry[1])
        # `step` also computes a reset, which only a wrapper cannot do without.
        step_env = (
            env.step if is_instance_by_name(env, "jaxmarl", "JaxMARLWrapper") else env.step_env
        )
        observations, state, rewards, dones, _ = step_env(step_key, carry[0], actions)
        state = jax.tree.map(
            lambda new, old: jax.numpy.where(is_running, new, old), state, carry[0]
        )
        return (state, key), (*read_outputs(observations, state), rewards, dones["__all__"])

    def observe(carry: Any, fields: Any) -> Any:
        core = get_core(carry[0]).replace(**fields)
        return env.get_obs(carry[0].replace(state=core) if family and family.is_nested else core)

    return jax.jit(jax.vmap(reset)), jax.jit(jax.vmap(step)), jax.jit(jax.vmap(observe))


def _convert_space(space: Any) -> spaces.Space:
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    if hasattr(space, "num_categories"):
        return spaces.MultiDiscrete(np.asarray(space.num_categories))
    low, high = (
        np.broadcast_to(v, space.shape).astype(np.float32) for v in (space.low, space.high)
    )
    return spaces.Box(low, high)
