"""Adapt a `Policy` of our game."""

from typing import Any

import numpy as np

from pursuit_env.policies.policy import Policy
from pursuit_env.policies.resolver import get_policy_name

_PADDED_BATCH_SIZE = 240  # worlds in every call of a policy that has memory


class PaddedBatchPolicy(Policy):
    """Pads every batch by repeating its worlds, so that the memory of `policy` keeps one size."""

    resizes = True

    def __init__(self, policy: Policy) -> None:
        self.function, self.side = policy, policy.side
        super().__init__(policy.config)

    def decide(self, observations: np.ndarray) -> np.ndarray:
        padded = np.resize(observations, (_PADDED_BATCH_SIZE, *observations.shape[1:]))
        return self.function.decide(padded)[: len(observations)]

    def reset(self, mask: np.ndarray | None = None) -> None:
        self.function.reset(np.resize(True if mask is None else mask, _PADDED_BATCH_SIZE))

    def seed(self, seed: int | None) -> None:
        if seed is not None:  # The constructor passes None, and must not restart the stream.
            self.function.seed(seed)


class PursuitPolicy:
    """A `BatchPolicy` whose `player` is `policy`, padded if its memory has a fixed size."""

    reads_all_rows = True

    def __init__(self, policy: Policy) -> None:
        self.name, self.has_memory = get_policy_name(policy), policy.remembers
        needs_padding = self.has_memory and not policy.resizes
        self.player = PaddedBatchPolicy(policy) if needs_padding else policy
        self.max_batch_size = _PADDED_BATCH_SIZE if self.has_memory else None

    def init_state(self, num_envs: int, seed: int) -> None:
        self.player.start(num_envs, seed)

    def compute_actions(self, observations: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        return self.player(observations), state
