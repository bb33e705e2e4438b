"""Every output shows the metrics that `evaluate(metrics=...)` measured, and only those."""

import itertools
import re
from dataclasses import replace

import pytest

import pursuit_lab
from collab_wrappers import Estimate, plots
from pursuit_lab.evaluation.pipeline import METRICS

SUBSETS = [subset for size in range(4) for subset in itertools.combinations(METRICS, size)]
X_LABELS = {
    "score": "response (score in 25-step episodes)",
    "strength": "response (strength, per action)",
}


@pytest.fixture(scope="module", params=SUBSETS, ids=lambda subset: "+".join(subset) or "none")
def metrics(request):
    return request.param


@pytest.fixture(scope="module")
def evaluation(metrics):
    options = {"episodes": 1, "benefit_episodes": 20, "baselines": False, "max_cycles": 500}
    return pursuit_lab.evaluate("spring", metrics=metrics, n_predators=2, **options)


def test_tables_and_rows_hold_the_measured_metrics(metrics, evaluation):
    (row,), tables = evaluation.rows(), evaluation.tables()
    cells = {name: cell for table in tables for name, cell in zip(table.header, *table.rows)}
    expected = {"short reward", "reward", *metrics, *["short score"] * ("score" in metrics)}
    for column in ("short reward", "reward", "short score", *METRICS):
        key, is_measured = column.replace(" ", "_"), column in expected
        assert (cells[column] != "-") == (f"\n{column}: " in str(evaluation)) == is_measured
        assert row[key] == (getattr(evaluation, key).mean if is_measured else None)
    assert ("spring has no verdict" in str(evaluation)) == ("benefit" not in metrics)
    assert not re.search(r"\b(None|nan)\b", f"{evaluation} {evaluation.to_latex()}")


def test_figures_plot_the_measured_metrics(metrics, evaluation):
    team = evaluation.measurement
    other_seed = replace(team, short_reward=Estimate.of([1, 2]))
    ranking = pursuit_lab.compare({"first": [team, other_seed], "second": [other_seed, team]})
    x_label = next((X_LABELS[metric] for metric in X_LABELS if metric in metrics), "team")
    quantity = "benefit" if "benefit" in metrics else "return"
    for (ax,) in (ranking.figure().axes, evaluation.figure().axes):
        assert ax.get_xlabel() == x_label
        assert ax.get_ylabel() == f"{quantity} per 25-step episode"
    x, y = team.short_score or team.strength, team.benefit or team.short_reward
    assert ax.containers[0][0].get_xydata().tolist() == [[x.mean if x else 0, y.mean]]
    compared = {*metrics} - {"strength"} if "score" in metrics else {*metrics}
    assert {pair["metric"] for pair in ranking.pairs()} & {*METRICS} == compared
    assert ranking.rows()[0].keys() >= {"short_reward", *compared}
    assert not re.search(r"\b(None|nan)\b", str(ranking))


def test_the_report_holds_the_measured_metrics(metrics, evaluation, tmp_path, monkeypatch):
    def encode_png_only(figure, suffix="png", encode=plots.encode_figure):
        return encode(figure) if suffix == "png" else b""  # test_report.py covers PDF and SVG.

    monkeypatch.setattr(plots, "encode_figure", encode_png_only)
    names = {path.name for path in evaluation.write(tmp_path)}
    assert ("verdicts.png" in names) == ("benefit" in metrics)
    assert ("convergence.png" in names) == ("score" in metrics)
    assert "tradeoff.png" in names
    report = (tmp_path / "report.html").read_text()
    assert ("The score is the target's own" in report) == ("score" in metrics)
    assert ("The benefit is the return lost" in report) == ("benefit" in metrics)
    assert pursuit_lab.Results.load(tmp_path).rows() == evaluation.rows()
