"""Group episodes into the blocks that are scored, without duplicates."""

from collections.abc import Sequence

import numpy as np

from collab_wrappers.recording.trajectory import Trajectory, deduplicate_episodes

LONG_EPISODE_STEPS = 500  # Shorter episodes are pooled.
BLOCK_STEPS = 2_000


class EpisodeBuffer:
    """Buffers short episodes until they have `BLOCK_STEPS` steps in total."""

    def __init__(self, episodes: Sequence[Trajectory] = ()) -> None:
        self._episodes = {episode.id: episode for episode in episodes}
        self.n_steps = sum(episode.n_steps for episode in episodes)

    @property
    def episodes(self) -> list[Trajectory]:
        return list(self._episodes.values())

    def add(self, episode: Trajectory) -> list[Trajectory]:
        """Return the block that `episode` completes, or []. A buffered duplicate is ignored."""
        if episode.n_steps >= LONG_EPISODE_STEPS or np.isinf(episode.positions).any():
            return [episode]
        if self._episodes.setdefault(episode.id, episode) is episode:
            self.n_steps += episode.n_steps
        if self.n_steps < BLOCK_STEPS:
            return []
        block, self._episodes, self.n_steps = self.episodes, {}, 0
        return block


def split_into_blocks(episodes: Sequence[Trajectory]) -> list[list[Trajectory]]:
    """Return the blocks that `episodes` fill in order. The remainder joins the last pooled block."""
    buffer = EpisodeBuffer()
    blocks = [block for episode in deduplicate_episodes(episodes) if (block := buffer.add(episode))]
    if pooled_blocks := [block for block in blocks if len(block) > 1]:
        pooled_blocks[-1] += buffer.episodes
    elif buffer.episodes:
        blocks.append(buffer.episodes)
    return blocks
