"""A team whose members ignore each other by construction."""

import math

import numpy as np

from _pursuit.kernels import compile_in_place
from pursuit_env.game.observations import POSITION, get_offset_index
from pursuit_env.game.rules import Rules
from pursuit_env.policies.policy import Policy

_SEARCH_RADIUS = 0.6  # as a fraction of arena_size


class Chaser(Policy):
    """Accelerates fully towards the nearest prey and ignores its teammates."""

    def decide(self, observations: np.ndarray) -> np.ndarray:
        return compute_chase_actions(observations, self.config)


def compute_chase_actions(observations: np.ndarray, rules: Rules) -> np.ndarray:
    """Map observations (n_worlds, n_predators, n_obs) to unit vectors towards the nearest prey."""
    actions = np.zeros((*observations.shape[:2], 2), np.float32)
    _write_chase_vectors(observations, rules.n_prey, rules.n_obstacles, actions)
    if rules.sight_radius is not None:
        is_searching = ~actions.any(axis=2)
        positions = observations[is_searching][:, POSITION : POSITION + 2]
        actions[is_searching] = _compute_search_headings(positions / rules.arena_size)
    return actions


def _compute_search_headings(positions: np.ndarray) -> np.ndarray:
    """Circle the arena anticlockwise, for predators that see no prey."""
    radii = np.linalg.norm(positions, axis=1, keepdims=True)
    radial = np.where(radii > 0, positions / np.maximum(radii, 1e-9), (1, 0))
    heading = radial[:, ::-1] * (-1, 1) + 5 * (_SEARCH_RADIUS - radii) * radial
    return heading / np.linalg.norm(heading, axis=1, keepdims=True)


@compile_in_place
def _write_chase_vectors(
    observations: np.ndarray, n_prey: int, n_obstacles: int, actions: np.ndarray
) -> None:
    n_worlds, n_predators, _ = observations.shape
    for world in range(n_worlds):
        for predator in range(n_predators):
            row, nearest = observations[world, predator], math.inf
            for prey in range(n_predators, n_predators + n_prey):
                column = get_offset_index(n_obstacles, predator, prey)
                x, y = float(row[column]), float(row[column + 1])
                distance = max(math.sqrt(x * x + y * y), 1e-9)
                if distance < nearest and (x != 0 or y != 0):  # A hidden prey has offset 0.
                    nearest = distance
                    actions[world, predator, 0] = x / distance
                    actions[world, predator, 1] = y / distance
