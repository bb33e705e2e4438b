"""Conversion of trackers' output to episodes on one regular time grid."""

import csv
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from _pursuit.checks import format_unknown_name
from _pursuit.clock import to_step_indices
from _pursuit.missing import find_missing_codes
from _pursuit.protocols import Cast
from collab_wrappers.recording.importers.cells import to_natural_key
from collab_wrappers.recording.importers.names import to_key
from collab_wrappers.recording.importers.roles import ColumnNames, Track, extract_tracks
from collab_wrappers.recording.importers.sheet import Sheet, convert_frame, parse_csv
from collab_wrappers.recording.trajectory import Trajectory

MAX_MEGABYTES = 200
MAX_AGENTS = 64
MAX_POSITIONS = 10_000_000  # tracks × steps, gaps included
_METRES_PER_DEGREE = 6_371_000.0 * np.pi / 180


class Tracks(NamedTuple):
    """Episodes with NaN in the gaps, and notes on what the importer skipped or converted."""

    episodes: list[Trajectory]
    notes: list[str]


def read_tracks(data: Any, columns: ColumnNames | None = None, part: str | None = None) -> Tracks:
    """Read tracks from files or from memory. Raise ValueError if they are invalid or ambiguous.

    Args:
        data: A CSV file or a data frame; a list of these, one per agent or one per episode; an array
            (n_steps, n_agents, 2 or 3); or a dict from each agent's name to its own file, data frame
            or array (n_steps, 2 or 3).
        columns: The names of the `"time"`, `"agent"` or `"episode"` columns, if they are unusual.
        part: The body part to follow; by default the centroid of all.
    """
    notes: list[str] = []
    sources = _to_named_sources(data)
    files = [source for source in sources.values() if isinstance(source, str | os.PathLike)]
    subject = str(files[0]) + " and the other files" * (len(files) > 1) if files else "The tracks"
    if (size := sum(Path(file).stat().st_size for file in files) / 1e6) > MAX_MEGABYTES:
        raise ValueError(f"{subject} has {size:.0f} MB, and the limit is {MAX_MEGABYTES} MB.")
    tracks = {name: _read_source(source, columns or {}, notes) for name, source in sources.items()}
    try:
        return Tracks(_build_episodes(_merge_sources(tracks), part, notes), notes)
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None


def _to_named_sources(data: Any) -> dict[str, Any]:
    """Return each file, data frame or array, by the default name of its agent."""
    if isinstance(data, Mapping):
        return {str(name): source for name, source in data.items()}
    sources = list(data) if isinstance(data, list | tuple) else [data]
    if sources and all(isinstance(source, str | os.PathLike) for source in sources):
        if len({Path(path).resolve() for path in sources}) < len(sources):
            raise ValueError("A file is given twice.")
        stems = [Path(path).stem for path in sources]
        return dict(zip(stems if len(set(stems)) == len(stems) else map(str, sources), sources))
    if not (sources and all(hasattr(source, "columns") for source in sources)):
        if len(shape := np.shape(data)) != 3:
            raise ValueError(f"Tracks must have shape (n_steps, n_agents, 2 or 3), got {shape}.")
        sources = list(np.asanyarray(data).swapaxes(0, 1)[: MAX_AGENTS + 1])
    return {str(index): source for index, source in enumerate(sources)}


def _read_source(source: Any, columns: ColumnNames, notes: list[str]) -> list[Track]:
    if hasattr(source, "columns"):
        if not len(source):
            raise ValueError("The data frame has no rows.")
        return extract_tracks(convert_frame(source), columns, notes)
    if not isinstance(source, str | os.PathLike):
        points: np.ndarray = np.ma.filled(np.ma.asarray(source, float), np.nan)
        if points.ndim != 2 or points.shape[1] not in (2, 3) or not len(points):
            raise ValueError(f"A track must have shape (n_steps, 2 or 3), got {points.shape}.")
        header, rows = list("xyz"[: points.shape[1]]), np.arange(len(points))
        return extract_tracks(Sheet(header, [], list(points.T), rows, "row"), {}, notes)
    try:
        return extract_tracks(parse_csv(Path(source).read_text("utf-8-sig")), columns, notes)
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{source}: {error}") from None


def _merge_sources(sources: Mapping[str, list[Track]]) -> list[Track]:
    """Name the agent of a single-agent source after it; sources that share agents are episodes."""
    if len(sources) == 1:
        return next(iter(sources.values()))
    agent_sets = [{track.agent for track in tracks} for tracks in sources.values()]
    disjoint = len(set().union(*agent_sets) - {""}) == sum(map(len, agent_sets))
    single = all(len(agents) == 1 for agents in agent_sets)
    return [
        track._replace(
            agent=name if not track.agent or (single and not disjoint) else track.agent,
            episodes=np.char.add("" if single or disjoint else f"{name} ", track.episodes),
            source=f"{name}, {track.source}",
        )
        for name, tracks in sources.items()
        for track in tracks
    ]


