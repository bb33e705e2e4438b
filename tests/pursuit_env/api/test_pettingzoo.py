import copy
import os
import pickle
from functools import partial

import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as checks

import pursuit_env
from collab_wrappers import RecordTrajectories, RewardCollaboration, ScoreCollaboration
from pursuit_env.api.base import METADATA

IDS = ["pursuit-collab-v0", "pursuit-v0"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")


def create_zero_actions(env):
    return {agent: np.zeros(2, np.float32) for agent in env.possible_agents}


@pytest.mark.parametrize("layout", ["nested", "flat"])
@pytest.mark.parametrize("id, max_cycles", list(zip(IDS, [500, 25])))
def test_pettingzoo_checks(id, max_cycles, layout, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setitem(METADATA, "render_fps", 10_000)

    def create_factory(api):
        return partial(pettingzoo.make, api, id, info_layout=layout, max_cycles=max_cycles)

    checks.api_test(create_factory("aec")(), num_cycles=510)
    checks.parallel_api_test(create_factory("parallel")(), num_cycles=510)
    checks.seed_test(create_factory("aec"), num_cycles=510)
    checks.parallel_seed_test(create_factory("parallel"), num_cycles=510)
    checks.render_test(create_factory("aec"))


@pytest.mark.parametrize("layout", ["nested", "flat"])
def test_pettingzoo_checks_wrapped_and_discrete(layout):
    def make_wrapped_env(make):
        env = make(collaboration=False, continuous_actions=False, max_cycles=500, n_obstacles=2)
        return ScoreCollaboration(RewardCollaboration(RecordTrajectories(env)), info_layout=layout)

    checks.api_test(make_wrapped_env(pursuit_env.env), num_cycles=510)
    checks.parallel_api_test(make_wrapped_env(pursuit_env.parallel_env), num_cycles=510)
    checks.seed_test(lambda: make_wrapped_env(pursuit_env.env), num_cycles=510)
    checks.parallel_seed_test(lambda: make_wrapped_env(pursuit_env.parallel_env))


def test_make_with_one_argument_is_parallel_and_other_calls_are_unchanged():
    assert isinstance(pettingzoo.make("pursuit-v0"), pettingzoo.ParallelEnv)
    assert pettingzoo.make("pursuit-collab-v0").max_cycles == 2000
    assert pettingzoo.make("pursuit-collab-v0", max_cycles=7).max_cycles == 7
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        pettingzoo.make("third-party-v0")


@pytest.mark.parametrize("id, length", list(zip(IDS, [2000, 25])))
def test_an_episode_has_exactly_max_cycles_steps(id, length):
    env, step_count = pursuit_env.parallel_env(id), 0
    env.reset(seed=0)
    while env.agents:
        *_, terminations, truncations, infos = env.step(create_zero_actions(env))
        step_count += 1
        assert bool(infos["prey_0"]) == (step_count == 2000)
    assert step_count == length and all(truncations.values()) and not any(terminations.values())


def test_aec_parallel_and_vector_interfaces_agree():
    options = {"max_cycles": 500}
    aec, parallel = pursuit_env.env(**options), pursuit_env.parallel_env(**options)
    vector = pursuit_env.vector_env(1, "pursuit-collab-v0", **options)
    for env in (aec, parallel, vector):
        env.reset(seed=3)
    for actions in np.random.default_rng(0).uniform(-1, 1, (500, 4, 2)):
        observations, rewards, *_, infos = parallel.step(dict(zip(parallel.agents, actions)))
        for action in actions:
            aec.step(action)
        vector_observations, vector_rewards, *_, info = vector.step(actions[None])
        assert np.array_equal(aec.state(), np.concatenate(list(observations.values())))
        assert np.array_equal(aec.state(), info.get("final_obs", vector_observations).ravel())
        assert list(rewards.values()) == list(aec.rewards.values()) == vector_rewards[0].tolist()
    score = infos["predator_0"]["collaboration"]["score"]
    assert score == aec.last()[4]["collaboration"]["score"] == aec.collaboration_result.score
    assert score == info["final_info"]["collaboration"]["score"][0]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"predator_1": np.array([np.nan, 0])}, "predator_1 is NaN"),
        ({"prey_0": [0, np.inf]}, "prey_0 is NaN or infinite"),
        ({"predator_2": np.zeros(3)}, r"predator_2 must have shape \(2,\), got \(3,\)"),
        ({"predator_2": 0.5}, "predator_2 must have shape"),
        ({"predator_0": "left"}, "must be numbers"),
        ({"predator_0": None}, "must be numbers"),
        ({"pray_0": [0, 0]}, "Did you mean 'prey_0'"),
        ({"prey_0": ...}, "missing for prey_0"),
    ],
)
def test_invalid_actions_raise_and_leave_the_state_unchanged(change, message):
    env, reference = pursuit_env.parallel_env(), pursuit_env.parallel_env()
    env.reset(seed=0), reference.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        env.step(
            {
                agent: action
                for agent, action in (create_zero_actions(env) | change).items()
                if action is not ...
            }
        )
    env.step(create_zero_actions(env)), reference.step(create_zero_actions(env))
    assert np.array_equal(env.state(), reference.state())


