"""The observation layout and space, and the kernels that compute observations."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from _pursuit.kernels import compile_in_place, compile_inline
from _pursuit.protocols import NO_AGENT
from pursuit_env.game.rules import TOP_SPEED, KernelParams, Rules
from pursuit_env.game.state import BatchState

VELOCITY, POSITION, OBSTACLES = 0, 2, 4  # start indices in an observation


class Layout(NamedTuple):
    """The parts of an observation, as slices of its last axis. Most consist of (x, y) pairs.

    >>> Layout.of().prey
    slice(8, 10, None)
    """

    velocity: slice  # the observer's velocity
    position: slice  # the observer's position
    obstacles: slice  # the obstacles' offsets from the observer
    predators: slice  # the predators' offsets, excluding the observer
    prey: slice  # the prey's offsets, excluding the observer
    prey_velocities: slice
    hidden: slice  # with a `sight_radius`: one flag per offset, in order; 1 if it is masked
    size: int

    @classmethod
    def of(cls, rules: Rules | None = None, side: str = "predator") -> Layout:
        """Return the layout for the agents of `side` under `rules`, by default `Rules()`."""
        rules = rules or Rules()
        is_predator = rules.side(side).start == 0
        other_counts = rules.n_predators - is_predator, rules.n_prey - (not is_predator)
        pair_counts = 1, 1, rules.n_obstacles, *other_counts, rules.n_prey
        flag_count = (len(rules.bodies) - 1) * (rules.sight_radius is not None)
        edges = np.cumsum([0, *(2 * count for count in pair_counts), flag_count]).tolist()
        return cls(*map(slice, edges, edges[1:]), edges[-1])  # type: ignore[call-arg, arg-type]


def make_observation_space(rules: Rules) -> Box:
    """Return the observation space of one agent under `rules`. All agents have the same."""
    layout = Layout.of(rules)
    max_speed = max(rules.kernel_params.body_params[:, TOP_SPEED].max(), rules.arena_size)
    high = np.full(layout.size, 2 * rules.arena_size, np.float32)
    high[layout.position] = rules.arena_size
    high[layout.velocity] = high[layout.prey_velocities] = max_speed
    high[layout.hidden], low = 1, -high
    low[layout.hidden] = 0
    return Box(low, high)


@compile_inline
def get_offset_index(n_obstacles: int, viewer: int, other: int) -> int:
    """Return the start index of the offset of agent `other` in the observation of `viewer`."""
    return OBSTACLES + 2 * (n_obstacles + other - (other > viewer))


@compile_inline
def _write_pair(row: np.ndarray, index: np.uint64, x: float, y: float) -> np.uint64:
    """Return the index after the pair. Unsigned indices need no wraparound check."""
    row[index], row[index + np.uint64(1)] = x, y
    return index + np.uint64(2)


@compile_in_place
def fill_observations(
    n_predators: int, batch: BatchState, observations: np.ndarray, start: int, stop: int
) -> None:
    """Fill `observations`, shape (n_worlds, n_agents, n_obs), for worlds `start` up to `stop`.

    Agents that must not observe an isolated pendulum observe the decoy instead.
    """
    bodies, poses, n_agents = batch.bodies, batch.poses, observations.shape[1]
    for world in range(np.uint64(start), np.uint64(stop)):
        slot = NO_AGENT if batch.probe_collides else batch.slots[world]
        for agent in range(n_agents):
            if slot != NO_AGENT:
                viewer = batch.viewers[world]
                is_viewer = agent < n_predators if viewer == NO_AGENT else agent == viewer
                pose_index = np.int64(world) + (0 if is_viewer else len(bodies))
                for column in range(4):
                    bodies[world, slot, column] = poses[column, pose_index]
            row, x, y = observations[world, agent], bodies[world, agent, 0], bodies[world, agent, 1]
            row[VELOCITY], row[VELOCITY + 1] = bodies[world, agent, 2], bodies[world, agent, 3]
            index = _write_pair(row, np.uint64(POSITION), x, y)
            for body in range(np.uint64(n_agents), np.uint64(bodies.shape[1])):
                dx, dy = bodies[world, body, 0] - x, bodies[world, body, 1] - y
                index = _write_pair(row, index, dx, dy)
            for other in range(n_agents):
                if other != agent:
                    dx, dy = bodies[world, other, 0] - x, bodies[world, other, 1] - y
                    index = _write_pair(row, index, dx, dy)
            for prey in range(np.uint64(n_predators), np.uint64(n_agents)):
                index = _write_pair(row, index, bodies[world, prey, 2], bodies[world, prey, 3])
        if slot != NO_AGENT:
            for column in range(4):
                bodies[world, slot, column] = poses[column, world]


@compile_in_place
def mask_observations(
    params: KernelParams, sight_radius: float, see_teammates: bool, observations: np.ndarray
) -> None:
    """Zero the offsets and velocities of hidden bodies in `observations`, and set any flags."""
    n_bodies, n_agents, n_predators = len(params.body_params), params.n_agents, params.n_predators
    n_obstacles, velocities_start = n_bodies - n_agents, OBSTACLES + 2 * (n_bodies - 1)
    flags_start = velocities_start + 2 * (n_agents - n_predators)
    for world in range(len(observations)):
        for agent in range(n_agents):
            row = observations[world, agent]
            for offset in range(n_bodies - 1):
                other = offset - n_obstacles  # negative for an obstacle
                other += other >= agent
                index = np.uint64(OBSTACLES + 2 * offset)
                x, y = row[index], row[index + np.uint64(1)]
                is_teammate = (agent < n_predators) & (other >= 0) & (other < n_predators)
                is_hidden = x * x + y * y > sight_radius * sight_radius
                is_hidden |= is_teammate & (not see_teammates)
                _write_pair(row, index, 0 if is_hidden else x, 0 if is_hidden else y)
                if other >= n_predators and is_hidden:
                    _write_pair(row, np.uint64(velocities_start + 2 * (other - n_predators)), 0, 0)
                if flags_start < len(row):
                    row[np.uint64(flags_start + offset)] = is_hidden
