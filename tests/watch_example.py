"""Run a script unchanged, and log its environments' results and its gradient updates.

Usage: python tests/watch_example.py SCRIPT LOG

LOG gets one JSON object per line. It is a file so that worker processes can write to it too.
"""

import json
import multiprocessing
import os
import runpy
import sys
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from collab_wrappers.scoring.scorer import Scorer


def install_hooks(log_path: str) -> None:
    """Append this process's events to `log_path`."""
    on_episodes_closed = Scorer.on_episodes_closed

    def log_event(**event: Any) -> None:
        with open(log_path, "a") as file:
            file.write(json.dumps(event) + "\n")

    def log_results(scorer: Scorer, worlds: Any, complete: bool) -> None:
        on_episodes_closed(scorer, worlds, complete)
        for result in scorer.results if complete else ():
            log_event(kind="result", score=result.score, p_value=result.p_value, valid=result.valid)

    def log_update(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        norms = [float(weight.grad.norm()) for weight in weights if weight.grad is not None]
        log_event(kind="update", gradient=sum(norms))

    Scorer.on_episodes_closed = log_results  # type: ignore[method-assign, assignment]
    register_optimizer_step_pre_hook(log_update)


if __name__ == "__main__":
    os.environ["WATCH_LOG"] = sys.argv.pop()
    multiprocessing.set_forkserver_preload(["watch_example"])  # Worker processes log too.
    install_hooks(os.environ["WATCH_LOG"])
    sys.argv = sys.argv[1:]
    runpy.run_path(sys.argv[0], run_name="__main__")
else:
    install_hooks(os.environ["WATCH_LOG"])
