"""Pause agents at random, where teammates would otherwise do the same in every episode.

Such teammates carry no information: another episode's are the real ones, and a clock would do as
well. Pauses in both rollouts of a pair make them worth observing.
"""

from typing import Any

import numpy as np

from _pursuit.streams import derive_seed
from pursuit_lab.evaluation.backends.protocol import TimeStep
from pursuit_lab.evaluation.recorder import RecordedSteps

_MIN_VARIANCE_SHARE = 0.02  # of a channel's variance, that the time must leave unexplained
_PAUSE_COUNT = 2  # per agent and episode
_MAX_PAUSE_SHARE = 0.25  # of the mean episode length


def is_predictable(steps: RecordedSteps, channels: Any) -> bool:
    """Return whether the time determines all `channels` in `steps`."""
    import scipy.sparse

    counts = np.bincount(steps.times)
    averaging = scipy.sparse.csr_array(
        (1 / counts[steps.times], (steps.times, np.arange(len(steps.times))))
    )
    for channel in channels:
        values = np.nan_to_num(steps.channels[channel].reshape(len(steps.times), -1))
        residuals = values - (averaging @ values)[steps.times]
        if residuals.var(axis=0).sum() > _MIN_VARIANCE_SHARE * values.var(axis=0).sum() + 1e-12:
            return False
    return True


class PausedEnv:
    """The third-party backend `env`, whose episodes last about `episode_steps`."""

    def __init__(self, env: Any, episode_steps: float) -> None:
        self._env, self._episode_steps = env, episode_steps
        self._random_policy = env.adapt_policy("random", True, 0)
        spaces = [env.agent_specs[agent].action_space for agent in env.spec.cast.team]
        self._idle_actions = [_get_idle_action(space, env.idle_action) for space in spaces]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, seed: int, episodes: range) -> TimeStep:
        rng = np.random.default_rng(pause_seed := derive_seed(seed, episodes.start, 2))
        shape = _PAUSE_COUNT, len(episodes), len(self._idle_actions)
        longest = max(_MAX_PAUSE_SHARE * self._episode_steps, 1)
        self._starts = rng.uniform(-longest / 2, self._episode_steps - longest, shape)
        self._stops, self._time = self._starts + rng.uniform(0, longest, shape), 0
        self._random_state = self._random_policy.init_state(len(episodes), pause_seed)
        self._timestep = self._env.reset(seed, episodes)
        return self._timestep

    def step(self, actions: np.ndarray, opponent_actions: np.ndarray) -> TimeStep:
        idle = self._random_policy.compute_actions(self._timestep.observations, self._random_state)[
            0
        ]
        for index, action in enumerate(self._idle_actions):
            if action is not None:
                idle[:, index, : action.size] = action
        is_paused = ((self._starts <= self._time) & (self._time < self._stops)).any(axis=0)
        self._time += 1
        self._timestep = self._env.step(
            np.where(is_paused[..., None], idle, actions), opponent_actions
        )
        return self._timestep


def _get_idle_action(space: Any, choice: int | None) -> np.ndarray | None:
    """Return the flat action that does nothing. Without one, a paused agent acts at random."""
    if hasattr(space, "low"):
        return np.clip(0, space.low, space.high).ravel()
    return None if choice is None else np.full(space.shape, choice).ravel()
