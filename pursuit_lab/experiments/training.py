"""Training for the commands: parse flat settings, log the score, and store the command line."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from itertools import chain
from typing import Any

import numpy as np

from _pursuit.checks import format_unknown_name
from _pursuit.storage import PathLike
from pursuit_env.game.config import IDS, PLAIN_ID, SCORED_ID, Config
from pursuit_env.policies.resolver import PolicySpec, get_plugin_parameters
from pursuit_lab import zoo
from pursuit_lab.evaluation.metrics.score import collect_scores
from pursuit_lab.evaluation.rollout import RolloutRunner

ENV_OPTIONS = ["task", *(field.name for field in fields(Config))]
_MONITORED_RESULTS = 4  # episodes or pooled blocks, for each score of the learning curve
_INTERFACE_OPTIONS = ("render_mode", "info_layout")


def check_no_interface_options(names: Iterable[str]) -> None:
    """Raise `ValueError` for options that only the Gymnasium and PettingZoo interfaces read."""
    for name in names:
        if name in _INTERFACE_OPTIONS:
            raise ValueError(
                f"{name} has no effect here: only the Gymnasium and PettingZoo interfaces use it."
            )


def _get_settings_class(team: PolicySpec, prey: PolicySpec | None) -> type[Any]:
    return zoo.ALGORITHMS[zoo.get_algorithm_name([team, prey])].settings_class


def group_setting_names(team: PolicySpec, prey: PolicySpec | None) -> dict[str, list[str]]:
    """Return the settings that training `team` and `prey` accepts, by their argument of `Run`."""
    is_plugin = isinstance(team, str) and not zoo.is_algorithm_name(team)
    parameters = list(get_plugin_parameters(str(team)).values())[1:] if is_plugin else []
    options = [p.name for p in parameters if p.name != "seed" and p.kind is not p.VAR_KEYWORD]
    settings = [field.name for field in fields(_get_settings_class(team, prey))]
    return {"team_options": options, "env": ENV_OPTIONS, "settings": settings}


def make_run(
    team: PolicySpec, settings: Mapping[str, Any], prey: PolicySpec | None = None, **options: Any
) -> zoo.Run:
    """Return a `Run` with `options`, and `settings` split among the team, environment and trainer."""
    check_no_interface_options(settings)
    groups = group_setting_names(team, prey)
    arguments: dict[str, Any] = {group: {} for group in groups}
    for name, value in settings.items():
        group = next((group for group, names in groups.items() if name in names), None)
        if group is None:
            raise ValueError(format_unknown_name("setting", name, list(chain(*groups.values()))))
        arguments[group][name] = value
    arguments["settings"] = _get_settings_class(team, prey)(**arguments["settings"])
    return zoo.Run(team=team, prey=prey, **arguments, **options)


def format_command(run: zoo.Run) -> str | None:
    """Return the command line that repeats `run`, or None if it uses a Python object."""
    start_command = run.start.header.get("command") if run.start else ""
    if not (
        isinstance(run.team, str) and isinstance(run.prey, str) and isinstance(start_command, str)
    ):
        return None
    words = ["pursuit-collab", "train", "--team", run.team]
    if run.prey != zoo.ALGORITHMS[zoo.get_algorithm_name([run.team])].default_prey:
        words += ["--prey", run.prey]
    words += ["--learners", *run.learners] if run.learners else []
    words += ["--episodes", str(run.episodes), "--seed", str(run.seed)]
    task = {"task": run.env["task"]} if "task" in run.env else {}
    defaults = asdict(run.algorithm.settings_class()) | asdict(Config.of(PLAIN_ID, **task))
    values = asdict(run.settings) | dict(run.env)
    changed = {key: value for key, value in values.items() if key in task or value != defaults[key]}
    for name, value in (changed | dict(run.team_options)).items():
        words += ["--set", f"{name}={json.dumps(value, default=str)}"]
    if start_command:  # Placeholders replace the paths, which are specific to one machine.
        stage = start_command.count(" && ") + 1
        words += ["--start-from", f"DIR{stage if stage > 1 else ''}", "--out", f"DIR{stage + 1}"]
        return f"{start_command} && {shlex.join(words)}"
    return shlex.join([*words, "--out", "DIR"])


def get_test_config(run: zoo.Run) -> Config:
    """Return the training environment of `run`, with long episodes, the pendulum and the score."""
    return replace(run.config, **IDS[SCORED_ID])


def train_with_scores(run: zoo.Run, out: PathLike, **options: Any) -> zoo.Weights:
    """Call `zoo.train` with `options`, adding the score to the learning curve."""

    def measure_scores(weights: zoo.Weights) -> dict[str, float]:
        team, prey = run.players(weights)
        runner, entries = RolloutRunner.from_config(get_test_config(run), team, prey, run.seed), {}
        for key, config in (("score", runner.config), ("training_score", run.config)):
            results = collect_scores(runner, _MONITORED_RESULTS, config.max_cycles)
            if scores := [result.score for result in results if result.valid]:
                entries[key] = float(np.mean(scores))
        return entries

    return zoo.train(run, out, monitor=measure_scores, command=format_command(run), **options)
