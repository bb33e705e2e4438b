"""`pursuit-collab score`: loads a recording, and applies the strongest test that it allows."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from _pursuit.checks import format_unknown_name
from _pursuit.streams import hash_to_seed
from _pursuit.threads import map_parallel
from collab_wrappers import Cast, Trajectory, load_trajectories, measure
from collab_wrappers.recording.importers.names import normalize_text
from collab_wrappers.recording.importers.tracks import read_tracks
from collab_wrappers.recording.trajectory import deduplicate_episodes
from collab_wrappers.scoring.buffer import split_into_blocks
from collab_wrappers.scoring.summary import summarize_influence
from pursuit_lab.evaluation.metrics.score import summarize_with_curve
from pursuit_lab.tracks.general import score_with_ccm
from pursuit_lab.tracks.report import RecordingScore


def score(
    data: Any,
    *,
    probe: str | None = None,
    prey: Sequence[str] | str = (),
    part: str | None = None,
    time_column: str | None = None,
    agent_column: str | None = None,
    episode_column: str | None = None,
    seed: int = 0,
) -> RecordingScore:
    """Score a recording or tracks, as `pursuit-collab score` does.

    Args:
        data: A trajectory file, a CSV file or a data frame, or a list of them; an array
            (n_steps, n_agents, 2 or 3); or a dict from each agent's name to its own track.
        probe: An agent that moved independently of the others; by default any recorded pendulum.
        prey: The agents that are not on the team.
        part: The body part to follow; by default the centroid of all.
        time_column, agent_column, episode_column: Column names; by default they are detected.
        seed: The seed of the libraries and the surrogates.

    Returns:
        The score or, without a probe, the shared motion. Printing it gives a table.

    Example:
        >>> walks = np.random.default_rng(0).normal(size=(300, 3, 2)).cumsum(axis=0)
        >>> score(walks).to_json()["agents"]
        ['0', '1', '2']
    """
    sources = data if isinstance(data, list | tuple) else [data]
    files = [source for source in sources if isinstance(source, str | os.PathLike)]
    subject = files[0] if len(files) == 1 else "The tracks"
    columns = {"time": time_column, "agent": agent_column, "episode": episode_column}
    notes: list[str] = []
    if not (is_native := any(map(_is_trajectory_file, files))):
        episodes, notes = read_tracks(data, columns, part)
    elif part or any(columns.values()):
        raise ValueError(
            "part and the column options have no effect on a pursuit-collab recording. Remove them."
        )
    else:
        episodes = [episode for file in sources for episode in load_trajectories(file)]
    if len({(episode.cast, episode.probe is None) for episode in episodes}) != 1:
        raise ValueError(f"{subject} must hold one or more episodes, all of one game.")
    cast = episodes[0].cast
    prey = [_resolve_agent(name, cast) for name in ([prey] if isinstance(prey, str) else prey)]
    detected = [name for name in cast.agents if not is_native and name.lower().startswith("prey")]
    probe = None if probe is None else _resolve_agent(probe, cast)
    cast = _assign_roles(cast, prey or cast.prey or detected, probe)
    episodes = [replace(episode, cast=cast) for episode in episodes]
    notes += [f"Not on the team: {', '.join(cast.prey)}."] if cast.prey else []
    has_pendulum = all(e.probe in cast.team and probe in (None, e.probe) for e in episodes)
    if probe and not has_pendulum:  # Episodes with the same probe path are not independent.
        index = cast.agents.index(probe)
        unique = deduplicate_episodes(episodes, lambda e: hash_to_seed(e.positions[:, index]))
    else:
        unique = deduplicate_episodes(episodes)
    if skip_count := len(episodes) - len(unique):
        notes.append(f"Skipped {skip_count} of {len(episodes)} episodes, which repeat another.")
    try:
        result = (
            _score_blocks(unique) if has_pendulum else score_with_ccm(unique, probe, seed, notes)
        )
    except ValueError as error:
        raise ValueError(" ".join([f"{subject}: {str(error).rstrip('.')}.", *notes])) from None
    if "score" in result.numbers and np.isnan(result.cells).all():
        notes.append("There are no pairwise scores: no agent was the probe's only observer.")
    return replace(result, notes=[*notes, *result.notes])


def _is_trajectory_file(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"PK" or Path(path).suffix.lower() == ".npz"


def _resolve_agent(name: str, cast: Cast) -> str:
    for agent in sorted(cast.agents, key=lambda agent: agent != name):  # An exact match wins.
        if agent.casefold() == normalize_text(str(name)).casefold():
            return agent
    raise ValueError(format_unknown_name("agent", name, cast.agents))


def _assign_roles(cast: Cast, prey: Sequence[str], probe: str | None) -> Cast:
    members = {*cast.team} - {*prey} | {probe}
    team = tuple(name for name in cast.agents if name in members)
    prey = tuple(name for name in prey if name != probe)
    return replace(cast, team=team, prey=prey, isolated=cast.isolated and team == cast.team)


def _score_blocks(episodes: Sequence[Trajectory]) -> RecordingScore:
    """Score `episodes` that have a recorded pendulum with the wrapper's test, on the same blocks."""
    team = episodes[0].cast.team
    blocks: list[Any] = map_parallel(measure, split_into_blocks(episodes))
    if not (results := [block for block in blocks if block.valid]):
        raise ValueError(f"it cannot be scored: {blocks[0].reason}")
    summary, cells = summarize_with_curve(results), np.full((3, len(team), len(team)), np.nan)
    for (source, target), pair in summarize_influence(results).items():
        row, column = team.index(source), team.index(target)
        cells[:, row, column] = pair.score.mean, pair.p_value, pair.score.n
    keys = ("score", "skill", "chance", "convergence")
    numbers = {key: float(np.mean([getattr(result, key) for result in results])) for key in keys}
    numbers |= {"p_value": summary.p_value, "n_steps": float(sum(r.n_steps for r in results))}
    numbers |= {"valid": 1.0, "id": float(results[0].id), "n_results": float(len(results))}
    return RecordingScore(
        team=team,
        numbers=numbers,
        cells=cells,
        curves={"team": summary.curve},
        measured=results[0].measured,
        test="against redrawn pendulums, which is exact",
        notes=[f"Skipped {len(b.episodes)} episodes ({b.reason})." for b in blocks if not b.valid],
    )
