import importlib
import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["OMP_NUM_THREADS"] = "1"  # Tests run side by side, and idle threads would spin.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared_data(root):
    directory = root.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the outside data is not beside this checkout")
    return directory


@pytest.fixture
def python(tmp_path):
    """Run Python in a new process, in a temporary directory, and return what it printed."""

    def run_python(*arguments, status=0, **env):
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process.stderr if status else process.stdout

    return run_python


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command in a temporary directory; returns stdout, or stderr if it is meant to fail."""
    from pursuit_lab.cli.arguments import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run_command(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, out + err
        return out + err if status else out

    return run_command


@pytest.fixture(scope="session")
def episode():
    """Play one episode on a parallel environment, and return the last infos."""
    import agents

    def play_episode(env, team="spring", seed=0, **reset):
        sides = [agents.make(name, env, seed=0) for name in (team, "evader")]
        observations, infos = env.reset(seed=seed, **reset)
        while env.agents:
            observations, *_, infos = env.step(
                sides[0].act(observations) | sides[1].act(observations)
            )
        return infos

    return play_episode


@pytest.fixture(scope="session")
def tag(root):
    """The scripted `simple_tag` teams of `benchmarks/third_party.py`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root / "benchmarks")
        return importlib.import_module("third_party")


@pytest.fixture(scope="session")
def drone_example(root):
    """A simulator that needs the user's three functions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root / "examples")
        return importlib.import_module("own_simulator")


@pytest.fixture(scope="session")
def alike():
    """Assert that printed output matches documented output, up to differences between CPUs.

    The text must be equal, apart from whitespace and table rules. Rounding errors grow over an
    episode, so each documented number has a tolerance, plus one unit of its last digit:

    - An integer or a zero must be equal, and any other plain number within 10%.
    - In `mean ± interval`, the mean must lie in the interval, and the intervals must agree within
      a factor of 1.5. `interval_scale` multiplies both, for output that depends on a training run.
    """
    number = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"
    figure = re.compile(rf"({number})(?: [±?] ({number}))?")  # An ASCII terminal prints ± as ?.

    def parse_number(text):
        """Return the value, and one unit of its last digit (0 for an integer or a zero)."""
        value = Decimal(text.replace(",", ""))
        exponent = value.as_tuple().exponent
        return float(value), 1.001 * 10.0**exponent if value and exponent else 0

    def is_figure_close(actual, expected, interval_scale):
        (actual_mean, _), (mean, unit) = parse_number(actual[0]), parse_number(expected[0])
        if not (actual[1] and expected[1]):
            tolerance = unit and unit + 0.1 * abs(mean)
            return actual[1] == expected[1] and abs(actual_mean - mean) <= tolerance
        (actual_interval, _), (interval, slack) = parse_number(actual[1]), parse_number(expected[1])
        ratio = 1.5 * interval_scale
        return (
            abs(actual_mean - mean) <= interval_scale * interval + unit
            and interval / ratio - slack <= actual_interval <= interval * ratio + slack
        )

    def assert_output_matches(printed, documented, interval_scale=1):
        texts = [re.sub(r"\s|-{2,}", "", figure.sub("#", text)) for text in (printed, documented)]
        assert texts[0] == texts[1], printed
        for actual, expected in zip(figure.findall(printed), figure.findall(documented)):
            assert is_figure_close(actual, expected, interval_scale), (actual, expected, printed)
        return True

    return assert_output_matches
