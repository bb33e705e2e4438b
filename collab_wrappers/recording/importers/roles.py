"""Identification of the columns that hold the time, the agent and the positions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from _pursuit.checks import format_unknown_name
from collab_wrappers.recording.importers import cells, names
from collab_wrappers.recording.importers.boxes import convert_boxes
from collab_wrappers.recording.importers.sheet import Sheet
from collab_wrappers.recording.importers.times import parse_times

type ColumnNames = Mapping[str, str | None]  # the user's column names, by role
type _PointColumns = dict[tuple[str, str], dict[str, list[int]]]  # by (agent, part), then by axis
type _Labels = tuple[list[str], np.ndarray]  # distinct labels, and each row's index into them
_MAX_UNLABELLED_FRACTION = 0.2  # of the rows; a column that is emptier does not name the agents


class Track(NamedTuple):
    """The records of one body part of one agent."""

    agent: str  # empty if the sheet names none
    part: str
    episodes: np.ndarray  # (n,) labels
    times: np.ndarray
    points: np.ndarray  # (n, 3); z is NaN if there is none
    lines: np.ndarray
    source: str  # the prefix of a line number in messages, such as "line"
    degrees: bool


def extract_tracks(sheet: Sheet, overrides: ColumnNames, notes: list[str]) -> list[Track]:
    """Return every track in `sheet`, and append what is skipped to `notes`."""
    sheet = convert_boxes(sheet, notes)
    points, degrees = _find_point_columns(sheet)
    used = {index for axes in points.values() for indices in axes.values() for index in indices}
    times = _read_times(sheet, overrides, used)
    episodes, episode_ids = _read_labels(sheet, "episode", overrides.get("episode"))
    parts, part_ids = _read_labels(sheet, "part", overrides.get("part"))
    keys = [times, episode_ids, part_ids]
    is_wide = len({agent for agent, _ in points}) > 1 and not overrides.get("agent")
    agents, agent_ids = _read_agents(sheet, overrides.get("agent"), keys, is_wide)
    if skip_count := np.sum(agent_ids < 0):
        notes.append(f"Left out {skip_count:,} of {len(times):,} rows, which name no agent.")
    if agents != [""] and any(agent for agent, _ in points):  # Then the owners are body parts.
        points = {("", " ".join(filter(None, owner))): axes for owner, axes in points.items()}
    if agents == [""] and not is_wide and _measure_duplicates(*keys, agent_ids):
        raise ValueError(
            f"the agent column is missing among {sheet.header}, or some rows are duplicates. Name "
            "it with --agent-column."
        )
    order = np.lexsort((part_ids, agent_ids))[skip_count:]
    bounds = 1 + np.flatnonzero(np.diff(agent_ids[order]) | np.diff(part_ids[order]))
    tracks = []
    for (agent, part), axes in points.items():
        values = _read_points(sheet, " ".join(filter(None, (agent, part))), axes)
        if len(points) > 1 and len(agents) > 1:
            same_time = _measure_duplicates(times, episode_ids)
            if _measure_duplicates(times, episode_ids, values[:, 0]) > 0.9 * same_time > 0:
                notes.append(f"Skipped {part}, which has the same position for all agents.")
                continue
        for rows in np.split(order, bounds):
            owner = agent or agents[agent_ids[rows[0]]], parts[part_ids[rows[0]]] or part
            records = np.array(episodes)[episode_ids[rows]], times[rows], values[rows]
            tracks.append(Track(*owner, *records, sheet.lines[rows], sheet.unit, degrees))
    return tracks


def _find_columns(sheet: Sheet, role: str, override: str | None) -> list[int]:
    """Return the columns that may have `role`, the most likely first."""
    keys = [names.to_key(name) for name in sheet.header]
    if override in sheet.header:
        keys, expected = sheet.header, [override]
    else:
        expected = names.ROLES[role].split() if override is None else [names.to_key(override)]
    for key in expected:
        if keys.count(key) > 1:
            raise ValueError(f"two columns named like {key!r} could be the {role}. Rename one.")
    columns = [keys.index(key) for key in expected if key in keys]
    if override is not None and not columns:
        raise ValueError(format_unknown_name("column", override, filter(None, sheet.header)))
    return columns


def _read_labels(sheet: Sheet, role: str, override: str | None) -> _Labels:
    for column in _find_columns(sheet, role, override):
        labels, ids = cells.parse_labels(sheet, column)
        if labels and ids.min() < 0:
            raise sheet.build_error(int(ids.argmin()), column, "but every row needs one")
        if labels:
            return labels, ids
    return [""], np.zeros(len(sheet.lines), int)


def _read_times(sheet: Sheet, overrides: ColumnNames, point_columns: set[int]) -> np.ndarray:
    keys, episode = list(map(names.to_key, sheet.header)), overrides.get("episode")
    columns = _find_columns(sheet, "time", overrides.get("time"))
    if not columns and keys[0] == "coords":  # DeepLabCut's header for the frame index
        columns = [0]
    if columns:
        has_date = "date" in keys and episode is None and keys[columns[0]] != "date"
        return parse_times(sheet, columns[0], keys.index("date") if has_date else None)
    explained = point_columns.union(_find_columns(sheet, "episode", episode))
    if {index for index, name in enumerate(sheet.header) if name} - explained:
        raise ValueError(
            f"the time column is missing among {sheet.header}. Name it with --time-column, or add "
            "one that counts the frames."
        )
    if sheet.blank_lines:
        line = sheet.blank_lines[0]
        raise ValueError(f"line {line} is empty, and without a time column it may be a gap or not.")
    return np.arange(float(len(sheet.lines)))


def _measure_duplicates(*columns: np.ndarray) -> float:
    """Return the fraction of the rows that duplicate another in all `columns`."""
    order = np.lexsort(columns)
    return float(np.all([np.diff(x[order]) == 0 for x in columns], axis=0).sum() / len(order))


def _read_agents(
    sheet: Sheet, override: str | None, keys: list[np.ndarray], is_wide: bool
) -> _Labels:
    """Return the agent of each row. All the columns that could name it must agree."""
    candidates = {}
    for column in _find_columns(sheet, "agent", override):
        labels, ids = cells.parse_labels(sheet, column)
        if override and not labels:
            raise sheet.build_error(0, column, "but every row needs one")
        is_row_index = len(labels) >= max(len(ids), 2)
        if override or (np.mean(ids < 0) <= _MAX_UNLABELLED_FRACTION and not is_row_index):
            candidates[sheet.header[column]] = labels, ids
    # A wide row holds several agents, unless several rows share each time.
    if not candidates or (is_wide and _measure_duplicates(*keys) <= _MAX_UNLABELLED_FRACTION):
        return [""], np.zeros(len(sheet.lines), int)
    if len(candidates) > 1:  # Drop a column that would give an agent two positions at one time.
        rates = {name: _measure_duplicates(*keys, ids) for name, (_, ids) in candidates.items()}
        max_rate = min(rates.values()) + 0.05
        candidates = {name: candidates[name] for name in rates if rates[name] <= max_rate}
    (first, (labels, ids)), *others = candidates.items()
    for other, (other_labels, other_ids) in others:
        both = (ids >= 0) & (other_ids >= 0)
        pairs = np.unique(ids[both] * len(other_labels) + other_ids[both])
        if len(pairs) > min(len(np.unique(ids[both])), len(np.unique(other_ids[both]))):
            raise ValueError(
                f"the columns {first!r} and {other!r} could both name the agent, and they disagree. "
                "Choose one with --agent-column."
            )
    return labels, ids


def _find_point_columns(sheet: Sheet) -> tuple[_PointColumns, bool]:
    """Return the columns that hold positions, and whether those are in degrees."""
    parsed = {i: c for i, name in enumerate(sheet.header) if (c := names.parse_coordinate(name))}
    x_axes = [c for c in parsed.values() if c.axis == "x" and names.is_position(c.owner)]
    agent_axes = [c for c in x_axes if names.is_whole_agent(c.owner)]
    degrees = bool(x_axes) and all(c.degrees for c in agent_axes or x_axes)
    units: dict[tuple[str, str, bool], str] = {}  # Of a coordinate's units, the first is used.
    parsed = {i: c for i, c in parsed.items() if units.setdefault(c[:3], c.unit) == c.unit}
    parsed = {i: c for i, c in parsed.items() if c.degrees == degrees or c.axis == "z"}
    starts = [i for i, c in parsed.items() if not c.owner and c.axis == "x"]
    stacked = _parse_stacked_owners(sheet, starts)
    points: _PointColumns = {}
    spellings: dict[str, str] = {}
    for column, coordinate in parsed.items():
        name = spellings.setdefault(coordinate.owner.casefold(), coordinate.owner)
        owner = ("", "") if names.is_whole_agent(name) else names.split_owner(name)
        if stacked:
            start = max((start for start in starts if start <= column), default=starts[0])
            if start not in stacked or coordinate.owner:
                continue
            owner = stacked[start]
        if stacked or (names.is_position(name) and (not name or not starts)):
            points.setdefault(owner, {}).setdefault(coordinate.axis, []).append(column)
    if not points:
        raise ValueError("the position columns x and y (or x1, y1, x2, ...) are missing.")
    return ({("", ""): points["", ""]} if ("", "") in points else points), degrees


def _parse_stacked_owners(sheet: Sheet, starts: list[int]) -> dict[int, tuple[str, str]]:
    """Return the agent and body part that the preamble gives each of the plain x columns `starts`."""
    levels: dict[str | int, list[str]] = {}
    position_starts = set(starts)
    for row_index, row in enumerate(sheet.preamble if starts else []):
        label = next((cell for cell in row[: starts[0]] if cell), "")
        level = [names.normalize_text(row[start]) for start in starts]
        for index in range(1, len(level)):  # A merged cell is saved in its first column only.
            level[index] = level[index] or level[index - 1]
        if not all(map(names.is_position, level)):  # as in Position and Rotation
            position_starts &= {i for i, name in zip(starts, level) if names.is_position(name)}
        elif all(level) and (names.to_key(label) != "id" or "agent" not in levels):
            role = names.find_role(label)
            if role in ("agent", "part") and (len(starts) > 1 or "part" in (role, *levels)):
                levels.setdefault(role, level)
            elif len(set(level)) > 1:
                levels[row_index] = level
    if not levels:
        return {}
    unlabelled = [level for role, level in levels.items() if isinstance(role, int)]
    agents = levels.get("agent") or (unlabelled.pop(0) if unlabelled else [""] * len(starts))
    parts = levels.get("part") or (unlabelled[0] if unlabelled else None)
    owners = list(zip(agents, parts)) if parts else list(map(names.split_owner, agents))
    return {start: owner for start, owner in zip(starts, owners) if start in position_starts}


def _read_points(sheet: Sheet, owner: str, axes: dict[str, list[int]]) -> np.ndarray:
    values = np.full((len(sheet.lines), 3), np.nan)
    for index, axis in enumerate("xyz" if "z" in axes else "xy"):
        if len(axes.get(axis, ())) != 1:
            reason = "appears twice" if axis in axes else "is missing"
            raise ValueError(f"the {axis} column {f'of agent {owner} ' if owner else ''}{reason}.")
        values[:, index] = cells.parse_numbers(sheet, axes[axis][0])
    return values
