"""`pursuit-collab calibrate`: false-positive rates and power, on teams with known ground truth."""

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from _pursuit.checks import check_choice, check_integer
from _pursuit.output.directory import OutputDirectory
from _pursuit.storage import FileFormat
from _pursuit.streams import derive_seed
from collab_wrappers import Summary, plots
from pursuit_lab.experiments import controls, power
from pursuit_lab.experiments.blind_teams import MPE2_ROW
from pursuit_lab.reporting.figures import get_team_style
from pursuit_lab.reporting.tables import Table, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CALIBRATION = FileFormat("calibration", 1)
_JSON_FILE, _FIGURE_FILE = "calibration.json", "calibration.png"
# By stored key, in printed order: the function that yields a table's rows, and its first seed label.
_TABLES: dict[str, tuple[Callable[[int, Iterator[int]], Iterator[tuple[str, Any]]], int]] = {
    "false_alarms": (power.measure_false_positives, 0),
    "stiffness": (power.measure_by_stiffness, 10),
    "length": (power.measure_by_length, 19),
    "team_size": (power.measure_by_team_size, 27),
    "games": (controls.measure_games, 51),
    "one_agent": (controls.measure_single_agents, 48),
    "benefit": (controls.measure_benefits, 49),
    "stand_ins": (controls.measure_counterfactual_realism, 50),
}
_SCORE_TABLE_LABELS = {  # the caption, and the header of the first column
    "false_alarms": ("False positives at p <= 0.05 (mean score); {} results per team", "team"),
    "stiffness": ("Springs, by statistic", "stiffness"),
    "length": ("Detection by steps", "team"),
    "team_size": ("Detection by team size", "team"),
    "games": ("Detection under other rules", "game"),
    "one_agent": ("One agent's own score, with teammates that respond", "agent"),
}
_PANELS = [  # the table, the x label, and whether y is the mean score instead of the detection rate
    ("stiffness", "spring stiffness", False),
    ("stiffness", "spring stiffness", True),
    ("length", "steps in one episode", False),
    ("team_size", "predators", False),
]


@dataclass(frozen=True, repr=False)
class Calibration(Tabular):
    """The measured tables. A row of a score table maps each column to a `Summary`."""

    episodes: int
    results: dict[str, dict[str, Any]]  # by table, then by row

    def tables(self) -> list[Table]:
        """Return the measured tables. A score cell is the rate of p <= 0.05 and the mean score."""
        return [self._format_table(key, rows) for key, rows in self.results.items()]

    def _format_table(self, key: str, rows: dict[str, Any]) -> Table:
        if key == "benefit":
            return Table(
                "The benefit of teams with known ground truth, against the evader",
                ["team", "evaluations", "mean benefit", "significant", "verdicts"],
                [[name, *_format_benefit(row)] for name, row in rows.items()],
                [] if MPE2_ROW in rows else ["MPE2 was not measured: pip install mpe2."],
            )
        if key == "stand_ins":
            return Table(
                "Accuracy of a classifier of counterfactual and real teammates; 50% is chance",
                ["team", "on 1 step", "on 4 steps"],
                [[name, *(f"{rate:.1%}" for rate in row)] for name, row in rows.items()],
            )
        caption, first_column = _SCORE_TABLE_LABELS[key]
        cells = [[first_column, *map(str, next(iter(rows.values())))]]
        for name, row in rows.items():
            cells.append([name, *(f"{s.detected:.1%} ({s.score.mean:z.3f})" for s in row.values())])
        if key == "stiffness":  # It is printed transposed, with each statistic's detection limit.
            limits = ["80% detected at", *map(_format_detection_limit, rows.values())]
            cells = [*map(list, zip(*cells)), limits]
        return Table(caption.format(self.episodes), cells[0], cells[1:])

    def figure(self) -> Figure:
        """Plot power against stiffness, steps and team size, and the score against stiffness."""
        panels = [panel for panel in _PANELS if panel[0] in self.results]
        row_count, column_count = -(-len(panels) // 2), min(len(panels), 2)
        with plots.create_figure(5 * column_count, 3.5 * row_count) as figure:
            for number, (key, x_label, is_score) in enumerate(panels, 1):
                ax = figure.add_subplot(row_count, column_count, number)
                for index, (name, row) in enumerate(self.results[key].items()):
                    xs = [x for x in row if x != power.POOLED]
                    ys = [row[x].score.mean if is_score else row[x].detected for x in xs]
                    ax.plot(xs, ys, label=name, markersize=4, **get_team_style(index))
                chance = 0 if is_score else 0.05
                ax.axhline(chance, color=plots.CHANCE_COLOUR, ls="--", lw=1, label="chance")
                scale = "linear" if key == "team_size" else "log"
                ax.set(xscale=scale, xlabel=x_label, ylim=(-0.05, 1.05))
                ax.set_ylabel("mean score" if is_score else "detection rate at p ≤ 0.05")
                ax.set_xticks(xs, [f"{x:g}" for x in xs])
                ax.minorticks_off()
                ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
        return figure

    def encode_files(self) -> dict[str, bytes]:
        """Return the JSON file and, if a plotted table was measured, the figure, by file name."""
        content: dict[str, Any] = {"episodes": self.episodes} | self.results
        for key in self.results.keys() & _SCORE_TABLE_LABELS:
            content[key] = {name: _serialize_row(row) for name, row in self.results[key].items()}
        files = {_JSON_FILE: CALIBRATION.serialize(content, 1).encode()}
        if any(key in self.results for key, *_ in _PANELS):
            files[_FIGURE_FILE] = plots.encode_figure(self.figure())
        return files


def _serialize_row(row: dict[Any, Summary]) -> dict[Any, Any]:
    keys = "p_value", "detected", "n_skipped"
    return {
        column: {"score": asdict(summary.score)} | {key: getattr(summary, key) for key in keys}
        for column, summary in row.items()
    }


def _format_benefit(row: dict[str, Any]) -> list[str]:
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in row["verdicts"].items()) or "-"
    return [
        str(row["evaluations"]),
        f"{row['benefit']:z.3g}",
        f"{row['significant']:.1%}",
        verdicts,
    ]


def _format_detection_limit(row: dict[float, Summary]) -> str:
    """Return the stiffness at which power first reaches 80%, interpolated on a log scale."""
    for low, high in itertools.pairwise(row):
        if (rates := [row[low].detected, row[high].detected])[0] < 0.8 <= rates[1]:
            return f"{np.exp(np.interp(0.8, rates, np.log([low, high]))):.2f}"
    return "-"


def run_calibration(
    outputs: OutputDirectory,
    episodes: int = 200,
    seed: int = 0,
    tables: Collection[str] = tuple(_TABLES),
) -> Calibration:
    """Measure `tables`, given by their stored keys, and write them to `outputs`.

    `episodes` is the number of results per cell. A table's seeds do not depend on the other tables.
    """
    check_integer("episodes", episodes, 2, 1_000)
    check_integer("seed", seed, 0)
    for key in tables:
        check_choice("table", key, list(_TABLES))
    results: dict[str, dict[str, Any]] = {key: {} for key in _TABLES if key in tables}
    subset = list(results) if len(results) < len(_TABLES) else []
    outputs.reserve([_JSON_FILE, _FIGURE_FILE], [episodes, seed, *subset])
    for key in results:
        measure_rows, first_label = _TABLES[key]
        seeds = (derive_seed(seed, label) for label in itertools.count(first_label))
        results[key] = dict(tqdm(measure_rows(episodes, seeds), key, unit=" rows"))
    calibration = Calibration(episodes, results)
    outputs.write(calibration.encode_files())
    return calibration
