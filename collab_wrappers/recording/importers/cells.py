"""Parsing of a sheet's columns as numbers and as labels."""

import re

import numpy as np

from collab_wrappers.recording.importers.names import normalize_text
from collab_wrappers.recording.importers.sheet import MISSING, Sheet


def parse_numbers(sheet: Sheet, column: int) -> np.ndarray:
    """Return `column` as floats, NaN where missing. A comma is a decimal mark, unless ambiguous."""
    cells = sheet.columns[column]
    try:
        values = np.array(cells, float)
    except ValueError:
        text = "\n".join(cells)
        may_group = sheet.delimiter == "," and not re.search(r",(?!\d{3}\b)|\b0,|\d{4},", text)
        if "," in text and (may_group or "." in text):
            row = next(row for row, cell in enumerate(cells) if "," in cell)
            reason = "where the comma may mark decimals or thousands. Save plain numbers"
            raise sheet.build_error(row, column, reason) from None
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            try:
                values[row] = float(cell.replace(",", ".").replace("−", "-"))
            except ValueError:
                if cell.strip().lower() not in MISSING:
                    raise sheet.build_error(row, column, "which is not a number") from None
    return np.where(np.isinf(values), np.nan, values)


def parse_labels(sheet: Sheet, column: int) -> tuple[list[str], np.ndarray]:
    """Return the labels in `column`, in natural order, and each row's index into them, or -1.

    Labels that differ in case, spacing, Unicode normalisation or a trailing .0 are equal.
    """
    cells = sheet.columns[column]
    if isinstance(cells, np.ndarray):
        cells = np.where(np.isnan(cells), None, cells).tolist()  # type: ignore[call-overload]
    labels = {
        cell: re.sub(r"^(\d+)[.,]0+$", r"\1", normalize_text(str(cell).strip().removeprefix("'")))
        for cell in sorted(set(cells), key=str)
    }
    spellings = {label.casefold(): label for label in labels.values()}
    keys = sorted(spellings.keys() - {"", "nan", "none", "<na>"}, key=to_natural_key)
    indices = {key: index for index, key in enumerate(keys)}
    codes = {cell: indices.get(label.casefold(), -1) for cell, label in labels.items()}
    return [spellings[key] for key in keys], np.fromiter(map(codes.get, cells), int, len(cells))


def to_natural_key(name: str) -> tuple[list[str], str]:
    """Return a sort key for `name` that orders 2 before 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [part.zfill(20) if part.isdigit() else part for part in parts], name
