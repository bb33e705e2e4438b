"""A table of cells and its header, from CSV text or from a data frame."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from collab_wrappers.recording.importers.names import find_box_columns, find_role, parse_coordinate

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "<na>", "nat"))
_MAX_HEADER_LINES = 100
_CHUNK_ROWS = 256  # Larger chunks trigger more garbage collection.
_DELIMITERS = ",;\t| "
_MOT_HEADER = ("frame", "id", "bb_left", "bb_top", "bb_width", "bb_height", "conf")
_INTEGER = re.compile(r"\d+([.,]0*)?|\d\.\d+e\+\d+")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?")
type _Layout = tuple[int, str, list[str]]  # index of the line above the data, delimiter, names


class Sheet(NamedTuple):
    """Named columns. Cells are strings, except in the numeric columns of a data frame."""

    header: list[str]
    preamble: list[list[str]]  # the rows above the header, which may name each column's owner
    columns: list[Any]
    lines: np.ndarray  # each row's number, for error messages
    unit: str = "line"  # of those numbers: "line" or "row"
    delimiter: str = ","
    blank_lines: Sequence[int] = ()  # lines between the rows that hold only delimiters

    def build_error(self, row: int, column: int, reason: str) -> ValueError:
        """Return an error that names the cell at `row` and `column`, its value and `reason`."""
        name, cell = self.header[column] or f"column {column + 1}", str(self.columns[column][row])
        return ValueError(f"{self.unit} {self.lines[row]}: {name} is {cell!r}, {reason}.")


def convert_frame(frame: Any) -> Sheet:
    """Convert a pandas `frame`. Its index becomes columns if it is named, or if no column is the time."""
    levels = [frame.columns.get_level_values(i) for i in range(frame.columns.nlevels)]
    index = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    if not any(frame.index.names):
        has_time = any(find_role(str(name)) == "time" for name in levels[-1])
        index = [] if has_time else [index[0].rename("time")]
    *preamble, header = (
        [str(level.name or "")] + [""] * len(index) + list(map(str, level)) for level in levels
    )
    header[: 1 + len(index)] = ["", *(str(level.name or "") for level in index)]
    columns = map(_convert_column, [*index, *(column for _, column in frame.items())])
    return Sheet(header, preamble, [[""] * len(frame), *columns], np.arange(len(frame)), "row")


def _convert_column(column: Any) -> Any:
    if column.dtype.kind == "m":
        return np.asarray(column) / np.timedelta64(1, "s")
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return list(map(str, column))


def parse_csv(text: str) -> Sheet:
    """Parse CSV `text`, with any delimiter, and with titles or further header rows above the header."""
    first_lines = list(islice(io.StringIO(text), _MAX_HEADER_LINES))
    if not (layout := _find_header(first_lines) or _detect_mot_layout(first_lines)):
        raise ValueError(
            "the columns x and y (or x1, y1, x2, ...) are missing: no row names them. Add such a "
            "header, or rename the columns. Only a MOT file needs no header."
        )
    start, delimiter, names = layout
    source = io.StringIO(text.replace("\t", " ") if delimiter == " " else text)
    preamble = [_split_header(line, delimiter) for line in islice(source, start + 1)][:-1]
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    header, width = _fill_axis_names(names), len(names)
    columns: list[list[str]] = [[] for _ in header]
    lines: list[int] = []
    blank_lines, next_line = [], start + 2
    while rows := list(islice(reader, _CHUNK_ROWS)):
        numbers: Iterable[int] = range(next_line, next_line := next_line + len(rows))
        if delimiter == " ":  # Comment lines count as empty.
            rows = [[] if row[:1] == ["#"] else row for row in rows]
        if not lines or any(len(r) != width or r[0].strip() in ("", names[0]) for r in rows):
            data_rows: dict[int, list[str]] = {}
            for number, row in zip(numbers, rows):
                cells = [cell.strip() for cell in row]
                if not any(cells):
                    blank_lines += [number] * (len(row) > 1 and bool(lines or data_rows))
                elif any(cells[width:]):
                    raise ValueError(f"line {number} has {len(row)} fields, expected {width}.")
                elif any(header[len(row) :]):
                    raise ValueError(f"line {number} ends before the column {header[len(row)]!r}.")
                elif cells != names and (lines or data_rows or not _is_unit_row(header, cells)):
                    data_rows[number] = (row + [""] * width)[:width]
            numbers, rows = data_rows.keys(), list(data_rows.values())
        lines += numbers
        for column, chunk in zip(columns, zip(*rows)):
            column += chunk
    if not lines:
        raise ValueError("there are no rows under the header.")
    preamble = [(row + [""] * width)[:width] for row in preamble]
    blank_lines = [number for number in blank_lines if number < lines[-1]]
    return Sheet(header, preamble, columns, np.array(lines), "line", delimiter, blank_lines)


def _split_line(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _split_header(line: str, delimiter: str) -> list[str]:
    """Split a header line. Where spaces are the delimiter, a comment sign is not a column."""
    if delimiter == " ":
        line = line.replace("\t", " ").lstrip("# ").rstrip()
    return _split_line(line, delimiter)


def _detect_mot_layout(lines: Sequence[str]) -> _Layout | None:
    """Return the layout of a MOT file that has no header, if `lines` are the start of one."""
    for delimiter in _DELIMITERS:
        rows = [_split_line(line.strip().rstrip(delimiter), delimiter) for line in lines]
        sized_rows = {i: row for i, row in enumerate(rows) if 0 <= len(row) - len(_MOT_HEADER) <= 3}
        data_rows = {i: row for i, row in sized_rows.items() if _INTEGER.fullmatch(row[0])}
        numeric_rows = [row for row in data_rows.values() if all(map(_NUMBER.fullmatch, row))]
        if len(set(map(len, numeric_rows))) != 1:
            continue
        table = np.char.replace(numeric_rows, ",", ".").astype(float)
        indices, sizes, confidences = table[:, :2], table[:, 4:6], table[:, 6]
        if (
            (indices % 1 == 0).all()
            and min(len(np.unique(column)) for column in indices.T) <= len(table) / 2
            and np.mean(sizes > 0) > 0.75
            and ((np.abs(confidences) <= 1).all() or (table[:, -3:] == -1).all())
        ):
            unnamed = [""] * (table.shape[1] - len(_MOT_HEADER))
            return min(data_rows) - 1, delimiter, [*_MOT_HEADER, *unnamed]
    return None


def _find_header(lines: Sequence[str]) -> _Layout | None:
    """Return the first line and delimiter that yield the most coordinate and role names."""
    best_rank, layout = (0, 0), None
    for index, line in enumerate(lines):
        data_lines = [row for row in lines[index:] if row.strip() and row[0] != "#"] or [line]
        for delimiter in _DELIMITERS:
            if line.startswith("#") and len(_split_header(data_lines[0], delimiter)) < 2:
                continue  # The delimiter is only punctuation in a comment.
            cells = _fill_axis_names(names := _split_header(line, delimiter))
            axis_count = sum(map(bool, map(parse_coordinate, cells))) + len(find_box_columns(cells))
            rank = int(delimiter != " "), axis_count + sum(bool(find_role(cell)) for cell in cells)
            if len(cells) > 1 and axis_count and rank > best_rank:
                if delimiter == " " and line[0] == "#" and _has_row_numbers(data_lines, len(names)):
                    names = ["#", *names]
                best_rank, layout = rank, (index, delimiter, names)
    return layout


def _has_row_numbers(data_lines: Sequence[str], column_count: int) -> bool:
    """Whether each line has a unique label and then `column_count` fields, so `#` is a column."""
    rows = [line.split() for line in data_lines]
    return len(rows[0]) == column_count + 1 and len({row[0] for row in rows}) == len(rows)


def _fill_axis_names(cells: list[str]) -> list[str]:
    """Turn a header like `time, a, , b, ` into `time, a x, a y, b x, b y`."""
    pattern = "".join("n" if cell else "_" for cell in cells)
    runs = [match.span() for match in re.finditer("n_+", pattern)]
    if len(runs) < 2 or any(map(parse_coordinate, cells)) or "time" not in map(find_role, cells):
        return cells
    names, axes = list(cells), "xyz"[: min(stop - start for start, stop in runs)]
    for start, _ in runs:
        names[start : start + len(axes)] = [f"{cells[start]} {axis}" for axis in axes]
    return names


def _is_unit_row(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Whether a row has no number under the coordinates and the time, and is not just missing data."""
    times = [cell for name, cell in zip(header, cells) if find_role(name) == "time"]
    positions = [cell for name, cell in zip(header, cells) if parse_coordinate(name)]
    has_number = any(re.match(r"[-+−]?[.,]?\d", cell) for cell in (cells[0], *times, *positions))
    return not has_number and (bool(times) or any(cell.lower() not in MISSING for cell in cells))
