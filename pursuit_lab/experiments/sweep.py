"""`pursuit-collab sweep`: run a study's unfinished jobs, and aggregate the results of all."""

import itertools
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from _pursuit.checks import check_integer, check_number
from _pursuit.output.directory import LEDGER_FILE, OutputDirectory
from _pursuit.output.guard import check_inputs_preserved
from _pursuit.storage import PathLike, wrap_parse_errors
from collab_wrappers.scoring.summary import compare_means
from pursuit_lab import zoo
from pursuit_lab.evaluation.measurement import MEASUREMENT, Measurement
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments.executors import run_locally, run_on_ray
from pursuit_lab.experiments.jobs import COMMON_PREY, check_job_scorable, describe_test_setup
from pursuit_lab.experiments.partners import measure_cross_seed_return
from pursuit_lab.experiments.study import STUDY_FILE, Job, Study
from pursuit_lab.reporting import marl_eval
from pursuit_lab.reporting.results import REPORT_FILES, Results
from pursuit_lab.reporting.tables import Table

type Runs = list[tuple[Job, Measurement]]  # of one condition, one per seed
_NO_BENEFIT_NOTE = (
    "To add the benefit, delete one measurement.json and run this again. Nothing is retrained."
)
_EARLIER_RELEASE_NOTE = (
    "An earlier release measured these jobs. Pass --overwrite to measure them again without "
    "retraining."
)


def run_sweep(
    study: Study,
    out: PathLike,
    *,
    ray: str | None = None,
    workers: int | None = None,
    checkpoint_seconds: float = 30.0,
    overwrite: bool = False,
    tensorboard: bool = False,
) -> Results:
    """Train and measure every job of `study` in a subdirectory of `out`, and write the results.

    Args:
        ray: The address of a Ray cluster; by default jobs run in local processes.
        workers: The number of concurrent local jobs; by default one per core.
        checkpoint_seconds: The interval between a job's checkpoints.
        overwrite: Whether to replace what other runs wrote. A job's old files stay until its new
            ones are complete, and a job whose training is unchanged is not trained again.
        tensorboard: Whether to also write each job's learning curve for TensorBoard.

    Returns:
        One row per condition, and the error of each failed job.
    """
    if workers is not None:
        check_integer("workers", workers, 1)
        if ray:
            raise ValueError("workers limits local jobs, and has no effect with ray. Remove one.")
    check_number("checkpoint_seconds", checkpoint_seconds, 0)
    jobs, manifest, out = study.build_jobs(), study.manifest, Path(out)
    loggers = {job.name: zoo.TensorBoardLogger(out / job.name, tensorboard) for job in jobs}
    for job in {job.team: job for job in jobs}.values():
        zoo.get_trainer_class(job.make_run())  # If torch is missing, fail here, not in every job.
    # The first release kept no ledger, but wrote a study's report right after its results.
    has_report = all((out / name).exists() for name in (STUDY_FILE, "results.json"))
    outputs = OutputDirectory(out, overwrite or (has_report and not (out / LEDGER_FILE).exists()))
    _check_start_weights_preserved(jobs, out)
    for job in {job.condition: job for job in jobs}.values():
        if overwrite or not (out / job.name / zoo.MEASUREMENT_FILE).exists():
            check_job_scorable(job)
    if overwrite or not manifest.find_conflict(out):
        # The ledger identifies a study by this value, which must stay the same across releases.
        identity = manifest.description | {"prey": study.prey or zoo.DEFAULT_ALGORITHM}
        outputs.reserve([*REPORT_FILES, marl_eval.FILE_NAME], identity)
    with manifest.lock(out, overwrite) as study_directory:
        statuses, scheduled_jobs = {}, {}
        for job in jobs:
            with job.make_run().manifest.lock(out / job.name, overwrite) as directory:
                statuses[job.name] = _get_measurement_status(job, directory)
                scheduled_jobs[job.name] = replace(job, staged=directory != out / job.name)
        pending, failures = [], {}
        if overwrite or "missing" in statuses.values():  # Never combine two releases' measurements.
            pending = [job for name, job in scheduled_jobs.items() if statuses[name] != "current"]
        if pending:
            pending.sort(key=lambda job: -job.settings["n_predators"] * (job.team == "maddpg"))
            errors = _run_jobs(pending, out, ray, workers, checkpoint_seconds)
            failures = {Path(name).parts[0]: error for name, error in errors.items()}
        if len(failures) == len(jobs) and (out / "results.json").exists():
            name, error = next(iter(failures.items()))
            raise RuntimeError(
                f"Every job failed, so the results in {out} were kept. {name}: {error}"
            )
        for job in jobs:
            if scheduled_jobs[job.name].staged and job.name not in failures:
                with (job_manifest := job.make_run().manifest).lock(out / job.name, overwrite):
                    job_manifest.commit_staged_files(out / job.name)
        runs: dict[str, Runs] = defaultdict(list)
        for job in jobs:
            if job.name not in failures and (measurement := _load_measurement(out / job.name)):
                runs[job.condition].append((job, measurement))
                with closing(loggers[job.name]) as logger:
                    logger.log_curve(measurement.learning[0])
        teams = {condition: _aggregate_seeds(runs[condition], out) for condition in runs}
        notes = []
        if not pending and "earlier release" in statuses.values():
            has_benefits = all(team.benefits for team in teams.values())
            notes = [_EARLIER_RELEASE_NOTE if has_benefits else _NO_BENEFIT_NOTE]
        results = Results(
            title=study.title,
            teams=teams,
            setup=manifest.description,
            failures=failures,
            notes=notes,
            more_tables=[_compare_blind_controls(runs, teams)],
        )
        entries = [_make_entry(*run) for run in itertools.chain(*runs.values())]
        marl_eval_file = {marl_eval.FILE_NAME: marl_eval.encode_entries(entries)}
        outputs.write(results.encode_files() | marl_eval_file)
        if study_directory != out:
            manifest.commit_staged_files(out)
    return results


