"""Verdicts on teams whose truth is known, through public names only."""

import functools

import numpy as np
import pytest
import vmas
from gymnasium.spaces import Box, Dict, Discrete
from mpe2 import simple_reference_v3
from pettingzoo import ParallelEnv

import agents
import pursuit_env
import pursuit_lab
from pursuit_env import Layout, per_agent
from pursuit_lab.experiments.blind_teams import GAME, build_blind_teams

PREY = Layout.of().prey
SMALL = {"episodes": 1, "benefit_episodes": 20, "baselines": False}
MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])


def evaluate_small(team, **options):
    return pursuit_lab.evaluate(team, **SMALL | {"max_cycles": 500} | options)


@pytest.mark.parametrize("kind", build_blind_teams(GAME, 0))
def test_blind_team_is_independent(kind):
    assert evaluate_small(build_blind_teams(GAME, 0)[kind]).verdict == "independent"


def add_noise_when_far(observations, agent=None, pull=0.0):
    actions = 4 * observations[..., PREY] + pull * observations[..., 4:6]
    is_far = np.abs(actions) > 1.2
    actions[is_far] += np.random.normal(0, 0.3, is_far.sum())  # noqa: NPY002
    return actions


class NoisyWhenFar:
    """A per-agent policy whose agents share a generator."""

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self):
        pass

    def __call__(self, observation, agent):
        offset = observation[PREY]
        return 4 * offset + (self.rng.normal(size=2) if np.abs(offset).max() > 0.3 else 0)


@pytest.mark.slow
@pytest.mark.parametrize("function", [add_noise_when_far, NoisyWhenFar()])
def test_conditional_noise_is_paired_per_agent(function):
    evaluation = evaluate_small(per_agent(function), metrics=["strength", "benefit"])
    assert (evaluation.benefit.mean, evaluation.benefit.ci95, evaluation.strength.mean) == (0, 0, 0)


def test_response_is_detected_behind_conditional_noise():
    evaluation = evaluate_small(functools.partial(add_noise_when_far, pull=1.0))
    assert evaluation.verdict != "independent" and evaluation.strength.p_value < 1e-6


def test_weak_response_is_not_treated_as_rounding():
    evaluation = evaluate_small(lambda obs: obs[..., PREY] + 0.002 * obs[..., 4:6])
    assert evaluation.verdict == "responsive" and 0 < evaluation.strength.mean < 0.002


class MovingAverage:
    average = 0

    def __call__(self, observations):
        self.average = (self.average + observations[..., :2]) / 2
        return self.average


class IncompleteReset(MovingAverage):
    def reset(self, mask):
        pass


class NoisyMovingAverage(MovingAverage):
    def __call__(self, observations):
        actions = super().__call__(observations + observations[..., 2:4].sum(-1, keepdims=True))
        return actions + np.random.default_rng().normal(0, 0.02, actions.shape)


class SaturatingCounter:
    step_count = 0

    def __call__(self, observations):
        self.step_count += 1
        return observations[..., PREY] * (self.step_count > 12)


@pytest.mark.parametrize(
    "policy_class", [MovingAverage, IncompleteReset, NoisyMovingAverage, SaturatingCounter]
)
def test_hidden_state_is_refused(policy_class):
    with pytest.raises(ValueError, match=f"{policy_class.__name__} has hidden state"):
        evaluate_small(policy_class())


@pytest.mark.parametrize(
    "run",
    [
        lambda policy: evaluate_small("chaser", prey=policy),
        lambda policy: pursuit_lab.leaderboard([policy]),
        lambda policy: pursuit_lab.cross_play(["chaser", policy]),
        lambda policy: pursuit_lab.evaluate(
            policy, env=lambda: vmas.make_env("simple_spread", 20, max_steps=10)
        ),
    ],
)
def test_hidden_state_is_refused_by_every_interface(run):
    with pytest.raises(ValueError, match="hidden state"):
        run(MovingAverage())


