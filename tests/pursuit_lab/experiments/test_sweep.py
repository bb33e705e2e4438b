import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pursuit_lab.cli.arguments import main
from pursuit_lab.experiments.study import Study

STUDY = """
teams = ["maddpg", "ippo"]
team_sizes = [2]
episodes = 360
test_episodes = 2
[settings]
batch_size = 128
warmup_steps = 500
n_envs = 20
buffer_size = 3000
"""
PARTLY_DIVERGING_STUDY = """
teams = ["maddpg"]
team_sizes = [2]
episodes = 40
test_episodes = 1
settings = [
    { n_envs = 20, warmup_steps = 500, batch_size = 128, learning_rate = 1e38 },
    { n_envs = 20, warmup_steps = 500, batch_size = 128, learning_rate = 0.003, seeds = [0, 1] },
]
"""


def read_outputs(directory):
    files = [directory / "results.json", *sorted(directory.glob("*/weights.safetensors"))]
    return [path.read_bytes() for path in files]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A directory with `study.toml` and the output `out` of an uninterrupted sweep."""
    directory = tmp_path_factory.mktemp("sweep")
    (directory / "study.toml").write_text(STUDY)
    assert main(["sweep", str(directory / "study.toml"), "--out", str(directory / "out")]) == 0
    return directory


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_a_different_study_is_rejected(reference, tmp_path, cli):
    arguments = ["sweep", str(reference / "study.toml"), "--out", "out", "--workers", "1"]
    command = [sys.executable, "-m", "pursuit_lab", *arguments, "--checkpoint-seconds", "0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("out/*/checkpoint.safetensors")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not list(tmp_path.glob("out/*/weights.safetensors"))
    cli(*arguments)
    Path("other.toml").write_text(STUDY.replace("360", "340"))
    error = cli("sweep", "other.toml", "--out", "out", status=1)
    assert "episodes is 360 there and 340 here" in error
    assert read_outputs(tmp_path / "out") == read_outputs(reference / "out")


@pytest.mark.slow
def test_a_two_node_ray_cluster_that_loses_workers_gives_the_same_results(
    reference, tmp_path, root
):
    cluster = [root / "tests/loopback_only.sh", sys.executable, root / "tests/ray_cluster.py"]
    process = subprocess.run(
        [*cluster, reference / "study.toml", tmp_path / "out"],
        env=os.environ | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    for job in ("maddpg_seed0", "ippo_seed0"):
        assert f"killed the worker of {job}" in process.stdout
    assert read_outputs(tmp_path / "out") == read_outputs(reference / "out")


@pytest.mark.slow
def test_a_failed_job_is_reported_and_the_others_are_aggregated_over_seeds(cli, tmp_path):
    Path("s.toml").write_text(PARTLY_DIVERGING_STUDY)
    cli("sweep", "s.toml", "--out", "out", status=1)
    results = json.loads(Path("out/results.json").read_text())
    assert list(results["teams"]) == ["maddpg, learning_rate=0.003"]
    assert len(results["failures"]) == 1
    (team,) = results["teams"].values()
    jobs = [
        json.loads(path.read_text()) for path in sorted(tmp_path.glob("out/*/measurement.json"))
    ]
    assert team["unit"] == "training seeds"
    assert team["scores"]["values"] == pytest.approx([job["score"]["mean"] for job in jobs])
    report = Path("out/report.html").read_text()
    assert "Failed jobs" in report and "Learning" in report


def test_a_settings_table_can_select_teams_and_seeds(tmp_path):
    text = 'teams = ["mappo", "maddpg"]\nseeds = [0, 1, 2]\n'
    text += '[[settings]]\nteams = "mappo"\nepochs = [2, 8]\n'
    text += '[[settings]]\nteams = "maddpg"\nseeds = [7]\nepisodes = 50\n'
    (tmp_path / "s.toml").write_text(text)
    jobs = Study.load(tmp_path / "s.toml").build_jobs()
    actual = [(job.condition, job.seed, job.episodes, job.make_run().prey) for job in jobs[-2:]]
    assert len(jobs) == 7
    assert actual == [("mappo, epochs=8", 2, 100_000, "evader"), ("maddpg", 7, 50, "maddpg")]


def test_settings_apply_to_the_teams_that_accept_them(tmp_path):
    text = 'teams = ["chaser", "spring"]\nteam_sizes = [2, 4]\n'
    text += "[[settings]]\nstiffness = [1, 2]\n[[settings]]\nstiffness = 3\n"
    (tmp_path / "s.toml").write_text(text)
    jobs = Study.load(tmp_path / "s.toml").build_jobs()
    assert len({job.name for job in jobs}) == len(jobs) == 8
    assert jobs[0].condition == "chaser, 2 predators"
    assert jobs[-1].condition == "spring, 4 predators, stiffness=3"


@pytest.mark.parametrize(
    "text, message",
    [
        ('team = ["maddpg"]', "Did you mean 'teams'"),
        ('teams = ["madpg"]', "Did you mean 'maddpg'"),
        ("teams = [maddpg]", "line 1"),
        ("seeds = [0]", "teams is missing"),
        ('teams = ["maddpg"]\nprey = "this:s"', "Unknown prey 'this:s'"),
        ('teams = ["maddpg"]\nseeds = [1, 1]', "no duplicates"),
        ('teams = ["maddpg"]\nteam_sizes = [3, 1]', "n_predators must be at least 2"),
        ('teams = ["maddpg"]\nepisodes = "many"', "episodes must be an integer"),
        ('teams = ["maddpg"]\n[settings]\nstiffness = 2', "Unknown setting 'stiffness'"),
        ('teams = ["spring"]\n[settings]\nstiffness = [2, -1]', "stiffness must be at least 0"),
        ('teams = ["maddpg"]\n[settings]\nstart_from = "nowhere"', "no weights at nowhere"),
        ('teams = ["ippo"]\n[settings]\npredator_speed = 0', "ippo cannot be scored"),
    ],
)
def test_an_invalid_study_is_rejected_before_any_job_runs(cli, text, message):
    Path("s.toml").write_text(text + "\n")
    assert message in cli("sweep", "s.toml", "--out", "out", status=1)
    assert not Path("out").exists()
