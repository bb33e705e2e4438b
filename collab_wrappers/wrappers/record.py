"""The wrapper that records episodes."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Unpack

import numpy as np

from _pursuit.checks import check_integer
from _pursuit.protocols import Cast, TrajectorySource
from _pursuit.storage import PathLike
from collab_wrappers.recording.files import export_csv, save_trajectories
from collab_wrappers.recording.recorder import Recorder
from collab_wrappers.recording.trajectory import Trajectory
from collab_wrappers.wrappers.layers import Env
from collab_wrappers.wrappers.source import SourceOptions
from collab_wrappers.wrappers.wrapper import Wrapper


class _EpisodeArchive(Recorder):
    """Keeps the latest `max_episodes` closed episodes, and builds each `Trajectory` lazily."""

    def __init__(self, source: TrajectorySource, cast: Cast, max_episodes: int | None) -> None:
        super().__init__(source, cast, record_transitions=True)
        self._closed: deque[Trajectory] = deque(maxlen=max_episodes)
        self._batches: deque[tuple[int, Iterator[Trajectory]]] = deque()  # unread, with their sizes
        self._excess = -(max_episodes or math.inf)  # the number of unread episodes over the limit

    def on_episodes_closed(self, worlds: np.ndarray, complete: bool) -> None:
        self._batches.append((len(worlds), self.iter_episodes(worlds)))
        self._excess += len(worlds)
        while self._excess >= self._batches[0][0]:
            self._excess -= self._batches.popleft()[0]

    def get_closed_episodes(self) -> deque[Trajectory]:
        while self._batches:
            count, episodes = self._batches.popleft()
            self._closed.extend(episodes)
            self._excess -= count
        return self._closed


class RecordTrajectories(Wrapper):
    """Records positions, actions and rewards.

    Args:
        env: A pursuit-collab, PettingZoo or VMAS environment.
        max_episodes: Keep only this many of the latest finished episodes; by default all.
        scene: `team`, `prey` and `positions`; see `ScoreCollaboration`.
    """

    def __init__(
        self, env: Env, *, max_episodes: int | None = None, **scene: Unpack[SourceOptions]
    ) -> None:
        super().__init__(env, **scene)
        if max_episodes is not None:
            check_integer("max_episodes", max_episodes, 1)
        self._archive = _EpisodeArchive(self.trajectory_source, self.cast, max_episodes)

    @property
    def trajectories(self) -> list[Trajectory]:
        """The episodes so far, including running ones and those that a reset interrupted."""
        return [*self._archive.get_closed_episodes(), *self._archive.iter_episodes()]

    def save(self, path: PathLike) -> None:
        """Write `trajectories` to the `.npz` file `path`, which `load_trajectories` reads."""
        save_trajectories(path, self.trajectories)

    def export_csv(self, path: PathLike) -> None:
        """Write the positions in `trajectories` to the CSV file `path`."""
        export_csv(path, self.trajectories)
