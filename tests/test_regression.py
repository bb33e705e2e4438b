"""With default options, a seed gives the numbers of release ae7e871.

`python tests/test_regression.py` printed `stored/regression.json` on that release. Never regenerate it.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import agents
import pursuit_env
import pursuit_lab
from collab_wrappers import PendulumProbe, ScoreCollaboration, ccm

EXPECTED_PATH = Path(__file__).parent / "stored" / "regression.json"


def compute_paths():
    positions = []
    for task in ("tag", "fog", "pincer"):
        env = pursuit_env.vector_env(3, task=task, pendulum=True, max_cycles=200)
        team, prey = agents.make("spring", env), agents.make("evader", env)
        observations, _ = env.reset(seed=0)
        for _ in range(150):
            actions = np.hstack([team(observations[:, :3]), prey(observations[:, 3:])])
            observations = env.step(actions)[0]
        positions += observations[..., 2:4].ravel().tolist()
    return positions


def compute_evaluation(team="spring", **options):
    options = {"episodes": 2, "benefit_episodes": 300, "max_cycles": 500} | options
    result = pursuit_lab.evaluate(team, baselines=False, seed=3, **options).measurement
    estimates = [result.short_reward, result.reward, result.captures, result.score, result.strength]
    estimates += [result.benefit, *result.benefits.agents, *np.ravel(result.benefits.pairs)]
    values = [value for estimate in estimates if estimate for value in (estimate.mean, estimate.sd)]
    values += [value for row in result.influence for value in row if value is not None]
    return [*values, result.p_value, *result.over_time.score, *result.scores.curve.skill]


class SmoothedFlock:
    def reset(self, mask):
        self.actions = 0

    def __call__(self, observations):
        self.actions = self.actions / 2 + 4 * observations[..., 8:10] - observations[..., 4:6]
        return self.actions + np.random.normal(0, 0.1, self.actions.shape)  # noqa: NPY002


def compute_cross_play():
    return pursuit_lab.cross_play(["chaser", "spring"], episodes=100).matrix.ravel().tolist()


def compute_weights(algorithm):
    if algorithm == "maddpg":
        from agents.maddpg.settings import Settings
        from agents.maddpg.trainer import Run, train

        settings = Settings(hidden=8, batch_size=32, warmup_steps=100, n_envs=4)
    else:
        from agents.ppo.settings import Settings
        from agents.ppo.trainer import Run, train

        settings = Settings(hidden=8, n_envs=8)
    with tempfile.TemporaryDirectory() as directory:
        weights = train(
            Run(team=algorithm, episodes=24, settings=settings), directory, progress=False
        )
    return [float(np.abs(weights.arrays[name]).sum()) for name in sorted(weights.arrays)]


def compute_ccm():
    cause, noise = np.random.default_rng(0).normal(size=(2, 303))
    result = ccm(cause=cause[3:], effect=cause[:-3] + noise[3:])
    return [*map(float, result.skill), result.p_value, result.lag]


def compute_probed_score():
    from mpe2 import simple_spread_v4

    env = simple_spread_v4.parallel_env(max_cycles=500)
    env = ScoreCollaboration(PendulumProbe(env, team=env.possible_agents))
    observations, _ = env.reset(seed=0)
    while env.agents:
        actions = {agent: 1 + int(observations[agent][10] > 0) for agent in env.agents}
        observations, *_, infos = env.step(actions)
    return [infos["agent_0"]["collaboration"][key] for key in ("score", "skill", "p_value")]


CASES = {  # Each has its relative tolerance. Networks round differently on another processor.
    "paths": (compute_paths, 1e-6),
    "evaluation": (compute_evaluation, 1e-5),
    "evaluation with memory and noise": (lambda: compute_evaluation(SmoothedFlock()), 1e-5),
    "evaluation that ends on capture": (
        lambda: compute_evaluation(on_capture="end", shared_reward=False, n_predators=2),
        1e-5,
    ),
    "cross-play": (compute_cross_play, 1e-6),
    "mappo weights": (lambda: compute_weights("mappo"), 1e-3),
    "maddpg weights": (lambda: compute_weights("maddpg"), 1e-3),
    "ccm": (compute_ccm, 1e-6),
    "probed score": (compute_probed_score, 0.02),  # Near 0, and a tie between neighbours may flip.
}


@pytest.mark.parametrize("name", CASES)
def test_numbers_match_the_release(name):
    compute, tolerance = CASES[name]
    expected = json.loads(EXPECTED_PATH.read_text())[name]
    assert compute() == pytest.approx(expected, rel=tolerance, abs=1e-9)


if __name__ == "__main__":
    print(json.dumps({name: compute() for name, (compute, _) in CASES.items()}))
