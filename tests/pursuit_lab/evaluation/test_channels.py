"""Channels that the user declares, in environments that the package does not know."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from pettingzoo import AECEnv

import pursuit_lab
from pursuit_env import per_agent
from pursuit_lab.evaluation.backends.declared import build_selector, resolve_channels
from pursuit_lab.evaluation.layout import ObservationLayout

WORD = {"word": 1}


def relay_goal(observations):
    return 3 * observations[..., 0] + observations[..., 1]


def ignore_word(observations):
    return 4 * observations[..., 0]


@pytest.fixture
def evaluate_signal(signal_env):
    def evaluate_team(team, channels=WORD, env=None, pair_count=60, seed=0, **options):
        return pursuit_lab.evaluate(
            team,
            env=env or functools.partial(signal_env, **options),
            channels=channels,
            benefit_episodes=pair_count,
            baselines=False,
            seed=seed,
            name="team",
        )

    return evaluate_team


def test_message_has_its_hand_worked_benefit_in_every_output(evaluate_signal, tmp_path):
    result = evaluate_signal(relay_goal, {"word": 1, "clock": [2]}, pair_count=300)
    assert result.verdict == "collaborative" and result.short_reward.mean == 4
    assert result.channel_benefits["word"].mean == pytest.approx(8 / 3, abs=0.15)
    assert result.benefit.mean == pytest.approx(8 / 3, abs=0.15)
    assert result.channel_benefits["clock"].mean == result.channel_strengths["clock"].mean == 0
    assert result.channel_strengths["word"].mean == pytest.approx(2 / 3, abs=0.07)
    assert result.score is None
    assert result.measurement.benefits.discriminator_accuracy == pytest.approx(0.5, abs=0.07)
    result.write(tmp_path)
    loaded = pursuit_lab.Results.load(tmp_path)
    assert loaded.rows() == result.rows() and loaded.channel_benefits == result.channel_benefits
    assert loaded.rows()[0]["channel_benefit_word"] == result.channel_benefits["word"].mean
    for text in (str(loaded), (tmp_path / "report.html").read_text()):
        assert "By channel" in text and "A discriminator tells them" in text


@pytest.mark.parametrize(
    "form, channels, read",
    [
        ("dict", {"word": {"heard": "word"}}, lambda o: (o["goal"], o["heard"]["word"][..., 0])),
        ("grid", {"word": np.s_[..., 1]}, lambda o: (o[..., 0, 0, 0], o[..., 1, 1, 1])),
    ],
)
@pytest.mark.parametrize("is_batched", [True, False])
def test_nested_and_grid_observations_match_flat_ones(
    evaluate_signal, form, channels, read, is_batched
):
    def compute_actions(observations, agent=None):
        goal, word = read(observations)
        return 3 * goal + word

    team = compute_actions if is_batched else per_agent(compute_actions)
    result = evaluate_signal(team, channels, form=form)
    assert result.verdict == "collaborative" and abs(result.benefit.mean - 8 / 3) < 0.4


@pytest.mark.parametrize("options", [{}, {"leaves": True}, {"keeps_words": True}])
def test_blind_team_is_independent(evaluate_signal, options):
    """With `keeps_words`, a start depends on the episode before."""
    result = evaluate_signal(ignore_word, **options)
    assert (result.verdict, result.benefit.mean, result.benefit.ci95) == ("independent", 0, 0)


@pytest.mark.parametrize("changes_start", [True, False])
def test_pairs_hold_where_an_episode_depends_on_the_last(
    signal_env, evaluate_signal, changes_start
):
    class CarryOverEnv(signal_env):
        episode_count = 0

        def reset(self, seed=None, options=None):
            return super().reset(seed + changes_start * self.episode_count)

        def step(self, actions):
            self.episode_count += self.time == 0
            self.rng.random(self.episode_count)
            return super().step(actions)

    result = evaluate_signal(ignore_word, env=CarryOverEnv)
    assert (result.verdict, result.benefit.mean, result.benefit.ci95) == ("independent", 0, 0)


def test_pair_matrix_shows_the_one_direction(evaluate_signal):
    result = evaluate_signal({"ann": ignore_word, "bob": relay_goal}, {"ann": WORD, "bob": WORD})
    ((_, ann_to_bob), (bob_to_ann, _)) = result.measurement.benefits.pairs
    assert ann_to_bob.mean == pytest.approx(4 / 3, abs=0.25) and bob_to_ann.mean == 0


def test_undeclared_message_is_inconclusive_and_the_advice_works(evaluate_signal):
    result = evaluate_signal(relay_goal, {"clock": 2})
    assert result.verdict == "inconclusive" and "add slice(1, 2, None) to" in result.reason
    assert evaluate_signal(relay_goal, {"clock": 2, "more": slice(1, 2)}).verdict == "collaborative"


def test_central_controller_is_not_called_independent(evaluate_signal):
    def read_teammate_row(observations, state):
        goals = observations[:, ::-1, 0]
        return (goals if state is None else state), goals

    result = evaluate_signal(read_teammate_row)
    assert result.short_reward.mean == 4 and result.verdict == "inconclusive"
    assert "teammates' own observations" in result.reason


@pytest.mark.parametrize(
    "form, expected",
    [("flat", slice(1, 2)), ("grid", (..., [1])), ("dict", {"heard": {"word": ...}})],
)
def test_unknown_environment_gets_candidates(signal_env, evaluate_signal, form, expected):
    candidates = pursuit_lab.discover_channels(functools.partial(signal_env, form))
    assert candidates == {"teammates": expected}
    with pytest.raises(ValueError, match="needs channels=") as error:
        evaluate_signal("random", None, form=form)
    assert str(error.value).endswith(f"channels={candidates}")
    assert evaluate_signal("random", candidates, form=form).verdict == "independent"


@given(arrays(bool, array_shapes(max_dims=3, max_side=4)).filter(np.any))
def test_selector_covers_its_entries(is_selected):
    layout = ObservationLayout({"a": np.zeros(2), "b": np.zeros(is_selected.shape)})
    flat = np.r_[False, False, is_selected.ravel()]
    entries = resolve_channels({"c": build_selector(layout.indices, flat)}, {"x": layout})["c"]["x"]
    assert set(np.flatnonzero(flat)) <= set(entries) and entries.min() >= 2
    assert is_selected.ndim > 1 or len(entries) == flat.sum()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"channels": {"word": slice(1, 9)}}, r"'word'.* ann: it reaches outside the shape \(3,\)"),
        ({"channels": {"word": [1, 3]}}, "'word'.* index 3 is out of bounds"),
        ({"channels": {"word": slice(1, 1)}}, "selects nothing"),
        ({"channels": {"word": 1, "all": slice(3)}}, "'word' and 'all' overlap at entry 1"),
        ({"channels": {"anne": WORD}}, "Unknown team agent in channels 'anne'. Did you mean 'ann'"),
        ({"channels": {"word": "message"}, "form": "dict"}, "has the keys"),
        ({"channels": slice(1, 2)}, "takes a dict"),
        ({"mask": [0] * 9}, "action mask of ann allows no action"),
        ({"team": lambda observation, agent: 0}, r"must take \(observations\).*per_agent"),
        ({"team": {"ann": relay_goal}}, "none for bob"),
        ({"team": {"ann": relay_goal, "rob": relay_goal}}, "Did you mean 'bob'"),
    ],
)
def test_bad_input_is_named(evaluate_signal, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate_signal(**{"team": relay_goal} | options)


def test_masks_from_infos_reach_the_policy(evaluate_signal):
    def choose_last_action(observations, action_mask):
        return (action_mask * np.arange(9)).argmax(axis=-1)

    assert (
        evaluate_signal(choose_last_action, mask=[1, 1, 1, 1, 0, 0, 0, 0, 0]).verdict
        == "independent"
    )


def test_gymnasium_tuple_environment_needs_only_channels(signal_env, evaluate_signal):
    class TupleEnv(gymnasium.Env):
        action_space, observation_space = Tuple([Discrete(9)] * 2), Tuple([Box(0, 5, (3,))] * 2)

        def reset(self, seed=None, options=None):
            self.game = signal_env()
            return tuple(self.game.reset(seed)[0].values()), {}

        def step(self, actions):
            observations, rewards, dones, *_ = self.game.step(dict(zip(self.game.agents, actions)))
            return (
                tuple(observations.values()),
                np.mean([*rewards.values()]),
                dones["ann"],
                False,
                {},
            )

    result = evaluate_signal(relay_goal, {"agent_0": WORD, "agent_1": WORD}, TupleEnv)
    assert result.benefit == evaluate_signal(relay_goal).benefit


def test_turn_based_game_is_refused_by_name():
    class BoardGame(AECEnv):
        metadata, possible_agents = {"name": "go_v5"}, ("black", "white")

    with pytest.raises(TypeError, match="go_v5 is a turn-based game"):
        pursuit_lab.evaluate("random", env=BoardGame, channels=WORD)


def test_cross_play_needs_no_channels(signal_env):
    def shift_words(observations):
        return 3 * ((observations[..., 0] + 1) % 3) + (observations[..., 1] - 1) % 3

    result = pursuit_lab.cross_play([relay_goal, shift_words], env=signal_env, episodes=20)
    assert result.matrix.tolist() == [[4, 0], [0, 4]]
    assert "per episode of signal" in result.to_latex() and result.figure().axes


def test_commands_take_channels_and_play_across_teams(cli, tmp_path, root):
    source = (root / "tests/pursuit_lab/evaluation/conftest.py").read_text()
    (tmp_path / "talk.py").write_text(source + "def relay(o): return 3 * o[..., 0] + o[..., 1]\n")
    arguments = "talk:relay", "--env", "talk:SignalEnv"
    advice = cli("evaluate", *arguments, status=1).strip().rpartition("channels=")[2]
    assert "is collaborative" in cli(
        "evaluate", *arguments, "--channels", advice, "--benefit-episodes", 20
    )
    assert "4.00 ± 0.00" in cli("cross-play", "random", *arguments, "--episodes", 20)
    assert "talk:relay" in (tmp_path / "results/cross-play/cross-play.tex").read_text()


def test_compare_gives_benchmarks_by_algorithms(signal_env, evaluate_signal):
    class OtherEnv(signal_env):
        metadata = {"name": "other_v0"}  # noqa: RUF012

    runs = [(env, seed) for env in (signal_env, OtherEnv) for seed in (0, 1)]
    talking = [evaluate_signal(relay_goal, env=env, pair_count=20, seed=s) for env, s in runs]
    blind = [evaluate_signal(ignore_word, env=env, pair_count=20, seed=s) for env, s in runs[:2]]
    result = pursuit_lab.compare({"talking": talking, "blind": blind})
    (table,) = result.tables()
    assert table.header == ["benchmark", "metric", "talking", "blind"]
    assert table.rows[3] == ["", "verdict", "collaborative (2 of 2)", "independent (2 of 2)"]
    assert table.rows[5] == ["", "return", "4.00 ± 0.00", "-"]
    assert r"other\_v0" in result.to_latex() and len(result.figure().axes) == 2
    assert [row["benchmark"] for row in result.rows()] == ["signal", "signal", "other_v0"]
    named = pursuit_lab.compare({"a": {"x": [1, 2], "y": [3, 4]}, "b": {"x": [5, 6]}})
    assert [(pair["benchmark"], pair["difference"]) for pair in named.pairs()] == [("x", -4)]
