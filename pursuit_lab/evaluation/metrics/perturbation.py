"""Find what teammates observe of an agent, by changing only that agent's random actions."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pursuit_lab.evaluation.backends.protocol import TimeStep
from pursuit_lab.evaluation.rollout import RolloutRunner

_EARLY_STEPS, _EARLY_EPISODES = 2, 200  # A force reaches a position in two steps.


def compare_perturbed_rollouts(
    runner: RolloutRunner, source: int, episodes: range, step_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Compare two rollouts of random actions that differ in those of the team's agent `source`.

    In both, teammates are shown the state channels that the source has in the first.

    Yields:
        For each step, the worlds in which no other body has moved differently so far; and which
        entries (n_worlds, n_team, width) differ, other than declared ones and action masks.
    """
    runner = runner.with_team("random").with_opponents("random")
    env: Any = runner.env
    perturbed: Any = copy.copy(runner.team)
    perturbed.perturbed_agent = env.spec.cast.team[source]
    step_count = min(env.spec.episode_steps or step_count, step_count)
    reference = list(runner.iterate_steps(episodes, step_count))
    first, second = (
        list(_iterate_pinned_steps(variant, episodes, source, reference))
        for variant in (runner, replace(runner, team=perturbed))
    )
    is_open = np.zeros(reference[0].observations.shape[1:], bool)
    for index, agent in enumerate(env.spec.cast.team):
        layout = env.agent_specs[agent].layout
        is_open[index, : layout.size] = ~layout.is_mask & (index != source)
        for entries in env.declared_entries.values():
            is_open[index, entries.get(agent, [])] = False
    is_same = np.ones(len(episodes), bool)
    for time, (step, other) in enumerate(zip(first, second)):
        is_close = np.isclose(step.states[:, :, 0], other.states[:, :, 0], 0, 1e-9, True).all(
            axis=2
        )
        is_same = is_same & np.delete(is_close, env.spec.team_indices[source], axis=1).all(axis=1)
        differs = ~np.isclose(step.observations, other.observations, 1e-4, 1e-4, True)
        if not time and not (is_same := is_same & ~differs.any(axis=(1, 2))).any():
            raise ValueError("a seed does not repeat a start")
        yield is_same, differs & is_open & (step.running & other.running)[:, None, None]


def _iterate_pinned_steps(
    runner: RolloutRunner, episodes: range, source: int, reference: list[TimeStep]
) -> Iterator[TimeStep]:
    env, team_size = runner.env, len(runner.env.spec.cast.team)
    for pinned, timestep in zip(reference, runner.iterate_steps(episodes, len(reference))):
        override = {}
        for channel in (channel for channel in env.channels if not channel.is_declared):
            override[channel] = np.full_like(pinned.channels[channel], np.nan)
            override[channel][:, source] = pinned.channels[channel][:, source]
        yield timestep._replace(observations=env.observe([override] * team_size))


def measure_dependence(runner: RolloutRunner) -> np.ndarray:
    """Return how often a teammate's first actions change each undeclared entry: (n_team, width)."""
    size, team_size = runner.env.num_envs or 1, len(runner.env.spec.cast.team)
    batches = [range(first, first + size) for first in range(0, _EARLY_EPISODES, size)]
    rates: Any = 0
    for source in range(team_size):
        counts: Any = 0
        for episodes in batches:
            steps = compare_perturbed_rollouts(runner, source, episodes, _EARLY_STEPS)
            changes = (differs & is_same[:, None, None] for is_same, differs in steps)
            counts += np.any(list(itertools.islice(changes, _EARLY_STEPS + 1)), axis=0).sum(axis=0)
        rates = np.maximum(rates, counts / (size * len(batches)))
    return rates
