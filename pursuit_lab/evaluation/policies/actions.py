"""Validate actions against each agent's own space, and pack them into one array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pursuit_lab.evaluation.layout import AgentSpec


def check_spaces(specs: Mapping[str, AgentSpec]) -> None:
    """Raise unless every agent's action is a number or an array."""
    for agent, (space, *_) in specs.items():
        if not space.shape and not hasattr(space, "n"):
            raise TypeError(f"Actions must be numbers or arrays, and those of {agent} are {space}.")


def get_choice_counts(space: Any) -> np.ndarray:
    """Return the number of choices in each entry of a Discrete, MultiDiscrete or MultiBinary space."""
    return np.full(space.shape, getattr(space, "nvec", 2) if space.shape else space.n)


def validate_actions(agent: str, space: Any, actions: np.ndarray) -> np.ndarray:
    """Clip one agent's continuous `actions` to its space, and reject any others outside it."""
    if actions[0].size != np.prod(space.shape, dtype=int):
        raise ValueError(f"The actions of {agent} are {space}, and the policy gave {actions[0]}.")
    if not np.isfinite(actions).all():
        raise ValueError(f"The policy's action for {agent} is NaN or infinite.")
    actions = actions.reshape(len(actions), *space.shape)
    if hasattr(space, "low"):
        return np.clip(actions, space.low, space.high).astype(space.dtype)
    first = getattr(space, "start", 0)
    is_invalid = (
        (actions % 1 != 0) | (actions < first) | (actions >= first + get_choice_counts(space))
    )
    if is_invalid.any():
        value = actions[is_invalid][0]
        raise ValueError(f"The actions of {agent} are {space}, and the policy gave {value}.")
    return actions


def pad_actions(by_agent: Sequence[Any], num_envs: int) -> np.ndarray:
    """Return shape (num_envs, n_agents, width), with each agent's action flattened."""
    flat = [np.reshape(actions, (num_envs, -1)) for actions in by_agent]
    padded = np.zeros((num_envs, len(flat), max((part.shape[1] for part in flat), default=0)))
    for index, part in enumerate(flat):
        padded[:, index, : part.shape[1]] = part
    return padded
