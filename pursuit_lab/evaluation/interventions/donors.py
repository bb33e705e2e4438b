"""Find the steps of other episodes that resemble an agent's observation, teammates aside."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pursuit_lab.evaluation.backends.protocol import Channel, ChannelValues
from pursuit_lab.evaluation.recorder import RecordedSteps

_MAX_CANDIDATES = 2_048  # per search, from the steps nearest in time
_MAX_TIME_OFFSET = 0.025  # as a fraction of the longest episode
_TIE_NOISE = 0.01  # Equal contexts must not all get one donor.


class Context(NamedTuple):
    """The entries of a viewer's observation that donors are matched on."""

    entries: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    keys: np.ndarray  # of the library's steps, ordered by time
    squared_norms: np.ndarray


class DonorLibrary:
    """The real `steps`, searchable by time and observation.

    Args:
        bounds: The team's lowest and highest position.
    """

    def __init__(self, steps: RecordedSteps, bounds: np.ndarray) -> None:
        self.steps, self.bounds = steps, bounds
        self._by_time = steps.times.argsort(kind="stable")
        self._times, self._episodes = steps.times[self._by_time], steps.episodes[self._by_time]
        self._episode_count = int((steps.times == 0).sum())
        max_offset = int(_MAX_TIME_OFFSET * self._times[-1])
        self._offset = min(_MAX_CANDIDATES // (2 * self._episode_count), max_offset)

    def get_values(self, donors: np.ndarray, channels: Sequence[Channel]) -> ChannelValues:
        """Return copies of `channels` at the steps `donors`."""
        return {channel: self.steps.channels[channel][donors] for channel in channels}

    def build_context(self, viewer: int, is_hidden_entry: np.ndarray) -> Context:
        """Return the context of all entries of `viewer` that vary, other than the hidden ones."""
        observations = np.nan_to_num(self.steps.observations[self._by_time, viewer], False, 0, 0, 0)
        ranges = np.ptp(observations, axis=0)
        entries = np.flatnonzero((ranges > 0) & ~is_hidden_entry)
        values = observations[:, entries]
        centre = values.mean(axis=0)
        scale = 1 / np.maximum(
            values.std(axis=0), ranges[entries] / 4
        )  # Rare flags have a tiny SD.
        keys = ((values - centre) * scale).astype(np.float32)
        return Context(entries, centre, scale, keys, (keys**2).sum(axis=1))

    def find_nearest(
        self,
        context: Context,
        observations: np.ndarray,
        time: int,
        episodes: range,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return, for each world's observation, the most similar step of another episode."""
        start, stop = self._times.searchsorted([time - self._offset, time + self._offset + 1])
        start = min(start, stop - self._episode_count)  # Few episodes may last this long.
        window = slice(start, min(stop, start + _MAX_CANDIDATES))
        values = np.nan_to_num(observations[:, context.entries], False, 0, 0, 0)
        queries = ((values - context.centre) * context.scale).astype(np.float32)
        penalties = ((self._times[window] - time) / (self._offset + 1)) ** 2
        distances = -2 * queries @ context.keys[window].T
        distances += (context.squared_norms[window] + penalties).astype(np.float32)
        distances += _TIE_NOISE * rng.random(distances.shape, np.float32)
        distances[self._episodes[window] == np.array(episodes)[:, None]] = np.inf
        return self._by_time[window][distances.argmin(axis=1)]

    def find_next(self, donors: np.ndarray) -> np.ndarray:
        """Return the steps after `donors`, or -1 where an episode has ended."""
        later = (donors + 1) % len(self.steps.times)
        return np.where(self.steps.times[later] > 0, later, -1)
