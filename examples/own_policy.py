"""Evaluate any function from observations to actions together with the zoo's teams."""

import numpy as np

import pursuit_lab
from pursuit_env import Layout

LAYOUT = Layout.of()


def flock(observations: np.ndarray) -> np.ndarray:
    """Chase the prey, but stay near the teammates. Observations are (..., 3 predators, 12)."""
    first_offset, second_offset = np.split(observations[..., LAYOUT.predators], 2, axis=-1)
    return 4 * observations[..., LAYOUT.prey] + first_offset + second_offset


if __name__ == "__main__":
    print(pursuit_lab.evaluate(flock, prey="evader"))
