"""The scripted prey, which needs no weights and so supports any rules."""

import math

import numpy as np

from _pursuit.kernels import compile_kernel
from pursuit_env.game.observations import OBSTACLES, POSITION, VELOCITY, get_offset_index
from pursuit_env.game.rules import RADIUS, KernelParams
from pursuit_env.policies.policy import Policy

_HEADINGS = np.array([[math.cos(angle), math.sin(angle)] for angle in np.arange(16) * math.pi / 8])
# A heading is evaluated this far ahead (m), plus the drift at the current velocity in this time (s).
_LOOKAHEAD, _COAST_TIME = 0.3, 0.15
_WALL_COST, _OBSTACLE_COST = 0.35, 0.2  # relative to a predator's cost


class Evader(Policy):
    """Scripted prey: accelerates fully towards the safest nearby point."""

    side = "prey"

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Select the lowest-cost heading out of 16."""
        return _select_headings(self.config.kernel_params, observations)


@compile_kernel
def _select_headings(params: KernelParams, observations: np.ndarray) -> np.ndarray:
    """A heading's cost is the sum of inverse distances to predators, walls and obstacles."""
    n_predators, n_obstacles = params.n_predators, len(params.body_params) - params.n_agents
    actions = np.empty((len(observations), observations.shape[1], 2), np.float32)
    xs, ys, costs = np.empty((3, len(_HEADINGS)))
    for world in range(len(observations)):
        for prey in range(observations.shape[1]):
            row = observations[world, prey]
            for i in range(len(xs)):
                xs[i] = _LOOKAHEAD * _HEADINGS[i, 0] + _COAST_TIME * row[VELOCITY]
                ys[i] = _LOOKAHEAD * _HEADINGS[i, 1] + _COAST_TIME * row[VELOCITY + 1]
                gap_x = max(params.arena_size + 0.1 - abs(row[POSITION] + xs[i]), 0.02)
                gap_y = max(params.arena_size + 0.1 - abs(row[POSITION + 1] + ys[i]), 0.02)
                costs[i] = _WALL_COST / gap_x + _WALL_COST / gap_y
            for body in range(n_obstacles + n_predators):
                if body < n_obstacles:
                    column = OBSTACLES + 2 * body
                    weight, radius = _OBSTACLE_COST, params.body_params[-1, RADIUS]
                else:
                    column = get_offset_index(n_obstacles, n_predators + prey, body - n_obstacles)
                    weight, radius = 1.0, 0.0
                x, y = row[column], row[column + 1]
                for i in range(len(xs) if x != 0 or y != 0 else 0):  # A hidden body has offset 0.
                    distance = math.sqrt((x - xs[i]) ** 2 + (y - ys[i]) ** 2)
                    costs[i] += weight / max(distance - radius, 0.02)
            best = 0
            for i in range(len(xs)):
                best = i if costs[i] < costs[best] else best
            actions[world, prey, 0] = _HEADINGS[best, 0]
            actions[world, prey, 1] = _HEADINGS[best, 1]
    return actions
