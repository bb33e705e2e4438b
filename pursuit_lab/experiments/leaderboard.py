"""`pursuit-collab leaderboard`: a row of the benchmark, for policies trained by any means."""

from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from _pursuit.output.directory import OutputDirectory
from _pursuit.storage import PathLike
from pursuit_env.game.tasks import expand_task
from pursuit_env.policies.resolver import PolicySpec, get_policy_name, is_weights_path
from pursuit_lab import zoo
from pursuit_lab.evaluation.animation import add_animation
from pursuit_lab.evaluation.backends.pursuit import SHORT_STEPS, build_config
from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.evaluation.pipeline import MeasurementConfig, check_policies, measure_team
from pursuit_lab.evaluation.policies.isolation import preserve_user_state
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments.evaluate import open_output_directory
from pursuit_lab.experiments.jobs import COMMON_PREY
from pursuit_lab.experiments.partners import measure_cross_seed_return
from pursuit_lab.reporting import marl_eval
from pursuit_lab.reporting.results import REPORT_FILES, Results


def leaderboard(
    teams: Sequence[PolicySpec],
    *,
    task: str = "tag",
    name: str | None = None,
    out: PathLike | OutputDirectory | None = None,
    overwrite: bool = False,
) -> Results:
    """Measure one algorithm on a task, by the protocol of the benchmark's own rows.

    Args:
        teams: One trained team per seed, each as `evaluate` takes it.
        task: `"tag"`, `"fog"` or `"pincer"`.
        name: The row's label.
        out: A directory for the files that `evaluate` writes, and for `marl-eval.json`.
        overwrite: Whether to replace files in `out` that another run wrote.

    Returns:
        One row, with intervals over the training seeds.
    """
    if isinstance(teams, str) or not isinstance(teams, Sequence) or not teams:
        raise TypeError("leaderboard takes a list with one trained team per seed as `teams`.")
    outputs = open_output_directory(out, overwrite, teams)
    with preserve_user_state(teams):
        return _measure_row(teams, task, name or get_policy_name(teams[0]), outputs)


def _measure_row(
    teams: Sequence[PolicySpec], task: str, name: str, outputs: OutputDirectory | None
) -> Results:
    config = build_config(**expand_task({"task": task}))
    runners = [RolloutRunner.from_config(config, t, COMMON_PREY, i) for i, t in enumerate(teams)]
    fingerprints = [check_policies(replace(runner, seed=0)) for runner in runners]
    if len(set(fingerprints)) < len(fingerprints):
        raise ValueError("Two teams have identical actions. Pass each training seed's team once.")
    if outputs:
        outputs.reserve([*REPORT_FILES, marl_eval.FILE_NAME], [task, name, fingerprints])
    entries = []
    for team, runner in zip(teams, tqdm(runners, unit=" seeds", leave=False, disable=None)):
        measurement, steps = measure_team(runner, COMMON_PREY, MeasurementConfig()), SHORT_STEPS
        measurement = measurement if runner.seed else add_animation(measurement, runner)
        if is_weights_path(team):
            header = zoo.Weights.load(team).header  # type: ignore[arg-type]
            measurement = replace(measurement, learning=[header["curve"]])
            steps = header["env"]["max_cycles"]
        entries.append(marl_eval.Entry(task, name, runner.seed, measurement, steps))
    row = Measurement.over_seeds([entry.measurement for entry in entries])
    row = replace(row, cross_play=measure_cross_seed_return(runners))
    setup = {"task": task, "seeds": len(teams)}
    results = Results(title=f"{name} on {task}", teams={name: row}, setup=setup)
    if outputs:
        marl_eval_file = {marl_eval.FILE_NAME: marl_eval.encode_entries(entries)}
        outputs.write(results.encode_files() | marl_eval_file)
    return results
