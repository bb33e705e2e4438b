import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agents
import pursuit_env
from pursuit_env import Config
from pursuit_env.api import rendering
from pursuit_env.game.physics import Space
from pursuit_env.game.simulation import Simulation


def create_simulation(positions, id="pursuit-v0", **options):
    """Return a one-world simulation whose bodies are at rest at `positions`."""
    simulation = Simulation(Config.of(id, **options), 1)
    simulation.reset(0, {"positions": positions})
    return simulation


SEPARATED_POSITIONS = [(-0.5, 0.5), (0.5, 0.5), (-0.5, -0.5), (0.5, -0.5)]


def test_one_step_matches_hand_computed_values():
    simulation = create_simulation(SEPARATED_POSITIONS)
    observations, rewards = simulation.step([[(1, 0), (0, -0.5), (3, 3), (0, 1)]])
    diagonal = 0.3 / 2**0.5
    velocities = [(0.3, 0), (0, -0.15), (diagonal, diagonal), (0, 0.4)]
    np.testing.assert_allclose(observations[0, :, :2], velocities, atol=1e-6)
    expected = [
        0.3,
        0,
        -0.47,
        0.5,
        0.97,
        -0.015,
        -0.03 + diagonal / 10,
        -1 + diagonal / 10,
        0.97,
        -0.96,
        0,
        0.4,
    ]
    np.testing.assert_allclose(observations[0, 0], expected, atol=1e-6)
    assert not rewards.any()  # No body is in contact with itself.
    observations, _ = simulation.step(np.zeros((1, 4, 2)))
    assert observations[0, 0, 0] == pytest.approx(0.225)


def test_discrete_actions_accelerate_in_the_documented_directions():
    observations, _ = create_simulation(SEPARATED_POSITIONS, continuous_actions=False).step(
        [[1, 2, 3, 4]]
    )
    np.testing.assert_allclose(
        observations[0, :, :2], [(-0.3, 0), (0.3, 0), (0, -0.3), (0, 0.4)], atol=1e-6
    )


def test_velocities_are_limited_to_the_top_speeds():
    simulation = create_simulation([(-0.9, y) for y in (-0.6, -0.2, 0.2, 0.6)])
    for _ in range(10):
        observations, _ = simulation.step([[(1, 0)] * 4])
    np.testing.assert_allclose(observations[0, :, 0], [1, 1, 1, 1.25], atol=1e-6)


def test_each_contact_rewards_every_predator_and_penalises_the_prey():
    positions = [(-0.12, 0), (0.12, 0), (0.8, 0.8), (0, 0), (-0.8, -0.8)]
    _, rewards = create_simulation(positions, n_prey=2).step(np.zeros((1, 5, 2)))
    assert rewards[0].tolist() == [20, 20, 20, -20, 0]


def test_a_collision_is_partly_elastic_and_conserves_momentum():
    simulation = create_simulation([(-0.15, 0), (0.8, 0.8), (-0.8, 0.8), (0, 0)])
    observations, _ = simulation.step([[(1, 0), (0, 0), (0, 0), (0, 0)]])
    np.testing.assert_allclose(observations[0, [0, 3], 0], [0.3 * 0.375, 0.3 * 0.625], atol=1e-6)


def test_obstacles_block_agents_and_do_not_move():
    simulation = create_simulation(
        [(-0.6, 0), (0.8, 0.8), (-0.8, 0.8), (0.8, -0.8), (0, 0)], n_obstacles=1
    )
    for _ in range(25):
        observations, _ = simulation.step([[(1, 0), (0, 0), (0, 0), (0, 0)]])
    assert -0.28 < observations[0, 0, 2] < -0.22
    np.testing.assert_allclose(observations[0, 0, 2:4] + observations[0, 0, 4:6], 0, atol=1e-6)


