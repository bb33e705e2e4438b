import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import agents
from agents.maddpg import plugins
from agents.maddpg.learner import Learner, update_learners
from agents.maddpg.replay import ReplayBuffer
from agents.maddpg.settings import Settings
from agents.maddpg.trainer import Trainer, train
from agents.training.run import Run
from agents.training.weights import WEIGHTS, Weights
from pursuit_env import Config

SMALL_SETTINGS = {"batch_size": 128, "warmup_steps": 500, "n_envs": 20, "buffer_size": 3000}
CONFIG = Config.of("pursuit-v0")


def make_run(**overrides):
    return Run(**{"episodes": 200, "settings": Settings(**SMALL_SETTINGS)} | overrides)


def test_update_matches_autograd_and_torch_adam():
    settings, rng = Settings(batch_size=64), np.random.default_rng(0)
    learners = [Learner(name, CONFIG, settings, rng, torch.device("cpu")) for name in CONFIG.agents]
    references = [
        {
            role: [[weight.clone().requires_grad_() for weight in network.weights] for _ in "ab"]
            for role, network in learner.networks.items()
        }
        for learner in learners
    ]
    optimizers = [
        {
            role: torch.optim.Adam(networks[0], 0.003, eps=1e-9)
            for role, networks in reference.items()
        }
        for reference in references
    ]

    def apply_network(layers, x):
        x = torch.relu(torch.relu(x @ layers[0].T + layers[1]) @ layers[2].T + layers[3])
        return x @ layers[4].T + layers[5]

    def map_to_unit_disc(z):
        return z / (1 + (z**2).sum(1, keepdim=True)).sqrt()

    def assert_update_matches(i, role, loss):
        layers, targets = references[i][role]
        for layer, gradient in zip(layers, torch.autograd.grad(loss, layers)):
            layer.grad = gradient
        torch.nn.utils.clip_grad_norm_(layers, 0.5)
        network = learners[i].networks[role]
        torch.testing.assert_close(
            network.gradient,
            torch.cat([weight.grad.ravel() for weight in layers]),
            atol=2e-5,
            rtol=1e-3,
        )
        optimizers[i][role].step()
        for target, layer in zip(targets, layers):
            target.data.lerp_(layer.data, 0.01)
        for row, reference in zip(network.state, (layers, targets)):
            error = row - torch.cat([weight.data.ravel() for weight in reference])
            assert error.abs().quantile(0.99) < 2e-5

    for step in (1, 2):
        rows = torch.tensor(rng.normal(size=(64, 120)), dtype=torch.float32)
        rows[:, -4:] = rows[:, -4:] > -1
        noise = torch.tensor(rng.normal(size=(2, 4, 2, 64)), dtype=torch.float32)
        inputs, next_inputs, rewards, active_mask = ReplayBuffer(1, 4, 12).split(rows.clone())[:4]
        update_learners(learners, ReplayBuffer(1, 4, 12).split(rows), noise, step)
        for i in range(4):
            raw = apply_network(
                references[i]["actor"][1], next_inputs[:, 12 * i : 12 * i + 12]
            ).detach()
            next_inputs[:, 48 + 2 * i : 50 + 2 * i] = (
                map_to_unit_disc(raw + noise[0, i].T) * active_mask[:, i, None]
            )
        for i, networks in enumerate(references):
            td_target = (
                rewards[:, i]
                + 0.95 * apply_network(networks["critic"][1], next_inputs)[:, 0].detach()
            )
            td_error = apply_network(networks["critic"][0], inputs)[:, 0] - td_target
            assert_update_matches(i, "critic", (active_mask[:, i] * td_error**2).mean())
            raw = apply_network(networks["actor"][0], inputs[:, 12 * i : 12 * i + 12])
            joint = torch.cat(
                [
                    inputs[:, : 48 + 2 * i],
                    map_to_unit_disc(raw + noise[1, i].T),
                    inputs[:, 50 + 2 * i :],
                ],
                1,
            )
            loss = 1e-3 * (raw**2).mean(1) - apply_network(networks["critic"][0], joint)[:, 0]
            assert_update_matches(i, "actor", (active_mask[:, i] * loss).mean())


@pytest.mark.slow
def test_a_predator_learns_to_catch_a_random_prey(compute_return, tmp_path):
    settings = Settings(batch_size=256, warmup_steps=5000, steps_per_update=50)
    train(
        Run(prey="random", episodes=4000, env={"n_predators": 1}, settings=settings),
        tmp_path,
        progress=False,
    )
    config = Config.of("pursuit-v0", n_predators=1)
    learned, untrained = (
        compute_return(config, team, "random", 1, 500)
        for team in (agents.make("maddpg", config, weights=tmp_path), "untrained")
    )
    assert learned > 10 and learned > 5 * untrained


