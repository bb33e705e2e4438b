import runpy
import sys

import pytest

HELPERS = """
from _pursuit.kernels import compile_inline
REWARD = 10
OFFSET = 0
@compile_inline
def double_value(x):
    return 2 * x
"""
GAME = """
import kernel_helpers
from _pursuit.kernels import compile_kernel
from kernel_helpers import REWARD, double_value
@compile_kernel
def compute_reward():
    return double_value(REWARD) + kernel_helpers.OFFSET
print(compute_reward(), sum(compute_reward.stats.cache_hits.values()))
"""


@pytest.fixture
def run_game(tmp_path, monkeypatch, capsys):
    """Run `GAME` with newly imported helpers, so that only the disk cache is shared."""
    (tmp_path / "game.py").write_text(GAME)
    (tmp_path / "kernel_helpers.py").write_text(HELPERS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run_script():
        try:
            runpy.run_path(str(tmp_path / "game.py"), run_name="__main__")
        finally:
            sys.modules.pop("kernel_helpers", None)
        return capsys.readouterr().out

    return run_script


@pytest.mark.parametrize(
    "edit, expected",
    [(("10", "11"), 22), (("2 * x", "3 * x"), 30), (("OFFSET = 0", "OFFSET = 1"), 21)],
)
def test_an_edit_in_another_file_invalidates_the_cache(run_game, tmp_path, edit, expected):
    assert [run_game(), run_game()] == ["20 0\n", "20 1\n"]
    (tmp_path / "kernel_helpers.py").write_text(HELPERS.replace(*edit))
    assert run_game() == f"{expected} 0\n"


@pytest.mark.slow
def test_another_process_reuses_the_cache(run_game, python):
    assert [run_game(), python("-B", "game.py")] == ["20 0\n", "20 1\n"]
