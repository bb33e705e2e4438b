import json
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import agents
import pursuit_env
from agents.maddpg.plugins import get_pretrained_path
from agents.maddpg.settings import Settings as MaddpgSettings
from agents.ppo import plugins
from agents.ppo.settings import Settings
from agents.ppo.trainer import Run, Trainer, train
from agents.training.collector import RolloutCollector
from agents.training.weights import Weights
from pursuit_env import Config
from pursuit_env.game.tasks import TASKS
from pursuit_lab.evaluation.metrics.benefit import measure_benefit
from pursuit_lab.evaluation.metrics.counterfactuals import collect_reference
from pursuit_lab.evaluation.rollout import RolloutRunner


def make_run(team="mappo", episodes=64, settings=None, **run):
    return Run(team=team, episodes=episodes, settings=Settings(n_envs=16, **settings or {}), **run)


def train_in_memory(run):
    trainer = Trainer(run)
    while trainer.round_count < trainer.n_rounds:
        trainer.run_round()
    return trainer.export_weights()


@pytest.mark.slow
@pytest.mark.parametrize(
    "team, settings, env",
    [
        ("ippo", {}, {}),
        ("mappo", {"rollout_steps": 60}, {"continuous_actions": False}),
        ("mappo", {"recurrent": True, "hidden": 24}, {"task": "fog"}),
        ("ippo", {"shaping": 0}, {"on_capture": "end", "shared_reward": False}),
    ],
)
def test_a_team_learns_to_catch(compute_return, team, settings, env):
    run = make_run(team, 1_500, settings, prey="random", env=env)
    trained_return, random_return = (
        compute_return(run.config, policy, "random", 1)
        for policy in (run.players(train_in_memory(run))[0], "random")
    )
    assert trained_return > 2 * random_return


@pytest.mark.slow
def test_prey_learns_to_evade_and_its_weights_load_for_that_side(compute_return, tmp_path):
    run = make_run("chaser", 2_000, prey="ippo")
    train(run, tmp_path, progress=False)
    trained_return, random_return = (
        compute_return(run.config, "chaser", policy, 1) for policy in (tmp_path, "random")
    )
    assert trained_return < random_return / 5


def test_weights_depend_on_the_seed_but_not_on_the_thread_count(monkeypatch):
    results = []
    for seed, threads in [(0, "1"), (0, "3"), (1, "1")]:
        monkeypatch.setenv("PURSUIT_COLLAB_THREADS", threads)
        results.append(train_in_memory(make_run(prey="ippo", seed=seed)).arrays)
    np.testing.assert_equal(*results[:2])
    assert not np.array_equal(*(arrays["prey.actor.weight1"] for arrays in results[1:]))
    assert [len(results[0][f"{side}.critic.weight1"]) for side in ("predator", "prey")] == [32, 14]


def test_reset_clears_the_hidden_state_of_masked_worlds(tmp_path):
    train(make_run(settings={"recurrent": True}, env={"task": "fog"}), tmp_path, progress=False)
    config = Config.of("pursuit-v0", task="fog")
    team = agents.make("mappo", config, weights=tmp_path, noise=0)
    observations = np.random.default_rng(0).uniform(-1, 1, (2, 3, 15))
    first, second = team(observations), team(observations)
    team.reset(np.array([True, False]))
    third = team(observations)
    assert team.remembers and not np.array_equal(first, second)
    assert np.array_equal(third[0], first[0]) and not np.array_equal(third[1], first[1])


@pytest.mark.parametrize("recurrent", [False, True])
def test_team_trained_without_teammate_observations_has_zero_benefit(recurrent):
    run = make_run(settings={"recurrent": recurrent}, env={"see_teammates": False})
    runner = RolloutRunner.from_config(run.config, run.players(train_in_memory(run))[0], "random")
    benefit = measure_benefit(runner, collect_reference(runner, 100), details=False)
    assert benefit.earned and benefit.team.mean == benefit.team.ci95 == 0


def test_shaping_decays_and_is_excluded_from_the_mean_return():
    run, rewards = make_run(prey="random"), []
    for progress in (0, 0.25, 0.5):
        collector = RolloutCollector(run, 16)
        collector.reset(0, progress)
        distances = np.linalg.norm(collector.observations[:, :3, 8:10], axis=2)
        observations = collector.observations
        rewards.append(
            (collector.add_shaping(collector.step(), observations), collector.mean_return)
        )
    (full, _), (half, _), (unshaped, mean_return) = rewards
    np.testing.assert_allclose((unshaped - full)[:, :3], 0.3 * distances, atol=1e-5)
    np.testing.assert_allclose(full + unshaped, 2 * half, atol=1e-5)
    assert {value for _, value in rewards} == {mean_return} == {unshaped[:, 0].mean()}


