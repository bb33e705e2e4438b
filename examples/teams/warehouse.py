"""The multi-robot warehouse: robots deliver requested shelves, and block each other in the aisles."""

from typing import Any

import numpy as np

from teams.common import Task, compute_grid_distances, select_rows

ROBOT_COUNT, RACK_HEIGHT = 3, 2
FORWARD, LEFT, RIGHT, TOGGLE_LOAD = range(1, 5)
# Cells are (y, x). Directions are up, down, left and right.
MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
# The action that leads from one direction (row) to a move in another (column).
STEERING = np.array([[1, 2, 2, 3], [2, 1, 3, 2], [3, 2, 1, 2], [2, 3, 2, 1]])
SENSOR_OFFSETS, SENSOR_SELF, SENSOR_NEIGHBOURS = np.argwhere(np.ones((3, 3))) - 1, 4, [1, 7, 3, 5]
OPPOSITE_DIRECTIONS = np.array([1, 0, 3, 2])
# These break ties so that the paths to and from the goal share one lane.
LANE_COSTS = np.array([0.2, 0, 0.1, 0.1])
IS_RACK = np.zeros((RACK_HEIGHT + 3, 10), bool)
IS_RACK[1:-2, [1, 2, 7, 8]] = True
GOAL = (RACK_HEIGHT + 2, 4)
# Path lengths without and with a load: only an unloaded robot passes under shelves.
DISTANCES = np.array([compute_grid_distances(cells) for cells in (IS_RACK | True, ~IS_RACK)])


def make_env() -> Any:
    import gymnasium

    name = f"rware:rware-tiny-{ROBOT_COUNT}ag-easy-v2"
    return gymnasium.make(name, column_height=RACK_HEIGHT, disable_env_checker=True)


def get_sensors(observations: np.ndarray) -> np.ndarray:
    """Return the 9 surrounding cells' robot, its direction (4 entries), shelf and request."""
    return observations[:, 8:].reshape(-1, 9, 7) > 0


def get_cells(observations: np.ndarray) -> np.ndarray:
    return observations[:, [1, 0]].astype(int)


def choose_targets(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell to move to, and whether to load or unload a shelf there."""
    cells, is_loaded = get_cells(observations), observations[:, 2:3] > 0
    has_shelf, is_requested = get_sensors(observations).transpose(2, 0, 1)[5:]
    visible = cells[:, None] + SENSOR_OFFSETS
    is_rack = np.pad(IS_RACK, 1)[*(visible + 1).T].T
    is_vacant = ~has_shelf | (np.arange(9) == SENSOR_SELF)
    is_candidate = is_rack & np.where(is_loaded, is_vacant, is_requested)
    nearest = np.where(is_candidate, np.abs(SENSOR_OFFSETS).sum(axis=1), 9).argmin(axis=1)
    is_delivering = is_loaded & is_requested[:, [SENSOR_SELF]]
    has_candidate = is_candidate.any(axis=1, keepdims=True) & ~is_delivering
    targets = np.where(has_candidate, select_rows(visible, nearest), find_waypoints(cells))
    return np.where(is_delivering, GOAL, targets), has_candidate[:, 0]


def find_waypoints(cells: np.ndarray) -> np.ndarray:
    """Search around the nearer rack: up its inner side, and down its outer side."""
    y, x = cells.T
    inner, outer, bottom = np.where(x < 5, 3, 6), np.where(x < 5, 0, 9), RACK_HEIGHT + 1
    conditions = [(x == outer) & (y < bottom), y == 0, x == inner]
    rows = np.select(conditions, [bottom, 0, 0], np.minimum(y, bottom))
    return np.column_stack([rows, np.select(conditions[:2], [outer, outer], inner)])


def drive_robot(observations: np.ndarray, is_blocked: np.ndarray | bool) -> np.ndarray:
    """Take the shortest path to the target that starts in no direction of `is_blocked`."""
    cells, is_loaded = get_cells(observations), observations[:, 2] > 0
    targets, has_candidate = choose_targets(observations)
    neighbours = (cells[:, None] + MOVES).clip(0, np.subtract(IS_RACK.shape, 1))
    costs = DISTANCES[is_loaded.astype(int), *neighbours.T, *targets.T].T
    has_shelf = get_sensors(observations)[:, SENSOR_NEIGHBOURS, 5] & IS_RACK[*neighbours.T].T
    is_wall = (neighbours == cells[:, None]).all(axis=2) | (is_loaded[:, None] & has_shelf)
    directions = observations[:, 3:7]
    costs += 2_000 * (is_wall | is_blocked) + LANE_COSTS - 0.5 * directions
    actions = STEERING[directions.argmax(axis=1), costs.argmin(axis=1)]
    return np.where(has_candidate & (targets == cells).all(axis=1), TOGGLE_LOAD, actions)


def give_way(observations: np.ndarray) -> np.ndarray:
    """Drive around an oncoming robot that heads down or right. It has the right of way."""
    sensors = get_sensors(observations)[:, SENSOR_NEIGHBOURS]
    is_oncoming = sensors[..., 0] & sensors[:, range(4), 1 + OPPOSITE_DIRECTIONS]
    return drive_robot(observations, is_oncoming & np.array([True, False, True, False]))


def drive_with_noise(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random turns and moves end the deadlocks that this robot cannot see."""
    noise = rng.choice([FORWARD, FORWARD, LEFT, RIGHT], len(observations))
    return np.where(rng.random(len(noise)) < 0.2, noise, drive_robot(observations, False))


TASK = Task(
    "`rware-tiny-3ag-easy-v2`, `column_height=2`, first 40 steps", make_env, 60, max_cycles=40
)
COORDINATED = {f"agent_{index}": give_way for index in range(ROBOT_COUNT)}
BLIND = dict.fromkeys(COORDINATED, drive_with_noise)
