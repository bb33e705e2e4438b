"""Scoring by general `ccm`, for tracks that have no recorded pendulum."""

import contextlib
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from collab_wrappers import Cast, SharedMotion, Trajectory, ccm, ccm_all_pairs
from collab_wrappers.causality.embedding import InsufficientDataError
from collab_wrappers.crossmap.embedding import Timeline
from collab_wrappers.scoring.block import compute_prey_offsets
from collab_wrappers.scoring.buffer import LONG_EPISODE_STEPS
from collab_wrappers.scoring.results import Curve
from collab_wrappers.scoring.statistic import DEFAULT_STATISTIC, STATE_FUNCTIONS
from pursuit_lab.tracks.report import RecordingScore

_MAX_CURVES = 6
_NO_OVERLAP_NOTE = "Left out, as they overlap too little with the other tracks: {}."
_MIN_FRAMES = 30  # A shorter track is dropped, unless it has half the frames of the longest.


def score_with_ccm(
    episodes: Sequence[Trajectory], probe: str | None, seed: int, notes: list[str]
) -> RecordingScore:
    """Return the influence of `probe` in `episodes` or, if it is None, the shared motion.

    Dropped tracks and the warnings of `ccm` are appended to `notes`.
    """
    cast = _drop_invalid_tracks(episodes, probe, notes)
    if len(cast.team) < 2:
        raise ValueError(f"it has {len(cast.team)} moving teammates, and at least 2 are needed.")
    trimmed = []
    for episode in episodes:  # A dropped track may have started earlier or ended later.
        visible = ~np.isnan(episode.positions[:, cast.indices(cast.team)]).any(axis=2)
        if (steps := np.flatnonzero(visible.any(axis=1))).size:
            trimmed.append(episode.positions[steps[0] : steps[-1] + 1])
    positions, timeline = np.concatenate(trimmed), Timeline(list(map(len, trimmed)))
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        if probe:
            result = _score_probe(cast, positions, timeline, probe, seed)
        else:
            result = _score_shared_motion(cast, positions, timeline, seed)
    notes += dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning)
    extent = {"n_steps": float(len(positions) - len(trimmed)), "valid": 1.0}
    return replace(result, numbers=result.numbers | extent)


def _drop_invalid_tracks(
    episodes: Sequence[Trajectory], probe: str | None, notes: list[str]
) -> Cast:
    cast, positions = episodes[0].cast, np.concatenate([episode.positions for episode in episodes])
    positions = np.where(np.isnan(positions).any(axis=2, keepdims=True), np.nan, positions)
    frame_counts = (~np.isnan(positions[..., 0])).sum(axis=0)
    for reason, mask, applies_to_prey in (
        ("they are empty", frame_counts == 0, True),
        ("they are too brief", frame_counts < min(_MIN_FRAMES, frame_counts.max() / 2), True),
        ("they never move", _find_motionless(positions), False),  # Prey may be static, like food.
    ):
        checked = cast.team + cast.prey if applies_to_prey else cast.team
        dropped = [name for name, invalid in zip(cast.agents, mask) if invalid and name in checked]
        if probe in dropped:
            raise ValueError(f"the probe {probe} is among the tracks left out, as {reason}.")
        if dropped:
            notes.append(f"Left out, as {reason}: {', '.join(dropped)}.")
            team = tuple(name for name in cast.team if name not in dropped)
            cast = replace(cast, team=team, prey=tuple(n for n in cast.prey if n not in dropped))
    return cast


def _find_motionless(positions: np.ndarray) -> np.ndarray:
    """Return a mask of the tracks in (n_steps, n_agents, n_axes) that vary by rounding error only."""
    high, low = np.nan_to_num([np.fmax.reduce(positions), np.fmin.reduce(positions)])
    extents = (high - low).max(axis=1)
    magnitudes = np.maximum(np.abs([high, low]).max(axis=(0, 2)), extents.max())
    # Map coordinates are so large that real motion can be below float32 precision.
    float32_tolerance = np.minimum(1e-6 * magnitudes, 1e-4 * extents.max())
    return extents <= np.maximum(1e-10 * magnitudes, float32_tolerance)


def _describe_tests(names: Iterable[str], min_p_value: float) -> str:
    if not (tests := sorted(set(names) - {"", "none"})):
        return "none, as the recording is too short"
    return f"{' or '.join(tests)}; this much data allows p-values down to {min_p_value:.2g}"


