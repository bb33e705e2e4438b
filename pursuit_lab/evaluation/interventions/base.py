"""The base class, which shows every agent the real world."""

from collections.abc import Iterable

import numpy as np

from pursuit_lab.evaluation.backends.protocol import Override, TimeStep, VectorMultiAgentEnv


class Intervention:
    """Subclasses override teammates' channels in each view.

    A view is a whole world as some agents are shown it. The team's policy is called on every view,
    and an agent takes its action from its own, so not even a central controller sees past it. Two
    rollouts get the same noise only if they have the same `view_indices`.

    Args:
        view_indices: The view of each agent of the team.

    Attributes:
        batch_size: The worlds per batch, where an environment can choose. Building a world costs as
            much as playing it, so few are built and reused. None runs all episodes at once.
    """

    batch_size: int | None = 250

    def __init__(self, view_indices: Iterable[int]) -> None:
        self.view_indices = list(view_indices)
        self.view_count = max(self.view_indices) + 1

    def reset(self, env: VectorMultiAgentEnv, episodes: range) -> None:
        """Begin the batch `episodes`, after `env` was reset."""

    def get_overrides(self, timestep: TimeStep) -> list[Override]:
        """Return one override per view."""
        return [None] * self.view_count

    def on_step(self, view_actions: np.ndarray, opponent_actions: np.ndarray) -> None:
        """Follow a step, given the team's actions in each view, shape (n_views, num_envs, ...)."""
