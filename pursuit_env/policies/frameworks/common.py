"""What the adapters share."""

from collections.abc import Callable, Mapping
from typing import Any

from _pursuit.masks import MASK_KEYS
from pursuit_env.policies.recurrent import wrap_recurrent


def create_policy(
    source: Any, step: Callable[..., Any], initial_state: Callable[[int], Any] | None
) -> Callable[..., Any]:
    """Return a policy that is named after `source`, and is stateless if `initial_state` is None.

    Args:
        step: `step(observations, state, action_mask, rng) -> (actions, state)`.
    """

    def compute_actions(observations: Any, action_mask: Any = None, rng: Any = None) -> Any:
        return step(observations, None, action_mask, rng)[0]

    policy: Any = wrap_recurrent(step, initial_state) if initial_state else compute_actions
    policy.__name__ = type(source).__name__
    return policy


def map_arrays(function: Callable[[Any], Any], values: Any) -> Any:
    """Apply `function` to each array in nested dicts and tuples."""
    if isinstance(values, Mapping):
        return {key: map_arrays(function, value) for key, value in values.items()}
    if isinstance(values, tuple):
        return tuple(map_arrays(function, value) for value in values)
    return function(values)


def select_inputs(observations: Any, space: Any) -> Any:
    """Return the entries of dict `observations` that a network with the input `space` takes."""
    if not isinstance(observations, Mapping):
        return observations
    if isinstance(space, Mapping):
        return {key: value for key, value in observations.items() if key in space.keys()}  # noqa: SIM118
    values = [value for key, value in observations.items() if key not in MASK_KEYS]
    return values[0] if len(values) == 1 else observations


def get_group_name(agent: str) -> str:
    """Return `"predator"` for `"predator_0"`."""
    prefix, _, suffix = agent.rpartition("_")
    return prefix if suffix.isdigit() else agent
