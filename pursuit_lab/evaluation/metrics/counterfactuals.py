"""Choose how to make counterfactual teammates in the environment at hand.

Every counterfactual defines a teammate-blind variant of the team, so each loss is an upper bound on
what the information is worth, and confusion only raises it. Hence the smaller loss is the better one.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from pursuit_lab.evaluation.backends.protocol import Channel, ForkableEnv
from pursuit_lab.evaluation.interventions.base import Intervention
from pursuit_lab.evaluation.interventions.donors import Context, DonorLibrary
from pursuit_lab.evaluation.interventions.pauses import PausedEnv, is_predictable
from pursuit_lab.evaluation.interventions.recorded_teammates import (
    RecordedTeammates,
    select_sources,
)
from pursuit_lab.evaluation.interventions.simulated_teammates import (
    SimulatedTeammates,
    find_matched_starts,
)
from pursuit_lab.evaluation.recorder import RecordedSteps
from pursuit_lab.evaluation.rollout import RolloutBatch, RolloutRunner
from pursuit_lab.evaluation.verdict import ROUNDING_TOLERANCE

_SELECTION_SHARE = 0.2  # further episodes on which the kind of draw is chosen
_PROBED_STEPS = 100  # in which the entries that a channel reaches are found


def collect_reference(runner: RolloutRunner, episode_count: int) -> RolloutBatch:
    """Record real episodes, with the views and the noise of the team's counterfactual run."""
    views = Intervention(range(len(runner.env.spec.cast.team)))
    return runner.collect_rollouts(
        episode_count, None, views, record_states=True, record_steps=True
    )


class SimulatedCounterfactuals:
    """Teammates that act in a second simulation.

    Attributes:
        runner, reference: The runner and the real episodes that counterfactual ones are paired with.
        method: A description for the result.
    """

    method = "simulated teammates"

    def __init__(self, runner: RolloutRunner, reference: RolloutBatch) -> None:
        self.runner, self.reference = runner, reference
        states = np.stack(reference.states, axis=1)
        self._starts = find_matched_starts(cast(ForkableEnv, runner.env), states)

    def hide(self, is_hidden: np.ndarray, channels: Sequence[Channel]) -> Intervention:
        """Return the intervention that hides `channels` where `is_hidden[viewer, source]`."""
        return SimulatedTeammates(self._starts, is_hidden)


class RecordedCounterfactuals:
    """Channels from other episodes. It has the attributes of `SimulatedCounterfactuals`."""

    def __init__(self, runner: RolloutRunner, reference: RolloutBatch) -> None:
        channels, count = runner.env.channels, len(reference.returns)
        has_pauses = bool(channels) and is_predictable(_get_steps(reference), channels)
        if has_pauses:
            episode_steps = np.mean([len(states) - 1 for states in reference.states])
            runner = replace(runner, env=cast(Any, PausedEnv(runner.env, float(episode_steps))))
            reference = collect_reference(runner, count)
        self.runner, self.reference = runner, reference
        bounds = reference.get_bounds(runner.env.spec.team_indices)
        self._library = DonorLibrary(_get_steps(reference), bounds)
        self._contexts: dict[Any, Context] = {}
        self._follows_paths = not channels or self._should_follow_paths(count)
        self.method = "paths of other episodes" if self._follows_paths else "draws at every step"
        self.method += ", with random pauses" * has_pauses

    def _should_follow_paths(self, first_episode: int) -> bool:
        """Compare both kinds of draw on episodes that the estimate does not use.

        Information is never worth less than 0, so paths that lose nothing cannot be improved on.
        """
        env, count = self.runner.env, max(int(_SELECTION_SHARE * first_episode), 2)
        team_size = len(env.spec.cast.team)

        def measure_return(intervention: Intervention) -> float:
            batches = self.runner.iterate_batches(
                count, None, intervention, first_episode=first_episode
            )
            return float(np.mean([batch.returns for batch in batches]))

        def measure_blind_return(follows_paths: bool) -> float:
            self._follows_paths = follows_paths
            return measure_return(self.hide(~np.eye(team_size, dtype=bool), env.channels))

        path_return = measure_blind_return(True) + ROUNDING_TOLERANCE * self.reference.returns.std()
        real_return = measure_return(Intervention(range(team_size)))
        return bool(path_return >= real_return or path_return >= measure_blind_return(False))

    def hide(self, is_hidden: np.ndarray, channels: Sequence[Channel]) -> Intervention:
        """Return the intervention that hides `channels` where `is_hidden[viewer, source]`."""
        viewers = np.flatnonzero(is_hidden.any(axis=1)).tolist() if channels else []
        keys = {
            viewer: (viewer, tuple(channels), is_hidden[viewer].tobytes()) for viewer in viewers
        }
        if not all(key in self._contexts for key in keys.values()):
            entries = self._find_hidden_entries(is_hidden, channels)
            for viewer, key in keys.items():
                self._contexts[key] = self._library.build_context(viewer, entries[viewer])
        contexts = {viewer: self._contexts[key] for viewer, key in keys.items()}
        return RecordedTeammates(
            self._library, is_hidden, channels, contexts, self._follows_paths, self.runner.seed
        )

    def _find_hidden_entries(
        self, is_hidden: np.ndarray, channels: Sequence[Channel]
    ) -> np.ndarray:
        """Return which entries (n_team, width) change when random donors replace `channels`."""
        env, library = self.runner.env, self._library
        rng = np.random.default_rng(self.runner.seed)
        is_changed = np.zeros(library.steps.observations.shape[1:], bool)
        timesteps = self.runner.iterate_steps(range(env.num_envs or 1))
        for timestep in itertools.islice(timesteps, _PROBED_STEPS):
            donors = rng.integers(len(library.steps.times), size=len(timestep.running))
            values = library.get_values(donors, channels)
            overrides = [
                select_sources(values, j, row) if row.any() else None
                for j, row in enumerate(is_hidden)
            ]
            is_changed |= (env.observe(overrides) != timestep.observations).any(axis=0)
        return is_changed


def _get_steps(reference: RolloutBatch) -> RecordedSteps:
    return cast(RecordedSteps, reference.steps)


def create_counterfactuals(
    runner: RolloutRunner, reference: RolloutBatch
) -> SimulatedCounterfactuals | RecordedCounterfactuals:
    """Return the environment's best counterfactuals, for a `reference` from `collect_reference`."""
    is_forkable = isinstance(runner.env, ForkableEnv)
    return (SimulatedCounterfactuals if is_forkable else RecordedCounterfactuals)(runner, reference)
