"""The simulator for the multi-robot warehouse (`rware`)."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from collab_wrappers.simulators.grid import GridSimulator
from collab_wrappers.simulators.simulator import get_tuple_agents, replace_attribute

_AGENT_LAYER = 0  # of the warehouse's grid


class WarehouseSimulator(GridSimulator):
    """A `Warehouse`, with any type of observation. A cell is (x, y). Shelves never move with it."""

    channels, idle_action = ("orientation", "message", "load"), 0

    def __init__(self, env: Any) -> None:
        super().__init__(env, get_tuple_agents(env))
        self._cells = np.argwhere(np.ones(env.grid_size[::-1]))

    def get_cells(self) -> np.ndarray:
        return np.array([(robot.x, robot.y) for robot in self.env.agents])

    def set_cells(self, cells: np.ndarray) -> None:
        layer = self.env.grid[_AGENT_LAYER]
        layer[:] = 0
        for robot, (x, y) in zip(self.env.agents, cells.tolist()):
            robot.x, robot.y, layer[y, x] = x, y, robot.id

    def get_walkable_cells(self) -> np.ndarray:
        return self._cells

    def get_channel(self, channel: str, agent: str) -> np.ndarray:
        robot = self.env.agents[self.agents.index(agent)]
        if channel == "message":
            return np.array([robot.message], float)
        return np.array(
            [[robot.dir.value if channel == "orientation" else bool(robot.carrying_shelf)]], float
        )

    def set_channel(self, channel: str, agent: str, values: np.ndarray) -> Callable[[], None]:
        robot = self.env.agents[self.agents.index(agent)]
        if channel == "message":
            return replace_attribute(robot, "message", values[0])
        if channel == "orientation":
            return replace_attribute(robot, "dir", type(robot.dir)(int(values.item())))
        shelf = self.env.shelfs[0] if values.item() else None  # Observations test only for None.
        return replace_attribute(robot, "carrying_shelf", shelf)

    def observe(self, agent: str) -> Any:
        env = self.env
        if env.image_obs or env.image_dict_obs:
            env._make_obs(env.agents[0])  # This call builds the layers of every agent's image.
        observation = env._make_obs(env.agents[self.agents.index(agent)])
        return observation if env.fast_obs else copy.deepcopy(observation)
