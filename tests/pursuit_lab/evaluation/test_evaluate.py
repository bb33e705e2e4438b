import numpy as np
import pytest
import supersuit
import torch
from pettingzoo.utils import BaseParallelWrapper

import agents
import pursuit_lab
from pursuit_env import Config, Layout, per_agent

CONFIG, LAYOUT = Config.of("pursuit-v0"), Layout.of()
SMALL = {"episodes": 2, "benefit_episodes": 40, "baselines": False, "max_cycles": 500, "name": "x"}


def evaluate_small(team, **options):
    return pursuit_lab.evaluate(team, **SMALL | options)


def compute_flock_actions(observations):
    return 4 * observations[..., LAYOUT.prey] + observations[..., 4:6]


@pytest.fixture(scope="module")
def expected():
    return evaluate_small(compute_flock_actions).rows()


def test_every_team_gets_the_same_starts_and_prey():
    result = evaluate_small(
        lambda observations: agents.make("chaser", CONFIG)(observations),
        prey="maddpg-prey:spring",
        baselines=True,
    )
    own_row, chaser, *others = result.rows()
    assert own_row | {"team": "chaser"} == chaser and "maddpg-prey:spring" in str(result)
    assert [row["team"] for row in others] == ["random-network", "spring", "maddpg"]


