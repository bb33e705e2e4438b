"""Without --overwrite, a file is replaced only by a repetition of the run that wrote it."""

from pathlib import Path

import pytest

import pursuit_env
import pursuit_lab
from collab_wrappers import RecordTrajectories

EVALUATE = ("evaluate", "chaser", "--episodes", 1, "--benefit-episodes", 20)
EVALUATE += ("--set", "max_cycles=500", "--set", "n_predators=2", "--set", "baselines=false")
COMMANDS = {  # the arguments, and one of the output files
    "evaluate": ((*EVALUATE, "--out", "."), "report.html"),
    "reproduce": (("reproduce", "--out", "."), "convergence.png"),
    "sweep": (("sweep", "s.toml", "--out", "."), "tradeoff.png"),
    "train": (("train", "--episodes", 1, "--out", "."), "learning.png"),
    "calibrate": (("calibrate", "--out", "."), "calibration.png"),
    "export": (("export", "a.npz", "b.npz"), "b.npz"),
    "score": (("score", "a.npz", "--plot", "plot.png"), "plot.png"),
    "watch": (("watch", "--steps", 2, "--gif", "episode.gif"), "episode.gif"),
    "play": (("play", "--out", "game.npz"), "game.npz"),
}


@pytest.fixture
def input_files(cli, episode):
    Path("s.toml").write_text('teams = ["chaser"]\nepisodes = 1\ntest_episodes = 1')
    episode(env := RecordTrajectories(pursuit_env.parallel_env(max_cycles=300)))
    env.save("a.npz")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_is_not_replaced(cli, input_files, name):
    command, file_name = COMMANDS[name]
    Path(file_name).write_text("user data")
    assert "--overwrite" in cli(*command, status=1)
    assert Path(file_name).read_text() == "user data"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["evaluate", "train", "export", "score", "watch"])
def test_a_file_is_replaced_on_request_and_by_the_same_run(cli, input_files, name):
    command, file_name = COMMANDS[name]
    Path(file_name).write_text("user data")
    cli(*command, "--overwrite")
    files = sorted(Path().iterdir())
    cli(*command)
    assert Path(file_name).read_bytes() != b"user data" and sorted(Path().iterdir()) == files


@pytest.mark.parametrize("name", COMMANDS)
def test_an_unwritable_destination_is_reported_before_the_run(cli, input_files, name):
    *command, destination = COMMANDS[name][0]
    assert "Cannot write in the directory a.npz" in cli(*command, f"a.npz/{destination}", status=1)


def test_an_export_does_not_replace_its_recording(cli, input_files):
    assert "would replace the input file a.npz" in cli(
        "export", "a.npz", "a.npz", "--overwrite", status=1
    )


@pytest.mark.slow
def test_default_destinations_never_collide(cli):
    for seed in (0, 1, 0):
        cli(*EVALUATE, "--seed", seed)
        cli("train", "--episodes", 1 + seed)
    assert sorted(map(str, Path().glob("*/*"))) == [
        "results/evaluate",
        "results/evaluate-2",
        "runs/maddpg-seed0",
        "runs/maddpg-seed0-2",
    ]


def test_two_policies_of_one_name_are_two_runs(tmp_path):
    options = {"episodes": 1, "benefit_episodes": 20, "baselines": False, "out": tmp_path}
    pursuit_lab.evaluate(lambda observations: observations[..., 8:10], **options)
    with pytest.raises(FileExistsError, match="this run did not write it"):
        pursuit_lab.evaluate(lambda observations: 1.01 * observations[..., 8:10], **options)


def test_a_sweep_skips_a_default_directory_with_another_report(cli, input_files, monkeypatch):
    def run_sweep(study, out, **options):
        raise ValueError(f"The destination is {out}.")

    monkeypatch.setattr("pursuit_lab.experiments.sweep.run_sweep", run_sweep)
    Path("runs/s").mkdir(parents=True)
    Path("runs/s/report.html").write_text("user data")
    assert "is runs/s-2." in cli("sweep", "s.toml", status=1)
    assert "is runs/s." in cli("sweep", "s.toml", "--overwrite", status=1)
