"""Stable-Baselines3 integration: a batched `VecEnv`, a policy adapter and a scoring callback."""

import copy
import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, compress
from numbers import Integral
from typing import Any, Literal, Unpack

import numpy as np

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices
except ImportError as error:
    raise ImportError("agents.sb3 needs Stable-Baselines3: install the [train] extra.") from error

from _pursuit.checks import check_integer
from collab_wrappers import summarize
from pursuit_env.api.base import tile_box
from pursuit_env.api.controlled_agents import ControlledAgents
from pursuit_env.api.gymnasium import PursuitGymEnv, PursuitGymVectorEnv
from pursuit_env.game.actions import as_actions, make_action_space
from pursuit_env.game.config import IDS, PLAIN_ID, SCORED_ID, Config, Options
from pursuit_env.game.initial_state import parse_initial_state
from pursuit_env.game.observations import make_observation_space
from pursuit_env.game.rules import DISCRETE_MOVES
from pursuit_env.game.simulation import Snapshot
from pursuit_env.policies.frameworks.sb3 import find_vec_normalize
from pursuit_env.policies.policy import EnvOrConfig, Policy
from pursuit_env.policies.resolver import PolicySpec
from pursuit_env.registry import create_scorer, make_gymnasium_vector_env

_PER_WORLD_ATTRIBUTES = ("pendulum_agent", "captures")
_PER_WORLD_METHODS = ("positions", "catches")


