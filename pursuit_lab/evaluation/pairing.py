"""Keep rollouts paired where an episode depends on the one before it, whatever the seed."""

import itertools
from collections import deque
from typing import Any

import numpy as np

from pursuit_lab.evaluation.rollout import RolloutRunner

_COMPARED_STEPS = 25


def configure_env_reuse(runner: RolloutRunner) -> None:
    """Give every episode a new environment, if that repeats a seeded one for longer than reuse does.

    Only a backend whose `renews_copies` is None has this choice to make.
    """
    env: Any = runner.env
    if getattr(env, "renews_copies", False) is not None:
        return
    env.renews_copies = False
    if (reuse_count := _count_repeated_steps(runner)) < _COMPARED_STEPS:
        env.renews_copies = True
        env.renews_copies = _count_repeated_steps(runner) > reuse_count


def _count_repeated_steps(runner: RolloutRunner) -> int:
    """Play one batch to its end and again, and return the index of the first step that differs."""
    episodes = range(runner.env.num_envs or 1)
    first = list(itertools.islice(timesteps := runner.iterate_steps(episodes), _COMPARED_STEPS))
    deque(timesteps, maxlen=0)
    second = list(itertools.islice(runner.iterate_steps(episodes), _COMPARED_STEPS))
    for index, (step, other) in enumerate(zip(first, second)):
        pairs = (step.observations, other.observations), (step.rewards, other.rewards)
        if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            return index
    return _COMPARED_STEPS
