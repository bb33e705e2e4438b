"""Plots of results. Each function draws on `ax`, or on new axes if it is None, and returns them."""

import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from collab_wrappers.scoring.results import Curve, ScoreOverTime

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from collab_wrappers.causality.analysis import CrossMap

CHANCE_COLOUR = "0.55"
_OVERLAP_TOLERANCE = 0.015  # fraction of an axis within which two points cover each other
_LINE_STYLE: dict[str, Any] = {"marker": "o", "markersize": 4}
_RC_PARAMS: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,  # Users' names may contain "$".
    "pdf.fonttype": 42,  # Many venues reject Type 3 fonts.
    "svg.hashsalt": "pursuit-collab",
}


@contextmanager
def create_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a styled, windowless figure, sized in inches. Overlapping series are stacked on exit."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_RC_PARAMS):
        yield (figure := Figure((width, height), dpi=110, layout="constrained"))
        for ax in figure.axes:
            _stack_overlapping_series(ax)


def _stack_overlapping_series(ax: Axes) -> None:
    """Draw a series that coincides with earlier ones larger and behind them. No point is moved."""
    ax.autoscale_view()
    to_axes_fraction = ax.transScale + ax.transLimits
    error_bars = {container[0]: container[2] for container in ax.containers if len(container) == 3}
    drawn: list[tuple[np.ndarray, int, float]] = []  # points, depth, marker size
    for line in ax.lines:
        if line.get_marker() not in line.filled_markers:
            continue
        points = to_axes_fraction.transform(np.asarray(line.get_xydata()))
        sizes = {depth: size for other, depth, size in drawn if _is_overlapping(points, other)}
        depth = next(depth for depth in itertools.count() if depth not in sizes)
        size, width = line.get_markersize(), line.get_linewidth() + 1.5 * depth
        size = max(size + 4 * depth, sizes[depth - 1] + 4) if depth else size
        drawn.append((points, depth, size))
        line.set(markersize=size, linewidth=width, zorder=2.4 - depth / 100)
        for bars in error_bars.get(line, ()):
            bars.set(linewidth=width, zorder=1.9 - depth / 100)


def _is_overlapping(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether most points of the shorter series are covered by points of the other."""
    shorter, longer = sorted((first, second), key=len)
    distances = np.abs(shorter[:, None] - longer).max(axis=2)
    return 2 * (distances < _OVERLAP_TOLERANCE).any(axis=1).sum() > len(shorter)


def encode_figure(figure: Figure, file_format: str = "png") -> bytes:
    """Return `figure` in `file_format`, without a date, so that equal figures give equal bytes."""
    import matplotlib

    buffer = io.BytesIO()
    metadata = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(file_format.lower())
    with matplotlib.rc_context(_RC_PARAMS):
        figure.savefig(buffer, format=file_format, metadata=metadata)
    return buffer.getvalue()


def _create_axes() -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def plot_convergence(curve: Curve | CrossMap, ax: Axes | None = None, **line: Any) -> Axes:
    """Plot skill against library size, over the 95% band of the null, and return the axes.

    Args:
        curve: A result's `curve`, or the result of `ccm`, which has no band.
        ax: The axes to draw on; by default new ones.
        line: Keyword arguments for matplotlib's `plot`, such as `label` and `color`.
    """
    from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

    ax = ax or _create_axes()
    ax.plot(curve.library_sizes, curve.skill, **_LINE_STYLE | line)
    if isinstance(curve, Curve) and curve.chance:
        _draw_chance_band(ax, curve.library_sizes, np.array(curve.chance), curve.chance_sd)
    ax.axhline(0, color=CHANCE_COLOUR, lw=0.6, zorder=0)
    ax.set(xscale="log", xlabel="library size (states)", ylabel="cross-map skill")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.xaxis.set_minor_formatter(NullFormatter())
    return ax


def plot_over_time(course: ScoreOverTime, ax: Axes | None = None, **line: Any) -> Axes:
    """Plot the score by step, over the 95% band of the null, and return the axes.

    Args:
        course: What a result's `over_time()` returned.
        ax: The axes to draw on; by default new ones.
        line: Keyword arguments for matplotlib's `plot`.
    """
    ax = ax or _create_axes()
    ax.plot(course.steps, course.score, **_LINE_STYLE | line)
    _draw_chance_band(ax, course.steps, 0, course.chance_sd)
    ax.set(xlabel="step of the episode", ylabel="score")
    return ax


def _draw_chance_band(ax: Axes, x: Sequence[float], mean: Any, sd: Sequence[float]) -> None:
    label, margin = None if ax.collections else "chance (95%)", 1.96 * np.array(sd)
    low, high = mean - margin, mean + margin
    ax.fill_between(x, low, high, color=CHANCE_COLOUR, alpha=0.15, lw=0, label=label)


def plot_influence(
    matrix: Any,
    names: Sequence[str],
    ax: Axes | None = None,
    p_values: Any = None,
    limit: float = 1,
    colorbar: bool = True,
) -> Axes:
    """Plot an influence matrix as a heat map, and return the axes.

    Args:
        matrix: Shape (n, n), indexed [source, target]. NaN is grey.
        names: The n labels of its rows and columns.
        ax: The axes to draw on; by default new ones.
        p_values: Shape (n, n). Cells with p ≤ 0.05 are marked with *.
        limit: The colour scale spans -`limit` to `limit`.
        colorbar: Whether to draw the scale. Pass False for panels that share one.
    """
    ax, matrix = ax or _create_axes(), np.array(matrix, float)
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
    if colorbar:
        ax.figure.colorbar(image, ax=ax, shrink=0.8)
    decimals = max(1, 2 - int(np.ceil(np.log10(limit))))
    ax.set(facecolor="0.85", xlabel="target", ylabel="source")
    rotation, alignment = (45, "right") if max(map(len, names)) > 3 else (0, "center")
    ax.set_xticks(range(len(names)), names, rotation=rotation, ha=alignment, parse_math=False)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    for (i, j), value in np.ndenumerate(matrix):
        if len(names) <= 10 and not np.isnan(value):
            marker = "*" if p_values is not None and p_values[i][j] <= 0.05 else ""
            text, color = f"{value:z.{decimals}f}{marker}", "w" if abs(value) > 0.6 * limit else "k"
            ax.text(j, i, text, ha="center", va="center", size=8, color=color)
    return ax
