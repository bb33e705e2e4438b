"""The entry point and argument parser of `pursuit-collab`. `commands` implements the subcommands."""

import argparse
import contextlib
import io
import json
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from _pursuit.checks import sanitize_text
from pursuit_lab.cli.channels import parse_channels

_POLICY = "a plugin name, a weights directory, or module:callable"
_PAIRED_PREY = f"{_POLICY} (default: the prey trained against the team, or else evader)"


def _parse_setting(text: str) -> tuple[str, Any]:
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    with contextlib.suppress(ValueError):
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    return name, value


class _Subcommand:
    """The parser of a subcommand that writes files, with shorthands for recurring arguments."""

    def __init__(
        self, subparsers: Any, name: str, summary: str, out: str = "", seed: bool = True
    ) -> None:
        parser = subparsers.add_parser(name, help=summary, description=summary)
        self.add_argument = parser.add_argument
        if out:
            self.add("--out", "DIR", f"output directory (default: {out}, numbered if in use)", Path)
        self.add_flag("--overwrite", "replace files that this run did not write")
        if seed:
            self.add("--seed", "SEED", "random seed", int, 0)

    def add(self, name: str, metavar: str, text: str, kind: Any = str, default: Any = None) -> None:
        text += "" if default is None else f" (default: {default})"
        self.add_argument(name, metavar=metavar, help=text, type=kind, default=default)

    def add_flag(self, name: str, text: str) -> None:
        self.add_argument(name, help=text, action="store_true")

    def add_list(self, name: str, metavar: str, text: str) -> None:
        self.add_argument(name, metavar=metavar, help=text, action="extend", nargs="+", default=[])

    def add_settings(self, text: str = "an environment option, such as n_predators=4") -> None:
        options = {"type": _parse_setting, "action": "append", "default": []}
        self.add_argument("--set", metavar="NAME=VALUE", help=text, **options)
        self.add("--task", "TASK", "tag, fog or pincer: the same as --set task=TASK")

    def add_environment_options(self) -> None:
        self.add("--prey", "PREY", f"{_POLICY} (default: evader)")
        self.add("--env", "MODULE:FACTORY", "play in this third-party environment")
        self.add_list("--team-agents", "AGENT", "with --env: the team (default: all but the prey)")
        self.add_list("--prey-agents", "AGENT", "with --env: the prey (default: the others)")

    def add_training_options(self) -> None:
        self.add_flag("--tensorboard", "also write learning curves for TensorBoard")
        self.add("--checkpoint-seconds", "S", "interval between checkpoints", float, 30)


def _add_evaluation_commands(subparsers: Any) -> None:
    summary = "reproduce the study's test, and print its table"
    command = _Subcommand(subparsers, "reproduce", summary, "results")
    command.add_flag("--train", "train first, instead of using the pretrained weights")
    command.add("--episodes", "N", "test episodes per team", int, 10)
    command.add("--train-episodes", "N", "with --train (default: 100000)", int)

    summary = "test whether a team collaborates, and compare it with baselines"
    command = _Subcommand(subparsers, "evaluate", summary, "results/evaluate")
    command.add_settings()
    command.add_argument("team", nargs="+", help=f"{_POLICY}; or one per slot")
    command.add_environment_options()
    text = "with --env: entries that come from teammates, such as \"{'message': slice(8, 11)}\""
    command.add("--channels", "DICT", text, parse_channels)
    text = "train a new prey against the team"
    command.add_argument(
        "--train-prey",
        metavar="EPISODES",
        help=text,
        type=int,
        nargs="?",
        const=True,
        default=False,
    )
    command.add_list("--metrics", "NAME", "any of score, strength and benefit (default: all)")
    command.add_flag("--json", "print results.json instead of the table")
    command.add("--episodes", "N", "long episodes, for the score", int, 10)
    text = "pairs of short episodes (default: 2000; with --env, about 500)"
    command.add("--benefit-episodes", "N", text, int)

    summary = "measure the return when one member of each team joins each other team"
    command = _Subcommand(subparsers, "cross-play", summary, "results/cross-play")
    command.add_settings()
    command.add_argument("teams", nargs="+", metavar="TEAM", help=f"two or more: {_POLICY}")
    command.add_environment_options()
    command.add(
        "--episodes", "N", "per slot and pairing (default: 1000; with --env, about 500)", int
    )

    summary = "evaluate an algorithm by the benchmark's protocol, and print its row"
    command = _Subcommand(subparsers, "leaderboard", summary, "results/leaderboard", seed=False)
    command.add_argument("teams", nargs="+", metavar="TEAM", help=f"one per seed: {_POLICY}")
    command.add("--task", "TASK", "tag, fog or pincer", default="tag")
    command.add("--name", "NAME", "the row's label")

    summary = "measure false-positive rates and power on teams with known ground truth"
    command = _Subcommand(subparsers, "calibrate", summary, "results/calibrate")
    command.add("--episodes", "N", "episodes, or pooled blocks, per team", int, 200)
    tables = "false_alarms, stiffness, length, team_size, one_agent, benefit, stand_ins and games"
    command.add_list("--tables", "NAME", f"any of {tables} (default: all)")


