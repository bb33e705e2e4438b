"""Evaluate the scripted teams of `examples/teams` in every benchmark family, and count verdicts.

Usage: python benchmarks/verdicts.py [--tables coordinated blind nulls]

Finished evaluations are cached, so an interrupted run resumes. Delete the cache directory after a
change to the code. JaxMARL runs in .venvs/jaxmarl, which `environments/create.sh jaxmarl` builds.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from _pursuit.storage import write_bytes
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.pipeline import MeasurementConfig, measure_team
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.reporting.tables import Table

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "examples"))

from teams import (  # noqa: E402
    foraging,
    jaxmarl_reference,
    mpe2_speaker_listener,
    nulls,
    overcooked,
    sisl_pursuit,
    smax,
    vmas_spread,
    warehouse,
)
from teams.common import Task  # noqa: E402

JAXMARL_PYTHON = ROOT / ".venvs/jaxmarl/bin/python"
FAMILIES = {
    "MPE2": mpe2_speaker_listener,
    "VMAS": vmas_spread,
    "level-based foraging": foraging,
    "warehouse": warehouse,
    "SISL": sisl_pursuit,
    "JaxMARL MPE": jaxmarl_reference,
    "JaxMARL SMAX": smax,
    "JaxMARL Overcooked": overcooked,
}
SEED_COUNTS = {"coordinated": 20, "blind": 3, "nulls": 200}  # The null teams share theirs.

type Result = dict[str, Any]
type Rows = list[tuple[str, Task, list[Result]]]


class Job(NamedTuple):
    """One evaluation."""

    table: str
    row: str
    task: Task
    team: Any
    seed: int
    details: bool = False

    def get_path(self, cache_directory: Path) -> Path:
        name = re.sub(r"\W+", "-", f"{self.table} {self.row} {self.seed} {self.details}").lower()
        return cache_directory / f"{name}.json"


def build_jobs(table: str, seeds: range) -> Iterator[Job]:
    if table == "nulls":
        for index, (row, (task, team)) in enumerate(nulls.TEAMS.items()):
            yield from (Job(table, row, task, team, s) for s in seeds[index :: len(nulls.TEAMS)])
        return
    for row, module in FAMILIES.items():
        team = module.BLIND if table == "blind" else module.COORDINATED
        for seed in seeds:
            details = table == "coordinated" and seed == seeds[0]  # for the discriminator
            yield Job(table, row, module.TASK, team, seed, details)


def run_jobs(jobs: list[Job], cache_directory: Path) -> None:
    """Evaluate `jobs`, with one backend per environment, and store each result."""
    backends: dict[Any, Any] = {}
    for job in jobs:
        task, start = job.task, time.process_time()
        if (key := (task.make_env, task.max_cycles)) not in backends:
            options = {"channels": task.channels, "max_cycles": task.max_cycles}
            backends[key] = create_backend(task.make_env, **options)
        runner = RolloutRunner.from_players(backends[key], job.team, "random", job.seed)
        config = MeasurementConfig(1, task.pair_count, ("strength", "benefit"), job.details)
        measurement = measure_team(runner, "none", config)
        result = {
            "verdict": measurement.verdict,
            "return": measurement.short_reward.mean,
            "benefit": measurement.benefits.team.mean,
            "p_value": measurement.benefits.team.p_value,
            "method": measurement.benefits.method,
            "accuracy": measurement.benefits.discriminator_accuracy,
        }
        write_bytes(job.get_path(cache_directory), json.dumps(result).encode())
        seconds = time.process_time() - start
        progress = f"{job.table}, {job.row}, seed {job.seed}: {measurement.verdict}"
        print(f"{progress}, {measurement.benefit} ({seconds:.1f} s)", file=sys.stderr)


def format_counts(results: list[Result], key: str) -> str:
    counts = Counter(result[key] for result in results)
    return "; ".join(f"{value} ({count})" for value, count in counts.most_common())


def format_mean(results: list[Result], key: str) -> str:
    return f"{mean(result[key] for result in results):z.2f}"


def format_share(results: list[Result], verdict: str) -> str:
    return f"{sum(result['verdict'] == verdict for result in results)} of {len(results)}"


def build_coordinated_table(rows: Rows) -> Table:
    header = ["family", "task", "pairs", "collaborative", "return", "benefit"]
    cells = [
        [
            *(label, task.description, str(task.pair_count)),
            format_share(results, "collaborative"),
            *(format_mean(results, key) for key in ("return", "benefit")),
            format_counts(results, "method"),
            f"{results[0]['accuracy']:.2f}",
        ]
        for label, task, results in rows
    ]
    return Table("Teams that need their teammates", [*header, "method", "discriminator"], cells)


def build_blind_table(rows: Rows) -> Table:
    cells = [
        [
            *(label, format_share(results, "independent"), format_mean(results, "return")),
            f"{max(abs(result['benefit']) for result in results):.2g}",
        ]
        for label, _, results in rows
    ]
    header = ["family", "independent", "return", "largest absolute benefit"]
    return Table("Teams that read nothing from their teammates", header, cells)


def build_null_table(rows: Rows) -> Table:
    cells = [
        [
            *(label, task.description, str(task.pair_count)),
            format_share(results, "collaborative"),
            format_counts(results, "verdict"),
            *(format_mean(results, key) for key in ("return", "benefit")),
        ]
        for label, task, results in rows
    ]
    results = [result for *_, results in rows for result in results]
    rate = mean(result["verdict"] == "collaborative" for result in results)
    total = f"{format_share(results, 'collaborative')} ({rate:.1%})"
    cells.append(["all", "", "", total, format_counts(results, "verdict"), "", ""])
    header = ["team", "task", "pairs", "collaborative", "verdicts", "return", "benefit"]
    return Table("Teams that respond to information that cannot help", header, cells)


TABLES = {
    "coordinated": build_coordinated_table,
    "blind": build_blind_table,
    "nulls": build_null_table,
}


def load_rows(jobs: list[Job], cache_directory: Path) -> Rows:
    rows: dict[str, Any] = {}
    for job in jobs:
        result = json.loads(job.get_path(cache_directory).read_text())
        rows.setdefault(job.row, (job.row, job.task, []))[2].append(result)
    return list(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--first-seed", type=int, default=0, help="tune on seeds from 1000")
    parser.add_argument("--seed-count", type=int, help=f"per table; by default {SEED_COUNTS}")
    parser.add_argument("--cache-directory", type=Path, default=ROOT / "results/verdicts")
    parser.add_argument("--jaxmarl-worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    jobs = {}
    for table in args.tables:
        stop = args.first_seed + (args.seed_count or SEED_COUNTS[table])
        jobs[table] = list(build_jobs(table, range(args.first_seed, stop)))
    args.cache_directory.mkdir(parents=True, exist_ok=True)
    pending = [
        job
        for table_jobs in jobs.values()
        for job in table_jobs
        if not job.get_path(args.cache_directory).exists()
    ]
    jaxmarl_jobs = [job for job in pending if "JaxMARL" in job.row]
    if args.jaxmarl_worker:
        return run_jobs(jaxmarl_jobs, args.cache_directory)
    if jaxmarl_jobs:
        if not JAXMARL_PYTHON.exists():
            parser.error("JaxMARL is not installed. Run environments/create.sh jaxmarl.")
        command = [JAXMARL_PYTHON, __file__, *sys.argv[1:], "--jaxmarl-worker"]
        subprocess.run(command, stdout=sys.stderr, check=True)  # JaxMARL prints when imported.
    run_jobs([job for job in pending if "JaxMARL" not in job.row], args.cache_directory)
    for table, table_jobs in jobs.items():
        print(TABLES[table](load_rows(table_jobs, args.cache_directory)), end="\n\n")


if __name__ == "__main__":
    main()
