"""MOT and PeTrack files, and missing-value codes, give the same score as the plain positions."""

import numpy as np
import pandas as pd
import pytest

import pursuit_lab

RNG = np.random.default_rng(0)
POSITIONS = (300 + 4 * RNG.normal(size=(60, 3, 2)).cumsum(axis=0)).round()
SIZES = 2 * RNG.integers(10, 60, POSITIONS.shape)
MISSING = RNG.random(60) < 0.15
MOT_HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z"
MOT_ROW = "{frame},{id},{left},{top},{width},{height}"


def format_tracks(header, row_format):
    rows = [header] if header else []
    for frame, index in np.ndindex(POSITIONS.shape[:2]):
        (x, y), (width, height) = POSITIONS[frame, index], SIZES[frame, index]
        box = {"left": x - width / 2, "top": y - height / 2, "width": width, "height": height}
        rows.append(row_format.format(frame=frame + 1, id=index + 1, x=x, y=y, **box))
    return "\n".join(rows)


def assert_same_score(result, positions):
    expected = pursuit_lab.score(positions)
    assert result.numbers == pytest.approx(expected.numbers)
    np.testing.assert_allclose(result.cells, expected.cells)


FILES = {
    "MOT": ("", MOT_ROW + ",1,-1,-1,-1"),
    "MOT with a title": ("Camera 2, 25 fps", MOT_ROW + ",1,-1,-1,-1,"),
    "MOT ground truth": ("", MOT_ROW + ",1,1,0.86"),
    "MOT with spaces": ("", MOT_ROW.replace(",", " ") + " 0.9 -1 -1 -1 "),
    "MOT with header": (MOT_HEADER, MOT_ROW + ",1,-1,-1,-1"),
    "MOT with world positions": (MOT_HEADER, "{frame},{id},1,2,3,4,1,{x},{y},0"),
    "boxes only": ("frame,track_id,left,top,w,h", MOT_ROW),
    "PeTrack": ("# framerate: 25 fps\n# id frame x/cm y/cm z/cm", "{id} {frame} {x} {y} 176"),
    "PeTrack with tabs": ("# id frame x/m y/m ", "{id}\t{frame}\t{x}\t{y}"),
    "comments": ("# x, y, z: metres\n# id frame x y\n# first run", "{id} {frame} {x} {y}"),
    "row numbers": ("# id frame x y", "{id}0{frame} {id} {frame} {x} {y}"),
    "abbreviated frame": ("#ID\tFR\tX\tY", "{id}\t{frame}\t{x}\t{y}"),
}


@pytest.mark.parametrize("kind", FILES)
def test_file_format_is_read_as_positions(tmp_path, kind):
    (path := tmp_path / "tracks.txt").write_text(format_tracks(*FILES[kind]))
    result = pursuit_lab.score(path)
    assert result.team == ["1", "2", "3"]
    assert_same_score(result, POSITIONS)


def test_mot_data_frame_skips_unassigned_detections_and_empty_boxes(tmp_path):
    text = format_tracks(*FILES["MOT with header"])
    (path := tmp_path / "tracks.csv").write_text(text + "\n5,-1,9,9,9,9,1,-1,-1,-1" * 2)
    frame, expected = pd.read_csv(path), POSITIONS.copy()
    frame.iloc[30, 2:6], expected[10, 0] = -1, np.nan
    assert_same_score(pursuit_lab.score(frame), expected)


def test_other_tables_without_a_header_are_rejected(tmp_path):
    wide = np.column_stack([np.arange(60), POSITIONS.reshape(60, -1), POSITIONS[:, 0]])
    np.savetxt(path := tmp_path / "tracks.csv", wide, "%d", ",")
    with pytest.raises(ValueError, match="no row names them"):
        pursuit_lab.score(path)


@pytest.mark.parametrize("code", [0, -1, -999, 9999])
def test_missing_code_in_tracks_is_equivalent_to_nan(code):
    result = pursuit_lab.score(np.where(MISSING[:, None, None], code, POSITIONS))
    assert f"Read {code} as a missing-value code" in result.notes[0]
    assert_same_score(result, np.where(MISSING[:, None, None], np.nan, POSITIONS))


def test_missing_code_in_one_body_part_does_not_move_the_centre():
    columns = {
        f"{agent}_{part}_{axis}": np.where(MISSING & (part == "tail"), 0, values + offset)
        for agent, track in zip("abc", POSITIONS.swapaxes(0, 1))
        for part, offset in (("head", 5), ("tail", -5))
        for axis, values in zip("xy", track.T)
    }
    assert_same_score(pursuit_lab.score(pd.DataFrame(columns)), POSITIONS)


def test_origin_is_kept_where_a_track_passes_through_it():
    moves = np.random.default_rng(0).integers(-1, 2, (100, 3, 2))
    positions = np.concatenate([moves, -moves[::-1]]).cumsum(axis=0)
    assert (positions == 0).all(axis=2).sum() > 3
    result = pursuit_lab.score(positions)
    assert not any("missing-value" in note for note in result.notes)
    assert result.numbers == pytest.approx(pursuit_lab.score(positions + 500).numbers)
