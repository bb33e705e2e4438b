"""The loaded policies of each training library, in that library's own virtual environment."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
VENVS = {"benchmarl": "benchmarl", "torchrl": "torchrl", "rllib": "rllib", "flax": "jaxmarl"}


@pytest.mark.integration
@pytest.mark.parametrize(("library", "venv"), VENVS.items())
def test_loaded_policies_act_as_in_their_library(library: str, venv: str, tmp_path: Path) -> None:
    environment = {"PYTHON": sys.executable} | os.environ
    subprocess.run([ROOT / "environments/create.sh", venv], env=environment, check=True)
    isolation = [ROOT / "tests/loopback_only.sh"] if library == "rllib" else []
    script = ROOT / f"tests/policy_libraries/check_{library}.py"
    process = subprocess.run(
        [*isolation, ROOT / ".venvs" / venv / "bin/python", script],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert process.returncode == 0, process.stdout[-2000:] + process.stderr[-6000:]
    assert "passed" in process.stdout.splitlines()


@pytest.mark.parametrize("heading", ["BenchMARL", "flax"])
def test_documented_snippet_has_at_most_ten_lines(heading: str) -> None:
    section = (ROOT / "docs/policies.md").read_text().split(f"### {heading}\n")[1]
    assert len(re.findall(r"```py\n(.*?)```", section, re.DOTALL)[0].splitlines()) <= 10
