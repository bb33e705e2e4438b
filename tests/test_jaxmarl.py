"""The evaluation of JaxMARL's environments, in JaxMARL's own virtual environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.integration
@pytest.mark.parametrize(
    "arguments",
    [["tests/jaxmarl_families.py"], ["-m", "pytest", "--noconftest", "tests/jaxmarl_backend.py"]],
    ids=["families", "backend"],
)
def test_checks_pass_in_jaxmarl(root: Path, arguments: list[str]) -> None:
    environment = {"PYTHON": sys.executable} | os.environ
    subprocess.run([root / "environments/create.sh", "jaxmarl"], env=environment, check=True)
    command = [root / ".venvs/jaxmarl/bin/python", *arguments]
    process = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=1200)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-6000:]
    assert "passed" in process.stdout.splitlines()[-1]