class Module(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.dropout = torch.nn.Parameter(torch.ones(())), torch.nn.Dropout()

    def forward(self, observations):
        assert not torch.is_grad_enabled()
        return self.dropout(compute_flock_actions(observations) * self.gain)


FORMS = {
    "a torch module": Module,
    "a function that returns tensors": lambda: (
        lambda observations: torch.tensor(compute_flock_actions(observations), requires_grad=True)
    ),
    "per agent": lambda: per_agent(lambda observations, agent: compute_flock_actions(observations)),
    "one per slot": lambda: [
        compute_flock_actions,
        Module(),
        per_agent(lambda observations, agent: compute_flock_actions(observations)),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_policy_gets_the_same_numbers_however_it_is_written(form, expected):
    assert evaluate_small(FORMS[form]()).rows() == expected


def test_a_module_is_left_in_the_mode_it_was_in():
    evaluate_small(module := Module().double())
    assert module.training and module.dropout.training


@pytest.mark.slow
def test_discrete_actions_play_either_game():
    def choose_moves(observations):
        return (
            compute_flock_actions(observations) @ np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])
        ).argmax(axis=-1) + 1

    def select_no_op(observations):
        return np.zeros(observations.shape[:2], int)

    rows = evaluate_small(choose_moves, prey=select_no_op, continuous_actions=False).rows()
    assert rows == evaluate_small(choose_moves, prey=select_no_op).rows()
    assert (
        rows
        == evaluate_small(
            per_agent(lambda observations, _: int(choose_moves(observations))), prey=select_no_op
        ).rows()
    )
    assert rows[0]["strength"] > 0


class Recurrent:
    """The hidden state gets its size at the first call, as is common."""

    hidden = None

    def reset(self, mask):
        if self.hidden is not None:
            self.hidden[mask] = 0

    def __call__(self, observations):
        self.hidden = np.zeros((len(observations), 3, 2)) if self.hidden is None else self.hidden
        self.hidden = 0.5 * self.hidden + 4 * observations[..., LAYOUT.prey]
        return self.hidden


class PerAgentRecurrent:
    def reset(self):
        self.hidden = {}

    def __call__(self, observations, agent):
        self.hidden[agent] = (
            0.5 * self.hidden.get(agent, np.zeros(2)) + 4 * observations[LAYOUT.prey]
        )
        return self.hidden[agent]


@pytest.mark.slow
def test_a_recurrent_policy_meets_one_batch_size_and_gets_no_credit():
    policy = Recurrent()
    result = [
        evaluate_small(team, benefit_episodes=100)
        for team in (policy, policy, per_agent(PerAgentRecurrent()))
    ]
    assert result[0].rows() == result[1].rows() == result[2].rows()
    assert (result[0].verdict, result[0].benefit.mean, result[0].strength.mean) == (
        "independent",
        0,
        0,
    )


def test_a_wrapper_that_changes_nothing_changes_nothing(expected):
    (row,) = evaluate_small(compute_flock_actions, wrapper=BaseParallelWrapper).rows()
    assert row | {"strength": 0, "strength_ci95": 0} == expected[0] | {
        "strength": 0,
        "strength_ci95": 0,
    }
    assert row["strength"] == pytest.approx(expected[0]["strength"])


@pytest.mark.slow
def test_a_wrapper_that_hides_teammates_makes_any_team_independent():
    def hide_teammates(env):
        return supersuit.observation_lambda_v0(
            env,
            lambda observations, _: observations * (np.arange(12) // 4 != 1).astype("f4"),
            lambda space: space,
        )

    result = evaluate_small(
        compute_flock_actions, wrapper=hide_teammates, episodes=1, benefit_episodes=20
    )
    assert (result.verdict, result.benefit.mean) == ("independent", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrapper",
    [
        lambda env: supersuit.delay_observations_v0(env, 3),
        lambda env: supersuit.frame_stack_v2(env, 2),
        lambda env: supersuit.frame_skip_v0(env, 2),
        lambda env: supersuit.sticky_actions_v0(env, 0.3),
    ],
)
def test_supersuits_ablations_credit_no_chaser(wrapper):
    result = evaluate_small(
        lambda observations: 9 * observations[..., -4:-2],
        wrapper=wrapper,
        episodes=1,
        benefit_episodes=20,
        prey="random",
    )
    assert (result.verdict, result.benefit.mean, result.strength.mean) == ("independent", 0, 0)
    assert result.short_reward.mean > 10


def test_where_nobody_earns_anything_there_is_no_evidence():
    result = evaluate_small(
        lambda observations: -9 * observations[..., LAYOUT.prey] + 0.1 * observations[..., 4:6]
    )
    assert (result.verdict, result.benefit.p_value) == ("responsive", 1)
    assert "no evidence" in str(result) and "nan" not in str(result)


@pytest.mark.parametrize(
    "team, message",
    [
        (lambda observations: observations[..., :3], "must return actions of shape"),
        (lambda observations: np.full(observations.shape[:2], 7), "integers from 0 to 4"),
        (
            lambda observations: observations[..., :2] * [[1], [np.nan], [1]],
            "action for predator_1 is NaN",
        ),
        (lambda observations: (observations[..., :2], None), "returns its actions alone"),
        (["spring", "spring"], "one player for each of predator_0, predator_1, predator_2, got 2"),
        (["spring", None, "spring"], "one player for each"),
        ("evader", "plays the prey side"),
    ],
)
def test_a_bad_policy_is_named(team, message):
    with pytest.raises(ValueError, match=message):
        evaluate_small(team)


def test_compare_by_hand():
    ranking = pursuit_lab.compare({"a": [4, 5, 6], "b": [1, 2, 3], "c": [1, 2, 5]})
    assert ranking.rows()[0] == {
        "algorithm": "a",
        "n": 3,
        "value": 5,
        "value_ci95": pytest.approx(2.484, abs=1e-3),
    }
    ab, ac, bc = ranking.pairs()
    assert [pair["probability_of_improvement"] for pair in (ab, ac, bc)] == pytest.approx(
        [1, 7.5 / 9, 4 / 9]
    )
    assert [pair["p_adjusted"] / pair["p_value"] for pair in (ab, ac, bc)] == pytest.approx(
        [3, 2, 1]
    )
    assert ab["p_value"] == pytest.approx(0.0213, abs=1e-4)


@pytest.mark.slow
def test_compare_takes_evaluations_and_refuses_unfair_ones(tmp_path):
    seeds = {
        name: [evaluate_small(name, seed=seed) for seed in range(3)]
        for name in ("spring", "chaser")
    }
    seeds["chaser"][0].write(tmp_path)
    ranking = pursuit_lab.compare(seeds | {"chaser": [tmp_path, *seeds["chaser"][1:]]})
    assert ranking.rows()[0]["benefit"] == pytest.approx(
        np.mean([e.benefit.mean for e in seeds["spring"]])
    )
    assert {pair["metric"] for pair in ranking.pairs()} == {
        "short_reward",
        "reward",
        "short_score",
        "score",
        "benefit",
    }
    assert "independent (3 of 3)" in ranking.to_latex() and ranking.figure().axes
    with pytest.raises(ValueError, match="one evaluation twice"):
        pursuit_lab.compare({"spring": seeds["spring"] * 2})
    with pytest.raises(ValueError, match="same prey"):
        pursuit_lab.compare(seeds | {"other": [evaluate_small("chaser", prey="random")]})


def test_cross_play():
    result = pursuit_lab.cross_play(
        {"a": "chaser", "b": "chaser", "maddpg": "maddpg"}, episodes=300
    )
    assert np.ptp(result.matrix[:2, :2]) < 1e-9
    assert result.matrix[2, 2] > result.matrix[0, 2] > result.matrix[2, 0] > result.matrix[0, 0]
    assert result.rows()[2]["reward"] == result.matrix[0, 2] and result.figure().axes
