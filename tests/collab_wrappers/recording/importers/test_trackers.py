import numpy as np
import pandas as pd
import pytest

from collab_wrappers.recording.importers.tracks import read_tracks

POSITIONS = np.random.default_rng(0).normal(size=(40, 3, 2)).cumsum(axis=0).round(2)
NAMES = ("a", "b", "é")


def format_long(header, row, steps=range(40)):
    rows = [row(t, NAMES[i], *POSITIONS[t, i]) for t in steps for i in range(3)]
    return "\n".join([header, *(",".join(map(str, cells)) for cells in rows)])


def format_wide(header, get_prefix, get_cells):
    rows = [
        [*get_prefix(t), *(c for x, y in POSITIONS[t] for c in get_cells(x, y))] for t in range(40)
    ]
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def format_header(label, *cells):
    return ",".join([label, *(cell.format(name) for name in NAMES for cell in cells)])


def format_time(t):
    return f"23:59:{40 + t}" if t < 20 else f"0:00:{t - 20:02}"


FILES = {
    "units row": format_long("time,agent,x,y\n(s),,(cm),(cm)", lambda *row: row),
    "date beside time": format_long(
        "date,time,agent,x,y", lambda t, *rest: (f"2024-05-0{1 + (t >= 20)}", format_time(t), *rest)
    ),
    "day before month": format_long(
        "Date,Time,agent,x,y", lambda t, *rest: (f"0{1 + (t >= 20)}/05/2024", format_time(t), *rest)
    ),
    "midnight without a date": format_long(
        "time,agent,x,y", lambda t, *rest: (format_time(t), *rest)
    ),
    "a local date and time": format_long(
        "time,agent,x,y", lambda t, *rest: (f"0{1 + (t >= 20)}.05.2024 {format_time(t)}", *rest)
    ),
    "12-hour times": format_long(
        "time,agent,x,y",
        lambda t, *rest: (f"11:59:{40 + t}\u202fAM" if t < 20 else f"12:00:{t - 20:02} PM", *rest),
    ),
    "minutes and seconds, through the hour": format_long(
        "time,agent,x,y",
        lambda t, *rest: (f"59:{58 + t / 10}" if t < 20 else f"00:0{(t - 20) / 10}", *rest),
    ),
    "two units": format_long("time_ms,fish,x_cm,y_cm,x_px,y_px", lambda *row: (*row, 0, row[0])),
    "units in wide names": format_wide(
        format_header("t", "{}_x_mm", "{}_y_mm"), lambda t: [t], lambda *p: p
    ),
    "UTM beside degrees": format_long(
        "t,id,utm-easting,utm-northing,lon,lat", lambda *row: (*row, 1, row[0])
    ),
    "two Unicode normal forms": format_long("t,id,x,y", lambda *row: row).replace(
        "é", "e\u0301", 1
    ),
    "an empty name": format_long("frame,player,x,y,name", lambda *row: (*row, "")),
    "two names that agree": format_long("frame,track,x,y,id", lambda *row: (*row, ord(row[1]))),
    "an id for each row": format_long("frame,track,x,y,id", lambda *r: (*r, f"{r[0]}{r[1]}")),
    "a name for all": format_long("frame,id,x,y,name", lambda *row: (*row, "fish")),
    "z for one": format_long("t,agent,x,y,z", lambda *row: (*row, row[0] if row[1] == "a" else "")),
    "keypoints": format_long(
        "track,frame_idx,head.x,head.y,head.score,p7.x,p7.y",
        lambda t, name, x, y: (name, t, x + 1, y, 0.9, x - 1, y),
    ),
    "a ball for all": format_long(
        "t,player,me_x,me_y,ball_x,ball_y", lambda *row: (*row, row[0], 2)
    ),
    "dashes for units": format_long("time,agent,x,y\n,,-,-", lambda *row: row),
    "a velocity": format_long("t,robot,pose.x,pose.y,linear.x,linear.y", lambda *row: (*row, 1, 2)),
    "a row for each part": format_long(
        "t,animal,x,y,keypoint", lambda t, n, x, y: (t, n, x, y + 2, "l")
    )
    + format_long("", lambda t, n, x, y: (t, n, x, y - 2, "r")),
    "stacked header": format_wide(
        "\n".join(
            [
                format_header("scorer", *["net"] * 6),
                format_header("individuals", *["{}"] * 6),
                format_header("bodyparts", *["p"] * 3, *["q"] * 3),
                format_header("coords", *["x", "y", "likelihood"] * 2),
            ]
        ),
        lambda t: [t],
        lambda x, y: (x + 1, y, 1, x - 1, y, 1),
    ),
    "motion capture": format_wide(
        "\n".join(
            [
                "Trajectories\n100",
                format_header(",", "{}:m1", ""),
                format_header("Frame,Sub Frame", "X", "Y"),
                format_header(",", "mm", "mm"),
            ]
        ),
        lambda t: (t + 1, 0),
        lambda *point: point,
    ),
    "rotations beside positions": format_wide(
        "\n".join(
            [
                format_header(",Name", *["{}"] * 4),
                format_header(",", "Rotation", "Rotation", "Position", "Position"),
                format_header("Frame,Time (Seconds)", *"XYXY"),
            ]
        ),
        lambda t: (t, t / 120),
        lambda *point: (0.1, 0.2, *point),
    ),
    "unnamed pairs": format_wide(
        format_header("Period,Time [s]", "{}", ""), lambda t: (1, t / 25), lambda *p: p
    ),
    "parts in wide names": format_wide(
        format_header("frame", "{}_nose_x", "{}_nose_y", "{}_tail_base_x", "{}_tail_base_y"),
        lambda t: [t],
        lambda x, y: (x, y + 1, x, y - 1),
    ),
}


