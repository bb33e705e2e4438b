import random
from dataclasses import replace

import numpy as np
import pytest
import torch

import agents
import pursuit_lab
from agents.scripted.controls import ClusteringTeam, DigitNoiseChaser, SmoothedPolicy
from agents.scripted.independent import INDEPENDENT_TEAMS, IdlePolicy
from collab_wrappers import Estimate
from pursuit_env import Config
from pursuit_lab.evaluation.metrics.benefit import measure_benefit
from pursuit_lab.evaluation.metrics.counterfactuals import collect_reference
from pursuit_lab.evaluation.metrics.discriminator import compute_accuracy
from pursuit_lab.evaluation.recorder import RecordedSteps
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments.controls import score_via_gymnasium, score_via_influence_matrix

CONFIG = Config.of("pursuit-collab-v0")


def compute_benefit(team, episodes=300, prey="evader", seed=0, details=False):
    runner = RolloutRunner.from_config(CONFIG, team, prey, seed)
    return measure_benefit(runner, collect_reference(runner, episodes), details)


NOISY = {
    "numpy's globals": lambda observations: (
        9 * observations[..., 8:10] + np.random.normal(size=(len(observations), 3, 2))  # noqa: NPY002
    ),
    "torch's globals": lambda observations: (
        torch.tensor(9 * observations[..., 8:10]) + torch.randn(len(observations), 3, 2)
    ),
    "python's globals": lambda observations: 9 * observations[..., 8:10] + random.gauss(0, 1),
    "its own seed": "random",
}


@pytest.mark.parametrize("name", [*INDEPENDENT_TEAMS, *NOISY])
def test_a_team_that_ignores_its_teammates_has_a_benefit_of_exactly_zero(name):
    state = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    result = compute_benefit((INDEPENDENT_TEAMS | NOISY)[name], prey="maddpg-prey", details=True)
    assert result.earned
    for estimate in filter(None, [result.team, *result.agents, *np.ravel(result.pairs)]):
        assert (estimate.mean, estimate.ci95, estimate.p_value) == (0, 0, 1)
    assert np.array_equal(np.random.get_state()[1], state[0])  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), state[1])


@pytest.mark.slow
def test_noise_that_cannot_be_seeded_widens_the_interval():
    rng = np.random.default_rng(0)

    def add_noise(observations):
        return 9 * observations[..., 8:10] + rng.normal(size=(len(observations), 3, 2))

    result = [compute_benefit(add_noise, 250, seed=seed).team for seed in range(20)]
    assert min(estimate.ci95 for estimate in result) > 0
    assert sum(abs(estimate.mean) < estimate.ci95 for estimate in result) >= 17


@pytest.mark.slow
def test_a_use_of_teammates_that_cannot_matter_is_rarely_significant():
    result = [compute_benefit(DigitNoiseChaser, 2000, "random", seed).team for seed in range(10)]
    assert sum(estimate.p_value <= 0.05 for estimate in result) <= 2
    assert abs(np.mean([estimate.mean for estimate in result])) < 1.7  # This is 1% of the reward.


def test_a_policy_that_reads_other_rows_learns_nothing_true_from_them():
    spring = agents.make("spring", CONFIG)

    def act_centrally(observations):
        """Spring, with each teammate's offset taken from that teammate's own row."""
        offsets = observations[:, None, :, 2:4] - observations[:, :, None, 2:4]
        observations[..., 4:8] = offsets[:, ~np.eye(3, dtype=bool)].reshape(-1, 3, 4)
        return spring(observations)

    assert compute_benefit(act_centrally, 1000).team.mean == pytest.approx(
        compute_benefit(spring, 1000).team.mean, abs=0.5
    )
    assert compute_benefit(spring, 1000).team.mean > 5


def test_the_matrix_tells_who_needs_to_see_whom():
    def move_to_teammate(observations):
        """Follow the first teammate, which pushes it off a stationary prey."""
        return 20 * observations[..., 4:6]

    team = ["chaser", "chaser", move_to_teammate]
    result = compute_benefit(
        team, 2000, prey=lambda observations: 0 * observations[..., :2], details=True
    )
    assert [estimate.p_value < 0.01 for estimate in result.agents] == [False, False, True]
    assert result.pairs[0][2].p_value < 0.01
    assert result.pairs[1][2].mean == result.pairs[2][0].mean == 0


def test_a_team_that_its_teammates_mislead_is_counterproductive():
    result = pursuit_lab.evaluate(ClusteringTeam, metrics=["benefit"], episodes=1, baselines=False)
    blind = RolloutRunner.from_config(CONFIG, ClusteringTeam(CONFIG, pull=0)).collect_rollouts(2000)
    assert result.verdict == "counterproductive"
    assert blind.returns.mean() > 2 * result.short_reward.mean


def test_a_significant_gain_below_the_threshold_is_called_small():
    options = {"metrics": ["benefit"], "episodes": 1, "benefit_episodes": 300, "baselines": False}
    result = pursuit_lab.evaluate("spring", **options).measurement
    assert result.verdict == "collaborative"
    small = replace(result, benefits=replace(result.benefits, team=Estimate(10**6, 0.3, 10, 0.02)))
    assert small.verdict == "responsive"
    assert "helps by a significant but small amount" in small.reason


@pytest.mark.slow
def test_counterfactual_teammates_are_hard_to_discriminate():
    team = SmoothedPolicy(agents.make("maddpg", CONFIG))
    assert 0.45 < compute_benefit(team, 1000, details=True).discriminator_accuracy < 0.62


@pytest.mark.slow
def test_the_classifier_notices_jumps():
    walks = np.random.default_rng(0).normal(size=(2, 25, 400, 4)).cumsum(axis=1).astype("f4")
    jumping = np.random.default_rng(1).permuted(walks[1], axis=1)
    episodes, times = np.indices((400, 25)).reshape(2, -1)
    steps = [
        RecordedSteps(episodes, times, paths.swapaxes(0, 1).reshape(-1, 1, 4), {})
        for paths in (walks[0], jumping)
    ]
    single, window = (compute_accuracy(*steps, 0, 0, length) for length in (1, 2))
    assert single < 0.55 < 0.9 < window


@pytest.mark.slow
@pytest.mark.parametrize("measure_agent", [score_via_gymnasium, score_via_influence_matrix])
@pytest.mark.parametrize("teammates", ["spring", "maddpg"])
def test_an_agents_own_score_reflects_only_its_own_response(measure_agent, teammates):
    for agent in (IdlePolicy, "chaser"):
        result = measure_agent(agent, teammates, 30, 0)
        assert result.detected <= 0.17 and abs(result.score.mean) < 0.04
    assert measure_agent("spring", teammates, 5, 0).detected == 1
