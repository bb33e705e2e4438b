"""Score the episodes of a trajectory source as they end, and format the results as infos."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from _pursuit.checks import check_choice
from _pursuit.protocols import INFO_LAYOUTS, Cast, Info, TrajectorySource, add_info_masks
from _pursuit.threads import map_parallel
from collab_wrappers.recording.recorder import Recorder
from collab_wrappers.scoring.buffer import BLOCK_STEPS, LONG_EPISODE_STEPS, EpisodeBuffer
from collab_wrappers.scoring.results import INFO_KEY, Collaboration, Result, SharedMotion, measure
from collab_wrappers.scoring.statistic import DEFAULT_STATISTIC, Statistic

_MAX_EPISODE_IDS = 2**15  # of pooled episodes, kept to detect a block that reuses one


class Scorer(Recorder):
    """A recorder that scores episodes. It stores the running ones, and at most one block more.

    Args:
        layout: How results appear in infos: `"nested"` or `"flat"`.
        statistic: The cross-map statistic.

    Attributes:
        result: The latest result.
        results: The results of the episodes that ended last.
        n_results: The number of valid results so far.
    """

    def __init__(
        self,
        source: TrajectorySource,
        cast: Cast | None = None,
        *,
        layout: str = "nested",
        statistic: Statistic = DEFAULT_STATISTIC,
        n_steps: int = 31,
    ) -> None:
        check_choice("info_layout", layout, INFO_LAYOUTS)
        super().__init__(source, cast, n_steps=n_steps)
        self.statistic, self.is_flat = statistic, layout == "flat"
        result_class = Collaboration if source.probed else SharedMotion
        self._initial_result = result_class(self.cast, statistic, reason="no episode has finished")
        self.result: Result = self._initial_result
        self.results: list[Result] = []
        self.n_results, self._buffer = 0, EpisodeBuffer()
        self._block_ids: dict[int, int] = {}  # by episode id
        self._latest_entries = entries = self._build_entries()
        self._world_entries = [entries] * source.n_worlds
        self._stacked_entries: Info = {}  # cache for `get_vector_info`
        self._array_keys = [key for key, value in entries.items() if isinstance(value, np.ndarray)]

    def on_episodes_closed(self, worlds: np.ndarray, complete: bool) -> None:
        """Score the blocks that these episodes fill, and give each world its block's result."""
        if not complete:
            return
        blocks = [self._buffer.add(episode) for episode in self.iter_episodes(worlds)]
        measure_block = partial(measure, statistic=self.statistic)
        results = map_parallel(measure_block, list(filter(None, blocks)))
        self.results = list(map(self._assign_block_id, results))
        new_results, world_entries, pending = iter(self.results), self._world_entries.copy(), []
        for world, block in zip(worlds.tolist(), blocks):
            pending.append(world)
            if block:
                self.result = next(new_results)
                self.n_results += self.result.valid
                self._latest_entries = self._build_entries()
            while pending and (block or world == worlds[-1]):
                world_entries[pending.pop()] = self._latest_entries
        self._world_entries, self._stacked_entries = world_entries, {}
        if not (blocks[-1] or self.n_results):
            reason = (
                f"episodes under {LONG_EPISODE_STEPS} steps are pooled, and the first block has "
                f"{self._buffer.n_steps} of its {BLOCK_STEPS} steps (a repeated seed adds none)"
            )
            self.result = replace(self._initial_result, reason=reason)

    def _assign_block_id(self, result: Result) -> Result:
        """Give `result` the id of an earlier block that shares an episode, so that it counts once."""
        block_ids, episode_ids = self._block_ids, [episode.id for episode in result.episodes]
        block_id = next((block_ids[id] for id in episode_ids if id in block_ids), result.id)
        if len(episode_ids) > 1:
            if len(block_ids) > _MAX_EPISODE_IDS:
                self._block_ids = dict(list(block_ids.items())[_MAX_EPISODE_IDS // 2 :])
            self._block_ids |= dict.fromkeys(episode_ids, block_id)
        return replace(result, id=block_id)

    def _build_entries(self) -> Info:
        entries = self.result.entries() | {"n_results": float(self.n_results)}
        prefix = f"{INFO_KEY}_" if self.is_flat else ""
        return {prefix + key: value for key, value in entries.items()}

    def get_info(self, ended: bool, world: int = 0) -> Info:
        """Return the entries for an agent's info in `world`. `ended` marks an episode's last step."""
        if not (ended or self.is_flat):
            return {}
        entries = self._world_entries[world].copy()
        for key in self._array_keys:
            entries[key] = entries[key].copy()
        return entries if self.is_flat else {INFO_KEY: entries}

    def get_vector_info(self, ended: np.ndarray | None) -> Info:
        """Return all worlds' entries as a Gymnasium vector info. `ended` is a mask, or None."""
        worlds = np.ones(len(self._world_entries), bool) if self.is_flat else ended
        if worlds is None:
            return {}
        if not self._stacked_entries:
            for key in self._latest_entries:
                self._stacked_entries[key] = np.array([row[key] for row in self._world_entries])
        entries = {key: value.copy() for key, value in self._stacked_entries.items()}
        info = add_info_masks(entries, worlds)
        return info if self.is_flat else add_info_masks({INFO_KEY: info}, worlds)

    def snapshot(self) -> Any:
        """Return the running episodes, the buffered episodes and the latest results."""
        results = self.result, self.results, self.n_results
        entries = self._latest_entries, self._world_entries
        return super().snapshot(), self._buffer.episodes, results, entries

    def restore(self, saved: Any) -> None:
        super().restore(saved[0])
        self._buffer, self._stacked_entries = EpisodeBuffer(saved[1]), {}
        self.result, self.results, self.n_results = saved[2]
        self._latest_entries, self._world_entries = saved[3]
