import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from collab_wrappers import plots
from pursuit_lab import Measurement, Results
from pursuit_lab.reporting import figures


class InconclusiveMeasurement(Measurement):
    verdict = "inconclusive"


@pytest.fixture(scope="module")
def team(root):
    return Results.load(root / "tests/stored/version-2/sweep").teams["spring"]


@pytest.fixture(scope="module")
def identical_team_figures(team):
    teams = {"first": InconclusiveMeasurement(**vars(team)), "second": team, "third": team}
    return figures.plot_report_figures(teams)


@pytest.mark.parametrize("name", ["verdicts", "tradeoff", "convergence", "over-time", "learning"])
def test_identical_teams_are_all_visible(identical_team_figures, name):
    figure = identical_team_figures[name]
    figure.legends[0].remove()
    pixels = np.asarray(Image.open(io.BytesIO(plots.encode_figure(figure))).convert("RGB")) / 255
    for index in range(3):
        distances = np.abs(pixels - to_rgb(figures.get_team_style(index)["color"])).max(axis=2)
        assert (distances < 0.1).sum() > 10, index


@pytest.mark.parametrize("plot", [figures.plot_verdicts, figures.plot_tradeoff])
def test_an_inconclusive_team_has_its_own_marker(team, plot):
    (ax,) = plot({"a": team, "b": InconclusiveMeasurement(**vars(team))}).axes
    assert [bars[0].get_marker() for bars in ax.containers] == ["o", "X"]
    assert ax.containers[1].get_label().endswith("inconclusive")


def test_heat_maps_share_one_scale_with_a_color_bar(team):
    pairs = [[cell and replace(cell, mean=500.0) for cell in row] for row in team.benefits.pairs]
    stronger = replace(team, benefits=replace(team.benefits, pairs=pairs))
    figure = figures.plot_agent_matrices({"a": team, "b": stronger})
    images = [image for ax in figure.axes for image in ax.images]
    assert [image.get_clim() for image in images] == [(-1, 1)] * 2 + [(-500, 500)] * 2
    labels = [image.colorbar.ax.get_ylabel() for image in images if image.colorbar]
    assert labels == ["score\nin long episodes", "benefit\nper 25-step episode"]


@pytest.mark.parametrize("plot", [figures.plot_verdicts, figures.plot_tradeoff])
def test_the_score_comes_from_the_episodes_of_the_other_axis(team, plot):
    (ax,) = plot({"a": replace(team, short_scores=replace(team.scores, values=[0.125] * 2))}).axes
    assert list(ax.containers[0][0].get_xdata()) == [0.125]
    assert "score in 25-step episodes" in ax.get_xlabel()


@pytest.mark.parametrize("plot", [figures.plot_verdicts, figures.plot_tradeoff])
def test_all_teams_fall_back_to_a_response_metric_that_they_share(team, plot):
    short_scores = replace(team.scores, values=[0.125] * 2)
    for other, expected_label in (
        (team, "response (score in long episodes)"),
        (replace(team, scores=None), "response (strength, per action)"),
        (replace(team, scores=None, strength=None), "team"),
    ):
        (ax,) = plot({"a": replace(team, short_scores=short_scores), "b": other}).axes
        assert (ax.get_xlabel(), len(ax.containers)) == (expected_label, 2)
