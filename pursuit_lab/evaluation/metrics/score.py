"""The score: how well CCM recovers a pendulum in one teammate's place from the others' motion."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from _pursuit.streams import derive_seed
from _pursuit.threads import map_parallel
from collab_wrappers import Collaboration, Summary, Trajectory, measure, summarize
from collab_wrappers.scoring.buffer import BLOCK_STEPS, LONG_EPISODE_STEPS, EpisodeBuffer
from collab_wrappers.scoring.results import Curve, ScoreOverTime
from collab_wrappers.scoring.statistic import DEFAULT_STATISTIC, Statistic
from pursuit_lab.evaluation.backends.protocol import ProbedEnv, VectorMultiAgentEnv
from pursuit_lab.evaluation.backends.third_party import ThirdPartyBackend
from pursuit_lab.evaluation.interventions.pendulum import (
    LocalPendulum,
    NativePendulum,
    ObservedPendulum,
)
from pursuit_lab.evaluation.rollout import RolloutRunner

_CURVE_COUNT = 20  # results whose curves are averaged
_REACH_WEIGHTS = {None: 1, 1 / 4: 1, 1 / 16: 0.5}  # The smallest must double the response.
_PILOT_EPISODES, _PILOT_STEPS = 100, 3
_LOCAL_STATISTIC = Statistic(state="motion", neighbours=20)


def _create_probe(
    env: VectorMultiAgentEnv, bounds: np.ndarray, reach: float | None, seed: int, per_agent: bool
) -> ObservedPendulum:
    if reach and isinstance(env, ThirdPartyBackend):
        return LocalPendulum(env, bounds, reach, seed, per_agent)
    team_size = len(env.spec.cast.team)
    return ObservedPendulum(team_size, env.create_pendulum_map(bounds), seed, per_agent)


def select_reach(runner: RolloutRunner, bounds: np.ndarray) -> float | None:
    """Return the reach of a `LocalPendulum`, or None for a pendulum that spans the arena.

    The selected candidate is the one under which two pendulums move the team furthest apart from
    the same starts. The score uses neither pendulum, so the selection does not bias its test.
    """
    if not isinstance(env := runner.env, ThirdPartyBackend) or env.is_own_game:
        return None

    def compute_positions(reach: float | None, index: int) -> np.ndarray:
        probe = _create_probe(env, bounds, reach, derive_seed(runner.seed, index), False)
        paths = runner.collect_rollouts(_PILOT_EPISODES, _PILOT_STEPS, probe, True).states
        return np.array([path[-1, env.spec.team_indices, 0] for path in paths])

    def compute_response(reach: float | None) -> float:
        differences = compute_positions(reach, 1) - compute_positions(reach, 2)
        return _REACH_WEIGHTS[reach] * np.nansum(np.abs(differences))

    return max(_REACH_WEIGHTS, key=compute_response)


def collect_scores(
    runner: RolloutRunner,
    result_count: int,
    max_steps: int | None = None,
    *,
    per_agent: bool = False,
    bounds: np.ndarray | None = None,
    reach: float | None = None,
    **options: Any,
) -> list[Collaboration]:
    """Score `result_count` long episodes, or as many blocks of pooled short ones.

    Args:
        max_steps: The step limit; by default that of the environment's longest kind of episode.
        per_agent: Whether to return as many results for each teammate of the pendulum instead.
        bounds: The team's lowest and highest position, for an environment without an arena.
        reach: From `select_reach`.
        options: Game options for an environment's own pendulum.
    """
    env, team_size = runner.env, len(runner.env.spec.cast.team)
    max_steps, episode_count = max_steps or env.spec.long_episode_steps, None
    probe: NativePendulum | ObservedPendulum = NativePendulum([0] * team_size)
    if isinstance(env, ProbedEnv) and max_steps:
        isolated = {"pendulum_mode": "isolated", "pendulum_viewer": False} if per_agent else {}
        env = env.enable_pendulum(**options | isolated)
        block_size = 1 if max_steps >= LONG_EPISODE_STEPS else -(-BLOCK_STEPS // max_steps)
        episode_count = result_count * block_size
    if per_agent or not isinstance(env, ProbedEnv):
        bounds = np.empty((2, 0)) if bounds is None else bounds
        probe = _create_probe(env, bounds, reach, runner.seed, per_agent)
    cast, buffers, blocks = env.spec.cast, defaultdict[int | None, EpisodeBuffer](EpisodeBuffer), []
    block_count = result_count * (team_size - 1 if per_agent else 1)
    for batch in replace(runner, env=env).iterate_batches(episode_count, max_steps, probe, True):
        for states, probes in zip(batch.states, probe.get_probes()):
            positions = np.ascontiguousarray(states[:, : len(cast.agents), 0])
            for slot, viewer, tips in probes:
                viewer_name = None if viewer is None else cast.team[viewer]
                name, tips = cast.team[slot], tips[: len(states)]
                episode = Trajectory(cast, positions, name, tips, viewer=viewer_name)
                if block := buffers[viewer if per_agent else None].add(episode):
                    blocks.append(block)
        if len(blocks) >= block_count:
            break
    statistic = _LOCAL_STATISTIC if isinstance(probe, LocalPendulum) else DEFAULT_STATISTIC
    results: list[Any] = map_parallel(partial(measure, statistic=statistic), blocks[:block_count])
    return results


def summarize_with_curve(results: Sequence[Collaboration]) -> Summary:
    """Return the summary of independent results, with their mean convergence curve."""
    summary = summarize(results)
    valid = [result for result in results if result.valid][:_CURVE_COUNT]
    curves = map_parallel(lambda result: result.curve, valid)
    size = max(len(curve.skill) for curve in curves)
    return replace(summary, curve=Curve.average([c for c in curves if len(c.skill) == size]))


def compute_score_over_time(results: Sequence[Collaboration]) -> ScoreOverTime | None:
    """Return the mean score in each tenth of an episode, if all have one length of 20 or more."""
    valid = [result for result in results if result.valid][:_CURVE_COUNT]
    lengths = {episode.n_steps for result in valid for episode in result.episodes}
    if len(lengths) != 1 or min(lengths) < 20:
        return None
    return ScoreOverTime.average(map_parallel(Collaboration.over_time, valid))


def recompute_scores(
    results: Sequence[Collaboration],
    statistic: Statistic = DEFAULT_STATISTIC,
    steps: int | None = None,
) -> list[Collaboration]:
    """Score the same long episodes under another `statistic`, or cut to their first `steps`."""

    def score_episode(result: Collaboration) -> Any:
        (episode,), rows = result.episodes, slice(steps and steps + 1)
        tips = np.asarray(episode.pendulum)[rows]
        shortened = replace(episode, positions=episode.positions[rows], pendulum=tips)
        return measure([shortened], statistic)

    return map_parallel(score_episode, results)
