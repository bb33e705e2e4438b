"""Calibration tables of single agents, game options and the benefit. Each takes one of `seeds`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from _pursuit.streams import derive_seed
from collab_wrappers import Estimate, Summary, summarize
from pursuit_env.api.vector import PursuitVectorEnv
from pursuit_env.game.config import SCORED_ID, Config
from pursuit_env.policies.resolver import PolicySpec, as_policy
from pursuit_env.registry import create_scorer, make_gymnasium_vector_env
from pursuit_lab import zoo
from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.evaluation.metrics.benefit import measure_benefit
from pursuit_lab.evaluation.metrics.counterfactuals import collect_reference, create_counterfactuals
from pursuit_lab.evaluation.metrics.discriminator import compute_accuracy
from pursuit_lab.evaluation.metrics.score import collect_scores
from pursuit_lab.evaluation.pipeline import BENEFIT_EPISODES, MeasurementConfig, measure_team
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments.blind_teams import measure_blind_teams
from pursuit_lab.experiments.power import ScoreRows

_CONFIG, _AGENT = Config.of(SCORED_ID), "predator_0"
GAMES: dict[str, dict[str, Any]] = {
    "a larger arena": {"arena_size": 2},
    "unequal speeds": {"predator_speed": (0.6, 1, 1.4), "prey_speed": 0.8},
    "short sight": {"sight_radius": 0.6},
    "blind to teammates": {"see_teammates": False},
    "two catchers, respawning": {"catchers": 2, "catch_radius": 0.4, "on_capture": "respawn"},
    "individual reward": {"shared_reward": False},
    "ending on capture": {"on_capture": "end", "prey_speed": 0.7},
    "the task `fog`": {"task": "fog"},
    "the task `pincer`": {"task": "pincer"},
}


def score_via_gymnasium(agent: PolicySpec, teammates: PolicySpec, count: int, seed: int) -> Summary:
    """Score `agent` in `count` episodes through the Gymnasium interface, as `play` does."""
    env = make_gymnasium_vector_env(count, SCORED_ID, control=_AGENT, team=teammates)
    policy = as_policy(agent, env, seed=seed)
    policy.start(count, seed)
    env.reset(seed=seed)
    while env.simulation.running:
        env.step(policy(env.simulation.observations[:, : _CONFIG.n_predators])[:, 0])
    return summarize(env.collaboration_results)


def score_via_influence_matrix(
    agent: PolicySpec, teammates: PolicySpec, count: int, seed: int
) -> Summary:
    """Score `agent` in `count` episodes, as its column of `evaluate`'s influence matrix does."""
    config = Config.of(SCORED_ID, pendulum=_CONFIG.predators[1:])
    runner = RolloutRunner.from_config(config, [agent, teammates, teammates], "evader", seed)
    results = collect_scores(runner, count, per_agent=True)
    return summarize(result for result in results if result.episodes[0].viewer == _AGENT)


def measure_single_agents(count: int, seeds: Iterator[int]) -> ScoreRows:
    """Yield a row per agent and responsive teammates, with `count` episodes per interface."""
    agents: dict[str, Any] = {"motionless": zoo.IdlePolicy, "chaser": "chaser", "spring": "spring"}
    cases, seed = [(name, team) for team in ("spring", "maddpg") for name in agents], next(seeds)
    for index, (name, teammates) in enumerate(cases):
        case = agents[name], teammates, count
        row = {
            "as a lone learner": score_via_gymnasium(*case, derive_seed(seed, index, 0)),
            "in `evaluate`'s matrix": score_via_influence_matrix(
                *case, derive_seed(seed, index, 1)
            ),
        }
        yield f"{name} beside {teammates}", row


def _score_via_vector_env(config: Config, team: PolicySpec, count: int, seed: int) -> Summary:
    """Summarize `count` results of a vector environment, which pools episodes as they end."""
    env = PursuitVectorEnv(config, min(count, 50), create_scorer, "SameStep")
    policy, prey = as_policy(team, config), as_policy("evader", config, "prey")
    results: list[dict[str, Any]] = []
    observations, _ = env.reset(seed=seed)
    while len(results) < count:
        team_rows, prey_rows = np.split(observations, [config.n_predators], axis=1)
        observations, *_, info = env.step(np.hstack([policy(team_rows), prey(prey_rows)]))
        results += [result.entries() for result in env.collaboration_results if "final_obs" in info]
    return summarize(results[:count])


