"""SISL pursuit: an evader is caught when two pursuers stand on its cell."""

from typing import Any

import numpy as np

from teams.common import Task

PURSUER_COUNT, STAY = 2, 4
WALLS, PURSUERS, EVADERS = range(3)  # the layers of a 7 × 7 observation, indexed [y, x]
OFFSETS = np.argwhere(np.ones((7, 7))) - 3
MOVES = np.array([[0, -1], [0, 1], [1, 0], [-1, 0], [0, 0]])
DISTANCES = np.abs(MOVES[:, None] - OFFSETS).sum(axis=2)  # [action, cell], after the move
# Of two nearby pursuers, one waits for the other. If both moved, they could swap cells forever.
WAITING_CELLS = np.flatnonzero(DISTANCES[STAY, :24] <= 2)


def make_env() -> Any:
    from pettingzoo.sisl import pursuit_v6

    return pursuit_v6.parallel_env(
        x_size=8,
        y_size=8,
        n_pursuers=PURSUER_COUNT,
        n_evaders=8,
        surround=False,
        center_box_size=(2, 2),
        max_cycles=15,
    )


def move_to_nearest(observations: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the action that leads nearest to a cell with a positive count."""
    costs = np.where(counts.reshape(len(counts), 1, -1) > 0, DISTANCES, 20).min(axis=2)
    return (costs + 100 * observations[:, *(MOVES + 3).T, WALLS]).argmin(axis=1)


def chase_evader(observations: np.ndarray) -> np.ndarray:
    """Pursuers that chase the same evader meet, and then stay together."""
    return move_to_nearest(observations, observations[..., EVADERS])


def chase_in_pairs(observations: np.ndarray) -> np.ndarray:
    """Join the nearest teammate first, since a single pursuer catches nothing."""
    teammates = observations[..., PURSUERS].copy()
    teammates[:, 3, 3] -= 1
    joins = move_to_nearest(observations, teammates)
    joins[teammates.reshape(len(joins), -1)[:, WAITING_CELLS].any(axis=1)] = STAY
    is_joining = (teammates[:, 3, 3] == 0) & teammates.any(axis=(1, 2))
    return np.where(is_joining, joins, chase_evader(observations))


TASK = Task("`pursuit_v6`, 8 × 8, 2 pursuers, 8 evaders, no surrounding, 15 steps", make_env, 40)
COORDINATED = {f"pursuer_{index}": chase_in_pairs for index in range(PURSUER_COUNT)}
BLIND = dict.fromkeys(COORDINATED, chase_evader)
