"""The subcommands of `pursuit-collab`: `run_NAME` takes the parsed arguments of `NAME`.

Each writes its files before it prints, so that a failing stdout cannot lose results.
"""

import inspect
import json
import secrets
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from _pursuit.checks import check_integer, sanitize_text
from _pursuit.output.directory import OutputDirectory
from _pursuit.output.guard import OverwriteGuard, check_inputs_preserved, find_available_path
from _pursuit.storage import wrap_write_errors
from collab_wrappers import export_csv, load_trajectories, plots
from pursuit_env.game.rules import Rules
from pursuit_env.policies.resolver import PluginError, get_plugins, is_weights_path, load_plugin
from pursuit_lab import cross_play, evaluate, leaderboard, score, zoo
from pursuit_lab.cli.play import play_episode
from pursuit_lab.evaluation.animation import encode_gif, show_episode
from pursuit_lab.evaluation.backends.pursuit import build_config
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments import calibration, reproduction, sweep, training
from pursuit_lab.experiments.study import STUDY_FILE, Study
from pursuit_lab.reporting import figures, marl_eval
from pursuit_lab.reporting.results import REPORT_FILES
from pursuit_lab.reporting.tables import Table


def _report_written(paths: Iterable[Path]) -> None:
    with wrap_write_errors("standard output"):
        sys.stdout.flush()
    print("\nWrote " + sanitize_text(", ".join(map(str, paths))), file=sys.stderr)


def _get_options(args: Namespace, *names: str) -> dict[str, Any]:
    """Return the arguments `names`, except list options that were not given."""
    return {name: value for name in names if (value := getattr(args, name)) != []}


def _parse_settings(args: Namespace, **rejected: str) -> dict[str, Any]:
    """Return the values of `--set` and `--task`. `rejected` maps a setting's name to the reason."""
    settings: dict[str, Any] = {}
    for name, value in args.set + ([("task", args.task)] if args.task else []):
        if name in settings and settings[name] != value:
            raise ValueError(f"{name} is set twice, to {settings[name]!r} and to {value!r}.")
        if name in rejected:
            raise ValueError(f"{name} has no effect on {args.command}: {rejected[name]}.")
        settings[name] = value
    training.check_no_interface_options(settings)
    return settings


def _open_output_directory(args: Namespace, default: str, *policies: Any) -> OutputDirectory:
    input_files = zoo.find_input_files(*policies)
    return OutputDirectory(args.out or Path(default), args.overwrite, not args.out, input_files)


def run_reproduce(args: Namespace) -> None:
    options = _get_options(args, "train", "episodes", "seed")
    if args.train_episodes is not None:
        if not args.train:
            raise ValueError("--train-episodes has no effect without --train.")
        options["train_episodes"] = args.train_episodes
    print("Evaluating each team. The first run also compiles the kernels.\n", file=sys.stderr)
    outputs = _open_output_directory(args, "results")
    print(reproduction.run_reproduction(outputs, **options))
    _report_written(outputs.written_files)


def run_evaluate(args: Namespace) -> None:
    settings = _parse_settings(args, overwrite="use --overwrite")
    outputs = _open_output_directory(args, "results/evaluate", args.team, args.prey, args.env)
    options = _get_options(args, "prey", "train_prey", "env", "team_agents", "prey_agents")
    options |= _get_options(args, "channels", "metrics", "episodes", "benefit_episodes", "seed")
    team = args.team[0] if len(args.team) == 1 else args.team
    results = evaluate(team, out=outputs, **options, **settings)
    print(json.dumps(results.to_json()) if args.json else results)
    _report_written(outputs.written_files)


def run_cross_play(args: Namespace) -> None:
    settings = _parse_settings(args, overwrite="use --overwrite")
    outputs = _open_output_directory(args, "results/cross-play", args.teams, args.prey, args.env)
    options = _get_options(args, "prey", "env", "team_agents", "prey_agents", "episodes", "seed")
    names = ("cross-play.tex", "cross-play.png", "cross-play.pdf")
    # The policies behind these names may have changed, so no earlier run counts as identical.
    outputs.reserve(names, secrets.token_hex())
    result = cross_play(args.teams, **options, **settings)
    figure = result.figure()
    images = [plots.encode_figure(figure, suffix) for suffix in ("png", "pdf")]
    outputs.write(dict(zip(names, [result.to_latex().encode(errors="replace"), *images])))
    print(result)
    _report_written(outputs.written_files)


def run_train(args: Namespace) -> None:
    options = _get_options(args, "prey", "episodes", "seed", "start_from")
    settings = _parse_settings(args)
    if settings.get("collaboration_gate") and not settings.get("collaboration_weight"):
        raise ValueError("collaboration_gate has no effect without collaboration_weight.")
    run = training.make_run(args.team, settings, learners=tuple(args.learners), **options)
    default = Path(f"runs/{args.team}-seed{args.seed}")
    out = args.out or find_available_path(default, run.manifest.find_conflict, args.overwrite)
    if run.episodes * run.config.max_cycles <= (steps := getattr(run.settings, "warmup_steps", 0)):
        message = f"Nothing will be learned: the run ends within {steps:,} warmup_steps."
        print(message, file=sys.stderr)
    options = _get_options(args, "device", "checkpoint_seconds", "overwrite", "tensorboard")
    weights = training.train_with_scores(run, out, **options)
    curve = weights.header["curve"]
    image = plots.encode_figure(figures.plot_learning_curves({args.team: [curve]}))
    guard = OverwriteGuard(out / zoo.CURVE_FILE, args.overwrite, is_default=True)
    image_path = guard.write_file(image)
    episode_count, mean_return = curve[-1]["episodes"], curve[-1]["reward"]
    print(f"After {episode_count:,} episodes, a predator earns a return of {mean_return:.1f}.")
    _report_written([weights.path, image_path])


