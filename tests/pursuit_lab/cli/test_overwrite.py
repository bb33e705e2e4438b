"""Commands preserve their inputs, and replace old results only with complete new ones."""

import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import agents
import pursuit_lab
from _pursuit.output.directory import OutputDirectory
from agents.maddpg.plugins import get_pretrained_path
from agents.ppo.settings import Settings
from agents.ppo.trainer import Run, train

RUN = Run(team="mappo", episodes=12, settings=Settings(hidden=4, n_envs=4))
STUDY = 'teams = ["ippo"]\nteam_sizes = [2]\nepisodes = 8\ntest_episodes = 1\n'
STUDY += "[settings]\nhidden = 4\n"


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


def raise_at_episode_8(episode_count):
    if episode_count == 8:
        raise KeyboardInterrupt


def test_in_place_fine_tuning_resumes_and_keeps_the_start_weights(tmp_path):
    directory = tmp_path / "run"
    start_bytes = train(RUN, directory, progress=False).path.read_bytes()
    expected = train(replace(RUN, start_from=directory), tmp_path / "reference", progress=False)
    original_files = read_files(directory)

    def run_fine_tuning(progress):
        run = replace(RUN, start_from=directory)
        return train(run, directory, overwrite=True, progress=progress, checkpoint_seconds=0)

    with pytest.raises(KeyboardInterrupt):
        run_fine_tuning(raise_at_episode_8)
    assert read_files(directory) == original_files
    for expected_episodes in ([8, 12], []):  # The second call finds the run finished.
        episodes = []
        assert run_fine_tuning(episodes.append).path.read_bytes() == expected.path.read_bytes()
        assert episodes == expected_episodes
    assert [path.read_bytes() for path in directory.glob("start-*")] == [start_bytes]
    assert not (directory / ".pending").exists()


@pytest.mark.parametrize("failing_file", ["weights.safetensors", "run.json"])
def test_a_failure_while_replacing_files_is_recoverable(tmp_path, monkeypatch, failing_file):
    directory, replace_path = tmp_path / "run", Path.replace
    start_bytes = train(RUN, directory, progress=False).path.read_bytes()
    expected = train(replace(RUN, start_from=directory), tmp_path / "reference", progress=False)

    def replace_or_fail(source, target):
        if target == directory / failing_file:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace_path(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=failing_file):
        patch.setattr(Path, "replace", replace_or_fail)
        train(replace(RUN, start_from=directory), directory, overwrite=True, progress=False)
    episodes = []
    train(replace(RUN, start_from=directory), directory, overwrite=True, progress=episodes.append)
    files = read_files(directory)
    assert files.items() >= read_files(expected.path.parent).items()
    assert start_bytes in files.values() and episodes == []


def test_overwrite_removes_the_previous_runs_derived_files(tmp_path):
    train(RUN, tmp_path, progress=False, tensorboard=True)
    (old_events,) = (tmp_path / "tensorboard").iterdir()
    (tmp_path / "measurement.json").write_text("{}")
    train(replace(RUN, seed=1), tmp_path, progress=False, tensorboard=True, overwrite=True)
    (new_events,) = (tmp_path / "tensorboard").iterdir()
    assert new_events != old_events and not (tmp_path / "measurement.json").exists()


@pytest.mark.parametrize(
    "command",
    [
        "train --team mappo --prey a --out a",
        "watch --team a --gif a/weights.safetensors",
        "play --prey a --out a/weights.safetensors",
        "evaluate a/results.json --out a",
        "leaderboard a/results.json --out a",
        "sweep a/study.json --out a",
    ],
)
def test_a_command_does_not_replace_its_input(cli, command):
    Path("a").mkdir()
    for name in ("weights.safetensors", "results.json"):
        shutil.copy(get_pretrained_path("maddpg"), f"a/{name}")
    Path("a/study.json").write_text(STUDY)
    original_files = read_files("a")
    assert "would replace the input file" in cli(*command.split(), "--overwrite", status=1)
    assert read_files("a").items() >= original_files.items()