def test_weights_depend_on_the_seed_but_not_on_the_thread_count(tmp_path, monkeypatch):
    files = []
    for index, (seed, threads) in enumerate([(0, "1"), (0, "3"), (1, "1")]):
        monkeypatch.setenv("PURSUIT_COLLAB_THREADS", threads)
        files.append(train(make_run(seed=seed), tmp_path / str(index), progress=False))
    assert files[0].path.read_bytes() == files[1].path.read_bytes()
    assert not np.array_equal(*(file.arrays["prey_0.actor.weight1"] for file in files[1:]))


def test_only_the_named_learners_are_trained(tmp_path):
    run = make_run(
        team="spring", team_options={"stiffness": 1}, prey="evader", learners=("predator_1",)
    )
    assert {name.split(".")[0] for name in train(run, tmp_path, progress=False).arrays} == {
        "predator_1"
    }
    observations = np.random.default_rng(0).uniform(-1, 1, (5, 3, 12))
    mixed, spring = (
        agents.make("maddpg", CONFIG, weights=tmp_path)(observations),
        agents.make("spring", CONFIG, stiffness=1)(observations),
    )
    assert np.array_equal(mixed[:, [0, 2]], spring[:, [0, 2]]) and not np.allclose(
        mixed[:, 1], spring[:, 1]
    )
    with pytest.raises(ValueError, match="holds no prey weights"):
        agents.make("maddpg-prey", CONFIG, weights=tmp_path)


def test_fine_tuning_starts_from_the_given_weights(tmp_path):
    first = train(make_run(), tmp_path, progress=False)
    np.testing.assert_equal(
        Trainer(make_run(seed=5, start_from=tmp_path)).export_weights().arrays, first.arrays
    )


