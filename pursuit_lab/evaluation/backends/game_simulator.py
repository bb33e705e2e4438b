"""Our own game behind its PettingZoo API, so that `evaluate(env=...)` needs no functions for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from _pursuit.pendulum import TIME_STEP
from collab_wrappers.simulators.simulator import Simulator


class GameSimulator(Simulator):
    """Overrides the bodies of an unwrapped pursuit environment."""

    is_pure = True

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.possible_agents)
        if env.config.pendulum_slots.size:
            raise ValueError("env must not have a pendulum of its own. Use the id 'pursuit-v0'.")
        self.bodies, self._simulation = env.config.bodies, env.simulation
        self.arena = np.array([[0, 0], [env.config.arena_size] * 2], float)

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        return self._simulation.bodies[:, [self.bodies.index(name) for name in names], :2]

    def get_velocities(self, names: Sequence[str]) -> np.ndarray:
        indices = [self.bodies.index(name) for name in names]
        return self._simulation.bodies[:, indices, 2:] * TIME_STEP

    def move_agent(self, agent: str, target: np.ndarray) -> Callable[[], None]:
        body = self._simulation.bodies[0, self.bodies.index(agent)]
        real_body = body.copy()
        if not np.isnan(target).any():
            body[:2], body[2:] = target[0, 0], target[0, 1] / TIME_STEP
        return lambda: np.copyto(body, real_body)

    def observe(self, agent: str) -> np.ndarray:
        return self._simulation.observe(self._simulation.bodies)[0, self.agents.index(agent)]