@pytest.mark.slow
def test_verdict_is_invariant_to_how_reward_is_booked():
    bookings = [{}, {"shared_reward": False}, {"contact_reward": 0.01}]
    evaluations = [
        evaluate_small("spring", task="pincer", benefit_episodes=2000, **booking)
        for booking in bookings
    ]
    assert [evaluation.verdict for evaluation in evaluations] == ["collaborative"] * 3


def test_weights_in_a_policy_object_refuse_other_rules():
    team = agents.make("mappo", pursuit_env.parallel_env())
    with pytest.raises(ValueError, match=r"trained with prey_speed=1\.0"):
        pursuit_lab.leaderboard([team], task="pincer")
    with pytest.raises(ValueError, match=r"trained with prey_speed=1\.0"):
        evaluate_small([team, "chaser", "chaser"], task="pincer")
    assert evaluate_small(team, task="pincer", any_rules=True).setup["env"]["catchers"] == 2
    assert team.config.catchers == 1


@pytest.mark.slow
def test_each_score_is_shown_beside_the_return_of_its_episodes():
    evaluation = pursuit_lab.evaluate("ippo", episodes=4, benefit_episodes=100, baselines=False)
    assert evaluation.short_score.mean < 0.2 < 0.3 < evaluation.score.mean
    (row,), (short_table, long_table) = evaluation.rows(), evaluation.tables()
    assert (row["short_episode"], row["episode"]) == ("25-step episode", "2,000-step episode")
    for table, episode in ((short_table, row["short_episode"]), (long_table, row["episode"])):
        assert episode in table.caption and len(set(table.header)) == len(table.header)
        for column, cell in zip(table.header, table.rows[0]):
            if column.endswith(("reward", "score")):
                mean = float(cell.split()[0].replace(",", ""))
                assert mean == pytest.approx(row[column.replace(" ", "_")], rel=0.01, abs=0.005)


class Grid(ParallelEnv):
    """Two agents on a 6 x 6 grid. An action is a move, and with `messages` also one of 2 messages."""

    metadata = {"name": "grid"}  # noqa: RUF012
    possible_agents = ("left", "right")

    def __init__(self, messages=False, mask_in="observation", reward_offset=0.0):
        self.messages, self.mask_in, self.reward_offset = messages, mask_in, reward_offset

    def action_space(self, agent):
        return Discrete(10 if self.messages else 5)

    def observation_space(self, agent):
        return Dict(observation=Box(-6, 6, (5,)))

    def get_mask(self, agent):
        targets = self.positions[agent] + MOVES
        return np.tile(((targets >= 0) & (targets <= 5)).all(axis=1), 1 + self.messages)

    def observe(self, agent):
        (other,) = set(self.possible_agents) - {agent}
        offset = self.positions[other] - self.positions[agent]
        values = {
            "observation": np.array([*self.positions[agent], *offset, self.messages_sent[other]])
        }
        return values | (
            {"action_mask": self.get_mask(agent)} if self.mask_in == "observation" else {}
        )

    def get_outputs(self):
        infos = {
            agent: {"action_mask": self.get_mask(agent)} if self.mask_in == "info" else {}
            for agent in self.agents
        }
        return {agent: self.observe(agent) for agent in self.agents}, infos

    def reset(self, seed=None, options=None):
        self.agents, self.step_count = list(self.possible_agents), 0
        self.positions = dict(
            zip(self.agents, np.random.default_rng(seed).integers(6, size=(2, 2)))
        )
        self.messages_sent = dict.fromkeys(self.agents, 0)
        return self.get_outputs()

    def step(self, actions):
        for agent, action in actions.items():
            if not self.get_mask(agent)[action]:
                raise RuntimeError("illegal move")
            self.positions[agent] = self.positions[agent] + MOVES[action % 5]
            self.messages_sent[agent] = action // 5
        self.step_count += 1
        reward = self.reward_offset - np.abs(np.subtract(*self.positions.values())).sum()
        (observations, infos), is_over = self.get_outputs(), self.step_count == 100
        flags = [dict.fromkeys(self.agents, value) for value in (reward, False, is_over)]
        self.agents = [] if is_over else self.agents
        return observations, *flags, infos


