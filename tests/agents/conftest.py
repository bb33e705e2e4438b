import pytest

from pursuit_lab.evaluation.rollout import RolloutRunner


@pytest.fixture(scope="session")
def compute_return():
    """Return a function that gives a team's mean return over 25-step episodes."""

    def compute_mean_return(config, team, prey, seed=0, episode_count=300):
        runner = RolloutRunner.from_config(config, team, prey, seed)
        return runner.collect_rollouts(episode_count).returns.mean()

    return compute_mean_return
