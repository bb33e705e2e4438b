from dataclasses import replace

import numpy as np
import pytest

import agents
import pursuit_env
from agents.scripted.independent import INDEPENDENT_TEAMS
from collab_wrappers import Estimate, RecordTrajectories, Statistic, compare, measure, summarize
from pursuit_env import Config
from pursuit_lab.evaluation.metrics.score import collect_scores
from pursuit_lab.evaluation.rollout import RolloutRunner

INFO_KEYS = {
    "score",
    "p_value",
    "skill",
    "chance",
    "convergence",
    "n_steps",
    "valid",
    "n_results",
    "id",
    "influence",
    "influence_count",
}


def collect_results(team, result_count, seed=7, max_steps=None):
    config = Config.of("pursuit-collab-v0")
    policy = INDEPENDENT_TEAMS[team](config) if team in INDEPENDENT_TEAMS else team
    runner = RolloutRunner.from_config(config, policy, "evader", seed)
    return collect_scores(runner, result_count, max_steps)


@pytest.fixture(scope="module")
def spring():
    return collect_results("spring", 4)


def test_info_holds_floats_and_arrays_that_match_the_result_object(episode):
    env = pursuit_env.parallel_env(pendulum="predator_2")
    info, result = episode(env)["prey_0"]["collaboration"], env.collaboration_result
    assert info.keys() == INFO_KEYS and all(
        type(value) in (float, np.ndarray) for value in info.values()
    )
    assert (
        info["score"]
        == info["skill"] - info["chance"]
        == pytest.approx(result.skill - result.null.mean())
    )
    assert (info["p_value"], info["n_steps"], info["valid"]) == (1 / 200, 2000, 1)
    assert not (info["influence_count"].any() or info["influence"].any() or result.influence)
    assert (
        result.curve.skill[-1] == pytest.approx(result.skill)
        and result.curve.skill[0] < result.skill
    )


@pytest.mark.parametrize("options", [{"pendulum_viewer": "predator_0"}, {"n_predators": 2}])
def test_influence_describes_only_the_latest_episode(episode, options):
    env = pursuit_env.parallel_env(pendulum="predator_1", **options)
    for seed, team in enumerate(["chaser"] * 4 + ["spring"]):
        info = episode(env, team, seed)["predator_0"]["collaboration"]
    assert info["influence"][1, 0] == info["score"] > 0.3 and info["influence_count"].sum() == 1


def test_duplicate_episodes_count_once(episode):
    env = RecordTrajectories(pursuit_env.parallel_env(max_cycles=500))
    infos, objects = [], []
    for team in ["chaser"] * 5 + ["random"] * 5:  # The pendulum repeats even if the paths do not.
        infos.append(episode(env, team)["prey_0"])
        objects.append(env.collaboration_result)
    for results in (infos, objects):
        assert (summarize(results).p_value, summarize(results).n_skipped) == (objects[0].p_value, 9)
    assert measure(env.trajectories).score == objects[0].score


def test_blocks_that_share_episodes_count_once(episode):
    env = pursuit_env.parallel_env(max_cycles=100)
    infos = [episode(env, seed=seed % 25)["prey_0"] for seed in range(100)]
    assert env.scorer.n_results == 5 and summarize(infos).score.n == 1


@pytest.mark.parametrize("layout", ["nested", "flat"])
def test_summarize_accepts_vector_infos(layout):
    env = pursuit_env.vector_env(3, "pursuit-collab-v0", max_cycles=500, info_layout=layout)
    env.reset(seed=0)
    for step in range(500):
        if step == 1:
            env.reset(options={"reset_mask": np.array([False, True, False])})
        info = env.step(np.zeros((3, 4, 2)))[4]
    expected = summarize(env.collaboration_results)
    assert summarize([info["final_info"]]).values == summarize([info]).values == expected.values
    assert expected.score.n == 2