def choose_move(observation, agent, follow=False):
    """Take a random legal move or, with `follow`, mostly one towards the teammate."""
    values = observation["observation"]
    targets = values[:2] + MOVES
    preference = np.random.normal(size=5) + follow * MOVES @ np.sign(values[2:4])  # noqa: NPY002
    return np.where(((targets >= 0) & (targets <= 5)).all(axis=1), preference, -np.inf).argmax()


def move_on_grid(env, agent, position):
    env.positions[agent] = np.clip(np.rint(position), 0, 5).astype(int)


def evaluate_on_grid(policy=choose_move, baselines=False, **options):
    return pursuit_lab.evaluate(
        per_agent(policy),
        env=functools.partial(Grid, **options),
        positions=lambda env: env.positions,
        place=move_on_grid,
        max_cycles=12,
        metrics=["strength", "benefit"],
        **SMALL | {"baselines": baselines, "name": "team"},
    )


@pytest.mark.slow
@pytest.mark.parametrize("mask_in", ["observation", "info"])
def test_random_baseline_obeys_action_masks(mask_in):
    evaluation = evaluate_on_grid(baselines=True, mask_in=mask_in)
    assert evaluation.verdict == "independent" and evaluation.setup["random_reward"] < 0
    assert "Prey" not in str(evaluation) + evaluation.to_latex()


@pytest.mark.slow
def test_failing_random_baseline_keeps_the_result():
    evaluation = evaluate_on_grid(baselines=True, mask_in="nowhere")
    assert evaluation.short_reward.mean < 0 and "illegal move" in evaluation.notes[0]
    assert evaluation.verdict == "inconclusive" and "could not be tested" in evaluation.reason


@pytest.mark.slow
def test_untested_message_is_inconclusive_in_every_output(tmp_path):
    evaluation = evaluate_on_grid(messages=True)
    evaluation.write(tmp_path)
    ranking = pursuit_lab.compare({"team": [evaluation]})
    loaded = pursuit_lab.Results.load(tmp_path)
    assert evaluation.verdict == loaded.verdict == ranking.rows()[0]["verdict"] == "inconclusive"
    texts = [(tmp_path / name).read_text() for name in ("report.html", "results.json", "table.tex")]
    for result in (evaluation, loaded, ranking):
        texts += [str(result), result.to_latex(), result._repr_html_(), result.rows()[0]["reason"]]
    assert all("such as a message" in text for text in texts)


@pytest.mark.slow
def test_verdict_is_invariant_to_a_reward_shift():
    follow = functools.partial(choose_move, follow=True)
    evaluations = [evaluate_on_grid(follow, reward_offset=offset) for offset in (0, 1000)]
    assert [evaluation.verdict for evaluation in evaluations] == ["collaborative"] * 2
    first, second = (evaluation.measurement.smallest_benefit for evaluation in evaluations)
    assert first == pytest.approx(second)


@pytest.mark.slow
def test_team_that_only_talks_is_collaborative():
    def send_goal(observation, agent):
        goal = observation[11:14].argmax()
        offset = observation[2 + 2 * goal : 4 + 2 * goal] - 0.35 * observation[:2]
        axis = np.abs(offset).argmax()
        return 5 * observation[8:11].argmax() + 1 + 2 * axis + (offset[axis] > 0)

    options = {"env": simple_reference_v3.parallel_env, "metrics": ["benefit"]}
    evaluation = pursuit_lab.evaluate(per_agent(send_goal), **SMALL | options)
    assert evaluation.verdict == "collaborative" and list(evaluation.channel_benefits) == [
        "message"
    ]


@pytest.mark.slow
def test_default_benefit_episodes_fit_a_large_team():
    def stop_after_checks(observations):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        pursuit_lab.evaluate(stop_after_checks, n_predators=30, baselines=False)
    with pytest.raises(ValueError, match="benefit_episodes must be from 20 to 1,666"):
        pursuit_lab.evaluate("chaser", n_predators=30, benefit_episodes=2000)
