import pytest

from pursuit_lab.experiments import sweep
from pursuit_lab.experiments.jobs import run_job


def run_in_process(jobs, out, checkpoint_seconds, progress, workers):
    failures = {}
    for job in jobs:
        try:
            run_job(job, out / job.name, checkpoint_seconds, progress=False)
        except Exception as error:  # In a subprocess, any error fails only its own job.
            failures[job.name] = str(error)
    return failures


@pytest.fixture(scope="module")
def in_process_jobs():
    """Run a module's sweep jobs without a subprocess each. `test_sweep.py` tests the executors."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep, "run_locally", run_in_process)
        yield
