"""BenchMARL's experiments act as in their own rollouts."""

import copy
from pathlib import Path

import numpy as np
import torch
from benchmarl.algorithms import IqlConfig, MaddpgConfig, MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import GruConfig, LstmConfig, MlpConfig, SequenceModelConfig
from support import evaluate, read_snippet, run_advice, run_checks
from torchrl.envs.utils import ExplorationType, set_exploration_type

from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.policies.protocol import replay_observations


def create_experiment(task, algorithm=MappoConfig, model=None, **settings):
    config, task = ExperimentConfig.get_from_yaml(), task.get_from_yaml()
    task.config["max_steps"] = 10
    defaults = {"loggers": [], "evaluation": False, "render": False, "create_json": False}
    defaults |= {"on_policy_n_envs_per_worker": 20, "off_policy_n_envs_per_worker": 20}
    vars(config).update(defaults | {"off_policy_memory_size": 6000} | settings)
    model, critic = model or MlpConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    return Experiment(task, algorithm.get_from_yaml(), model, 0, config, critic)


def assert_same_actions(experiment, player, team=None):
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        rollout = experiment.env_func().rollout(5, experiment.policy).transpose(0, 1)
    backend = create_backend(experiment.env_func, team)
    slots = {a: (g, i) for g, agents in experiment.group_map.items() for i, a in enumerate(agents)}
    slots = [slots[agent] for agent in backend.spec.cast.team]
    columns = [rollout[group, "observation"][:, :, index].numpy() for group, index in slots]
    rows = np.zeros((5, 20, len(slots), max(column.shape[-1] for column in columns)), np.float32)
    for index, column in enumerate(columns):
        rows[:, :, index, : column.shape[-1]] = column
    actions = replay_observations(backend.adapt_policy(player, True, 0), rows, 0)
    for slot, (group, index) in enumerate(slots):
        expected = rollout[group, "action"][:, :, index].reshape(5, 20, -1).numpy()
        np.testing.assert_allclose(actions[:, :, slot, : expected.shape[-1]], expected, atol=1e-5)


def check_actions():
    gru, lstm = GruConfig.get_from_yaml(), LstmConfig.get_from_yaml()
    sequence = SequenceModelConfig([MlpConfig.get_from_yaml(), gru], [8])
    for task, algorithm, model, settings in [
        (VmasTask.SIMPLE_SPREAD, MappoConfig, None, {"prefer_continuous_actions": False}),
        (VmasTask.SIMPLE_SPREAD, MappoConfig, gru, {"share_policy_params": False}),
        (VmasTask.SIMPLE_SPREAD, IqlConfig, sequence, {}),
        (VmasTask.SIMPLE_SPEAKER_LISTENER, MappoConfig, lstm, {}),
        (VmasTask.SIMPLE_TAG, MaddpgConfig, None, {"share_policy_params": False}),
    ]:
        experiment = create_experiment(task, algorithm, model, **settings)
        agents = [agent for group in experiment.group_map.values() for agent in group]
        for player in (experiment, experiment.policy, dict.fromkeys(agents, experiment)):
            assert_same_actions(experiment, player)
    team = experiment.group_map["adversary"]
    assert_same_actions(experiment, experiment, team[:0:-1])
    assert evaluate(experiment, env=experiment.env_func, team_agents=team, prey=experiment).verdict


def check_recurrent_sampling_leaves_the_experiment_unchanged():
    task, model = VmasTask.SIMPLE_SPEAKER_LISTENER, GruConfig.get_from_yaml()
    experiment = create_experiment(task, model=model, evaluation_deterministic_actions=False)
    parameters = copy.deepcopy([p.detach() for p in experiment.policy.parameters()])
    sampled = evaluate(experiment, env=experiment.env_func)
    assert sampled.short_reward == evaluate(experiment, env=experiment.env_func).short_reward
    assert sampled.short_reward != evaluate(experiment.policy, env=experiment.env_func).short_reward
    assert all(module.training for module in experiment.policy.modules())
    assert all(map(torch.equal, parameters, experiment.policy.parameters()))


def check_documented_snippet():
    settings = {"max_n_iters": 1, "on_policy_n_minibatch_iters": 1, "checkpoint_at_end": True}
    settings |= {"on_policy_n_envs_per_worker": 100}
    (experiment := create_experiment(VmasTask.SIMPLE_SPREAD, **settings)).run()
    experiment.folder_name.rename("run")
    exec(read_snippet("BenchMARL"), namespace := {})
    assert namespace["evaluation"].verdict in ("responsive", "collaborative", "counterproductive")
    for path in (Path("run"), "run/checkpoints/checkpoint_6000.pt"):
        loaded = run_advice(path)
        assert all(map(torch.equal, loaded.policy.parameters(), experiment.policy.parameters()))


if __name__ == "__main__":
    run_checks(globals())
