"""Online decomposition of the cross-map skill into one term (share) per teammate and step."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit import streams
from _pursuit.pendulum import TIP, Pendulums
from _pursuit.protocols import Cast, TrajectorySource
from collab_wrappers.crossmap.embedding import Timeline
from collab_wrappers.crossmap.neighbours import build_kdtree, compute_weights, query_kdtree
from collab_wrappers.scoring.block import MIN_STATES, compute_prey_offsets, compute_viewer_mask
from collab_wrappers.scoring.buffer import BLOCK_STEPS
from collab_wrappers.scoring.statistic import STATE_FUNCTIONS, Statistic

_STATISTIC = Statistic(state="velocity")  # The default state needs a fit on a whole episode.
_PENDULUM_COUNT = 8  # the real one, and surrogates for the chance level
_UPDATE_INTERVAL = 100  # steps between library updates within a long episode


class _Library:
    """One teammate's history. A row holds a state, the pendulums' tips and their estimates."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        if len(rows) < MIN_STATES:
            return
        states, tips, estimates = np.hsplit(rows, [-4 * _PENDULUM_COUNT, -2 * _PENDULUM_COUNT])
        self._tips = np.ascontiguousarray(tips)
        estimates = estimates[~np.isnan(estimates[:, 0])]
        estimates = estimates if len(estimates) >= MIN_STATES else tips
        self._moments = {
            name: (values.mean(0), np.maximum(values.std(0), 1e-6))
            for name, values in (("states", states), ("tips", tips), ("estimates", estimates))
        }
        self._tree = build_kdtree(self._standardize("states", states), np.arange(len(rows)))

    def _standardize(self, name: str, values: np.ndarray) -> np.ndarray:
        mean, sd = self._moments[name]
        return np.ascontiguousarray((values - mean) / sd)

    def compute_shares(self, states: np.ndarray, tips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each state's correlation term minus the surrogates' mean, and the tip estimates."""
        count = len(states)
        if len(self.rows) < MIN_STATES:
            return np.zeros(count), np.full(tips.shape, np.nan)
        neighbours = np.empty((_STATISTIC.neighbours, count), np.int64)
        queries, excluded = self._standardize("states", states), np.zeros((count, 2), np.int64)
        query_kdtree(self._tree, queries, excluded, np.arange(count), neighbours)
        rows, weights = compute_weights(neighbours)
        estimates = np.einsum("kn,knc->nc", weights, self._tips[rows])
        products = self._standardize("estimates", estimates) * self._standardize("tips", tips)
        terms = products.reshape(count, 2, -1).mean(axis=1)
        return terms[:, 0] - terms[:, 1:].mean(axis=1), estimates


class ShareTracker:
    """A `StepListener` that computes the shares of `cast.team` in a probed `source`.

    Attributes:
        latest: The latest step's shares, shape (n_worlds, n_agents).
        accumulated: The sum of the shares since the caller last zeroed this array.
    """

    def __init__(self, source: TrajectorySource, cast: Cast) -> None:
        self._source, self._names, world_count = source, cast.team, source.n_worlds
        self._team, self._prey = cast.indices(cast.team), cast.indices(cast.prey)
        self.latest, self.accumulated = np.zeros((2, world_count, len(cast.agents)))
        self._libraries = [_Library(np.empty((0, 0))) for _ in cast.team]
        # Per teammate, the (rows, worlds, steps) that are not yet in its library.
        self._pending: list[list[tuple[np.ndarray, ...]]] = [[] for _ in cast.team]
        self._surrogates = Pendulums(*np.zeros((2, 6, world_count * _PENDULUM_COUNT)))
        self._steps, self._is_running = np.zeros(world_count, int), np.zeros(world_count, bool)
        # Both histories have the latest step last. Positions are (2, n_worlds, n_agents, n_axes).
        self._positions: np.ndarray = np.empty(0)
        self._tips = np.zeros((_STATISTIC.lag + 1, world_count, 2, _PENDULUM_COUNT))
        source.listeners.append(self)

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return each teammate's library, which is the only state that outlives an episode."""
        return {name: library.rows for name, library in zip(self._names, self._libraries)}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        self._libraries = [_Library(state[name]) for name in self._names]
        self._pending = [[] for _ in self._names]

    def on_reset(self, worlds: np.ndarray) -> None:
        """Add the finished episodes of `worlds` to the libraries, and sample new surrogates."""
        self._update_libraries(np.where(worlds, np.inf, 0))
        self._steps[worlds], self._is_running[worlds] = 0, True
        key = streams.create_root_key(streams.hash_to_seed(self._source.tips[worlds]))
        keys = streams.spawn_keys(key, 0, int(worlds.sum()) * _PENDULUM_COUNT).ravel()
        self._surrogates.resample(worlds.repeat(_PENDULUM_COUNT), keys)
        if not self._positions.size:
            self._positions = np.zeros((2, *self._source.positions.shape))
        self._record_step()

    def _record_step(self) -> None:
        self._positions[-1] = self._source.positions
        self._tips[-1] = self._surrogates.poses[TIP].reshape(2, -1, _PENDULUM_COUNT).swapaxes(0, 1)
        self._tips[-1, ..., 0] = self._source.tips

    def on_step(self) -> None:
        source, self.latest = self._source, np.zeros_like(self.latest)
        if not self._is_running.any():
            return
        self._surrogates.advance()
        self._positions[0], self._tips[:-1] = self._positions[1], self._tips[1:]
        self._record_step()
        self._steps += 1
        is_ready = self._is_running & (self._steps >= _STATISTIC.lag)
        for index, (agent, states) in enumerate(zip(self._team, self._compute_states())):
            is_viewer = compute_viewer_mask(source.slots, source.viewers, agent)
            worlds = np.flatnonzero(is_ready & is_viewer & np.isfinite(states).all(axis=1))
            if worlds.size:
                states, tips = states[worlds], self._tips[0, worlds].reshape(worlds.size, -1)
                shares, estimates = self._libraries[index].compute_shares(states, tips)
                self.latest[worlds, agent], rows = shares, np.hstack([states, tips, estimates])
                self._pending[index].append((rows, worlds, self._steps[worlds]))
        self.accumulated += self.latest
        if self._steps.max() % _UPDATE_INTERVAL == 0:
            self._update_libraries(self._steps - _STATISTIC.exclusion)

    def on_episode_end(self, worlds: np.ndarray) -> None:
        """Stop computing shares in `worlds` until their next reset."""
        self._is_running &= ~worlds

    def _compute_states(self) -> np.ndarray:
        """Return every teammate's current state, shape (n_team, n_worlds, state_size)."""
        history = self._positions.transpose(2, 1, 0, 3)  # agent, world, time, axis
        positions = history[self._team].reshape(-1, history.shape[3])
        prey = np.moveaxis(history[self._prey], 0, 2)
        prey = np.tile(prey, (len(self._team), 1, 1, 1)).reshape(len(positions), *prey.shape[2:])
        timeline = Timeline(np.full(len(self._team) * history.shape[1], history.shape[2]))
        offsets = compute_prey_offsets(positions, prey)
        states = STATE_FUNCTIONS[_STATISTIC.state](positions, offsets, timeline)
        return states.reshape(len(self._team), *history.shape[1:3], -1)[:, :, -1]

    def _update_libraries(self, max_steps: np.ndarray) -> None:
        """Move each world's pending rows up to `max_steps` to the libraries, evicting the oldest."""
        for index, pending in enumerate(self._pending):
            if not pending:
                continue
            rows, worlds, steps = map(np.concatenate, zip(*pending))
            is_due = steps <= max_steps[worlds]
            pending[:] = [(rows[~is_due], worlds[~is_due], steps[~is_due])]
            if is_due.any():
                new, old = rows[is_due], self._libraries[index].rows
                new = new[:: -(-len(new) // BLOCK_STEPS)]
                rows = np.concatenate([old, new])[-BLOCK_STEPS:] if len(old) else new
                self._libraries[index] = _Library(rows)

    def snapshot(self) -> Any:
        """Return a copy of all attributes except the source."""
        return copy.deepcopy({**vars(self), "_source": None})

    def restore(self, saved: Any) -> None:
        vars(self).update(copy.deepcopy(saved), _source=self._source)
