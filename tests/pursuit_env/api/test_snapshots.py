import gymnasium
import numpy as np
import pytest

import pursuit_env
from agents.sb3 import PursuitVecEnv
from collab_wrappers import (
    PendulumProbe,
    RecordTrajectories,
    RewardCollaboration,
    ScoreCollaboration,
)

SCORED, STOCHASTIC_POLICIES = (
    "pursuit_env:PursuitCollab-v0",
    {"team": "maddpg", "prey": "maddpg-prey"},
)


def step_parallel(env):
    return env.step(dict.fromkeys(env.agents, np.ones(2, np.float32)))


def step_aec(env):
    env.step(np.ones(2, np.float32))
    return env.agent_selection, env.last()


def step_gymnasium(env):
    return env.step(np.ones(env.action_space.shape, np.float32))


def make_probed_env():
    inner = pursuit_env.parallel_env("pursuit-v0", max_cycles=500)
    env = PendulumProbe(inner, pendulum_mode="paper", to_action=lambda action, space: action)
    return ScoreCollaboration(RewardCollaboration(env))


INTERFACES = {
    "parallel": (lambda: pursuit_env.parallel_env(max_cycles=500), step_parallel, 470),
    "aec": (lambda: pursuit_env.env(max_cycles=500), step_aec, 1970),
    "vector": (
        lambda: pursuit_env.vector_env(3, "pursuit-collab-v0", max_cycles=500),
        step_gymnasium,
        480,
    ),
    "make": (
        lambda: gymnasium.make(SCORED, control="predator_0", max_cycles=500, **STOCHASTIC_POLICIES),
        step_gymnasium,
        470,
    ),
    "make_vec": (
        lambda: gymnasium.make_vec(SCORED, 3, control="prey", team="maddpg", max_cycles=500),
        step_gymnasium,
        480,
    ),
    "sb3": (
        lambda: PursuitVecEnv(2, prey="maddpg-prey"),
        lambda env: env.step(np.ones((6, 2))),
        10,
    ),
    "wrapped": (make_probed_env, step_parallel, 470),
}


@pytest.mark.parametrize("name", INTERFACES)
def test_branches_from_a_snapshot_are_identical_including_the_score(name):
    make, step, warmup_steps = INTERFACES[name]
    env = make()
    env.reset()
    for _ in range(warmup_steps):
        step(env)
    saved, branches = env.unwrapped.snapshot(), []
    for _ in range(3):
        branches.append([step(env) for _ in range(30)])
        env.unwrapped.restore(saved)
    np.testing.assert_equal(branches[1:], [branches[0]] * 2)
    assert name == "sb3" or "'score'" in str(branches[0])


def test_restore_rewinds_a_recording_and_keeps_finished_episodes():
    env = RecordTrajectories(pursuit_env.parallel_env("pursuit-v0", max_cycles=4))
    env.reset(seed=0)
    observations, saved = step_parallel(env)[0], env.unwrapped.snapshot()
    for action in (1.0, -1.0):
        np.testing.assert_equal(env.unwrapped.restore(saved), observations)
        while env.agents:
            env.step(dict.fromkeys(env.agents, np.full(2, action)))
    assert [episode.actions[:, 0, 0].tolist() for episode in env.trajectories] == [
        [1] * 4,
        [1, -1, -1, -1],
    ]


def test_restoring_a_snapshot_of_another_environment_raises():
    env = pursuit_env.parallel_env()
    with pytest.raises(RuntimeError, match="before reset"):
        env.snapshot()
    env.reset()
    for other in (pursuit_env.env(), pursuit_env.parallel_env(n_prey=2)):
        with pytest.raises(ValueError, match="The snapshot is of"):
            other.restore(env.snapshot())
