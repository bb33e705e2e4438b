"""Many worlds tiled in one pymunk `Space`.

This is the only module that uses pymunk. It relies on the experimental `pymunk.batch` and, for
snapshots, on the private contact cache, so pymunk is pinned to the tested minor versions.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pymunk
import pymunk.batch

from pursuit_env.game.rules import RADIUS, KernelParams

_ELASTICITY = 0.5  # per shape; a collision uses the product, 0.25
_VELOCITY = pymunk.batch.BodyFields.VELOCITY
_STATE = pymunk.batch.BodyFields.POSITION | _VELOCITY

type Impulses = dict[tuple[int, int], float]  # by the indices of the two bodies in contact


class Tiles(NamedTuple):
    """The arrays that kernels share with a `Space`. Tile t holds world `first_world + t`."""

    first_world: int
    spacing: float  # Tile t is centred on ((t + 1/2) × spacing, spacing / 2).
    bodies: np.ndarray  # (n_tiles, n_bodies, 4): pymunk's x, y, vx, vy
    velocities: np.ndarray  # (n_tiles, n_bodies, 2): the input of the next pymunk step


class Space:
    """The pymunk bodies of the worlds from `start` up to `stop`.

    Walls are not shapes, which would double the cost of a step and let fast bodies penetrate them.
    `motion.apply_actions` limits each velocity so that its body stops at the wall.

    Attributes:
        inactive_bodies: Like `tiles.bodies`, but outside the arenas and free of contacts.
    """

    def __init__(self, params: KernelParams, start: int, stop: int) -> None:
        self.world_slice, self._time_step = slice(start, stop), params.time_step
        spacing, shape = 4 * params.arena_size, (stop - start, len(params.body_params))
        self.inactive_bodies = np.zeros((*shape, 4))
        self.inactive_bodies[..., 0] = spacing * (np.arange(shape[0])[:, None] + 0.5)
        self.inactive_bodies[..., 1] = spacing * (np.arange(shape[1]) + 1.5)
        self._space = _create_space(params, spacing, self.inactive_bodies[..., :2])
        self._shapes = list(self._space.shapes)
        self._shape_indices = {circle._shape: index for index, circle in enumerate(self._shapes)}
        self._output_buffer = pymunk.batch.Buffer()
        pymunk.batch.get_space_bodies(self._space, _STATE, self._output_buffer)
        # The buffer is always refilled to the same length, so it is never reallocated.
        bodies = np.frombuffer(self._output_buffer.float_buf()).reshape(*shape, 4)
        self.tiles = Tiles(start, spacing, bodies, np.zeros((*shape, 2)))
        self._velocity_buffer = _create_buffer(self.tiles.velocities)
        self._inactive_buffer = _create_buffer(self.inactive_bodies)
        self._state_buffer = _create_buffer(bodies)

    def __del__(self) -> None:
        """Free pymunk's space while `_shapes` still references its bodies.

        By default it releases them first, and a garbage collection that frees one while the space
        is being emptied aborts the process.
        """
        self._space = None  # type: ignore[assignment]

    def step(self) -> None:
        """Integrate `tiles.velocities`, resolve collisions and update `tiles.bodies`."""
        pymunk.batch.set_space_bodies(self._space, _VELOCITY, self._velocity_buffer)
        self._space.step(self._time_step)
        self._output_buffer.clear()
        pymunk.batch.get_space_bodies(self._space, _STATE, self._output_buffer)

    def reset(self, tile_mask: np.ndarray | None = None) -> None:
        """Restart the tiles in `tile_mask`, or all, from `tiles.bodies` exactly like a new space.

        This clears both parts of a contact's solver state: the overlap correction, and the impulse
        that warm-starts the next step.
        """
        if tile_mask is None:
            pymunk.batch.set_space_bodies(self._space, _STATE, self._inactive_buffer)
            self._space.step(self._time_step)
        elif tile_mask.any():
            for pair, contact in self._iter_contacts():
                if tile_mask[pair[0] // self.tiles.bodies.shape[1]]:
                    contact.jnAcc = 0.0
                    for index in pair:
                        pymunk.Body.update_position(self._shapes[index].body, 0.0)  # type: ignore[arg-type]
        self.sync_bodies()

    def sync_bodies(self) -> None:
        """Copy `tiles.bodies` to pymunk."""
        pymunk.batch.set_space_bodies(self._space, _STATE, self._state_buffer)

    def snapshot(self) -> tuple[np.ndarray, Impulses]:
        """Return a copy of `tiles.bodies`, and the impulses of their contacts."""
        impulses = {pair: contact.jnAcc for pair, contact in self._iter_contacts()}
        return self.tiles.bodies.copy(), impulses

    def restore(self, saved: tuple[np.ndarray, Impulses], reset_mask: np.ndarray) -> None:
        """Load the snapshot `saved`, in which the tiles in `reset_mask` had not taken a step."""
        bodies, impulses = saved
        self.tiles.bodies[...] = bodies
        self.reset()
        self.tiles.velocities[...] = 0
        self.step()  # A step at zero velocity recreates the same contacts and overlaps.
        for pair, contact in self._iter_contacts():
            contact.jnAcc = impulses.get(pair, 0.0)
        self.tiles.bodies[...] = bodies
        self.reset(reset_mask)

    def _iter_contacts(self) -> Iterator[tuple[tuple[int, int], Any]]:
        for arbiter in self._space._get_arbiters():
            first, second = sorted((self._shape_indices[arbiter.a], self._shape_indices[arbiter.b]))
            if arbiter.count:
                yield (first, second), arbiter.contacts[0]


def _create_buffer(array: np.ndarray) -> pymunk.batch.Buffer:
    buffer = pymunk.batch.Buffer()
    buffer.set_float_buf(array)
    return buffer


def _create_space(params: KernelParams, spacing: float, positions: np.ndarray) -> pymunk.Space:
    space = pymunk.Space()
    space.iterations = 4
    space.collision_slop = 1e-3  # The default is larger than an agent.
    space.collision_bias = 0.1 ** (1 / params.time_step)  # 10% of an overlap remains after a step.
    space.collision_persistence = 1
    n_worlds, n_bodies = positions.shape[:2]
    cell_size = spacing / (1 if n_bodies <= 5 else 3 if n_bodies <= 12 else 8)
    space.use_spatial_hash(cell_size, 2 * n_worlds * n_bodies)
    for world_positions in positions.tolist():
        for index, radius in enumerate(params.body_params[:, RADIUS].tolist()):
            body_type = pymunk.Body.DYNAMIC if index < params.n_agents else pymunk.Body.KINEMATIC
            body = pymunk.Body(1, math.inf, body_type)
            body.position = world_positions[index]
            shape = pymunk.Circle(body, radius)
            shape.elasticity = _ELASTICITY
            space.add(body, shape)
    return space
