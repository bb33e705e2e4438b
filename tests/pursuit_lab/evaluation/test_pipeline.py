"""One pipeline serves every backend, and computes only what is asked for."""

import functools
import itertools

import numpy as np
import pytest

import agents
import pursuit_env
import pursuit_lab
from pursuit_env.policies import resolver

SMALL = {"episodes": 1, "benefit_episodes": 40, "max_cycles": 500, "baselines": False}
ATTRIBUTES = {"score": "short_score", "strength": "strength", "benefit": "benefit"}


def evaluate_through_env(team, max_cycles=25, **options):
    make_env = functools.partial(pursuit_env.parallel_env, "pursuit-v0", max_cycles=max_cycles)
    return pursuit_lab.evaluate(
        agents.make(team, make_env()),
        env=make_env,
        prey=agents.make("evader", make_env()),
        prey_agents=["prey_0"],
        baselines=False,
        **options,
    )


def assert_intervals_overlap(first, second):
    assert abs(first.mean - second.mean) <= first.ci95 + second.ci95


@pytest.mark.slow
def test_our_game_gives_the_same_numbers_natively_and_through_env():
    native = pursuit_lab.evaluate("spring", episodes=3, baselines=False)
    through_env = evaluate_through_env("spring", episodes=3, benefit_episodes=300)
    for name in ("short_reward", "short_score", "benefit"):
        assert_intervals_overlap(getattr(native, name), getattr(through_env, name))
    assert native.verdict == through_env.verdict == "collaborative"
    # Natively, the strength is sampled in episodes of 250 steps.
    longer = evaluate_through_env("spring", 250, metrics=["strength"], benefit_episodes=20)
    assert_intervals_overlap(native.strength, longer.strength)


@pytest.mark.slow
def test_a_blind_team_is_independent_through_env():
    result = evaluate_through_env("chaser", episodes=1, benefit_episodes=20)
    assert (result.verdict, result.benefit.mean, result.strength.mean) == ("independent", 0, 0)


def test_each_metric_has_the_same_value_alone():
    complete = pursuit_lab.evaluate("spring", **SMALL)
    for metric in ATTRIBUTES:
        result = pursuit_lab.evaluate("spring", metrics=[metric], **SMALL)
        assert result.short_reward == complete.short_reward
        for other, name in ATTRIBUTES.items():
            assert getattr(result, name) == (getattr(complete, name) if other == metric else None)


def test_metrics_that_were_not_asked_for_call_no_policy():
    def count_calls(metrics):
        counter = itertools.count()

        def move_to_prey(observations):
            next(counter)
            return observations[..., 8:10]

        pursuit_lab.evaluate(move_to_prey, metrics=metrics, **SMALL)
        return next(counter)

    base_count, *counts = map(count_calls, [[], ["score"], ["strength"], ["benefit"]])
    assert min(counts) > base_count
    assert count_calls(list(ATTRIBUTES)) - base_count == sum(np.array(counts) - base_count)


def test_an_unmeasured_response_is_not_reported_as_absent():
    assert pursuit_lab.evaluate("chaser", metrics=["strength"], **SMALL).verdict == "not measured"
    result = pursuit_lab.evaluate("chaser", metrics=["benefit"], **SMALL)
    assert result.verdict == "inconclusive" and "strength was not measured" in result.reason
    with pytest.raises(ValueError, match="Did you mean 'benefit'"):
        pursuit_lab.evaluate("chaser", metrics=["benefits"])


def test_a_team_is_resolved_once(monkeypatch):
    from pursuit_lab.evaluation.backends import pursuit

    players = []

    def record_player(player, *arguments):
        players.append(player)
        return resolver.as_policy(player, *arguments)

    monkeypatch.setattr(pursuit, "as_policy", record_player)
    pursuit_lab.evaluate("spring", **SMALL)
    assert players == ["spring", "evader"]
