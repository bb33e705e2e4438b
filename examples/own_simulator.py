"""Score a team in a custom simulator, through three callbacks."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

import pursuit_lab
from pursuit_env import per_agent


class DroneEnv(ParallelEnv):
    """Three drones with noisy motion in a cube of `size` metres, rewarded for staying together."""

    def __init__(self, size: float = 100, max_cycles: int = 50) -> None:
        self.size, self.max_cycles, self.metadata = size, max_cycles, {"name": "meadow"}
        self.possible_agents, self.rng = ["ada", "bo", "cy"], np.random.default_rng()

    def observation_space(self, agent: str) -> Box:
        return Box(-np.inf, np.inf, (3, 3), np.float64)

    def action_space(self, agent: str) -> Box:
        return Box(-1, 1, (3,), np.float64)

    def compute_observation(self, agent: str) -> np.ndarray:
        """Return the position of `agent` and each other drone's offset, in units of `size`."""
        origin = self.locations[agent]
        offsets = [target - origin for name, target in self.locations.items() if name != agent]
        return np.array([origin, *offsets]) / self.size

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), 0
        self.locations = {name: self.rng.uniform(0, self.size, 3) for name in self.agents}
        observations = {name: self.compute_observation(name) for name in self.agents}
        return observations, {name: {} for name in self.agents}

    def step(self, actions: dict[str, np.ndarray]) -> Any:
        for name in self.agents:
            velocity = 0.03 * actions[name].clip(-1, 1) + self.rng.normal(0, 0.01, 3)
            self.locations[name] = (self.locations[name] + self.size * velocity).clip(0, self.size)
        self.steps += 1
        names, truncated = self.agents, self.steps == self.max_cycles
        self.agents = [] if truncated else names
        reward = -np.std(list(self.locations.values()), axis=0).sum() / self.size
        observations = {name: self.compute_observation(name) for name in names}
        outputs = (dict.fromkeys(names, value) for value in (reward, False, truncated))
        return observations, *outputs, {name: {} for name in names}


FUNCTIONS: dict[str, Any] = {
    "positions": lambda env: env.locations,
    "place": lambda env, agent, position: env.locations.update({agent: position}),
    "observe": lambda env, agent: env.compute_observation(agent),
}


def flock(observation: np.ndarray, agent: str) -> np.ndarray:
    """Move towards the other drones."""
    return 2 * observation[1:].sum(axis=0)


if __name__ == "__main__":
    options: dict[str, Any] = {"env": DroneEnv, "episodes": 3, "benefit_episodes": 40}
    print(pursuit_lab.evaluate(per_agent(flock), **options, **FUNCTIONS))
