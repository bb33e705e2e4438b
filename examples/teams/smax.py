"""JaxMARL's SMAX: three marines against three of the heuristic enemy's."""

from typing import Any

import numpy as np

from teams.common import Task, select_rows

UNIT_COUNT, UNIT_WIDTH, OWN_WIDTH, OWN_POSITION = 3, 13, 10, slice(-9, -7)
EAST, STOP, FIRST_ATTACK = 1, 4, 5
MAX_LEAD = 1 / 9  # over the last teammate, as a fraction of the sight range
HEALTH, OFFSET = 0, slice(1, 3)  # of a unit's features, which are 0 if it is dead or out of sight
MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


def make_env() -> Any:
    import jaxmarl
    from jaxmarl.environments.smax import map_name_to_scenario

    return jaxmarl.make("HeuristicEnemySMAX", scenario=map_name_to_scenario("3m"))


def split_units(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of the teammates and of the enemies."""
    units = observations[:, :-OWN_WIDTH].reshape(len(observations), -1, UNIT_WIDTH)
    return units[:, : UNIT_COUNT - 1], units[:, UNIT_COUNT - 1 :]


def attack_enemy(
    observations: np.ndarray, action_mask: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Attack the enemy in range with the lowest cost; else approach a visible one, or the centre."""
    enemies = split_units(observations)[1]
    is_visible, is_in_range = enemies[..., HEALTH] > 0, action_mask[:, FIRST_ATTACK:]
    offsets = select_rows(enemies, np.where(is_visible, costs, np.inf).argmin(axis=1))[:, OFFSET]
    offsets = np.where(
        is_visible.any(axis=1)[:, None], offsets, 0.5 - observations[:, OWN_POSITION]
    )
    moves = np.where(action_mask[:, 0], (offsets @ MOVES.T).argmax(axis=1), STOP)
    attacks = FIRST_ATTACK + np.where(is_in_range, costs, np.inf).argmin(axis=1)
    return np.where(is_in_range.any(axis=1), attacks, moves)


def focus_fire(observations: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
    """Attack the enemy nearest to the team's centroid, and advance in a line."""
    teammates, enemies = split_units(observations)
    unit_count = 1 + (teammates[..., HEALTH] > 0).sum(axis=1, keepdims=True)
    centroid = teammates[..., OFFSET].sum(axis=1) / unit_count
    costs = np.linalg.norm(enemies[..., OFFSET] - centroid[:, None], axis=2)
    actions = attack_enemy(observations, action_mask, costs)
    is_ahead = teammates[..., OFFSET][..., 0].min(axis=1) < -MAX_LEAD
    return np.where(is_ahead & (actions == EAST), STOP, actions)


def attack_weakest(observations: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
    return attack_enemy(observations, action_mask, split_units(observations)[1][..., HEALTH])


TASK = Task("`HeuristicEnemySMAX`, `3m`", make_env, 300)
COORDINATED = {f"ally_{index}": focus_fire for index in range(UNIT_COUNT)}
BLIND = dict.fromkeys(COORDINATED, attack_weakest)