def _score_probe(
    cast: Cast, positions: np.ndarray, timeline: Timeline, probe: str, seed: int
) -> RecordingScore:
    """Cross-map `probe` from the score's usual states, with a general test for the null."""
    cause = np.split(positions[:, cast.agents.index(probe)], timeline.starts[1:])
    lags = range(min(10, int(np.median(timeline.length_by_step)) // 8) + 1)
    names, results = [name for name in cast.team if name != probe], {}
    for name in tqdm(names, unit=" agents", leave=False, delay=1):
        track = positions[:, cast.agents.index(name)]
        offsets = compute_prey_offsets(track, positions[:, cast.indices(cast.prey)])
        states = STATE_FUNCTIONS[DEFAULT_STATISTIC.state](track, offsets, timeline)
        with contextlib.suppress(InsufficientDataError):
            effect = np.split(states, timeline.starts[1:])
            if (
                result := ccm(cause=cause, effect=effect, dimension=1, lag=lags, seed=seed)
            ).null.size:
                results[name] = result
    maps, dropped = list(results.values()), [name for name in names if name not in results]
    if not (p_values := [m.p_value for m in maps if not np.isnan(m.p_value)]):
        raise ValueError(
            f"it is too short to test {probe}'s influence: no test can reach p ≤ 0.05."
        )
    skill = float(np.mean([m.statistic for m in maps]))
    excess = float(np.mean([m.statistic - m.null.mean() for m in maps]))
    numbers = {
        "score": excess,
        "p_value": min(1.0, len(maps) * min(p_values)),  # Bonferroni
        "skill": skill,
        "chance": skill - excess,
        "convergence": float(np.mean([m.convergence for m in maps])),
    }
    min_p_value = min(1.0, len(maps) * min(m.min_p_value for m in maps))
    sizes = maps[0].library_sizes
    skills = [np.interp(sizes, m.library_sizes, m.skill) for m in maps]
    return RecordingScore(
        team=cast.team,
        numbers=numbers,
        cells=np.full((3, len(cast.team), len(cast.team)), np.nan),
        curves={"team": Curve(sizes.tolist(), np.mean(skills, axis=0).tolist())},
        measured=f"whether {probe} moves the others by any path, if it moved independently",
        test=_describe_tests([m.test for m in maps], min_p_value),
        notes=[_NO_OVERLAP_NOTE.format(", ".join(dropped))] if dropped else [],
    )


def _score_shared_motion(
    cast: Cast, positions: np.ndarray, timeline: Timeline, seed: int
) -> RecordingScore:
    series = {
        n: np.split(positions[:, cast.agents.index(n)], timeline.starts[1:]) for n in cast.team
    }
    options: dict[str, Any] = {"lag": 0, "seed": seed}
    if timeline.lengths.min() > LONG_EPISODE_STEPS:  # as in the wrapper; otherwise `ccm` selects
        options |= {"dimension": 3, "delay": 5, "exclusion": DEFAULT_STATISTIC.exclusion}
        # One long track gives the time shift ample power, and it has the weakest assumptions.
        options |= {"test": "time shift"} if len(timeline.lengths) == 1 else {}
    with tqdm(total=len(series), unit=" agents", leave=False, mininterval=0.5, delay=1) as bar:
        pairs = ccm_all_pairs(series, progress=bar.update, **options)
    measured, curves = ~np.isnan(pairs.skill), {}
    for index in np.argsort(-pairs.skill, axis=None)[: min(_MAX_CURVES, measured.sum())]:
        source, target = (cast.team[i] for i in np.unravel_index(index, measured.shape))
        with warnings.catch_warnings(action="ignore"):  # `ccm_all_pairs` has issued the same ones.
            curves[f"source {source}, target {target}"] = ccm(
                cause=series[source], effect=series[target], surrogates=0, samples=3, **options
            )
    has_pair = measured.any(axis=0) | measured.any(axis=1)
    dropped = [name for name, included in zip(cast.team, has_pair) if not included]
    return RecordingScore(
        team=[name for name in cast.team if name not in dropped],
        numbers={"shared_motion": float(np.nanmean(pairs.skill))},
        cells=np.array([pairs.skill, pairs.p_value, measured])[:, has_pair][..., has_pair],
        curves=curves,
        measured=SharedMotion.measured,
        test=f"{_describe_tests(pairs.test.flat, pairs.min_p_value)}. Every direction is undetermined",
        notes=[_NO_OVERLAP_NOTE.format(", ".join(dropped))] if dropped else [],
    )
