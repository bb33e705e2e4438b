"""The search behind the default statistic: tune on some teams and seeds, confirm on others.

Usage: python benchmarks/statistic_search.py [EPISODES]

A cell is the mean score in units of the null's SD, which determines power. The default should
raise it for weak springs without lowering it for trained teams.
"""

import sys
from typing import Any

import numpy as np

import agents
from collab_wrappers import Collaboration, Statistic
from collab_wrappers.crossmap.embedding import Timeline
from collab_wrappers.scoring.statistic import DEFAULT_STATISTIC, DELAY_EMBEDDING, STATE_FUNCTIONS
from pursuit_env import Config
from pursuit_lab.evaluation.metrics.score import collect_scores, recompute_scores
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.reporting.tables import Table

EPISODES = int(sys.argv[1]) if len(sys.argv) > 1 else 40


def _add_position(position: np.ndarray, offset: np.ndarray, timeline: Timeline) -> np.ndarray:
    return np.hstack([STATE_FUNCTIONS["velocity"](position, offset, timeline), position])


def _add_acceleration(position: np.ndarray, offset: np.ndarray, timeline: Timeline) -> np.ndarray:
    acceleration = np.diff(timeline.apply_lags(position, (0, 1, 2)), 2, axis=1)[:, 0]
    return np.hstack([STATE_FUNCTIONS["velocity"](position, offset, timeline), acceleration])


def _select_swerve(position: np.ndarray, offset: np.ndarray, timeline: Timeline) -> np.ndarray:
    return STATE_FUNCTIONS["swerve"](position, offset, timeline)[:, -2:]


STATE_FUNCTIONS |= {
    "position": _add_position,
    "acceleration": _add_acceleration,
    "swerve alone": _select_swerve,
}
CANDIDATES = {
    "delay-embedded positions": DELAY_EMBEDDING,
    "velocity and offset": Statistic(state="velocity"),
    "... and position": Statistic(state="position"),
    "... and acceleration": Statistic(state="acceleration"),
    "... and swerve (the default)": DEFAULT_STATISTIC,
    "the default with 20 neighbours": Statistic(neighbours=20),
    "the default at lag 9": Statistic(lag=9),
    "swerve alone": Statistic(state="swerve alone"),
}


def score_team(seed: int, team: str, n_predators: int = 3, **options: Any) -> list[Collaboration]:
    config = Config.of("pursuit-collab-v0", n_predators=n_predators)
    prey = "maddpg-prey" if team == "maddpg" else "evader"
    runner = RolloutRunner.from_config(config, agents.make(team, config, **options), prey, seed)
    return collect_scores(runner, EPISODES)


RESULTS = {
    "tuning: spring 0.1": score_team(101, "spring", stiffness=0.1),
    "tuning: spring 0.3": score_team(101, "spring", stiffness=0.3),
    "held out: spring 0.2, team of 5": score_team(1, "spring", 5, stiffness=0.2, rest_length=0.3),
    "held out: spring 0.15, team of 2": score_team(2, "spring", 2, stiffness=0.15, damping=0.5),
    "held out: shipped MADDPG": score_team(3, "maddpg"),
    "held out: chaser": score_team(4, "chaser"),
}


def format_mean_z_score(results: list[Collaboration], statistic: Statistic) -> str:
    z_scores = [result.score / result.null.std() for result in recompute_scores(results, statistic)]
    return f"{np.mean(z_scores):z.1f}"


rows = [
    [name, *(format_mean_z_score(results, statistic) for results in RESULTS.values())]
    for name, statistic in CANDIDATES.items()
]
print(Table(f"Score over the null's SD, mean of {EPISODES} episodes", ["state", *RESULTS], rows))
