"""Time the features that no peer has, and plot cost against worlds, team size and series length.

Usage: python benchmarks/scaling.py [PLOT.png]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import agents
import ours
import pursuit_env
import pursuit_lab
import workloads as w
from _pursuit.storage import write_bytes
from collab_wrappers import (
    Cast,
    RecordTrajectories,
    Trajectory,
    ccm,
    export_csv,
    load_trajectories,
    plots,
)
from pursuit_lab.reporting.figures import get_team_style
from pursuit_lab.reporting.tables import Table

type Rows = Iterator[tuple[str, str]]  # a label and its formatted cost

DIRECTORY = Path(__file__).resolve().parent
GAME_VARIANTS: dict[str, dict[str, Any]] = {
    "": {},
    ", 8 obstacles": {"n_obstacles": 8},
    ", discrete": {"continuous_actions": False},
    ", `fog`": {"task": "fog"},
    ", `pincer`": {"task": "pincer"},
}


def time_call(call: Callable[[], Any], units: int = 1) -> float:
    return median(w.time_workload(call, units, interval=0.06))


def time_vector_step(n_worlds: int, scored: bool = False, **options: Any) -> float:
    """Return the seconds per world step. Scored worlds pool their 25-step episodes."""
    env = pursuit_env.vector_env(n_worlds, pendulum=scored, collaboration=scored, **options)
    episode_count = max(w.BLOCK_EPISODES // n_worlds, 1)
    return time_call(*w.repeat_workload(w.make_vector_workload(env, n_worlds), episode_count))


def time_parallel_step(env_id: str = "pursuit-v0", **options: Any) -> float:
    env = pursuit_env.parallel_env(env_id, **options)
    return time_call(*w.make_parallel_workload(env, env.max_cycles))


def time_default_ccm(length: int) -> float:
    cause, effect = w.generate_series(length)
    return time_call(lambda: ccm(cause=cause, effect=effect))


def plot_scaling(path: str) -> None:
    panels: dict[tuple[str, str, float, tuple[int, ...]], dict[str, Callable[[int], float]]] = {
        ("worlds", "µs per world step", 1e6, (1, 8, 80, 800, 8_000)): {
            "plain": time_vector_step,
            "scored": lambda n: time_vector_step(n, scored=True),
        },
        ("predators", "µs per world step", 1e6, (2, 4, 8, 16, 32)): {
            "256 worlds": lambda n: time_vector_step(256, n_predators=n),
            "parallel API, scored": lambda n: time_parallel_step(
                "pursuit-collab-v0", n_predators=n
            ),
            "parallel API": lambda n: time_parallel_step(n_predators=n),
        },
        ("points", "ms per call", 1e3, (200, 2_000, 20_000, 100_000)): {
            "one cross map": lambda n: time_call(*ours.make_ccm_workload(n, [n])),
            "curve": lambda n: time_call(*ours.make_ccm_workload(n, w.get_library_sizes(n))),
            "ccm with its defaults": time_default_ccm,
        },
    }
    with plots.create_figure(11, 3.5) as figure:
        for ax, (panel, lines) in zip(figure.subplots(1, 3), panels.items()):
            x_label, y_label, scale, sizes = panel
            for index, (name, time_size) in enumerate(lines.items()):
                costs = [scale * time_size(size) for size in sizes]
                print(x_label, name, np.round(costs, 2), file=sys.stderr)
                ax.loglog(sizes, costs, label=name, **get_team_style(index))
            ax.set(xlabel=x_label, ylabel=y_label)
            ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
            ax.set_xticks([], minor=True)
            ax.yaxis.set_major_formatter("{x:,g}")
            ax.yaxis.set_minor_formatter("")
            ax.legend()
    write_bytes(path, plots.encode_figure(figure))


def format_microseconds(*seconds: float) -> str:
    return " / ".join(f"{value * 1e6:,.3g} µs" for value in seconds)


def time_steps() -> Rows:
    for name, options in GAME_VARIANTS.items():
        costs = format_microseconds(time_parallel_step(**options), time_vector_step(256, **options))
        yield f"a step, parallel API / per world of 256{name}", costs
    workload = w.make_vector_workload(pursuit_env.vector_env(16, "pursuit-collab-v0"), 16)
    long_episode_cost = time_call(*w.repeat_workload(workload, w.BLOCK_EPISODES))
    costs = format_microseconds(long_episode_cost, time_vector_step(16, scored=True))
    yield "a scored step, per world of 16: long episodes / pooled", costs


def time_policies() -> Rows:
    env = pursuit_env.parallel_env(collaboration=False)
    observations, _ = env.reset(seed=0)
    for name in ("chaser", "spring", "evader", "random", "maddpg", "mappo"):
        policy = agents.make(name, env)
        batch = np.zeros((1_024, len(policy.agents), 12), np.float32)
        single_cost = time_call(partial(policy.act, observations))
        costs = format_microseconds(single_cost, time_call(partial(policy, batch), 1_024))
        yield f"`{name}`: `act` / per world of 1,024", costs


def time_recording(path: Path) -> Rows:
    env = pursuit_env.parallel_env(render_mode="rgb_array", collaboration=False)
    recorder = RecordTrajectories(env, max_episodes=10)
    recorder.reset(seed=0)
    run_episode, step_count = w.make_parallel_workload(recorder, 2_000)
    costs = format_microseconds(
        time_call(*w.make_parallel_workload(pursuit_env.parallel_env(collaboration=False), 2_000)),
        time_call(run_episode, step_count),
    )
    yield "a step, bare / through `RecordTrajectories`", costs
    for _ in range(10):
        run_episode()
    yield "a frame", f"{time_call(recorder.render) * 1e3:.2f} ms"
    operations = {
        "save": lambda: recorder.save(path),
        "load": lambda: load_trajectories(path),
        "export as CSV": lambda: recorder.export_csv(f"{path}.csv"),
    }
    for name, operation in operations.items():
        yield f"{name} 10 long episodes", f"{time_call(operation) * 1e3:.0f} ms"


def time_entry_points(directory: Path) -> Rows:
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory)}
    for name in ("the first time (compiling)", "later"):
        seconds, _ = w.run_python(DIRECTORY.parent / "examples/quickstart.py", env=environment)
        yield f"a new process imports, plays and scores: {name}", f"{seconds:.1f} s"

    seconds = time_call(lambda: pursuit_lab.evaluate("spring", baselines=False))
    yield "`evaluate` of a NumPy policy, without baselines", f"{seconds:.1f} s"
    seconds = time_call(lambda: pursuit_lab.evaluate(lambda batch: 9 * batch[..., 8:10]))
    yield "`evaluate`, with baselines", f"{seconds:.1f} s"

    names = tuple(map(str, range(22)))
    for frame_count in (10_000, 100_000):
        walks = np.random.default_rng(0).normal(size=(frame_count, 22, 2)).cumsum(axis=0).round(2)
        export_csv(directory / "tracks.csv", [Trajectory(Cast(names, names), walks)])
        seconds, _ = w.run_python("-m", "pursuit_lab", "score", "tracks.csv", cwd=directory)
        yield f"`pursuit-collab score`, 22 agents × {frame_count:,} frames", f"{seconds:.1f} s"


def time_concurrent_processes() -> Rows:
    for workload, size in (("vector", "1024"), ("maddpg", "0")):
        command = [sys.executable, str(DIRECTORY / "ours.py"), workload, size]
        processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        timings = [json.loads(process.communicate()[0])["seconds"] for process in processes]
        rate = sum(1 / median(seconds) for seconds in timings)
        yield f"two processes at once, together: `{workload}`", f"{rate:,.0f} steps/s"


def measure_memory() -> Rows:
    env = pursuit_env.vector_env(400, pendulum=True, collaboration=True)
    run_episode, step_count = w.make_vector_workload(env, 400)
    megabytes = []
    for _ in range(10**7 // step_count):
        run_episode()
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        megabytes.append(resident_pages * 4096 / 1e6)
    sizes = f"{megabytes[len(megabytes) // 10]:.0f} MB / {megabytes[-1]:.0f} MB"
    yield "memory after 1 and after 10 million scored steps", sizes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        rows = [*time_steps(), *time_policies(), *time_recording(Path(directory, "run.npz"))]
        rows += [*time_entry_points(Path(directory)), *time_concurrent_processes()]
    print(Table("Other costs", ["work", "cost"], [*rows, *measure_memory()]), flush=True)
    plot_scaling(sys.argv[1] if len(sys.argv) > 1 else "results/scaling.png")
