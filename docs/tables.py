"""Record the tables that commands print, and write them into the manual.

`docs/results/NAME.json` holds a command and its tables, in the order in which it prints them.
CONTRIBUTING.md describes the markers with which a page shows them.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
FORMAT_VERSION = 1
PRINTED_TABLE = re.compile(r"^(?:([^|\n].*)\n\n)?(\|.*)\n\|[-| ]+\n((?:\|.*\n)*)", re.MULTILINE)
TABLE_REGION = re.compile(
    r"^(<!-- table (\S+)(.*?)-->\n).*?^<!-- end -->", re.MULTILINE | re.DOTALL
)
FIGURE_LINK = re.compile(r'\[[^][]*\]\(((?:docs/)?results/([\w-]+)\.json) "([^"]*)"\)')
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?%?")

type Table = dict[str, Any]  # command, commit, caption, header, rows


def parse_tables(output: str) -> list[Table]:
    """Return the caption, header and rows of each Markdown table in `output`."""

    def split_cells(line: str) -> list[str]:
        return [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]

    return [
        {
            "caption": caption,
            "header": split_cells(header),
            "rows": [split_cells(row) for row in rows.splitlines()],
        }
        for caption, header, rows in PRINTED_TABLE.findall(output + "\n")
    ]


def load_result(root: Path, name: str) -> dict[str, Any]:
    """Read `docs/results/<name>.json`."""
    result = json.loads((root / f"docs/results/{name}.json").read_text())
    if result["version"] != FORMAT_VERSION:
        raise ValueError(f"{name}.json has version {result['version']}, not {FORMAT_VERSION}.")
    return result


def save_result(root: Path, name: str, result: dict[str, Any]) -> None:
    """Write `docs/results/<name>.json`, with one line per row so that diffs are readable."""
    text = json.dumps(result, indent=1, ensure_ascii=False)
    text = re.sub(r'\[\n(?: +".*\n)+ +\]', lambda row: re.sub(r"\n +", " ", row[0]), text)
    (root / f"docs/results/{name}.json").write_text(text + "\n")


def record_result(
    root: Path, name: str, table_names: Sequence[str], output_file: Path | None, commit: str
) -> None:
    """Replace stored tables by those that the command of the result `name` prints.

    Args:
        root: The repository, in which the command runs.
        name: The stem of a file in `docs/results`.
        table_names: The tables to replace, passed on as `--tables`. If empty, all are replaced.
        output_file: Saved output of the command. If None, the command runs.
        commit: The commit at which the output was produced.
    """
    result = load_result(root, name)
    if unknown_names := set(table_names) - result["tables"].keys():
        raise ValueError(f"{name} has the tables {list(result['tables'])}, not {unknown_names}.")
    selected_names = [key for key in result["tables"] if key in table_names or not table_names]
    command = " ".join([result["command"], *(["--tables", *selected_names] if table_names else [])])
    if output_file is None:
        output_file = root / f"results/docs/{name}.out"  # A long run survives a later error.
        output_file.parent.mkdir(parents=True, exist_ok=True)
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        with output_file.open("w") as stdout:
            subprocess.run(command, shell=True, cwd=root, env=env, stdout=stdout, check=True)
    tables = parse_tables(output_file.read_text())
    if len(tables) != len(selected_names):
        raise ValueError(f"{output_file} has {len(tables)} tables; expected {selected_names}.")
    for table_name, table in zip(selected_names, tables):
        result["tables"][table_name] = {"command": command, "commit": commit} | table
    save_result(root, name, result)


def load_table(root: Path, source: str) -> Table:
    """Return the table that `source` names as `result.table`."""
    name, _, table_name = source.partition(".")
    tables = load_result(root, name)["tables"]
    if table_name not in tables:
        raise ValueError(f"{name} has the tables {list(tables)}, not {table_name!r}.")
    return tables[table_name]


def get_cell(table: Table, row_label: str, column_label: str) -> str:
    """Return one cell. A row's label is its first cell."""
    rows = {row[0]: dict(zip(table["header"], row)) for row in table["rows"]}
    if (cell := rows.get(row_label, {}).get(column_label)) is None:
        raise ValueError(
            f"`{table['command']}` has no cell at ({row_label!r}, {column_label!r}). "
            f"Its rows are {list(rows)}, and its columns {table['header']}."
        )
    return cell