def _has_equal_options(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Compare reset options, which may contain arrays."""
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True


class PursuitVecEnv(VecEnv):
    """A `VecEnv` for parameter sharing, in which every predator of every world has its own index.

    Args:
        n_envs: The number of worlds. `num_envs` is `n_envs * n_predators`.
        id: `pursuit-v0` or `pursuit-collab-v0`.
        prey: The prey's policy, in any form that `pursuit_env.as_policy` accepts.
        seed: The seed of the first reset. The algorithm's own seed overrides it.
        options: Environment options.
    """

    def __init__(
        self,
        n_envs: int = 64,
        id: str = PLAIN_ID,
        *,
        prey: PolicySpec = "evader",
        seed: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.worlds = make_gymnasium_vector_env(
            n_envs, id, autoreset_mode="SameStep", prey=prey, **options
        )
        self.config = config = self.worlds.config
        self._attributes: list[dict[str, Any]] = [{} for _ in range(n_envs * config.n_predators)]
        spaces = make_observation_space(config), make_action_space(config)
        super().__init__(n_envs * config.n_predators, *spaces)
        self.metadata = self.worlds.metadata
        if seed is not None:
            self.seed(seed)

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        """Set the next reset's options: one dict for all worlds, or a list with one per index.

        The predators of a world share it, so their entries must be equal or empty.
        """
        if options is None or isinstance(options, dict):
            super().set_options(options)
            return
        if len(options) != self.num_envs:
            raise ValueError(f"options must have {self.num_envs} entries, got {len(options)}.")
        merged: list[dict] = []
        for world, group in enumerate(batched(options, self.config.n_predators, strict=True)):
            first, *others = [entry for entry in group if entry] or [{}]
            if not all(_has_equal_options(first, other) for other in others):
                raise ValueError(
                    f"options[{len(merged)}:{len(merged) + len(group)}] all apply to world {world} "
                    f"and must be equal or empty, got {list(group)}."
                )
            parse_initial_state(self.config, self.worlds.num_envs, first)  # Validate early.
            merged += [first] * len(group)
        super().set_options(merged)

    def reset(self) -> np.ndarray:
        """Reset all worlds, and return observations of shape (num_envs, n_obs)."""
        seed, options = self._seeds[0], self._options[:: self.config.n_predators]
        is_uniform = all(entry is options[0] for entry in options)
        observations, _ = self.worlds.reset(seed=seed, options=options[0] if is_uniform else None)
        for world, entry in enumerate(() if is_uniform else options):
            if entry:
                mask = np.arange(len(options)) == world
                observations, _ = self.worlds.reset(seed=seed, options=entry | {"reset_mask": mask})
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._build_infos()
        return observations.reshape(self.num_envs, -1)

    def step_async(self, actions: np.ndarray) -> None:
        """Store `actions`, of shape (num_envs, *action_space.shape), for `step_wait`."""
        actions, shape = np.asarray(actions), (self.num_envs, *self.action_space.shape)  # type: ignore[misc]
        if actions.shape != shape:
            raise ValueError(f"The actions must have shape {shape}, got {actions.shape}.")
        self._actions = actions.reshape(self.worlds.action_space.shape)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        """Step all worlds, and return observations, rewards, dones and infos, one per index."""
        observations, _, terminated, truncated, info = self.worlds.step(self._actions)
        n_agents, ended = self.config.n_predators, terminated | truncated
        dones, infos = ended.repeat(n_agents), self._build_infos(ended)
        for entry in infos:
            entry["TimeLimit.truncated"] = False
        if "final_obs" in info:
            final, timed_out = info["final_obs"].reshape(self.num_envs, -1), (~terminated).tolist()
            reset_infos = self._build_infos()
            for index in np.flatnonzero(dones).tolist():
                self.reset_infos[index] = reset_infos[index]
                infos[index]["terminal_observation"] = final[index]
                infos[index]["TimeLimit.truncated"] = timed_out[index // n_agents]
        rewards = self.worlds.agent_rewards[:, :n_agents].flatten()
        return observations.reshape(self.num_envs, -1), rewards, dones, infos

    def _build_infos(self, ended: np.ndarray | None = None) -> list[dict[str, Any]]:
        scorer, n_agents = self.worlds.scorer, self.config.n_predators
        if not scorer:
            return [{} for _ in range(self.num_envs)]
        flags = [False] * self.worlds.num_envs if ended is None else ended.tolist()
        worlds = [index // n_agents for index in range(self.num_envs)]
        return [scorer.get_info(flags[world], world) for world in worlds]

    def snapshot(self) -> Snapshot:
        """Return the current state of all worlds."""
        return self.worlds.snapshot()

    def restore(self, saved: Snapshot) -> np.ndarray:
        """Restore the snapshot `saved`, and return its observations (num_envs, n_obs)."""
        return self.worlds.restore(saved).reshape(self.num_envs, -1)

    def close(self) -> None:
        """Close the window, if there is one."""
        self.worlds.close()

    def render(self, mode: str | None = None) -> np.ndarray | None:
        """Render the first world. `get_images` renders all of them."""
        if self.render_mode == "rgb_array" and mode in (None, "rgb_array"):
            return self.worlds.renderer.render_frame()
        return super().render(mode)

    def get_images(self) -> Sequence[np.ndarray | None]:
        """Return one image per index, of that predator's world."""
        if self.render_mode != "rgb_array":
            message = f"get_images() requires render_mode='rgb_array', got {self.render_mode!r}."
            warnings.warn(message, stacklevel=2)
            return [None] * self.num_envs
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return an attribute per index: its own, its world's, or the batched environment's."""
        indices = self._resolve_indices(indices)
        if attr_name in ("observation_space", "action_space"):
            return [getattr(self, attr_name)] * len(indices)
        if attr_name in _PER_WORLD_ATTRIBUTES:
            return self._select_worlds(getattr(self.worlds, attr_name), indices)
        tables = (self._attributes[index] for index in indices)
        get_shared = functools.partial(getattr, self.worlds)
        return [own[attr_name] if attr_name in own else get_shared(attr_name) for own in tables]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set a new attribute per index, or one of the batched environment for all indices."""
        indices = self._resolve_indices(indices)
        if hasattr(self.worlds, attr_name):
            self._check_all_indices(f"set_attr({attr_name!r})", indices)
            setattr(self.worlds, attr_name, value)
        else:
            for index in indices:
                self._attributes[index][attr_name] = value

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method for the worlds of `indices`, and return one result per index.

        `reset`, `render`, `positions`, `catches` and `get_`, `has_` and `set_wrapper_attr` take
        any `indices`. Other methods apply to the whole batch, run once, and require all indices.
        """
        indices = self._resolve_indices(indices)
        if method_name == "get_wrapper_attr":
            return self.get_attr(*args, *kwargs.values(), indices=indices)  # type: ignore[misc]
        if method_name == "has_wrapper_attr":
            return self._has_wrapper_attr(indices, *args, **kwargs)
        if method_name == "set_wrapper_attr":
            return self._set_wrapper_attr(indices, *args, **kwargs)
        if method_name == "reset":
            return self._reset_indices(indices, *args, **kwargs)
        if method_name == "render" and self.render_mode == "rgb_array":
            render_world = functools.cache(self.worlds.renderer.render_frame)
            return [render_world(index // self.config.n_predators) for index in indices]
        if method_name in _PER_WORLD_METHODS:
            return self._select_worlds(getattr(self.worlds, method_name)(*args, **kwargs), indices)
        if not hasattr(self.worlds, method_name):
            return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]
        if method_name != "render":
            self._check_all_indices(f"env_method({method_name!r})", indices)
        return [getattr(self.worlds, method_name)(*args, **kwargs)] * len(indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Return False per index: the worlds have no Gymnasium wrappers."""
        return [False] * len(self._resolve_indices(indices))

    def _resolve_indices(self, indices: VecEnvIndices) -> list[int]:
        """Return `indices` as a list of non-negative integers, or raise `IndexError`."""
        selection: Any = [indices] if isinstance(indices, Integral) else self._get_indices(indices)
        return np.arange(self.num_envs)[list(selection)].tolist()

    def _select_worlds(self, values: np.ndarray, indices: list[int]) -> list[Any]:
        return [values[index // self.config.n_predators] for index in indices]

    def _check_all_indices(self, operation: str, indices: list[int]) -> None:
        if len(set(indices)) < self.num_envs:
            raise ValueError(
                f"{operation} applies to all {self.num_envs} indices, which share one simulation. "
                f"Use indices=None instead of {indices}."
            )

    def _has_wrapper_attr(self, indices: list[int], name: str) -> list[bool]:
        return [name in self._attributes[index] or hasattr(self.worlds, name) for index in indices]

    def _set_wrapper_attr(
        self, indices: list[int], name: str, value: Any, *, force: bool = True
    ) -> list[bool]:
        mask = [force or exists for exists in self._has_wrapper_attr(indices, name)]
        self.set_attr(name, value, list(compress(indices, mask)))
        return mask

    def _reset_indices(
        self, indices: list[int], *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> list[tuple[np.ndarray, dict[str, Any]]]:
        """Reset the worlds of `indices`, and return an observation and an info per index."""
        mask = np.isin(range(self.worlds.num_envs), np.array(indices) // self.config.n_predators)
        options = (options or {}) | {"reset_mask": mask}
        observations, _ = self.worlds.reset(seed=seed, options=options)
        observations, infos = observations.reshape(self.num_envs, -1), self._build_infos()
        return [(observations[index], infos[index]) for index in indices]


class SB3Agent(Policy):
    """Adapts a Stable-Baselines3 model to `Policy`. The model acts per agent or for the whole side.

    Args:
        model: The model, which may be recurrent.
        env: The environment. If it is wrapped in `VecNormalize`, those statistics apply.
        side: `"predator"` or `"prey"`.
        deterministic: Whether to take the most likely action.
        vec_normalize: The `VecNormalize` used in training, or False for raw observations. The
            default is the model's own, or else that of `env`. A loaded model has none.
    """

    resizes = True

    def __init__(
        self,
        model: Any,
        env: EnvOrConfig,
        *,
        side: str = "predator",
        deterministic: bool = True,
        vec_normalize: VecNormalize | Literal[False] | None = None,
    ) -> None:
        self.model, self.side, self.deterministic = model, side, deterministic
        super().__init__(env)
        agent_space, n_agents = make_observation_space(self.config), len(self.agents)
        action_size = 2 if model.action_space.dtype.kind == "f" else 1
        controlled_count = int(np.prod(model.action_space.shape)) // action_size
        is_supported = controlled_count in (1, n_agents)
        if not is_supported or model.observation_space != tile_box(agent_space, controlled_count):
            raise ValueError(
                f"The model acts for {controlled_count} of {n_agents} agents on observations of shape "
                f"{model.observation_space.shape}, but an agent has the bounded shape {agent_space.shape}. "
                "For a model trained behind VecFrameStack or another observation wrapper, use "
                "`evaluate(policy, wrapper=...)` with a custom policy."
            )
        if vec_normalize is None:
            env_wrapper = isinstance(env, VecEnv) and unwrap_vec_normalize(env)
            advice = (
                "Pass vec_normalize=VecNormalize.load(path, env), or False if it normalised "
                "rewards alone."
            )
            vec_normalize = find_vec_normalize(model, advice, env_wrapper, self._is_within_arena)
        self._vec_normalize = vec_normalize
        self._hidden_state: Any = None
        self._episode_starts: np.ndarray = np.zeros(0, bool)  # worlds whose hidden state is stale

    def _is_within_arena(self, observations: np.ndarray) -> bool:
        """Return whether all observed positions lie within the arena, as unnormalised ones do."""
        inputs = observations.reshape(-1, self.layout.size)[:, : self.layout.prey.stop]
        pairs, arena_size = inputs.reshape(len(inputs), -1, 2), self.config.arena_size
        positions = pairs[:, 1:2] + pairs[:, 2:]
        return bool(max(np.abs(positions).max(), np.abs(pairs[:, 1]).max()) <= arena_size + 1e-3)

    @property
    def remembers(self) -> bool:
        """Whether the model is recurrent."""
        return hasattr(self.model.policy, "lstm_actor")

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Return the model's actions as accelerations."""
        inputs: Any = observations.reshape(-1, *self.model.observation_space.shape)
        if self._vec_normalize:
            inputs = self._vec_normalize.normalize_obs(inputs)
        rows_per_world = len(inputs) // len(observations)
        state = self._hidden_state
        starts = None if state is None else self._episode_starts.repeat(rows_per_world)
        actions, self._hidden_state = self.model.predict(inputs, state, starts, self.deterministic)
        self._episode_starts = np.zeros(len(observations), bool)
        actions = actions if actions.dtype.kind == "f" else DISCRETE_MOVES[actions]
        return actions.reshape(*observations.shape[:2], 2)

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Clear a recurrent model's hidden state in the worlds of `mask`, or in all."""
        if mask is None or np.all(mask) or self._hidden_state is None:
            self._hidden_state = None
        else:
            self._episode_starts = self._episode_starts | mask

    def snapshot(self) -> Any:
        """Return a copy of a recurrent model's hidden state."""
        return copy.deepcopy((self._hidden_state, self._episode_starts))

    def restore(self, saved: Any) -> None:
        """Restore the hidden state in `saved`."""
        self._hidden_state, self._episode_starts = copy.deepcopy(saved)


def _copy_policy(spec: PolicySpec) -> PolicySpec:
    """Copy a policy's state. An `SB3Agent` shares its model with the copy."""
    return copy.copy(spec) if isinstance(spec, SB3Agent) else copy.deepcopy(spec)


class CollaborationCallback(BaseCallback):
    """Evaluates the current policy on `pursuit-collab-v0`, and logs `collaboration/...`.

    The model controls the same agents as in training. If that is one predator, the score is its own.

    Args:
        every: Timesteps between evaluations. There is also one when training ends.
        episodes: 2,000-step episodes per evaluation, run both with and without the pendulum.
        prey: The prey's policy, in any form that `pursuit_env.as_policy` accepts.
        seed: The seed of every evaluation, so that they differ only by the policy.

    Attributes:
        history: One dict per evaluation: `timesteps`, `reward`, and `score` and `p_value` if valid.
    """

    def __init__(
        self, every: int = 100_000, *, episodes: int = 4, prey: PolicySpec = "evader", seed: int = 0
    ) -> None:
        super().__init__()
        check_integer("every", every, 1)
        check_integer("episodes", episodes, 1)
        self.every, self.episodes, self.prey, self.seed = every, episodes, prey, seed
        self.history: list[dict[str, float]] = []
        self._last_measured_step = 0

    def _on_training_start(self) -> None:
        """Reject an unsupported setup before any training step."""
        self._last_measured_step = self.model.num_timesteps
        game = self.training_env.get_attr("unwrapped", [0])[0]
        if not isinstance(game, PursuitGymEnv | PursuitGymVectorEnv):
            raise TypeError(f"Expected a pursuit-collab environment, got {type(game).__name__}.")
        if not set(game.controlled_names) <= set(game.config.predators):
            raise ValueError("CollaborationCallback scores predators; this model plays the prey.")
        self._control, self._team = game.controlled_agents.control, game.controlled_agents.team
        self._config = replace(game.config, render_mode=None, **IDS[SCORED_ID]).endless()
        self._run_episodes(replace(self._config, max_cycles=1))

    def _on_step(self) -> bool:
        if self.num_timesteps - self._last_measured_step >= self.every:
            self._measure()
        return True

    def _on_training_end(self) -> None:
        self._measure()
        self.logger.dump(self.num_timesteps)

    def _measure(self) -> None:
        self._last_measured_step = self.num_timesteps
        entry = {"reward": self._run_episodes(self._config.plain())[0]}
        results = self._run_episodes(self._config)[1]
        if any(result.valid for result in results):
            summary = summarize(results)
            entry |= {"score": summary.score.mean, "p_value": summary.p_value}
        for key, value in entry.items():
            self.logger.record(f"collaboration/{key}", value)
        self.history.append({"timesteps": self.num_timesteps} | entry)

    def _run_episodes(self, config: Config) -> tuple[float, list[Any]]:
        """Return the mean return and the collaboration results of `episodes` episodes."""
        # The policies are copied because the training environment is in the middle of an episode.
        team, prey = _copy_policy(self._team), _copy_policy(self.prey)
        controlled = ControlledAgents(config, self._control, team, prey)
        env = PursuitGymVectorEnv(controlled, self.episodes, create_scorer, "Disabled")
        agent, indices = SB3Agent(self.model, config), config.cast.indices(controlled.agents)
        total_reward = 0.0
        env.reset(seed=self.seed)
        while env.simulation.running:
            accelerations = agent(env.simulation.observations[:, : config.n_predators])[:, indices]
            actions = as_actions(config, accelerations).reshape(env.action_space.shape)
            total_reward += float(env.step(actions)[1].sum())
        return total_reward / self.episodes, env.collaboration_results
