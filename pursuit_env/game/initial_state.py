"""Initial states of bodies: sampled without overlaps, set by `reset` options, or respawned."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit.checks import check_choice
from _pursuit.kernels import compile_in_place, compile_inline, compile_kernel
from _pursuit.streams import STRIDE, sample_uniform
from pursuit_env.game.geometry import get_bound, is_within
from pursuit_env.game.physics import Tiles
from pursuit_env.game.rules import RADIUS, TOP_SPEED, KernelParams, Rules
from pursuit_env.game.state import BatchState

_MAX_ATTEMPTS = 2_000  # per body, before sampling restarts with the first body
_MAX_RESTARTS = 2_000


def parse_initial_state(rules: Rules, n_worlds: int, options: Mapping[str, Any]) -> np.ndarray:
    """Validate `positions` and `velocities` in `options`.

    Returns:
        x, y, vx and vy, shape (n_worlds, n_bodies, 4); NaN where `options` sets no value.
    """
    bodies = np.full((n_worlds, len(rules.bodies), 4), np.nan)
    positions, velocities = bodies[..., :2], bodies[..., 2:]
    body_params, n_agents = rules.kernel_params.body_params, len(rules.agents)
    for option, output in (("positions", positions), ("velocities", velocities)):
        values = options.get(option, {})
        if not isinstance(values, Mapping):
            values = np.asarray(values, float)
            if values.ndim < 2 or values.shape[-2] not in (n_agents, len(rules.bodies)):
                raise ValueError(
                    f"{option} must be a dict by name, or an array (..., {n_agents}, 2) "
                    f"in the agents' order, got shape {values.shape}."
                )
            values = dict(zip(rules.bodies, np.moveaxis(values, -2, 0)))
        for name, value in values.items():
            check_choice(f"body in {option}", name, rules.bodies)
            value, body = np.asarray(value, float), rules.bodies.index(name)
            if value.shape not in ((2,), (n_worlds, 2)):
                raise ValueError(f"{option}: {name} takes (x, y), or one per world, got {value}.")
            if option == "positions":
                magnitude, limit = np.abs(value), rules.arena_size - body_params[body, RADIUS]
            else:
                magnitude, limit = np.linalg.norm(value, axis=-1), body_params[body, TOP_SPEED]
            if not (magnitude <= limit + 1e-6).all():
                raise ValueError(f"{option}: {name} must be within ±{limit:g}, got {value}.")
            output[:, body] = value
    for obstacle in range(n_agents, len(rules.bodies)):
        distances = np.linalg.norm(positions[:, :obstacle] - positions[:, obstacle, None], axis=2)
        for body in np.nonzero(distances < body_params[obstacle, RADIUS])[1][:1]:
            raise ValueError(f"positions: {rules.bodies[body]} is inside {rules.bodies[obstacle]}.")
    velocities[~np.isnan(positions) & np.isnan(velocities)] = 0  # A positioned body starts at rest.
    return bodies


@compile_kernel
def sample_bodies(params: KernelParams, keys: np.ndarray, bodies: np.ndarray) -> bool:
    """Replace the NaNs in `bodies`, with one of `keys` per world. Return whether that succeeded.

    Positions are rejection-sampled to avoid overlaps. Speeds are at most half the top speed.
    """
    radii, n_bodies = params.body_params[:, RADIUS], len(params.body_params)
    is_fixed = np.empty((n_bodies, 2), np.bool_)  # position, velocity
    for world in range(len(bodies)):
        for body in range(n_bodies):
            for part in range(2):
                is_fixed[body, part] = not math.isnan(bodies[world, body, 2 * part])
        key, counter, attempt_count, restart_count = keys[world], 0, 0, 0
        body = n_bodies - 1  # Obstacles are sampled first, because they are the largest.
        while body >= 0:
            bound = get_bound(params, body)
            speed = params.body_params[body, TOP_SPEED] / math.sqrt(8)
            for axis in range(2):
                if not is_fixed[body, 0]:
                    bodies[world, body, axis] = bound * sample_uniform(key, counter)
                if not is_fixed[body, 1]:
                    bodies[world, body, 2 + axis] = speed * sample_uniform(key, counter + 1)
                counter += 2
            overlaps = False
            for other in range(0 if is_fixed[body, 0] else n_bodies):
                if other > body or is_fixed[other, 0]:
                    overlaps |= is_within(bodies, world, body, other, radii[body] + radii[other])
            body, attempt_count = (body, attempt_count + 1) if overlaps else (body - 1, 0)
            if attempt_count == _MAX_ATTEMPTS:
                body, attempt_count, restart_count = n_bodies - 1, 0, restart_count + 1
                if restart_count == _MAX_RESTARTS:
                    return False
    return True


@compile_in_place
def copy_to_tiles(batch: BatchState, tiles: Tiles, inactive: np.ndarray, mask: np.ndarray) -> None:
    """Copy the bodies of the worlds in `mask` to `tiles`; an isolated probe's from `inactive`."""
    for tile in range(len(tiles.bodies)):
        world = tiles.first_world + tile
        for body in range(tiles.bodies.shape[1] if mask[world] else 0):
            is_inactive = body == batch.slots[world] and not batch.probe_collides
            for column in range(4):
                if body == batch.slots[world]:
                    batch.bodies[world, body, column] = batch.poses[column, world]
                origin = tile + 0.5 if column == 0 else 0.5 if column == 1 else 0.0
                value = batch.bodies[world, body, column] + origin * tiles.spacing
                value = inactive[tile, body, column] if is_inactive else value
                tiles.bodies[tile, body, column] = value


