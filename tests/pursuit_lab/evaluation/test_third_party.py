import functools
import json

import numpy as np
import pytest
import vmas
from mpe2 import simple_spread_v4

import pursuit_lab
from collab_wrappers import PendulumProbe, ScoreCollaboration
from pursuit_env import per_agent
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.pipeline import MeasurementConfig, measure_team
from pursuit_lab.evaluation.rollout import RolloutRunner

pytestmark = pytest.mark.slow
SMALL = {"episodes": 1, "benefit_episodes": 20, "baselines": False}
UNSCORED = {"metrics": ["strength", "benefit"], "max_cycles": 8}


@pytest.fixture(scope="module")
def evaluate_example(drone_example):
    def evaluate_team(team, **options):
        options = (
            SMALL
            | drone_example.FUNCTIONS
            | {"env": lambda: drone_example.DroneEnv(max_cycles=50), "name": "x"}
            | options
        )
        return pursuit_lab.evaluate(team, **options)

    return evaluate_team


class NoisyRecurrent:
    def __init__(self, pull):
        self.pull, self.hidden = pull, None

    def reset(self, mask):
        if self.hidden is not None:
            self.hidden[mask] = 0

    def __call__(self, observations):
        self.hidden = np.zeros((len(observations), 3, 3)) if self.hidden is None else self.hidden
        push = 0.2 * (0.5 - observations[:, :, 0]) + self.pull * observations[:, :, 1:].sum(axis=2)
        self.hidden = 0.5 * self.hidden + push + np.random.normal(0, 0.1, push.shape)  # noqa: NPY002
        return self.hidden


def test_a_flock_is_collaborative_however_it_is_written(drone_example, evaluate_example):
    result = evaluate_example(per_agent(drone_example.flock))
    assert result.verdict == "collaborative" and result.p_value <= 0.05
    assert result.reward == result.short_reward and "episode of meadow" in str(result)
    per_row, array = (
        evaluate_example(team, **UNSCORED).rows()[0]
        for team in (per_agent(drone_example.flock), lambda o: 2 * o[:, :, 1:].sum(axis=2))
    )
    for key in ("reward", "strength", "benefit"):
        assert array[key] == pytest.approx(per_row[key], rel=0.01)


@pytest.mark.parametrize("pull, verdict", [(0, "independent"), (1, "collaborative")])
def test_a_noisy_policy_with_memory(evaluate_example, pull, verdict):
    result = evaluate_example(NoisyRecurrent(pull), **UNSCORED)
    assert result.verdict == verdict
    assert (result.benefit.mean == result.benefit.ci95 == result.strength.mean == 0) == (pull == 0)


def test_a_team_that_flees_itself_is_counterproductive(drone_example):
    def move_from_teammates(observations, agent):
        offsets = observations[1:]
        repulsions = offsets / (offsets**2 + 1e-12).sum(axis=1, keepdims=True)
        return 0.5 - observations[0] - repulsions.sum(axis=0)

    make_env = functools.partial(drone_example.DroneEnv, max_cycles=30)
    backend = create_backend(make_env, **drone_example.FUNCTIONS)
    runner = RolloutRunner.from_players(backend, per_agent(move_from_teammates), "random", 0)
    config = MeasurementConfig(1, 60, ["strength", "benefit"], details=False)
    assert measure_team(runner, "none", config).verdict == "counterproductive"


def test_each_agent_is_credited_with_its_own_response(drone_example, evaluate_example):
    def move_one_agent_to_flock(observations, agent):
        return drone_example.flock(observations, agent) if agent == "ada" else 0.5 - observations[0]

    result = evaluate_example(per_agent(move_one_agent_to_flock), episodes=2).measurement
    assert result.influence[1][0] > 0.2 and abs(result.influence[0][1]) < 0.1
    assert [estimate.mean != 0 for estimate in result.benefits.agents] == [True, False, False]


def test_a_factory_may_bring_its_functions_in_a_probe(drone_example, evaluate_example):
    def make_env():
        env = drone_example.DroneEnv(max_cycles=50)
        return ScoreCollaboration(
            PendulumProbe(env, team=env.possible_agents, **drone_example.FUNCTIONS)
        )

    team, options = per_agent(drone_example.flock), {"metrics": ["strength"], "max_cycles": 12}
    result = pursuit_lab.evaluate(team, env=make_env, name="x", **SMALL | options)
    assert result.rows() == evaluate_example(team, **options).rows()


def test_chasers_in_mpe2_get_no_credit(tag):
    result = pursuit_lab.evaluate(
        per_agent(
            lambda observations, agent: tag.to_mpe_action(tag.compute_force(observations, agent, 0))
        ),
        env=tag.make_mpe_tag,
        team_agents=tag.CAST["team"],
        **SMALL | UNSCORED,
    )
    assert (result.verdict, result.benefit.mean, result.strength.mean) == ("independent", 0, 0)


def test_vmas_stays_batched_and_says_where_nobody_perceives_a_teammate():
    sizes = set()

    def push_package(observations):
        sizes.add(observations.shape)
        return observations[..., 6:8]

    result = pursuit_lab.evaluate(
        push_package, env=lambda: vmas.make_env("transport", 100, max_steps=20), **SMALL
    )
    assert result.verdict == "inconclusive" and "cannot perceive each other" in str(result)
    assert sizes == {(400, 4, 11)}


def test_the_command_writes_the_report(cli, tmp_path):
    (tmp_path / "study.py").write_text(
        "from mpe2.simple_spread_v4 import env as make_env\n"
        "def policy(observations): return 1 + (observations[..., 4] > observations[..., 10])\n"
    )
    arguments = "--episodes", 1, "--benefit-episodes", 20, "--set", "max_cycles=8"
    assert "acts at random earns" in cli(
        "evaluate", "study:policy", "--env", "study:make_env", *arguments
    )
    (team,) = json.loads((tmp_path / "results/evaluate/results.json").read_text())["teams"].values()
    assert team["strength"]["mean"] > 0 and team["reward"]["mean"] < 0
    assert "simple_spread" in (tmp_path / "results/evaluate/report.html").read_text()
    assert pursuit_lab.Results.load("results/evaluate").verdict == team["verdict"]


@pytest.mark.parametrize(
    "team, options, message",
    [
        ("random", {"env": simple_spread_v4.env()}, "a function that makes"),
        ("random", {"team_agents": ["agent0", "agent_1"]}, "mean 'agent_0'"),
        ("random", {"team_agents": ["agent_0", "agent_1"]}, "who plays agent_2"),
        ("random", {"n_predators": 4}, "option for a third-party environment"),
        ("spring", {}, "a player is a policy"),
        (lambda observations: observations[..., :2], {}, r"Discrete\(5\)"),
        (lambda observations: observations[..., 0] * np.nan, {}, "NaN"),
        (lambda observations: observations[..., 2] * 0 + 7, {}, r"Discrete\(5\)"),
    ],
)
def test_bad_input_is_named(team, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pursuit_lab.evaluate(team, **SMALL | {"env": simple_spread_v4.parallel_env} | options)
