"""What the pipeline needs of a policy."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from _pursuit.random_state import seed_global_sources


class BatchPolicy(Protocol):
    """Acts for the team, or for the opponents, in a batch of worlds.

    A user's policy that keeps its memory in its own attributes has the state None.

    Attributes:
        player: The object that it adapts.
        has_memory: Whether an action may depend on earlier observations.
        reads_all_rows: Whether an agent's action may depend on other agents' observations.
        max_batch_size: The most worlds that one call may hold, if there is a limit.
    """

    name: str
    player: Any
    has_memory: bool
    reads_all_rows: bool
    max_batch_size: int | None

    def init_state(self, num_envs: int, seed: int) -> Any:
        """Return the state at the start of `num_envs` episodes."""

    def compute_actions(self, observations: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """Return actions of shape (num_envs, n_agents, width), and the next state."""


def replay_observations(policy: BatchPolicy, frames: Iterable[np.ndarray], seed: int) -> np.ndarray:
    """Return the actions (n_steps, num_envs, n_agents, width) of `policy` on recorded observations.

    Every replay with one `seed` starts from a reset and gets the same noise.
    """
    actions: list[np.ndarray] = []
    with seed_global_sources(seed):
        for observations in frames:
            if not actions:
                state = policy.init_state(len(observations), seed)
            step_actions, state = policy.compute_actions(observations, state)
            actions.append(step_actions.copy())
    return np.array(actions)