class SingleDeviceMode(TorchDispatchMode):
    """Stricter than CUDA: even scalar tensors must be on the same device."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert len({arg.device for arg in args if isinstance(arg, torch.Tensor)}) < 2, function
        return function(*args, **kwargs or {})


def test_weights_do_not_depend_on_the_default_torch_dtype(tmp_path):
    expected = train(make_run(episodes=60), tmp_path / "single", progress=False)
    torch.set_default_dtype(torch.float64)
    try:
        actual = train(make_run(episodes=60), tmp_path / "double", progress=False)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_equal(actual.arrays, expected.arrays)


def test_updates_follow_the_schedule_and_use_one_device(monkeypatch):
    monkeypatch.setenv("PURSUIT_COLLAB_THREADS", "1")  # A dispatch mode is thread-local.
    trainer = Trainer(make_run())
    for _ in range(4):
        trainer.run_round()
    assert trainer.n_updates == (4 * 20 * 25 - 500) // 100
    meta_trainer = Trainer(make_run(), device="meta")  # computes nothing, but tracks devices
    meta_trainer.replay = trainer.replay
    with SingleDeviceMode():
        meta_trainer._update(np.random.default_rng(0))
    assert meta_trainer.learners[0].actor.gradient.device.type == "meta"


SETTINGS = SMALL_SETTINGS | {"probed_share": 0.5, "collaboration_weight": 2}
COMMAND = [
    "train",
    "--episodes",
    "300",
    *itertools.chain(*(("--set", f"{name}={value}") for name, value in SETTINGS.items())),
]


@pytest.mark.slow
def test_run_resumes_exactly_after_sigkill_and_a_full_disk(tmp_path, cli):
    cli(*COMMAND, "--out", "reference")
    command = [
        sys.executable,
        "-m",
        "pursuit_lab",
        *COMMAND,
        "--out",
        "interrupted",
        "--checkpoint-seconds",
        "0",
    ]
    checkpoint = tmp_path / "interrupted" / "checkpoint.safetensors"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (
            checkpoint.exists() and checkpoint.stat().st_size > 2_200_000
        ):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    before = checkpoint.read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    disk_full = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert (
        disk_full.returncode == 1
        and "Could not write" in disk_full.stderr
        and checkpoint.read_bytes() == before
    )
    checkpoint_calls = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "agents.maddpg.trainer.Trainer.save_checkpoint", lambda *_: checkpoint_calls.append(1)
        )
        cli(*COMMAND, "--out", "interrupted", "--checkpoint-seconds", 0)
    assert 0 < len(checkpoint_calls) < 14
    assert (tmp_path / "interrupted/weights.safetensors").read_bytes() == (
        tmp_path / "reference/weights.safetensors"
    ).read_bytes()
    assert sorted(os.listdir("interrupted")) == sorted(os.listdir("reference"))


def test_directory_of_a_different_run_is_rejected(tmp_path):
    before = train(
        make_run(team=lambda observations: observations[..., 8:10]), tmp_path, progress=False
    ).path.read_bytes()
    with pytest.raises(FileExistsError, match="seed is 0 there and 1 here"):
        train(make_run(team=lambda observations: observations[..., 8:10], seed=1), tmp_path)
    with pytest.raises(FileExistsError, match=r"team\.conduct"):
        train(make_run(team=lambda observations: -observations[..., 8:10]), tmp_path)
    (tmp_path / "run.json").unlink()
    with pytest.raises(FileExistsError, match="different run"):
        train(make_run(), tmp_path)
    assert (tmp_path / "weights.safetensors").read_bytes() == before


def test_incompatible_or_truncated_weights_are_rejected(tmp_path):
    with pytest.raises(
        ValueError, match="trained with n_predators=3, but this environment has n_predators=4"
    ):
        agents.make("maddpg", Config.of("pursuit-v0", n_predators=4))
    weights = train(make_run(episodes=20), tmp_path, progress=False)
    WEIGHTS.write_arrays(
        weights.path, weights.arrays | {"prey_0.actor.bias1": np.zeros(3)}, weights.header
    )
    with pytest.raises(ValueError, match=r"prey_0\.actor\.bias1 must be"):
        agents.make("maddpg-prey", CONFIG, weights=tmp_path)
    weights.path.write_bytes(weights.path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="is truncated"):
        Weights.load(tmp_path)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--team", "chaser", "--prey", "evader"], "No agent is trained"),
        (["--team", "sprng"], "Did you mean 'spring'"),
        (["--set", "learning_rat=1"], "Did you mean 'learning_rate'"),
        (["--set", "collaboration_weight=1"], "set probed_share"),
        (["--device", "abacus"], "cannot use the device"),
        (["--episodes", "0"], "episodes must be at least 1"),
    ],
)
def test_invalid_arguments_fail_before_any_file_is_written(cli, tmp_path, arguments, message):
    assert message in cli("train", *arguments, status=1) and not list(tmp_path.iterdir())


def test_weights_require_their_training_rules_unless_any_rules(tmp_path):
    train(make_run(episodes=20, env={"prey_top_speed": 0.5}), tmp_path, progress=False)
    with pytest.raises(ValueError, match=r"trained with prey_top_speed=0\.5"):
        agents.make("maddpg", CONFIG, weights=tmp_path)
    assert agents.make("maddpg", CONFIG, weights=tmp_path, any_rules=True).agents
    with pytest.raises(ValueError, match=r"trained with contact_reward=10\.0"):
        agents.make("maddpg", Config.of("pursuit-v0", contact_reward=1))


def test_option_missing_from_a_stored_run_has_its_default(tmp_path):
    before = train(make_run(episodes=20), tmp_path, progress=False).path.read_bytes()
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["env"]["velocity_kept"], stored["settings"]["discount"]
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert train(make_run(episodes=20), tmp_path).path.read_bytes() == before
    with pytest.raises(FileExistsError, match=r"velocity_kept is 0\.75 there and 0\.5 here"):
        train(make_run(episodes=20, env={"velocity_kept": 0.5}), tmp_path)


@pytest.mark.parametrize("key", ["env", "settings", "learners", "team", "curve"])
@pytest.mark.parametrize("value", [None, 3, {}, [[]]])
def test_malformed_header_error_names_the_file(tmp_path, key, value):
    weights = Weights.load(plugins.get_pretrained_path("chaser"))
    WEIGHTS.write_arrays(tmp_path / "w.safetensors", weights.arrays, weights.header | {key: value})
    with pytest.raises(ValueError, match=r"w\.safetensors (is damaged|holds no prey)"):
        agents.make("maddpg-prey", CONFIG, weights=tmp_path / "w.safetensors")


def test_a_weight_file_cannot_name_a_module_to_import(tmp_path):
    weights = train(
        make_run(episodes=20, team="chaser", learners=("predator_0",)), tmp_path, progress=False
    )
    header = weights.header | {"team": {"name": "this:s", "options": {}}}
    WEIGHTS.write_arrays(weights.path, weights.arrays, header)
    with pytest.raises(ValueError, match="Unknown agent 'this:s'"):
        agents.make("maddpg", CONFIG, weights=tmp_path)


def test_fine_tuned_weights_store_no_command(cli, tmp_path):
    train(make_run(episodes=20), "first", progress=False)
    cli("train", "--episodes", 2, "--start-from", "first", "--out", "second")
    assert Weights.load("second").header["command"] is None


def test_critic_does_not_bootstrap_after_termination():
    trainer = Trainer(make_run(prey="random", env={"on_capture": "end", "catch_radius": 0.5}))
    trainer.run_round()
    stored = trainer.replay.split(trainer.replay.rows)
    assert (
        np.array_equal(stored.not_terminated[:, 0] == 0, stored.rewards[:, 0] > 0)
        and not stored.not_terminated.all()
    )
    critics = []
    for value in (0, 5):  # The state after termination must not matter.
        rows = torch.from_numpy(trainer.replay.rows[stored.not_terminated[:, 0] == 0][[0] * 128])
        batch, learner = trainer.replay.split(rows), Trainer(trainer.run).learners[0]
        batch.next_inputs[...] = value
        update_learners([learner], batch, torch.zeros(2, 1, 2, 128), 1)
        critics.append(learner.critic.get_arrays())
    np.testing.assert_equal(*critics)