def _check_start_weights_preserved(jobs: list[Job], output_directory: Path) -> None:
    """Raise `FileExistsError` if a job would replace weights that any job starts from."""
    if start_files := {start.path for job in jobs if (start := job.make_run().start)}:
        replaced_files = [
            output_directory / job.name / zoo.WEIGHTS_FILE
            for job in jobs
            if job.make_run().manifest.find_conflict(output_directory / job.name)
        ]
        check_inputs_preserved(replaced_files, start_files)


def _get_measurement_status(
    job: Job, directory: Path
) -> Literal["current", "earlier release", "missing"]:
    """Return whether `directory` holds a measurement of its weights under the test setup of `job`."""
    expected = describe_test_setup(job, directory)
    if not (measurement := _load_measurement(directory)) or not expected["weights"]:
        return "missing"
    stored = MEASUREMENT.read_json(directory / zoo.MEASUREMENT_FILE).get("test_setup")
    if stored is None:
        return "earlier release" if len(measurement.rewards) == job.test_episodes else "missing"
    return "current" if stored == expected else "missing"


def _aggregate_seeds(runs: Runs, out: Path) -> Measurement:
    """Return one condition's row. For learned teams it includes cross-play between the seeds."""
    row, runners = Measurement.over_seeds([measurement for _, measurement in runs]), []
    for job, _ in runs if zoo.is_algorithm_name(runs[0][0].team) else ():
        run = job.make_run()
        team, prey = run.players(zoo.Weights.load(out / job.name))
        opponent = COMMON_PREY if zoo.is_algorithm_name(run.prey) else prey
        runners.append(RolloutRunner.from_config(run.config, team, opponent, job.seed))
    return replace(row, cross_play=measure_cross_seed_return(runners))


def _make_entry(job: Job, measurement: Measurement) -> marl_eval.Entry:
    algorithm, config = job.condition.replace(f", task={job.task}", ""), job.make_run().config
    return marl_eval.Entry(job.task, algorithm, job.seed, measurement, config.max_cycles)


def _compare_blind_controls(runs: dict[str, Runs], teams: dict[str, Measurement]) -> Table:
    """Compare each benefit with the return that the same condition loses when trained blind."""
    rows = []
    for sighted, blind in itertools.permutations(runs, 2):
        job, control = runs[sighted][0][0], runs[blind][0][0]
        is_control = (job.team, job.episodes) == (control.team, control.episodes)
        is_control &= job.settings | {"see_teammates": False} == control.settings
        returns = [[m.short_reward.mean for _, m in runs[name]] for name in (sighted, blind)]
        if is_control and min(map(len, returns)) > 1 and (benefit := teams[sighted].benefit):
            gap = compare_means(*returns)
            means = [f"{teams[name].short_reward:.1f}" for name in (sighted, blind)]
            loss = f"{gap.difference:z.1f} ± {gap.ci95:.1f}"
            rows.append([sighted, *means, loss, f"{benefit:.1f}"])
    caption = "The benefit, beside the reward that is lost by training blind to teammates"
    return Table(caption, ["team", "reward", "trained blind", "lost", "benefit"], rows)


def _load_measurement(directory: Path) -> Measurement | None:
    if not (path := directory / zoo.MEASUREMENT_FILE).exists():
        return None
    stored = MEASUREMENT.read_json(path)
    with wrap_parse_errors(f"{path} is damaged; delete it to measure the job again"):
        return Measurement.from_json(stored)


def _run_jobs(
    jobs: list[Job], out: Path, ray: str | None, workers: int | None, seconds: float
) -> dict[str, str]:
    episode_counts, total = defaultdict[str, int](int), sum(job.episodes for job in jobs)
    with tqdm(total=total, unit=" episodes", mininterval=1, smoothing=0.01) as bar:

        def update_progress(job: Job, episodes: int) -> None:
            bar.update(min(episodes, job.episodes) - episode_counts[job.name])
            episode_counts[job.name] = min(episodes, job.episodes)

        if ray:
            return run_on_ray(jobs, out, seconds, update_progress, ray)
        return run_locally(jobs, out, seconds, update_progress, workers)
