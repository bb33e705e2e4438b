"""Geometric helpers that are inlined into the kernels."""

import math

import numpy as np

from _pursuit.kernels import compile_inline
from pursuit_env.game.physics import Tiles
from pursuit_env.game.rules import RADIUS, KernelParams


@compile_inline
def clip_value(value: float, limit: float) -> float:
    """Return `value` clipped to ±`limit`."""
    return min(max(value, -limit), limit)


@compile_inline
def clip_norm(x: float, y: float, max_norm: float) -> tuple[float, float]:
    """Return the vector (`x`, `y`), scaled down to `max_norm` if it is longer."""
    if x * x + y * y <= max_norm * max_norm:
        return x, y
    scale = max_norm / math.sqrt(x * x + y * y)
    return x * scale, y * scale


@compile_inline
def clip_to_walls(velocity: float, position: float, bound: float, rate: float) -> float:
    """Return `velocity` clipped so that `position` is within ±`bound` after 1 / `rate` seconds."""
    return min(max(velocity, (-bound - position) * rate), (bound - position) * rate)


@compile_inline
def get_bound(params: KernelParams, body: int) -> float:
    """Return the largest coordinate at which `body` is inside the walls."""
    return params.arena_size - params.body_params[body, RADIUS]


@compile_inline
def get_tile_position(tiles: Tiles, tile: int, body: int) -> tuple[float, float]:
    """Return the position of `body` relative to the centre of `tile`."""
    x, y = tiles.bodies[tile, body, 0], tiles.bodies[tile, body, 1]
    return x - (tile + 0.5) * tiles.spacing, y - 0.5 * tiles.spacing


@compile_inline
def is_within(bodies: np.ndarray, world: int, first: int, second: int, distance: float) -> bool:
    """Return whether the centres of the bodies `first` and `second` are closer than `distance`."""
    dx = bodies[world, first, 0] - bodies[world, second, 0]
    dy = bodies[world, first, 1] - bodies[world, second, 1]
    return dx * dx + dy * dy < distance * distance
