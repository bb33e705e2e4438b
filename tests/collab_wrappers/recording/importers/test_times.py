import numpy as np
import pytest

from collab_wrappers.recording.importers.sheet import Sheet
from collab_wrappers.recording.importers.times import parse_times

DAY = 86_400


def parse_cells(cells):
    return parse_times(Sheet(["time"], [], [cells], np.arange(len(cells)) + 2), 0, None)


@pytest.mark.parametrize(
    "first, second, expected_interval",
    [
        ("2024-10-27T02:59:59+02:00", "2024-10-27T02:00:00+01:00", 1),
        ("11:59:59 pm", "12:00:00,5 AM", 1.5),
        ("23:59", "24:00", 60),
        ("12:30.5", "75:30,5", 63 * 60),
        ("30/04/2024 23:59:59", "01/05/2024", 1),
        ("4/30/2024 11:59:59 PM", "5/1/2024 12:00:00 AM", 1),
        ("2024/05/01 08:00", "2024/06/01 08:00", 31 * DAY),
        ("12/05/2024 08:00", "14/05/2024 08:00", 2 * DAY),
        ("05/12/2024 08:00", "05/14/2024 08:00", 2 * DAY),
        ("01.05.2024 08:00", "01.06.2024 08:00", 31 * DAY),
        ("5/1/24 8:00", "5/1/24 8:01", 60),
    ],
)
def test_time_formats_give_the_expected_interval(first, second, expected_interval):
    assert np.diff(parse_cells([first, second])).item() == pytest.approx(expected_interval)


@pytest.mark.parametrize(
    "first, second, message",
    [
        ("01/05/2024 08:00", "03/05/2024 08:00", "line 2: .* ambiguous"),
        ("13/05/2024 08:00", "05/14/2024 08:00", "ambiguous"),
        ("24/05/01 08:00", "24/05/02 08:00", "ambiguous"),
        ("08:00:00", "08:00:01 XYZT", "line 3: time is '08:00:01 XYZT'"),
        ("08:00:00", "08:00:01 01-05-2024", "neither a number nor an ISO time"),
        ("08:00:00", "25:00:00", "neither a number nor an ISO time"),
    ],
)
def test_ambiguous_or_invalid_times_are_rejected(first, second, message):
    with pytest.raises(ValueError, match=message):
        parse_cells([first, second])