def measure_games(count: int, seeds: Iterator[int]) -> ScoreRows:
    """Yield a row per entry of `GAMES`, with Chaser's false positives and the power on Spring."""
    counts, seed = {"chaser": 2 * count, "spring": max(count // 4, 1)}, next(seeds)
    for index, (name, options) in enumerate(GAMES.items()):
        config, row_seed = Config.of(SCORED_ID, **options), derive_seed(seed, index)
        yield name, {t: _score_via_vector_env(config, t, n, row_seed) for t, n in counts.items()}


def measure_benefits(count: int, seeds: Iterator[int]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield per team the rate of significant benefits in up to `count` evaluations, and verdicts."""
    seed, pairs = next(seeds), _get_pair_count(count)
    cases: dict[str, tuple[PolicySpec, int]] = {
        **{name: (team, 1) for name, team in zoo.INDEPENDENT_TEAMS.items()},
        "random": ("random", 1),
        "noise from teammates' digits": (zoo.DigitNoiseChaser, count),
        "random networks": ("random-network", max(count // 10, 1)),
        "huddlers": (zoo.ClusteringTeam, max(count // 40, 1)),
    }
    for row, (name, (team, evaluation_count)) in enumerate(cases.items()):
        run_seeds = [derive_seed(seed, row, index) for index in range(evaluation_count)]
        runners = [RolloutRunner.from_config(_CONFIG, team, "evader", s) for s in run_seeds]
        if team is zoo.DigitNoiseChaser:  # Its benefit suffices, and is far faster than a verdict.
            benefits = [measure_benefit(r, collect_reference(r, pairs), False) for r in runners]
            yield name, _summarize_benefits([benefit.team for benefit in benefits], [])
        else:
            config = MeasurementConfig(2, pairs, details=False)
            yield name, _summarize_verdicts([measure_team(r, "evader", config) for r in runners])
    for name, measurements in measure_blind_teams(count, derive_seed(seed, len(cases))):
        yield name, _summarize_verdicts(measurements)


def _summarize_verdicts(measurements: list[Measurement]) -> dict[str, Any]:
    benefits = [measurement.benefit for measurement in measurements if measurement.benefit]
    return _summarize_benefits(benefits, [measurement.verdict for measurement in measurements])


def _summarize_benefits(benefits: list[Estimate], verdicts: list[str]) -> dict[str, Any]:
    return {
        "evaluations": len(benefits),
        "benefit": float(np.mean([benefit.mean for benefit in benefits])),
        "significant": float(np.mean([benefit.p_value <= 0.05 for benefit in benefits])),
        "verdicts": Counter(sorted(verdicts)),
    }


def _get_pair_count(count: int) -> int:
    """Return `evaluate`'s default number of episode pairs, or fewer in a small calibration."""
    return min(BENEFIT_EPISODES, 20 * count)


def measure_counterfactual_realism(count: int, seeds: Iterator[int]) -> Iterator[tuple[str, Any]]:
    """Yield per team the accuracy of a counterfactual-or-real classifier, on 1 step and on 4."""
    names = "random-network", *zoo.list_pretrained_teams()
    teams: dict[str, Any] = {name: name for name in names}
    teams["delayed chasers (memory)"], seed = zoo.INDEPENDENT_TEAMS["delayed chasers"], next(seeds)
    for name in ("spring", "maddpg"):
        teams[f"smoothed {name} (memory)"] = zoo.SmoothedPolicy(as_policy(name, _CONFIG))
    for name, team in teams.items():
        runner = RolloutRunner.from_config(_CONFIG, team, "evader", seed)
        real = collect_reference(runner, pair_count := _get_pair_count(count))
        is_hidden = ~np.eye(_CONFIG.n_predators, dtype=bool)
        intervention = create_counterfactuals(runner, real).hide(is_hidden, runner.env.channels)
        hidden = runner.collect_rollouts(pair_count, None, intervention, record_steps=True)
        other_runner = replace(runner, seed=derive_seed(seed, 0))
        steps = other_runner.collect_rollouts(pair_count, record_steps=True).steps, hidden.steps
        yield name, [compute_accuracy(*steps, 0, seed, n, 1_500) for n in (1, 4)]
