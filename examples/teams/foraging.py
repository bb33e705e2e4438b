"""Level-based foraging: both players must load the same food at once."""

from typing import Any

import numpy as np

from teams.common import Task, build_team, select_rows

FOOD_COUNT, LOAD = 3, 5
MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])  # the actions 1 to 4, as (row, column)


def make_env() -> Any:
    import gymnasium

    return gymnasium.make("lbforaging:Foraging-10x10-2p-3f-coop-v3", disable_env_checker=True)


def split_cells(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of the foods, which are -1 once loaded, and of the players, self first."""
    cells = observations.reshape(len(observations), -1, 3)[..., :2]
    return cells[:, :FOOD_COUNT], cells[:, FOOD_COUNT:]


def load_food(
    index: int, observations: np.ndarray, choice: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Load the food `choice`: player 0 from the north or west, player 1 from the south or east."""
    foods, players = split_cells(observations)
    food, neighbours = select_rows(foods, choice), players[:, :1] + MOVES
    sides = food[:, None] + MOVES[index::2]
    costs = np.abs(neighbours[:, :, None] - sides[:, None]).sum(axis=3).min(axis=2)
    costs += 100 * (neighbours[:, :, None] == foods[:, None]).all(axis=3).any(axis=2)
    costs += rng.gumbel(scale=0.5, size=costs.shape)  # Noise ends a deadlock between players.
    is_adjacent = np.abs(food - players[:, 0]).sum(axis=1) == 1
    return np.where(is_adjacent, LOAD, 1 + costs.argmin(axis=1))


def load_nearest_food(index: int, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Choose the food with the least total distance to both players."""
    foods, players = split_cells(observations)
    distances = np.abs(foods[:, :, None] - players[:, None]).sum(axis=(2, 3))
    choice = np.where(foods[..., 0] < 0, np.inf, distances).argmin(axis=1)
    return load_food(index, observations, choice, rng)


def load_first_food(index: int, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return load_food(index, observations, np.zeros(len(observations), int), rng)


TASK = Task("`Foraging-10x10-2p-3f-coop-v3`, first 20 steps", make_env, 60, max_cycles=20)
COORDINATED = build_team(load_nearest_food, 2)
BLIND = build_team(load_first_food, 2)
