"""The result of `compare` over several benchmarks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from collab_wrappers import Estimate
from pursuit_lab.reporting import figures
from pursuit_lab.reporting.results import build_footnotes, choose_decimals, format_verdict
from pursuit_lab.reporting.tables import Row, Table, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pursuit_lab.experiments.comparison import Ranking


@dataclass(frozen=True, repr=False)
class BenchmarkTable(Tabular):
    """Benchmarks by algorithms. `rankings` holds the comparison within each benchmark."""

    rankings: dict[str, Ranking]

    def rows(self) -> list[Row]:
        """Return the row of `Ranking.rows` for each benchmark and algorithm."""
        return [{"benchmark": name} | row for name, r in self.rankings.items() for row in r.rows()]

    def pairs(self) -> list[Row]:
        """Return the tests of `Ranking.pairs`, which are corrected within each benchmark."""
        return [{"benchmark": name} | row for name, r in self.rankings.items() for row in r.pairs()]

    def tables(self) -> list[Table]:
        """Return one table, with a column per algorithm. "-" marks one that was not run."""
        algorithms = list({name: None for r in self.rankings.values() for name in r.values})
        rows, footnotes = [], []
        for benchmark, ranking in self.rankings.items():
            columns = {name: _format_cells(ranking, name) for name in ranking.values}
            for index, label in enumerate(next(iter(columns.values()))):
                cells = [columns[name][label] if name in columns else "-" for name in algorithms]
                rows.append(["" if index else benchmark, label, *cells])
            footnotes += build_footnotes(
                {f"{n} in {benchmark}": t for n, t in ranking.teams.items()}
            )
        caption = "Means over training seeds. ± is the 95% interval"
        return [Table(caption, ["benchmark", "metric", *algorithms], rows, footnotes)]

    def figure(self) -> Figure:
        """Plot each algorithm's benefit, with a panel per benchmark."""
        teams = {name: ranking.teams for name, ranking in self.rankings.items()}
        if not all(t and all(team.benefit for team in t.values()) for t in teams.values()):
            raise ValueError("The figure needs evaluations with a benefit, not plain numbers.")
        return figures.plot_benchmark_benefits(teams)


def _format_cells(ranking: Ranking, algorithm: str) -> dict[str, str]:
    values: dict[str, Any] = ranking.values[algorithm]
    cells = {"seeds": str(len(next(iter(values.values()))))}
    if not (team := ranking.teams.get(algorithm)):
        return cells | {metric: str(Estimate.of(seeds)) for metric, seeds in values.items()}
    # In our own game, the short episodes are those of the benefit.
    prefix = "short_" * ("short_reward" in values)
    decimals = max(map(choose_decimals, ranking.teams.values()))
    formats = {"return": (f"{prefix}reward", decimals), "benefit": ("benefit", decimals)}
    for label, (metric, digits) in (formats | {"score": (f"{prefix}score", 2)}).items():
        if metric in values:
            cells[label] = f"{Estimate.of(values[metric]):.{digits}f}"
    return cells | {"verdict": format_verdict(team)}