def run_sweep(args: Namespace) -> int:
    study = Study.load(args.study)
    manifest = study.manifest._replace(file_names=[STUDY_FILE, *REPORT_FILES])
    default = Path("runs") / args.study.stem
    out = args.out or find_available_path(default, manifest.find_conflict, args.overwrite)
    output_files = [out / name for name in (*manifest.file_names, marl_eval.FILE_NAME)]
    check_inputs_preserved(output_files, [args.study])
    options = _get_options(args, "ray", "workers", "checkpoint_seconds", "overwrite", "tensorboard")
    results = sweep.run_sweep(study, out, **options)
    print(results)
    _report_written([out / "report.html", out / "results.json"])
    return int(bool(results.failures))


def run_leaderboard(args: Namespace) -> None:
    outputs = _open_output_directory(args, "results/leaderboard", args.teams)
    print(leaderboard(args.teams, task=args.task, name=args.name, out=outputs))
    _report_written(outputs.written_files)


def run_calibrate(args: Namespace) -> None:
    outputs = _open_output_directory(args, "results/calibrate")
    print(calibration.run_calibration(outputs, **_get_options(args, "episodes", "seed", "tables")))
    _report_written(outputs.written_files)


def run_score(args: Namespace) -> None:
    plot = args.plot or (None if args.json else Path("results/score") / f"{args.files[0].stem}.png")
    guard = plot and OverwriteGuard(plot, args.overwrite, not args.plot, args.files)
    if guard and any(file.exists() for file in args.files):
        guard.check_file()
    columns = _get_options(args, "time_column", "agent_column", "episode_column")
    result = score(args.files, **columns, **_get_options(args, "probe", "prey", "part", "seed"))
    try:
        if guard:
            guard.write_file(plots.encode_figure(result.figure(), guard.path.suffix[1:] or "png"))
    finally:
        print(json.dumps(result.to_json()) if args.json else result)
    if guard:
        _report_written([guard.path])


def run_export(args: Namespace) -> None:
    episodes = load_trajectories(args.file)
    guard = OverwriteGuard(args.csv, args.overwrite, input_files=[args.file])
    guard.check_file()
    with tempfile.TemporaryDirectory() as directory:
        export_csv(temporary_path := Path(directory) / "export.csv", episodes)
        _report_written([guard.write_file(temporary_path.read_bytes())])


def _create_runner(args: Namespace, **rejected: str) -> RolloutRunner:
    """The default prey is the one that was trained against the team, or else the evader."""
    options, prey = _parse_settings(args, max_cycles="use --steps", **rejected), args.prey
    any_rules = options.pop("any_rules", False)
    config = build_config(args.team, prey or "evader", **options)
    has_default_rules = config.rules() == Rules().rules()
    if prey is None and args.team in zoo.list_pretrained_teams() and has_default_rules:
        prey = f"maddpg-prey:{args.team}"
    elif prey is None and is_weights_path(args.team):
        prey = "prey_0" in zoo.Weights.load(args.team).header["learners"] and args.team
    return RolloutRunner.from_config(config, args.team, prey or "evader", args.seed, any_rules)


def run_watch(args: Namespace) -> None:
    runner = _create_runner(args)
    if args.gif:
        input_files = zoo.find_input_files(args.team, args.prey)
        guard = OverwriteGuard(args.gif, args.overwrite, input_files=input_files)
        guard.check_file()
        gif = encode_gif(runner, 200 if args.steps is None else args.steps)
        _report_written([guard.write_file(gif)])
    else:
        show_episode(runner, 2_000 if args.steps is None else args.steps)


def run_play(args: Namespace) -> None:
    default = Path(time.strftime("results/play/%Y-%m-%d-%H%M%S.npz"))
    input_files = zoo.find_input_files(args.team, args.prey)
    overwrite = args.overwrite and bool(args.out)  # A default name never replaces a recording.
    guard = OverwriteGuard(args.out or default, overwrite, not args.out, input_files)
    args.seed = secrets.randbits(32) if args.seed is None else args.seed
    runner = _create_runner(
        args, continuous_actions="input is continuous", collaboration="the game is always scored"
    )
    check_integer("steps", args.steps, 1)
    play_episode(runner, args.steps, args.speed, guard.resolve())


def run_agents(args: Namespace) -> None:
    rows = []
    for name, entry in get_plugins().items():
        try:
            summary = (inspect.getdoc(load_plugin(name)) or "").partition("\n")[0]
        except PluginError as error:
            summary = str(error)
        rows.append([name, entry.dist.name if entry.dist else "", summary])
    print(Table("Installed agents", ["name", "package", "description"], rows))
