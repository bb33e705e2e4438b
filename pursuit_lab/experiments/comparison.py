"""`compare`: significance tests between algorithms, over their training seeds."""

import itertools
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from collab_wrappers import Estimate
from collab_wrappers.scoring.summary import compare_means
from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.experiments.benchmarks import BenchmarkTable
from pursuit_lab.reporting import figures
from pursuit_lab.reporting.results import (
    Evaluation,
    Results,
    build_footnotes,
    describe_opponents,
    format_verdict,
)
from pursuit_lab.reporting.tables import Row, Table, Tabular, flatten_estimates, format_p_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METRIC_LABELS = {
    "short_reward": "reward in 25 steps",
    "reward": "reward in long episodes",
    "short_score": "score in 25 steps",
    "score": "score in long episodes",
    "strength": "strength",
    "benefit": "benefit",
}


@dataclass(frozen=True, repr=False)
class Ranking(Tabular):
    """The result of `compare`. `rows` returns the estimates, and `pairs` the pairwise tests."""

    values: dict[str, dict[str, list[float]]]  # by algorithm, then by metric: one per seed
    teams: dict[str, Measurement]  # aggregated over seeds; empty if the entries were numbers

    def rows(self) -> list[Row]:
        """Return per algorithm the seed count, the verdict, and each metric's mean and 95% half-width."""
        rows = []
        for name, metrics in self.values.items():
            row: Row = {"algorithm": name, "n": len(next(iter(metrics.values())))}
            if team := self.teams.get(name):
                row |= {"verdict": team.verdict, "reason": team.reason}
            rows.append(row | flatten_estimates({k: Estimate.of(v) for k, v in metrics.items()}))
        return rows

    def pairs(self) -> list[Row]:
        """Return per metric and pair Welch's test, and P(a seed of `first` beats one of `second`).

        `p_adjusted` is corrected for the number of all these tests, by Holm's method.
        """
        rows: list[dict[str, Any]] = []
        for first, second in itertools.combinations(self.values, 2):
            for metric in self.values[first]:
                samples = self.values[first][metric], self.values[second][metric]
                if min(map(len, samples)) > 1:
                    probability = float(np.sign(np.subtract.outer(*samples)).mean() + 1) / 2
                    row = {"metric": metric, "first": first, "second": second}
                    row |= vars(compare_means(*samples))
                    rows.append(row | {"probability_of_improvement": probability})
        adjusted = 0.0
        for rank, test in enumerate(sorted(rows, key=lambda row: row["p_value"])):
            adjusted = max(adjusted, min(1.0, (len(rows) - rank) * test["p_value"]))
            test["p_adjusted"] = adjusted
        return rows

    def tables(self) -> list[Table]:
        """Return the table of estimates and, if any pair was tested, that of the tests."""
        metrics = list(next(iter(self.values.values())))
        episodes = [f", per {team.episode}" for team in self.teams.values() if team.third_party]
        caption = (
            f"Means over training seeds{''.join(episodes[:1])}. "
            f"{describe_opponents(self.teams.values())}± is the 95% interval"
        )
        labels = _METRIC_LABELS if "short_reward" in metrics else {}
        header = ["algorithm", *["verdict"] * bool(self.teams), "seeds"]
        header += [labels.get(metric, metric) for metric in metrics]
        rows = []
        for name, values in self.values.items():
            verdict = [format_verdict(self.teams[name])] if self.teams else []
            estimates = [str(Estimate.of(values[metric])) for metric in metrics]
            rows.append([name, *verdict, str(len(values[metrics[0]])), *estimates])
        tests = Table(
            "The first less the second, by Welch's t-test with Holm's correction",
            ["metric", "first", "second", "difference", "p", "P(first is higher)"],
            [_format_test(test, labels) for test in self.pairs()],
        )
        means = Table(caption, header, rows, build_footnotes(self.teams))
        return [means, tests] if tests.rows else [means]

    def figure(self) -> Figure:
        """Plot response against benefit, with intervals over seeds."""
        if not self.teams:
            raise ValueError("The figure needs evaluations, not plain numbers.")
        return figures.plot_verdicts(self.teams)


def _format_test(test: dict[str, Any], labels: dict[str, str]) -> list[str]:
    names = labels.get(test["metric"], test["metric"]), test["first"], test["second"]
    difference = f"{test['difference']:z.2f} ± {test['ci95']:.2f}"
    probability = f"{test['probability_of_improvement']:.2f}"
    return [*names, difference, format_p_value(test["p_adjusted"]), probability]


