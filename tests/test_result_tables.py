"""`docs/tables.py`, and the pages that it writes."""

import importlib.util
import json

import pytest

OUTPUT = """\
Returns

| team | reward    | p   |
| ---- | --------- | --- |
| a, 1 | 9.5 ± 1.0 | 0.2 |
| b    | 1,200 ± 7 | 0.3 |

Scores

| team | score |
| ---- | ----- |
| b    | 0.7   |
| a, 1 | 0.1   |"""
PAGE = """\
The interval is [?](docs/results/demo.json "main | a, 1 | reward | 1").

<!-- table demo.main
rows: a, 1 => A | b
columns: team | reward => return | score @ demo.long => score
sort: reward
-->
<!-- end -->
"""


@pytest.fixture(scope="module")
def tables(root):
    spec = importlib.util.spec_from_file_location("result_tables", root / "docs/tables.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def repository(tables, tmp_path):
    """A repository with one page and one recorded result."""
    (tmp_path / "docs/results").mkdir(parents=True)
    (tmp_path / "README.md").write_text(PAGE)
    (tmp_path / "output.txt").write_text(OUTPUT)
    result = {"version": 1, "command": "cat output.txt", "tables": {"main": {}, "long": {}}}
    (tmp_path / "docs/results/demo.json").write_text(json.dumps(result))
    tables.main(["record", "demo", "--commit", "first"], tmp_path)
    return tmp_path


def test_no_page_is_stale(tables, root):
    assert not list(tables.find_stale_pages(root)), "Run `python docs/tables.py update`."


def test_record_runs_the_command_and_updates_the_page(tables, repository):
    page = (repository / "README.md").read_text()
    assert page.startswith("The interval is [1.0](")
    assert page.endswith(
        "| team | return | score |\n| --- | --- | --- |\n"
        "| b | 1,200 ± 7 | 0.7 |\n| A | 9.5 ± 1.0 | 0.1 |\n\n"
        "<sub>From `cat output.txt` at first.</sub>\n\n<!-- end -->\n"
    )
    assert not tables.find_stale_pages(repository)


@pytest.mark.parametrize("old, new", [("| 0.7 |", "| 0.8 |"), ("[1.0]", "[1.1]")])
def test_an_edited_figure_is_stale(tables, repository, old, new):
    page = repository / "README.md"
    page.write_text((original := page.read_text()).replace(old, new))
    assert tables.find_stale_pages(repository) == {page: original}


def test_a_partial_recording_keeps_the_other_tables(tables, repository):
    before = tables.load_result(repository, "demo")["tables"]
    (output_file := repository / "saved.txt").write_text(OUTPUT.partition("Scores")[2])
    options = ["--from", str(output_file), "--commit", "second"]
    with pytest.raises(SystemExit, match=r"has 1 tables; expected \['main', 'long'\]"):
        tables.main(["record", "demo", *options], repository)
    tables.main(["record", "demo", "--tables", "long", *options], repository)
    assert tables.load_result(repository, "demo")["tables"]["main"] == before["main"]
    assert "`cat output.txt --tables long` at second" in (repository / "README.md").read_text()


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("=> A | b", "=> A | c", r"no cell at \('c', 'reward'\)"),
        ("demo.long", "demo.short", "not 'short'"),
        ("sort:", "order:", "Unknown marker option"),
        ("<!-- end -->", "", "has no `<!-- end -->`"),
    ],
)
def test_an_invalid_marker_is_an_error(tables, repository, old, new, message):
    with pytest.raises(ValueError, match=message):
        tables.render_page(repository, PAGE.replace(old, new))
