"""The trajectory file format, and CSV export."""

import csv
import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import repeat
from typing import Any

import numpy as np

from _pursuit.protocols import Cast
from _pursuit.storage import FileFormat, PathLike, replace_atomically, wrap_parse_errors
from collab_wrappers.recording.trajectory import Trajectory

FORMAT = FileFormat("trajectories", 2)  # Version 1 has no `viewer`.
_ARRAYS = ("positions", "pendulum", "actions", "rewards")


def save_trajectories(path: PathLike, episodes: Sequence[Trajectory]) -> None:
    """Write `episodes` to the `.npz` archive `path`, atomically. `docs/recordings.md` has the layout."""
    casts = list(dict.fromkeys(episode.cast for episode in episodes))
    chunks: dict[str, list[np.ndarray]] = {name: [np.empty(0)] for name in _ARRAYS}
    entries = []
    for episode in episodes:
        cast_index = casts.index(episode.cast)
        entry = {"cast": cast_index, "probe": episode.probe, "viewer": episode.viewer}
        for name in _ARRAYS:
            if (array := getattr(episode, name)) is not None:
                entry[name] = array.shape
                chunks[name].append(array.ravel())
        entries.append(entry)
    header = FORMAT.serialize({"casts": [asdict(cast) for cast in casts], "episodes": entries})
    arrays: dict[str, Any] = {name: np.concatenate(parts) for name, parts in chunks.items()}
    with replace_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def load_trajectories(path: PathLike) -> list[Trajectory]:
    """Return the episodes that `save_trajectories` wrote to `path`. Raise ValueError if it is corrupt."""
    with (
        open(path, "rb") as file,
        wrap_parse_errors(f"{path} is truncated, or not a trajectory file"),
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        text = archive["header"].tobytes().decode()
        arrays = {name: archive[name] for name in _ARRAYS if name in archive}
    header, episodes = FORMAT.parse(text, path), []
    with wrap_parse_errors(f"{path} is damaged: its header and arrays disagree"):
        casts = [
            Cast(tuple(cast["agents"]), tuple(cast["team"]), tuple(cast["prey"]), cast["isolated"])
            for cast in header["casts"]
        ]
        for entry in header["episodes"]:
            fields: dict[str, Any] = {"probe": entry["probe"], "viewer": entry.get("viewer")}
            for name in entry.keys() & set(_ARRAYS):
                values, arrays[name] = np.split(arrays[name], [math.prod(entry[name])])
                fields[name] = values.astype(float, casting="safe", copy=False).reshape(entry[name])
            episodes.append(Trajectory(casts[entry["cast"]], **fields))
            _validate_episode(episodes[-1])
    return episodes


def _validate_episode(episode: Trajectory) -> None:
    cast, shape = episode.cast, episode.positions.shape
    n_rows, n_agents, n_axes = shape
    if not (n_rows and n_axes and n_agents == len(set(cast.agents)) == len(cast.agents)):
        raise ValueError(f"{len(cast.agents)} agents have positions of shape {shape}")
    probed = {episode.probe, episode.viewer} - {None}
    if not (probed <= set(cast.team) and {*cast.team, *cast.prey} <= set(cast.agents)):
        raise ValueError("it names an agent that is not in the cast")
    if episode.probe is not None and getattr(episode.pendulum, "shape", None) != (n_rows, 2):
        raise ValueError("the pendulum does not match the positions")


def export_csv(path: PathLike, episodes: Sequence[Trajectory]) -> None:
    """Write the positions of `episodes` to `path` as CSV: episode, time (in steps), agent, x, y[, z]."""
    n_axes = max((episode.positions.shape[2] for episode in episodes), default=2)
    if n_axes > 3:
        raise ValueError(f"CSV export takes positions of at most 3 coordinates, got {n_axes}.")
    with replace_atomically(path) as temp, temp.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", "time", "agent", *"xyz"[:n_axes]])
        for index, episode in enumerate(episodes):
            names = [_escape_formula(name) for name in episode.cast.agents]
            times = np.arange(len(episode.positions)).repeat(len(names)).tolist()
            axes = episode.positions.reshape(len(times), -1).T.tolist()
            writer.writerows(zip(repeat(index), times, names * len(episode.positions), *axes))


def _escape_formula(name: object) -> str:
    """Keep a spreadsheet from evaluating `name` as a formula."""
    return f"'{name}" if str(name).startswith(tuple("=+-@\t\r")) else str(name)
