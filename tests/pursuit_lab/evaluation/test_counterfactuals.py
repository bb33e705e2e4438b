"""Counterfactuals from a simulator's state measure information, not confusion."""

import functools

import gymnasium
import numpy as np
import pytest
import vmas
from mpe2 import collect_treasure_v1, simple_spread_v4, simple_world_comm_v3
from pettingzoo.utils import wrappers

import pursuit_lab
from collab_wrappers import PendulumProbe
from collab_wrappers.simulators.grid import snap_to_cells
from pursuit_env import per_agent, wrap_recurrent
from pursuit_lab.evaluation.backends.protocol import POSITION
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.rollout import RolloutRunner

SMALL = {"metrics": ["strength", "benefit"], "benefit_episodes": 20, "baselines": False}
make_spread = functools.partial(simple_spread_v4.parallel_env, N=2, max_cycles=6)


def create_random_runner(make_env, **options):
    return RolloutRunner.from_players(create_backend(make_env, **options), "random", "random", 0)


def move_along(offsets):
    return 1 + (offsets > 0)


@pytest.mark.slow
def test_teammate_as_an_origin_has_no_benefit():
    def integrate_offsets(observations, state):
        """Each agent finds its landmark by odometry, from its teammate's offset and velocity."""
        offsets, velocities = observations[..., 8], observations[:, ::-1, 0]
        target = observations[:, [0, 1], [4, 6]]
        if state is not None:
            target = state[0] - 0.1 * state[2] + offsets - state[1]
        return move_along(target), (target, offsets, velocities)

    result = pursuit_lab.evaluate(wrap_recurrent(integrate_offsets), env=make_spread, **SMALL)
    assert (result.verdict, result.benefit.mean) == ("independent", 0)


@pytest.mark.slow
def test_empty_reset_changes_nothing_and_fixed_starts_get_pauses():
    def follow_teammate(observations):
        teammates = observations[..., :1] - observations[..., 4:5]
        return np.sign(np.sin(500 * teammates)) * [0.5, 0]

    class WithReset:
        __call__ = staticmethod(follow_teammate)

        def reset(self, mask):
            pass

    make_env = functools.partial(vmas.make_env, "give_way", 20, max_steps=8, observe_rel_pos=True)
    first, second = (
        pursuit_lab.evaluate(team, env=make_env, **SMALL).measurement
        for team in (follow_teammate, WithReset())
    )
    assert (first.benefits, first.strength) == (second.benefits, second.strength)
    assert "random pauses" in first.benefits.method and abs(first.benefit.mean) > 1e-4


@pytest.mark.parametrize("frame_count", [1, 3])
def test_recorded_velocities_are_the_true_ones(frame_count):
    runner = create_random_runner(lambda: wrappers.FrameSkipParallelV1(make_spread(), frame_count))
    *_, timestep = runner.iterate_steps(range(20), 1)
    assert timestep.channels[POSITION][:, :, 1] / 0.1 == pytest.approx(
        timestep.observations[..., :2]
    )
    own_states = {POSITION: timestep.channels[POSITION]}
    assert runner.env.observe([own_states] * 2) == pytest.approx(timestep.observations)


@pytest.mark.parametrize(
    "name, options", [("wind_flocking", {}), ("road_traffic", {"n_agents": 3})]
)
def test_vmas_episode_does_not_depend_on_the_last(name, options):
    runner = create_random_runner(functools.partial(vmas.make_env, name, 2, **options))
    first, second = (runner.collect_rollouts(4, 3).returns.tolist() for _ in range(2))
    assert first == second


def test_parked_objects_have_no_position():
    runner = create_random_runner(collect_treasure_v1.parallel_env)
    states = np.array([step.states for step in runner.iterate_steps(range(20), 4)])
    assert np.isnan(states).any() and np.nanmin(states) > -5


def make_indicated_probe():
    env = make_spread()
    return wrappers.AgentIndicatorParallelV1(PendulumProbe(env, team=env.possible_agents))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"env": make_indicated_probe},
        {"env": make_spread, "wrapper": lambda env: wrappers.FrameStackV3(env, 3)},
        {"env": lambda: wrappers.FrameStackV3(simple_spread_v4.env(N=2, max_cycles=6), 3)},
    ],
)
def test_wrapped_observations(options):
    """Entry 4 is a landmark's offset, and 8 the teammate's. In a stack they are two steps old."""
    team = {"agent_0": lambda o: move_along(o[:, 4]), "agent_1": lambda o: move_along(o[:, 8])}
    result = pursuit_lab.evaluate(team, **SMALL | options).measurement
    assert [benefit.mean == 0 for benefit in result.benefits.agents] == [True, False]
    assert result.strength.mean > 0.1 and not result.untested


def test_wrapped_gymnasium_observations():
    import lbforaging  # noqa: F401

    make_env = functools.partial(gymnasium.make, "Foraging-5x5-2p-1f-v3", disable_env_checker=True)
    wrapper = functools.partial(
        gymnasium.wrappers.TransformObservation,
        func=lambda observations: tuple(2 * row for row in observations),
        observation_space=None,
    )
    views = []
    for runner in (create_random_runner(make_env), create_random_runner(make_env, wrapper=wrapper)):
        *_, timestep = runner.iterate_steps(range(20), 2)
        override = {POSITION: np.roll(timestep.channels[POSITION], 1, axis=0)}
        views.append(runner.env.observe([override] * 2)[timestep.running])
        assert (views[-1] != timestep.observations[timestep.running]).any()
    assert (2 * views[0] == views[1]).all()


@pytest.mark.slow
def test_agents_may_differ_in_action_width():
    make_env = functools.partial(simple_world_comm_v3.parallel_env, continuous_actions=True)
    team = per_agent(lambda observation, agent: np.full(9 if "lead" in agent else 5, 0.5))
    names = ["leadadversary_0", "adversary_0"]
    result = pursuit_lab.evaluate(team, env=make_env, team_agents=names, max_cycles=2, **SMALL)
    assert result.verdict == "independent" and set(result.channel_benefits) == {
        "position",
        "message",
    }


def test_counterfactual_agents_take_the_nearest_free_cells():
    cells = np.array([[0, 0], [0, 1], [0, 2], [0, 3]])
    targets = np.array([[[np.nan, np.nan], [0, -5], [0, 0.9]]])
    assert snap_to_cells(targets, cells[None, [0, 3, 1]], cells).tolist() == [cells[:3].tolist()]
