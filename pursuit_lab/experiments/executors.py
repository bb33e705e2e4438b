"""Run a study's jobs in local processes or on Ray. Both return error messages by job name."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from _pursuit.storage import compute_digest, write_bytes
from _pursuit.threads import get_core_count, get_thread_count
from pursuit_lab import zoo
from pursuit_lab.experiments.jobs import PROGRESS_PREFIX, run_job
from pursuit_lab.experiments.study import Job

type ProgressCallback = Callable[[Job, int], None]  # takes a job and its finished episode count
_THREAD_VARIABLE = "PURSUIT_COLLAB_THREADS"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", _THREAD_VARIABLE), "1")


def run_locally(
    jobs: Sequence[Job], out: Path, seconds: float, progress: ProgressCallback, workers: int | None
) -> dict[str, str]:
    """Run one process per job, which isolates crashes, with checkpoints every `seconds`."""
    running: set[subprocess.Popen[str]] = set()
    failures: dict[str, str] = {}
    lock, worker_count = threading.Lock(), min(workers or get_core_count(), len(jobs))
    thread_count = max(1, get_thread_count() // worker_count)

    def run_process(job: Job) -> None:
        arguments, last_line = [json.dumps(asdict(job)), str(out / job.name), str(seconds)], ""
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "pursuit_lab.experiments.jobs", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | _ONE_THREAD | {_THREAD_VARIABLE: str(thread_count)},
            text=True,
            errors="replace",
        ) as process:
            with lock:
                running.add(process)
            for line in process.stdout or ():
                if line.startswith(PROGRESS_PREFIX):
                    progress(job, int(line.removeprefix(PROGRESS_PREFIX)))
                else:
                    last_line = line.strip() or last_line
            with lock:
                running.remove(process)
            if code := process.wait():
                message = last_line if code > 0 else ""
                failures[job.name] = message or f"the process ended with code {code}"

    pool = ThreadPoolExecutor(worker_count)
    try:
        list(pool.map(run_process, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        with lock:
            for process in running:
                process.kill()
    return failures


def _run_on_worker(job_fields: dict[str, Any], out: Path, seconds: float) -> dict[str, bytes]:
    """Run a job under `out` if this node mounts it, or else in a temporary directory."""
    job = Job(**job_fields)
    digest = compute_digest(json.dumps(job.make_run().describe()).encode())
    local_directory = Path(tempfile.gettempdir()) / f"pursuit-collab-{digest}"
    directory = out / job.name if out.is_dir() else local_directory
    run_job(job, directory, seconds, progress=False)
    names = zoo.RUN_FILE, zoo.WEIGHTS_FILE, zoo.MEASUREMENT_FILE
    return {name: (directory / name).read_bytes() for name in names}


def run_on_ray(
    jobs: Sequence[Job], out: Path, seconds: float, progress: ProgressCallback, address: str
) -> dict[str, str]:
    """Run one task per job on the cluster at `address`. Ray retries a task whose worker dies."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # It applies only if `address` starts a cluster.
    try:
        import ray
    except ImportError as error:
        raise ImportError("--ray requires the [ray] extra of pursuit-collab.") from error

    failures = {}
    with ray.init(address, runtime_env={"env_vars": _ONE_THREAD}, logging_level=logging.ERROR):
        task = ray.remote(num_cpus=1, max_retries=5)(_run_on_worker)
        pending = {task.remote(asdict(job), out.resolve(), seconds): job for job in jobs}
        while pending:
            (finished,), _ = ray.wait(list(pending))
            job = pending.pop(finished)
            try:
                for name, content in ray.get(finished).items():
                    write_bytes(out / job.name / name, content)
            except (ray.exceptions.RayError, OSError) as error:
                failures[job.name] = str(error).strip().splitlines()[-1]
            progress(job, job.episodes)
    return failures
