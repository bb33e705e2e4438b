"""The result of scoring a recording, as a table, JSON and a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from _pursuit.checks import sanitize_text
from collab_wrappers.plots import create_figure, plot_convergence, plot_influence
from pursuit_lab.reporting.figures import get_team_style
from pursuit_lab.reporting.tables import Table, format_p_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordingScore:
    """The result of `score`. Matrices are indexed [source, target], and NaN where not measured."""

    team: Sequence[str]
    numbers: dict[str, float]  # scalar results, under the keys of `info["collaboration"]`
    cells: np.ndarray  # (3, n, n): influence (without a probe, skill), p-values and counts
    curves: dict[str, Any]  # skill against library size, by label
    measured: str  # a description of the measured quantity
    test: str  # a description of the significance test
    notes: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the keys of `info["collaboration"]`, and the p-value of each pair."""
        data = {"agents": list(self.team), **self.numbers}
        if "score" in self.numbers:
            data["influence"] = np.nan_to_num(self.cells[0]).tolist()
            data["influence_count"] = np.nan_to_num(self.cells[2]).tolist()
        else:
            data["shared_motion_matrix"] = np.ma.masked_invalid(self.cells[0]).tolist()
        data["pair_p"] = np.ma.masked_invalid(self.cells[1]).tolist()
        return data | {"measured": self.measured, "test": self.test, "notes": list(self.notes)}

    def __repr__(self) -> str:
        numbers = self.numbers
        if "score" in numbers:
            p_value = format_p_value(numbers["p_value"])
            headline = f"Collaboration score {numbers['score']:z.2f} (p {p_value})"
            caption = "Influence of the row's agent on the column's, above chance (p-value)"
        else:
            headline = f"Shared motion {numbers['shared_motion']:z.2f}"
            caption = "Cross-map skill of the row's position from the column's embedding (p-value)"
        rows = [
            [name, *map(_format_cell, values, p_values)]
            for name, values, p_values in zip(self.team, self.cells[0], self.cells[1])
            if not np.isnan(values).all()
        ]
        lines = [
            f"{headline} over {numbers['n_steps']:,.0f} steps.",
            f"Measured: {self.measured}.",
            f"Test: {self.test}.",
            *self.notes,
        ]
        table = f"\n\n{Table(caption, ['', *self.team], rows)}" if rows else ""
        return "\n".join(map(sanitize_text, lines)) + table

    def figure(self) -> Figure:
        """Return a figure of the convergence curves beside the matrix."""
        panel_count = 1 + int(not np.isnan(self.cells).all())
        with create_figure(5.5 * panel_count, 4.4) as figure:
            curve_axes, *matrix_axes = figure.subplots(1, panel_count, squeeze=False)[0]
            for index, (name, curve) in enumerate(self.curves.items()):
                plot_convergence(curve, curve_axes, label=name, **get_team_style(index))
            figure.legend(loc="outside lower left", ncols=3)
            has_probe = "score" in self.numbers
            title = "Convergence" if has_probe else "Convergence of the strongest pairs"
            curve_axes.set_title(title)
            for axes in matrix_axes:
                plot_influence(self.cells[0], self.team, axes)
                axes.set_title("Influence" if has_probe else "Shared motion, not collaboration")
        return figure


def _format_cell(value: float, p_value: float) -> str:
    return "-" if np.isnan(value) else f"{value:z.2f} ({format_p_value(p_value)})"
