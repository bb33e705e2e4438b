"""`ccm` for one pair of series, and `ccm_all_pairs` for many."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from _pursuit.checks import check_integer, check_number
from _pursuit.threads import map_parallel
from collab_wrappers.causality.alignment import set_time_index
from collab_wrappers.causality.embedding import Embedding, InsufficientDataError
from collab_wrappers.causality.link import Lag, LinkFinder
from collab_wrappers.causality.series import align_series
from collab_wrappers.causality.significance import SignificanceOptions
from collab_wrappers.crossmap.embedding import Timeline

_UNTESTABLE = (
    "could not be tested: on so little data no valid test can reach p ≤ 0.05. The p-value is NaN, "
    "which is no evidence against a link. Use longer series, or more replicates."
)
_UNDETERMINED = (
    "the series are dependent, but neither leads the other, so either may be the cause or both may "
    "follow one driver. p_value is NaN, and dependence_p_value has the test's result. If you know "
    "the direction, pass lag=0."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossMap:
    """The result of `ccm`: how well the effect's delay embedding estimates the cause."""

    library_sizes: np.ndarray
    skill: np.ndarray  # Pearson correlation, one per library size
    p_value: float  # 1 if `backwards` or skill <= 0; NaN if untested or `undetermined`
    dependence_p_value: float  # the test's result, whatever the direction
    min_p_value: float  # the smallest that the data's length and `surrogates` allow
    test: str  # the name of the test that was run, or "none"
    statistic: float  # the skill on the part of the data that the test uses
    null: np.ndarray = field(repr=False)  # the statistic of each surrogate
    dimension: int
    delay: int
    exclusion: int
    lag: int  # the number of steps by which the cause leads
    lag_scan: dict[int, float] = field(repr=False)  # skill by lag; empty for a single lag
    backwards: bool  # the default lag search found that the cause follows the effect
    undetermined: bool  # the default lag search found that neither series leads

    @property
    def convergence(self) -> float:
        """The gain in skill from the smallest library to the largest."""
        sizes = self.library_sizes
        return float(self.skill[sizes.argmax()] - self.skill[sizes.argmin()])


@dataclass(frozen=True, eq=False, kw_only=True)
class AllPairs:
    """The result of `ccm_all_pairs`: matrices whose [i, j] is about series i driving series j.

    Diagonals are NaN, and so are pairs with too little overlap.
    """

    names: list[str]
    skill: np.ndarray
    lag: np.ndarray
    test: np.ndarray  # the name of the test that was run
    p_value: np.ndarray  # NaN if untested or `undetermined`
    dependence_p_value: np.ndarray  # the test's result, whatever the direction
    undetermined: np.ndarray  # dependent, but neither series leads; never `significant`
    q_value: np.ndarray  # the Benjamini-Hochberg adjusted p-value
    significant: np.ndarray  # q_value <= false_discovery_rate
    min_p_value: float  # the smallest that any pair's test allows
    dimension: np.ndarray  # per series, as the effect; so are `delay` and `exclusion`
    delay: np.ndarray
    exclusion: np.ndarray