def test_an_invalid_aec_action_keeps_the_agent_selected():
    env = pursuit_env.env()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="predator_0 is NaN"):
        env.step([np.nan, 0])
    assert env.agent_selection == "predator_0"


@pytest.mark.parametrize("action", [5, -1, 1.5, np.nan, [0, 1]])
def test_invalid_discrete_actions_raise(action):
    env = pursuit_env.parallel_env(continuous_actions=False)
    env.reset()
    with pytest.raises(ValueError, match="discrete action of predator_0"):
        env.step(dict.fromkeys(env.agents, action))


def test_a_step_outside_an_episode_raises():
    env = pursuit_env.parallel_env(max_cycles=1)
    env.close()
    for unreset_env in (env, pursuit_env.env()):
        with pytest.raises(RuntimeError, match="before reset"):
            unreset_env.step(create_zero_actions(env))
    env.reset(options={"third_party_option": 1})
    env.step(create_zero_actions(env))
    with pytest.raises(RuntimeError, match="after the episode ended"):
        env.step(create_zero_actions(env))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"n_predator": 2}, "Did you mean 'n_predators'"),
        ({"n_predators": 0}, "n_predators must be from 1"),
        ({"n_prey": 1.5}, "must be an integer"),
        ({"pendulum": "prey_0"}, "Unknown predator for the pendulum"),
        ({"pendulum_mode": "papr"}, "Did you mean 'paper'"),
        ({"collaboration": "no"}, "True or False"),
        ({"max_cycles": 10**9}, "limit"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pursuit_env.parallel_env(**options)


def test_copies_start_differently_and_keep_their_wrappers():
    env = ScoreCollaboration(pursuit_env.parallel_env(n_predators=4, render_mode="rgb_array"))
    copies = [pickle.loads(pickle.dumps(env)), copy.deepcopy(env)]
    first, second = (env_copy.reset()[0]["predator_3"] for env_copy in copies)
    assert not np.array_equal(first, second)
    assert isinstance(copies[0], ScoreCollaboration) and copies[0].render_mode == "rgb_array"


def test_returned_arrays_do_not_alias_internal_state():
    env = pursuit_env.parallel_env(info_layout="flat")
    observations, infos = env.reset(seed=0)
    saved_observations, state = copy.deepcopy(observations), env.state()
    observations["prey_0"][:] = infos["prey_0"]["collaboration_influence"][:] = 9
    assert np.array_equal(env.state(), state)
    *_, next_infos = env.step(create_zero_actions(env))
    assert np.array_equal(observations["predator_0"], saved_observations["predator_0"])
    assert not next_infos["prey_0"]["collaboration_influence"].any()
    assert not infos["predator_0"]["collaboration_influence"].any()


def test_seeded_runs_agree_between_processes_and_import_no_optional_library(python, capsys):
    code = """
import sys, agents, pursuit_env
env = pursuit_env.parallel_env(max_cycles=500, render_mode="rgb_array")
team, prey = agents.make("maddpg", env, seed=1), agents.make("maddpg-prey", env, seed=1)
observations, _ = env.reset(seed=1)
while env.agents:
    observations, *_ = env.step(team.act(observations) | prey.act(observations))
print(env.state().tolist(), env.collaboration_result.score, env.render("rgb_array").sum())
"""
    import_check = 'assert not {"pygame", "torch", "matplotlib"} & set(sys.modules)'
    other_hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    exec(code, {})
    expected = capsys.readouterr().out
    assert python("-c", code + import_check, PYTHONHASHSEED=other_hash_seed) == expected
