"""A team whose members respond to each other by construction."""

import math

import numpy as np

from _pursuit.checks import check_number
from _pursuit.kernels import compile_in_place
from pursuit_env.game.observations import VELOCITY, get_offset_index
from pursuit_env.policies.policy import EnvOrConfig

from .chaser import Chaser


class Spring(Chaser):
    """Chases the prey while tied to every teammate by a damped spring.

    It accelerates fully along the sum of the unit chase vector and the spring forces. The
    defaults come from the sweep in `examples/studies/spring.toml`.

    Args:
        stiffness: Force per metre of stretch, in units of the chase vector.
        rest_length: The unstretched length, in metres.
        damping: In seconds. The stretch is extrapolated by this time at its current rate.
    """

    def __init__(
        self,
        env: EnvOrConfig,
        *,
        seed: int | None = None,
        stiffness: float = 4.0,
        rest_length: float = 0.5,
        damping: float = 0.1,
    ) -> None:
        super().__init__(env, seed=seed)
        constants = {"stiffness": stiffness, "rest_length": rest_length, "damping": damping}
        for name, value in constants.items():
            check_number(name, value, 0)
        self.stiffness, self.rest_length, self.damping = map(float, constants.values())

    def decide(self, observations: np.ndarray) -> np.ndarray:
        actions = super().decide(observations)
        constants = (self.stiffness, self.rest_length, self.damping)
        _add_spring_forces(observations, self.config.n_obstacles, constants, actions)
        return actions


@compile_in_place
def _add_spring_forces(
    observations: np.ndarray, n_obstacles: int, constants: tuple[float, ...], actions: np.ndarray
) -> None:
    stiffness, rest_length, damping = constants
    n_predators = observations.shape[1]
    for world, rows in enumerate(observations):
        for predator in range(n_predators):
            x, y = float(actions[world, predator, 0]), float(actions[world, predator, 1])
            for teammate in range(n_predators):
                if teammate == predator:
                    continue
                column = get_offset_index(n_obstacles, predator, teammate)
                dx, dy = (float(rows[predator, column]), float(rows[predator, column + 1]))
                if dx == 0 and dy == 0:  # This teammate is hidden.
                    continue
                distance = max(math.sqrt(dx * dx + dy * dy), 1e-9)
                dvx = rows[teammate, VELOCITY] - rows[predator, VELOCITY]
                dvy = rows[teammate, VELOCITY + 1] - rows[predator, VELOCITY + 1]
                stretch_rate = (dx * dvx + dy * dvy) / distance
                gain = stiffness * (distance - rest_length + damping * stretch_rate) / distance
                x, y = x + gain * dx, y + gain * dy
            length = max(math.sqrt(x * x + y * y), 1e-9)
            actions[world, predator, 0], actions[world, predator, 1] = x / length, y / length
