"""Run one job of a study. As a subprocess it prints its progress, and exits if stdout closes."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from _pursuit.storage import compute_digest
from collab_wrappers import Estimate, summarize
from collab_wrappers.scoring.statistic import DELAY_EMBEDDING
from pursuit_lab import zoo
from pursuit_lab.evaluation.animation import add_animation
from pursuit_lab.evaluation.measurement import MEASUREMENT, Measurement
from pursuit_lab.evaluation.metrics import score
from pursuit_lab.evaluation.pipeline import MeasurementConfig, measure_team
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments.study import Job
from pursuit_lab.experiments.training import get_test_config, train_with_scores

PROGRESS_PREFIX = "episodes done:"
COMMON_PREY = "evader"  # Teams that were trained against different prey are compared on it.


def measure_trained_team(
    runner: RolloutRunner, weights: zoo.Weights, episodes: int, animate: bool = True
) -> Measurement:
    """Measure a team against its training prey in `runner` and, if that learned, `COMMON_PREY`."""
    is_prey_learned = set(runner.config.prey) <= set(weights.header["learners"])
    own_name = "trained against it" if is_prey_learned else weights.header["prey"]["name"]
    common_runner = runner.with_opponents(COMMON_PREY) if is_prey_learned else runner
    prey_name = COMMON_PREY if is_prey_learned else own_name
    measurement = measure_team(common_runner, prey_name, MeasurementConfig(episodes))
    return replace(
        add_animation(measurement, common_runner) if animate else measurement,
        own_prey=_measure_study_protocol(runner, own_name, episodes),
        learning=[weights.header["curve"]],
    )


def _measure_study_protocol(runner: RolloutRunner, prey_name: str, episodes: int) -> Measurement:
    """Measure return and score, and the score under the protocol of Barton et al."""
    steps = runner.config.max_cycles
    paper = score.collect_scores(runner, episodes, pendulum_mode="paper", pendulum_viewer=False)
    return Measurement(
        prey=prey_name,
        long_episode=f"{steps:,}-step episode",
        rewards=runner.collect_rollouts(episodes, steps).returns.tolist(),
        short_reward=Estimate.of(runner.collect_rollouts(100 * episodes).returns),
        scores=summarize(score.collect_scores(runner, episodes)),
        study_protocol=score.summarize_with_curve(score.recompute_scores(paper, DELAY_EMBEDDING)),
    )


def check_job_scorable(job: Job) -> None:
    """Raise `ValueError` if no test episode has a score, with random actions for a learning team."""
    run = job.make_run()
    policies = run.make_fixed_policies()
    team, prey = policies.get("predator", "random"), policies.get("prey", COMMON_PREY)
    runner = RolloutRunner.from_config(get_test_config(run), team, prey, job.seed)
    for episode_count in (1, job.test_episodes):
        results = score.collect_scores(runner, episode_count)
        if any(result.valid for result in results):
            return
    raise ValueError(f"{job.condition} cannot be scored: {results[0].reason}.")


def describe_test_setup(job: Job, directory: Path) -> dict[str, Any]:
    """Return the inputs of the measurement in `directory`, which are stored to detect staleness."""
    weights_file = directory / zoo.WEIGHTS_FILE
    return {
        "measurement_version": MEASUREMENT.version,
        "test_episodes": job.test_episodes,
        "animate": job.animate,
        "weights": compute_digest(weights_file.read_bytes()) if weights_file.exists() else None,
    }


def run_job(
    job: Job, directory: Path, checkpoint_seconds: float, progress: bool | Callable[[int], None]
) -> None:
    """Train or resume `job`, measure the team, and write `directory/measurement.json`."""
    run = job.make_run()
    weights = train_with_scores(
        run, directory, progress=progress, checkpoint_seconds=checkpoint_seconds
    )
    team, prey = run.players(weights)
    runner = RolloutRunner.from_config(get_test_config(run), team, prey, job.seed)
    measurement = measure_trained_team(runner, weights, job.test_episodes, job.animate)
    content = measurement.to_json() | {"test_setup": describe_test_setup(job, directory)}
    MEASUREMENT.write_json(directory / zoo.MEASUREMENT_FILE, content)


if __name__ == "__main__":
    job, directory = Job(**json.loads(sys.argv[1])), Path(sys.argv[2])
    run_job(job, directory, float(sys.argv[3]), lambda n: print(PROGRESS_PREFIX, n, flush=True))
