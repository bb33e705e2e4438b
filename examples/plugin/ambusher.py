"""An agent plugin. `pip install ./examples/plugin`, then `pursuit-collab evaluate ambusher`."""

import numpy as np

from pursuit_env import Policy


class Ambusher(Policy):
    """Steers to the side of the prey that is opposite its teammates."""

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Map observations (n_worlds, n_predators, n_obs) to actions (n_worlds, n_predators, 2)."""
        positions = observations[..., self.layout.position]
        teammate_count = max(len(self.agents) - 1, 1)
        teammate_centroids = (positions.sum(axis=1, keepdims=True) - positions) / teammate_count
        prey_offsets = observations[..., self.layout.prey][..., :2]
        return 5 * (prey_offsets + 0.5 * (positions + prey_offsets - teammate_centroids))
