"""Results in the JSON format that marl-eval reads (Gorsane et al. 2022)."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pursuit_lab.evaluation.measurement import Measurement

FILE_NAME = "marl-eval.json"
_POINT_COUNT = 10  # at which a learning curve is interpolated


class Entry(NamedTuple):
    """One training run and its measurement."""

    task: str
    algorithm: str
    seed: int
    measurement: Measurement
    episode_steps: int  # in training


def encode_entries(entries: Iterable[Entry]) -> bytes:
    """Return the file for `entries`. Its one metric is `return`, in training and in the final test.

    marl-eval takes the algorithms from the first task and the runs from the first algorithm, and
    fails if another lacks one of them. Tasks and algorithms are therefore sorted by size.
    """
    tasks: dict[str, dict[str, dict[str, Any]]] = {}
    for entry in entries:
        algorithm = entry.algorithm.replace(",", "")  # marl-eval rejects commas.
        runs = tasks.setdefault(entry.task, {}).setdefault(algorithm, {})
        runs[f"seed_{entry.seed}"] = _serialize_run(entry.measurement, entry.episode_steps)
    tasks = _sort_by_size({task: _sort_by_size(algorithms) for task, algorithms in tasks.items()})
    return json.dumps({"pursuit-collab": tasks}).encode()


def _sort_by_size(groups: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(groups.items(), key=lambda item: len(item[1])))


def _serialize_run(team: Measurement, episode_steps: int) -> dict[str, Any]:
    # The learning curve is against the training prey, so the final return must be too.
    final = team.own_prey if team.own_prey and team.own_prey.prey != team.prey else team
    final_return, points = final.short_reward.mean, {}
    curve = team.learning[0] if team.learning else [{"episodes": 0, "reward": final_return}]
    episodes, returns = ([point[key] for point in curve] for key in ("episodes", "reward"))
    for number in range(1, _POINT_COUNT + 1):
        episode = episodes[-1] * number / _POINT_COUNT
        points[f"step_{number}"] = {
            "step_count": round(episode * episode_steps),
            "return": [round(float(np.interp(episode, episodes, returns)), 4)],
        }
    return points | {"absolute_metrics": {"return": [final_return]}}
