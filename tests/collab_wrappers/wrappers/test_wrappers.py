import gymnasium
import numpy as np
import pytest
import supersuit
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from pettingzoo.utils import conversions, wrappers

import agents
import pursuit_env
from collab_wrappers import (
    PendulumProbe,
    RecordTrajectories,
    RewardCollaboration,
    ScoreCollaboration,
    measure,
    summarize,
)

SCORED_ID = "pursuit_env:PursuitCollab-v0"
SPREAD_OPTIONS = {
    "team": ["agent_0", "agent_1", "agent_2"],
    "positions": lambda env: {agent.name: agent.state.p_pos for agent in env.world.agents},
}


def test_the_wrapper_the_recording_and_the_environment_give_one_score(episode):
    built_in = episode(pursuit_env.parallel_env())["predator_0"]["collaboration"]["score"]
    env = ScoreCollaboration(RecordTrajectories(pursuit_env.parallel_env(collaboration=False)))
    assert episode(env)["predator_0"]["collaboration"]["score"] == built_in
    assert measure(env.trajectories).score == built_in


def iter_steps(env, team, steps):
    """Yield a vector environment's steps."""
    team, prey = agents.make(team, env), agents.make("evader", env)
    observations, _ = env.reset(seed=0)
    for _ in range(steps):
        step = env.step(
            np.concatenate([team(observations[:, :3]), prey(observations[:, 3:])], axis=1)
        )
        observations = step[0]
        yield step


def test_wrappers_on_the_vector_environment():
    inner = pursuit_env.vector_env(3, "pursuit-collab-v0", max_cycles=500)
    env = RecordTrajectories(ScoreCollaboration(inner), max_episodes=4)
    *_, (*_, info) = iter_steps(env, "spring", 1000)
    scores = [result.score for result in inner.collaboration_results]
    assert info["final_info"]["collaboration"]["score"].tolist() == scores
    assert len(env.trajectories) == 4 and measure(env.trajectories[-1:]).score == scores[-1]


def test_a_third_party_environment_scores_the_same_through_both_apis():
    options = {"max_cycles": 500, "continuous_actions": False}
    parallel, aec = (
        ScoreCollaboration(
            RecordTrajectories(
                PendulumProbe(make(**options), pendulum_mode="paper", **SPREAD_OPTIONS)
            )
        )
        for make in (simple_spread_v4.parallel_env, simple_spread_v4.env)
    )
    parallel.reset(seed=0), aec.reset(seed=0)
    for actions in np.random.default_rng(0).integers(5, size=(500, 3)):
        *_, infos = parallel.step(dict(zip(parallel.agents, actions)))
        for action in actions:
            aec.step(action)
    assert (
        aec.last()[4]["collaboration"]["score"] == infos["agent_0"]["collaboration"]["score"] != 0
    )
    (parallel_episode,), (aec_episode,) = parallel.trajectories, aec.trajectories
    assert np.array_equal(parallel_episode.rewards, aec_episode.rewards) and np.array_equal(
        parallel_episode.positions, aec_episode.positions
    )
    slot_path = parallel_episode.positions[
        :, parallel_episode.cast.agents.index(parallel_episode.probe)
    ]
    assert np.corrcoef(slot_path.ravel(), parallel_episode.pendulum.ravel())[0, 1] > 0.85
    assert "collisions" in aec.collaboration_result.measured


