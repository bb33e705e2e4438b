import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test

import agents
import pursuit_env
from agents.sb3 import PursuitVecEnv
from pursuit_env import Config, Layout
from pursuit_env.game.simulation import Simulation
from pursuit_env.game.tasks import TASKS
from pursuit_lab.evaluation.metrics.benefit import measure_benefit
from pursuit_lab.evaluation.metrics.counterfactuals import collect_reference
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments.controls import GAMES

ZERO_ACTIONS = np.zeros((1, 4, 2))
ONE_NEAR, TWO_NEAR = (
    [(-0.12, 0), second, (-0.8, 0.8), (0, 0)] for second in ((0.8, 0.8), (0.12, 0))
)


def create_simulation(positions, **options):
    simulation = Simulation(Config.of("pursuit-v0", **options), 1)
    simulation.reset(0, {"positions": positions})
    return simulation


def iter_observations(simulation, team="chaser", prey="random", seed=0, **reset):
    config = simulation.config
    policies = [
        pursuit_env.as_policy(spec, config, side, seed)
        for spec, side in ((team, "predator"), (prey, "prey"))
    ]
    observations = simulation.reset(seed, reset)
    while simulation.running:
        observations, _ = simulation.step(
            np.hstack([policies[0](observations[:, :3]), policies[1](observations[:, 3:])])
        )
        yield observations


@pytest.mark.parametrize(
    "positions, options, rewards",
    [
        (TWO_NEAR, {}, [20, 20, 20, -20]),
        (TWO_NEAR, {"shared_reward": False}, [10, 10, 0, -20]),
        (ONE_NEAR, {"catchers": 2}, [0, 0, 0, 0]),
        (TWO_NEAR, {"catchers": 2}, [20, 20, 20, -20]),
        (ONE_NEAR, {"catchers": 3, "catch_radius": 1.2, "shared_reward": False}, [10, 10, 10, -30]),
    ],
)
def test_capture_rewards_match_hand_computed_values(positions, options, rewards):
    simulation = create_simulation(positions, **options)
    assert simulation.step(ZERO_ACTIONS)[1][0].tolist() == rewards
    assert simulation.catches.sum() == -rewards[3] / 10 and simulation.captures[0] == (
        rewards[3] < 0
    )


def test_speeds_scale_acceleration_and_top_speed():
    simulation = create_simulation(
        [(-4, y) for y in range(4)], arena_size=5, predator_speed=[1, 0.5, 0], prey_speed=2
    )
    speeds = [simulation.step(ZERO_ACTIONS + np.array([1, 0]))[0][0, :, 0] for _ in range(20)]
    assert speeds[0] == pytest.approx([0.3, 0.15, 0, 0.8]) and speeds[-1] == pytest.approx(
        [1, 0.5, 0, 2.5]
    )


def test_bodies_beyond_sight_radius_are_masked_and_flagged():
    simulation = create_simulation([(0, 0), (0.3, 0), (0, 0.9), (0.7, 0)], sight_radius=0.5)
    observations, layout = (
        simulation.step([[(0, 0)] * 3 + [(0, 1)]])[0][0],
        Layout.of(simulation.config),
    )
    assert observations[:, layout.hidden].tolist() == [[0, 1, 1], [0, 1, 0], [1, 1, 1], [1, 0, 1]]
    assert observations[0, 4:12] == pytest.approx([0.3, 0, 0, 0, 0, 0, 0, 0])
    assert observations[1, layout.prey_velocities] == pytest.approx([0, 0.4])


def test_the_blind_control_has_the_same_spaces_and_makes_a_spring_a_chaser():
    blind, sighted = (Config.of("pursuit-v0", see_teammates=flag) for flag in (False, True))
    *_, actual = iter_observations(Simulation(blind, 5), "spring")
    *_, expected = iter_observations(Simulation(sighted, 5), "chaser")
    assert not actual[:, :3, 4:8].any() and actual[:, 3, 4:10].all()
    expected[:, :3, 4:8] = 0
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_a_caught_prey_respawns_outside_the_catch_radius():
    simulation = Simulation(
        Config.of("pursuit-v0", on_capture="respawn", catch_radius=0.3, max_cycles=100), 50
    )
    previous_positions = simulation.positions[:, 3].copy()
    for step, _ in enumerate(iter_observations(simulation)):
        caught, positions = simulation.catches.any(axis=(1, 2)), simulation.positions
        assert (np.linalg.norm(positions[:, :3] - positions[:, 3:], axis=2) >= 0.3).all()
        assert (
            not step
            or (np.linalg.norm(positions[:, 3] - previous_positions, axis=1)[~caught] < 0.25).all()
        )
        previous_positions = positions[:, 3].copy()
    assert simulation.captures.min() > 2


def test_a_snapshot_at_a_respawn_repeats_exactly():
    simulation = create_simulation(TWO_NEAR, on_capture="respawn")
    simulation.step(ZERO_ACTIONS)
    saved, branches = simulation.snapshot(), []
    for _ in range(2):
        branches.append([simulation.step(ZERO_ACTIONS + 1)[0] for _ in range(10)])
        simulation.restore(saved)
    assert simulation.captures[0] == 1 and np.array_equal(*branches)


