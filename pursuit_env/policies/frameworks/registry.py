"""Find the adapter for a user's policy."""

from collections.abc import Mapping, Sequence
from typing import Any

from pursuit_env.policies.calling import get_signature
from pursuit_env.policies.frameworks.flax import adapt_flax, is_flax_pair, is_flax_policy
from pursuit_env.policies.frameworks.rllib import adapt_rllib, is_rllib_policy
from pursuit_env.policies.frameworks.sb3 import adapt_sb3, is_sb3_model, is_sb3_pair
from pursuit_env.policies.frameworks.torchrl import adapt_torchrl, is_torchrl_policy
from pursuit_env.policies.recurrent import wrap_recurrent


def is_model_pair(player: Any) -> bool:
    """Return whether `player` is a tuple of a model and its data, and not one policy per agent."""
    return is_sb3_pair(player) or is_flax_pair(player)


def adapt_player(
    player: Any,
    action_spaces: Mapping[str, Any],
    is_single: bool = False,
    all_agents: Sequence[str] = (),
) -> Any:
    """Return `player` as a batched callable, or a dict of one by agent, if it needs an adapter.

    Args:
        action_spaces: Those of the agents that it plays.
        is_single: Whether it plays one agent, on observations that have no axis for the agents.
        all_agents: The agents that it may have been trained for; by default those that it plays.
    """
    if is_sb3_model(player) or is_sb3_pair(player):
        adapted = {agent: adapt_sb3(player) for agent in action_spaces}
    elif is_rllib_policy(player):
        adapted = {agent: adapt_rllib(player, agent) for agent in action_spaces}
    elif is_torchrl_policy(player):
        adapted = adapt_torchrl(player, action_spaces, all_agents or [*action_spaces], is_single)
    elif is_flax_policy(player):
        adapted = adapt_flax(player, action_spaces)
    else:
        return wrap_recurrent(player) if _has_state_parameter(player) else player
    return adapted[next(iter(action_spaces))] if is_single else adapted


def _has_state_parameter(player: Any) -> bool:
    signature = get_signature(player) if callable(player) and not isinstance(player, type) else None
    parameters = list(signature.parameters.values())[1:2] if signature else []
    return any(p.name == "state" and p.default is p.empty for p in parameters)
