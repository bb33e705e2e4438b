"""The wrapper that scores episodes."""

from typing import Unpack

import numpy as np

from _pursuit.protocols import Info
from collab_wrappers.scoring.results import Result
from collab_wrappers.scoring.scorer import Scorer
from collab_wrappers.scoring.statistic import DEFAULT_STATISTIC, Statistic
from collab_wrappers.wrappers.layers import Env
from collab_wrappers.wrappers.source import SourceOptions
from collab_wrappers.wrappers.wrapper import Wrapper


class ScoreCollaboration(Wrapper):
    """Adds the collaboration result to the infos.

    A score requires a pendulum: the environment's own, or an inner `PendulumProbe`. Without one,
    the result is `shared_motion`.

    Args:
        env: A pursuit-collab, PettingZoo or VMAS environment.
        info_layout: `"nested"` or `"flat"`. By default that of `env`; flat in VMAS, else nested.
        statistic: The cross-map statistic.
        scene: For the innermost wrapper of a third-party environment: the names in `team` and
            optionally `prey`, and `positions(env)`, which returns `{name: coordinates}` or an array
            in the order of `possible_agents`. MPE2 and VMAS need no `positions`.
    """

    def __init__(
        self,
        env: Env,
        *,
        info_layout: str | None = None,
        statistic: Statistic = DEFAULT_STATISTIC,
        **scene: Unpack[SourceOptions],
    ) -> None:
        super().__init__(env, **scene)
        layout = info_layout or self.info_layout
        self._scorer = Scorer(self.trajectory_source, self.cast, layout=layout, statistic=statistic)

    @property
    def collaboration_result(self) -> Result:
        """The latest result object, with its curve, its null distribution and its `reason`."""
        return self._scorer.result

    @property
    def collaboration_results(self) -> list[Result]:
        """The result objects of the episodes that ended last: one per world, or per full block."""
        return self._scorer.results

    def _get_info(self, ended: bool) -> Info:
        return self._scorer.get_info(ended)

    def _get_vector_info(self, ended: np.ndarray | None) -> Info:
        return self._scorer.get_vector_info(ended)
