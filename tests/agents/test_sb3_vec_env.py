"""`PursuitVecEnv` against the `VecEnv` contract, with `DummyVecEnv` as the reference."""

import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from agents.sb3 import PursuitVecEnv


def create_reference(**options):
    return DummyVecEnv(
        [lambda: gymnasium.make("pursuit_env:Pursuit-v0", control="predator_0", **options)] * 6
    )


def create_start(x):
    return {"positions": {"prey_0": np.array([x, 0.5])}}


@pytest.fixture(params=[lambda **options: PursuitVecEnv(2, **options), create_reference])
def create_env(request):
    return request.param


def test_each_index_gets_its_own_options_for_one_reset(create_env):
    env, expected = create_env(), [0.25] * 3 + [-0.5] * 3
    env.seed(0)
    env.set_options([create_start(x) for x in expected])
    first, second = (env.reset()[:, [2, 8]].sum(axis=1) for _ in range(2))
    np.testing.assert_allclose(first, expected, atol=1e-6)
    assert not np.isclose(second, expected).any()


def test_options_of_one_world_leave_the_others_unchanged():
    env, baseline = (PursuitVecEnv(2, "pursuit-collab-v0", seed=0) for _ in range(2))
    env.set_options([{}] * 5 + [create_start(0.25)])
    assert np.array_equal(env.reset()[:3], baseline.reset()[:3])
    assert env.env_method("positions", indices=3)[0][3].tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    "options, message",
    [
        ([{}] * 2, "must have 6 entries, got 2"),
        ([{}] * 4 + [create_start(0), create_start(0.5)], r"options\[3:6\] all apply to world 1"),
        ([{}] * 5 + [create_start(2)], "prey_0 must be within"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        PursuitVecEnv(2).set_options(options)


def test_env_method_applies_only_to_its_indices(create_env):
    env = create_env()
    env.seed(0)
    observations = env.reset()
    before = env.env_method("positions")
    assert np.shape(before) == (6, 4, 2)
    np.testing.assert_allclose(before[3][0], observations[3, 2:4], atol=1e-6)
    [(observation, info)] = env.env_method("reset", indices=[-3], options=create_start(0.25))
    assert observation[[2, 8]].sum() == pytest.approx(0.25) and info == {}
    assert np.array_equal(env.env_method("positions", indices=range(3)), before[:3])


def test_attributes_are_per_index(create_env):
    env = create_env()
    env.reset()
    assert env.env_method("get_wrapper_attr", "max_cycles", indices=[0, 4]) == [25, 25]
    assert env.get_attr("captures") == [0] * 6
    assert env.get_attr("action_space", 1) == [env.action_space]
    assert env.env_method("set_wrapper_attr", "label", 1, force=False, indices=1) == [False]
    env.set_attr("label", 7, indices=1)
    assert env.env_method("has_wrapper_attr", "label", indices=[0, 1]) == [False, True]
    assert env.env_method("get_wrapper_attr", name="label", indices=1) == [7]
    assert env.has_attr("max_cycles") and not env.has_attr("action_masks")
    assert env.metadata["render_fps"] == 30
    with pytest.raises(IndexError):
        env.get_attr("max_cycles", 6)


def test_batch_wide_changes_require_all_indices():
    env = PursuitVecEnv(2)
    with pytest.raises(ValueError, match="applies to all 6 indices"):
        env.set_attr("max_cycles", 5, indices=0)
    with pytest.raises(ValueError, match="applies to all 6 indices"):
        env.env_method("close", indices=0)
    assert env.get_attr("max_cycles") == [25] * 6
    env.set_attr("max_cycles", 5)
    assert env.get_attr("max_cycles") == [5] * 6


def test_get_images_returns_one_image_per_index(create_env):
    env = create_env(render_mode="rgb_array")
    env.reset()
    images = env.get_images()
    assert np.shape(images) == (6, 512, 512, 3) and not np.array_equal(images[0], images[3])
    assert np.array_equal(env.env_method("render", indices=4), images[4:5])


def test_rendering_without_a_render_mode_warns(create_env):
    env = create_env()
    with pytest.warns(UserWarning, match="rgb_array"):
        assert env.get_images() == [None] * 6
    with pytest.warns(UserWarning, match="render_mode"):
        assert env.render() is None


def test_every_info_reports_truncation(create_env):
    env = create_env(max_cycles=2)
    env.reset()
    for expected in (False, True, False):
        _, rewards, dones, infos = env.step(np.zeros((6, 2), np.float32))
        assert (rewards.dtype, dones.tolist()) == (np.float32, [expected] * 6)
        assert [info["TimeLimit.truncated"] for info in infos] == [expected] * 6
        assert ["terminal_observation" in info for info in infos] == [expected] * 6