def _build_episodes(tracks: list[Track], part: str | None, notes: list[str]) -> list[Trajectory]:
    parts = list(dict.fromkeys(track.part for track in tracks if track.part))
    if part is not None and not (tracks := [t for t in tracks if to_key(t.part) == to_key(part)]):
        raise ValueError(format_unknown_name("body part", part, parts))
    agents = tuple(sorted({track.agent for track in tracks}, key=to_natural_key))
    if len(agents) < 2:
        raise ValueError(
            "it holds one agent, and a team needs at least 2. If each has a file of its own, pass "
            "all of the files."
        )
    if len(agents) > MAX_AGENTS:
        raise ValueError(f"there must be 2 to {MAX_AGENTS} agents, got more.")
    if part is None and len(tracks) > len(agents):
        notes.append(f"Positions are the centre of {', '.join(parts)}. --part selects one part.")
    positions, starts = _align_tracks(tracks)
    _mask_missing_codes(positions, tracks, notes)
    if len({track.degrees for track in tracks}) > 1:
        raise ValueError("some tracks are in degrees, and some are not.")
    if tracks[0].degrees:
        _project_to_metres(positions)
        notes.append("Degrees were converted to metres.")
    has_axis = ~np.isnan(positions).all(axis=0)
    if not has_axis[has_axis[:, 0], 2].all() or not has_axis[:, 2].any():
        if has_axis[:, 2].any():
            notes.append("Only some agents have z, so only x and y are used.")
        positions = positions[..., :2]
    owners = np.array([track.agent for track in tracks])
    centroids = np.stack([_compute_centroid(positions[:, owners == name]) for name in agents], 1)
    return [Trajectory(Cast(agents, agents), array) for array in np.split(centroids, starts[1:])]


def _align_tracks(tracks: list[Track]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated episodes' positions (n_steps, n_tracks, 3), and their first steps."""
    records = [(track.episodes, track.times, track.points, track.lines) for track in tracks]
    labels, times, points, lines = map(np.concatenate, zip(*records))
    ids = np.repeat(np.arange(len(tracks)), [len(track.times) for track in tracks])
    names, codes = np.unique(labels, return_inverse=True)
    episodes = np.argsort(sorted(range(len(names)), key=lambda i: to_natural_key(names[i])))[codes]
    steps = to_step_indices(times, lambda i: f"{tracks[ids[i]].source} {lines[i]}", episodes, ids)
    lengths = np.zeros(len(names), int)
    np.maximum.at(lengths, episodes, steps + 1)
    if (total := lengths.sum(dtype=float) * len(tracks)) > MAX_POSITIONS:
        raise ValueError(
            f"with its gaps it spans {total:,.0f} positions, and the limit is {MAX_POSITIONS:,}."
        )
    starts = lengths.cumsum() - lengths
    indices = (starts[episodes] + steps) * len(tracks) + ids
    if (counts := np.bincount(indices)).max() > 1:
        first, second = np.flatnonzero(indices == counts.argmax())[:2]
        track = tracks[ids[first]]
        raise ValueError(
            f"{track.source}s {lines[first]} and {lines[second]} are duplicates: both give agent "
            f"{track.agent} at one time. Remove one, give each agent a unique name, or name the "
            "right columns with --time-column or --episode-column."
        )
    positions = np.full((lengths.sum() * len(tracks), 3), np.nan)
    positions[indices] = points
    return positions.reshape(-1, len(tracks), 3), starts


def _mask_missing_codes(positions: np.ndarray, tracks: list[Track], notes: list[str]) -> None:
    """Set positions that are a missing-value code to NaN, in place, and name each code in `notes`."""
    counts: dict[float, Counter[str]] = {}
    for points, track in zip(positions.swapaxes(0, 1), tracks):
        for code in find_missing_codes(points[:, :2], is_track=True):
            points[code.mask] = np.nan
            counts.setdefault(code.value, Counter())[track.agent] += int(code.mask.sum())
    for value in sorted(counts):
        agents = ", ".join(f"{agent} ({count:,})" for agent, count in counts[value].items())
        notes.append(f"Read {value:.10g} as a missing-value code in positions of {agents}.")


def _project_to_metres(positions: np.ndarray) -> None:
    """Convert longitude and latitude to metres east and north of the first fix, in place."""
    fixes = positions[~np.isnan(positions[..., :2]).any(axis=2)]
    if not len(fixes) or np.abs(fixes[:, 1]).max() > 90 or np.abs(fixes[:, 0]).max() > 360:
        raise ValueError("longitudes and latitudes must be in degrees. If not, name them x and y.")
    east = (positions[..., 0] - fixes[0, 0] + 180) % 360 - 180
    positions[..., 0] = east * _METRES_PER_DEGREE * np.cos(np.radians(fixes[:, 1].mean()))
    positions[..., 1] = (positions[..., 1] - fixes[0, 1]) * _METRES_PER_DEGREE


def _compute_centroid(parts: np.ndarray) -> np.ndarray:
    """Return the mean of `parts` (n_steps, n_parts, n_axes), without a jump where one is missing.

    For that, each part's offset from the centroid is interpolated between complete frames and removed.
    """
    if parts.shape[1] == 1:
        return parts[:, 0]
    visible = ~np.isnan(parts).any(axis=2)
    is_frequent = 2 * visible.sum(axis=0) >= visible.sum(axis=0).max()
    parts, visible = parts[:, is_frequent], visible[:, is_frequent]
    if 0 < (complete := np.flatnonzero(visible.all(axis=1))).size < len(parts):
        offsets = parts[complete] - parts[complete].mean(axis=1, keepdims=True)
        steps = np.arange(len(parts))
        parts = parts - np.apply_along_axis(lambda x: np.interp(steps, complete, x), 0, offsets)
    with np.errstate(invalid="ignore"):
        return np.where(visible[..., None], parts, 0).sum(axis=1) / visible.sum(axis=1)[:, None]
