import itertools

import numpy as np
import pytest
import supersuit
from mpe2 import simple_reference_v3, simple_spread_v4

from collab_wrappers import PendulumProbe, RecordTrajectories, summarize


@pytest.mark.parametrize("options", [{}, {"terminate_on_success": True}, {"leaving": True}])
def test_a_team_that_ignores_its_teammates_takes_the_same_paths(tag, options):
    plain = RecordTrajectories(tag.make_mpe_tag(max_cycles=80, **options), **tag.CAST)
    probed = RecordTrajectories(
        PendulumProbe(tag.make_mpe_tag(max_cycles=80, **options), **tag.CAST)
    )
    for env, seed in itertools.product((plain, probed), range(4)):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            observations, *_ = env.step(
                {a: tag.to_mpe_action(tag.compute_force(observations[a], a, 0)) for a in env.agents}
            )
    for expected, actual in zip(plain.trajectories, probed.trajectories, strict=True):
        np.testing.assert_equal(
            (expected.positions, expected.rewards), (actual.positions, actual.rewards)
        )


def test_only_teammates_observe_the_pendulum(tag):
    env = PendulumProbe(tag.make_mpe_tag(), agent="adversary_0", **tag.CAST)
    env.reset(seed=0)
    for _ in range(10):
        observations, *_ = env.step({a: env.action_space(a).sample() for a in env.agents})
        for agent in ("adversary_1", "adversary_2"):
            assert observations[agent][2:4] + observations[agent][8:10] == pytest.approx(
                env.trajectory_source.tips[0], abs=1e-6
            )
        for agent in ("adversary_0", "agent_0"):
            assert np.array_equal(observations[agent], env.unwrapped.observe(agent))


@pytest.mark.slow
def test_only_a_coupled_team_is_detected(tag):
    def summarize_team(spring, count, steps):
        return summarize(
            itertools.islice(tag.iterate_mpe_results(spring, 0, max_cycles=steps), count)
        )

    assert summarize_team(0, 12, 500).detected <= 0.25 and summarize_team(2, 3, 1000).detected == 1


def test_a_scenario_without_teammate_observations_warns():
    env = PendulumProbe(simple_reference_v3.parallel_env(), team=["agent_0", "agent_1"])
    with pytest.warns(UserWarning, match="cannot perceive each other"):
        env.reset(seed=0)


def test_an_inner_wrapper_that_changes_observations_raises():
    inner = supersuit.frame_stack_v2(simple_spread_v4.parallel_env(), 2)
    with pytest.raises(ValueError, match="must be outside PendulumProbe"):
        PendulumProbe(inner, team=inner.possible_agents).reset(seed=0)


def test_a_steered_probe_raises_after_a_termination(tag):
    inner = tag.make_mpe_tag(max_cycles=5000, terminate_on_success=True)
    env = PendulumProbe(inner, pendulum_mode="paper", **tag.CAST)
    observations, _ = env.reset(seed=0)
    with pytest.raises(ValueError, match="was terminated"):
        while env.agents:
            observations, *_ = env.step(
                {a: tag.to_mpe_action(tag.compute_force(observations[a], a, 2)) for a in env.agents}
            )
    with pytest.raises(ValueError, match="was terminated"):
        env.reset(seed=1)
