"""The wrapper that adds the collaboration score to the rewards."""

from typing import Unpack

import numpy as np

from _pursuit.checks import check_number
from collab_wrappers.scoring.shares import ShareTracker
from collab_wrappers.wrappers.layers import Env
from collab_wrappers.wrappers.source import SourceOptions
from collab_wrappers.wrappers.wrapper import Wrapper


class RewardCollaboration(Wrapper):
    """Adds to each teammate's reward its share of the team's cross-map skill above chance.

    A share is one step's term of the correlation between the pendulum and its estimate from that
    teammate's state, so the mean share approximates the score. Estimates use earlier episodes, and
    this episode's steps before the exclusion window. Like the score, shares describe the team: one
    credits its own agent only if no other agent observes the pendulum (`pendulum_viewer`).

    A team can maximize this bonus by following the pendulum and ignoring its task, so evaluate it
    on new episodes without the bonus.

    Args:
        env: A pursuit-collab environment with a pendulum, or a `PendulumProbe`.
        weight: The reward per step for a score of 1.
        scene: `team` and `prey`, to override those of `env`.
    """

    def __init__(self, env: Env, *, weight: float = 1.0, **scene: Unpack[SourceOptions]) -> None:
        super().__init__(env, **scene)
        check_number("weight", weight, -np.inf)
        if not self.trajectory_source.probed:
            raise ValueError(
                "RewardCollaboration requires a pendulum. Create the environment with "
                "pendulum=True, or wrap a third-party one in PendulumProbe first."
            )
        if others := [name for name in self.controlled_names if name not in self.cast.team]:
            raise ValueError(f"RewardCollaboration rewards the team, but {others[0]} is not on it.")
        self.weight, self.share_tracker = weight, ShareTracker(self.trajectory_source, self.cast)

    @property
    def shares(self) -> np.ndarray:
        """The latest step's shares, shape (n_worlds, n_agents), not multiplied by `weight`."""
        return self.share_tracker.latest

    def _pop_bonus(self) -> np.ndarray:
        bonus = self.weight * self.share_tracker.accumulated
        self.share_tracker.accumulated[...] = 0
        return bonus
