"""Tests of independence.

All hold the effect's neighbours fixed and rearrange the cause. Their statistic is the best skill
over the searched lags, for the data and for every surrogate, which corrects for the search.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from _pursuit.checks import check_choice, check_integer
from _pursuit.threads import get_thread_count, map_parallel
from collab_wrappers.causality.embedding import Embedding, InsufficientDataError
from collab_wrappers.causality.series import Series
from collab_wrappers.causality.surrogates import SURROGATES, shuffle_blocks
from collab_wrappers.crossmap.skill import Columns, compute_rank_p_value

ALPHA = 0.05  # A test that cannot reach this p-value is uninformative.
_LAG_PENALTY = 1e-7  # per step of lag; otherwise every shift whose window has the peak ties with it
_MAX_EXCEEDANCES = 50  # surrogates that reach the observed statistic before sampling stops
_MAX_BATCH_SIZE, _MAX_BATCH_VALUES = 32, 2**22
_SHORT_EPISODE_STEPS = 500
_MIN_QUERIES = 1_000  # that remain when the states of a slowly changing effect are subsampled

# Maps an episode and a count to (n_steps, count × n_variants, d). A surrogate's best variant counts.
_Sampler = Callable[[slice, int, Generator], np.ndarray]


class SignificanceOptions(NamedTuple):
    """The arguments of `ccm` that configure its test."""

    test: str
    period: int | None
    surrogates: int
    seed: int

    def validate(self, lengths: Sequence[int]) -> None:
        """Raise ValueError unless the options suit episodes of these `lengths`."""
        check_integer("surrogates", self.surrogates, 0, 99_999)
        check_integer("seed", self.seed, 0)
        check_choice("test", self.test, ["auto", *TEST_CLASSES])
        if (self.test == "seasonal") != (self.period is not None):
            raise ValueError(
                'test="seasonal" needs a period in steps, and no other test takes one.'
            )
        if self.period is not None:
            check_integer("period", self.period, 2, max(min(lengths) // 2, 2))
        if self.test == "episode swap" and len(lengths) < 2:
            raise ValueError('test="episode swap" needs a list of at least 2 episodes, got 1.')


class Significance(NamedTuple):
    """A test's result. A test may use part of the data, so its skills differ from the curve's."""

    test: str
    p_value: float  # NaN if the test could not have reached `ALPHA`
    min_p_value: float
    statistic: float  # for the true pairing
    null: np.ndarray  # for each surrogate


UNTESTED = Significance("none", math.nan, 1.0, math.nan, np.empty(0))


def _compute_batch_size(cause: Series) -> int:
    return int(np.clip(_MAX_BATCH_VALUES // cause.values.size, 1, _MAX_BATCH_SIZE))


class IndependenceTest:
    """Computes the statistic on some steps of `effect`, for any rearrangement of a cause."""

    p_floor = 0.0  # the smallest p-value that the data allow, with any number of surrogates

    def __init__(
        self, effect: Embedding, lags: Sequence[int], options: SignificanceOptions
    ) -> None:
        self._effect, self._lags, self._options = effect, np.asarray(lags), options
        self._min_lag, self._max_lag, self._lag_range = min(lags), max(lags), max(lags) - min(lags)
        steps, exclusion = self._select_steps()
        self._steps = steps[effect.valid[steps]]
        if len(self._steps) < effect.n_neighbours + 2:
            raise InsufficientDataError
        self._manifold = effect.build_manifold(self._steps, exclusion)
        # States within half a decorrelation lag are nearly equal, and redundant as queries.
        stride = max(1, min(len(self._steps) // _MIN_QUERIES, effect.decorrelation_lag // 2))
        self._queries = self._manifold.rows[::stride].copy()

    def _select_steps(self) -> tuple[np.ndarray, int]:
        """Return the steps of the effect to use, and the exclusion among them."""
        return np.arange(len(self._effect.states)), self._effect.exclusion

    def _score(
        self, causes: np.ndarray, gaps: bool, starts: np.ndarray, shifts: int = 1
    ) -> np.ndarray:
        """Return the statistic (shifts, n_versions) of `causes` (n_rows, n_versions, d).

        At the first shift and the largest lag, state s is paired with row `starts[s]`.
        """
        width = causes[0].size
        columns = Columns(causes.ravel(), starts * width, (shifts + self._lag_range) * width, gaps)
        skills = self._manifold.compute_skills(columns, self._queries)
        skills = skills.reshape(-1, *causes.shape[1:]).mean(axis=2)
        by_lag = skills[np.arange(shifts)[:, None] + self._max_lag - self._lags]
        return (by_lag - _LAG_PENALTY * np.abs(self._lags)[:, None]).max(axis=1)

    def run(self, cause: Series) -> Significance:
        """Test whether `cause` is independent of the effect."""
        raise NotImplementedError


class TimeShiftTest(IndependenceTest):
    """The truncated time-shift test (Yuan and Shou 2024), valid if either series is stationary.

    Each episode of the effect is cut to its middle, and the cause is shifted by up to `radius` steps
    either way. With B shifts (0 among them) at least as good as shift 0, p = B / (radius + 1).
    """

    def _select_steps(self) -> tuple[np.ndarray, int]:
        effect, timeline = self._effect, self._effect.timeline
        length = effect.episode_length - max(self._max_lag, 0) + min(self._min_lag, 0)
        # A link at lag l loses to about l shifts, so a wide search needs a wide radius.
        radius = max(length // 4, min(2 * length // 5, 20 * (self._lag_range + 5)))
        self._radius, self.p_floor = min(self._options.surrogates, radius), 1 / (radius + 1)
        steps = np.flatnonzero(
            (timeline.time >= self._radius + self._max_lag)
            & (timeline.time < timeline.length_by_step - self._radius + self._min_lag)
        )
        return steps, min(effect.exclusion, len(steps) // 8)

    def _score_shifts(self, cause: Series) -> np.ndarray:
        starts, count = self._steps - self._max_lag - self._radius, 2 * self._radius + 1
        return self._score(cause.values[:, None], cause.has_gaps, starts, count)[:, 0]

    def run(self, cause: Series) -> Significance:
        radius, statistics = self._radius, self._score_shifts(cause)
        observed, null = float(statistics[radius]), np.delete(statistics, radius)
        exceeding = np.flatnonzero(statistics >= observed - 1e-9) - radius
        # If only shifts whose window has the same peak exceed it, no data could have done better.
        is_optimal = np.abs(exceeding).max() <= self._lag_range
        floor = exceeding.size * self.p_floor if is_optimal and observed > 0 else self.p_floor
        p_value = min(exceeding.size / (radius + 1), 1.0) if floor <= ALPHA else math.nan
        return Significance("time shift", p_value, max(floor, 1 / (radius + 1)), observed, null)


class ResidualShiftTest(TimeShiftTest):
    """Shifts only the cause's residuals, because seasonality in both series favours shift 0.

    Smooth residuals are hard to estimate without their baseline, so it is added back, unshifted.
    Rough residuals stay without it, which is safer if the baseline fits badly.
    """

    def _score_shifts(self, cause: Series) -> np.ndarray:
        if not cause.residuals.diagnostics.is_smooth:
            return super()._score_shifts(cause.residuals)
        values, size = cause.residuals.values, _compute_batch_size(cause)
        shifts, rows = np.arange(-self._radius, self._radius + 1), np.arange(len(values))[:, None]

        def score_batch(start: int) -> np.ndarray:
            shifted = values.take(rows + shifts[start : start + size], axis=0, mode="clip")
            cause.add_baseline(shifted)
            return self._score(shifted, cause.has_gaps, self._steps - self._max_lag)[0]

        return np.concatenate(map_parallel(score_batch, range(0, len(shifts), size)))


class _ResamplingTest(IndependenceTest):
    """A Monte Carlo test that stops after enough exceedances (Besag and Clifford 1991)."""

    def _iter_statistics(self, cause: Series) -> Iterator[np.ndarray]:
        """Yield the observed statistic, and then those of the surrogates in batches."""
        raise NotImplementedError

    def run(self, cause: Series) -> Significance:
        statistics, count = np.empty(0), self._options.surrogates
        for batch in self._iter_statistics(cause):
            statistics = np.concatenate([statistics, batch])
            exceeding = np.flatnonzero(statistics[1:] >= statistics[0] - 1e-9)
            if exceeding.size >= _MAX_EXCEEDANCES and count > _MAX_EXCEEDANCES * 4:
                statistics = statistics[: exceeding[_MAX_EXCEEDANCES - 1] + 2]
                break
        observed, null = float(statistics[0]), statistics[1:]
        p_value = compute_rank_p_value(observed, null) if self.p_floor <= ALPHA else math.nan
        return Significance(self._options.test, p_value, 1 / (count + 1), observed, null)


class EpisodeSwapTest(_ResamplingTest):
    """Permutes the episodes of the cause, which is exact for exchangeable episodes.

    Episodes are cut to the common length that keeps the most steps, and shorter ones are dropped.
    """

    def _select_steps(self) -> tuple[np.ndarray, int]:
        timeline = self._effect.timeline
        if timeline.lengths.size < 2:
            raise InsufficientDataError
        lengths = np.sort(timeline.lengths)[::-1]
        length = lengths[1 + (lengths * np.arange(1, lengths.size + 1))[1:].argmax()]
        self._starts = timeline.starts[timeline.lengths >= length]
        order_count = math.factorial(min(self._starts.size, 20))
        count = min(order_count - 1, self._options.surrogates)
        self._options = self._options._replace(surrogates=count)
        self.p_floor, self._is_exhaustive = 1 / order_count, count == order_count - 1
        times = np.arange(max(self._max_lag, 0), length + min(self._min_lag, 0))
        return (self._starts[:, None] + times).ravel(), self._effect.exclusion

    def _iter_statistics(self, cause: Series) -> Iterator[np.ndarray]:
        rng, starts = np.random.default_rng(self._options.seed), self._starts
        episodes = np.searchsorted(starts, self._steps, "right") - 1
        times = self._effect.timeline.time[self._steps] - self._max_lag
        sampled = (
            rng.permutation(starts) if i else starts for i in range(self._options.surrogates + 1)
        )
        orders = map(np.array, itertools.permutations(starts)) if self._is_exhaustive else sampled
        for order in orders:
            yield self._score(cause.values[:, None], cause.has_gaps, order[episodes] + times)[0]


class SurrogateTest(_ResamplingTest):
    """Replaces each episode of the cause by a surrogate. Lags wrap around within an episode."""

    def _iter_statistics(self, cause: Series) -> Iterator[np.ndarray]:
        timeline, (*_, total, seed) = self._effect.timeline, self._options
        episodes = [
            (slice(start, start + n), np.arange(-self._max_lag, n - self._min_lag) % n)
            for start, n in zip(timeline.starts, timeline.lengths)
        ]
        indices = np.searchsorted(timeline.starts, self._steps, "right") - 1
        starts = self._steps + self._lag_range * indices
        observed = [cause.values[episode, None][rows] for episode, rows in episodes]
        yield self._score(np.concatenate(observed), cause.has_gaps, starts)[0]
        sample, size = self._build_sampler(cause), _compute_batch_size(cause)

        def score_batch(first: int) -> np.ndarray:
            count, rng = min(size, total - first), np.random.default_rng([seed, first])
            parts = [sample(episode, count, rng).take(rows, 0) for episode, rows in episodes]
            causes = np.concatenate(parts) if len(parts) > 1 else parts[0]
            return self._score(causes, cause.has_gaps, starts).reshape(count, -1).max(axis=1)

        for batches in itertools.batched(range(0, total, size), get_thread_count(), strict=False):
            yield from map_parallel(score_batch, batches)

    def _build_sampler(self, cause: Series) -> _Sampler:
        sample, period = SURROGATES[self._options.test], self._options.period or 0
        return lambda episode, count, rng: sample(cause.values[episode], count, rng, period)


class BlockShuffleTest(SurrogateTest):
    """Permutes blocks of the cause's residuals, and keeps its baseline.

    In a short series much of the baseline is fitted noise, and keeping that would narrow the null.
    So there each surrogate has a second variant, in which the baseline is permuted too.
    """

    def _build_sampler(self, cause: Series) -> _Sampler:
        is_short = self._effect.episode_length < _SHORT_EPISODE_STEPS
        variants = [cause.residuals.values] + [cause.values] * is_short
        values, width = np.hstack(variants), cause.values.shape[1]

        def sample_surrogates(episode: slice, count: int, rng: Generator) -> np.ndarray:
            surrogates = shuffle_blocks(values[episode], count, rng)
            surrogates = surrogates.reshape(len(surrogates), -1, width)
            cause.add_baseline(surrogates[:, :: len(variants)], episode)
            return surrogates

        return sample_surrogates


TEST_CLASSES: dict[str, type[IndependenceTest]] = {
    "time shift": TimeShiftTest,
    "episode swap": EpisodeSwapTest,
    "block shuffle": BlockShuffleTest,
    **dict.fromkeys(SURROGATES, SurrogateTest),
}
