import os
import re
import shutil
import subprocess

import pytest

import pursuit_lab
from pursuit_lab.reporting.tables import Table

MARKUP_NAME = '<script>document.title="run"</script><b id="x">$\\oops$_x'
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--dump-dom",
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def evaluation(directory):
    options = {"episodes": 2, "benefit_episodes": 20, "baselines": False, "max_cycles": 500}
    return pursuit_lab.evaluate("spring", name=MARKUP_NAME, out=directory, **options)


@pytest.mark.slow
def test_the_report_is_self_contained_and_escapes_names(evaluation, directory):
    report, svg = ((directory / name).read_text() for name in ("report.html", "verdicts.svg"))
    assert {url[:11] for url in re.findall(r'(?:src|href)="([^"]*)', report)} == {"data:image/"}
    assert "<script" not in report + svg.replace("<!-- <script", "")
    assert report.index("responds to its teammates") < report.index("<img") < report.index("<table")


@pytest.mark.slow
def test_a_browser_shows_names_as_text(evaluation, directory, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = [*BROWSER_FLAGS, f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [browser, *flags, (directory / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<td>&lt;script&gt;" in dom and "<title>Evaluation of" in dom and dom.count("<img ") == 6


def test_latex_escapes_names():
    latex = Table("50% more", ["team", "score"], [[r"[a]_b & \input{x}^~$#", "1 ± 2"]]).to_latex()
    assert r"\caption{50\% more}" in latex
    assert (
        r"{[}a{]}\_b \& \textbackslash{}input\{x\}\textasciicircum{}\textasciitilde{}\$\# & 1 $\pm$ 2 \\"
    ) in latex


@pytest.mark.slow
def test_an_evaluation_exports_html_rows_and_figures(evaluation, directory, tmp_path):
    assert str(evaluation.score) in repr(evaluation)
    assert "&lt;b id=&#34;x&#34;&gt;$\\oops$_x</td>" in evaluation._repr_html_()
    (row,) = evaluation.rows()
    assert (row["benefit"], row["score_ci95"]) == (evaluation.benefit.mean, evaluation.score.ci95)
    assert {type(value) for value in row.values()} == {str, float}
    for suffix, signature in (("pdf", b"%PDF"), ("svg", b"<?xml")):
        evaluation.save_figure(tmp_path / f"figure.{suffix}")
        assert (tmp_path / f"figure.{suffix}").read_bytes().startswith(signature)
    assert pursuit_lab.Results.load(directory).rows() == [row]


@pytest.mark.slow
def test_an_evaluation_forwards_documented_properties(evaluation):
    properties = {k: v for k, v in vars(type(evaluation)).items() if isinstance(v, property)}
    assert len(properties) == 13 and all(member.__doc__ for member in properties.values())
    for name in properties.keys() - {"measurement"}:
        assert getattr(evaluation, name) == getattr(evaluation.measurement, name)
