"""flax's linen modules, called as JaxMARL's baselines call them. Each step is one jitted call."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from _pursuit.classes import is_instance_by_name
from pursuit_env.policies.calling import MASK_NAMES, get_signature
from pursuit_env.policies.frameworks.common import create_policy, map_arrays

_GRU_GATE, _LSTM_GATE = "hz", "hf"  # parameters of flax's cells, with a kernel (size, size)


def is_flax_pair(value: Any) -> bool:
    """Return whether `value` is `(module, params)`."""
    is_pair = isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping)
    return is_pair and is_instance_by_name(value[0], "flax", "Module")


def is_flax_policy(value: Any) -> bool:
    """Return whether `value` is a `TrainState`, `(module, params)` or a module without parameters."""
    is_unbound = is_instance_by_name(value, "flax", "Module") and getattr(value, "scope", 0) is None
    return is_unbound or is_flax_pair(value) or is_instance_by_name(value, "flax", "TrainState")


def adapt_flax(player: Any, action_spaces: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
    """Return a policy for each agent. They share the parameters and the compiled function."""
    import jax

    if isinstance(player, tuple):
        apply, variables = player[0].apply, _get_variables(player[1])
    elif hasattr(player, "apply_fn"):
        apply, variables = player.apply_fn, _get_variables(vars(player))
    else:
        raise TypeError(f"{type(player).__name__} holds no parameters. Pass (module, params).")
    module = getattr(apply, "__self__", player)
    variables, cells = jax.device_put(variables), list(_find_cells(variables["params"]))
    if len(cells) > 1:
        raise ValueError(
            f"{type(module).__name__} has {len(cells)} recurrent cells, so the structure of its "
            "hidden state is unknown. Use pursuit_env.wrap_recurrent(step, initial_state)."
        )
    compute_actions = jax.jit(functools.partial(_compute_actions, apply), static_argnums=0)

    def create_state(num_envs: int) -> Any:
        gate, size = cells[0]
        zeros = jax.numpy.zeros((num_envs, size))
        return zeros if gate == _GRU_GATE else (zeros, zeros)

    def create_agent_policy(space: Any) -> Callable[..., Any]:
        choice_count = int(getattr(space, "n", 0))

        def step(observations: Any, state: Any, action_mask: Any, rng: Any) -> tuple[Any, Any]:
            seed = rng.integers(2**31, dtype=np.int32)
            return compute_actions(choice_count, variables, observations, state, action_mask, seed)

        return create_policy(module, step, create_state if cells else None)

    return {agent: create_agent_policy(space) for agent, space in action_spaces.items()}


def _get_variables(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `apply` takes, from that, its `"params"`, or the fields of a `TrainState`."""
    if "opt_state" not in tree:
        return dict(tree) if "params" in tree else {"params": tree}
    statistics = {"batch_stats": tree["batch_stats"]} if tree.get("batch_stats") else {}
    return _get_variables(tree["params"]) | statistics


def _find_cells(params: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    """Yield the identifying gate and the hidden size of each GRU or LSTM cell."""
    for name, value in params.items():
        if name in (_GRU_GATE, _LSTM_GATE):
            yield name, value["kernel"].shape[-1]
        elif isinstance(value, Mapping):
            yield from _find_cells(value)


def _compute_actions(
    apply: Any,
    choice_count: int,
    variables: Any,
    observations: Any,
    state: Any,
    mask: Any,
    seed: Any,
) -> tuple[Any, Any]:
    """Sample from a distribution, or take the allowed maximum of discrete actions' values."""
    import jax

    num_envs = len(jax.tree.leaves(observations)[0])
    mask = np.ones((num_envs, choice_count)) if mask is None else mask
    mask = jax.numpy.asarray(mask, np.float32)
    output, has_time_axis = _apply_network(apply, variables, observations, state, mask)
    outputs = list(output) if isinstance(output, tuple) else [output]
    state, actions = (None, outputs[0]) if state is None else outputs[:2]
    if hasattr(actions, "sample"):
        actions = actions.sample(seed=jax.random.key(seed))
    elif actions.shape[1 + has_time_axis :] == (choice_count,):
        actions = jax.numpy.where(mask, actions, -np.inf).argmax(axis=-1)
    return actions[0] if has_time_axis else actions, state


def _apply_network(
    apply: Any, variables: Any, observations: Any, state: Any, mask: Any
) -> tuple[Any, bool]:
    """Return the output for the first argument list that traces, and whether it has a time axis."""
    import jax

    module, errors = getattr(apply, "__self__", None), dict[str, str]()
    signature = get_signature(module)
    names = [name for name in (signature.parameters if signature else ()) if name in MASK_NAMES]
    done = np.zeros((1, len(mask)), bool)
    for inputs in (observations, map_arrays(lambda a: a.reshape(len(a), -1), observations)):
        sequence = map_arrays(lambda array: array[None], inputs)
        styles: dict[str, tuple[Any, ...]] = {
            "obs": (inputs,),
            "(obs, done, mask)": ((sequence, done, mask[None]),),
        }
        if state is not None:
            styles = {
                "hidden, (obs, done, mask)": (state, (sequence, done, mask[None])),
                "hidden, (obs, done)": (state, (sequence, done)),
                "hidden, obs, done": (state, sequence, done),
            }
        for style, arguments in styles.items():
            options = dict.fromkeys(names, mask if style == "obs" else mask[None])
            try:
                return apply(variables, *arguments, **options), style != "obs"
            except Exception as error:
                errors.setdefault(style, f"apply(params, {style}) raised {error!r}")
    shapes = jax.tree.map(lambda array: array.shape[1:], observations)
    raise TypeError(
        f"{type(module).__name__} cannot be applied to observations of shape {shapes}: "
        f"{'; '.join(errors.values())}. For other arguments, call it in a function of "
        "(observations, key), or use pursuit_env.wrap_recurrent(step, initial_state)."
    )
