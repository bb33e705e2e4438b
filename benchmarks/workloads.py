"""The workloads that this package and its peers are timed on. Depends only on NumPy."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

type Workload = tuple[Callable[[], Any], int]  # a call, and the steps or cross maps that it runs
EPISODE_STEPS, DIMENSION, SAMPLE_COUNT, SERIES_COUNT = 25, 3, 20, 20
BLOCK_EPISODES = 80  # the episodes of EPISODE_STEPS that are pooled into one score
ROLLOUT_STEPS = {16: 128, 128: 25}  # PPO's, by the number of worlds


def time_workload(call: Callable[[], Any], units: int = 1, interval: float = 0.4) -> list[float]:
    """Return the seconds per unit in five intervals after a warm-up; in fewer for a slow call."""
    start = time.perf_counter()
    call()
    if (elapsed := time.perf_counter() - start) > 12:  # The warm-up cost is negligible.
        return [elapsed / units]
    timings: list[float] = []
    while len(timings) < 5 and not (len(timings) == 2 and sum(timings) * units > 4):
        start, call_count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < interval:
            call()
            call_count += 1
        timings.append(elapsed / call_count / units)
    return timings


def run_benchmark(**factories: Callable[[int], Workload]) -> None:
    """Time the workload that the command line names (`WORK SIZE`), and print seconds as JSON."""
    print(json.dumps({"seconds": time_workload(*factories[sys.argv[1]](int(sys.argv[2])))}))


def run_python(*arguments: object, **options: Any) -> tuple[float, str]:
    """Return the wall time in seconds and the stdout of a Python subprocess."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return time.perf_counter() - start, process.stdout


def repeat_workload(workload: Workload, count: int) -> Workload:
    call, units = workload
    return lambda: [call() for _ in range(count)], count * units


def _sample_actions(env: Any, steps: int) -> list[dict[str, Any]]:
    return [
        {agent: env.action_space(agent).sample() for agent in env.possible_agents}
        for _ in range(steps)
    ]


def make_parallel_workload(env: Any, steps: int) -> Workload:
    """A reset and a whole episode of random actions."""
    actions = _sample_actions(env, steps)

    def run_episode() -> None:
        env.reset()
        for action in actions:
            env.step(action)
        assert not env.agents

    return run_episode, steps


def make_aec_workload(env: Any, steps: int) -> Workload:
    """A reset and a whole episode of random actions, through the AEC loop."""
    actions = [action for step in _sample_actions(env, steps) for action in step.values()]

    def run_episode() -> None:
        env.reset()
        action_iterator = iter(actions)
        for _ in env.agent_iter():
            _, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else next(action_iterator))

    return run_episode, steps


def make_vector_workload(env: Any, n_worlds: int) -> Workload:
    """An episode of a Gymnasium or Stable-Baselines3 vector environment, with autoreset."""
    row_count = 1 if hasattr(env, "single_action_space") else env.num_envs
    samples = np.array(
        [[env.action_space.sample() for _ in range(row_count)] for _ in range(EPISODE_STEPS)]
    )
    actions = samples[:, 0] if row_count == 1 else samples
    env.reset()

    def run_episode() -> None:
        for action in actions:
            env.step(action)

    return run_episode, EPISODE_STEPS * n_worlds


def generate_series(length: int, count: int = 2) -> np.ndarray:
    """Return noisy logistic maps, each driven by the previous one, shape (count, length)."""
    rng = np.random.default_rng(0)
    rows = [rng.uniform(0.2, 0.8, count)]
    for _ in range(length - 1):
        rows.append(rows[-1] * (3.8 - 3.8 * rows[-1] - 0.1 * np.r_[0, rows[-1][:-1]]))
    return np.array(rows).T + rng.normal(0, 0.01, (count, length))


def get_library_sizes(length: int) -> list[int]:
    """Return ten evenly spaced sizes, up to the number of embedded states."""
    return np.linspace(length // 10, length - DIMENSION + 1, 10).astype(int).tolist()
