"""Traverse a stack of environment wrappers."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper, conversions, wrappers

type Env = ParallelEnv | AECEnv | gymnasium.Env | VectorEnv

_AEC_CONVERTERS = (
    conversions.aec_to_parallel_wrapper | conversions.turn_based_aec_to_parallel_wrapper
)
_PETTINGZOO_WRAPPERS = BaseWrapper | BaseParallelWrapper | conversions.parallel_to_aec_wrapper
_WRAPPERS = _AEC_CONVERTERS | _PETTINGZOO_WRAPPERS | gymnasium.Wrapper | VectorWrapper
PASS_THROUGH_WRAPPERS = {  # These do not change observations, or act on their values.
    conversions.aec_to_parallel_wrapper,
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.ClipOutOfBoundsWrapper,
    wrappers.OrderEnforcingWrapper,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.TimeLimit,
}


def iter_layers(env: Any) -> Iterator[Any]:
    """Yield `env` and the layers inside it, up to one of unknown type; then the unwrapped one."""
    while isinstance(env, _WRAPPERS):
        yield env
        env = env.aec_env if isinstance(env, _AEC_CONVERTERS) else env.env
    yield from (env, unwrap_env(env))


def unwrap_env(env: Any) -> Any:
    """Return the environment inside all wrappers. VMAS's `Environment` has no `unwrapped`."""
    return getattr(env, "unwrapped", env)
