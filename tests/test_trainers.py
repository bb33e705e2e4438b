"""Each example in `examples/trainers` trains with its library and receives the score."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
ENVIRONMENTS = ROOT / "environments"
LOOPBACK_ONLY = ROOT / "tests" / "loopback_only.sh"
LIBRARIES = ["torchrl", "benchmarl", "rllib", "agilerl", "tianshou"]  # one venv each
MINIMUM_VERSIONS = {"pettingzoo": "1.26.1", "gymnasium": "1.2.2", "pymunk": "7.3.1"}


def run_command(*command: Any, timeout: float = 600, **options: Any) -> str:
    """Return the stdout of a command, which must succeed."""
    process = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert process.returncode == 0, (
        f"{command} failed:\n{process.stdout[-2000:]}\n{process.stderr[-6000:]}"
    )
    return process.stdout


def read_pins(*files: Path) -> dict[str, str]:
    """Return the versions that the requirement `files` pin with `==`."""
    text = "\n".join(file.read_text() for file in files)
    return dict(re.findall(r"^([\w-]+)(?:\[.*\])?==(\S+)", text, re.MULTILINE))


def check_example(name: str, interpreter: list[Any], directory: Path) -> None:
    """Run an example, and compare the printed scores with those that its environments computed."""
    home, cwd, log_path = directory / "home", directory / "cwd", directory / "events.jsonl"
    home.mkdir()
    cwd.mkdir()
    environment = {"HOME": str(home), "OMP_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0"}
    example = ROOT / "examples" / "trainers" / f"{name}_example.py"
    watcher = ROOT / "tests" / "watch_example.py"
    output = run_command(
        *interpreter, watcher, example, log_path, cwd=cwd, env=os.environ | environment
    )

    events = [json.loads(line) for line in log_path.read_text().splitlines()]
    results = [event for event in events if event["kind"] == "result"]
    assert len(results) >= 2, "detecting a stale or delayed value needs two results"
    assert all(result["valid"] == 1 for result in results)
    expected = np.array(sorted((result["score"], result["p_value"]) for result in results))
    assert np.abs(expected[:, 0]).min() > 1e-5, "a score of 0 could be a library's padding"
    assert np.diff(expected[:, 0]).min() > 1e-5, "episodes repeat"

    matches = re.findall(r"collaboration score (\S+), p = (\S+)", output)
    actual = np.array(sorted((float(score), float(p_value)) for score, p_value in matches))
    assert actual.shape == expected.shape, output
    np.testing.assert_allclose(actual[:, 0], expected[:, 0], rtol=0, atol=1e-6)  # as printed
    np.testing.assert_allclose(actual[:, 1], expected[:, 1], rtol=0, atol=1e-3)

    gradients = np.array([event["gradient"] for event in events if event["kind"] == "update"])
    assert np.isfinite(gradients).all()
    assert np.count_nonzero(gradients) >= 10, "the example did not train"
    assert not list(cwd.iterdir()), "the example left files in the working directory"


@pytest.mark.slow
def test_supersuit_example_receives_score(tmp_path: Path) -> None:
    check_example("supersuit_sb3", [sys.executable], tmp_path)


@pytest.mark.integration
@pytest.mark.parametrize("name", LIBRARIES)
def test_trainer_example_receives_score(name: str, tmp_path: Path) -> None:
    run_command(
        ENVIRONMENTS / "create.sh", name, timeout=1800, env={"PYTHON": sys.executable} | os.environ
    )
    python = ROOT / ".venvs" / name / "bin" / "python"
    packages = json.loads(run_command(python, "-m", "pip", "list", "--format=json"))
    installed = {package["name"].lower(): package["version"].split("+")[0] for package in packages}
    expected = read_pins(*ENVIRONMENTS.glob(f"{name}.*txt"))
    assert {package: installed.get(package) for package in expected} == expected
    assert not list(python.parents[1].glob("lib/*/site-packages/torch")), "a second copy of torch"
    check_example(name, [LOOPBACK_ONLY, python] if name == "rllib" else [python], tmp_path)
    if name == "benchmarl":
        (tmp_path / "vmas").mkdir()
        check_example("benchmarl_vmas", [python], tmp_path / "vmas")
    if name == "torchrl":
        assert run_command(python, ROOT / "tests/torchrl_vmas.py").endswith("passed\n")


@pytest.mark.parametrize(("package", "version"), MINIMUM_VERSIONS.items())
def test_minimum_version_is_pinned_by_an_environment(package: str, version: str) -> None:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert f"{package}>={version}" in [dependency.split(",")[0] for dependency in dependencies]
    assert version in [read_pins(ENVIRONMENTS / f"{name}.txt").get(package) for name in LIBRARIES]


@pytest.mark.parametrize("arguments", [[], ["torchr"], ["./torch"], ["benchmarl.no-deps"]])
def test_create_lists_valid_names_on_invalid_name(arguments: list[str]) -> None:
    process = subprocess.run(
        [ENVIRONMENTS / "create.sh", *arguments], capture_output=True, text=True
    )
    assert process.returncode == 2
    assert set(LIBRARIES) <= set(process.stderr.split())


@pytest.mark.integration
def test_create_rebuilds_only_after_input_change(tmp_path: Path) -> None:
    (tmp_path / "environments").mkdir()
    script_path = shutil.copy(ENVIRONMENTS / "create.sh", tmp_path / "environments")
    requirements = tmp_path / "environments" / "peer-empty.txt"  # a peer needs no project
    marker = tmp_path / ".venvs" / "peer-empty" / "marker"
    requirements.write_text("pip\n")
    run_command(script_path, "peer-empty")
    marker.touch()
    run_command(script_path, "peer-empty")
    assert marker.exists()
    requirements.write_text("pip>=20\n")
    run_command(script_path, "peer-empty")
    assert not marker.exists()


@pytest.mark.integration
def test_loopback_only_enables_only_the_loopback_interface() -> None:
    script = """
import socket
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
"""
    run_command(LOOPBACK_ONLY, sys.executable, "-c", script)
    addresses = json.loads(
        run_command(LOOPBACK_ONLY, shutil.which("ip") or "/sbin/ip", "-json", "address")
    )
    assert [link["ifname"] for link in addresses if "UP" in link["flags"]] == ["lo"]
    assert subprocess.run([LOOPBACK_ONLY, "sh", "-c", "exit 7"]).returncode == 7
