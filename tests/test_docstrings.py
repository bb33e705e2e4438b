import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("_pursuit", "agents", "collab_wrappers", "pursuit_env", "pursuit_lab")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>>" in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_doctests_pass(name):
    results = doctest.testmod(importlib.import_module(name))
    assert results.attempted and not results.failed
