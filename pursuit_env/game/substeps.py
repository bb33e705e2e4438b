"""Substeps and swept capture tests, for rules under which one pymunk step would skip contacts."""

import math

import numpy as np

from _pursuit import pendulum
from _pursuit.kernels import compile_in_place, compile_inline
from pursuit_env.game import geometry
from pursuit_env.game.config import Config
from pursuit_env.game.motion import MAX_PENETRATION
from pursuit_env.game.physics import Tiles
from pursuit_env.game.rules import RADIUS, TOP_SPEED, KernelParams
from pursuit_env.game.state import BatchState

# Limits on a pair's travel ratio: its largest relative displacement over its contact distance.
# The single-step limits admit `fog`, the fastest named task, whose paths are frozen.
_SINGLE_STEP_AGENT_RATIO = 2.05
_SINGLE_STEP_PREY_PAIR_RATIO = 3.125
_SINGLE_STEP_OBSTACLE_RATIO = 2 / 3
_SUBSTEP_RATIO = 0.5
_TOLERANCE = 1e-9
# In an arena of ±1, with all energy above that of hanging at rest (-3) in the tip.
_TIP_TOP_SPEED = math.sqrt(2 * (pendulum.ENERGY + 3) * pendulum.GRAVITY * pendulum.ARM_LENGTH)


def count_substeps(config: Config) -> int:
    """Return the number of pymunk steps per environment step that `config` requires."""
    params = config.kernel_params
    radii, speeds = params.body_params[:, RADIUS], params.body_params[:, TOP_SPEED].copy()
    if config.pendulum_mode == "paper":
        slots = config.pendulum_slots
        speeds[slots] = np.maximum(speeds[slots], _TIP_TOP_SPEED * params.arena_size)
    displacements = np.minimum(speeds * params.time_step, math.sqrt(8) * params.arena_size)
    agent, other = np.triu_indices(params.n_agents, 1, len(radii))
    is_obstacle, is_prey = other >= params.n_agents, agent >= params.n_predators
    contact_distances = radii[other] + radii[agent] * (1 - MAX_PENETRATION * is_obstacle)
    ratios = (displacements[agent] + displacements[other]) / contact_distances - _TOLERANCE
    limits = np.where(is_prey, _SINGLE_STEP_PREY_PAIR_RATIO, _SINGLE_STEP_AGENT_RATIO)
    limits[is_obstacle] = _SINGLE_STEP_OBSTACLE_RATIO
    return 1 if (ratios <= limits).all() else math.ceil(ratios.max() / _SUBSTEP_RATIO)


@compile_in_place
def update_velocities(
    params: KernelParams, batch: BatchState, tiles: Tiles, remaining_count: int
) -> None:
    """Set `tiles.velocities` to the previous substep's, limited by top speeds and walls.

    `params.time_step` is the duration of one substep, and `remaining_count` includes the next one.
    """
    rate = 1 / (remaining_count * params.time_step)
    for tile in range(len(tiles.bodies)):
        world = tiles.first_world + tile
        for agent in range(params.n_agents):
            x, y = geometry.get_tile_position(tiles, tile, agent)
            if agent == batch.slots[world]:
                vx = (batch.poses[0, world] - x) * rate if batch.probe_collides else 0.0
                vy = (batch.poses[1, world] - y) * rate if batch.probe_collides else 0.0
            else:
                vx, vy = tiles.bodies[tile, agent, 2], tiles.bodies[tile, agent, 3]
                vx, vy = geometry.clip_norm(vx, vy, params.body_params[agent, TOP_SPEED])
                bound = geometry.get_bound(params, agent)
                vx = geometry.clip_to_walls(vx, x, bound, rate)
                vy = geometry.clip_to_walls(vy, y, bound, rate)
            tiles.velocities[tile, agent, 0], tiles.velocities[tile, agent, 1] = vx, vy


@compile_inline
def _compute_catch_interval(
    params: KernelParams, starts: np.ndarray, ends: np.ndarray, predator: int, prey: int
) -> tuple[float, float]:
    """Return the times, in substeps, at which `predator` enters and leaves the catch distance."""
    x, y = starts[predator, 0] - starts[prey, 0], starts[predator, 1] - starts[prey, 1]
    dx, dy = ends[predator, 0] - ends[prey, 0] - x, ends[predator, 1] - ends[prey, 1] - y
    a, half_b, c = dx * dx + dy * dy, x * dx + y * dy, x * x + y * y - params.catch_distance**2
    if a == 0 and c < 0:
        return -math.inf, math.inf
    if half_b * half_b <= a * c:
        return math.inf, -math.inf
    root = math.sqrt(half_b * half_b - a * c)
    return (-half_b - root) / a, (-half_b + root) / a


@compile_inline
def _mark_catches(
    params: KernelParams, batch: BatchState, world: int, ends: np.ndarray, prey: int
) -> None:
    """Mark each group of at least `params.catchers` predators that reach `prey` simultaneously.

    A group is tested whenever a predator enters the catch distance, or else at the substep's end.
    """
    starts, excluded = batch.bodies[world], -1 if batch.probe_collides else batch.slots[world]
    for candidate in range(params.n_predators):
        entry, departure = _compute_catch_interval(params, starts, ends, candidate, prey)
        time = entry if entry > 0 else 1.0
        if candidate == excluded or time > min(departure, 1.0):
            continue
        catcher_count = 0
        for is_marking_pass in (False, True):
            for predator in range(params.n_predators):
                entry, departure = _compute_catch_interval(params, starts, ends, predator, prey)
                if predator != excluded and entry <= time <= departure:
                    if not is_marking_pass:
                        catcher_count += 1
                    elif catcher_count >= params.catchers:
                        batch.catches[world, predator, prey - params.n_predators] = True


@compile_in_place
def detect_catches(
    params: KernelParams, batch: BatchState, tiles: Tiles, remaining_count: int, ends: np.ndarray
) -> None:
    """Add the latest substep's catches to `batch.catches`, and update the agents' positions.

    `remaining_count` includes that substep. `ends` is a work array of shape (n_agents, 2).
    """
    bodies = batch.bodies
    for tile in range(len(tiles.bodies)):
        world = tiles.first_world + tile
        for agent in range(params.n_agents):
            if agent == batch.slots[world]:
                for axis in range(2):
                    offset = batch.poses[axis, world] - bodies[world, agent, axis]
                    ends[agent, axis] = bodies[world, agent, axis] + offset / remaining_count
            else:
                x, y = geometry.get_tile_position(tiles, tile, agent)
                bound = geometry.get_bound(params, agent)
                ends[agent, 0] = geometry.clip_value(x, bound)
                ends[agent, 1] = geometry.clip_value(y, bound)
        for prey in range(params.n_predators, params.n_agents):
            _mark_catches(params, batch, world, ends, prey)
        for agent in range(params.n_agents):
            bodies[world, agent, 0], bodies[world, agent, 1] = ends[agent, 0], ends[agent, 1]