def compare(algorithms: Mapping[str, Iterable[Any]]) -> Any:
    """Compare algorithms, given one entry per training seed.

    Args:
        algorithms: The entries of each algorithm, by name. An entry is an `Evaluation`, its output
            directory, a number, or a dict of numbers by metric. Evaluations are grouped by their
            environment. To name the benchmarks yourself, give `{algorithm: {benchmark: entries}}`.

    Returns:
        A `Ranking`, with each algorithm's estimates and the pairwise tests; or, for several
        benchmarks, a `BenchmarkTable`.

    Example:
        >>> (pair,) = compare({"new": [4, 5, 6], "old": [1, 2, 3]}).pairs()
        >>> round(pair["p_value"], 3), pair["probability_of_improvement"]
        (0.021, 1.0)
    """
    if not isinstance(algorithms, Mapping) or not algorithms:
        raise TypeError("compare takes a dict from algorithm name to a list, one entry per seed.")
    benchmarks: dict[str, dict[str, list[Any]]] = {}
    for name, given in algorithms.items():
        groups: Any = given if isinstance(given, Mapping) and given else {None: given}
        for benchmark, seeds in groups.items():
            for entry in _load_entries(name, seeds):
                label = _get_benchmark_name(entry) if benchmark is None else str(benchmark)
                benchmarks.setdefault(label, {}).setdefault(str(name), []).append(entry)
    if len(algorithms) > 1 and all(len(entries) < 2 for entries in benchmarks.values()):
        raise ValueError(f"Compared teams must play the same game, got {sorted(benchmarks)}.")
    rankings = {label: _rank_algorithms(entries) for label, entries in benchmarks.items()}
    is_named = any(isinstance(given, Mapping) for given in algorithms.values())
    return BenchmarkTable(rankings) if is_named or len(rankings) > 1 else rankings.popitem()[1]


def _get_benchmark_name(entry: Any) -> str:
    is_third_party = isinstance(entry, Measurement) and entry.third_party
    return entry.episode.removeprefix("episode of ") if is_third_party else "pursuit-collab"


def _rank_algorithms(entries: dict[str, list[Any]]) -> Ranking:
    all_entries = list(itertools.chain(*entries.values()))
    measurements = all_entries if all(isinstance(e, Measurement) for e in all_entries) else []
    if len(prey := {entry.prey for entry in measurements}) > 1:
        raise ValueError(f"Compared teams must play against the same prey, got {sorted(prey)}.")
    if len(games := {entry.episode for entry in measurements}) > 1:
        raise ValueError(f"Compared teams must play the same game, got {sorted(games)}.")
    if len(lengths := {e.long_episode for e in measurements} - {Measurement.long_episode}) > 1:
        raise ValueError(f"Scores of different lengths are not comparable, got {sorted(lengths)}.")
    table = {name: list(map(_extract_metrics, seeds)) for name, seeds in entries.items()}
    if not all(entry.short_scores for entry in measurements):  # stored by an earlier release
        for row in itertools.chain(*table.values()):
            row.pop("short_score", None)
    if len(metrics := {frozenset(row) for rows in table.values() for row in rows}) > 1:
        raise ValueError(f"Every entry needs the same metrics, got {sorted(map(sorted, metrics))}.")
    for name, rows in table.items():
        if not np.isfinite([list(row.values()) for row in rows]).all():
            raise ValueError(f"An entry of {name!r} is NaN or infinite.")
        if measurements and len({tuple(row.values()) for row in rows}) < len(rows):
            raise ValueError(f"{name!r} has one evaluation twice. Use distinct seeds or trainings.")
    order = list(next(iter(table.values()))[0])
    return Ranking(
        {name: {key: [row[key] for row in rows] for key in order} for name, rows in table.items()},
        {name: Measurement.over_seeds(seeds) for name, seeds in entries.items() if measurements},
    )


def _load_entries(name: str, seeds: Any) -> list[Any]:
    entries = list(seeds) if isinstance(seeds, Iterable) and not isinstance(seeds, str) else [seeds]
    if not entries:
        raise ValueError(f"{name!r} has no entries.")
    entries = [Results.load(e) if isinstance(e, str | os.PathLike) else e for e in entries]
    return [entry.measurement if isinstance(entry, Evaluation) else entry for entry in entries]


def _extract_metrics(entry: Any) -> dict[str, float]:
    if isinstance(entry, Measurement):
        keys = [k for k in _METRIC_LABELS if not (entry.third_party and k.startswith("short_"))]
        if entry.scores:  # One metric of the response suffices, and each one raises `p_adjusted`.
            keys.remove("strength")
        return {key: estimate.mean for key in keys if (estimate := getattr(entry, key))}
    if isinstance(entry, Mapping):
        return {str(key): float(value) for key, value in entry.items()}
    if isinstance(entry, numbers.Real | Estimate):
        return {"value": entry.mean if isinstance(entry, Estimate) else float(entry)}
    raise TypeError(f"An entry must be an evaluation, a number or a dict, got {type(entry)}.")
