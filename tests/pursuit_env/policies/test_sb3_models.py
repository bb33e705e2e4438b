"""Loaded models of Stable-Baselines3, and the errors for checkpoints' paths."""

import copy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import safetensors.torch
import torch
from gymnasium.spaces import Box, Dict, Discrete
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import pursuit_env
from agents.sb3 import SB3Agent

BOX, CHOICES = Box(-1, 1, (2,)), Discrete(3)


class NoiseEnv(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = copy.deepcopy(observation_space), action_space
        self.observation_space.seed(np.random.randint(99))  # noqa: NPY002

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def create_env(action_space, observation_space=None):
    space = observation_space or Box(-9, 9, (4,))
    return DummyVecEnv([lambda: NoiseEnv(space, action_space)] * 3)


def create_model(algorithm, env, policy="MlpPolicy"):
    is_on_policy = algorithm in (A2C, PPO, MaskablePPO, RecurrentPPO)
    options = {"n_steps": 64} if is_on_policy else {"buffer_size": 99}
    policy = "MlpLstmPolicy" if algorithm is RecurrentPPO else policy
    return algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [8]}, **options)


def predict_actions(model, observations, masks=None):
    state, actions = None, []
    for time, batch in enumerate(observations):
        options = {} if masks is None else {"action_masks": masks[time].reshape(-1, 3)}
        batch_actions, state = model.predict(batch.reshape(-1, 4), state, None, True, **options)
        actions.append(batch_actions)
    return np.reshape(actions, (*observations.shape[:3], *model.action_space.shape))


@pytest.mark.parametrize(
    "algorithm, space",
    [
        *((algorithm, BOX) for algorithm in (PPO, A2C, SAC, TD3, RecurrentPPO)),
        *((algorithm, CHOICES) for algorithm in (DQN, QRDQN, MaskablePPO)),
    ],
)
def test_model_acts_as_predict_after_following_the_advice(algorithm, space, support, tmp_path):
    (model := create_model(algorithm, create_env(space))).save(tmp_path / "model.zip")
    loaded = support.run_advice(tmp_path / "model.zip")
    masks = support.MASKS if algorithm is MaskablePPO else None
    expected = predict_actions(model, support.OBSERVATIONS, masks)
    assert type(loaded) is algorithm
    for player in (loaded, {"agent_0": model, "agent_1": (model.policy, False)}):
        np.testing.assert_allclose(support.replay(player, space, masks=masks), expected, atol=1e-6)


def test_evaluation_passes_masks_and_leaves_the_model_unchanged(support):
    model = create_model(MaskablePPO, create_env(CHOICES))
    assert support.evaluate(model, env=support.MaskedEnv).name == "MaskablePPO"
    assert all(module.training for module in model.policy.modules())


def test_model_gets_the_entries_of_dict_observations_that_it_takes(support):
    class DictEnv(support.MaskedEnv):
        def _observe(self, actions):
            observations, infos = super()._observe(actions)
            return {
                a: {"observation": value} | infos[a] for a, value in observations.items()
            }, infos

    env = create_env(CHOICES, Dict(observation=Box(-9, 9, (4,))))
    models = {
        "agent_0": create_model(MaskablePPO, create_env(CHOICES)),
        "agent_1": create_model(MaskablePPO, env, "MultiInputPolicy"),
    }
    assert support.evaluate(models, env=DictEnv, channels={"action": {"observation": [3]}}).verdict


@pytest.mark.parametrize("algorithm", [A2C, SAC])
def test_vec_normalize_is_applied_or_required(algorithm, support, tmp_path):
    env = VecNormalize(create_env(BOX))
    (model := create_model(algorithm, env).learn(30)).save(tmp_path / "model")
    env.save(tmp_path / "statistics")
    loaded, count = algorithm.load(tmp_path / "model"), env.obs_rms.count
    expected = predict_actions(model, env.normalize_obs(support.OBSERVATIONS))
    for player in (model, (loaded, VecNormalize.load(tmp_path / "statistics", create_env(BOX)))):
        np.testing.assert_allclose(support.replay(player, BOX), expected, atol=1e-6)
    assert not np.allclose(support.replay((loaded, False), BOX), expected)
    assert env.obs_rms.count == count
    for player in (loaded, algorithm.load(tmp_path / "model", create_env(BOX))):
        with pytest.raises(ValueError, match="trained behind VecNormalize"):
            support.replay(player, BOX)
    with pytest.warns(UserWarning, match="no record of VecNormalize"):
        support.replay(model.policy, BOX)
    create_model(algorithm, create_env(BOX)).learn(30).save(tmp_path / "raw")
    support.replay(algorithm.load(tmp_path / "raw"), BOX)


def test_recurrent_model_acts_as_sb3_agent_in_our_game():
    game = pursuit_env.parallel_env()
    model = create_model(RecurrentPPO, create_env(BOX, game.observation_space("predator_0")))
    policies = pursuit_env.as_policy(model, game), SB3Agent(model, game)
    for time, observations in enumerate(np.random.default_rng(0).normal(size=(4, 2, 3, 12))):
        np.testing.assert_allclose(*(policy(observations) for policy in policies), atol=1e-7)
        for policy in policies:
            policy.reset(np.array([time == 1, False]))
    with pytest.raises(ValueError, match=r"an agent observes the shape \(12,\)"):
        pursuit_env.as_policy(create_model(PPO, create_env(BOX)), game)(observations)


@pytest.mark.parametrize(
    "path, save",
    [
        ("module.pt", torch.save),
        ("run/agent.th", lambda module, path: torch.save(module.state_dict(), path)),
        ("a.safetensors", lambda m, path: safetensors.torch.save_file(m.state_dict(), path)),
    ],
)
def test_advice_loads_a_torch_checkpoint(path, save, support, cli):
    Path(path).parent.mkdir(exist_ok=True)
    save(module := torch.nn.Linear(12, 2), path)
    path = path.partition("/")[0]
    assert support.run_advice(path, network=torch.nn.Linear(12, 2)).bias.equal(module.bias)
    assert "another library's checkpoint" in cli("evaluate", path, status=1)


@pytest.mark.slow
def test_advice_works_through_a_command(cli):
    create_model(PPO, create_env(BOX, Box(-9, 9, (12,)))).save("model.zip")
    message = cli("evaluate", "model.zip", status=1)
    Path("loaded_model.py").write_text(message.rpartition(": ")[2])
    options = [
        "--metrics",
        "benefit",
        "--benefit-episodes",
        20,
        "--episodes",
        1,
        "--set",
        "baselines=false",
    ]
    assert "loaded_model:policy" in cli("evaluate", "loaded_model:policy", *options)
