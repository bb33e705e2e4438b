import itertools

import numpy as np
import pytest
import torch
import vmas
from vmas.scenarios.mpe.simple_spread import Scenario

from collab_wrappers import (
    PendulumProbe,
    RecordTrajectories,
    RewardCollaboration,
    ScoreCollaboration,
    summarize,
)


class StatefulScenario(Scenario):
    """Observing samples noise, and updates the shaping terms of the next step's reward."""

    def make_world(self, batch_dim, device, **options):
        self.reassigned, self.mutated = torch.zeros(2, batch_dim)
        return super().make_world(batch_dim, device, **options)

    def observation(self, agent):
        observations = super().observation(agent)
        self.reassigned = self.reassigned + observations.sum(dim=1)
        self.mutated += observations.mean(dim=1)
        return observations + 0.01 * torch.randn_like(observations)

    def reward(self, agent):
        return self.reassigned + self.mutated


def get_agent_names(env):
    return [agent.name for agent in env.agents]


@pytest.mark.parametrize(
    "scenario, options",
    [
        (StatefulScenario, {}),
        ("navigation", {}),
        ("discovery", {"use_agent_lidar": True}),
        ("give_way", {"obs_noise": 0.1, "observe_rel_pos": True}),
    ],
)
def test_a_team_that_ignores_its_teammates_takes_the_same_paths(scenario, options):
    outcomes = []
    for wrap in (lambda env, team: env, PendulumProbe):
        env = vmas.make_env(
            scenario if isinstance(scenario, str) else scenario(), 8, seed=0, **options
        )
        env = RecordTrajectories(wrap(env, team=get_agent_names(env)), team=get_agent_names(env))
        observations = env.reset()
        for step in range(20):
            observations = env.reset_at(3) if step == 12 else observations
            observations, *_ = env.step(
                [(0.1 - rows[:, :2]).clip(-0.4, 0.4) for rows in observations]
            )
        outcomes.append([(episode.positions, episode.rewards) for episode in env.trajectories])
    np.testing.assert_equal(*outcomes)
    assert len(outcomes[0]) >= 9


def test_a_lidar_detects_the_pendulum_instead_of_the_slot():
    inner = vmas.make_env("navigation", 64, seed=0, n_agents=2, lidar_range=3, n_lidar_rays=720)
    env = PendulumProbe(inner, team=get_agent_names(inner))
    for _ in range(8):  # The environment needs no reset.
        observations = torch.stack(env.step([torch.zeros(64, 2)] * 2)[0])
    viewers = observations[1 - env.pendulum_agent, np.arange(64)]
    bounds = env.trajectory_source.bounds
    tips = bounds.centre + bounds.half_widths * env.trajectory_source.tips
    distances = np.linalg.norm(tips - viewers[:, :2].numpy(), axis=1)
    nearest = 3 - viewers[:, 6:].max(dim=1).values.numpy()
    assert nearest[distances > 0.1] == pytest.approx(distances[distances > 0.1] - 0.1, abs=0.01)


def test_a_scenario_without_teammate_observations_warns():
    env = vmas.make_env("transport", 4)
    with pytest.warns(UserWarning, match="cannot perceive each other"):
        PendulumProbe(env, team=get_agent_names(env)).reset()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"max_steps": 100}, {"max_steps": 100, "ending": True}])
def test_only_a_coupled_team_is_detected(tag, options):
    def summarize_team(spring, count):
        # A step costs about the same for any batch size, and 20 full episodes fill one block.
        return summarize(
            itertools.islice(tag.iterate_vmas_results(spring, 0, 20 * count, **options), count)
        )

    assert summarize_team(0, 15).detected <= 0.2 and summarize_team(2, 5).p_value < 0.001


def test_infos_hold_the_results_and_rewards_hold_the_bonus(tag):
    inner = tag.make_vmas_tag(80, max_steps=25, terminated_truncated=True)
    env = RewardCollaboration(ScoreCollaboration(PendulumProbe(inner, **tag.CAST)), weight=1000)
    for seed in range(2):
        observations = env.reset(seed)
        for _ in range(25):
            actions = {
                a: torch.tensor(tag.compute_force(o.numpy(), a, 2)) for a, o in observations.items()
            }
            observations, rewards, _, truncated, infos = env.step(actions)
    assert truncated.all() and env.shares.any()
    assert summarize(infos["agent_0"]).values == [env.collaboration_result.score]
    bonus = rewards["adversary_0"] - inner.scenario.reward(inner.agents[0])
    assert bonus.numpy() == pytest.approx(1000 * env.shares[:, 0], abs=0.01)


def test_a_reset_ends_an_episode_that_has_no_limit(tag):
    env = ScoreCollaboration(PendulumProbe(tag.make_vmas_tag(100), **tag.CAST))
    for _ in range(20):
        env.step(env.get_random_actions())
    infos = env.reset(return_info=True)[1]
    assert infos["agent_0"]["collaboration_n_steps"].tolist() == [2000] * 100
