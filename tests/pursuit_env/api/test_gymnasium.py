import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector
from stable_baselines3.common import env_checker

from pursuit_env.api.base import METADATA

PLAIN, SCORED = "pursuit_env:Pursuit-v0", "pursuit_env:PursuitCollab-v0"


@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize("control", ["team", "predator_1", "prey"])
@pytest.mark.parametrize("id", [PLAIN, SCORED])
def test_gymnasium_and_sb3_checkers_pass(id, control, continuous, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setitem(METADATA, "render_fps", 10_000)
    env = gymnasium.make(id, control=control, continuous_actions=continuous, team="random")
    check_env(env.unwrapped, skip_render_check=control != "team")
    env_checker.check_env(env)


@pytest.mark.parametrize("video_driver", [None, "unavailable"])
def test_check_env_passes_without_a_display(video_driver, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    if video_driver:
        monkeypatch.setenv("SDL_VIDEODRIVER", video_driver)
    elif sys.platform != "linux":
        pytest.skip("Only on Linux do environment variables select the display.")
    with pytest.warns(UserWarning, match="render_mode='human' is ignored"):
        check_env(gymnasium.make(PLAIN).unwrapped)


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
@pytest.mark.parametrize(
    "options, expected",
    [
        ({"max_episode_steps": 10}, 10),
        ({"max_episode_steps": 40}, 40),
        ({"max_episode_steps": -1}, 25),
        ({"max_episode_steps": 40, "max_cycles": 30}, 30),
        ({"max_episode_steps": 30, "max_cycles": 40}, 30),
    ],
)
def test_max_episode_steps_sets_the_length_in_each_vectorization_mode(mode, options, expected):
    env = gymnasium.make_vec(PLAIN, 2, mode, **options)
    env.reset(seed=0)
    truncations = [env.step(np.zeros((2, 6), np.float32))[3].all() for _ in range(expected)]
    assert truncations == [False] * (expected - 1) + [True]


def test_make_scores_an_episode_of_max_episode_steps():
    env = gymnasium.make(SCORED, max_episode_steps=500)
    assert env.spec.make().unwrapped.max_cycles == 500
    env.reset(seed=0)
    for _ in range(500):
        *_, truncated, info = env.step(np.zeros(6, np.float32))
    assert truncated and info["collaboration"]["valid"]


def test_make_vec_is_the_batched_simulation_and_agrees_with_make():
    options = {"control": "predator_0", "team": "spring", "max_cycles": 500}
    single_env, vector_env = (
        gymnasium.make(SCORED, **options),
        gymnasium.make_vec(SCORED, 30, **options),
    )
    assert vector_env.unwrapped.simulation.n_worlds == 30
    (observations, _), (batch_observations, _) = single_env.reset(seed=0), vector_env.reset(seed=0)
    assert set(vector_env.unwrapped.pendulum_agent) == {1, 2}
    for step in range(500):
        if step < 20:
            np.testing.assert_allclose(observations, batch_observations[0], atol=1e-5)
        observations, _, _, truncated, info = single_env.step(observations[8:10])
        batch_observations, rewards, *_, infos = vector_env.step(batch_observations[:, 8:10])
    assert (
        truncated
        and info["collaboration"]["score"] == single_env.unwrapped.collaboration_result.score
    )
    assert rewards.shape == (30,) and batch_observations.shape == (30, 12)
    assert infos["collaboration"]["valid"].all() and infos["_collaboration"].all()


def test_contacts_penalise_the_prey_and_invalid_actions_raise():
    env = gymnasium.make(PLAIN, control="prey").unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match="prey_0 is NaN"):
        env.step([np.nan, 0])
    with pytest.raises(ValueError, match=r"shape \(2,\), got \(3,\)"):
        env.step([0, 0, 0])
    assert sum(env.step([0, 0])[1] for _ in range(25)) < 0


def test_a_constant_single_learner_scores_at_chance_with_spring_teammates():
    envs = gymnasium.make_vec(SCORED, 60, control="predator_0", team="spring", max_cycles=1000)
    envs.reset(seed=0)
    for _ in range(1000):
        *_, info = envs.step(np.zeros((60, 2)))
    result = info["collaboration"]
    assert (result["p_value"] <= 0.05).mean() <= 0.12 and abs(result["score"].mean()) < 0.03
    assert np.array_equal(result["influence"][..., 0].sum(axis=1), result["score"])
    assert not result["influence_count"][..., 1:].any()


def test_teammates_cannot_observe_the_pendulum_in_a_single_learners_row():
    def act_on_learner_row(observations):
        return observations[:, [0, 0, 0], 4:6] + observations[:, [0, 0, 0], 6:8]

    def collect_observations(pendulum_seed):
        env = gymnasium.make(
            SCORED, control="predator_0", team=act_on_learner_row, pendulum="predator_1"
        )
        env.reset(seed=0, options={"pendulum_seed": pendulum_seed})
        return np.array([env.step(np.zeros(2))[0] for _ in range(50)])

    assert (collect_observations(1) != collect_observations(2)).any(axis=0).tolist() == [
        False
    ] * 4 + [True] * 2 + [False] * 6


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_matches_the_sync_vector_env(mode):
    options = {"control": "predator_0", "team": "spring", "max_cycles": 4}
    batched_env = gymnasium.make_vec(PLAIN, 3, autoreset_mode=mode, **options)
    sync_env = gymnasium.make_vec(PLAIN, 3, "sync", {"autoreset_mode": mode}, **options)
    outputs_by_env = []
    for env in (batched_env, sync_env):
        outputs = [env.reset(seed=[1, 2, 3])[0]]
        for step in range(14):
            observations, rewards, terminated, truncated, info = env.step(
                np.full((3, 2), 0.5, np.float32)
            )
            has_final = mode is AutoresetMode.SAME_STEP and truncated.any()
            assert ("final_obs" in info) == ("final_info" in info) == has_final
            outputs.append(np.c_[observations, rewards, terminated, truncated])
            mask = truncated if mode is AutoresetMode.DISABLED else np.zeros(3, bool)
            if (mask := mask | [False, step == 1, False]).any():
                outputs.append(env.reset(options={"reset_mask": mask})[0])
        outputs_by_env.append(np.concatenate(outputs, axis=None))
    np.testing.assert_allclose(*outputs_by_env, atol=1e-5)
    assert batched_env.metadata["autoreset_mode"] is mode


@pytest.mark.parametrize(
    "wrap",
    [
        vector.NormalizeObservation,
        vector.FlattenObservation,
        vector.NormalizeReward,
        vector.ClipAction,
        vector.DictInfoToList,
        lambda env: vector.ReshapeObservation(env, (3, 12)),
        lambda env: vector.RescaleObservation(env, -1, 1),
        lambda env: vector.DtypeObservation(env, np.float64),
        lambda env: vector.TransformObservation(env, lambda observations: observations / 2),
    ],
)
def test_vector_wrappers_work_on_the_batched_simulation(wrap):
    env = wrap(gymnasium.make_vec(SCORED, 4, max_episode_steps=5))
    env.reset(seed=0)
    steps = [env.step(env.action_space.sample().clip(-1, 1)) for _ in range(12)]
    assert [index for index, step in enumerate(steps) if step[3].all()] == [4, 10]
    assert steps[-1][0].shape == env.observation_space.shape
    assert env.unwrapped.simulation.n_worlds == 4


def test_episode_statistics_video_seeds_and_closing(tmp_path):
    env = gymnasium.make_vec(PLAIN, 2, render_mode="rgb_array", max_episode_steps=3)
    env = vector.RecordVideo(vector.RecordEpisodeStatistics(env), str(tmp_path / "videos"))
    env.reset(seed=7)
    assert env.np_random_seed == 7 and env.np_random.random() == np.random.default_rng(7).random()
    infos = [env.step(env.action_space.sample())[4] for _ in range(7)]
    assert infos[2]["episode"]["l"].tolist() == infos[6]["episode"]["l"].tolist() == [3, 3]
    assert not np.array_equal(*env.unwrapped.render())
    env.close()
    assert env.unwrapped.closed and list(tmp_path.glob("videos/*.mp4"))
