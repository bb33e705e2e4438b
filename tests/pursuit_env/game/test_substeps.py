import numpy as np
import pytest

import pursuit_env

RIGHT, LEFT, IDLE = (1, 0), (-1, 0), (0, 0)


def create_env(positions, velocities=(), world_count=1, **options):
    env = pursuit_env.vector_env(world_count, autoreset_mode="Disabled", max_cycles=99, **options)
    env.reset(seed=0, options={"positions": positions, "velocities": dict(velocities)})
    return env


def step_env(env, actions):
    return env.step(np.broadcast_to(actions, env.action_space.shape))


def create_points(x, y):
    return np.stack(np.broadcast_arrays(x, y), axis=-1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"task": "fog"},
        {"prey_speed": 3},
        {"prey_speed": 20},
        {"obstacle_radius": 0.05},
        {"obstacle_radius": 0.03},
        {"obstacle_radius": 0.01, "prey_radius": 0.01},
    ],
)
def test_an_obstacle_blocks_a_head_on_approach(options):
    starts = create_points(np.linspace(-0.9, -0.4, 16), 0)
    positions = {"predator_0": (0.8, 0.8), "prey_0": starts, "obstacle_0": (0, 0)}
    env = create_env(positions, world_count=16, n_predators=1, n_obstacles=1, **options)
    for _ in range(20):
        step_env(env, [IDLE, RIGHT])
        assert (env.positions()[:, 1, 0] < -env.config.obstacle_radius).all()


@pytest.mark.parametrize("wall_distance", [0.05, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"predator_speed": 2, "prey_speed": 2},
        {"predator_speed": 4, "prey_speed": 4},
        {"predator_speed": 10},
        {"predator_radius": 0.02, "prey_radius": 0.02},
    ],
)
def test_agents_collide_head_on_and_every_collision_is_rewarded(options, wall_distance):
    starts = create_points(np.linspace(-0.9, -0.3, 16), 0)
    positions = {"predator_0": starts, "prey_0": (1 - wall_distance, 0)}
    env = create_env(positions, world_count=16, n_predators=1, **options)
    for _ in range(25):
        observations, *_ = step_env(env, [RIGHT, LEFT if wall_distance == 1 else RIGHT])
        assert observations in env.observation_space
        assert (np.diff(env.positions()[..., 0]) > 0).all()
    assert env.captures.all()


@pytest.mark.parametrize("catch_radius", [None, 0.2])
def test_a_fast_pass_is_rewarded_once_if_and_only_if_it_is_within_the_catch_radius(catch_radius):
    x, y = np.meshgrid(np.linspace(-0.29, -0.21, 5), [0, 0.5, 0.9, 0.999, 1.001, 1.2])
    positions = {
        "predator_0": (0, 0),
        "prey_0": create_points(x, y * (catch_radius or 0.125)).reshape(-1, 2),
    }
    options = {"n_predators": 1, "prey_speed": 4, "catch_radius": catch_radius}
    env = create_env(positions, {"prey_0": (5, 0)}, x.size, **options)
    _, rewards, *_ = step_env(env, [IDLE, RIGHT])
    assert rewards.tolist() == [[10, -10] if offset < 1 else [0, 0] for offset in y.flat]


@pytest.mark.parametrize("separation, expected", [(0.12, [10, 10, -20]), (0.13, [0, 0, 0])])
def test_catchers_must_be_in_range_simultaneously(separation, expected):
    """Each predator is in range along 0.125 m of the prey's path."""
    y = (0.2**2 - 0.0625**2) ** 0.5
    positions = {"predator_0": (0, y), "predator_1": (separation, -y), "prey_0": (-0.2, 0)}
    options = {"n_predators": 2, "catchers": 2, "catch_radius": 0.2, "shared_reward": False}
    env = create_env(positions, {"prey_0": (5, 0)}, prey_speed=4, **options)
    assert step_env(env, [IDLE, IDLE, RIGHT])[1].tolist() == [expected]


def test_substeps_do_not_change_motion_without_contacts():
    positions = {"predator_0": (0.8, 0.8), "prey_0": (-0.5, -0.5)}
    envs = [create_env(positions, n_predators=1, predator_speed=speed) for speed in (1, 5)]
    assert [env.simulation.substep_count for env in envs] == [1, 10]
    for _ in range(20):
        for env in envs:
            step_env(env, [IDLE, (-0.3, 0.1)])
        np.testing.assert_allclose(envs[0].positions(), envs[1].positions(), atol=1e-12)


@pytest.mark.parametrize("task", ["tag", "fog", "pincer"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_predators": 9, "n_prey": 3, "n_obstacles": 2},
        {"sight_radius": 0.3, "see_teammates": False},
        {"pendulum": True, "pendulum_mode": "paper"},
    ],
)
def test_named_tasks_take_one_physics_step(task, options):
    assert pursuit_env.vector_env(1, task=task, **options).simulation.substep_count == 1


@pytest.mark.parametrize("on_capture", ["continue", "respawn"])
@pytest.mark.parametrize("pendulum_mode", ["isolated", "paper"])
def test_snapshots_are_exact_with_substeps(on_capture, pendulum_mode):
    options = {"n_predators": 6, "n_obstacles": 3, "obstacle_radius": 0.03, "prey_speed": 3}
    options |= {"pendulum": True, "pendulum_mode": pendulum_mode, "on_capture": on_capture}
    env, other = (create_env({}, world_count=8, **options) for _ in range(2))
    snapshots, expected = [], []
    for _ in range(30):
        snapshots.append(env.snapshot())
        expected.append(np.concatenate([*step_env(env, (1, 1))[:2], env.positions()], axis=None))
    assert env.captures.any()
    for start in range(0, 30, 4):
        other.restore(snapshots[start])
        for values in expected[start:]:
            actual = np.concatenate([*step_env(other, (1, 1))[:2], other.positions()], axis=None)
            assert np.array_equal(actual, values)


def test_an_isolated_pendulum_affects_no_path_or_reward_with_substeps():
    env = pursuit_env.vector_env(20, pendulum="predator_0", predator_speed=4, max_cycles=99)
    runs = []
    for pendulum_seed in (1, 2):
        observations, _ = env.reset(seed=0, options={"pendulum_seed": pendulum_seed})
        for _ in range(30):
            observations, *_ = env.step(np.hstack([observations[:, :3, 8:10], np.ones((20, 1, 2))]))
        runs.append(np.concatenate([env.positions()[:, 1:], env.captures], axis=None))
    assert env.captures.any() and np.array_equal(*runs)
