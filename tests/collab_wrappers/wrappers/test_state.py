"""`state()` shows the pendulum, or the result is invalid and has a reason."""

import numpy as np
import pytest
from mpe2 import simple_spread_v4, simple_tag_v4
from pettingzoo.utils import aec_to_parallel

from collab_wrappers import (
    PendulumProbe,
    RecordTrajectories,
    RewardCollaboration,
    ScoreCollaboration,
    load_trajectories,
    measure,
)


def test_a_policy_scores_the_same_on_state_and_on_observations():
    results = []
    for reads_state in (False, True):
        env = simple_spread_v4.parallel_env(max_cycles=500)
        env = ScoreCollaboration(PendulumProbe(env, team=env.possible_agents))
        observations = env.reset(seed=0)[0]
        while env.agents:
            rows = env.state().reshape(3, -1) if reads_state else observations.values()
            actions = [1 + int(row[10] + row[12] > 0) for row in rows]
            observations = env.step(dict(zip(env.agents, actions)))[0]
        results.append(env.collaboration_result)
    assert results[1].score == results[0].score and results[1].p_value <= 0.05


@pytest.mark.parametrize("api", ["parallel", "aec"])
@pytest.mark.parametrize("viewer", [False, "adversary_1"])
def test_state_and_observe_agree_with_the_observations(api, viewer):
    inner = simple_tag_v4.env() if api == "aec" else simple_tag_v4.parallel_env()
    probe = RecordTrajectories(
        PendulumProbe(inner, team=inner.possible_agents[:3], pendulum_viewer=viewer)
    )
    env = aec_to_parallel(probe) if api == "aec" else probe
    env.reset(seed=0)
    for _ in range(8):
        observations = env.step(dict.fromkeys(env.agents, 1))[0]
        assert np.array_equal(env.state(), np.concatenate([*observations.values()]))
        assert env.state_space.contains(env.state())
        assert not np.array_equal(env.state(), env.unwrapped.state())
        np.testing.assert_equal({agent: probe.observe(agent) for agent in env.agents}, observations)


@pytest.mark.parametrize("layout", [dict, lambda rows: np.array([*rows.values()])])
def test_a_callback_simulator_keeps_the_layout_of_its_state(drone_example, layout):
    class StateDroneEnv(drone_example.DroneEnv):
        def state(self):
            return layout({agent: self.compute_observation(agent) for agent in self.agents})

    inner = StateDroneEnv()
    env = PendulumProbe(inner, team=inner.possible_agents, **drone_example.FUNCTIONS)
    observations = env.reset(seed=0)[0]
    np.testing.assert_equal(env.state(), layout(observations))


def test_any_other_state_invalidates_the_episode_that_reads_it(drone_example, tmp_path):
    class StateDroneEnv(drone_example.DroneEnv):
        def state(self):
            return np.array([*self.locations.values()])

    inner = StateDroneEnv(max_cycles=500)
    probe = PendulumProbe(inner, team=inner.possible_agents, **drone_example.FUNCTIONS)
    env = RecordTrajectories(RewardCollaboration(ScoreCollaboration(probe)))

    def run_episode(source):
        observations = env.reset(seed=0)[0]
        while env.agents:
            assert np.array_equal(source.state(), inner.state())
            actions = {
                agent: drone_example.flock(observations[agent], agent) for agent in env.agents
            }
            observations, rewards, *_, infos = env.step(actions)
            assert np.isfinite([*rewards.values()]).all()
        return infos["ada"]["collaboration"]

    with pytest.warns(UserWarning, match="not scored"):
        assert run_episode(env)["valid"] == 0
    assert "state() was read" in env.collaboration_result.reason
    env.save(tmp_path / "episodes.npz")
    loaded_result = measure(load_trajectories(tmp_path / "episodes.npz"))
    assert not loaded_result.valid and loaded_result.reason == env.collaboration_result.reason
    assert run_episode(env.unwrapped)["valid"] == 1