def test_gate_removes_the_bonus_where_the_return_is_zero():
    def collect_rewards(**settings):
        run = make_run(prey="random", settings={"shaping": 0, "probed_share": 1} | settings)
        trainer = Trainer(run)
        return [trainer._collect_rollout(round_index).rewards for round_index in range(4)][-1]

    plain, with_bonus = collect_rewards(), collect_rewards(collaboration_weight=1)
    gated = collect_rewards(collaboration_weight=1, collaboration_gate=True)
    has_zero_return = plain[::-1, :, 0].cumsum(axis=0)[::-1] == 0
    assert np.abs(with_bonus - plain)[has_zero_return].max() > 0.1 < np.abs(gated - plain).max()
    np.testing.assert_allclose(gated[has_zero_return], plain[has_zero_return], atol=1e-5)


def test_fine_tuning_starts_from_the_given_weights(tmp_path):
    first = train(make_run(), tmp_path, progress=False)
    fine_tuning = Trainer(make_run(seed=5, start_from=tmp_path, env={"task": "pincer"}))
    np.testing.assert_equal(fine_tuning.export_weights().arrays, first.arrays)


SETTINGS = {
    "n_envs": 16,
    "recurrent": "true",
    "rollout_steps": 40,
    "probed_share": 0.5,
    "collaboration_weight": 2,
}
COMMAND = ["train", "--team", "mappo", "--prey", "ippo", "--task", "pincer", "--episodes", "300"]
COMMAND += [word for name, value in SETTINGS.items() for word in ("--set", f"{name}={value}")]


@pytest.mark.slow
def test_run_resumes_exactly_after_sigkill_and_logs_its_whole_curve(tmp_path, cli):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli(*COMMAND, "--out", "reference")
    interrupted = [*COMMAND, "--out", "interrupted", "--tensorboard", "--checkpoint-seconds", "0"]
    with subprocess.Popen([sys.executable, "-m", "pursuit_lab", *interrupted]) as process:
        while (
            process.poll() is None
            and not (tmp_path / "interrupted/checkpoint.safetensors").exists()
        ):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    cli(*interrupted)
    reference, resumed = (Weights.load(tmp_path / name) for name in ("reference", "interrupted"))
    assert reference.path.read_bytes() == resumed.path.read_bytes()
    events = (
        EventAccumulator(str(tmp_path / "interrupted/tensorboard"), {"tensors": 0})
        .Reload()
        .Tensors("reward")
    )
    assert {event.step for event in events} == {
        point["episodes"] for point in reference.header["curve"]
    }
    cli(*shlex.split(reference.header["command"])[1:])
    np.testing.assert_equal(Weights.load(tmp_path / "DIR").arrays, reference.arrays)


@pytest.mark.slow
def test_training_and_inference_do_not_import_torch(python):
    code = """
import sys
sys.modules["torch"] = None
from pursuit_lab.cli.arguments import main
assert not main(["train", "--team", "ippo", "--episodes", "128", "--out", "run"])
assert not main(["watch", "--team", "run", "--gif", "a.gif", "--steps", "3"])
assert main(["train", "--team", "maddpg"]) == 1
"""
    assert "a predator earns" in python("-c", code)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["ippo", "mappo"])
def test_pretrained_teams_beat_spring_and_store_their_command(compute_return, name, task):
    config = Config.of("pursuit-v0", task=task)
    pretrained_return, spring_return = (
        compute_return(config, policy, "evader") for policy in (name, "spring")
    )
    assert pretrained_return > 1.5 * spring_return
    path = plugins.PRETRAINED_DIRECTORY / f"{name}-{task}.safetensors"
    command = Weights.load(path).header["command"]
    assert command.startswith(f"pursuit-collab train --team {name}") and "--seed 0" in command


@pytest.mark.slow
def test_weights_of_another_task_require_any_rules(cli):
    weights = plugins.PRETRAINED_DIRECTORY / "mappo-pincer.safetensors"
    with pytest.raises(ValueError, match="trained with prey_speed"):
        pursuit_env.as_policy(weights, Config.of("pursuit-v0"))
    command = ["evaluate", weights, "--task", "tag", "--episodes", 1, "--benefit-episodes", 20]
    command += ["--set", "max_cycles=500"]
    assert "--set any_rules=true" in cli(*command, status=1)
    result = json.loads(cli(*command, "--set", "any_rules=true", "--json"))
    assert result["setup"]["env"]["catchers"] == 1


@pytest.mark.parametrize(
    "run, message",
    [
        ({"prey": "maddpg"}, "prey='maddpg' cannot be trained in one run"),
        ({"settings": {"rollout_steps": 10}}, "at least max_cycles"),
        ({"settings": {"recurrent": True, "minibatches": 17}}, "17 minibatches are too many"),
        ({"settings": {"rollout_steps": 10**7}}, "the limit is"),
        ({"settings": {"epochs": 0}}, "epochs must be from 1"),
        ({"env": {"task": "pinser"}}, "Did you mean 'pincer'"),
        ({"start_from": get_pretrained_path("maddpg")}, "by maddpg"),
    ],
)
def test_invalid_run_is_rejected(run, message):
    with pytest.raises(ValueError, match=message):
        make_run(**run)


def test_maddpg_settings_and_cuda_are_rejected():
    with pytest.raises(TypeError, match="not those of ippo"):
        Run(team="ippo", settings=MaddpgSettings())
    with pytest.raises(ValueError, match="on the CPU"):
        Trainer(make_run(), "cuda")
