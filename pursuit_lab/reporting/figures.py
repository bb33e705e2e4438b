"""The figures of a report. Each shows the metrics that were measured, and names their episodes."""

import math
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from collab_wrappers import plots
from pursuit_lab.evaluation.measurement import Measurement

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Teams = Mapping[str, Measurement]
type LearningCurve = Sequence[Mapping[str, float]]
_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#8C6D31")
_MARKERS = "osD^vP"
_CHANCE_STYLE: dict[str, Any] = {"color": plots.CHANCE_COLOUR, "lw": 1, "ls": "--"}
_ZERO_STYLE = _CHANCE_STYLE | {"lw": 0.6, "ls": "-"}
_INCONCLUSIVE_STYLE: dict[str, Any] = {"marker": "X", "markerfacecolor": "white", "markersize": 10}


def get_team_style(index: int) -> dict[str, Any]:
    """Return matplotlib's `color` and `marker` for the team at `index`."""
    marker_index, color_index = divmod(index, len(_COLORS))
    return {"color": _COLORS[color_index], "marker": _MARKERS[marker_index % len(_MARKERS)]}


def _format_episode(teams: Teams, is_long: bool = False, plural: bool = False) -> str:
    team = next(iter(teams.values()))
    episode = team.long_episode if is_long else team.episode
    return (episode.replace("episode", "episodes", 1) if plural else episode)[:40]


def _compute_size(axes_width: float, labels: Collection[str]) -> tuple[float, float]:
    """Return the width and height in inches of a figure with a legend of `labels`."""
    return axes_width + 0.7 + 0.075 * min(max(map(len, labels)), 80), max(3.8, 0.22 * len(labels))


def _add_legend(figure: Figure, ax: Axes) -> None:
    """Teams' labels must begin with a space, since matplotlib drops any that begin with `_`."""
    entries = sorted(zip(*ax.get_legend_handles_labels()), key=lambda e: e[1].startswith("chance"))
    labels = [label.strip()[:80] for _, label in entries]
    figure.legend([handle for handle, _ in entries], labels, loc="outside right upper")


def select_response_metric(teams: Teams) -> str | None:
    """Return the attribute that measures the response of all `teams`, or None if there is none.

    `short_score` is preferred, since it comes from the episodes of the return and the benefit.
    Files of earlier releases lack it.
    """
    metrics = ("short_score", "score", "strength")
    return next((key for key in metrics if all(getattr(t, key) for t in teams.values())), None)


def _plot_against_response(teams: Teams, metric: str, labels: Sequence[str]) -> Figure:
    """Plot `metric`, with 95% intervals, against the response or else against the team's index."""
    response = select_response_metric(teams)
    with plots.create_figure(*_compute_size(5.5, labels)) as figure:
        ax = figure.subplots()
        ax.axhline(0, **_CHANCE_STYLE if metric == "benefit" else _ZERO_STYLE)
        for index, (label, team) in enumerate(zip(labels, teams.values())):
            if y := getattr(team, metric):
                estimate = response and getattr(team, response)
                x, x_error = (estimate.mean, estimate.ci95) if estimate else (index, None)
                marker = get_team_style(index)
                if team.verdict == "inconclusive":
                    marker |= _INCONCLUSIVE_STYLE
                ax.errorbar(x, y.mean, y.ci95, x_error, label=f" {label}", lw=1, **marker)
        if response == "strength":
            ax.axvline(0, **_CHANCE_STYLE)
            ax.set_xlabel("response (strength, per action)")
        elif response:
            ax.axvline(0, **_CHANCE_STYLE, label="chance")
            episodes = _format_episode(teams, is_long=response == "score", plural=True)
            ax.set_xlabel(f"response (score in {episodes})")
        else:
            ax.set(xlabel="team", xticks=[], xlim=(-1, len(teams)))
        quantity = "benefit" if metric == "benefit" else "return"
        ax.set_ylabel(f"{quantity} per {_format_episode(teams)}")
        if prey_names := sorted({team.prey for team in teams.values()} - {"none", ""}):
            role = "Other agents" if any(team.third_party for team in teams.values()) else "Prey"
            ax.set_title(f"{role}: {' or '.join(prey_names)[:60]}")
        _add_legend(figure, ax)
    return figure


