"""Counterfactual teammates from recorded episodes, for environments that cannot be forked.

A channel is drawn from its distribution given the time and the rest of the observation, by taking it
from the most similar step of another episode. Drawn at every step, it fits the context but jumps.
Drawn once, and then following that episode in the absolute frame, it is smooth but fits less.
"""

from collections.abc import Sequence

import numpy as np

from _pursuit.streams import derive_seed
from pursuit_lab.evaluation.backends.protocol import (
    POSITION,
    Channel,
    ChannelValues,
    Override,
    TimeStep,
    VectorMultiAgentEnv,
)
from pursuit_lab.evaluation.interventions.base import Intervention
from pursuit_lab.evaluation.interventions.donors import Context, DonorLibrary


def select_sources(values: ChannelValues, viewer: int, is_hidden: np.ndarray) -> ChannelValues:
    """Return an override that takes `values` for the sources in `is_hidden`, as `viewer` sees them."""
    override = {}
    for channel, rows in values.items():
        is_kept = np.arange(len(is_hidden)) == viewer if channel.is_declared else is_hidden
        override[channel] = np.where(is_kept.reshape(-1, *[1] * (rows.ndim - 2)), rows, np.nan)
    return override


class RecordedTeammates(Intervention):
    """Every agent has a view of its own.

    Args:
        is_hidden: [viewer, source]: whether the viewer gets counterfactual `channels` of the source.
        contexts: By viewer. One that has none is shown the real world.
        follows_paths: Whether a donor is drawn only at the start, and when its episode ends.
    """

    def __init__(
        self,
        library: DonorLibrary,
        is_hidden: np.ndarray,
        channels: Sequence[Channel],
        contexts: dict[int, Context],
        follows_paths: bool,
        seed: int,
    ) -> None:
        super().__init__(range(len(is_hidden)))
        self._library, self._is_hidden, self._channels = library, is_hidden, channels
        self._contexts, self._follows_paths, self._seed = contexts, follows_paths, seed

    def reset(self, env: VectorMultiAgentEnv, episodes: range) -> None:
        self._episodes, self._time = episodes, 0
        self._is_relative = env.is_egocentric and not self._follows_paths
        self._donors = np.full((self.view_count, len(episodes)), -1)
        self._rng = np.random.default_rng(derive_seed(self._seed, episodes.start, 1))

    def get_overrides(self, timestep: TimeStep) -> list[Override]:
        viewers = range(self.view_count)
        return [self._build_override(timestep, j) if j in self._contexts else None for j in viewers]

    def on_step(self, view_actions: np.ndarray, opponent_actions: np.ndarray) -> None:
        self._time += 1
        self._donors[:] = self._library.find_next(self._donors) if self._follows_paths else -1

    def _build_override(self, timestep: TimeStep, viewer: int) -> ChannelValues:
        library, donors = self._library, self._donors[viewer]
        if (is_missing := donors < 0).any():
            query = timestep.observations[:, viewer], self._time, self._episodes, self._rng
            donors[is_missing] = library.find_nearest(self._contexts[viewer], *query)[is_missing]
        values = library.get_values(donors, self._channels)
        if POSITION in values and self._is_relative:
            positions = values[POSITION][:, :, 0]
            shift = np.nan_to_num(timestep.channels[POSITION][:, viewer, 0] - positions[:, viewer])
            positions[...] = np.clip(positions + shift[:, None], *library.bounds)
        return select_sources(values, viewer, self._is_hidden[viewer])
