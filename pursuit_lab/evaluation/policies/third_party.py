"""Adapt a user's policy to the agents of a third-party environment, each with its own spaces."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from _pursuit.random_state import draw_call_seed, seed_sources
from _pursuit.streams import derive_seed
from pursuit_env.policies.adapters import PerAgentBatcher, copy_stateful_policy, per_agent
from pursuit_env.policies.calling import PolicyCaller, convert_output
from pursuit_env.policies.checkpoints import reject_third_party_checkpoint
from pursuit_env.policies.frameworks.registry import adapt_player
from pursuit_env.policies.inference import use_inference_mode
from pursuit_env.policies.policy import Policy
from pursuit_env.policies.resolver import (
    check_agent_keys,
    get_policy_name,
    import_object,
    is_import_path,
)
from pursuit_lab.evaluation.layout import AgentSpec
from pursuit_lab.evaluation.policies.actions import check_spaces, pad_actions, validate_actions


class _Controller:
    """Calls `function` for the agents of `specs`, whose rows are its input.

    Args:
        batch_size: The number of worlds that every call is padded to, or 0.
    """

    def __init__(self, function: Any, specs: Mapping[str, AgentSpec], batch_size: int) -> None:
        self.function, self.specs, self.batch_size = function, specs, batch_size
        self._has_reset = callable(getattr(function, "reset", None))
        self.has_memory = function.remembers if isinstance(function, Policy) else self._has_reset

    def start(self, num_envs: int, seed: int) -> None:
        """Seed and reset `function`."""
        if callable(getattr(self.function, "seed", None)):
            self.function.seed(seed)
        if self._has_reset:
            self.function.reset(np.ones(self.batch_size or num_envs, bool))

    def compute_actions(self, rows: np.ndarray, rng: np.random.Generator) -> Sequence[np.ndarray]:
        """Return a batch of actions for each agent, for `rows` of shape (n, n_agents, width)."""
        raise NotImplementedError


class _PerAgentController(_Controller):
    """One call per world and agent."""

    def compute_actions(self, rows: np.ndarray, rng: np.random.Generator) -> Sequence[np.ndarray]:
        columns = list(zip(self.specs.values(), rows.swapaxes(0, 1)))
        observations = list(zip(*(spec.layout.split(column) for spec, column in columns)))
        masks = [spec.get_masks(column) for spec, column in columns]
        by_world = list(zip(*([None] * len(rows) if m is None else m for m in masks)))
        actions = self.function.compute_actions(observations, by_world, rng)
        return [np.array(actions[index :: len(columns)]) for index in range(len(columns))]


class _BatchController(_Controller):
    """One call for all worlds, with an axis for the agents unless `is_single`."""

    def __init__(
        self, function: Any, specs: Mapping[str, AgentSpec], batch_size: int, is_single: bool
    ) -> None:
        super().__init__(function, specs, batch_size)
        self._caller, self._is_single = PolicyCaller(function), is_single
        self._spec, *others = specs.values()
        if any(
            (s.layout.shapes, s.mask_size) != (self._spec.layout.shapes, self._spec.mask_size)
            for s in others
        ):
            raise ValueError(
                f"The observations of {', '.join(specs)} do not form one array. Pass a dict with a "
                "batched policy for each agent, or pursuit_env.per_agent(lambda observation, agent: ...)."
            )

    def compute_actions(self, rows: np.ndarray, rng: np.random.Generator) -> Sequence[np.ndarray]:
        batch = np.resize(rows, (self.batch_size, *rows.shape[1:]))
        batch = batch[:, 0] if self._is_single else batch
        observations, masks = (
            self._spec.layout.unflatten(batch, np.float32),
            self._spec.get_masks(batch),
        )
        with use_inference_mode(self.function):
            output = self._caller.call(self.function, observations, masks=masks, rng=rng)
        actions, shape = convert_output(output), batch.shape[:-1]
        if actions.shape[: len(shape)] != shape:
            raise ValueError(
                f"The policy of {', '.join(self.specs)} must return actions of shape "
                f"({', '.join(map(str, shape))}, ...), got {actions.shape}."
            )
        actions = actions[: len(rows)]
        return [actions] if self._is_single else list(actions.swapaxes(0, 1))


class ThirdPartyPolicy:
    """Adapts a user's policy for the agents of `specs`, and checks its actions.

    Args:
        player: A callable on a batch (n_worlds, n_agents, ...); a dict by agent of callables on
            (n_worlds, ...); a `per_agent` function; a library's policy; or `"module:name"`.
        all_agents: Those of the environment, of which a dict may name any.
    """

    def __init__(
        self,
        player: Any,
        specs: Mapping[str, AgentSpec],
        all_agents: Sequence[str],
        num_envs: int,
        is_team: bool,
    ) -> None:
        check_spaces(specs)
        self.name, self._specs, self._is_team = get_policy_name(player), specs, is_team
        self.player = import_object(player) if is_import_path(player) else player
        player = adapt_player(self.player, _get_action_spaces(specs), False, all_agents)
        self.reads_all_rows = callable(player)
        batch_size = num_envs * (len(specs) if is_team and self.reads_all_rows else 1)
        if isinstance(player, Mapping):
            check_agent_keys(player, specs, all_agents)
            self._controllers = [
                _create_controller(
                    _adapt_entry(player[agent], agent, spec, all_agents),
                    {agent: spec},
                    batch_size,
                    True,
                )
                for agent, spec in specs.items()
            ]
        else:
            self._controllers = [_create_controller(player, specs, batch_size, False)]
        self.has_memory = any(controller.has_memory for controller in self._controllers)
        # A per-agent policy with memory is copied for each world, which bounds its batches too.
        is_unbounded = isinstance(player, per_agent) and not self.has_memory
        self.max_batch_size = None if is_unbounded else batch_size

    def init_state(self, num_envs: int, seed: int) -> list[np.random.Generator]:
        rngs = []
        for index, controller in enumerate(self._controllers):
            own_seed = derive_seed(seed, index, self._is_team)
            controller.start(num_envs, seed if self._is_team and not index else own_seed)
            rngs.append(np.random.default_rng(own_seed))
        return rngs

    def compute_actions(self, observations: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        actions: list[np.ndarray] = []
        for controller, rng in zip(self._controllers, state):
            # One agent's extra draw from a global generator must not shift another's noise.
            if len(state) > 1 and (seed := draw_call_seed()) is not None:
                seed_sources(seed)
            rows = observations[:, len(actions) : len(actions) + len(controller.specs)]
            actions += controller.compute_actions(rows, rng)
        items = zip(self._specs.items(), actions)
        valid = [validate_actions(agent, spec.action_space, a) for (agent, spec), a in items]
        return pad_actions(valid, len(observations)), state


def _get_action_spaces(specs: Mapping[str, AgentSpec]) -> dict[str, Any]:
    return {agent: spec.action_space for agent, spec in specs.items()}


def _adapt_entry(player: Any, agent: str, spec: AgentSpec, all_agents: Sequence[str]) -> Any:
    player = import_object(player) if is_import_path(player) else player
    return copy_stateful_policy(adapt_player(player, {agent: spec.action_space}, True, all_agents))


def _create_controller(
    player: Any, specs: Mapping[str, AgentSpec], batch_size: int, is_single: bool
) -> _Controller:
    if isinstance(player, per_agent):
        return _PerAgentController(PerAgentBatcher(player, list(specs)), specs, 0)
    if isinstance(player, str | os.PathLike):
        reject_third_party_checkpoint(player)
    if not callable(player):
        raise TypeError(
            "In a third-party environment a player is a policy, a dict of policies by agent, "
            f"'module:name' or 'random', got {player!r}."
        )
    return _BatchController(player, specs, batch_size, is_single)
