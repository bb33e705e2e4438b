import numpy as np
import pytest
import torch
from pettingzoo.utils import parallel_to_aec

from collab_wrappers import PendulumProbe, RecordTrajectories, ScoreCollaboration

TEAM = ["ada", "bo", "cy"]


def move_to_centre(observation, agent):
    return 2 * (0.5 - np.asarray(observation[0]))


def run_episode(env, policy, seed=0):
    observations, history = env.reset(seed=seed)[0], []
    while env.agents:
        actions = {agent: policy(observations[agent], agent) for agent in env.agents}
        observations, rewards, *_ = env.step(actions)
        history.append(rewards)
    return history


def wrap_env(drone_example, env, **options):
    return ScoreCollaboration(PendulumProbe(env, team=TEAM, **drone_example.FUNCTIONS | options))


def test_an_arena_of_100_metres_scores_as_one_of_2(drone_example):
    envs = [wrap_env(drone_example, drone_example.DroneEnv(size, 1000)) for size in (2, 100)]
    for env in envs:
        run_episode(env, drone_example.flock)
    small, large = (env.collaboration_result for env in envs)
    assert large.score == pytest.approx(small.score, abs=1e-3) and large.score > 0.4
    assert large.p_value == 0.005 and large.episodes[0].positions.shape == (1001, 3, 3)


def test_a_team_that_is_slow_for_its_arena_is_detected(drone_example):
    env = wrap_env(drone_example, drone_example.DroneEnv(100, 2000))
    run_episode(env, lambda observation, agent: 0.2 * drone_example.flock(observation, agent))
    assert env.collaboration_result.p_value <= 0.05


def test_a_response_along_only_the_third_axis_is_detected(drone_example):
    env = wrap_env(drone_example, drone_example.DroneEnv(100, 2000))
    run_episode(
        env,
        lambda observation, agent: np.r_[
            move_to_centre(observation, agent)[:2], 3 * drone_example.flock(observation, agent)[2]
        ],
    )
    assert env.collaboration_result.p_value <= 0.05


def test_the_probe_changes_neither_noise_nor_reward_shaping(drone_example):
    class StatefulDroneEnv(drone_example.DroneEnv):
        """Observing samples noise, and adds in place to the next step's reward."""

        shaping = None

        def compute_observation(self, agent):
            self.shaping = np.zeros(1) if self.shaping is None else self.shaping
            self.shaping += (observation := super().compute_observation(agent)).sum()
            noise = self.rng.normal(0, 0.01, observation.shape) + np.random.normal(0, 0.01)  # noqa: NPY002
            return observation + noise

        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, {k: r + self.shaping[0] for k, r in rewards.items()}, *rest

    rewards = []
    for env in (StatefulDroneEnv(), wrap_env(drone_example, StatefulDroneEnv())):
        np.random.seed(0)  # noqa: NPY002
        rewards.append(run_episode(env, move_to_centre))
    assert rewards[0] == rewards[1]


def test_tensor_positions_and_both_apis_give_the_same_score(drone_example):
    def set_position(env, agent, position):
        assert isinstance(position, torch.Tensor)
        env.locations[agent] = position.numpy()

    functions = {
        "positions": lambda env: torch.tensor(np.array([*env.locations.values()])),
        "place": set_position,
    }
    parallel = wrap_env(drone_example, drone_example.DroneEnv(max_cycles=500), **functions)
    inner = drone_example.DroneEnv(max_cycles=500)
    inner.render_mode = None
    aec = wrap_env(drone_example, parallel_to_aec(inner))
    run_episode(parallel, drone_example.flock)
    aec.reset(seed=0)
    for agent in aec.agent_iter():
        observation, _, _, truncated, _ = aec.last()
        aec.step(None if truncated else drone_example.flock(observation, agent))
    assert aec.collaboration_result.score == parallel.collaboration_result.score > 0.2


def test_a_single_viewer_gets_its_own_score(drone_example):
    def compute_action(observation, agent):
        return (drone_example.flock if agent == "ada" else move_to_centre)(observation, agent)

    influence = {}
    for viewer in ("ada", "bo"):
        env = wrap_env(
            drone_example,
            drone_example.DroneEnv(max_cycles=2000),
            agent="cy",
            pendulum_viewer=viewer,
        )
        run_episode(env, compute_action)
        influence |= env.collaboration_result.influence
    assert influence["cy", "ada"][0] > 0.3 and abs(influence["cy", "bo"][0]) < 0.12


@pytest.mark.parametrize(
    "options, message",
    [
        ({"place": lambda env, agent, position: None}, "place.. does not move ada"),
        (
            {"place": lambda env, agent, position: env.locations.update({agent: position + 1})},
            "changes the positions",
        ),
        (
            {"observe": lambda env, agent: 2 * env.compute_observation(agent)},
            "observe.. does not give",
        ),
        (
            {"observe": lambda env, agent: env.compute_observation(agent)[1:]},
            "observe.. does not give",
        ),
        ({"observe": None}, "has no observe"),
        ({"place": None, "observe": None}, "requires place=lambda"),
        ({"to_action": lambda force, space: force}, "pendulum_mode='paper'"),
        ({"pendulum_mode": "paper"}, "in DroneEnv requires to_action="),
        ({"centre": (0, 0)}, "centre needs 3 coordinates"),
        ({"agent": "bo", "pendulum_viewer": "bo"}, "another to observe it"),
    ],
)
def test_invalid_options_raise_before_the_first_step(drone_example, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wrap_env(drone_example, drone_example.DroneEnv(), **options).reset(seed=0)


def test_a_place_callback_that_resets_velocity_raises_once_agents_move(drone_example):
    class VelocityDroneEnv(drone_example.DroneEnv):
        speed = 0

        def compute_observation(self, agent):
            return super().compute_observation(agent) + self.speed

        def step(self, actions):
            self.speed = 1
            return super().step(actions)

    def set_position(env, agent, position):
        env.locations[agent], env.speed = position, 0

    with pytest.raises(ValueError, match="changes the observations"):
        run_episode(wrap_env(drone_example, VelocityDroneEnv(), place=set_position), move_to_centre)


def test_teammates_that_cannot_perceive_each_other_raise(drone_example):
    class BlindDroneEnv(drone_example.DroneEnv):
        def compute_observation(self, agent):
            return super().compute_observation(agent)[:1]

    with pytest.raises(ValueError, match="cannot perceive each other at all"):
        wrap_env(drone_example, BlindDroneEnv()).reset(seed=0)


def test_a_steered_probe_follows_the_tip_in_any_arena(drone_example):
    options = {"pendulum_mode": "paper", "to_action": lambda force, space: np.r_[force, 0]}
    env = RecordTrajectories(wrap_env(drone_example, drone_example.DroneEnv(100, 1000), **options))
    run_episode(env, move_to_centre)
    (episode,) = env.trajectories
    path = episode.positions[100:, TEAM.index(episode.probe)]
    assert np.corrcoef(path[:, 0], episode.pendulum[100:, 0])[0, 1] > 0.8