def ccm(
    *,
    cause: Any,
    effect: Any,
    dimension: int | None = None,
    delay: int | None = None,
    lag: Lag = None,
    exclusion: int | None = None,
    library_sizes: Iterable[int] | None = None,
    samples: int | None = None,
    test: str = "auto",
    period: int | None = None,
    surrogates: int = 999,
    seed: int = 0,
) -> CrossMap:
    """Test whether `cause` drives `effect`, by convergent cross mapping (Sugihara et al. 2012).

    Args:
        cause: An array (steps,) or (steps, coordinates), or a list of episodes. NaN marks a missing
            value. pandas objects are sorted and aligned by their index.
        effect: The series to embed, in the same form and with the same steps as `cause`.
        dimension: The embedding dimension. If None, it is selected from `effect`.
        delay: The embedding delay in steps. If None, it is selected from `effect`.
        lag: The steps by which the cause leads, or several to take the best of. None searches for
            the lag and checks the direction, unless `dimension` is set: then it means 0.
        exclusion: The Theiler window: states within this many steps of each other are never
            neighbours. If None, it is selected from `effect`.
        library_sizes: The sizes for the skill curve; by default ten, up to the whole series.
        samples: The libraries drawn per size; by default 20, and fewer past 10,000 states.
        test: `"auto"` selects the most powerful valid one of `"block shuffle"`, `"episode swap"` and
            `"time shift"`. The literature's `"phase"`, `"seasonal"` and `"shuffle"` run only by
            name, because they give false positives on many kinds of series.
        period: The steps in one cycle, for `test="seasonal"`.
        surrogates: The size of the null. The p-value is at least 1 / (surrogates + 1); 0 skips the test.
        seed: The seed of the libraries and the surrogates.

    Returns:
        The skill curve, the test's result and every selected parameter.

    Example:
        >>> x = np.random.default_rng(0).normal(size=1003)
        >>> result = ccm(cause=x[3:], effect=x[:-3])  # the effect copies the cause, 3 steps late
        >>> bool(result.skill[-1] > 0.95 and result.p_value < 0.05)
        True
    """
    source, target = align_series({"cause": cause, "effect": effect})
    if samples is not None:
        check_integer("samples", samples, 1, 100_000)
    embedding = Embedding(target, Timeline(target.lengths), dimension, delay, exclusion)
    sizes = None if library_sizes is None else _parse_library_sizes(library_sizes, embedding)
    options = SignificanceOptions(test, period, surrogates, seed)
    finder = LinkFinder(embedding, lag, dimension is None, options)
    link = finder.find_link(source)
    manifold, columns = embedding.build_library(finder.apply_lag(source.values, link.lag))
    n, significance, p_value = len(manifold), link.significance, math.nan
    if sizes is None:
        min_size = min(n, max(2 * embedding.n_neighbours, n // 100))
        sizes = np.unique(np.geomspace(min_size, n, 10).round().astype(int))
    samples = samples or max(3, min(20, 200_000 // n))
    curve = manifold.compute_skill_curve(columns, sizes, samples, seed)
    if surrogates:
        p_value = link.compute_p_value(manifold.compute_skills(columns).mean())
        if math.isnan(significance.p_value):
            warnings.warn(f"The link {_UNTESTABLE}", stacklevel=2)
        elif link.undetermined:
            warnings.warn(f"The direction is undetermined: {_UNDETERMINED}", stacklevel=2)
    return CrossMap(
        library_sizes=np.minimum(sizes, n),
        skill=curve.sum(axis=1) / columns.width,
        p_value=p_value,
        dependence_p_value=significance.p_value,
        min_p_value=significance.min_p_value,
        test=significance.test,
        statistic=significance.statistic,
        null=significance.null,
        dimension=embedding.dimension,
        delay=embedding.delay,
        exclusion=embedding.exclusion,
        lag=link.lag,
        lag_scan=link.lag_scan,
        backwards=link.backwards,
        undetermined=link.undetermined,
    )


def _parse_library_sizes(library_sizes: Iterable[int], embedding: Embedding) -> np.ndarray:
    sizes = list(library_sizes) if isinstance(library_sizes, Iterable) else [library_sizes]
    for size in sizes or [None]:  # type: ignore[list-item]
        check_integer("a library size", size, 0, len(embedding.states))
        if size < embedding.n_neighbours:
            raise ValueError(
                f"A library of {size} is smaller than the {embedding.n_neighbours} neighbours that "
                f"dimension {embedding.dimension} needs."
            )
    return np.array(sizes, np.int64)


def ccm_all_pairs(
    series: Mapping[str, Any] | Sequence[Any] | np.ndarray,
    *,
    dimension: int | None = None,
    delay: int | None = None,
    lag: Lag = None,
    exclusion: int | None = None,
    test: str = "auto",
    period: int | None = None,
    surrogates: int = 999,
    false_discovery_rate: float = 0.05,
    seed: int = 0,
    progress: Callable[[], Any] | None = None,
) -> AllPairs:
    """Cross-map every ordered pair with the full library. The other arguments are those of `ccm`.

    Args:
        series: A dict or a list of series, or a table (steps, n_series) with one per column. A
            data frame's column of dates or times becomes its index.
        false_discovery_rate: The expected fraction of false links among the `significant` ones.
        progress: A callback, called once per finished effect.

    Returns:
        Matrices (n_series, n_series) of skills, lags and p-values, indexed [cause, effect].
    """
    check_number("false_discovery_rate", false_discovery_rate, 0, 1)
    inputs = align_series(_to_named_series(series))
    timeline, n = Timeline(inputs[0].lengths), len(inputs)
    options = SignificanceOptions(test, period, surrogates, seed)
    values = np.hstack([item.values for item in inputs])
    owners = np.repeat(np.arange(n), [item.values.shape[1] for item in inputs])  # by column
    gap_keys = [item.has_gaps and np.isnan(item.values[:, 0]).tobytes() for item in inputs]
    skill, lags, p_value, dependence_p_value = np.full((4, n, n), np.nan)
    undetermined, tests = np.zeros((n, n), bool), np.full((n, n), "", object)
    errors: list[InsufficientDataError] = []  # A pair without overlap must not stop the others.

    def process_effect(target: int) -> tuple[float, ...]:
        effect = Embedding(inputs[target], timeline, dimension, delay, exclusion)
        finder = LinkFinder(effect, lag, dimension is None, options)
        groups = defaultdict(list)  # Causes with the same lag and gaps share a neighbour search.
        links, p_floor = {}, 1.0
        for source, cause in enumerate(inputs):
            try:
                if source != target:
                    links[source] = link = finder.find_link(cause)
                    groups[link.lag, gap_keys[source]].append(source)
            except InsufficientDataError as error:
                errors.append(error)
        for (group_lag, _), sources in groups.items():
            mask = np.bincount(sources, minlength=n).astype(bool)[owners]
            try:
                skills = finder.compute_skills(values.compress(mask, 1), group_lag)
            except InsufficientDataError as error:
                errors.append(error)
                continue
            sums = np.bincount(owners[mask], skills)
            skill[sources, target] = sums[sources] / np.bincount(owners)[sources]
            lags[sources, target] = group_lag
            undetermined[sources, target] = [links[source].undetermined for source in sources]
            for source in sources if surrogates else ():
                result = links[source].significance
                p_value[source, target] = links[source].compute_p_value(skill[source, target])
                dependence_p_value[source, target] = result.p_value
                tests[source, target], p_floor = result.test, min(p_floor, result.min_p_value)
        if progress:
            progress()
        return effect.dimension, effect.delay, effect.exclusion, p_floor

    *parameters, p_floors = zip(*map_parallel(process_effect, range(n)))
    if np.isnan(skill).all():
        raise errors[0]
    q_value, pairs = p_value.copy(), ~np.eye(n, dtype=bool)
    if surrogates:
        q_value[pairs] = _adjust_p_values(p_value[pairs])
        if count := np.isnan(dependence_p_value[pairs]).sum():
            warnings.warn(f"{count} of {pairs.sum()} pairs {_UNTESTABLE}", stacklevel=2)
        if count := np.sum(undetermined & ~np.isnan(dependence_p_value)):
            prefix = f"The direction is undetermined for {count} of {pairs.sum()} pairs"
            warnings.warn(f"{prefix}: {_UNDETERMINED}", stacklevel=2)
    return AllPairs(
        names=[item.name for item in inputs],
        skill=skill,
        lag=lags,
        test=tests,
        p_value=p_value,
        dependence_p_value=dependence_p_value,
        undetermined=undetermined,
        q_value=q_value,
        significant=q_value <= false_discovery_rate,
        min_p_value=min(p_floors),
        **dict(zip(("dimension", "delay", "exclusion"), map(np.array, parameters))),
    )


def _to_named_series(series: Any) -> dict[str, Any]:
    columns = series.swapaxes(0, 1) if isinstance(series, np.ndarray) else set_time_index(series)
    if not hasattr(columns, "items"):
        columns = {f"series {index}": data for index, data in enumerate(columns)}
    items = [(str(name), data) for name, data in columns.items()]
    if len(dict(items)) < max(len(items), 2):
        raise ValueError(f"series must hold at least 2 series with unique names, got {len(items)}.")
    return dict(items)


def _adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg q-values. An untested pair stays NaN, and counts as a hypothesis."""
    from scipy.stats import false_discovery_control

    q_values = false_discovery_control(np.nan_to_num(p_values, nan=1))
    return np.where(np.isnan(p_values), np.nan, q_values)
