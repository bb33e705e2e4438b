"""The base class of simulators whose agents stand on the cells of a grid."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from collab_wrappers.simulators.simulator import Simulator, StateOverrides


def snap_to_cells(
    targets: np.ndarray, positions: np.ndarray, cells: np.ndarray, is_exclusive: bool = True
) -> np.ndarray:
    """Return `positions`, with each agent that has a target moved to the free cell nearest to it.

    Args:
        targets: Shape (n_worlds, n_agents, 2); NaN for an agent that stays.
        positions: The real cells, of the same shape.
        cells: Those that an agent can stand on, shape (n_cells, 2).
        is_exclusive: Whether a cell holds at most one agent.
    """
    is_moved = ~np.isnan(targets[..., 0])
    result = np.where(is_moved[..., None], np.nan, positions)
    for agent in np.flatnonzero(is_moved.any(axis=0)):
        worlds = is_moved[:, agent]
        distances = ((targets[worlds, agent, None] - cells) ** 2).sum(axis=2)
        if is_exclusive:
            distances[(result[worlds, :, None] == cells).all(axis=3).any(axis=1)] = np.inf
        result[worlds, agent] = cells[distances.argmin(axis=1)]
    return result


class GridSimulator(Simulator):
    """Subclasses implement the three methods below, and `observe`.

    Attributes:
        is_exclusive: Whether a cell holds at most one agent.
    """

    is_pure = is_complete = is_exclusive = True

    def get_cells(self) -> np.ndarray:
        """Return the cell of each agent, shape (n_agents, 2)."""
        raise NotImplementedError

    def set_cells(self, cells: np.ndarray) -> None:
        """Move the agents to `cells`, and update any grid that `observe` reads."""
        raise NotImplementedError

    def get_walkable_cells(self) -> np.ndarray:
        """Return the cells that hold no wall or object, shape (n_cells, 2)."""
        raise NotImplementedError

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        return self.get_cells()[None, [self.agents.index(name) for name in names]].astype(float)

    def apply_overrides(self, overrides: StateOverrides) -> ExitStack:
        """Move all agents at once, so that the real cell of one never displaces another."""
        others = {key: values for key, values in overrides.items() if key not in self.agents}
        with super().apply_overrides(others) as stack:
            if len(others) < len(overrides):
                stack.callback(self._move_agents(overrides))
            return stack.pop_all()

    def _move_agents(self, overrides: StateOverrides) -> Callable[[], None]:
        real = self.get_cells()
        targets = [overrides[a][0, 0] if a in overrides else [np.nan] * 2 for a in self.agents]
        cells = self.get_walkable_cells()
        snapped = snap_to_cells(np.array([targets]), real[None], cells, self.is_exclusive)
        self.set_cells(snapped[0].astype(int))
        return lambda: self.set_cells(real)
