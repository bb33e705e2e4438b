"""Calibration tables of the team's score. Each row generator takes one of `seeds` per rollout."""

from collections.abc import Iterator
from typing import Any

from collab_wrappers import Collaboration, Statistic, Summary, summarize
from collab_wrappers.scoring.statistic import DELAY_EMBEDDING
from pursuit_env.game.config import SCORED_ID, Config
from pursuit_env.policies.resolver import as_policy
from pursuit_lab.evaluation.backends.pursuit import SHORT_STEPS
from pursuit_lab.evaluation.metrics.score import collect_scores, recompute_scores
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.zoo import INDEPENDENT_TEAMS

type ScoreRows = Iterator[tuple[str, dict[Any, Summary]]]  # each row's label, and its columns
POOLED = f"pooled {SHORT_STEPS}-step episodes"
_SCRIPTED_TEAMS: dict[str, Any] = {
    "chaser": {},
    "spring, stiffness 0.2": {"stiffness": 0.2},
    "spring": {},
}


def _score_team(
    team: str,
    count: int,
    seed: int,
    max_steps: int | None = None,
    size: int = 3,
    prey: str = "evader",
    **options: Any,
) -> list[Collaboration]:
    config = Config.of(SCORED_ID, n_predators=size)
    policy = as_policy(INDEPENDENT_TEAMS.get(team, team.partition(",")[0]), config, **options)
    return collect_scores(RolloutRunner.from_config(config, policy, prey, seed), count, max_steps)


def measure_false_positives(count: int, seeds: Iterator[int]) -> ScoreRows:
    """Yield a row per independent team, and one for all, with `count` results per episode length."""
    lengths = {"2,000-step episodes": None, POOLED: SHORT_STEPS}
    entries: dict[str, list[dict[str, Any]]] = {column: [] for column in lengths}
    for team in INDEPENDENT_TEAMS:
        row = {}
        for column, steps in lengths.items():
            results = [result.entries() for result in _score_team(team, count, next(seeds), steps)]
            row[column] = summarize(results)
            entries[column] += results
        yield team, row
    yield "all", {column: summarize(results) for column, results in entries.items()}


def measure_by_stiffness(count: int, seeds: Iterator[int]) -> ScoreRows:
    """Yield a row per statistic, each of the same `count` episodes of Spring per stiffness."""
    statistics = {
        "velocity and offset": Statistic(state="velocity"),
        "delay-embedded positions": DELAY_EMBEDDING,
    }
    rows: dict[str, dict[float, Summary]] = {name: {} for name in ("default", *statistics)}
    for stiffness in (0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4):
        results = _score_team("spring", count, next(seeds), stiffness=stiffness)
        rows["default"][stiffness] = summarize(results)
        for name, statistic in statistics.items():
            rows[name][stiffness] = summarize(recompute_scores(results, statistic))
    yield from rows.items()


def measure_by_length(count: int, seeds: Iterator[int]) -> ScoreRows:
    """Yield a row per team. Teams with default options play the prey trained against them."""
    for team in (*_SCRIPTED_TEAMS, "maddpg"):
        options: dict[str, Any] = _SCRIPTED_TEAMS.get(team) or {"prey": f"maddpg-prey:{team}"}
        results = _score_team(team, count, next(seeds), **options)
        row = {n: summarize(recompute_scores(results, steps=n)) for n in (250, 500, 1_000, 2_000)}
        pooled = _score_team(team, count, next(seeds), SHORT_STEPS, **options)
        yield team, {**row, POOLED: summarize(pooled)}


def measure_by_team_size(count: int, seeds: Iterator[int]) -> ScoreRows:
    """Yield a row per scripted team, with `count` episodes for each of 2 to 8 predators."""
    for team, options in _SCRIPTED_TEAMS.items():
        results = (_score_team(team, count, next(seeds), size=n, **options) for n in range(2, 9))
        yield team, dict(enumerate(map(summarize, results), 2))
