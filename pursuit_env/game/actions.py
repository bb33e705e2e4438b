"""The action space, and validation and conversion of actions."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from pursuit_env.game.config import Config
from pursuit_env.game.rules import DISCRETE_MOVES


def make_action_space(config: Config) -> Space:
    """Return the action space of one agent under `config`. All agents have the same."""
    if config.continuous_actions:
        return Box(-1, 1, (2,), np.float32)
    return Discrete(len(DISCRETE_MOVES))


def reshape_actions(
    config: Config, actions: Any, shape: tuple[int, ...], label: str = "actions"
) -> np.ndarray:
    """Return `actions` with shape (*shape, 2), or (*shape, 1) if `config` takes discrete actions.

    Raises:
        ValueError: If their dtype or shape is invalid. The message refers to them as `label`.
    """
    try:
        array = np.asarray(actions)
    except ValueError:
        raise ValueError(f"The {label} must form a regular array, got {actions!r}.") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"The {label} must be numbers, got {actions!r}.")
    if config.continuous_actions:
        if array.shape != (*shape, 2):
            raise ValueError(f"The {label} must have shape {(*shape, 2)}, got {array.shape}.")
        return array
    if array.shape not in (shape, (*shape, 1)):
        raise ValueError(f"The discrete {label} must have shape {shape}, got {array.shape}.")
    return array.reshape(*shape, 1)


def format_invalid_action(config: Config, actions: np.ndarray) -> str:
    """Return the error message for the first invalid entry of a `BatchState.actions` array."""
    is_discrete = not config.continuous_actions
    is_valid = np.isin(actions, range(len(DISCRETE_MOVES))) if is_discrete else np.isfinite(actions)
    world, agent, _ = np.argwhere(~is_valid)[0]
    label = config.agents[agent] + (f" in world {world}" if len(actions) > 1 else "")
    action = actions[world, agent]
    if is_discrete:
        return f"The discrete action of {label} must be 0, 1, 2, 3 or 4, got {action[0]:g}."
    return f"The action of {label} is NaN or infinite: {action}."


def as_actions(config: Config, accelerations: np.ndarray) -> np.ndarray:
    """Return `accelerations` (..., 2), or the nearest discrete actions if `config` takes those."""
    if config.continuous_actions:
        return accelerations
    if not np.isfinite(accelerations).all():
        raise ValueError("A policy returned an action that is NaN or infinite.")
    return (accelerations @ DISCRETE_MOVES.T - (DISCRETE_MOVES**2).sum(axis=1) / 2).argmax(axis=-1)
