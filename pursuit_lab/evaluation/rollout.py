"""The one rollout loop. An episode's start and noise depend only on the seed and its batch."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from _pursuit.random_state import seed_global_sources
from _pursuit.streams import derive_seed
from pursuit_env.game.config import Config
from pursuit_lab.evaluation.backends.protocol import TimeStep, VectorMultiAgentEnv
from pursuit_lab.evaluation.backends.pursuit import PursuitBackend
from pursuit_lab.evaluation.interventions.base import Intervention
from pursuit_lab.evaluation.policies.protocol import BatchPolicy
from pursuit_lab.evaluation.recorder import RecordedSteps, StepRecorder

_MAX_STEPS = 10_000  # of an episode that the user has not limited


class RolloutBatch(NamedTuple):
    """The results of some episodes, in order."""

    returns: np.ndarray  # the team's mean
    captures: np.ndarray  # empty if the environment does not count them
    states: list[np.ndarray]  # if recorded: per episode, (n_steps + 1, n_bodies, 2, n_axes)
    steps: RecordedSteps | None = None  # if recorded

    def get_bounds(self, bodies: Sequence[int]) -> np.ndarray:
        """Return the lowest and highest position of `bodies`, shape (2, n_axes)."""
        positions = np.concatenate([states[:, bodies, 0] for states in self.states])
        return np.array([extreme.reduce(positions, axis=(0, 1)) for extreme in (np.fmin, np.fmax)])


@dataclass(frozen=True)
class RolloutRunner:
    """A team and its opponents in one environment.

    Attributes:
        on_progress: Called at each step with the number of running worlds.
    """

    env: VectorMultiAgentEnv
    team: BatchPolicy
    opponents: BatchPolicy
    seed: int
    on_progress: Callable[[int], Any] = lambda count: None

    @classmethod
    def from_players(cls, env: VectorMultiAgentEnv, team: Any, opponents: Any, seed: int) -> Self:
        """Adapt what a user gave for each side."""
        policies = env.adapt_policy(team, True, seed), env.adapt_policy(opponents, False, seed)
        return cls(env, *policies, seed)

    @classmethod
    def from_config(
        cls, config: Config, team: Any, prey: Any = "evader", seed: int = 0, any_rules: bool = False
    ) -> Self:
        """Play our own game."""
        return cls.from_players(PursuitBackend(config, any_rules), team, prey, seed)

    @property
    def config(self) -> Config:
        """The options of our own game, for a runner from `from_config`."""
        return cast(PursuitBackend, self.env).config

    def with_team(self, team: Any) -> Self:
        """Return a runner for another team, on the same starts."""
        return replace(self, team=self.env.adapt_policy(team, True, self.seed))

    def with_opponents(self, opponents: Any) -> Self:
        """Return a runner for other opponents, on the same starts."""
        return replace(self, opponents=self.env.adapt_policy(opponents, False, self.seed))

    def iterate_steps(
        self,
        episodes: range,
        max_steps: int | None = None,
        intervention: Intervention | None = None,
        recorder: StepRecorder | None = None,
    ) -> Iterator[TimeStep]:
        """Play one batch, and yield the worlds after the reset and after each step.

        Args:
            episodes: One episode index per world.
            max_steps: The step limit; by default the environment's `episode_steps`.
        """
        env, num_envs, team_size = self.env, len(episodes), len(self.env.spec.cast.team)
        intervention = intervention or Intervention([0] * team_size)
        view_count = intervention.view_count if self.team.reads_all_rows else 1
        own_rows = intervention.view_indices, slice(None), np.arange(team_size)
        max_steps = max_steps or env.spec.episode_steps
        seed = derive_seed(self.seed, episodes.start) if episodes.start else self.seed

        def select_own_rows(rows: np.ndarray) -> np.ndarray:
            views = rows.reshape(view_count, num_envs, team_size, -1)
            return views[own_rows].swapaxes(0, 1) if view_count > 1 else rows

        with seed_global_sources(seed):
            team_state = self.team.init_state(view_count * num_envs, seed)
            opponent_state = self.opponents.init_state(num_envs, seed)
            timestep = env.reset(self.seed, episodes)
            intervention.reset(env, episodes)
            yield timestep
            for time in range(max_steps or _MAX_STEPS):
                if not (running_count := np.count_nonzero(timestep.running)):
                    return
                observations = self._observe_views(intervention, timestep)
                if recorder:
                    recorder.add(episodes, time, timestep, select_own_rows(observations))
                actions, team_state = self.team.compute_actions(observations, team_state)
                opponent_actions, opponent_state = self.opponents.compute_actions(
                    timestep.opponent_observations, opponent_state
                )
                timestep = env.step(select_own_rows(actions), opponent_actions)
                view_actions = actions.reshape(view_count, num_envs, team_size, -1)
                intervention.on_step(view_actions, opponent_actions)
                self.on_progress(int(running_count))
                yield timestep
        if not max_steps and timestep.running.any():
            raise ValueError(
                f"An episode has not ended after {_MAX_STEPS:,} steps. Pass max_cycles=."
            )

    def _observe_views(self, intervention: Intervention, timestep: TimeStep) -> np.ndarray:
        overrides, view_indices = intervention.get_overrides(timestep), intervention.view_indices
        if not self.team.reads_all_rows:  # One view suffices, with each agent's own row in it.
            return self.env.observe([overrides[view] for view in view_indices])
        team_size = len(view_indices)
        return np.concatenate(
            [self.env.observe([o] * team_size, i) for i, o in enumerate(overrides)]
        )

    def iterate_batches(
        self,
        episode_count: int | None,
        max_steps: int | None = None,
        intervention: Intervention | None = None,
        record_states: bool = False,
        recorder: StepRecorder | None = None,
        first_episode: int = 0,
    ) -> Iterator[RolloutBatch]:
        """Play batch after batch until `episode_count` is reached.

        An environment of fixed size plays whole batches, and without end if the count is None.
        """
        limits = [policy.max_batch_size for policy in (self.team, self.opponents)]
        limit, view_count = max(limits, key=bool), intervention.view_count if intervention else 1
        size = limit // view_count if limit else intervention and intervention.batch_size
        size = self.env.num_envs or size or episode_count or 1
        end = first_episode + episode_count if episode_count else sys.maxsize
        for first in range(first_episode, end, size):
            stop = first + size if self.env.num_envs else min(first + size, end)
            returns, lengths, states = np.zeros(stop - first), np.ones(stop - first, int), []
            for timestep in self.iterate_steps(
                range(first, stop), max_steps, intervention, recorder
            ):
                returns += timestep.rewards
                if record_states:
                    lengths += timestep.running
                    states.append(timestep.states)
            paths = [path[:n] for path, n in zip(np.stack(states, 1), lengths)] if states else []
            captures = np.empty(0) if timestep.captures is None else timestep.captures
            yield RolloutBatch(returns, captures, paths)

    def collect_rollouts(
        self,
        episode_count: int,
        max_steps: int | None = None,
        intervention: Intervention | None = None,
        record_states: bool = False,
        record_steps: bool = False,
    ) -> RolloutBatch:
        """Run `episode_count` episodes, starting at index 0."""
        recorder = StepRecorder(episode_count) if record_steps else None
        batches = self.iterate_batches(
            episode_count, max_steps, intervention, record_states, recorder
        )
        *arrays, states, _ = zip(*batches)
        returns, captures = (np.concatenate(parts)[:episode_count] for parts in arrays)
        paths = list(itertools.chain(*states))[:episode_count]
        return RolloutBatch(returns, captures, paths, recorder.build() if recorder else None)