@given(
    n_predators=st.integers(1, 9),
    n_prey=st.integers(1, 3),
    n_obstacles=st.integers(0, 3),
    mode=st.sampled_from(["isolated", "paper"]),
    probed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_saturated_actions_keep_observations_in_the_observation_space(
    n_predators, n_prey, n_obstacles, mode, probed, seed
):
    env = pursuit_env.vector_env(
        3,
        n_predators=n_predators,
        n_prey=n_prey,
        n_obstacles=n_obstacles,
        pendulum=probed,
        pendulum_mode=mode,
        max_cycles=50,
    )
    assert env.reset(seed=seed)[0] in env.observation_space
    corner = np.random.default_rng(seed).choice([-5.0, 5.0], 2)
    for _ in range(60):
        observations, *_ = env.step(np.broadcast_to(corner, env.action_space.shape))
        assert (
            observations in env.observation_space
            and np.abs(observations[..., 2:4]).max() <= 0.95 + 1e-6
        )


def test_batch_records_come_in_the_order_the_bodies_were_added():
    space = Space(Config.of("pursuit-v0", n_obstacles=2).kernel_params, 0, 5)
    tiles = space.tiles
    tiles.velocities[...] = np.arange(60).reshape(5, 6, 2) / 100
    space.step()
    np.testing.assert_allclose(
        tiles.bodies[..., :2], space.inactive_bodies[..., :2] + tiles.velocities / 10
    )
    assert [tuple(body.position) for body in space._space.bodies] == [
        tuple(row) for row in tiles.bodies[..., :2].reshape(-1, 2)
    ]


def record_trajectory(simulation, seed=0, team="chaser"):
    config, n = simulation.config, simulation.config.n_predators
    team, prey = agents.make(team, config), agents.make("random", config, side="prey", seed=seed)
    observations, trajectory = simulation.reset(seed), [simulation.bodies.copy()]
    while simulation.running:
        observations, _ = simulation.step(
            np.concatenate([team(observations[:, :n]), prey(observations[:, n:])], axis=1)
        )
        trajectory.append(simulation.bodies.copy())
    return np.array(trajectory)


@pytest.mark.parametrize("options", [{}, {"n_predators": 12, "n_obstacles": 3}])
def test_a_reused_simulation_matches_a_new_one(options):
    config = Config.of("pursuit-v0", max_cycles=100, **options)
    reused = Simulation(config, 20)
    assert not np.array_equal(
        record_trajectory(reused, seed=1), new := record_trajectory(Simulation(config, 20))
    )
    assert np.array_equal(record_trajectory(reused), new)


def test_initial_states_depend_only_on_the_seed():
    def get_initial_states(n_envs, team):
        simulation = Simulation(Config.of("pursuit-v0", pendulum=True), n_envs)
        first = record_trajectory(simulation, 5, team)[0, :3]
        return first, simulation.reset()[:3], simulation.slots[:3]

    for small_batch, large_batch in zip(
        get_initial_states(3, "chaser"), get_initial_states(600, "spring")
    ):
        assert np.array_equal(small_batch, large_batch)


def test_trajectories_do_not_depend_on_the_thread_count(monkeypatch):
    trajectories = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("PURSUIT_COLLAB_THREADS", thread_count)
        trajectories.append(record_trajectory(Simulation(Config.of("pursuit-v0"), 1100)))
    assert np.array_equal(*trajectories)


@pytest.mark.parametrize("mode, is_identical", [("isolated", True), ("paper", False)])
def test_only_teammates_observe_an_isolated_pendulum(mode, is_identical):
    def record_episode(pendulum_seed):
        env = pursuit_env.parallel_env(
            pendulum="predator_1", pendulum_mode=mode, collaboration=False
        )
        team, prey = (
            agents.make("chaser", env),
            agents.make("maddpg-prey", env, against="chaser", seed=0),
        )
        observations, _ = env.reset(seed=0, options={"pendulum_seed": pendulum_seed})
        trajectory = []
        while env.agents:
            observations, rewards, *_ = env.step(team.act(observations) | prey.act(observations))
            trajectory.append(np.vstack([env.positions(), [rewards["prey_0"]] * 2]))
        return np.array(trajectory)

    first, second = record_episode(1), record_episode(2)
    assert np.abs(first[:, 1] - second[:, 1]).max() > 1
    assert np.array_equal(np.delete(first, 1, axis=1), np.delete(second, 1, axis=1)) == is_identical


def test_the_pendulum_visits_every_slot_and_ignores_its_action():
    env = pursuit_env.vector_env(300, pendulum=True)
    probe_states = []
    for action in (-1.0, 1.0):
        env.reset(seed=0)
        observations, *_ = env.step(np.full((300, 4, 2), action))
        probe_states.append(observations[np.arange(300), env.pendulum_agent, :4])
    assert np.array_equal(*probe_states) and np.bincount(env.pendulum_agent).min() > 70


def test_the_vector_environment_resets_in_the_same_step():
    env = pursuit_env.vector_env(2, max_cycles=2)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"shape \(2, 4, 2\), got \(4, 2\)"):
        env.step(np.zeros((4, 2)))
    assert env.step(np.zeros((2, 4, 2)))[4] == {}
    observations, rewards, terminated, truncated, info = env.step(np.zeros((2, 4, 2)))
    assert env.metadata["autoreset_mode"].name == "SAME_STEP" and rewards.shape == (2, 4)
    assert truncated.all() and not terminated.any() and info["_final_obs"].all()
    np.testing.assert_allclose(observations[..., 2:4], env.positions(), atol=1e-6)
    assert not np.allclose(observations, info["final_obs"])


