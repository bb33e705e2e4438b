import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_process_jobs")]


def read_json(path):
    return json.loads(Path(path).read_text())


def test_reproduce_gives_the_verdicts_and_the_studys_orderings(python, tmp_path, root, alike):
    printed = python("-m", "pursuit_lab", "reproduce", PYTHONIOENCODING="ascii")
    teams = read_json(tmp_path / "results/results.json")["teams"]
    assert {name: team["verdict"] for name, team in teams.items()} == {
        "chaser": "independent",
        "spring": "collaborative",
        "maddpg": "collaborative",
        "random-network": "responsive",
    }
    assert {team["prey"] for team in teams.values()} == {"evader"}
    assert teams["chaser"]["strength"]["mean"] == teams["chaser"]["benefit"]["mean"] == 0
    assert teams["random-network"]["score"]["mean"] > 0.15
    assert teams["maddpg"]["benefit"]["ci95"] < teams["maddpg"]["short_reward"]["mean"] / 20
    score, reward = (
        {name: teams[name]["own_prey"][key]["mean"] for name in ("chaser", "spring", "maddpg")}
        for key in ("score", "short_reward")
    )
    assert abs(score["chaser"]) < 0.05 < score["maddpg"] < score["spring"] >= 0.4
    assert reward["maddpg"] >= 5 * reward["chaser"]
    readme = (root / "README.md").read_text().replace("±", "?")
    actual, expected = (
        text[text.index("| team ") :].partition("\n\n")[0] for text in (printed, readme)
    )
    for lines in zip(actual.splitlines()[2:], expected.splitlines()[2:], strict=True):
        assert alike(*("|".join(np.delete(line.split("|"), [5, 7])) for line in lines))  # except p
    assert printed.startswith("chaser is independent") and "13.70 ? 1.84" in printed
    assert Image.open(tmp_path / "results/convergence.png").width > 800


def test_reproduce_can_train_first(cli, tmp_path):
    cli("reproduce", "--train", "--train-episodes", 1100, "--episodes", 2)
    teams = read_json(tmp_path / "results/results.json")["teams"]
    assert list(teams) == ["chaser", "spring", "maddpg", "random-network"]
    assert teams["maddpg"]["learning"][0][-1]["episodes"] == 1100


def test_evaluate_accepts_a_module_or_weights_and_can_train_a_prey(cli):
    Path("custom.py").write_text("def policy(observations):\n    return 9 * observations[..., 6:8]")
    small = "--episodes", 2, "--benefit-episodes", 20
    options = "--set", "n_predators=2", "--train-prey", 200, "--out", "out"
    printed = cli("evaluate", "custom:policy", *options, *small)
    assert "trained against custom:policy for 200 episodes" in printed
    assert "MADDPG is left out" in printed
    options = "--prey", "out/prey", "--json", "--metrics", "strength", "benefit"
    results = json.loads(cli("evaluate", "spring", *options, *small))
    assert results["setup"]["env"]["n_predators"] == 2
    assert list(results["teams"]) == ["spring", "chaser", "random-network"]
    spring = results["teams"]["spring"]
    assert spring["score"] is None and spring["strength"] and spring["benefit"]
    assert "Did you mean 'score'" in cli("evaluate", "spring", "--metrics", "scor", status=1)
    assert "no weights at" in cli("evaluate", "runs/nothing", status=1)
    assert "plays the prey side" in cli("evaluate", "evader", status=1)


def test_calibrate_measures_all_tables_or_a_subset_with_the_same_seeds(cli):
    assert "patrol" in cli("calibrate", "--episodes", 3, "--out", ".")
    tables = read_json("calibration.json")
    assert [cell["score"]["n"] for cell in tables["false_alarms"]["all"].values()] == [15, 15]
    assert [cell["detected"] for cell in tables["team_size"]["spring"].values()] == [1] * 7
    assert len(tables["one_agent"]) == 6 and tables["benefit"]["patrol"]["benefit"] == 0
    assert [row["spring"]["detected"] for row in tables["games"].values()].count(1) >= 5
    assert "smoothed maddpg (memory)" in tables["stand_ins"]
    cli("calibrate", "--episodes", 3, "--tables", "one_agent", "--out", "subset")
    subset = read_json("subset/calibration.json")
    assert subset["one_agent"] == tables["one_agent"] and "games" not in subset
    assert Path("calibration.png").exists() and not Path("subset/calibration.png").exists()
    assert "Did you mean 'games'" in cli("calibrate", "--tables", "game", status=1)


def test_watch_writes_a_gif(cli, tmp_path):
    cli("watch", "--team", "spring", "--gif", "chase.gif", "--steps", 10)
    assert Image.open(tmp_path / "chase.gif").n_frames == 11