def plot_verdicts(teams: Teams) -> Figure:
    """Plot each team's benefit against its response; without any benefit, its return."""
    if not any(team.benefit for team in teams.values()):
        return plot_tradeoff(teams)
    labels = [f"{name[:60]}: {team.verdict}" for name, team in teams.items()]
    return _plot_against_response(teams, "benefit", labels)


def plot_tradeoff(teams: Teams) -> Figure:
    """Plot each team's return against its response."""
    labels = [name + ": inconclusive" * (t.verdict == "inconclusive") for name, t in teams.items()]
    return _plot_against_response(teams, "short_reward", labels)


def plot_convergence(teams: Teams) -> Figure:
    """Plot each team's convergence curve, with a second panel if the study's protocol was run."""
    panels = {"Isolated pendulum (the default)": [team.scores for team in teams.values()]}
    if any(study_scores := [(team.own_prey or team).study_protocol for team in teams.values()]):
        panels["The study's protocol and prey"] = study_scores
    with plots.create_figure(*_compute_size(4.2 * len(panels), teams)) as figure:
        axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for ax, (title, summaries) in zip(axes, panels.items()):
            for index, (name, summary) in enumerate(zip(teams, summaries)):
                if summary and summary.curve:
                    style = get_team_style(index)
                    plots.plot_convergence(summary.curve, ax, label=f" {name}", **style)
            ax.set_title(f"{title}\n{_format_episode(teams, is_long=True, plural=True)}")
            ax.label_outer()
        _add_legend(figure, axes[0])
    return figure


def plot_agent_matrices(teams: Teams) -> Figure:
    """Plot each team's score and benefit by source and target, with one color scale per metric."""
    metrics: dict[str, Any] = {}  # each team's values and p-values, the color limit, the episodes
    if any(team.influence for team in teams.values()):
        scores = [(team.influence, team.influence_p) for team in teams.values()]
        metrics["score"] = scores, 1, f"in {_format_episode(teams, is_long=True, plural=True)}"
    if any(pairs := [team.benefits.pairs if team.benefits else [] for team in teams.values()]):
        means = [[[cell and cell.mean for cell in row] for row in matrix] for matrix in pairs]
        p_values = [[[cell and cell.p_value for cell in row] for row in matrix] for matrix in pairs]
        magnitudes = [abs(mean or 0) for matrix in means for row in matrix for mean in row]
        # The lower bound keeps negligible benefits pale when no team has a large one.
        limit = max(magnitudes + [2 * team.smallest_benefit for team in teams.values()]) or 1
        metrics["benefit"] = zip(means, p_values), limit, f"per {_format_episode(teams)[:30]}"
    column_count = min(len(teams), 5)
    row_count = len(metrics) * math.ceil(len(teams) / column_count)
    with plots.create_figure(2.4 * column_count + 1.1, 2.6 * row_count) as figure:
        grid = figure.subplots(row_count, column_count, squeeze=False)
        for offset, (metric, (matrices, limit, episodes)) in enumerate(metrics.items()):
            rows = grid[offset :: len(metrics)]
            for ax, name, (values, p_values) in zip(rows.flat, teams, matrices):
                if values:
                    labels = list(map(str, range(len(values))))
                    plots.plot_influence(values, labels, ax, p_values, limit, colorbar=False)
                    ticks = range(0, len(values), math.ceil(len(values) / 10))
                    ax.set_xticks(ticks, map(str, ticks))
                    ax.set_yticks(ticks, map(str, ticks))
                    ax.set_title(f"{textwrap.fill(name[:84], 28)}: {metric}", size=9)
            for row in rows:
                if images := [image for ax in row for image in ax.images]:
                    figure.colorbar(images[0], ax=row, label=f"{metric}\n{episodes}", shrink=0.8)
        for ax in grid.flat:
            ax.set_visible(bool(ax.images))
    return figure


def plot_score_over_time(teams: Teams) -> Figure:
    """Plot each team's score against the step of a long episode."""
    with plots.create_figure(*_compute_size(5.5, teams)) as figure:
        ax = figure.subplots()
        for index, (name, team) in enumerate(teams.items()):
            if team.over_time:
                plots.plot_over_time(team.over_time, ax, label=f" {name}", **get_team_style(index))
        ax.set_xlabel(f"step of the {_format_episode(teams, is_long=True)}")
        _add_legend(figure, ax)
    return figure


