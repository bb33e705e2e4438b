"""The pendulum whose pivot follows its viewer, and the selection of its reach."""

from functools import partial

import numpy as np
import pytest
import supersuit
import vmas
from mpe2 import simple_spread_v4

from _pursuit.pendulum import ARM_LENGTH
from pursuit_env import Config
from pursuit_lab.evaluation.backends.protocol import POSITION
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.interventions.pendulum import LocalPendulum
from pursuit_lab.evaluation.metrics.score import collect_scores, select_reach
from pursuit_lab.evaluation.rollout import RolloutRunner

BOUNDS = np.array([[-1.0, -1.0], [1.0, 1.0]])
make_vmas_spread = partial(vmas.make_env, "simple_spread", 100, max_steps=25, clamp_actions=True)


class RecordingPendulum(LocalPendulum):
    """Stores the states that agent 1 is shown for agent 0 in world 0, and agent 1's positions."""

    def reset(self, env, episodes):
        super().reset(env, episodes)
        self.states, self.viewer_positions = [], []

    def get_overrides(self, timestep):
        overrides = super().get_overrides(timestep)
        self.states.append(overrides[1][POSITION][0, 0])
        self.viewer_positions.append(timestep.states[0, 1, 0])
        return overrides


def record_pendulum(frame_count, bounds):
    def make_env():
        env = simple_spread_v4.parallel_env(max_cycles=8 * frame_count)
        return supersuit.frame_skip_v0(env, frame_count) if frame_count > 1 else env

    runner = RolloutRunner.from_players(create_backend(make_env), "random", "random", 0)
    runner.collect_rollouts(1)  # The backend estimates `frame_count` from the motion.
    probe = RecordingPendulum(runner.env, bounds, 1 / 4, 0, per_agent=False)
    runner.collect_rollouts(1, intervention=probe)
    return probe


def create_runner(sensor_range, gain=1):
    """Return a team in VMAS's `simple_spread` that avoids teammates within `sensor_range`."""

    def avoid_teammates(observations):
        offsets = observations[..., 10:14].reshape(-1, 3, 2, 2)
        is_in_range = np.linalg.norm(offsets, axis=-1, keepdims=True) < sensor_range
        repulsion = gain * (offsets * is_in_range).sum(axis=2)
        return (observations[..., 4:6] - observations[..., 2:4] - repulsion).clip(-1, 1)

    env = create_backend(make_vmas_spread)
    return RolloutRunner.from_players(env, avoid_teammates, "random", 0)


def test_the_offset_from_the_viewer_is_the_scaled_tip():
    probe = record_pendulum(1, 10 * BOUNDS)  # Nothing is reflected at these bounds.
    offsets = np.array(probe.states)[:, 0] - probe.viewer_positions
    tips = next(probe.get_probes())[0][2]
    assert offsets == pytest.approx(tips[:-1] / 4)


@pytest.mark.parametrize("frame_count", [1, 3])
def test_the_velocity_leads_to_the_next_position(frame_count):
    positions, velocities = np.swapaxes(record_pendulum(frame_count, BOUNDS).states, 0, 1)
    assert np.diff(positions, axis=0) == pytest.approx(frame_count * velocities[:-1], abs=1e-12)


@pytest.mark.parametrize("position, pivot", [(1, 1), (5, 1), (np.nan, 0)])
def test_a_viewer_in_a_corner_outside_or_absent_gets_a_pendulum_inside(position, pivot):
    env, worlds = create_backend(make_vmas_spread), range(100)
    timestep = env.reset(0, worlds)
    timestep.channels[POSITION][:, :, 0] = position
    (probe := LocalPendulum(env, BOUNDS, 1 / 4, 0, per_agent=True)).reset(env, worlds)
    positions = probe.get_overrides(timestep)[1][POSITION][::3, 0, 0]
    distances = np.linalg.norm(positions - pivot, axis=1)
    assert (np.abs(positions) <= 1).all()
    assert ((distances > 0) & (distances <= 2 * ARM_LENGTH / 4)).all()


@pytest.mark.parametrize(
    "sensor_range, expected", [(np.inf, None), (0.25, 1 / 4), (0.06, 1 / 16), (0, None)]
)
def test_the_reach_matches_the_range_of_the_response(sensor_range, expected):
    assert select_reach(create_runner(sensor_range), BOUNDS) == expected


def test_our_own_game_keeps_its_pendulum():
    runner = RolloutRunner.from_config(Config.of("pursuit-collab-v0"), "spring")
    assert select_reach(runner, BOUNDS) is None


@pytest.mark.parametrize("per_agent", [False, True])
@pytest.mark.parametrize("sensor_range", [0.25, 0])
def test_only_a_team_with_a_short_range_response_scores(sensor_range, per_agent):
    runner = create_runner(sensor_range, gain=5)
    results = collect_scores(runner, 1, per_agent=per_agent, bounds=BOUNDS, reach=1 / 4)
    for result in results:
        assert result.valid
        assert result.score > 0.3 if sensor_range else abs(result.score) < 0.15
