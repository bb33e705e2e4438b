import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pursuit_lab
from pursuit_lab.cli.arguments import main

pytestmark = pytest.mark.slow

STUDY = """
teams = ["ippo"]
seeds = [0, 1]
episodes = 1_280
test_episodes = 1
[settings]
task = "pincer"
see_teammates = [true, false]
n_envs = 128
"""


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory, in_process_jobs):
    directory = tmp_path_factory.mktemp("leaderboard")
    (directory / "study.toml").write_text(STUDY)
    study_file = str(directory / "study.toml")
    assert main(["sweep", study_file, "--out", str(directory), "--tensorboard"]) == 0
    return directory


def test_a_sweep_of_ppo_has_cross_play_and_its_blind_control(sweep_directory):
    teams = pursuit_lab.Results.load(sweep_directory).teams
    sighted, blind = teams.values()
    assert blind.seed_verdicts == ["independent"] * 2 != sighted.seed_verdicts
    assert sighted.prey == "evader" and sighted.cross_play.n == 2 and sighted.cross_play.mean > 0
    loss = sighted.short_reward.mean - blind.short_reward.mean
    assert (
        f">{loss:z.1f} ± "
        in (sweep_directory / "report.html").read_text().partition("trained blind")[2]
    )
    assert len(list(sweep_directory.glob("*/tensorboard/events*"))) == 4


def test_the_leaderboard_row_equals_the_sweeps(sweep_directory, cli):
    directories = sorted(sweep_directory.glob("ippo_see_teammates=True*"))
    assert "cross-play" in cli("leaderboard", *directories, "--task", "pincer", "--name", "mine")
    actual = pursuit_lab.Results.load("results/leaderboard").teams["mine"]
    expected = next(iter(pursuit_lab.Results.load(sweep_directory).teams.values()))
    for name in ("short_reward", "benefit", "cross_play", "verdict"):
        assert getattr(actual, name) == getattr(expected, name)
    runs = json.loads(Path("results/leaderboard/marl-eval.json").read_text())["pursuit-collab"]
    assert runs["pincer"]["mine"]["seed_1"]["step_10"]["step_count"] == 1_280 * 25
    assert "trained with" in cli("leaderboard", *directories, "--task", "tag", status=1)
    assert "identical actions" in cli("leaderboard", "spring", "spring", status=1)


@pytest.mark.integration
def test_marl_eval_reads_the_exported_file(sweep_directory, root):
    subprocess.run([root / "environments/create.sh", "peer-marl-eval"], check=True)
    code = """
import json, sys
from marl_eval.utils.data_processing_utils import create_matrices_for_rliable, data_process_pipeline
data = data_process_pipeline(json.load(open(sys.argv[1])), [])
final, curves = create_matrices_for_rliable(data, "pursuit-collab", [])
print(json.dumps([[m.tolist() for m in data["mean_return"].values()] for data in (final, curves)]))
"""
    python = root / ".venvs/peer-marl-eval/bin/python"
    final, curves = json.loads(
        subprocess.check_output([python, "-c", code, sweep_directory / "marl-eval.json"])
    )
    means = [
        team.short_reward.mean for team in pursuit_lab.Results.load(sweep_directory).teams.values()
    ]
    assert np.mean(final, axis=(1, 2)) == pytest.approx(means) and np.shape(curves) == (2, 2, 1, 10)
