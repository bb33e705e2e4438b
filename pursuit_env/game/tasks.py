"""The named tasks. They are frozen so that results stay comparable: new rules need a new name."""

from collections.abc import Mapping
from typing import Any

from _pursuit.checks import check_choice
from pursuit_env.game.rules import Rules

TASKS = {
    "tag": Rules(),
    "fog": Rules(sight_radius=0.8, prey_speed=1.25),
    "pincer": Rules(catchers=2, catch_radius=0.25, on_capture="respawn", prey_speed=1.25),
}


def expand_task(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with `task` replaced by all its rules. The other options take precedence."""
    overrides = dict(options)
    if (task := overrides.pop("task", None)) is None:
        return overrides
    check_choice("task", task, TASKS)
    return TASKS[task].rules() | overrides


def find_nearest_task(rules: Rules) -> str:
    """Return the name of the task that differs from `rules` in the fewest fields."""
    return min(TASKS, key=lambda task: len(rules.rules().items() - TASKS[task].rules().items()))
