"""The kernels around pymunk's step: actions and walls before it, captures and rewards after it."""

import math

import numpy as np

from _pursuit.kernels import compile_in_place, compile_inline
from pursuit_env.game import geometry
from pursuit_env.game.physics import Tiles
from pursuit_env.game.rules import ACCELERATION, DISCRETE_MOVES, RADIUS, TOP_SPEED, KernelParams
from pursuit_env.game.state import BatchState

MAX_PENETRATION = 0.2  # of a body into an obstacle, as a fraction of the body's radius
_PROJECTION_ITERATIONS = 16
_TERMINATED = 2**62  # exceeds every step count


@compile_in_place
def has_valid_actions(actions: np.ndarray) -> bool:
    """Return whether a `BatchState.actions` array is finite and, if discrete, in range."""
    is_valid = True
    for value in actions.flat:
        is_valid &= math.isfinite(value)
    if actions.shape[2] == 1:
        for value in actions.flat:
            is_valid &= (value >= 0) & (value < len(DISCRETE_MOVES)) & (value == np.floor(value))
    return is_valid


@compile_in_place
def apply_actions(params: KernelParams, batch: BatchState, tiles: Tiles) -> None:
    """Set `tiles.velocities` from `batch.actions`. A colliding probe moves to its next pose."""
    bodies, actions, poses, dt = batch.bodies, batch.actions, batch.poses, params.time_step
    for tile in range(len(tiles.bodies)):
        world = np.uint64(tiles.first_world + tile)
        for agent in range(params.n_agents):
            x, y = geometry.get_tile_position(tiles, tile, agent)
            if agent == batch.slots[world]:
                vx = (poses[0, world] - x) / dt if batch.probe_collides else 0.0
                vy = (poses[1, world] - y) / dt if batch.probe_collides else 0.0
            else:
                if actions.shape[2] == 1:
                    move = int(actions[world, agent, 0])
                    action_x, action_y = DISCRETE_MOVES[move, 0], DISCRETE_MOVES[move, 1]
                else:
                    action_x, action_y = actions[world, agent, 0], actions[world, agent, 1]
                ax = geometry.clip_value(np.float64(action_x), 1.0)
                ay = geometry.clip_value(np.float64(action_y), 1.0)
                ax, ay = geometry.clip_norm(ax, ay, 1.0)
                delta_v = params.body_params[agent, ACCELERATION] * dt
                vx = params.velocity_kept * bodies[world, agent, 2] + delta_v * ax
                vy = params.velocity_kept * bodies[world, agent, 3] + delta_v * ay
                vx, vy = geometry.clip_norm(vx, vy, params.body_params[agent, TOP_SPEED])
                vx = geometry.clip_to_walls(vx, x, geometry.get_bound(params, agent), 1 / dt)
                vy = geometry.clip_to_walls(vy, y, geometry.get_bound(params, agent), 1 / dt)
            tiles.velocities[tile, agent, 0], tiles.velocities[tile, agent, 1] = vx, vy


@compile_in_place
def limit_penetration(params: KernelParams, batch: BatchState, tiles: Tiles) -> None:
    """Adjust `tiles.velocities` so that no agent enters an obstacle beyond `MAX_PENETRATION`.

    Actions outweigh pymunk's overlap correction, and would jam an agent between two obstacles.
    """
    radii, velocities, dt = params.body_params[:, RADIUS], tiles.velocities, params.time_step
    for tile in range(len(tiles.bodies)):
        world, centre_x = tiles.first_world + tile, (tile + 0.5) * tiles.spacing
        for agent in range(params.n_agents):
            x = tiles.bodies[tile, agent, 0] + velocities[tile, agent, 0] * dt - centre_x
            y = tiles.bodies[tile, agent, 1] + velocities[tile, agent, 1] * dt - 0.5 * tiles.spacing
            new_x, new_y, bound = x, y, geometry.get_bound(params, agent)
            for _ in range(0 if agent == batch.slots[world] else _PROJECTION_ITERATIONS):
                has_converged = True
                for obstacle in range(np.uint64(params.n_agents), np.uint64(len(radii))):
                    dx = new_x - batch.bodies[world, obstacle, 0]
                    dy = new_y - batch.bodies[world, obstacle, 1]
                    min_distance = radii[obstacle] + (1 - MAX_PENETRATION) * radii[agent]
                    if 0 < dx * dx + dy * dy < min_distance * min_distance:
                        correction = min_distance / math.sqrt(dx * dx + dy * dy) - 1
                        new_x = geometry.clip_value(new_x + correction * dx, bound)
                        new_y = geometry.clip_value(new_y + correction * dy, bound)
                        has_converged = False
                if has_converged:
                    break
            velocities[tile, agent, 0] += (new_x - x) / dt
            velocities[tile, agent, 1] += (new_y - y) / dt


@compile_in_place
def finish_step(
    params: KernelParams, batch: BatchState, tiles: Tiles, rewards: np.ndarray, is_swept: bool
) -> int:
    """Update `batch` from `tiles`, and fill `rewards`, shape (n_worlds, n_agents).

    If `is_swept`, the substeps have already filled `batch.catches`.

    Returns:
        The largest step count, or a value above any step count if a capture terminated an episode.
    """
    bodies, max_steps = batch.bodies, 0
    for tile in range(len(tiles.bodies)):
        world = np.uint64(tiles.first_world + tile)
        for agent in range(params.n_agents):
            if agent == batch.slots[world]:
                for column in range(4):
                    bodies[world, agent, column] = batch.poses[column, world]
                continue
            x, y = geometry.get_tile_position(tiles, tile, agent)
            bound = geometry.get_bound(params, agent)  # A collision can push a body past a wall.
            bodies[world, agent, 0] = geometry.clip_value(x, bound)
            bodies[world, agent, 1] = geometry.clip_value(y, bound)
            vx, vy = tiles.bodies[tile, agent, 2], tiles.bodies[tile, agent, 3]
            vx, vy = geometry.clip_norm(vx, vy, params.body_params[agent, TOP_SPEED])
            bodies[world, agent, 2], bodies[world, agent, 3] = vx, vy
        batch.steps[world] += 1
        has_capture = _resolve_captures(params, batch, world, rewards, is_swept)
        is_terminated = has_capture & params.capture_terminates
        max_steps = max(max_steps, _TERMINATED if is_terminated else batch.steps[world])
    return max_steps


@compile_inline
def _resolve_captures(
    params: KernelParams, batch: BatchState, world: int, rewards: np.ndarray, is_swept: bool
) -> bool:
    """Update the catches, captures and rewards of `world`. Return whether a prey was caught."""
    bodies, catches, catch_count = batch.bodies, batch.catches, 0
    for predator in range(params.n_predators):
        rewards[world, predator] = 0
    for index in range(catches.shape[2]):
        prey, catcher_count = np.uint64(params.n_predators + index), 0
        for predator in range(params.n_predators):
            is_catch = geometry.is_within(bodies, world, predator, prey, params.catch_distance)
            is_catch &= batch.probe_collides | (predator != batch.slots[world])
            is_catch = catches[world, predator, index] if is_swept else is_catch
            catches[world, predator, index] = is_catch
            catcher_count += is_catch
        catcher_count *= catcher_count >= params.catchers
        for predator in range(params.n_predators):
            catches[world, predator, index] &= catcher_count > 0
            multiplier = catcher_count if params.shared_reward else catches[world, predator, index]
            rewards[world, predator] += params.contact_reward * multiplier
        rewards[world, prey] = params.contact_reward * -catcher_count
        batch.captures[world] += catcher_count > 0
        catch_count += catcher_count
    return catch_count > 0
