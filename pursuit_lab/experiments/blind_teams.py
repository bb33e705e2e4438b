"""Teams that ignore their teammates in ways that resemble a response, and their verdicts."""

import importlib.util
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from _pursuit.streams import derive_seed
from pursuit_env import Layout, per_agent
from pursuit_lab.evaluation.backends.pursuit import PursuitBackend, build_config
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.evaluation.pipeline import (
    MeasurementConfig,
    check_policies,
    measure_team,
)
from pursuit_lab.evaluation.rollout import RolloutRunner

MPE2_ROW = "blind teams, in MPE2"
_SCORED_EPISODES = 2  # With one, a score's smallest p-value could not show a response.
_GAME_PAIRS, _MPE2_PAIRS = 200, 40


class Task(NamedTuple):
    """Observation entries and the action encoding of a task in which three agents seek a target."""

    target: slice  # the target's offset
    teammate: slice  # the first teammate's offset
    encode: Callable[[np.ndarray], np.ndarray]  # from accelerations (..., 2) to actions


def _encode_mpe2_action(accelerations: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis(accelerations, -1, 0)
    return np.stack([0 * x, -x, x, -y, y], axis=-1).clip(0, 1)


GAME = Task(Layout.of().prey, slice(4, 6), np.asarray)
MPE2_SPREAD = Task(slice(4, 6), slice(10, 12), _encode_mpe2_action)


class _MovingAverage:
    """Acts on an exponential moving average of the target's offset."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.reset()

    def reset(self, mask: np.ndarray | None = None) -> None:
        self._average: Any = 0

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        self._average = (self._average + observations[..., self._task.target]) / 2
        return self._task.encode(4 * self._average)


def build_blind_teams(task: Task, seed: int) -> dict[str, Any]:
    """Return one new policy of each kind. `seed` is for a generator that `evaluate` cannot seed."""
    rng, (target, teammate, encode) = np.random.default_rng(seed), task

    def cancel_teammate(observations: np.ndarray) -> np.ndarray:
        offsets = observations[..., teammate]
        return encode(4 * ((observations[..., target] - offsets) + offsets))

    def rotate_to_teammate(observations: np.ndarray) -> np.ndarray:
        axis = np.exp(1j * np.angle(observations[..., teammate].copy().view(np.complex64)))
        direction = observations[..., target].copy().view(np.complex64) / axis * axis
        return encode(np.tanh(9 * direction.view(np.float32)))

    def read_first_row(observations: np.ndarray) -> np.ndarray:
        positions = observations[..., 2:4]
        return encode(4 * ((positions + observations[..., target])[:, :1] - positions))

    def standardize_batch(observations: np.ndarray) -> np.ndarray:
        offsets = observations[..., target]
        return encode(offsets / (offsets.std() + 0.1))

    def add_noise_when_far(observations: np.ndarray, agent: str = "") -> np.ndarray:
        accelerations = 4 * observations[..., target]
        is_far = np.abs(accelerations) > 1.2
        accelerations[is_far] += np.random.normal(0, 2, is_far.sum())  # noqa: NPY002
        return encode(accelerations)

    def sample_when_far(observation: np.ndarray, agent: str) -> np.ndarray:
        if np.abs(observation[target]).max() > 0.3 and random.random() < 0.2:
            return encode(np.array([random.uniform(-1, 1), random.uniform(-1, 1)]))
        return encode(4 * observation[target])

    def apply_dropout(observations: np.ndarray) -> np.ndarray:
        offsets = observations[..., target]
        return encode(8 * offsets * (np.random.random(offsets.shape) < 0.5))  # noqa: NPY002

    def add_unseeded_noise(observations: np.ndarray) -> np.ndarray:
        offsets = observations[..., target]
        return encode(4 * offsets + rng.normal(size=offsets.shape))

    return {
        "rounding, in a sum": cancel_teammate,
        "rounding, in a rotation": rotate_to_teammate,
        "central controller": read_first_row,
        "batch statistics": standardize_batch,
        "conditional noise, batched": add_noise_when_far,
        "conditional noise, per agent": per_agent(add_noise_when_far),
        "conditional exploration": per_agent(sample_when_far),
        "dropout": apply_dropout,
        "unseeded noise": add_unseeded_noise,
        "memory": _MovingAverage(task),
    }


def _make_mpe2_spread() -> Any:
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env(continuous_actions=True)


def measure_blind_teams(count: int, seed: int) -> Iterator[tuple[str, list[Measurement]]]:
    """Yield `count` measurements, of each kind in turn, for our game and, if installed, for MPE2."""
    game = PursuitBackend(build_config())
    rows: dict[str, Any] = {"blind teams": (GAME, game, "evader", _GAME_PAIRS)}
    if importlib.util.find_spec("mpe2"):
        rows[MPE2_ROW] = MPE2_SPREAD, create_backend(_make_mpe2_spread), "random", _MPE2_PAIRS
    for row, (name, (task, env, prey, pair_count)) in enumerate(rows.items()):
        config, measurements = MeasurementConfig(_SCORED_EPISODES, pair_count, details=False), []
        for index in range(count):
            run_seed = derive_seed(seed, row, index)
            policies = list(build_blind_teams(task, run_seed).values())
            policy = policies[index % len(policies)]
            runner = RolloutRunner.from_players(env, policy, prey, run_seed)
            check_policies(runner)
            measurements.append(measure_team(runner, prey, config))
        yield name, measurements
