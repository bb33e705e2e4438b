import csv

import gymnasium
import numpy as np
import pytest
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common import logger
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import pursuit_lab
from agents.sb3 import CollaborationCallback, PursuitVecEnv, SB3Agent

PLAIN = "pursuit_env:Pursuit-v0"
PPO_OPTIONS = {"n_steps": 64, "n_epochs": 1, "seed": 0}
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (4, 3, 12))


def test_vec_env_is_seeded_and_reports_truncation_and_the_score():
    env, same_seed_env = (
        PursuitVecEnv(2, "pursuit-collab-v0", seed=1, max_cycles=500) for _ in "ab"
    )
    observations = env.reset()
    assert observations.shape == (6, 12) and np.array_equal(observations, same_seed_env.reset())
    for _ in range(500):
        observations, _, dones, infos = env.step(observations[:, 8:10])
    assert dones.all() and all(info["TimeLimit.truncated"] for info in infos)
    first, second = env.worlds.collaboration_results
    final_position = second.episodes[0].positions[-1, 1]
    np.testing.assert_allclose(infos[4]["terminal_observation"][2:4], final_position, atol=1e-6)
    scores = [info["collaboration"]["score"] for info in infos]
    assert scores == [first.score] * 3 + [second.score] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_env", [lambda: PursuitVecEnv(4), lambda: gymnasium.make(PLAIN, continuous_actions=False)]
)
def test_the_callback_logs_what_evaluate_measures(make_env, tmp_path):
    model = PPO("MlpPolicy", env := make_env(), **PPO_OPTIONS)
    model.set_logger(logger.configure(str(tmp_path), ["csv"]))
    model.learn(64, callback=CollaborationCallback(episodes=2))
    *_, logged = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    agent = SB3Agent(model, env)
    options = {"continuous_actions": agent.config.continuous_actions, "benefit_episodes": 20}
    measured = pursuit_lab.evaluate(agent, episodes=2, baselines=False, **options)
    assert float(logged["collaboration/score"]) == pytest.approx(measured.score.mean)
    assert float(logged["collaboration/reward"]) == measured.reward.mean


def test_callback_scores_only_the_controlled_predator():
    model = PPO(
        "MlpPolicy", gymnasium.make(PLAIN, control="predator_1", team="spring"), **PPO_OPTIONS
    )
    model.policy.mlp_extractor.policy_net[0].weight.data[:, 4:8] = 0  # It ignores teammates.
    model.learn(0, callback=(callback := CollaborationCallback(episodes=4)))
    assert abs(callback.history[-1]["score"]) < 0.1


@pytest.mark.slow
def test_callback_interval_restarts_with_each_learn_call():
    model = PPO("MlpPolicy", PursuitVecEnv(1), **PPO_OPTIONS)
    callback = CollaborationCallback(150, episodes=1)
    model.learn(192, callback=callback).learn(192, callback=callback)
    assert [entry["timesteps"] for entry in callback.history] == [150, 192] * 2


@pytest.mark.parametrize(
    "make_env, message",
    [
        (lambda: gymnasium.make(PLAIN, control="prey"), "plays the prey"),
        (lambda: VecFrameStack(PursuitVecEnv(2), 2), "VecFrameStack"),
        (
            lambda: VecFrameStack(PursuitVecEnv(2), 3),
            "VecFrameStack",
        ),  # as wide as a joint observation
    ],
)
def test_callback_rejects_unsupported_envs_before_training(make_env, message):
    model = PPO("MlpPolicy", make_env(), **PPO_OPTIONS)
    with pytest.raises(ValueError, match=message):
        model.learn(10_000, callback=CollaborationCallback())
    assert model.num_timesteps == 0


@pytest.mark.parametrize(
    "algorithm, options", [(PPO, PPO_OPTIONS), (SAC, {"buffer_size": 999, "learning_starts": 999})]
)
def test_loaded_model_reproduces_its_actions_or_requires_vec_normalize(
    algorithm, options, tmp_path
):
    raw, normalised = PursuitVecEnv(4), VecNormalize(PursuitVecEnv(4))
    for name, env in (("raw", raw), ("normalised", normalised)):
        model = algorithm("MlpPolicy", env, **options).learn(200)
        model.save(tmp_path / name)
        loaded, expected = algorithm.load(tmp_path / name), SB3Agent(model, raw)(OBSERVATIONS)
        assert np.array_equal(SB3Agent(loaded, env)(OBSERVATIONS), expected)
    assert np.array_equal(SB3Agent(loaded, raw, vec_normalize=normalised)(OBSERVATIONS), expected)
    assert not np.allclose(SB3Agent(loaded, raw, vec_normalize=False)(OBSERVATIONS), expected)
    for env in (raw, VecNormalize(raw)):
        with pytest.raises(ValueError, match="trained behind VecNormalize"):
            SB3Agent(loaded, env)


def test_reset_clears_the_hidden_state_of_masked_worlds():
    env = PursuitVecEnv(1)
    agent = SB3Agent(RecurrentPPO("MlpLstmPolicy", env, seed=0), env)
    first, second = agent(OBSERVATIONS), agent(OBSERVATIONS)
    agent.reset(), agent(OBSERVATIONS), agent.reset(np.array([True, False, False, True]))
    assert not np.allclose(first, second)
    np.testing.assert_allclose(
        agent(OBSERVATIONS), [first[0], second[1], second[2], first[3]], atol=1e-7
    )
