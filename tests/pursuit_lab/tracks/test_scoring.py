import json
import re

import numpy as np
import pytest

import pursuit_env
import pursuit_lab
from collab_wrappers import RecordTrajectories


@pytest.mark.slow
@pytest.mark.parametrize("team", ["spring", "chaser"])
def test_recording_and_its_csv_export_are_scored(cli, episode, tmp_path, team):
    env = RecordTrajectories(pursuit_env.parallel_env(pendulum="predator_1"))
    info = episode(env, team)["prey_0"]["collaboration"]
    env.save("run.npz")
    native = json.loads(cli("score", "run.npz", "--json"))
    for key, value in info.items():
        np.testing.assert_allclose(native[key], value)
    cli("export", "run.npz", "run.csv")
    probed = json.loads(cli("score", "run.csv", "--probe", "predator_1", "--json"))
    assert (probed["p_value"] < 0.05) == (team == "spring") and probed["score"] == pytest.approx(
        native["score"], abs=0.2
    )
    assert not np.any(probed["influence_count"]) and not np.any(native["influence_count"])
    unprobed = json.loads(cli("score", "run.csv", "--json"))
    assert (
        not {"score", "p_value", "influence"} & unprobed.keys()
        and unprobed["shared_motion_matrix"][0][2] > 0.5
    )
    assert (
        "no evidence of collaboration" in cli("score", "run.csv")
        and (tmp_path / "results/score/run.png").exists()
    )
    assert "Did you mean 'predator_1'" in cli("score", "run.csv", "--probe", "predator1", status=1)


def test_real_tracks_with_gaps_and_jitter_are_scored(cli, shared_data):
    result = json.loads(cli("score", shared_data / "idtrackerai_trajectories.csv", "--json"))
    assert (result["agents"], result["n_steps"]) == (
        list("12345678"),
        507,
    ) and "score" not in result


def save_recording(episode, seeds, **options):
    env = RecordTrajectories(pursuit_env.parallel_env(collaboration=False, **options))
    for seed in seeds:
        episode(env, "chaser", seed)
    env.save("run.npz")


def test_ten_copies_of_a_short_episode_give_no_score(cli, episode):
    save_recording(episode, [0] * 10, max_cycles=25)
    output = cli("score", "run.npz", status=1)
    assert "cannot be scored: too short" in output and "Skipped 9 of 10 episodes" in output


@pytest.mark.parametrize("probe", [(), ("--probe", "predator_1")])
def test_ten_copies_of_a_long_episode_count_once(cli, episode, probe):
    results = []
    for copies in (1, 10):
        save_recording(episode, [0] * copies, max_cycles=600, pendulum="predator_1")
        cli("export", "run.npz", "run.csv", "--overwrite")
        results.append(
            json.loads(cli("score", "run.csv" if probe else "run.npz", *probe, "--json"))
        )
    assert "Skipped 9 of 10 episodes, which repeat another." in results[1].pop("notes")
    assert results[0].items() >= results[1].items()


def test_partial_last_block_is_scored(cli, episode):
    save_recording(episode, range(159), max_cycles=25)
    assert "over 3,975 steps" in cli("score", "run.npz")


def test_recording_with_one_viewer_scores_that_agent_only(cli, episode):
    save_recording(episode, range(2), pendulum="predator_2", pendulum_viewer="predator_0")
    result = json.loads(cli("score", "run.npz", "--json"))
    assert result["influence_count"] == [[0, 0, 0], [0, 0, 0], [2, 0, 0]]
    assert result["pair_p"][2] == [result["p_value"], None, None]


def test_control_characters_from_a_file_never_reach_the_terminal(cli, tmp_path):
    name = "a\x1b]0;x\x07"
    (tmp_path / "t.csv").write_text(f"time,agent,x,y\n0,{name},1,2\n0,{name},1,2\n0,b,1,2\n")
    output = cli("score", "t.csv", status=1)
    assert "duplicates" in output and output.strip().isprintable()


@pytest.mark.parametrize("name, n_agents", [("deeplabcut_mice", 2), ("sleap_mice", 3)])
def test_real_pose_files_are_read_without_options(cli, shared_data, name, n_agents):
    assert (
        len(json.loads(cli("score", shared_data / f"{name}.csv", "--json"))["agents"]) == n_agents
    )


@pytest.mark.parametrize("probe", [None, "a"])
def test_invalid_tracks_are_reported_and_do_not_affect_the_score(probe):
    walks = np.random.default_rng(0).normal(size=(4, 200, 2)).cumsum(axis=1)
    valid = dict(zip("abc", walks))
    brief = np.vstack([np.full((230, 2), np.nan), walks[3, :3]])
    invalid = {"brief": brief, "empty": walks[3] * np.nan, "still": walks[3] * 0}
    expected, result = (
        pursuit_lab.score(tracks, probe=probe).to_json() for tracks in (valid, valid | invalid)
    )
    assert [note.split(": ")[1] for note in result.pop("notes")[:3]] == [
        "empty.",
        "brief.",
        "still.",
    ]
    assert result.items() <= expected.items()


def test_too_short_recording_is_reported_as_untested():
    result = pursuit_lab.score(np.random.default_rng(0).normal(size=(20, 2, 2)))
    assert "(untested)" in str(result) and "no evidence against a link" in str(result)


@pytest.mark.parametrize("position, error", [(12.3, 2e-15), (12.3, 1e-6), (0, 1e-17)])
def test_track_that_moves_by_rounding_error_only_is_left_out(position, error):
    rng = np.random.default_rng(0)
    tracks = dict(zip("abc", rng.normal(size=(3, 80, 2)).cumsum(axis=1)))
    result = pursuit_lab.score(tracks | {"post": position + error * rng.integers(-1, 2, (80, 2))})
    assert result.notes[0] == "Left out, as they never move: post."
    assert result.numbers == pursuit_lab.score(tracks).numbers


def test_small_motion_in_large_map_coordinates_is_kept():
    walks = np.random.default_rng(0).normal(0, 0.05, (80, 3, 2)).cumsum(axis=0)
    assert pursuit_lab.score(walks + 5e6).team == ["0", "1", "2"]


def test_reported_minimum_p_value_bounds_every_pair_of_unequal_tracks():
    walks = np.random.default_rng(0).normal(size=(300, 3, 2)).cumsum(axis=0)
    walks[:, 1] = walks[:, 0] + walks[:, 1] / 10
    walks[40:, 2] = np.nan
    result = pursuit_lab.score(walks)
    minimum = float(re.search(r"down to (\d+(\.\d+)?)", result.test)[1])
    assert minimum <= 1.05 * np.nanmin(result.cells[1]) <= 0.05  # `minimum` has two digits.
    assert "direction is undetermined" in result.to_json()["test"]
