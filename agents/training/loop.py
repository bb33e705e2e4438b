"""The training loop: run rounds, log, and write checkpoints from which a run resumes exactly."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from _pursuit.checks import check_number
from _pursuit.storage import FileFormat, PathLike, is_same_file, wrap_parse_errors, write_bytes
from _pursuit.streams import derive_seed

from .collector import RolloutCollector
from .run import CHECKPOINT_FILE, Run
from .tensorboard_logger import TensorBoardLogger
from .weights import WEIGHTS, WEIGHTS_FILE, Weights

CHECKPOINT = FileFormat("checkpoint", 1)
_START_FILE = "start-{}.safetensors"  # start weights that a run replaced, by their digest
_CURVE_POINTS, _MONITOR_INTERVAL = 100, 10  # The monitor runs at every tenth point.

type Arrays = dict[str, np.ndarray]
type Monitor = Callable[[Weights], dict[str, float]]


class BaseTrainer(ABC):
    """Trains in rounds, each with its own seed. A subclass implements the four abstract methods.

    Attributes:
        curve: The learning curve. A point has the `episodes` so far, and as `reward` a predator's
            mean return since the previous point, without the collaboration bonus.
    """

    def __init__(self, run: Run, device: str = "cpu") -> None:
        self.run, self.n_envs = run, min(run.settings.n_envs, run.episodes)
        self.n_steps = run.settings.get_round_length(run.config)
        self.round_count = 0
        self.n_rounds = -(-run.episodes * run.config.max_cycles // (self.n_envs * self.n_steps))
        self.curve: list[dict[str, float]] = []
        self._returns: list[float] = []
        self._collector = RolloutCollector(run, self.n_envs)

    def _start_round(self, index: int) -> np.random.Generator:
        """Reset the worlds for round `index`, and return that round's random generator."""
        seed = derive_seed(self.run.seed, index)
        self._collector.reset(seed, index / self.n_rounds)
        return np.random.default_rng(seed)

    def count_episodes(self, round_count: int) -> int:
        """Return the number of full-length episodes that take as many steps as `round_count` rounds."""
        return round_count * self.n_envs * self.n_steps // self.run.config.max_cycles

    @abstractmethod
    def collect_and_update(self) -> float:
        """Collect `n_steps` steps in `n_envs` worlds, update, and return a predator's mean return."""

    @abstractmethod
    def get_weight_arrays(self) -> Arrays:
        """Return the networks' weights, keyed by their names in a weights file."""

    @abstractmethod
    def state_dict(self) -> tuple[Arrays, dict[str, int]]:
        """Return the arrays and counters that the next round depends on."""

    @abstractmethod
    def load_state_dict(self, arrays: Arrays, counters: dict[str, int]) -> None:
        """Restore the `arrays` and `counters` that `state_dict` returned."""

    def run_round(self, monitor: Monitor | None = None) -> None:
        """Train for one round, and append a point to `curve` if one is due."""
        self._returns.append(self.collect_and_update())
        self.round_count += 1
        finished = self.round_count == self.n_rounds
        if finished or self.round_count % -(-self.n_rounds // _CURVE_POINTS) == 0:
            episodes = self.count_episodes(self.round_count)
            point = {"episodes": episodes, "reward": float(np.mean(self._returns))}
            is_due = finished or not self.curve or (len(self.curve) + 1) % _MONITOR_INTERVAL == 0
            metrics = monitor(self.export_weights()) if monitor and is_due else {}
            self.curve.append(point | metrics)
            self._returns = []

    def export_weights(self, **extra_header: Any) -> Weights:
        """Return a copy of the current weights, with `extra_header` added to their header."""
        arrays = {name: array.copy() for name, array in self.get_weight_arrays().items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise FloatingPointError("Training diverged to NaN or infinity. Lower learning_rate.")
        header = self.run.manifest.description | {"curve": self.curve} | extra_header
        return Weights(arrays, header, Path("(in training)"))

    def save_checkpoint(self, path: Path) -> None:
        """Write a checkpoint to `path`."""
        arrays, counters = self.state_dict()
        progress = {"rounds": self.round_count, "curve": self.curve, "returns": self._returns}
        CHECKPOINT.write_arrays(path, arrays, counters | progress)

    def load_checkpoint(self, path: Path) -> None:
        """Resume from the checkpoint at `path`, which must belong to the same run."""
        arrays, header = CHECKPOINT.read_arrays(path)
        with wrap_parse_errors(f"{path} is damaged; delete it to restart the run"):
            self.round_count, self.curve = int(header["rounds"]), list(map(dict, header["curve"]))
            self._returns = list(map(float, header["returns"]))
            self.load_state_dict(arrays, header)


def get_trainer_class(run: Run) -> type[BaseTrainer]:
    """Import and return the trainer class of the algorithm of `run`."""
    try:
        return run.algorithm.import_module("trainer").Trainer
    except ImportError as error:
        hint = "install pursuit-collab with its [train] extra"
        raise ImportError(f"This training needs {error.name}: {hint}.") from error


def train(
    run: Run,
    out: PathLike,
    *,
    device: str = "cpu",
    progress: bool | Callable[[int], None] = True,
    monitor: Monitor | None = None,
    checkpoint_seconds: float = 30.0,
    command: str | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
) -> Weights:
    """Train, or resume an interrupted run, and return the `Weights` in `out/weights.safetensors`.

    Args:
        run: The training configuration.
        out: A new directory, or one that holds the same run.
        device: The torch device for MADDPG's updates.
        progress: Whether to show a progress bar, or a callback that receives the episode count.
        monitor: Maps weights to extra metrics for the learning curve. It is called about ten times.
        checkpoint_seconds: The interval between checkpoints.
        command: The command that reproduces the run, to store in the weights' header.
        overwrite: Whether to replace a different run in `out`, once this one is complete. If
            `run` starts from the weights there, they are kept as `start-<digest>.safetensors`.
        tensorboard: Whether to also log the learning curve to `out/tensorboard`.
    """
    check_number("checkpoint_seconds", checkpoint_seconds, 0)
    output_directory = Path(out)
    run = _resolve_in_place_start(run, output_directory)
    trainer = get_trainer_class(run)(run, device)
    TensorBoardLogger(output_directory, tensorboard)  # Report a missing package before writing.
    with run.manifest.lock(output_directory, overwrite) as directory:
        checkpoint, weights_file = directory / CHECKPOINT_FILE, directory / WEIGHTS_FILE
        with closing(TensorBoardLogger(directory, tensorboard)) as logger:
            if not weights_file.exists():
                if checkpoint.exists():
                    trainer.load_checkpoint(checkpoint)
                _run_rounds(trainer, checkpoint, checkpoint_seconds, monitor, progress, logger)
                weights = trainer.export_weights(command=command)
                WEIGHTS.write_arrays(weights_file, weights.arrays, weights.header)
            checkpoint.unlink(missing_ok=True)
            logger.log_curve(Weights.load(weights_file).header["curve"])
        if directory != output_directory:
            if run.start and is_same_file(run.start.path, output_directory / WEIGHTS_FILE):
                backup_name = _START_FILE.format(run.manifest.description["start_from"])
                write_bytes(output_directory / backup_name, run.start.path.read_bytes())
            run.manifest.commit_staged_files(output_directory)
        return Weights.load(output_directory / WEIGHTS_FILE)


def _resolve_in_place_start(run: Run, output_directory: Path) -> Run:
    """If `run` has already replaced its own start weights, return it with their backup.

    Repeating the command then finds the finished run, and does not fine-tune a second time.
    """
    if run.start and is_same_file(run.start.path, output_directory / WEIGHTS_FILE):
        header = run.start.header
        backup = output_directory / _START_FILE.format(header.get("start_from"))
        settings = run.manifest.description | {"start_from": header.get("start_from")}
        if backup.exists() and settings.items() <= header.items():
            return replace(run, start_from=backup)
    return run


def _run_rounds(
    trainer: BaseTrainer,
    checkpoint: Path,
    checkpoint_seconds: float,
    monitor: Monitor | None,
    progress: bool | Callable[[int], None],
    logger: TensorBoardLogger,
) -> None:
    completed, total = map(trainer.count_episodes, (trainer.round_count, trainer.n_rounds))
    last_save_time, quiet = time.monotonic(), progress is not True
    bar = tqdm(total=total, initial=completed, unit=" episodes", disable=quiet, mininterval=0.5)
    with bar:
        while trainer.round_count < trainer.n_rounds:
            trainer.run_round(monitor)
            logger.log_curve(trainer.curve)
            if trainer.curve:
                bar.set_postfix(reward=f"{trainer.curve[-1]['reward']:.1f}", refresh=False)
            completed = trainer.count_episodes(trainer.round_count)
            bar.update(completed - bar.n)
            if callable(progress):
                progress(completed)
            is_due = time.monotonic() - last_save_time >= checkpoint_seconds
            if is_due and trainer.round_count < trainer.n_rounds:
                trainer.save_checkpoint(checkpoint)
                last_save_time = time.monotonic()
