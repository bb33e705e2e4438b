"""The strength: how far actions move when one teammate is swapped for itself at another moment.

A teammate is swapped in half of the episodes at a time. The other half is the placebo: it meets the
same disturbance of shared noise and batch statistics, while its own teammates are real.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from collab_wrappers import Estimate
from pursuit_lab.evaluation.backends.protocol import Channel, ChannelValues
from pursuit_lab.evaluation.policies.protocol import replay_observations
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.evaluation.verdict import RESPONSE_LEVEL, ROUNDING_TOLERANCE

_EPISODES, _MAX_STEPS, _MOMENTS_PER_EPISODE = 20, 250, 50
_HISTORY_STEPS = 10  # up to each moment, for a policy with memory
_SOURCES_PER_ROLLOUT = 4  # bounds the memory of recorded observations
_MIN_CHANGED_EPISODES = 2  # Rounding can flip one discrete action.


def measure_strength(runner: RolloutRunner, channels: Sequence[Channel]) -> tuple[Estimate, bool]:
    """Return the strength of `channels`, and whether it is beyond rounding error and the placebo."""
    spec, size = runner.env.spec, runner.env.num_envs or _EPISODES
    limit = None if spec.long_episode_steps else spec.episode_steps
    max_steps = min(limit or _MAX_STEPS, _MAX_STEPS)
    batches = [range(first, first + size) for first in range(0, _EPISODES, size)]
    changes, placebo = np.hstack(
        [_compute_changes(runner, channels, b, max_steps) for b in batches]
    )
    strength = Estimate.of(changes - placebo)
    if placebo.any():
        return strength, strength.mean > 0 and strength.p_value / 2 <= RESPONSE_LEVEL
    return strength, bool(np.count_nonzero(changes) >= _MIN_CHANGED_EPISODES)


def _compute_changes(
    runner: RolloutRunner, channels: Sequence[Channel], episodes: range, max_steps: int
) -> np.ndarray:
    """Return each episode's mean action change and mean placebo change, shape (2, n_episodes)."""
    team = runner.env.spec.team_indices
    values = [timestep.channels for timestep in runner.iterate_steps(episodes, max_steps)]
    stride = max((len(values) - 1) // _MOMENTS_PER_EPISODE, 1)
    has_memory = runner.team.has_memory or runner.env.has_memory
    lags = np.arange(_HISTORY_STEPS if has_memory else 1)[::-1, None]
    steps = np.maximum(np.arange(stride, len(values), stride) - lags, 0)  # [lag, moment]
    order = np.random.default_rng(runner.seed).permutation(steps.shape[1] * len(episodes))
    donors = {}
    for channel in channels:
        windows = np.array([value[channel] for value in values])[steps]
        flat_windows = windows.reshape(len(lags), len(order), *windows.shape[3:])
        donors[channel] = flat_windows[:, order].reshape(windows.shape)

    changes, is_even = np.zeros((2, len(episodes))), np.arange(len(episodes)) % 2 == 0
    for sources in itertools.batched(range(len(team)), _SOURCES_PER_ROLLOUT, strict=False):
        running, real, *swapped = _record_windows(runner, episodes, steps, donors, sources)
        real_actions = _compute_last_actions(runner, real)
        weights = running[-1] / np.maximum(running[-1].sum(axis=0), 1) / len(team)
        for source, observations in zip(sources, swapped):
            for half in (is_even, ~is_even):
                mixed = real.copy()
                mixed[:, :, half] = observations[:, :, half]
                actions = _compute_last_actions(runner, mixed)
                distances = runner.env.compute_action_distances(actions, real_actions)
                distances[distances <= ROUNDING_TOLERANCE] = 0
                means = np.delete(distances, source, axis=1).mean(axis=1).reshape(weights.shape)
                changes += (means * weights).sum(axis=0) * [half, ~half]
    return changes


def _record_windows(
    runner: RolloutRunner,
    episodes: range,
    steps: np.ndarray,
    donors: ChannelValues,
    sources: Sequence[int],
) -> Iterator[np.ndarray]:
    """Yield the running worlds, the real observations, and those with each source swapped.

    Each has shape (n_lags, n_moments, n_episodes, ...).
    """
    records, team_size = {}, len(runner.env.spec.cast.team)
    for step, timestep in enumerate(runner.iterate_steps(episodes, int(steps.max()))):
        for lag, moment in np.argwhere(steps == step).tolist():
            records[lag, moment] = record = [timestep.running, timestep.observations]
            for source in sources:
                override = {c: _select_source(v[lag, moment], c, source) for c, v in donors.items()}
                record.append(runner.env.observe([override] * team_size, (moment, source)))
    # With noise that cannot be seeded, these episodes may end before those of the donors.
    ended = [timestep.running & False, *[timestep.observations] * (1 + len(sources))]
    for parts in zip(*(records.get(index, ended) for index in np.ndindex(steps.shape))):
        yield np.array(parts).reshape(*steps.shape, *parts[0].shape)


def _select_source(values: np.ndarray, channel: Channel, source: int) -> np.ndarray:
    """Keep the state of `source` or, for a declared channel, the entries of all its teammates."""
    is_kept = (np.arange(values.shape[1]) == source) != channel.is_declared
    return np.where(is_kept.reshape(-1, *[1] * (values.ndim - 2)), values, np.nan)


def _compute_last_actions(runner: RolloutRunner, windows: np.ndarray) -> np.ndarray:
    """Return the team's actions at the end of each window, shape (n_moments × n_episodes, ...)."""
    frames = windows.reshape(len(windows), -1, *windows.shape[3:])
    batch_count = -(-frames.shape[1] // (runner.team.max_batch_size or frames.shape[1]))
    batches = np.array_split(frames, batch_count, axis=1)
    return np.concatenate([replay_observations(runner.team, b, runner.seed)[-1] for b in batches])
