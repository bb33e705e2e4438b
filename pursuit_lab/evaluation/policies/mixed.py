"""A team with one member from another team."""

from typing import Any

import numpy as np

from pursuit_lab.evaluation.policies.protocol import BatchPolicy


class MixedPolicy:
    """Takes the action in `slot` from `guest`, and all others from `host`."""

    reads_all_rows = True

    def __init__(self, guest: BatchPolicy, host: BatchPolicy, slot: int) -> None:
        self._policies, self._slot = (guest, host), slot
        self.name, self.player = f"{guest.name} + {host.name}", [guest.player, host.player]
        self.has_memory = guest.has_memory or host.has_memory
        limits = filter(None, (guest.max_batch_size, host.max_batch_size))
        self.max_batch_size = min(limits, default=None)

    def init_state(self, num_envs: int, seed: int) -> list[Any]:
        return [policy.init_state(num_envs, seed) for policy in self._policies]

    def compute_actions(self, observations: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        outputs = [p.compute_actions(observations, s) for p, s in zip(self._policies, state)]
        (guest_actions, host_actions), state = zip(*outputs)
        actions = host_actions.copy()
        actions[:, self._slot] = guest_actions[:, self._slot]
        return actions, state
