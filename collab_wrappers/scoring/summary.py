"""Summaries over episodes or seeds, and the comparison of two teams."""

import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from collab_wrappers.scoring.results import INFO_KEY, Collaboration, Curve, Result

type ResultOrInfo = Result | Mapping[str, Any]


@dataclass(frozen=True)
class Estimate:
    """The mean of `n` values, their SD, and the half-width of the 95% interval (Student's t)."""

    n: int
    mean: float
    sd: float | None  # None for a single value
    ci95: float | None  # None for a single value

    @classmethod
    def of(cls, values: Iterable[float]) -> Estimate:
        """Return the estimate of the mean of independent `values`.

        >>> print(Estimate.of([1, 2, 3]))
        2.00 ± 2.48
        """
        from scipy.special import stdtrit

        array = np.fromiter(values, float)
        if array.size < 2:
            return cls(array.size, float(array.item()), None, None)
        sd = float(array.std(ddof=1))
        half_width = float(stdtrit(array.size - 1, 0.975)) * sd / array.size**0.5
        return cls(array.size, float(array.mean()), sd, half_width)

    @property
    def p_value(self) -> float:
        """The two-sided p-value against a mean of 0. It is 1 for a single value, or a mean of 0."""
        from scipy.special import stdtr

        if self.sd is None or not self.mean:
            return 1.0
        t_statistic = abs(self.mean) * self.n**0.5 / self.sd if self.sd else np.inf
        return 2 * float(stdtr(self.n - 1, -t_statistic))

    def __format__(self, spec: str) -> str:
        spec = spec or ".2f"
        return f"{self.mean:z{spec}}" + ("" if self.ci95 is None else f" ± {self.ci95:{spec}}")

    def __str__(self) -> str:
        return format(self)


@dataclass(frozen=True)
class Summary:
    """The aggregate of independent results."""

    values: list[float]  # their scores
    p_value: float  # Fisher's combination, against no response in any of them
    detected: float  # the fraction of results with p <= 0.05
    n_skipped: int = 0  # the number of invalid and duplicate results
    curve: Curve | None = None  # their mean convergence curve, if it was computed

    @classmethod
    def of(cls, rows: Sequence[tuple[float, float]], n_skipped: int = 0) -> Summary:
        """Return the summary of `rows`, which are (score, p-value) pairs."""
        scores, p_values = np.array(rows).T
        detected = float(np.mean(p_values <= 0.05))
        return cls(scores.tolist(), combine_p_values(p_values), detected, n_skipped)

    @property
    def score(self) -> Estimate:
        """The mean score and its interval."""
        return Estimate.of(self.values)

    def __repr__(self) -> str:
        return (
            f"Summary(score={self.score}, n={len(self.values)}, p_value={self.p_value:.2g}, "
            f"detected={self.detected:.0%}, n_skipped={self.n_skipped})"
        )


@dataclass(frozen=True)
class Comparison:
    """The first team's mean score minus the second's, with Welch's t-test."""

    difference: float
    ci95: float  # the half-width of the difference's 95% interval
    p_value: float  # two-sided


def _extract_rows(result: ResultOrInfo) -> list[list[float]]:
    """Return one row of score, p-value, validity and id, or one per world of a vector info."""
    info: Any = result.entries() if isinstance(result, Result) else result.get("final_info", result)
    info = info.get(INFO_KEY, info)
    prefix = "" if "score" in info else f"{INFO_KEY}_"
    if f"{prefix}score" not in info:
        raise ValueError("A result has no score: it needs a pendulum, and an episode's last info.")
    columns = [info[prefix + key] for key in ("score", "p_value", "valid")]
    columns.append(info.get(f"{prefix}id", columns[0]))
    table = np.column_stack([np.ravel(column) for column in columns])
    return table[np.ravel(info.get(f"_{prefix}score", [True] * len(table)))].tolist()


def combine_p_values(p_values: Sequence[float] | np.ndarray) -> float:
    """Return Fisher's combination of independent `p_values`, which never underflows to 0."""
    from scipy.stats import combine_pvalues

    if len(p_values) == 1:
        return float(p_values[0])
    return max(float(combine_pvalues(p_values).pvalue), sys.float_info.min)


def summarize(results: Iterable[ResultOrInfo]) -> Summary:
    """Return the `Summary` of the valid `results`. Those that share an episode count once.

    Args:
        results: Result objects or infos, or a single info. Infos may be nested, flat or vectorized.
    """
    results = [results] if isinstance(results, Mapping) else results
    rows = [row for result in results for row in _extract_rows(result)]
    unique_rows: dict[float, tuple[float, float]] = {}
    for score, p_value, valid, id in rows:
        if valid:
            unique_rows.setdefault(id, (score, p_value))
    if not unique_rows:
        message = f"None of the {len(rows)} results is valid; see collaboration_result.reason."
        raise ValueError(message)
    return Summary.of(list(unique_rows.values()), len(rows) - len(unique_rows))


def summarize_influence(results: Iterable[Collaboration]) -> dict[tuple[str, str], Summary]:
    """Return a `Summary` for each (source, target) in the `influence` of any of `results`."""
    rows: dict[tuple[str, str], dict[int, tuple[float, float]]] = defaultdict(dict)
    for result in results:
        for pair, row in result.influence.items():
            rows[pair].setdefault(result.id, row)
    return {pair: Summary.of(list(rows[pair].values())) for pair in sorted(rows)}


def compare(first: Iterable[Any], second: Iterable[Any]) -> Comparison:
    """Return the `Comparison` of two teams' scores, which must come from equally long episodes.

    Args:
        first: At least two results, infos, evaluations or numbers of one team.
        second: The same for the other team.
    """
    return compare_means(_extract_scores(list(first)), _extract_scores(list(second)))


def _extract_scores(entries: list[Any]) -> list[float]:
    if all(isinstance(entry, Result | Mapping) for entry in entries):
        return summarize(entries).values
    return [float(entry if np.isscalar(entry) else entry.score.mean) for entry in entries]  # type: ignore[arg-type]


def compare_means(first: Iterable[float], second: Iterable[float]) -> Comparison:
    """Return Welch's comparison of two samples, such as two teams' scores over training seeds."""
    from scipy.stats import ttest_ind

    a, b = np.array(list(first), float), np.array(list(second), float)
    if min(a.size, b.size) < 2:
        raise ValueError(f"A comparison needs 2 valid results per team, got {a.size} and {b.size}.")
    if not (np.ptp(a) or np.ptp(b)):
        return Comparison(float(a[0] - b[0]), 0.0, float(a[0] == b[0]))
    with warnings.catch_warnings(action="ignore"):  # SciPy warns if one sample is constant.
        test = ttest_ind(a, b, equal_var=False)
    low, high = test.confidence_interval()
    return Comparison(float(a.mean() - b.mean()), float(high - low) / 2, float(test.pvalue))