def test_unequal_actions_are_recorded_with_padding():
    inner = simple_speaker_listener_v4.parallel_env(continuous_actions=True)
    env = RecordTrajectories(
        inner, team=inner.possible_agents, positions=SPREAD_OPTIONS["positions"]
    )
    env.reset(seed=0)
    env.step({"speaker_0": np.ones(3, np.float32), "listener_0": np.zeros(5, np.float32)})
    np.testing.assert_equal(env.trajectories[0].actions, [[[1, 1, 1, np.nan, np.nan], [0] * 5]])


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: ScoreCollaboration(simple_spread_v4.env()), "requires team="),
        (
            lambda: ScoreCollaboration(
                simple_spread_v4.env(), **SPREAD_OPTIONS | {"team": ["agent0"]}
            ),
            "mean 'agent_0'",
        ),
        (
            lambda: ScoreCollaboration(
                simple_spread_v4.env(), **SPREAD_OPTIONS | {"positions": lambda _: {}}
            ).reset(),
            "nothing for",
        ),
        (lambda: ScoreCollaboration(object()), "wraps one of ParallelEnv"),
        (lambda: PendulumProbe(gymnasium.make(SCORED_ID)), "wraps one of ParallelEnv, AECEnv, got"),
        (lambda: ScoreCollaboration(pursuit_env.env(), teams=[]), "has no option 'teams'"),
        (lambda: ScoreCollaboration(gymnasium.make("CartPole-v1")), "CartPoleEnv is neither"),
        (
            lambda: ScoreCollaboration(gymnasium.make_vec(SCORED_ID, 2, "sync")),
            "SyncVectorEnv is neither",
        ),
        (
            lambda: RewardCollaboration(gymnasium.make(SCORED_ID, control="prey")),
            "prey_0 is not on it",
        ),
        (
            lambda: ScoreCollaboration(
                wrappers.MultiEpisodeEnv(simple_spread_v4.env(), 2), **SPREAD_OPTIONS
            ),
            "MultiEpisodeEnv resets",
        ),
        (lambda: PendulumProbe(pursuit_env.env()), "has a pendulum already"),
        (lambda: RewardCollaboration(pursuit_env.env("pursuit-v0")), "requires a pendulum"),
    ],
)
def test_invalid_arguments_raise(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.slow
@pytest.mark.parametrize("n_envs, length, steps", [(4, 2000, 2000), (60, 25, 200)])
def test_the_bonus_approximates_the_score_and_goes_only_to_viewers(n_envs, length, steps):
    def measure_share_and_score(team):
        options = {"max_cycles": length, "pendulum": "predator_0"}
        plain, env = (pursuit_env.vector_env(n_envs, "pursuit-collab-v0", **options) for _ in "ab")
        step_pairs = zip(
            iter_steps(RewardCollaboration(env, weight=2), team, steps),
            iter_steps(plain, team, steps),
        )
        extra = np.array([shaped[1] - unshaped[1] for shaped, unshaped in step_pairs]) / 2
        assert not extra[..., [0, 3]].any() and not extra[:25].any()
        return extra[steps // 2 :, :, 1:3].mean(), summarize(plain.collaboration_results).score.mean

    share, score = measure_share_and_score("spring")
    assert score > 0.3 and share == pytest.approx(score, abs=0.2)
    assert abs(measure_share_and_score("chaser")[0]) < 0.08


def test_the_bonus_depends_only_on_past_steps():
    def collect_shares(length):
        env = RewardCollaboration(pursuit_env.vector_env(1, pendulum=True, max_cycles=length))
        return np.array([env.shares for _ in iter_steps(env, "spring", 300)])

    shares = collect_shares(300)
    assert shares.any() and np.array_equal(shares, collect_shares(900))


def test_episodes_that_an_inner_wrapper_resets_are_scored_separately(episode):
    plain = pursuit_env.parallel_env(max_cycles=500)
    expected = [episode(plain, "chaser", seed)["prey_0"]["collaboration"] for seed in range(3)]
    inner = pursuit_env.parallel_env(max_cycles=500, collaboration=False)
    env = RecordTrajectories(ScoreCollaboration(wrappers.MultiEpisodeParallelEnv(inner, 3)))
    np.testing.assert_equal(episode(env, "chaser")["prey_0"]["collaboration"], expected[-1])
    assert [measure([trajectory]).score for trajectory in env.trajectories] == [
        e["score"] for e in expected
    ]


@pytest.mark.parametrize(
    "add_wrapper",
    [
        lambda env: conversions.aec_to_parallel(conversions.parallel_to_aec(env)),
        lambda env: supersuit.frame_skip_v0(env, 3),
        lambda env: supersuit.frame_stack_v2(env, 2),
    ],
)
@pytest.mark.parametrize("is_third_party", [False, True])
def test_intermediate_wrappers_hide_neither_the_probe_nor_a_step(add_wrapper, is_third_party):
    if is_third_party:
        inner = PendulumProbe(simple_spread_v4.parallel_env(max_cycles=501), **SPREAD_OPTIONS)
    else:
        inner = pursuit_env.parallel_env(max_cycles=501, collaboration=False)
    inner = ScoreCollaboration(inner)
    env = ScoreCollaboration(add_wrapper(inner))
    env.reset(seed=0)
    while env.agents:
        *_, infos = env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    result = infos[env.possible_agents[0]]["collaboration"]
    assert (result["score"], result["n_steps"]) == (inner.collaboration_result.score, 501)
    assert env.pendulum_agent == inner.pendulum_agent is not None


@pytest.mark.parametrize("control, viewer_count", [("team", 2), ("predator_0", 1)])
def test_the_bonus_is_averaged_over_viewers_in_gymnasium_apis(control, viewer_count):
    options = {"control": control, "team": "spring"}
    for make in (gymnasium.make, lambda id, **kwargs: gymnasium.make_vec(id, 4, **kwargs)):
        plain, env = (
            make(SCORED_ID, **options),
            RewardCollaboration(make(SCORED_ID, **options), weight=2),
        )
        plain.reset(seed=0), env.reset(seed=0)
        for _ in range(300):
            action = env.action_space.sample()
            unshaped, shaped = plain.step(action)[1], env.step(action)[1]
        assert np.shape(shaped) == np.shape(unshaped)
        assert (np.count_nonzero(env.shares, axis=1) == viewer_count).all()
        np.testing.assert_allclose(
            shaped - unshaped, 2 * env.shares.sum(axis=1) / viewer_count, atol=1e-4
        )


def test_a_time_limit_outside_the_environment_ends_a_scored_episode():
    env = ScoreCollaboration(gymnasium.make(SCORED_ID, max_episode_steps=600))
    env.reset(seed=0)
    infos = [env.step(env.action_space.sample())[4] for _ in range(600)]
    assert infos[-1]["collaboration"]["n_steps"] == 600 and not any(infos[:-1])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_worlds_that_end_at_different_steps_are_recorded_completely(mode):
    inner = pursuit_env.vector_env(2, max_cycles=40, pendulum=True, autoreset_mode=mode)
    env = RecordTrajectories(RewardCollaboration(inner))
    env.reset(seed=0)
    final_positions = []
    for step in range(100):
        if step == 7:
            env.reset(options={"reset_mask": np.array([False, True])})
        observations, *_, truncated, info = env.step(env.action_space.sample())
        if truncated.any():
            final = info["final_obs"] if mode == "SameStep" else observations
            final_positions += list(final[truncated][..., 2:4])
    episodes = env.trajectories
    assert [episode.n_steps for episode in episodes[:5]] == [7, 40, 40, 40, 40]
    np.testing.assert_allclose(
        [episode.positions[-1] for episode in episodes[1:5]], final_positions, atol=1e-6
    )
    assert max(np.abs(np.diff(episode.positions, axis=0)).max() for episode in episodes) < 0.2