def test_frames_show_bodies_at_their_positions_with_a_fixed_camera():
    frames = [
        rendering.Renderer(create_simulation([*positions, (0, 0)], n_obstacles=1)).render_frame()
        for positions in (SEPARATED_POSITIONS, np.multiply(SEPARATED_POSITIONS, 1.8))
    ]
    assert frames[0].shape == (512, 512, 3) and frames[0].dtype == np.uint8
    assert (
        tuple(frames[0][133, 133]) == rendering.PREDATOR
        and tuple(frames[0][379, 379]) == rendering.PREY
    )
    assert np.array_equal(frames[0][180:330, 180:330], frames[1][180:330, 180:330])


def test_default_trajectories_match_the_first_release():
    """The expected values come from release 0.1.0. Longer trajectories would depend on the CPU."""
    env = pursuit_env.parallel_env()
    team, prey = agents.make("spring", env), agents.make("evader", env)
    env.reset(seed=0)
    observations, _ = env.reset()
    for _ in range(40):
        observations, *_ = env.step(team.act(observations) | prey.act(observations))
    expected = [
        [-0.247563, -0.612574],
        [-0.263311, -0.231303],
        [0.391516, -0.638223],
        [-0.797075, -0.08142],
    ]
    np.testing.assert_allclose(env.positions(), expected, atol=1e-5)


@pytest.mark.parametrize("options", [{"n_obstacles": 14}, {"n_predators": 100}])
def test_initial_positions_do_not_overlap_in_a_dense_arena(options):
    simulation = Simulation(Config.of("pursuit-v0", **options), 200)
    simulation.reset(0)
    positions, radii = simulation.bodies[..., :2], simulation.config.kernel_params.body_params[:, 0]
    distances = (
        np.linalg.norm(positions[:, None] - positions[:, :, None], axis=-1) - radii - radii[:, None]
    )
    assert (distances[:, ~np.eye(len(radii), dtype=bool)] >= 0).all()


def test_no_agent_starts_or_stays_inside_an_obstacle():
    trajectory = record_trajectory(
        Simulation(Config.of("pursuit-v0", n_obstacles=14, max_cycles=400), 200)
    )
    positions = trajectory[..., 0] + 1j * trajectory[..., 1]
    distances = np.abs(positions[:, :, :4, None] - positions[:, :, None, 4:]).min(axis=3)
    assert (distances[0] >= [0.275, 0.275, 0.275, 0.25]).all()
    is_inside = distances < 0.2  # Teammates can briefly push an agent's centre inside.
    assert is_inside.mean() < 0.003
    assert not np.lib.stride_tricks.sliding_window_view(is_inside, 25, axis=0).all(axis=-1).any()


def test_too_many_obstacles_raise():
    with pytest.raises(ValueError, match="15 obstacles do not fit"):
        pursuit_env.parallel_env(n_obstacles=15)


def test_rule_options_reach_the_kernels():
    simulation = create_simulation(
        [(-0.12, 0), (0.8, 0.8), (-0.8, 0.8), (0, 0)], contact_reward=3, prey_acceleration=1
    )
    observations, rewards = simulation.step([[(0, 0), (0, 0), (0, 0), (0, 1)]])
    assert rewards[0].tolist() == [3, 3, 3, -3] and observations[0, 3, 1] == pytest.approx(
        0.1, abs=0.01
    )


def test_sampled_positions_avoid_the_given_ones():
    env = pursuit_env.vector_env(300, n_obstacles=1)
    options = {"positions": {"obstacle_0": (0, 0), "predator_0": (0.5, 0.5)}}
    observations, _ = env.reset(seed=0, options=options | {"velocities": {"prey_0": (1, 0)}})
    assert (observations[:, 0, :6] == [0, 0, 0.5, 0.5, -0.5, -0.5]).all()
    assert (observations[:, 3, :2] == [1, 0]).all()
    assert np.linalg.norm(env.positions()[:, 1:3] - 0.5, axis=-1).min() >= 0.15