def test_a_capture_ends_the_episode_on_every_interface():
    start = {"seed": 0, "options": {"positions": ONE_NEAR}}
    parallel, aec = (
        make("pursuit-v0", on_capture="end") for make in (pursuit_env.parallel_env, pursuit_env.env)
    )
    parallel.reset(**start), aec.reset(**start)
    _, _, terminated, truncated, _ = parallel.step(dict.fromkeys(parallel.agents, (0, 0)))
    assert all(terminated.values()) and not any(truncated.values()) and not parallel.agents
    assert (parallel.catches(), parallel.captures) == ([("predator_0", "prey_0")], 1)
    for _ in range(4):
        aec.step((0, 0))
    assert aec.last()[1:4] == (10, True, False)
    single = gymnasium.make(
        "pursuit_env:Pursuit-v0",
        on_capture="end",
        prey=lambda observations: 0 * observations[..., :2],
    )
    single.reset(**start)
    assert single.step(np.zeros(6))[1:4] == (10, True, False)


def test_worlds_terminate_independently():
    positions = np.array([ONE_NEAR, [(-0.8, 0), *ONE_NEAR[1:]]])
    env = pursuit_env.vector_env(2, on_capture="end")
    env.reset(seed=0, options={"positions": positions})
    _, _, terminated, truncated, info = env.step(np.zeros((2, 4, 2)))
    assert (
        terminated.tolist() == info["_final_obs"].tolist() == [True, False] and not truncated.any()
    )
    assert env.captures.tolist() == [1, 0] and env.simulation.steps.tolist() == [0, 1]
    sb3 = PursuitVecEnv(
        2,
        on_capture="end",
        shared_reward=False,
        prey=lambda observations: 0 * observations[..., :2],
    )
    sb3.set_options({"positions": positions})
    sb3.reset()
    _, rewards, dones, infos = sb3.step(np.zeros((6, 2)))
    assert rewards.tolist() == [10, 0, 0, 0, 0, 0] and dones.tolist() == [True] * 3 + [False] * 3
    assert infos[0]["TimeLimit.truncated"] is False and "terminal_observation" not in infos[3]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", GAMES)
def test_each_option_passes_the_api_checks_and_stays_in_the_observation_space(name):
    parallel_api_test(pursuit_env.parallel_env(max_cycles=60, **GAMES[name]), 100)
    api_test(pursuit_env.env("pursuit-v0", **GAMES[name]), 100)
    check_env(
        gymnasium.make("pursuit_env:Pursuit-v0", **GAMES[name]).unwrapped, skip_render_check=True
    )
    env = pursuit_env.vector_env(30, pendulum=True, render_mode="rgb_array", **GAMES[name])
    team, observations = agents.make("spring", env), env.reset(seed=0)[0]
    for _ in range(60):
        observations, *_ = env.step(np.hstack([team(observations[:, :3]), np.ones((30, 1, 2))]))
        assert observations in env.observation_space
    assert env.renderer.render_frame().shape == (512, 512, 3)


@pytest.mark.parametrize("name", GAMES)
def test_chasers_have_zero_benefit_under_each_option(name):
    config = Config.of("pursuit-collab-v0", max_cycles=200, **GAMES[name])
    other_positions = []
    for pendulum_seed in range(2):
        simulation = Simulation(config.endless(), 4)
        list(iter_observations(simulation, prey="evader", pendulum_seed=pendulum_seed))
        other_positions.append(simulation.positions[np.arange(4) != simulation.slots[:, None]])
    assert np.array_equal(*other_positions)
    runner = RolloutRunner.from_config(config.plain(max_cycles=25), "chaser", "random")
    benefit = measure_benefit(runner, collect_reference(runner, 50), details=False)
    assert benefit.earned and benefit.team.mean == benefit.team.ci95 == 0


def test_an_evaluation_ignores_steps_after_termination():
    runner = RolloutRunner.from_config(Config.of("pursuit-v0", on_capture="end"), "spring")
    rollouts = collect_reference(runner, 200)
    assert set(rollouts.captures) == {0, 1} and ((rollouts.returns > 0) == rollouts.captures).all()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"catchers": 4}, "catchers=4 exceeds n_predators=3"),
        ({"predator_speed": [1, 1]}, "predator_speed takes one number, or a list of 3"),
        ({"prey_speed": -1}, "prey_speed must be from 0"),
        ({"arena_size": 0.3, "n_predators": 20}, "do not fit"),
        ({"catch_radius": 0.05}, "catch_radius.*must be at least"),
        ({"on_capture": "respwn"}, "mean 'respawn'"),
        ({"sight_radius": 0.5}, "trained with sight_radius=None.*scripted"),
        ({"catchers": 2}, "trained with catchers=1.*any_rules"),
    ],
)
def test_invalid_rules_and_mismatched_weights_raise(options, message):
    with pytest.raises(ValueError, match=message):
        agents.make("maddpg", pursuit_env.parallel_env(**options))


def test_the_tasks_are_frozen():
    default_rules = Config.of("pursuit-v0").rules().items()
    changed = {
        task: dict(Config.of("pursuit-v0", task=task).rules().items() - default_rules)
        for task in TASKS
    }
    assert changed == {
        "tag": {},
        "fog": {"sight_radius": 0.8, "prey_speed": 1.25},
        "pincer": {
            "catchers": 2,
            "catch_radius": 0.25,
            "on_capture": "respawn",
            "prey_speed": 1.25,
        },
    }


def test_every_interface_takes_a_task_and_explicit_options_override_it():
    options = {"task": "pincer", "catchers": 3}
    envs = [
        pursuit_env.parallel_env(**options),
        pursuit_env.env(**options),
        pursuit_env.vector_env(2, **options),
        gymnasium.make("pursuit_env:Pursuit-v0", **options),
        gymnasium.make_vec("pursuit_env:Pursuit-v0", 2, **options),
        PursuitVecEnv(2, **options).worlds,
    ]
    configs = [env.unwrapped.config for env in envs]
    assert {(config.catchers, config.catch_radius) for config in configs} == {(3, 0.25)}
