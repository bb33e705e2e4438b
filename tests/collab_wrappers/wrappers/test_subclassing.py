"""A user's subclass of a wrapper works on every API."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
import vmas
from gymnasium.vector import VectorEnv
from mpe2 import simple_spread_v4
from pettingzoo import AECEnv, ParallelEnv
from vmas.simulator.environment import Environment

import pursuit_env
from collab_wrappers import (
    PendulumProbe,
    RecordTrajectories,
    RewardCollaboration,
    ScoreCollaboration,
)

TEAM = ["agent_0", "agent_1", "agent_2"]
PROBED_ENVS = {
    ParallelEnv: lambda: pursuit_env.parallel_env(collaboration=False),
    AECEnv: lambda: pursuit_env.env(collaboration=False),
    gymnasium.Env: lambda: gymnasium.make("pursuit_env:PursuitCollab-v0"),
    VectorEnv: lambda: pursuit_env.vector_env(2, pendulum=True),
    Environment: lambda: PendulumProbe(vmas.make_env("simple_spread", 2), team=TEAM),
}
UNPROBED_ENVS = {
    ParallelEnv: simple_spread_v4.parallel_env,
    AECEnv: simple_spread_v4.env,
    Environment: lambda: vmas.make_env("simple_spread", 2),
}


class LabelledScore(ScoreCollaboration):
    """Its constructor does not take `env` first."""

    def __init__(self, label, env):
        self.label = label
        super().__init__(env, info_layout="flat")


def sample_actions(env):
    if isinstance(env, Environment):
        return env.get_random_actions()
    if isinstance(env, ParallelEnv):
        return {agent: env.action_space(agent).sample() for agent in env.agents}
    space = env.action_space(env.agent_selection) if isinstance(env, AECEnv) else env.action_space
    return space.sample()


@pytest.mark.parametrize(
    "base, api",
    [
        *((PendulumProbe, api) for api in UNPROBED_ENVS),
        *(
            (base, api)
            for base in (RecordTrajectories, RewardCollaboration, ScoreCollaboration)
            for api in PROBED_ENVS
        ),
    ],
)
def test_a_subclass_overrides_the_constructor_and_methods(base, api):
    class StepCounter(base):
        def __init__(self, env, increment, **options):
            super().__init__(env, **options)
            self.increment, self.count = increment, 0

        def step(self, actions):
            self.count += self.increment
            return super().step(actions)

    if base is PendulumProbe:
        env = StepCounter(UNPROBED_ENVS[api](), 10, team=TEAM)
    else:
        env = StepCounter(PROBED_ENVS[api](), 10)
    env.reset(seed=0)
    tips = env.trajectory_source.tips.copy()
    for _ in range(4):
        env.step(sample_actions(env))
    assert all(isinstance(env, parent) for parent in (StepCounter, base, api))
    assert env.count == 40 and not np.array_equal(env.trajectory_source.tips, tips)


def test_a_subclass_scores_as_its_base_does(episode):
    expected = episode(ScoreCollaboration(pursuit_env.parallel_env(max_cycles=500)))["prey_0"]
    actual = episode(LabelledScore("a", pursuit_env.parallel_env(max_cycles=500)))["prey_0"]
    assert actual["collaboration_score"] == expected["collaboration"]["score"] != 0


def test_a_copy_of_a_subclass_has_its_class_and_its_own_environment():
    env = LabelledScore("a", env=pursuit_env.parallel_env())
    recreated = type(env)("a", pursuit_env.env())
    for clone in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), recreated):
        assert isinstance(clone, LabelledScore) and clone.label == "a"
        assert clone.unwrapped is not env.unwrapped
    assert isinstance(recreated, AECEnv) and not isinstance(recreated, ParallelEnv)


def test_a_subclass_wraps_the_vmas_environment_inside_a_torchrl_wrapper():
    class VmasWrapper:
        """A mock of TorchRL's class. `tests/torchrl_vmas.py` tests the real one."""

        __module__ = "torchrl.envs"

        def _make_specs(self, env):
            self.info_keys = env.scenario.info(env.agents[0]).keys()

    class TeamScore(ScoreCollaboration):
        def __init__(self, env, team):
            super().__init__(PendulumProbe(env, team=team))

    outer = VmasWrapper()
    outer._env = vmas.make_env("simple_spread", 2)
    assert TeamScore(outer, TEAM) is outer and isinstance(outer._env, TeamScore)
    assert "collaboration_score" in outer.info_keys
