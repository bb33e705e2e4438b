"""The simulator for PettingZoo's SISL pursuit."""

from typing import Any

import numpy as np

from collab_wrappers.simulators.grid import GridSimulator

_PURSUER_LAYER = 1  # of the cached grid that observations are cut from


class SislPursuitSimulator(GridSimulator):
    """Pursuers may share a cell, which is (x, y)."""

    is_exclusive, idle_action = False, 4

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.possible_agents)
        self._game = env.env
        self._cells = np.argwhere(self._game.map_matrix == 0)

    @classmethod
    def supports(cls, env: Any) -> bool:
        return hasattr(getattr(env, "env", None), "pursuer_layer")

    def get_cells(self) -> np.ndarray:
        return np.array([pursuer.current_pos for pursuer in self._game.pursuers])

    def set_cells(self, cells: np.ndarray) -> None:
        for pursuer, cell in zip(self._game.pursuers, cells):
            pursuer.current_pos[:] = cell
        self._game.model_state[_PURSUER_LAYER] = self._game.pursuer_layer.get_state_matrix()

    def get_walkable_cells(self) -> np.ndarray:
        return self._cells

    def observe(self, agent: str) -> Any:
        return self.env.observe(agent)
