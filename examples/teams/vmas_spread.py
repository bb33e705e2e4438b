"""VMAS: three agents must cover three landmarks."""

import itertools
from typing import Any

import numpy as np

from teams.common import Task, build_team, compute_force, select_rows

VELOCITY, LANDMARKS, TEAMMATES = slice(2, 4), slice(4, 10), slice(10, 14)
ASSIGNMENTS = np.array(list(itertools.permutations(range(3))))  # a landmark for each agent


def make_env() -> Any:
    import vmas

    return vmas.make_env("simple_spread", num_envs=100, max_steps=25)


def follow_best_assignment(index: int, observations: np.ndarray) -> np.ndarray:
    """Move to this agent's landmark in the assignment with the least total distance."""
    landmarks = observations[:, LANDMARKS].reshape(-1, 3, 2)
    agents = np.insert(observations[:, TEAMMATES].reshape(-1, 2, 2), index, 0, axis=1)
    distances = np.linalg.norm(agents[:, :, None] - landmarks[:, None], axis=3)
    best = distances[:, range(3), ASSIGNMENTS].sum(axis=2).argmin(axis=1)
    offsets = select_rows(landmarks, ASSIGNMENTS[best, index])
    return compute_force(offsets, observations[:, VELOCITY])


def move_to_own_landmark(index: int, observations: np.ndarray) -> np.ndarray:
    offsets = observations[:, LANDMARKS].reshape(-1, 3, 2)[:, index]
    return compute_force(offsets, observations[:, VELOCITY])


TASK = Task("`simple_spread`, 25 steps", make_env, 100)
COORDINATED = build_team(follow_best_assignment, 3)
BLIND = build_team(move_to_own_landmark, 3)
