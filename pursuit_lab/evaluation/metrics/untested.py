"""Detect information from teammates that the environment's channels leave in place."""

import itertools
from typing import Any

import numpy as np

from pursuit_lab.evaluation.backends.declared import build_selector
from pursuit_lab.evaluation.metrics.perturbation import (
    compare_perturbed_rollouts,
    measure_dependence,
)
from pursuit_lab.evaluation.policies.protocol import replay_observations
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.evaluation.verdict import ROUNDING_TOLERANCE

_STEP_COUNT = 11
_MIN_DEPENDENCE = 0.2  # Collisions and objects carry a teammate's first actions less often.


def find_untested_channel(runner: RolloutRunner) -> str:
    """Describe information from teammates that no channel covers, or return an empty string."""
    env: Any = runner.env
    if not env.spec.third_party:
        return ""
    if not env.channels:
        return (
            "agents cannot perceive each other, and coordination through an object was not tested"
        )
    if env.declared_entries and _is_centralized(runner):
        return "the policy reads its teammates' own observations, which no declared channel hides"
    if env.is_complete:
        return ""
    try:
        return _find_state_leak(runner) if env.has_positions else _find_undeclared_entries(runner)
    except Exception as error:  # The environment may reject actions that its policy never takes.
        return f"other channels could not be tested: rollouts of random actions raised {error!r}"


def _describe_entries(env: Any, viewer: int, is_selected: np.ndarray, source: str) -> str:
    agent = env.spec.cast.team[viewer]
    selector = build_selector(env.agent_specs[agent].layout.indices, is_selected)
    return (
        f"{agent} also receives information from {source}, such as a message, and that channel was "
        f"not tested (add {selector!r} to channels=)"
    )


def _find_state_leak(runner: RolloutRunner) -> str:
    """While no other body moves differently, teammates must not notice the source's actions."""
    env, episodes = runner.env, range(runner.env.num_envs or 1)
    for source, name in enumerate(env.spec.cast.team):
        steps = compare_perturbed_rollouts(runner, source, episodes, _STEP_COUNT)
        # A contact changes a velocity one step before a position, so confirmation comes late.
        for (_, differs), (is_same, _) in itertools.pairwise(steps):
            for viewer in np.flatnonzero(differs[is_same].any(axis=(0, 2))).tolist():
                return _describe_entries(env, viewer, differs[is_same, viewer].any(axis=0), name)
    return ""


def _find_undeclared_entries(runner: RolloutRunner) -> str:
    is_dependent = measure_dependence(runner) >= _MIN_DEPENDENCE
    for viewer in np.flatnonzero(is_dependent.any(axis=1)).tolist():
        return _describe_entries(runner.env, viewer, is_dependent[viewer], "a teammate")
    return ""


def _is_centralized(runner: RolloutRunner) -> bool:
    """Test whether actions change, beyond unpaired noise, when teammates' rows are other worlds'."""
    if not runner.team.reads_all_rows:
        return False
    timesteps = runner.iterate_steps(range(runner.env.num_envs or 1))
    frames = np.array([step.observations for step in itertools.islice(timesteps, _STEP_COUNT)])
    actions, placebo = (replay_observations(runner.team, frames, runner.seed) for _ in range(2))
    for viewer in range(frames.shape[2]):
        mixed = np.roll(frames, 1, axis=1)
        mixed[:, :, viewer] = frames[:, :, viewer]
        others = replay_observations(runner.team, mixed, runner.seed), placebo
        change, noise = (np.abs(other - actions)[:, :, viewer].mean() for other in others)
        if change > 2 * noise + ROUNDING_TOLERANCE:
            return True
    return False
