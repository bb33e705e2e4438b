"""A predator-prey game on pymunk, for PettingZoo and Gymnasium. Importing it registers the ids."""

from pursuit_env.game.config import Config, Options
from pursuit_env.game.observations import Layout
from pursuit_env.game.rules import Rules
from pursuit_env.policies.adapters import per_agent
from pursuit_env.policies.policy import Policy
from pursuit_env.policies.recurrent import wrap_recurrent
from pursuit_env.policies.resolver import as_policy, make_agent
from pursuit_env.registry import env, parallel_env, register_ids, vector_env

__all__ = [
    "Config",
    "Layout",
    "Options",
    "Policy",
    "Rules",
    "as_policy",
    "env",
    "make_agent",
    "parallel_env",
    "per_agent",
    "vector_env",
    "wrap_recurrent",
]

register_ids()