def test_training_does_not_replace_the_weights_of_a_policy_object(tmp_path):
    train(RUN, tmp_path, progress=False)
    run = Run(team=agents.make("mappo", RUN.config, weights=tmp_path), prey="ippo", episodes=4)
    with pytest.raises(FileExistsError, match="would replace the input file"):
        train(run, tmp_path, overwrite=True)


def test_a_sweep_does_not_replace_its_start_weights(cli):
    train(replace(RUN, team="ippo"), "out/ippo_seed0", progress=False)
    original_files = read_files("out/ippo_seed0")
    Path("s.toml").write_text('teams = ["ippo"]\n[settings]\nstart_from = "out/ippo_seed{seed}"')
    error = cli("sweep", "s.toml", "--out", "out", "--overwrite", status=1)
    assert "would replace the input file" in error
    assert read_files("out/ippo_seed0") == original_files


@pytest.mark.slow
@pytest.mark.usefixtures("in_process_jobs")
def test_a_sweep_repeats_only_the_work_that_changed(cli):
    def run_sweep(study, *arguments, status=0):
        Path("s.toml").write_text(study)
        return cli("sweep", "s.toml", "--out", "out", *arguments, status=status)

    weights = Path("out/ippo_seed0/weights.safetensors")
    run_sweep(STUDY)
    modified_time = weights.stat().st_mtime_ns
    longer_test = STUDY.replace("test_episodes = 1", "test_episodes = 2")
    assert "test_episodes is 1 there and 2 here" in run_sweep(longer_test, status=1)
    run_sweep(longer_test, "--overwrite")
    results = pursuit_lab.Results.load("out")
    assert results.teams["ippo"].score.n == results.setup["test_episodes"] == 2
    assert results.setup["prey"] == results.teams["ippo"].prey == "evader"
    assert weights.stat().st_mtime_ns == modified_time

    # The previous release recorded the default prey as "maddpg".
    stored = json.loads(Path("out/study.json").read_text())
    Path("out/study.json").write_text(json.dumps(stored | {"prey": "maddpg"}))
    assert "ippo is " in run_sweep(longer_test)

    original_files = [read_files("out"), read_files(weights.parent)]
    diverging = longer_test + "learning_rate = 1e38"
    assert "were kept" in run_sweep(diverging, "--overwrite", status=1)
    assert [read_files("out"), read_files(weights.parent)] == original_files

    run_sweep(STUDY.replace("episodes = 8", "episodes = 4"), "--overwrite")
    assert pursuit_lab.Results.load("out").teams["ippo"].learning[0][-1]["episodes"] == 4
    for path in ("out/study.json", "out/ippo_seed0/run.json"):
        assert json.loads(Path(path).read_text())["episodes"] == 4
    assert not list(Path("out").rglob(".pending"))


def test_a_full_disk_names_the_file_and_keeps_all_old_results(tmp_path, monkeypatch):
    outputs, write_bytes = OutputDirectory(tmp_path, overwrite=True), Path.write_bytes
    outputs.write({"report.html": b"old", "table.tex": b"old"})

    def write_or_fail(path, content):
        if path.name == "table.tex":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_or_fail)
    with pytest.raises(OSError, match=f"{tmp_path}/table.tex: No space left") as caught:
        outputs.write({"report.html": b"new", "table.tex": b"new"})
    assert caught.value.errno == errno.ENOSPC
    assert [path.read_bytes() for path in tmp_path.glob("[!.]*")] == [b"old", b"old"]


def test_overwrite_removes_a_figure_that_the_new_results_lack(tmp_path):
    for run, files in enumerate([{"report.html": b"0", "plot.png": b"0"}, {"report.html": b"1"}]):
        outputs = OutputDirectory(tmp_path, overwrite=True)
        outputs.reserve(["report.html", "plot.png"], run)
        outputs.write(files)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["report.html"]
