"""The effect's delay embedding, with its parameters selected from the data.

The selection uses the effect alone, so it cannot favour the true pairing with a cause.
"""

from functools import cached_property

import numpy as np

from _pursuit.checks import check_integer
from collab_wrappers.causality import autocorrelation
from collab_wrappers.causality.series import MAX_COORDINATES, Series
from collab_wrappers.crossmap.embedding import Timeline, mark_complete_rows
from collab_wrappers.crossmap.manifold import Manifold
from collab_wrappers.crossmap.skill import Columns

_MAX_SELECTED_AXES = 8
_MAX_TRIAL_STATES = 2_000
_MIN_SKILL_GAIN = 0.02  # that a higher dimension must add


class InsufficientDataError(ValueError):
    """The series leave too few states for a cross map or for a test."""


class Embedding:
    """The states (x[t], x[t - delay], ...) of `series`. Parameters that are None are selected."""

    def __init__(
        self,
        series: Series,
        timeline: Timeline,
        dimension: int | None,
        delay: int | None,
        exclusion: int | None,
    ) -> None:
        self.series, self.timeline, self._fixed_exclusion = series, timeline, exclusion
        n_coordinates = series.values.shape[1]
        if dimension is not None:
            check_integer("dimension", dimension, 1, MAX_COORDINATES // n_coordinates)
        for name, value, low in (("delay", delay, 1), ("exclusion", exclusion, 0)):
            if value is not None:
                check_integer(name, value, low, 2**31)
        max_span = self.episode_length // 5  # of a selected embedding
        max_delay = max_span // max((dimension or 5) - 1, 1)
        self.delay = delay or max(
            1, min(autocorrelation.find_decorrelation_lag(self._correlations, 0.8), max_delay)
        )
        self.dimension = dimension or self._select_dimension(max_span // self.delay + 1)
        self.span = (self.dimension - 1) * self.delay
        self.exclusion = self._select_exclusion(self.span)
        self.n_neighbours = self.dimension * n_coordinates + 1
        self.states = self._embed(self.dimension)
        self.valid = mark_complete_rows(self.states)
        self.valid_steps = np.flatnonzero(self.valid)

    @cached_property
    def episode_length(self) -> int:
        """The median, over steps, of the episode length."""
        lengths = self.series.lengths
        return lengths[0] if len(lengths) == 1 else int(np.median(self.timeline.length_by_step))

    @cached_property
    def _correlations(self) -> np.ndarray:
        return autocorrelation.compute_autocorrelation(self.series.values)

    @cached_property
    def decorrelation_lag(self) -> int:
        """The lag at which the autocorrelation falls below 1/e."""
        return max(1, autocorrelation.find_decorrelation_lag(self._correlations))

    def _select_exclusion(self, span: int) -> int:
        if self._fixed_exclusion is not None:
            return self._fixed_exclusion
        return min(span + 2 * self.decorrelation_lag, len(self.series.values) // 5)

    def _embed(self, dimension: int) -> np.ndarray:
        lagged = self.timeline.apply_lags(self.series.values, np.arange(dimension) * self.delay)
        return lagged.reshape(len(lagged), -1)

    def _select_dimension(self, max_dimension: int) -> int:
        """Return the lowest dimension that forecasts one delay ahead about as well as any."""
        n_steps, width = self.series.values.shape
        min_dimension = 2 if width == 1 else 1
        future = self.timeline.apply_lags(self.series.values, [-self.delay])[:, 0]
        skills = {min_dimension: 0.0}
        for dimension in range(min_dimension, min(max_dimension, _MAX_SELECTED_AXES // width) + 1):
            states = self._embed(dimension)
            steps = np.flatnonzero(mark_complete_rows(states) & mark_complete_rows(future))
            if len(steps) < 10 * (states.shape[1] + 1):
                break
            steps = steps[:: -(-len(steps) // _MAX_TRIAL_STATES)].copy()
            exclusion = self._select_exclusion((dimension - 1) * self.delay)
            ranges = self.timeline.compute_exclusion_ranges(steps, exclusion)
            manifold = Manifold(states[steps], ranges, states.shape[1] + 1)
            skills[dimension] = manifold.compute_skills(Columns.from_matrix(future, steps)).mean()
        best = max(skills.values())
        margin = max(_MIN_SKILL_GAIN, 2 / min(n_steps, _MAX_TRIAL_STATES) ** 0.5 * (1 - best))
        return min(dimension for dimension, skill in skills.items() if skill >= best - margin)

    def build_manifold(self, steps: np.ndarray, exclusion: int) -> Manifold:
        """Return the manifold of `steps`, which must be valid and sorted."""
        ranges = self.timeline.compute_exclusion_ranges(steps, exclusion)
        return Manifold(self.states.take(steps, axis=0), ranges, self.n_neighbours)

    @cached_property
    def full_manifold(self) -> Manifold:
        """The manifold of `valid_steps`."""
        return self.build_manifold(self.valid_steps, self.exclusion)

    def build_library(self, causes: np.ndarray) -> tuple[Manifold, Columns]:
        """Pair the states with `causes` (n_steps, width), without the steps where either is NaN."""
        steps = np.flatnonzero(self.valid & mark_complete_rows(causes))
        if len(steps) < self.n_neighbours + 2:
            raise InsufficientDataError(
                f"The series is too short: dimension {self.dimension}, delay {self.delay}, the lag and "
                f"any gaps leave {len(steps)} states of {self.series.name}, and "
                f"{self.n_neighbours} neighbours need at least {self.n_neighbours + 2}."
            )
        is_full = len(steps) == len(self.valid_steps)
        manifold = self.full_manifold if is_full else self.build_manifold(steps, self.exclusion)
        if manifold.min_candidate_count < self.n_neighbours:
            raise InsufficientDataError(
                f"An exclusion of {self.exclusion} steps leaves some of the {len(steps)} states with "
                f"{manifold.min_candidate_count} possible neighbours, and {self.n_neighbours} are "
                "needed. Lower the exclusion: the series is too short for it."
            )
        return manifold, Columns.from_matrix(causes, steps)
