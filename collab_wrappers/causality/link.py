"""The lag, the direction and the significance of one causal link."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from _pursuit.checks import check_integer
from collab_wrappers.causality.direction import is_predictive, is_simultaneous, select_lag
from collab_wrappers.causality.embedding import Embedding
from collab_wrappers.causality.selection import IndependenceTester
from collab_wrappers.causality.series import Series
from collab_wrappers.causality.significance import ALPHA, Significance, SignificanceOptions
from collab_wrappers.crossmap.embedding import mark_complete_rows
from collab_wrappers.crossmap.skill import Columns

type Lag = int | Iterable[int] | None
_MAX_LAG_BEYOND_SPAN, _MAX_SEARCHED_LAG = 40, 500
_MAX_CHUNK_VALUES = 2**23


class Link(NamedTuple):
    """The result for one cause."""

    significance: Significance
    lag: int
    lag_scan: dict[int, float]  # skill by lag, if several were tried
    backwards: bool
    undetermined: bool  # neither series leads, and they are dependent or untested

    def compute_p_value(self, skill: float) -> float:
        """Return the test's p-value: 1 if `backwards` or `skill` <= 0, and NaN if `undetermined`."""
        if self.undetermined or math.isnan(self.significance.p_value):
            return math.nan
        return 1.0 if self.backwards or skill <= 0 else self.significance.p_value


class LinkFinder:
    """Finds and tests the links from any number of causes to `effect`.

    `lag` is as for `ccm`. If it is None, it is searched for if `search` is true, and is otherwise 0.
    """

    def __init__(
        self, effect: Embedding, lag: Lag, search: bool, options: SignificanceOptions
    ) -> None:
        options.validate(lengths := effect.series.lengths)
        self.effect, self._search = effect, lag is None and search
        if self._search:
            limit = min(max(20, 2 * effect.span), _MAX_LAG_BEYOND_SPAN + effect.span)
            max_lag = max(min(limit, _MAX_SEARCHED_LAG, effect.episode_length // 8), 1)
            self.lags = list(range(max_lag + 1))
        else:
            self.lags = list(lag) if isinstance(lag, Iterable) else [lag or 0]
            for value in self.lags or [lag]:  # type: ignore[list-item]
                check_integer("lag", value, 1 - max(lengths), max(lengths) - 1)
        self.tester = IndependenceTester(effect, self.lags, options)

    def apply_lag(self, causes: np.ndarray, lag: int) -> np.ndarray:
        """Return `causes` (n_steps, width) as they were `lag` steps earlier."""
        return self.effect.timeline.apply_lags(causes, [lag])[:, 0] if lag else causes

    def compute_skills(self, causes: np.ndarray, lag: int) -> np.ndarray:
        """Return the full-library skill (width,) of `causes` (n_steps, width) at `lag`."""
        manifold, columns = self.effect.build_library(causes := self.apply_lag(causes, lag))
        full_manifold, steps = self.effect.full_manifold, self.effect.valid_steps
        if manifold is full_manifold or 2 * len(manifold) < len(full_manifold):
            return manifold.compute_skills(columns)
        mask = mark_complete_rows(causes)[steps]
        return full_manifold.compute_subset_skills(Columns.from_matrix(causes, steps), mask)

    def find_link(self, cause: Series) -> Link:
        """Select the lag of `cause`, and test it."""
        scan: dict[int, float] = {}
        best_lag, backwards, simultaneous = self.lags[0], False, False
        if self._search:
            scan, best_lag, backwards, simultaneous = self._search_lags(cause)
        elif len(self.lags) > 1:
            scan = {lag: float(self.compute_skills(cause.values, lag).mean()) for lag in self.lags}
            best_lag = max(self.lags, key=lambda lag: round(scan[lag], 7))
        significance = self.tester.run(cause)
        undetermined = simultaneous and not significance.p_value > ALPHA
        return Link(significance, best_lag, scan, backwards and not undetermined, undetermined)

    def _search_lags(self, cause: Series) -> tuple[dict[int, float], int, bool, bool]:
        """Return the skill by lag, the best lag, `backwards` and `simultaneous`.

        A true cause has a higher skill before the state's span than after it. Under two-way coupling
        the stronger link hides that sign of the weaker, so a cause whose past forecasts the effect
        is never backwards. A smooth series has about the same skill on both sides. It is backwards
        if the effect forecasts it, or predicts its future better than its past.
        """
        effect, max_lag, steps = self.effect, self.lags[-1], self.effect.valid_steps
        effect.build_library(cause.values)  # raises if the data is too short
        lags, chunks = np.arange(-max_lag, max_lag + 1), []
        chunk_count = math.ceil(lags.size * cause.values.size / _MAX_CHUNK_VALUES)
        for lag_chunk in np.array_split(lags, chunk_count):
            lagged = effect.timeline.apply_lags(cause.values, lag_chunk)
            columns = Columns.from_matrix(lagged, steps, gaps=True)
            chunks.append(effect.full_manifold.compute_skills(columns))
        skills = np.concatenate(chunks).reshape(lags.size, -1).mean(axis=1)

        def compute_margin(skill: float) -> float:  # two standard errors
            return 2 * (1 - skill**2) / (len(steps) / effect.decorrelation_lag) ** 0.5 + 1e-7

        def find_plateau(mask: np.ndarray) -> list[int]:
            peak = skills[mask].max()
            return lags[mask & (skills >= peak - 2 * compute_margin(peak))].tolist()

        before, after = skills[lags >= min(effect.span, max_lag)].max(), skills[lags <= 0].max()
        lead, plateau = (after - before) / compute_margin(before), find_plateau(np.isfinite(skills))
        forward, reverse = (cause, effect.series, effect), (effect.series, cause, effect)
        # If the skills are inconclusive, a regression must confirm that the cause follows.
        follows = lead > 1 or (
            lead > -1 and (is_predictive(*reverse) or select_lag(cause, effect, plateau) < 0)
        )
        backwards = bool(follows and not is_predictive(*forward))
        simultaneous = is_simultaneous(cause, effect, plateau) and not (
            is_predictive(*forward) or is_predictive(*reverse)
        )
        best_lag = select_lag(cause, effect, find_plateau(lags >= 0))
        return dict(zip(lags.tolist(), skills.tolist())), best_lag, backwards, simultaneous