def _add_training_commands(subparsers: Any) -> None:
    summary = "train by MADDPG, IPPO or MAPPO; the same command resumes"
    command = _Subcommand(subparsers, "train", summary, "runs/TEAM-seedS")
    command.add_settings("an environment option, a team option, or a training setting")
    text = "maddpg, ippo and mappo learn; any other plugin stays fixed"
    command.add("--team", "TEAM", text, default="maddpg")
    command.add("--prey", "PREY", "like --team (default: evader with ippo and mappo, else maddpg)")
    command.add_list("--learners", "AGENT", "agents that learn on an otherwise fixed side")
    command.add("--start-from", "DIR", "weights to fine-tune", Path)
    command.add("--device", "DEVICE", "torch device for MADDPG's updates", default="cpu")
    command.add("--episodes", "N", "training episodes", int, 100_000)
    command.add_training_options()

    summary = "train and evaluate every job of a study file; the same command resumes"
    command = _Subcommand(subparsers, "sweep", summary, "runs/STUDY", seed=False)
    command.add("study", "study", "a TOML file", Path)
    command.add("--ray", "ADDRESS", "run on this Ray cluster instead of the local cores")
    command.add("--workers", "N", "concurrent local jobs (default: one per core)", int)
    command.add_training_options()


def _add_episode_commands(subparsers: Any) -> None:
    command = _Subcommand(subparsers, "score", "score a trajectory file or CSV tracks")
    text = "one file, or one per agent or per episode"
    command.add_argument("files", type=Path, nargs="+", metavar="FILE", help=text)
    command.add("--part", "PART", "the body part to use (default: the centroid of all)")
    command.add("--probe", "AGENT", "an agent that moved independently of the others")
    command.add_list("--prey", "AGENT", "agents that are not on the team")
    for role in ("agent", "time", "episode"):
        command.add(f"--{role}-column", "C", "(default: detected by name)")
    command.add_flag("--json", "print JSON instead of the table")
    text = "the figure (default: results/score/NAME.png; none with --json)"
    command.add("--plot", "FILE", text, Path)

    command = _Subcommand(subparsers, "export", "write a trajectory file as CSV", seed=False)
    command.add_argument("file", type=Path)
    command.add_argument("csv", type=Path)

    command = _Subcommand(subparsers, "watch", "show an episode in a window, or write it as a GIF")
    command.add_settings()
    command.add("--team", "TEAM", _POLICY, default="maddpg")
    command.add("--prey", "PREY", _PAIRED_PREY)
    command.add("--gif", "FILE", "write this file instead of opening a window", Path)
    command.add("--steps", "N", "episode length (default: 2000, or 200 for a GIF)", int)

    summary = "control one predator with the arrow keys, WASD or the mouse"
    command = _Subcommand(subparsers, "play", summary, seed=False)
    command.add_settings()
    command.add("--team", "TEAM", f"your teammates: {_POLICY}", default="spring")
    command.add("--prey", "PREY", _PAIRED_PREY)
    command.add("--out", "FILE", "the recording (default: results/play/DATE-TIME.npz)", Path)
    command.add("--steps", "N", "episode length", int, 1_000)
    command.add("--seed", "SEED", "(default: random, so that paths cannot be memorized)", int)
    command.add("--speed", "N", "steps per second", int, 15)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all subcommands."""
    parser = argparse.ArgumentParser(
        prog="pursuit-collab", description="Measure whether agents collaborate."
    )
    parser.add_argument("--version", action="version", version=version("pursuit-collab"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_evaluation_commands(subparsers)
    _add_training_commands(subparsers)
    _add_episode_commands(subparsers)
    summary = "list the installed agents"
    subparsers.add_parser("agents", help=summary, description=summary)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv` and return its exit status: 1, and a message, for bad input."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every encoding has a "±".
    try:
        from pursuit_lab.cli import commands

        return getattr(commands, f"run_{args.command}".replace("-", "_"))(args) or 0
    except (ValueError, TypeError, OSError, ImportError, RuntimeError, FloatingPointError) as error:
        print(f"pursuit-collab: error: {sanitize_text(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\npursuit-collab: interrupted.", file=sys.stderr)
        return 130