def read_csv_text(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_tracks(tmp_path / "t.csv", **options)


def has_expected_tracks(tracks, names=NAMES):
    (episode,) = tracks.episodes
    np.testing.assert_allclose(episode.positions, POSITIONS, atol=1e-9)
    return episode.cast.agents == names


@pytest.mark.parametrize("kind", FILES)
def test_tracker_formats_give_the_same_tracks(tmp_path, kind):
    assert has_expected_tracks(read_csv_text(tmp_path, FILES[kind]))


def test_part_is_selectable_and_centroid_is_continuous(tmp_path):
    text = FILES["keypoints"]
    head = read_csv_text(tmp_path, text, part="Head").episodes[0].positions
    np.testing.assert_allclose(
        head - POSITIONS, np.broadcast_to([1, 0], POSITIONS.shape), atol=1e-9
    )
    with pytest.raises(ValueError, match="Did you mean 'head'"):
        read_csv_text(tmp_path, text, part="heads")
    lines = text.split("\n")
    lines[20] = lines[20].rsplit(",", 2)[0] + ",inf,inf"
    result = read_csv_text(tmp_path, "\n".join(lines))
    assert has_expected_tracks(result) and "centre of head, p7" in result.notes[0]


def test_degrees_become_metres_even_across_the_date_line(tmp_path):
    def build_row(t, name, x, y):
        return t, name, (x * 1e-5 + 360) % 360 - 180, 60 + y * 1e-5

    result = (
        read_csv_text(tmp_path, format_long("t,id,location-long,location-lat", build_row))
        .episodes[0]
        .positions
    )
    np.testing.assert_allclose(result, (POSITIONS - POSITIONS[0, 0]) * [0.556, 1.112], atol=0.01)


def test_sensor_columns_beside_degrees_are_ignored(tmp_path):
    def build_row(t, name, x, y):
        return t, name, x / 1e3, y / 1e3, t % 5, t % 7

    expected, actual = (
        read_csv_text(tmp_path, format_long(f"t,id,lon,lat,{columns}", build_row))
        for columns in ("p,q", "imu_x,imu_y")
    )
    np.testing.assert_array_equal(expected.episodes[0].positions, actual.episodes[0].positions)


def test_conflicting_agent_columns_are_rejected(tmp_path):
    text = format_long(
        "frame,track,x,y,id", lambda *row: (*row, (NAMES.index(row[1]) + row[0]) % 3)
    )
    with pytest.raises(ValueError, match=r"'track' and 'id' .* disagree.*--agent-column"):
        read_csv_text(tmp_path, text)
    assert has_expected_tracks(read_csv_text(tmp_path, text, columns={"agent": "track"}))


def test_time_that_restarts_on_a_new_date_raises_and_the_suggested_fix_works(tmp_path):
    text = format_long(
        "date,t,id,x,y", lambda t, *rest: (f"2024-05-0{1 + t // 20}", (t - 20) % 86400, *rest)
    )
    with pytest.raises(ValueError, match="--episode-column date"):
        read_csv_text(tmp_path, text)
    assert len(read_csv_text(tmp_path, text, columns={"episode": "date"}).episodes) == 2


@pytest.mark.parametrize(
    "header",
    ["pose.x,pose.y,linear.x,linear.y", "head_x,head_y,tail_x,tail_y", "x_px,y_px,x_cm,y_cm"],
)
def test_single_agent_is_rejected(tmp_path, header):
    rows = "\n".join(f"{t},{x},{y},1,{t}" for t, (x, y) in enumerate(POSITIONS[:, 0]))
    with pytest.raises(ValueError, match="holds one agent"):
        read_csv_text(tmp_path, f"time,{header}\n{rows}")


def test_one_file_per_animal_or_per_episode(tmp_path):
    for index, name in enumerate(NAMES):
        rows = [f"{t},1,{x},{y}" for t, (x, y) in enumerate(POSITIONS[:, index])]
        (tmp_path / f"{name}.csv").write_text("\n".join(["frame,id,X,Y", *rows]))
    assert has_expected_tracks(read_tracks([tmp_path / f"{name}.csv" for name in NAMES]))
    for trial in (10, 2):
        (tmp_path / f"{trial}").write_text(
            format_long("t,id,x,y", lambda *row: row, range(trial)), "utf-8"
        )
    result = read_tracks([tmp_path / "10", tmp_path / "2"]).episodes
    assert [episode.positions.shape for episode in result] == [(2, 3, 2), (10, 3, 2)]


def test_arrays_and_data_frames_give_the_same_tracks(tmp_path):
    assert has_expected_tracks(read_tracks(POSITIONS), ("0", "1", "2"))
    assert has_expected_tracks(read_tracks(dict(zip(NAMES, POSITIONS.swapaxes(0, 1)))))
    read_csv_text(tmp_path, FILES["date beside time"])
    frame = pd.read_csv(tmp_path / "t.csv")
    assert has_expected_tracks(read_tracks(frame)) and has_expected_tracks(
        read_tracks(frame.set_index(["time", "agent"]))
    )
    timestamps = pd.to_datetime(frame.pop("date") + " " + frame.pop("time"))
    assert has_expected_tracks(read_tracks(frame.set_index(timestamps)))
    read_csv_text(tmp_path, FILES["stacked header"])
    assert has_expected_tracks(
        read_tracks(pd.read_csv(tmp_path / "t.csv", header=[0, 1, 2, 3], index_col=0))
    )
    with pytest.raises(ValueError, match=r"\(n_steps, n_agents, 2 or 3\), got \(40, 2\)"):
        read_tracks(POSITIONS[:, 0])
