"""Files of every released format version must keep opening. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

import agents
from _pursuit.output.directory import LEDGER, LEDGER_FILE
from _pursuit.storage import compute_digest
from agents.maddpg.settings import Settings
from agents.maddpg.trainer import train
from agents.ppo.settings import Settings as PpoSettings
from agents.training.run import Run
from agents.training.weights import Weights
from collab_wrappers import load_trajectories
from pursuit_env import Config
from pursuit_lab import Measurement, Results
from pursuit_lab.evaluation.measurement import MEASUREMENT
from pursuit_lab.experiments.calibration import CALIBRATION
from pursuit_lab.experiments.study import Study

STORED = Path(__file__).parent / "stored" / "version-1"
SETTINGS = Settings(hidden=4, batch_size=8, warmup_steps=0, steps_per_update=10, n_envs=1)
RUN = Run(team="chaser", episodes=3, settings=SETTINGS)


def test_version_1_trajectories_load():
    (episode,) = load_trajectories(STORED / "run.npz")
    assert (episode.n_steps, episode.probe, episode.cast.isolated) == (5, "predator_1", True)
    assert episode.viewer is None
    assert (episode.actions == 0.5).all() and (episode.pendulum == episode.positions[:, 1]).all()


def test_maddpg_checkpoint_resumes_to_the_stored_weights(tmp_path):
    episode_counts = []
    resumed = train(
        RUN,
        shutil.copytree(STORED / "interrupted", tmp_path / "run"),
        progress=episode_counts.append,
    )
    assert episode_counts == [3]
    config, observations = Config.of("pursuit-v0"), [[0.1] * 12]
    old, new = (
        agents.make("maddpg-prey", config, weights=path, noise=0)(observations)
        for path in (STORED, resumed.path)
    )
    assert old.any() and new == pytest.approx(old, abs=1e-3)


def test_version_1_results_and_calibration_load():
    old = json.loads((STORED / "sweep/results.json").read_text())["teams"]["spring"]
    team = Results.load(STORED / "sweep").teams["spring"]
    assert (team.score.mean, team.strength.mean) == (old["score"]["mean"], old["second_opinion"])
    assert (team.verdict, team.influence, team.common_pendulum) == (
        "not measured",
        [],
        old["influence"],
    )
    calibration = CALIBRATION.read_json(STORED / "calibration.json")
    assert calibration["team_size"]["spring"]["3"]["detected"] == 1


@pytest.mark.slow
def test_version_1_sweep_loads_unchanged_and_can_be_reevaluated(cli, tmp_path):
    shutil.copytree(STORED / "sweep", tmp_path / "out")
    (tmp_path / "out/report.html").write_text("the report of that release")
    job, old = tmp_path / "out/spring_seed0", Results.load("out").teams["spring"]
    before = {path: path.read_bytes() for path in job.iterdir()}
    assert "To add the benefit" in cli("sweep", STORED / "study.toml", "--out", "out")
    assert Results.load("out").teams["spring"] == old
    assert before == {path: path.read_bytes() for path in before}
    (job / "measurement.json").unlink()
    cli("sweep", STORED / "study.toml", "--out", "out")
    new = Results.load("out").teams["spring"]
    assert new.benefit and new.own_prey.score.mean == pytest.approx(old.score.mean, abs=0.2)
    assert (job / "weights.safetensors").read_bytes() == before[job / "weights.safetensors"]


def test_version_2_files_and_ledger_load():
    stored = STORED.parent / "version-2"
    (episode,) = load_trajectories(stored / "run.npz")
    assert (episode.n_steps, episode.viewer) == (5, "predator_0")
    job, team = stored / "sweep/spring_seed0", Results.load(stored / "sweep").teams["spring"]
    measurement = Measurement.from_json(MEASUREMENT.read_json(job / "measurement.json"))
    assert measurement.benefit == team.benefit
    assert team.benefit.n == 2000 and Weights.load(job).rules["catchers"] == 1
    assert (
        not Study.load(STORED / "study.toml").build_jobs()[0].make_run().manifest.find_conflict(job)
    )
    ledger = LEDGER.read_json(stored / "sweep" / LEDGER_FILE)["files"]
    assert ledger["results.json"][1] == compute_digest((stored / "sweep/results.json").read_bytes())


@pytest.mark.slow
def test_version_2_sweep_loads_without_reevaluation(cli):
    stored = STORED.parent / "version-2/sweep"
    shutil.copytree(stored, "out")
    assert "An earlier release measured" in cli("sweep", STORED / "study.toml", "--out", "out")
    assert Results.load("out").teams == Results.load(stored).teams


def test_ppo_checkpoint_resumes_to_the_stored_weights(tmp_path):
    stored, episode_counts = STORED.parent / "version-2/ppo", []
    settings = PpoSettings(hidden=4, n_envs=4, recurrent=True)
    run = Run(team="mappo", episodes=12, settings=settings)
    resumed = train(
        run,
        shutil.copytree(stored / "interrupted", tmp_path / "run"),
        progress=episode_counts.append,
    )
    config, observations = Config.of("pursuit-v0"), [[0.1] * 12] * 3
    old, new = (
        agents.make("mappo", config, weights=path, noise=0)(observations)
        for path in (stored, resumed.path)
    )
    assert episode_counts == [12] and old.any() and new == pytest.approx(old, abs=1e-3)


@pytest.mark.parametrize("version, verdict", [(2, "independent"), (3, "inconclusive")])
def test_third_party_results_load_with_their_stored_verdict(version, verdict):
    directory = STORED.parent / f"version-{version}/third-party"
    (stored,) = json.loads((directory / "results.json").read_text())["teams"].values()
    evaluation = Results.load(directory)
    assert evaluation.verdict == stored["verdict"] == verdict
    assert evaluation.short_score.mean == evaluation.score.mean == stored["score"]["mean"]
    assert "Per episode of transport" in str(evaluation) and "Prey" not in str(evaluation)
