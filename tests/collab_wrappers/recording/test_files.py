import json
import zipfile

import numpy as np
import pytest

import pursuit_env
from collab_wrappers import RecordTrajectories, load_trajectories, measure


@pytest.fixture
def recording(tmp_path, episode):
    env = RecordTrajectories(pursuit_env.parallel_env(max_cycles=30, pendulum_viewer=True))
    episode(env), episode(env, seed=1)
    env.save(tmp_path / "run.npz")
    return env, tmp_path / "run.npz"


def test_trajectories_round_trip(recording):
    env, path = recording
    for saved, loaded in zip(env.trajectories, load_trajectories(path), strict=True):
        np.testing.assert_equal(vars(loaded), vars(saved))
    assert loaded.actions.shape == (30, 4, 2) and loaded.positions.shape == (31, 4, 2)


def test_a_failed_save_leaves_the_old_file(recording, monkeypatch):
    env, path = recording
    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", lambda file, **_: (file.write(b"half"), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        env.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("length", [0, 10, 0.5, 0.99])
def test_truncated_file_raises_with_its_path(recording, length):
    path = recording[1]
    content = path.read_bytes()
    path.write_bytes(content[: int(length * len(content)) if length < 1 else length])
    with pytest.raises(ValueError, match=r"run\.npz is truncated"):
        load_trajectories(path)


def test_newer_versions_and_pickles_are_rejected(tmp_path):
    header = json.dumps({"format": "pursuit-collab trajectories", "version": 3})
    np.savez(tmp_path / "new.npz", header=np.frombuffer(header.encode(), np.uint8))
    with pytest.raises(ValueError, match="version 3"):
        load_trajectories(tmp_path / "new.npz")
    np.savez(tmp_path / "pickled.npz", header=np.array([zipfile.ZipFile], object))
    with pytest.raises(ValueError, match="not a trajectory file"):
        load_trajectories(tmp_path / "pickled.npz")


def test_corrupt_file_raises_or_can_be_scored(recording):
    path, rng, rejection_count = recording[1], np.random.default_rng(0), 0
    content, arrays = path.read_bytes(), dict(np.load(path))
    header = arrays["header"].tobytes()
    edits = [
        (b"[31, 4, 2]", new) for new in (b"[31, 8]", b"[62, 2, 2]", b"[1e99]", b"null", b"[-1]")
    ]
    edits += [
        (b'"probe": "', b'"probe": "x'),
        (b'"pendulum"', b'"p"'),
        (b'"team": [', b'"team": [1, '),
    ]
    edits += [(b'"version": 2', b'"version": 1e999'), (header, b"[" * 10**5)]
    for trial in range(300):
        if trial < len(edits):
            np.savez(
                path, **arrays | {"header": np.frombuffer(header.replace(*edits[trial]), "u1")}
            )
        else:  # The archive's own headers are at its ends.
            corrupted = bytearray(content)
            corrupted[rng.integers(-330, 160)] = rng.integers(256)
            path.write_bytes(corrupted)
        try:
            episodes = load_trajectories(path)
        except ValueError as error:
            rejection_count += "run.npz" in str(error)
        else:
            assert trial >= len(edits) and measure(episodes).n_steps == 60
    assert rejection_count > 100
