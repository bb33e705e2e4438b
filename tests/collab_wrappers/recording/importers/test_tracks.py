import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collab_wrappers import Cast, Trajectory, export_csv
from collab_wrappers.recording.importers.tracks import read_tracks

LONG = "time,agent,x,y\n0,a,1.5,2\n0,b,3,4\n0.1,a,5,6\n0.1,b,,\n0.2,b,7,8\n0.3,a,9,1\n0.3,b,2,3\n"
WIDE = "time,a_x,a_y,b_x,b_y\n0,1.5,2,3,4\n0.1,5,6,nan,nan\n0.2,NA,NA,7,8\n0.3,9,1,2,3\n"
GAP = [np.nan] * 2
POSITIONS = [[[1.5, 2], [3, 4]], [[5, 6], GAP], [GAP, [7, 8]], [[9, 1], [2, 3]]]
VARIANTS = {
    "clean": lambda text: text,
    "european": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and capitals": lambda text: text.replace(",", "\t").upper(),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title and empty rows": lambda text: "Tracks, x and y\n\n" + text.replace("\n", "\n,,,\n\n"),
    "padded, with units": lambda text: text.replace(",", " , ").replace("time", "Time (s)"),
    "unsorted": lambda text: "\n".join([text.split()[0], *text.split()[:0:-1]]),
    "jitter": lambda text: text.replace("0.1,", "0.104,").replace("0.3,", "0.297,", 1),
    "clock times": lambda text: text.replace("\n0", "\n12:30:00"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
def test_csv_variants_give_the_same_positions(tmp_path, text, variant):
    (tmp_path / "t.csv").write_bytes(VARIANTS[variant](text).encode())
    (episode,) = read_tracks(tmp_path / "t.csv").episodes
    np.testing.assert_equal(episode.positions, POSITIONS)
    assert [name.lower() for name in episode.cast.agents] == ["a", "b"]


def test_no_break_space_equals_a_space_in_agent_names(tmp_path):
    text = LONG.replace(",a,", ",a\xa0a,", 1).replace(",a,", ",a a,")
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_tracks(tmp_path / "t.csv").episodes[0].cast.agents == ("a a", "b")


@pytest.mark.parametrize(
    "text, message",
    [
        (LONG + "0.1,a,0,0\n", "lines 4 and 9 are duplicates"),
        (WIDE.replace("0.2,", "0.25,"), "uneven"),
        (WIDE + "".join(f"{0.5 + 0.2 * i},1,2,3,4\n" for i in range(3)), "uneven"),
        (LONG.replace(",y", ",height"), "y column is missing"),
        (WIDE.replace("b_y", "b_x"), "x column of agent b appears twice"),
        (LONG.replace("agent", "who"), "--agent-column"),
        (WIDE.replace("time", "when"), "--time-column"),
        (LONG.replace("1.5", "abc"), "line 2: x is 'abc'"),
        (LONG.replace("1.5", '"1,500"'), "decimals or thousands"),
        (LONG[:-3], "line 8 ends before"),
        (WIDE + "100000000.0,1,2,3,4\n", "limit"),
        ("", "no row names them"),
    ],
)
def test_invalid_file_raises_a_descriptive_error(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_tracks(tmp_path / "t.csv")


@given(
    lengths=st.lists(st.integers(2, 12), min_size=1, max_size=12),
    n_axes=st.integers(2, 3),
    seed=st.integers(0, 99),
)
def test_export_round_trips_and_escapes_formulas(tmp_path_factory, lengths, n_axes, seed):
    path, names = tmp_path_factory.mktemp("csv") / "t.csv", ("=1+1", 'a, "b"')
    episodes = [
        Trajectory(Cast(names, names), np.random.default_rng(seed).normal(size=(n, 2, n_axes)))
        for n in lengths
    ]
    export_csv(path, episodes)
    assert ",'=1+1," in path.read_text()
    np.testing.assert_equal(
        [vars(episode) for episode in read_tracks(path).episodes],
        [vars(episode) for episode in episodes],
    )