@pytest.mark.parametrize(
    "options, message",
    [
        ({"positions": {"pray_0": (0, 0)}}, "Did you mean 'prey_0'"),
        ({"positions": {"prey_0": (2, 0)}}, "prey_0 must be within ±0.95"),
        ({"positions": {"prey_0": (np.nan, 0)}}, "prey_0 must be within"),
        ({"positions": np.zeros((3, 2))}, "in the agents' order"),
        ({"positions": {"prey_0": (0, 0), "obstacle_0": (0.1, 0)}}, "prey_0 is inside obstacle_0"),
        ({"velocities": {"prey_0": (2, 0)}}, "prey_0 must be within ±1.25"),
        ({"reset_mask": [1]}, "must be 1 booleans"),
    ],
)
def test_invalid_reset_options_raise_and_leave_the_state_unchanged(options, message):
    env = pursuit_env.parallel_env(n_obstacles=1)
    env.reset(seed=0)
    previous_state = env.state()
    with pytest.raises(ValueError, match=message):
        env.reset(seed=1, options=options)
    assert np.array_equal(env.state(), previous_state)


def test_a_mistyped_reset_option_warns():
    with pytest.warns(UserWarning, match="Did you mean 'positions'"):
        pursuit_env.parallel_env().reset(options={"start_positions": {}})


def push_into_corner(simulation, steps):
    """Accelerate all agents into one corner, which creates chains of contacts."""
    trajectory = []
    for _ in range(steps):
        simulation.step(np.ones(simulation.actions.shape))
        trajectory.append(simulation.bodies.copy())
    return np.array(trajectory)


def test_a_masked_reset_matches_a_full_reset_and_affects_no_other_world():
    config, mask = Config.of("pursuit-v0", max_cycles=99, pendulum=True), np.arange(40) % 2 == 0
    partially_reset, not_reset, new = (Simulation(config, 40) for _ in range(3))
    for simulation in (partially_reset, not_reset, new):
        simulation.reset(0)
        push_into_corner(simulation, 30)
    partially_reset.reset(options={"reset_mask": mask}), new.reset()
    assert partially_reset.steps.tolist() == [0, 30] * 20
    trajectory = push_into_corner(partially_reset, 40)
    assert np.array_equal(trajectory[:, ~mask], push_into_corner(not_reset, 40)[:, ~mask])
    assert np.array_equal(trajectory[:, mask], push_into_corner(new, 40)[:, mask])


@given(
    steps=st.integers(0, 40),
    seed=st.integers(0, 99),
    mode=st.sampled_from(["isolated", "paper"]),
    n_obstacles=st.integers(0, 3),
)
def test_a_snapshot_during_contact_has_no_side_effect_and_restores_exactly(
    steps, seed, mode, n_obstacles
):
    options = {"n_predators": 6, "n_obstacles": n_obstacles, "pendulum_mode": mode}
    config = Config.of("pursuit-v0", max_cycles=99, pendulum=True, **options)
    simulation, reference, other = (Simulation(config, 8) for _ in range(3))
    for instance in (simulation, reference):
        instance.reset(seed)
        push_into_corner(instance, steps)
    saved, expected = simulation.snapshot(), push_into_corner(reference, 20)
    assert np.array_equal(push_into_corner(simulation, 20), expected)
    for instance in (simulation, other):
        instance.restore(saved)
        assert np.array_equal(push_into_corner(instance, 20), expected)
    assert np.array_equal(other.reset(), reference.reset())


def test_only_the_pendulum_viewer_observes_the_pendulum():
    env = pursuit_env.vector_env(50, pendulum=True, pendulum_viewer=True)
    first, second = (env.reset(seed=0, options={"pendulum_seed": seed})[0] for seed in (1, 2))
    viewers = env.simulation.viewers
    assert np.array_equal((first != second).any(axis=2), np.arange(4) == viewers[:, None])
    assert (viewers != env.pendulum_agent).all() and set(viewers) == {0, 1, 2}


def test_the_unscored_game_imports_no_recording_or_ccm(python):
    code = """
import sys, gymnasium, pursuit_env
env = gymnasium.make("pursuit_env:Pursuit-v0")
env.reset(), env.step(env.action_space.sample()), pursuit_env.parallel_env("pursuit-v0").reset()
print([name for name in sys.modules if name.startswith(("collab_wrappers", "pursuit_lab", "agents"))])
"""
    assert python("-c", code) == "[]\n"


def test_garbage_collection_while_freeing_an_environment_does_not_abort(python):
    script = """
import gc, itertools, sys, pymunk, pursuit_env
pursuit_env.vector_env(2).reset(seed=0)
gc.collect()
gc.freeze()
for call_index, in_a_cycle in itertools.product(range(30), (False, True)):
    env, calls = pursuit_env.vector_env(2), itertools.count()
    env.reset(seed=0)
    env.self_reference = in_a_cycle and env
    sys.setprofile(lambda _, event, __: event == "call" and next(calls) == call_index and gc.collect())
    del env
    sys.setprofile(None)
    gc.collect()
    assert not any(isinstance(item, pymunk.Body) for item in gc.get_objects())
print("freed")
"""
    assert python("-c", script) == "freed\n"