def plot_benchmark_benefits(benchmarks: Mapping[str, Teams]) -> Figure:
    """Plot each team's benefit, with a panel for each benchmark."""
    names = list({name: None for teams in benchmarks.values() for name in teams})
    column_count = min(len(benchmarks), 4)
    row_count = math.ceil(len(benchmarks) / column_count)
    width = _compute_size(2.6 * column_count, names)[0]
    with plots.create_figure(width, max(2.8 * row_count, 0.22 * len(names))) as figure:
        axes = figure.subplots(row_count, column_count, squeeze=False).ravel()
        for ax, (benchmark, teams) in zip(axes, benchmarks.items()):
            ax.axhline(0, **_CHANCE_STYLE)
            for index, name in enumerate(names):
                benefit = teams[name].benefit if name in teams else None
                mean, error = (benefit.mean, benefit.ci95) if benefit else (np.nan, None)
                ax.errorbar(index, mean, error, label=f" {name}", lw=1, **get_team_style(index))
            ax.set(xticks=[], xlim=(-1, len(names)), ylabel="benefit per episode")
            ax.set_title(textwrap.fill(benchmark[:84], 28), size=9)
        for ax in axes[len(benchmarks) :]:
            ax.set_visible(False)
        _add_legend(figure, axes[0])
    return figure


def plot_cross_play(matrix: np.ndarray, names: Sequence[str], episode: str) -> Figure:
    """Plot the returns `matrix[guest, host]`, with `names` on both axes."""
    with plots.create_figure(3 + 0.5 * len(names), 2.6 + 0.5 * len(names)) as figure:
        limit = np.abs(matrix).max() or 1
        ax = plots.plot_influence(matrix, names, figure.subplots(), limit=limit)
        ax.set(xlabel="host team", ylabel="guest", title=textwrap.fill(f"Return per {episode}", 36))
    return figure


def plot_learning_curves(curves: Mapping[str, Sequence[LearningCurve]]) -> Figure:
    """Plot the return and the score of `curves[team][seed]`: a thin line per seed, and the mean."""
    panels = {"reward": "return per training episode"}
    if all("training_score" in curve[-1] for seeds in curves.values() for curve in seeds):
        panels["training_score"] = "score in episodes of the training's length"
    else:  # Earlier releases stored only this score.
        panels["score"] = "score in long test episodes"
    with plots.create_figure(*_compute_size(8.4, curves)) as figure:
        axes = figure.subplots(1, 2)
        axes[1].axhline(0, **_CHANCE_STYLE, label="chance")
        for ax, (key, label) in zip(axes, panels.items()):
            for index, (name, seeds) in enumerate(curves.items()):
                points = [[(p["episodes"], p[key]) for p in curve if key in p] for curve in seeds]
                if points and all(points):
                    episodes, values = np.array(points).T
                    style = get_team_style(index)
                    ax.plot(episodes, values, color=style["color"], lw=0.6, alpha=0.35)
                    line = style | {"markersize": 3, "markevery": len(values) // 12 + 1}
                    ax.plot(episodes[:, 0], values.mean(axis=1), label=f" {name}", **line)
            ax.set(xlabel="training episodes", ylabel=label)
            ax.locator_params(axis="x", nbins=5)
        _add_legend(figure, axes[1])
    return figure


def plot_report_figures(teams: Teams) -> dict[str, Figure]:
    """Return, by name, every figure for which at least one of `teams` has data."""
    curves = {name: team.learning for name, team in teams.items()}
    plotters = {  # Each needs one of these attributes.
        "verdicts": (plot_verdicts, ["benefits"]),
        "agents": (plot_agent_matrices, ["benefits", "influence"]),
        "over-time": (plot_score_over_time, ["over_time"]),
        "tradeoff": (plot_tradeoff, ["short_reward"]),
        "convergence": (plot_convergence, ["scores"]),
        "learning": (lambda _: plot_learning_curves(curves), ["learning"]),
    }
    return {
        name: plot(teams)
        for name, (plot, attributes) in plotters.items()
        if any(getattr(team, key) for team in teams.values() for key in attributes)
    }