def test_the_score_over_time_shows_when_a_team_responds():
    env = pursuit_env.parallel_env()
    teams, prey = (
        [agents.make(name, env) for name in ("chaser", "spring")],
        agents.make("evader", env),
    )
    observations, _ = env.reset(seed=0)
    for step in range(2000):
        observations, *_ = env.step(teams[step >= 1000].act(observations) | prey.act(observations))
    over_time = env.collaboration_result.over_time(4)
    assert over_time.steps == [250, 750, 1250, 1750]
    assert max(map(abs, over_time.score[:2])) < 0.25 and min(over_time.score[2:]) > 0.5
    assert f"score={env.collaboration_result.score:.4g}" in repr(env.collaboration_result)


@pytest.mark.slow
@pytest.mark.parametrize("length", [2000, 25])
def test_independent_teams_have_zero_score_and_nominal_false_positive_rate(length):
    results = [
        result
        for seed, team in enumerate(INDEPENDENT_TEAMS)
        for result in collect_results(team, 40, seed, length)
    ]
    summary = summarize(results)
    assert summary.score.n == 200 and abs(summary.score.mean) < 0.015
    assert 0.01 <= summary.detected <= 0.1
    assert 0.43 < np.mean([result.p_value for result in results]) < 0.57


def test_the_score_rises_with_stiffness():
    config = Config.of("pursuit-collab-v0")
    scores = [
        summarize(collect_results(agents.make("spring", config, stiffness=k), 8)).score.mean
        for k in (0, 0.2, 0.8, 4)
    ]
    assert scores == sorted(scores) and abs(scores[0]) < 0.06 and scores[-1] > 0.5


def test_an_unrelated_pendulum_is_recovered_only_without_an_exclusion_window(spring):
    mixed = replace(spring[0].episodes[0], pendulum=spring[1].episodes[0].pendulum)
    assert measure([mixed], Statistic(state="delays", exclusion=0)).skill > 0.7
    assert abs(measure([mixed]).score) < 0.15


def test_batching_surrogates_gives_the_same_null(spring, monkeypatch):
    monkeypatch.setattr("collab_wrappers.scoring.block._MAX_NULL_VALUES", 100_000)
    np.testing.assert_allclose(measure(spring[0].episodes).null, spring[0].null, atol=1e-6)


@pytest.mark.parametrize("scale, shift", [(640, 50), (1e-310, 0), (1e308, 0)])
def test_score_is_invariant_to_scale_and_shift(spring, scale, shift):
    episode = spring[0].episodes[0]
    transformed = replace(episode, positions=scale * episode.positions + shift)
    assert measure([transformed]).score == pytest.approx(spring[0].score, abs=1e-6)


def test_a_pendulum_with_a_gap_is_not_significant(spring):
    episode = spring[0].episodes[0]
    assert measure([replace(episode, pendulum=episode.pendulum * np.nan)]).p_value == 1
    pendulum = episode.pendulum.copy()
    pendulum[100] = np.nan
    result = measure([replace(episode, pendulum=pendulum)])
    assert (result.p_value, result.reason) == (1, "the pendulum's path is not finite")


def test_without_a_probe_there_is_shared_motion_and_no_score(episode):
    info = episode(pursuit_env.parallel_env(pendulum=False), "chaser")["predator_0"][
        "collaboration"
    ]
    assert (
        info.keys() == {"shared_motion", "n_steps", "valid", "n_results"}
        and info["shared_motion"] > 0.8
    )


def test_short_episodes_are_pooled_across_seeded_resets_without_duplicates(episode):
    env = pursuit_env.parallel_env(max_cycles=25)
    for seed in [*range(79), 3, 3]:
        info = episode(env, seed=seed)["predator_0"]["collaboration"]
        assert (info["valid"], info["score"], info["p_value"]) == (0, 0, 1)
    assert "1975 of its 2000 steps" in env.collaboration_result.reason
    infos = [episode(env, seed=seed)["predator_0"] for seed in (79, 80)]
    assert (
        infos[0]["collaboration"]["p_value"] < 0.05 and infos[1]["collaboration"]["n_steps"] == 2000
    )
    assert (summarize(infos).score.n, len(env.scorer._buffer.episodes)) == (1, 1)


