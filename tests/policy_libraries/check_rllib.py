"""RLlib's policies act as in its own env runners. Run it through `loopback_only.sh`."""

import os
import socket
from pathlib import Path

import numpy as np
import ray
import torch
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.tune import register_env
from support import AGENTS, MaskedEnv, assert_raises, evaluate, replay, run_advice, run_checks

BOX = Box(0, 10, (2,))


class ContinuousEnv(MaskedEnv):
    """Logs what the runner's agents observe and do."""

    def __init__(self):
        super().__init__()
        self.log = []

    def action_space(self, agent):
        return BOX

    def reset(self, seed=None, options=None):
        self.observations, infos = super().reset(seed, options)
        return self.observations, infos

    def step(self, actions):
        self.log.append(
            [[values[agent] for agent in AGENTS] for values in (self.observations, actions)]
        )
        self.observations, rewards, *others = super().step(
            {a: m.argmax() for a, m in self._masks.items()}
        )
        return self.observations, {agent: float(actions[agent][0]) for agent in rewards}, *others


class DictEnv(MaskedEnv):
    def observation_space(self, agent):
        return Dict(observations=super().observation_space(agent), action_mask=Box(0, 1, (3,)))

    def _observe(self, actions):
        observations, infos = super()._observe(actions)
        return {a: {"observations": observations[a]} | infos[a] for a in AGENTS}, infos


def create_config(**model):
    return (
        PPOConfig()
        .environment("continuous", disable_env_checking=True)
        .env_runners(num_env_runners=0)
        .multi_agent(policies=set(AGENTS), policy_mapping_fn=lambda agent, *_, **__: agent)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[8], lstm_cell_size=8, **model))
    )


def assert_same_actions(algorithm, *players):
    (log := algorithm.env_runner.env.envs[0].unwrapped.par_env.log).clear()
    algorithm.env_runner.sample(num_episodes=1, explore=False)
    observations, expected = (np.array(column)[:3, None] for column in zip(*log))
    for player in players:
        np.testing.assert_allclose(replay(player, BOX, observations), expected, atol=1e-5)


def check_actions():
    for model in ({}, {"use_lstm": True}):
        algorithm = create_config(**model).build_algo()
        modules = {agent: algorithm.get_module(agent) for agent in AGENTS}
        assert_same_actions(algorithm, algorithm, algorithm.env_runner.module, modules)
    parameters = [parameter.clone() for parameter in modules["agent_0"].parameters()]
    assert evaluate(algorithm, env=ContinuousEnv, channels={"action": [3]}).verdict
    assert all(map(torch.equal, parameters, modules["agent_0"].parameters()))
    assert modules["agent_0"].training
    algorithm.save_to_path(path := Path("checkpoint").absolute())
    modules_path = path / "learner_group" / "learner" / "rl_module"
    by_agent = {agent: run_advice(modules_path / agent) for agent in AGENTS}
    assert_same_actions(algorithm, run_advice(path), run_advice(modules_path), by_agent)


def check_actions_without_normalization():
    algorithm = create_config().environment(normalize_actions=False, clip_actions=True).build_algo()
    assert_same_actions(algorithm, algorithm)
    with assert_raises(ValueError, "no module 'other_0'"):
        replay(algorithm, BOX, agents=["other_0", "other_1"])
    with assert_raises(ValueError, "is named after other_0"):
        replay(algorithm.env_runner.module, BOX, agents=["other_0", "other_1"])


def check_custom_connectors_are_refused():
    config = create_config().env_runners(
        env_to_module_connector=lambda env, spaces, device: MeanStdFilter(multi_agent=True)
    )
    with assert_raises(TypeError, "connectors MeanStdFilter would be skipped"):
        replay(config.build_algo(), BOX)


def check_masks():
    space = DictEnv().observation_space("agent_0")
    module = RLModuleSpec(ActionMaskingTorchRLModule, space, Discrete(3), model_config={}).build()
    assert evaluate(module, env=DictEnv, channels={"action": {"observations": [3]}}).verdict


def check_our_game():
    spaces = {"observation_space": Box(-9, 9, (12,)), "action_space": Box(-1, 1, (2,))}
    module_class = PPOConfig().get_default_rl_module_spec().module_class
    model = DefaultModelConfig(fcnet_hiddens=[8], lstm_cell_size=8, use_lstm=True)
    assert evaluate(RLModuleSpec(module_class, model_config=model, **spaces).build()).verdict


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=10**8)
    register_env("continuous", lambda config: ParallelPettingZooEnv(ContinuousEnv()))
    try:
        run_checks(globals())
    finally:
        ray.shutdown()