def parse_marker(text: str) -> dict[str, dict[str, str]]:
    """Map each option of a table marker to its items, as `{stored label: displayed label}`."""
    options: dict[str, dict[str, str]] = {}
    for line in text.strip().splitlines():
        option, _, items = line.strip().partition(":")
        if option not in ("rows", "columns", "labels", "sort", "caption"):
            raise ValueError(f"Unknown marker option {option!r}.")
        for item in items.split("|"):
            stored, _, displayed = (part.strip() for part in item.partition("=>"))
            options.setdefault(option, {})[stored] = displayed or stored
    return options


def render_table(root: Path, source: str, marker: str) -> str:
    """Return the Markdown of the table `source` under the options in `marker`, and its origin."""
    table, options = load_table(root, source), parse_marker(marker)
    if not table["rows"]:
        return f"Not recorded yet: `{table['command']}`.\n"
    rows = options.get("rows") or {row[0]: row[0] for row in table["rows"]}
    columns = options.get("columns") or {label: label for label in table["header"]}
    for column in options.get("sort", ()):
        values = {row: NUMBER.findall(get_cell(table, row, column))[0] for row in rows}
        order = sorted(rows, key=lambda row: -float(values[row].replace(",", "").rstrip("%")))
        rows = {row: rows[row] for row in order}
    selections = [  # "score @ seeds.long" takes the column from the same row of another table.
        (load_table(root, other_source) if other_source else table, label)
        for label, _, other_source in (column.partition(" @ ") for column in list(columns)[1:])
    ]
    labels = options.get("labels", {})
    lines = [[labels.get(label, label) for label in columns.values()], ["---"] * len(columns)]
    for row, label in rows.items():
        cells = [get_cell(selected, row, column) for selected, column in selections]
        lines.append([labels.get(label, label), *cells])
    origins = dict.fromkeys(
        f"`{selected['command']}` at {selected['commit']}" for selected, _ in selections
    )
    caption = f"{table['caption']}\n\n" if "caption" in options else ""
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{caption}{body}\n<sub>From {', and '.join(origins)}.</sub>\n"


def render_page(root: Path, text: str) -> str:
    """Return `text` with every table region and figure link brought up to date."""

    def render_region(match: re.Match[str]) -> str:
        return f"{match[1]}\n{render_table(root, match[2], match[3])}\n<!-- end -->"

    def render_link(match: re.Match[str]) -> str:
        table_name, row, column, *number_index = match[3].split(" | ")
        cell = get_cell(load_table(root, f"{match[2]}.{table_name}"), row, column)
        figure = NUMBER.findall(cell)[int(number_index[0])] if number_index else cell
        return f'[{figure}]({match[1]} "{match[3]}")'

    text, region_count = TABLE_REGION.subn(render_region, text)
    if region_count != len(re.findall(r"^<!-- table ", text, re.MULTILINE)):
        raise ValueError("A table marker has no `<!-- end -->`.")
    return FIGURE_LINK.sub(render_link, text)


def find_stale_pages(root: Path) -> dict[Path, str]:
    """Return the current text of each page that differs from the stored results."""
    pages = {path: path.read_text() for path in [root / "README.md", *root.glob("docs/*.md")]}
    rendered = {path: render_page(root, text) for path, text in pages.items()}
    return {path: text for path, text in rendered.items() if text != pages[path]}


def main(arguments: Sequence[str] | None = None, root: Path = ROOT) -> None:
    """Run `record` or `update`. Both end by rewriting the stale pages."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("update", help="rewrite the pages from the stored results")
    record = commands.add_parser("record", help="run a stored command and store its tables")
    record.add_argument("name", help="the stem of a file in docs/results")
    record.add_argument("--from", dest="output_file", type=Path, help="read saved output instead")
    record.add_argument("--tables", nargs="+", default=(), help="replace only these tables")
    record.add_argument("--commit", help="the commit that produced the output; default: HEAD")
    args = parser.parse_args(arguments)
    try:
        if args.command == "record":
            git_command = ["git", "rev-parse", "--short", "HEAD"]
            commit = args.commit or subprocess.check_output(git_command, cwd=root, text=True)
            record_result(root, args.name, args.tables, args.output_file, commit.strip())
        for path, text in find_stale_pages(root).items():
            path.write_text(text)
            print(f"Updated {path.relative_to(root)}")
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
