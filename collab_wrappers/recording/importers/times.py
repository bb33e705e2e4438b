"""Parsing of a sheet's time and date columns."""

import contextlib
import datetime
import re
import warnings

import numpy as np

from collab_wrappers.recording.importers.cells import parse_labels, parse_numbers
from collab_wrappers.recording.importers.sheet import Sheet

_HOUR, _DAY = 3_600.0, 86_400.0
_MINUTES_SECONDS = re.compile(r"(\d+):([0-5]\d[.,]\d+)")  # dateutil would read hours and minutes.
_LOCAL_DATE = re.compile(r"^\s*\d+[./]\d+[./]\d+( |$)")


def parse_times(sheet: Sheet, column: int, date_column: int | None) -> np.ndarray:
    """Return numbers in `column` unchanged, and dates and times of day in seconds.

    Times of day take their date from `date_column`, if there is one.
    """
    cells = sheet.columns[column]
    has_local_date = _LOCAL_DATE.match(first := str(cells[0]))
    if not (has_local_date or re.search(r":|\d-\d", first)):
        if (missing := np.isnan(times := parse_numbers(sheet, column))).any():
            raise sheet.build_error(int(missing.argmax()), column, "but every row needs a time")
        if date_column is not None:
            order = np.argsort(times, kind="stable")
            for row in order[1:][np.diff(_parse_days(sheet, date_column)[order]) < 0][:1]:
                option = f"--episode-column {sheet.header[date_column]}"
                reason = f"but the time restarts on another date. Write ISO times, or pass {option}"
                raise sheet.build_error(row, date_column, reason)
        return times
    is_iso, seconds = bool(re.match(r"\s*\d{4}-", first)), {}
    with warnings.catch_warnings(action="error"):  # dateutil only warns of an unknown time zone.
        for cell in dict.fromkeys(cells):
            try:
                seconds[cell] = _parse_seconds(cell.strip(), is_iso)
            except ValueError, OverflowError, Warning:
                reason = "which is neither a number nor an ISO time, such as 2024-05-01 08:00:00"
                raise sheet.build_error(cells.index(cell), column, reason) from None
    times = np.array(list(map(seconds.get, cells)))
    if is_iso:
        return times
    if (date_column := column if has_local_date else date_column) is not None:
        return times + _DAY * _parse_days(sheet, date_column)
    ticks = np.unique(times)
    period = _HOUR if _MINUTES_SECONDS.fullmatch(first.strip()) and ticks[-1] < _HOUR else _DAY
    if np.diff(ticks).max(initial=0) > period / 2:  # The clock wraps around during the recording.
        times[times <= ticks[np.diff(ticks).argmax()]] += period
    return times


def _parse_seconds(text: str, is_iso: bool) -> float:
    """Return the POSIX time of an ISO timestamp, or else the time of day in `text`, in seconds."""
    from dateutil.parser import parse

    time = _LOCAL_DATE.sub("", " ".join(text.split()))
    if match := _MINUTES_SECONDS.fullmatch(time):
        return 60 * int(match[1]) + float(match[2].replace(",", "."))
    # dateutil is far slower on ISO times, and rejects 24:00.
    parser = datetime.datetime.fromisoformat if is_iso or time.startswith("24:") else parse
    moment = parser(text if is_iso else f"1970-01-01 {time}")
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _parse_days(sheet: Sheet, column: int) -> np.ndarray:
    """Return each row's day index. If several field orders fit, exactly one must give consecutive days."""
    from dateutil.parser import parse

    labels, codes = parse_labels(sheet, column)
    texts, indices = np.unique([label.split()[0] for label in labels], return_inverse=True)
    candidates: set[tuple[int, ...]] = {(0,)} if len(texts) == 1 else set()
    for field in ("year", "day") if "." in "".join(texts) else ("year", "day", "month"):
        with contextlib.suppress(ValueError, OverflowError):
            dates = {text: parse(text, dayfirst=field == "day") for text in texts.tolist()}
            # dateutil swaps fields that do not fit and guesses centuries, so verify both.
            if all(
                re.match(rf"0?{getattr(date, field)}\D", text) and str(date.year) in text
                for text, date in dates.items()
            ):
                ordinals = np.array([date.toordinal() for date in dates.values()])
                candidates.add(tuple(ordinals - ordinals.min()))
    if len(candidates) > 1:
        candidates = {days for days in candidates if max(days) == len(days) - 1}
    if len(candidates) != 1 or codes.min() < 0:
        reason = "but the dates are missing or ambiguous. Write them as 2024-05-01"
        raise sheet.build_error(int(codes.argmin()), column, reason)
    return np.array(candidates.pop())[indices[codes]]
