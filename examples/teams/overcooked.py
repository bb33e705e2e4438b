"""JaxMARL's Overcooked: two cooks share one pot in a kitchen of six cells."""

from typing import Any

import numpy as np

from teams.common import Task, build_team, select_rows

STAY, INTERACT = 4, 5
# Cells are (y, x). Directions and the first four actions are up, down, right and left.
MOVES = np.array([[-1, 0], [1, 0], [0, 1], [0, -1]])
SELF, TEAMMATE, DIRECTIONS, POT_ONIONS, SOUP_ONIONS = 0, 1, slice(2, 6), 16, 18  # layers
ITEM_LAYERS = [23, 22, 21]  # an onion, a plate or a soup, in the cell of the cook that holds it
EMPTY, ONION, PLATE, SOUP = range(4)
# A station is the cell to stand on, and the direction to face.
STATIONS = np.array([[1, 1, 3], [1, 3, 2], [1, 2, 0], [2, 1, 1], [2, 3, 1]])
LEFT_ONIONS, RIGHT_ONIONS, POT, PLATES, DELIVERY = range(5)


def make_env() -> Any:
    import jaxmarl

    return jaxmarl.make("overcooked", max_steps=100)


def read_cook(observations: np.ndarray, layer: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cell, the item and the layers of the cook whose position is in `layer`."""
    worlds, *cell = np.nonzero(observations[..., layer])
    layers = observations[worlds, *cell]
    return (
        np.column_stack(cell),
        (layers[:, ITEM_LAYERS] @ [ONION, PLATE, SOUP]).astype(int),
        layers,
    )


def read_pot(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of onions in the pot, and whether its soup is ready."""
    layers = observations[:, 0, 2]
    return layers[:, POT_ONIONS] + layers[:, SOUP_ONIONS], layers[:, ITEM_LAYERS[-1]] > 0


def use_station(
    observations: np.ndarray, stations: np.ndarray, extra_costs: np.ndarray | float
) -> np.ndarray:
    """Move to the station, face it and interact. `extra_costs` is added to each move's distance."""
    cells, _, layers = read_cook(observations, SELF)
    targets, directions = STATIONS[stations, :2], STATIONS[stations, 2]
    neighbours = cells[:, None] + MOVES
    is_wall = (neighbours != neighbours.clip(1, [2, 3])).any(axis=2)
    costs = np.abs(neighbours - targets[:, None]).sum(axis=2) + 100 * is_wall + extra_costs
    uses = np.where(select_rows(layers[:, DIRECTIONS], directions), INTERACT, directions)
    return np.where((cells == targets).all(axis=1), uses, costs.argmin(axis=1))


def share_tasks(index: int, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fetch what the teammate does not hold, and walk around it."""
    cells, items, _ = read_cook(observations, SELF)
    teammate_cells, teammate_items, _ = read_cook(observations, TEAMMATE)
    onion_count, is_ready = read_pot(observations)
    needs_plate = (onion_count + (teammate_items == ONION) >= 3) & (teammate_items != PLATE)
    onions = LEFT_ONIONS + index
    stations = np.choose(
        items,
        [
            np.where(needs_plate, PLATES, onions),
            np.where(onion_count < 3, POT, onions),
            np.where(is_ready, POT, PLATES),
            DELIVERY,
        ],
    )
    is_blocked = (cells[:, None] + MOVES == teammate_cells[:, None]).all(axis=2)
    actions = use_station(observations, stations, 10 * is_blocked + rng.random(is_blocked.shape))
    is_pausing = rng.random(len(actions)) < 0.1  # Otherwise both may enter one cell forever.
    return np.where(is_pausing, STAY, actions)


def keep_role(index: int, observations: np.ndarray) -> np.ndarray:
    """Cook 0 fills the pot from the upper row. Cook 1 serves, and keeps to the lower row."""
    items = read_cook(observations, SELF)[1]
    onion_count, is_ready = read_pot(observations)
    if index == 0:
        stations = np.where((items == ONION) & (onion_count < 3), POT, LEFT_ONIONS)
    else:
        stations = np.choose(items, [PLATES, PLATES, np.where(is_ready, POT, PLATES), DELIVERY])
    return use_station(observations, stations, np.array([0.5, -0.5, 0, 0]))


TASK = Task("`overcooked`, `cramped_room`, 100 steps", make_env, 100)
COORDINATED = build_team(share_tasks, 2)
BLIND = build_team(keep_role, 2)