def test_flat_infos_have_constant_keys_and_persist_across_a_reset(episode):
    env = pursuit_env.parallel_env(info_layout="flat", max_cycles=500)
    before = env.reset(seed=0)[1]["predator_0"]
    last, after = episode(env)["predator_0"], env.reset()[1]["predator_0"]
    assert (
        before.keys()
        == last.keys()
        == after.keys()
        == {f"collaboration_{key}" for key in INFO_KEYS}
    )
    assert (before["collaboration_n_results"], after["collaboration_n_results"]) == (0, 1)
    assert after["collaboration_score"] == last["collaboration_score"] > 0.3


def test_each_world_gets_the_result_of_its_block():
    env = pursuit_env.vector_env(170, pendulum=True, collaboration=True, info_layout="flat")
    env.reset(seed=0)
    for _ in range(25):
        info = env.step(np.zeros((170, 4, 2)))[4]
    first, second = (result.score for result in env.collaboration_results)
    assert info["collaboration_score"].tolist() == [first] * 80 + [second] * 90
    assert info["final_info"]["collaboration_influence"].shape == (170, 3, 3)


@pytest.mark.parametrize(
    "corrupt, reason",
    [
        (lambda positions: positions * 0, "constant"),
        (lambda positions: positions + np.inf, "infinite"),
        (lambda positions: positions * np.nan, "too short"),
    ],
)
def test_an_unmeasurable_episode_is_invalid_and_has_a_reason(spring, corrupt, reason):
    episode = spring[0].episodes[0]
    result = measure([replace(episode, positions=corrupt(episode.positions))])
    info = result.entries()
    assert (info["valid"], info["score"], info["p_value"]) == (0, 0, 1) and reason in result.reason
    assert summarize([result, *spring]).score.n == 4


def test_a_single_predator_has_no_score(episode):
    env = pursuit_env.parallel_env(n_predators=1, max_cycles=500)
    assert episode(env)["prey_0"]["collaboration"]["valid"] == 0
    assert "no teammate" in env.collaboration_result.reason


def test_summaries_match_hand_computed_values():
    def build_infos(*rows):
        return [{"score": score, "p_value": p, "valid": valid} for score, p, valid in rows]

    summary = summarize(build_infos((0.1, 0.5, 1), (0.3, 0.05, 1), (0, 1, 0)))
    assert summary.score == Estimate(
        2, pytest.approx(0.2), pytest.approx(0.02**0.5), pytest.approx(1.27062, abs=1e-5)
    )
    assert (summary.detected, summary.n_skipped) == (0.5, 1)
    assert summary.p_value == pytest.approx(0.025 * (1 - np.log(0.025)))
    comparison = compare(
        build_infos(*((s, 1, 1) for s in (4, 5, 6))), build_infos(*((s, 1, 1) for s in (1, 2, 3)))
    )
    assert (comparison.difference, comparison.ci95, comparison.p_value) == pytest.approx(
        (3, 2.267, 0.0213), abs=1e-3
    )
    assert compare([4, 5, 6], np.arange(1, 4)) == comparison
    assert Estimate.of([1, 2, 3]).p_value == pytest.approx(0.0742, abs=1e-4)
    with pytest.raises(ValueError, match="None of the 1 results is valid"):
        summarize(build_infos((0, 1, 0)))


@pytest.mark.parametrize("isolated", [True, False])
def test_episodes_that_end_early_are_valid_only_with_an_isolated_probe(spring, isolated):
    episodes = [
        replace(
            episode,
            cast=replace(episode.cast, isolated=isolated),
            positions=episode.positions[:steps],
            pendulum=episode.pendulum[:steps],
        )
        for steps, (episode,) in zip((200, 300, 400), (result.episodes for result in spring))
    ]
    assert measure(episodes).valid == isolated
