"""TorchRL's TensorDict modules, and BenchMARL's experiments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from _pursuit.classes import is_instance_by_name
from pursuit_env.policies.calling import MASK_NAMES, convert_to_tensors
from pursuit_env.policies.frameworks.common import (
    create_policy,
    get_group_name,
    map_arrays,
    select_inputs,
)
from pursuit_env.policies.inference import use_eval_mode

type Key = tuple[str, ...]


def is_torchrl_policy(value: Any) -> bool:
    """Return whether `value` is a TensorDict module or a BenchMARL `Experiment`."""
    is_module = is_instance_by_name(value, "tensordict", "TensorDictModuleBase")
    return is_module or is_instance_by_name(value, "benchmarl", "Experiment")


def adapt_torchrl(
    player: Any, action_spaces: Mapping[str, Any], all_agents: Sequence[str], is_single: bool
) -> Any:
    """Return one policy if the agents form a group and not `is_single`, or else a dict by agent."""
    from tensordict.nn import InteractionType
    from torchrl.envs.utils import exploration_type

    module, group_map, mode = player, {}, InteractionType.DETERMINISTIC
    if is_instance_by_name(player, "benchmarl", "Experiment"):
        module, group_map = player.policy, player.group_map
        mode = mode if player.config.evaluation_deterministic_actions else InteractionType.RANDOM
    action_keys = [key for key in _get_keys(module.out_keys) if key[-1] == "action"]
    if not action_keys:
        raise ValueError(f"The module must write the key 'action', and writes {module.out_keys}.")
    agents, policies = list(action_spaces), dict[str, Any]()
    for key in action_keys:
        actor = module.select_subsequence(out_keys=[key]) if len(action_keys) > 1 else module
        name = key[-2] if len(key) > 1 else ""
        members = [agent for agent in group_map.get(name, ()) if agent in all_agents]
        members = members or [agent for agent in all_agents if get_group_name(agent) == name]
        size = next((m.n_agents for m in actor.modules() if hasattr(m, "n_agents")), None)
        if not members and len(action_keys) == 1:
            members = list(all_agents) if size == len(all_agents) else agents
        if not (played := [agent for agent in agents if agent in members]):
            continue
        if size not in (None, len(members)):
            raise ValueError(f"The module of {key} has n_agents={size}, for {', '.join(members)}.")
        has_agent_axis = bool(name or size)
        group = _Group(actor, key, members if has_agent_axis else None, exploration_type() or mode)
        if has_agent_axis and played == agents and not is_single:
            return group.create_policy(player, agents, action_spaces[agents[0]])
        policies |= {a: group.create_policy(player, a, action_spaces[a]) for a in played}
    if missing := [agent for agent in agents if agent not in policies]:
        raise ValueError(
            f"None of the groups of {action_keys} is named after {', '.join(missing)}. Pass a dict "
            "with each agent's own module, or BenchMARL's Experiment, which has the group_map."
        )
    return policies


def _get_keys(keys: Sequence[Any]) -> list[Key]:
    return list(dict.fromkeys((key,) if isinstance(key, str) else tuple(key) for key in keys))


class _Group:
    """The actor that writes `action_key` for `members`, or for one agent at a time if that is None."""

    def __init__(self, actor: Any, action_key: Key, members: list[str] | None, mode: Any) -> None:
        self._actor, self._action_key, self._members, self._mode = actor, action_key, members, mode
        self._state_shapes: dict[Key, tuple[int, int]] = {}
        self._agent_shape = (len(members),) if members else ()
        self._root_shape: tuple[int, ...] = ()  # of the TensorDict, after the world
        for module in actor.modules():
            if any(is_instance_by_name(module, "benchmarl", name) for name in ("Gru", "Lstm")):
                keys, shape = module.rnn_keys, (module.n_layers, module.hidden_size)
            elif any(
                is_instance_by_name(module, "torchrl", n) for n in ("GRUModule", "LSTMModule")
            ):
                rnn = module.gru if hasattr(module, "gru") else module.lstm
                keys, shape = module.in_keys[1:], (rnn.num_layers, rnn.hidden_size)
                self._root_shape = self._agent_shape  # These take one row per element of the batch.
            else:
                continue
            self._state_shapes |= {key: shape for key in _get_keys(keys) if key[-1] != "is_init"}
        keys = [key for key in _get_keys(actor.in_keys) if key not in self._state_shapes]
        self._mask_keys = [key for key in keys if key[-1] in MASK_NAMES]
        self._init_keys = [key for key in keys if key[-1] == "is_init"]
        self._input_keys = [key for key in keys if key not in self._mask_keys + self._init_keys]

    def create_policy(self, source: Any, agents: str | list[str], space: Any) -> Callable[..., Any]:
        """Return the policy of a list of `agents`, or of one, whose arrays have no agent axis."""
        index: Any = slice(None)
        if members := self._members:
            index = (
                members.index(agents) if isinstance(agents, str) else [*map(members.index, agents)]
            )
        is_unchecked = bool(members) and np.size(index) < len(members or ())

        def fill_group(array: np.ndarray, value: float) -> np.ndarray:
            if not members:
                return array
            shape = (len(array), len(members), *array.shape[1 + np.ndim(index) :])
            (filled := np.full(shape, value, array.dtype))[:, index] = array
            return filled

        def step(observations: Any, state: Any, action_mask: Any, rng: Any) -> tuple[Any, Any]:
            nonlocal is_unchecked
            inputs = {key: self._select_input(observations, key) for key in self._input_keys}
            if self._mask_keys and action_mask is None:
                raise ValueError(f"The module reads {self._mask_keys[0]}, and there is no mask.")
            inputs |= dict.fromkeys(self._mask_keys, action_mask)
            if is_unchecked:
                variants = (map_arrays(lambda a, v=v: fill_group(a, v), inputs) for v in (1, 2))  # type: ignore[misc]
                self._check_decentralized(list(variants), state, index, agents)
                is_unchecked = False
            output = self._run_actor(
                map_arrays(lambda a: fill_group(a, 1), inputs), state, self._mode
            )
            actions = output[self._action_key][:, index] if members else output[self._action_key]
            if actions.shape[1 + np.ndim(index) :] == (getattr(space, "n", None),):  # one-hot
                actions = actions.float().argmax(-1)
            hidden = {key: output["next", *key] for key in self._state_shapes}
            return actions, state and hidden | {key: state[key] & False for key in self._init_keys}

        has_state = self._state_shapes or self._init_keys
        return create_policy(source, step, self._create_state if has_state else None)

    def _create_state(self, num_envs: int) -> dict[Key, Any]:
        state: dict[Key, np.ndarray] = {
            key: np.zeros((num_envs, *self._agent_shape, *shape), np.float32)
            for key, shape in self._state_shapes.items()
        }
        for key in self._init_keys:
            shape = self._agent_shape if len(key) > 1 else self._root_shape
            state[key] = np.ones((num_envs, *shape, 1), bool)
        return convert_to_tensors(self._actor, state)

    def _select_input(self, observations: Any, key: Key) -> Any:
        """Return the entry of `observations` that `key` names, or all if there is no other key."""
        value = observations
        for part in key:
            value = value[part] if isinstance(value, Mapping) and part in value else value
        if value is observations and len(self._input_keys) > 1:
            raise ValueError(
                f"The module reads {self._input_keys}, and only an agent's observation is available. "
                "Build its TensorDict in a function, with pursuit_env.wrap_recurrent for any state."
            )
        return select_inputs(value, None)

    def _run_actor(self, inputs: dict[Key, Any], state: Any, mode: Any) -> Any:
        from tensordict import TensorDict
        from torchrl.envs.utils import set_exploration_type

        data = TensorDict(convert_to_tensors(self._actor, inputs) | (state or {}))
        batch_size = (len(next(iter(data.values(True, True)))), *self._root_shape)
        data.batch_size = batch_size
        if (prefix := self._action_key[:-1]) and (group := data.get(prefix, None)) is not None:
            group.batch_size = (batch_size[0], *self._agent_shape)
        with set_exploration_type(mode), use_eval_mode([self._actor]):
            return self._actor(data)

    def _check_decentralized(
        self, variants: list[Any], state: Any, index: Any, agents: Any
    ) -> None:
        """Raise if the outputs at `index` differ between inputs that differ only in other rows."""
        first, second = (
            self._run_actor(v, state, type(self._mode).DETERMINISTIC) for v in variants
        )
        for key, value in first.items(True, True):
            has_agent_axis = value.shape[1:2] == self._agent_shape and value.is_floating_point()
            if has_agent_axis and not value[:, index].allclose(second[key][:, index], atol=1e-5):
                raise ValueError(
                    f"The module of {self._action_key} reads the observations of all of "
                    f"{self._members}, so it cannot play {agents} alone. Make that group the "
                    "team_agents, and pass the module itself instead of a dict."
                )
