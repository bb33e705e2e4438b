"""A baseline for either side."""

import numpy as np

from pursuit_env.policies.policy import EnvOrConfig, Policy


class RandomAgent(Policy):
    """Samples actions uniformly; `side="prey"` controls the prey."""

    def __init__(
        self, env: EnvOrConfig, *, seed: int | None = None, side: str = "predator"
    ) -> None:
        self.side = side
        super().__init__(env, seed=seed)

    def decide(self, observations: np.ndarray) -> np.ndarray:
        return 2 * self.rng.random((*observations.shape[:2], 2), np.float32) - 1
