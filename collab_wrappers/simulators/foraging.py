"""The simulator for level-based foraging (`lbforaging`)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from collab_wrappers.simulators.grid import GridSimulator
from collab_wrappers.simulators.simulator import get_tuple_agents, replace_attribute


class ForagingSimulator(GridSimulator):
    """A `ForagingEnv`, with flat or grid observations. A cell is (row, column)."""

    channels, idle_action = ("level",), 0

    def __init__(self, env: Any) -> None:
        super().__init__(env, get_tuple_agents(env))
        self._players = dict(zip(self.agents, env.players))
        self.is_egocentric = env._grid_observation or env.sight < max(env.field.shape) - 1

    def clear_state(self) -> None:
        """A reset avoids the cells where players stood before it."""
        for player in self.env.players:
            player.position = None

    def get_cells(self) -> np.ndarray:
        return np.array([player.position for player in self.env.players])

    def set_cells(self, cells: np.ndarray) -> None:
        for player, cell in zip(self.env.players, cells.tolist()):
            player.position = tuple(cell)

    def get_walkable_cells(self) -> np.ndarray:
        return np.argwhere(self.env.field == 0)

    def get_channel(self, channel: str, agent: str) -> np.ndarray:
        return np.array([[self._players[agent].level]], float)

    def set_channel(self, channel: str, agent: str, values: np.ndarray) -> Callable[[], None]:
        return replace_attribute(self._players[agent], "level", int(values.item()))

    def observe(self, agent: str) -> Any:
        return self.env._make_gym_obs()[self.agents.index(agent)]