@compile_inline
def _is_caught(params: KernelParams, batch: BatchState, world: int, prey: int) -> bool:
    is_caught = False
    for predator in range(params.n_predators):
        is_caught |= batch.catches[world, predator, prey - params.n_predators]
    return is_caught


@compile_in_place
def respawn_prey(params: KernelParams, batch: BatchState, tiles: Tiles, keys: np.ndarray) -> None:
    """Move each caught prey to a free position outside the predators' catch distance, at rest.

    An isolated pendulum is ignored, because the dynamics must not depend on it. `tiles` is updated
    only in the next step, by `sync_respawned`, so that a snapshot still finds the contacts.
    """
    bodies, radii = batch.bodies, params.body_params[:, RADIUS]
    for world in range(tiles.first_world, tiles.first_world + len(tiles.bodies)):
        key, counter = ~keys[world] * STRIDE, batch.steps[world] << 32
        ignored = -1 if batch.probe_collides else batch.slots[world]
        for prey in range(params.n_predators, params.n_agents):
            bound = get_bound(params, prey)
            for _ in range(_MAX_ATTEMPTS if _is_caught(params, batch, world, prey) else 0):
                for axis in range(2):
                    bodies[world, prey, axis] = bound * sample_uniform(key, counter + axis)
                    bodies[world, prey, 2 + axis] = 0
                counter, overlaps = counter + 2, False
                for other in range(len(radii)):
                    is_predator = other < params.n_predators
                    distance = params.catch_distance if is_predator else radii[other] + radii[prey]
                    if other != prey and other != ignored:
                        overlaps |= is_within(bodies, world, other, prey, distance)
                if not overlaps:
                    break


@compile_in_place
def sync_respawned(params: KernelParams, batch: BatchState, tiles: Tiles) -> bool:
    """Copy the positions that `respawn_prey` set to `tiles`. Return whether there were any."""
    has_moved = False
    for tile in range(len(tiles.bodies)):
        world, centre_x = tiles.first_world + tile, (tile + 0.5) * tiles.spacing
        for prey in range(params.n_predators, params.n_agents):
            if _is_caught(params, batch, world, prey):
                tiles.bodies[tile, prey, 0] = batch.bodies[world, prey, 0] + centre_x
                tiles.bodies[tile, prey, 1] = batch.bodies[world, prey, 1] + 0.5 * tiles.spacing
                has_moved = True
    return has_moved
