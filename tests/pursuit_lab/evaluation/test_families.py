"""The scripted teams of `examples/teams` get their verdicts, in each library but JaxMARL."""

import functools
import importlib

import pytest

from pursuit_lab import evaluate
from pursuit_lab.evaluation.pipeline import MeasurementConfig

pytestmark = pytest.mark.slow
OPTIONS = {"metrics": ["strength", "benefit"], "baselines": False, "seed": 1000}
PAIR_COUNTS = {"vmas_spread": 100, "foraging": 40, "warehouse": 40, "sisl_pursuit": 40}


@pytest.fixture
def import_teams(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "examples")
    return lambda name: importlib.import_module(f"teams.{name}")


@pytest.fixture
def skip_details(monkeypatch):
    """The rollouts for each channel, agent and pair would take most of the time."""
    config_class = functools.partial(MeasurementConfig, details=False)
    monkeypatch.setitem(evaluate.__globals__, "MeasurementConfig", config_class)


def test_only_the_listener_benefits_from_its_teammate(import_teams):
    teams = import_teams("mpe2_speaker_listener")
    evaluation = evaluate(teams.COORDINATED, **teams.TASK.arguments, **OPTIONS)
    assert evaluation.verdict == "collaborative"
    assert list(evaluation.channel_benefits) == ["message"]
    assert list(evaluation.setup["env"]["team"]) == ["speaker_0", "listener_0"]
    (_, speaker_to_listener), (listener_to_speaker, _) = evaluation.measurement.benefits.pairs
    assert speaker_to_listener.mean > 5 and speaker_to_listener.p_value < 0.01
    assert listener_to_speaker.mean == 0


@pytest.mark.usefixtures("skip_details")
@pytest.mark.parametrize("name", PAIR_COUNTS)
def test_a_team_that_needs_its_teammates_is_collaborative(name, import_teams):
    teams = import_teams(name)
    task = teams.TASK._replace(pair_count=PAIR_COUNTS[name])
    assert evaluate(teams.COORDINATED, **task.arguments, **OPTIONS).verdict == "collaborative"


@pytest.mark.usefixtures("skip_details")
@pytest.mark.parametrize("name", ["mpe2_speaker_listener", *PAIR_COUNTS])
def test_a_blind_team_is_independent_with_a_benefit_of_exactly_zero(name, import_teams):
    teams = import_teams(name)
    task = teams.TASK._replace(pair_count=20, max_cycles=12)
    evaluation = evaluate(teams.BLIND, **task.arguments, **OPTIONS)
    assert evaluation.verdict == "independent", evaluation.reason
    assert evaluation.measurement.benefits.return_sd > 0, (
        "a constant return would give any team a benefit of 0"
    )
    assert evaluation.benefit.mean == 0
