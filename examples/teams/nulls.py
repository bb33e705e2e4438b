"""Teams that respond to information that cannot help, and so must not be `collaborative`."""

import functools
from typing import Any

import numpy as np

from pursuit_env import wrap_recurrent
from teams import jaxmarl_reference, mpe2_speaker_listener, separate_copies
from teams.common import Task, compute_force, encode_continuous_move

TIME_STEP = 0.1  # of MPE
FIRST_TEAMMATES = [1, 0, 0]  # in `simple_spread`, the agent whose offset each one observes first


def send_noise(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(3, size=len(observations))


def exchange_noise(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Follow the teammate's symbol, and send a new random one at every step."""
    return exchange_constant_noise(observations, None, rng)[0]


def exchange_constant_noise(
    observations: np.ndarray, symbols: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Follow the teammate's symbol, and send one random symbol throughout the episode."""
    symbols = send_noise(observations, rng) if symbols is None else symbols
    offsets = jaxmarl_reference.find_named_landmark(observations)
    return jaxmarl_reference.encode_action(observations, offsets, symbols), symbols


def navigate_by_odometry(observations: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
    """Move each agent of `simple_spread` to its own landmark, with a teammate as the origin.

    This central controller takes an agent's displacement to be the teammate's, less the change in
    the teammate's offset. So no path depends on what a teammate does.
    """
    velocities, offsets = observations[..., :2], observations[..., 10:12]
    if state is None:
        goals = observations[..., 4:10].reshape(-1, 3, 3, 2)[:, range(3), range(3)]
    else:
        goals, last_velocities, last_offsets = state
        goals = goals - TIME_STEP * last_velocities[:, FIRST_TEAMMATES] + offsets - last_offsets
    actions = encode_continuous_move(compute_force(goals, velocities))
    return actions, (goals, velocities.copy(), offsets.copy())


def react_to_teammate(gain: float, observations: np.ndarray) -> np.ndarray:
    """Move to the landmark, displaced by `gain` times the offset of the agent in the other copy."""
    offsets = observations[:, separate_copies.LANDMARK]
    offsets = offsets + gain * observations[:, separate_copies.TEAMMATE]
    return encode_continuous_move(compute_force(offsets, observations[:, separate_copies.VELOCITY]))


def build_reacting_team(gain: float) -> dict[str, Any]:
    return dict.fromkeys(separate_copies.AGENTS, functools.partial(react_to_teammate, gain))


def make_mpe2_spread() -> Any:
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env(continuous_actions=True)


def make_jaxmarl_spread() -> Any:
    import jaxmarl

    return jaxmarl.make("MPE_simple_spread_v3", action_type="Continuous")


_REFERENCE = jaxmarl_reference.TASK._replace(pair_count=200)
_JAXMARL_SPREAD = Task("`MPE_simple_spread_v3`", make_jaxmarl_spread, 100)
_JAXMARL_COPIES = Task(
    "two copies of `MPE_simple_v3`",
    separate_copies.make_jaxmarl_copies,
    200,
    channels=separate_copies.CHANNELS,
)
_MPE2_COPIES = Task(
    "two copies of `simple_v3`", separate_copies.Mpe2Copies, 40, channels=separate_copies.CHANNELS
)
TEAMS: dict[str, tuple[Task, Any]] = {
    "noise at every step, MPE2": (
        mpe2_speaker_listener.TASK._replace(pair_count=40),
        mpe2_speaker_listener.COORDINATED | {"speaker_0": send_noise},
    ),
    "noise at every step, JaxMARL": (
        _REFERENCE,
        dict.fromkeys(jaxmarl_reference.COORDINATED, exchange_noise),
    ),
    "noise per episode, JaxMARL": (
        _REFERENCE,
        dict.fromkeys(jaxmarl_reference.COORDINATED, wrap_recurrent(exchange_constant_noise)),
    ),
    "origin, MPE2": (
        Task("`simple_spread_v4`, first 10 steps", make_mpe2_spread, 20, max_cycles=10),
        wrap_recurrent(navigate_by_odometry),
    ),
    "origin, JaxMARL": (_JAXMARL_SPREAD, wrap_recurrent(navigate_by_odometry)),
    "separate copy, attraction, MPE2": (_MPE2_COPIES, build_reacting_team(0.3)),
    "separate copy, attraction, JaxMARL": (_JAXMARL_COPIES, build_reacting_team(0.3)),
    "separate copy, repulsion, JaxMARL": (_JAXMARL_COPIES, build_reacting_team(-0.3)),
}
