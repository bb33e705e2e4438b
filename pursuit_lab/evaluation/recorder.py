"""Record what the team observed, as donors for counterfactuals and for the discriminator."""

from typing import NamedTuple

import numpy as np

from pursuit_lab.evaluation.backends.protocol import ChannelValues, TimeStep

_MAX_VALUES = 2**25  # of observations. No further batch is recorded, once two episodes are.


class RecordedSteps(NamedTuple):
    """The steps at which the team acted, ordered by episode and then by time."""

    episodes: np.ndarray  # (n,)
    times: np.ndarray  # (n,)
    observations: np.ndarray  # (n, n_team, width): what each agent was shown
    channels: ChannelValues  # the real values


class StepRecorder:
    """Collects steps of the first `episode_count` episodes, within a fixed amount of memory."""

    def __init__(self, episode_count: int) -> None:
        self._parts: list[RecordedSteps] = []
        self._value_count, self._episode_count = 0, episode_count

    def add(self, episodes: range, time: int, timestep: TimeStep, observations: np.ndarray) -> None:
        """Record the running worlds of the batch `episodes`."""
        if not time and self._value_count > _MAX_VALUES:
            self._episode_count = min(self._episode_count, max(episodes.start, 2))
        indices = np.arange(episodes.start, episodes.stop)
        if (kept := timestep.running & (indices < self._episode_count)).any():
            channels = {channel: values[kept] for channel, values in timestep.channels.items()}
            times = np.full(kept.sum(), time)
            self._parts.append(RecordedSteps(indices[kept], times, observations[kept], channels))
            self._value_count += self._parts[-1].observations.size

    def build(self) -> RecordedSteps:
        """Return all recorded steps."""
        *arrays, channels = zip(*self._parts)
        order = np.concatenate(arrays[0]).argsort(kind="stable")
        episodes, times, observations = (np.concatenate(parts)[order] for parts in arrays)
        values = {
            key: np.concatenate([part[key] for part in channels])[order] for key in channels[0]
        }
        return RecordedSteps(episodes, times, observations, values)
