"""The score's power and false-positive rate in third-party environments.

Usage: python benchmarks/score_power.py [FIRST_SEED]   (pip install mpe2 vmas)

Blocks are independent, so each 10 in a row stand for one default evaluation. The method was tuned on
seeds from 1000. A blind team would select the arena's pendulum, so it is given the local one.
"""

import itertools
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import vmas
from mpe2 import simple_spread_v4
from vmas.scenarios.discovery import HeuristicPolicy

from collab_wrappers import Collaboration, summarize
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.metrics.score import collect_scores, select_reach
from pursuit_lab.evaluation.pipeline import TEST_EPISODES
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.reporting.tables import Table

type Policy = Callable[[np.ndarray], Any]

FIRST_SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
AGENTS, ASSIGNMENTS = np.arange(3), np.array(list(itertools.permutations(range(3))))
RAY_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)


def cover_landmarks(observations: np.ndarray, assigns: bool = True) -> np.ndarray:
    """Return MPE2 actions towards the optimally assigned landmark, or towards a fixed one."""
    landmarks = observations[..., 4:10].reshape(-1, 3, 3, 2)
    goals = landmarks[:, AGENTS, AGENTS]
    for agent in AGENTS if assigns else ():
        team = np.insert(observations[:, agent, 10:14].reshape(-1, 2, 2), agent, 0, axis=1)
        distances = np.linalg.norm(team[:, :, None] - landmarks[:, agent, None], axis=-1)
        indices = ASSIGNMENTS[distances[:, AGENTS, ASSIGNMENTS].sum(axis=2).argmin(axis=1), agent]
        goals[:, agent] = landmarks[np.arange(len(goals)), agent, indices]
    x, y = np.moveaxis(3 * goals - observations[..., :2], -1, 0)
    return np.stack([0 * x, -x, x, -y, y], axis=-1).clip(0, 1)


def approach_landmarks(observations: np.ndarray, attraction: float = 0) -> np.ndarray:
    """Return forces in VMAS's `simple_spread`: towards a fixed landmark, and towards teammates."""
    goals = observations[..., 4:10].reshape(-1, 3, 3, 2)[:, AGENTS, AGENTS]
    goals = goals + attraction * (observations[..., 10:12] + observations[..., 12:14])
    return (3 * goals - observations[..., 2:4]).clip(-1, 1)


def navigate_to_goals(observations: np.ndarray, avoidance: float = 2) -> np.ndarray:
    """Return forces in `navigation`: towards the goal, and away from lidar returns."""
    goals = -observations[..., 4:6]
    goals = goals / np.maximum(np.linalg.norm(goals, axis=-1, keepdims=True), 0.3)
    obstacles = observations[..., 6:] @ np.stack([np.cos(RAY_ANGLES), np.sin(RAY_ANGLES)], axis=1)
    return (0.6 * goals - 0.5 * observations[..., 2:4] - avoidance * obstacles).clip(-1, 1)


def discover_targets(observations: np.ndarray) -> torch.Tensor:
    heuristic = HeuristicPolicy(continuous_action=True)
    actions = heuristic.compute_action(torch.tensor(observations).flatten(0, 1), u_range=1.0)
    return actions.reshape(*observations.shape[:2], -1)


def add_row(name: str, pendulum: str, results: list[Collaboration]) -> None:
    """Add a row to the table, and log it to stderr."""
    evaluations = list(map(summarize, itertools.batched(results, TEST_EPISODES, strict=True)))
    rows.append(row := [name, pendulum, str(summarize(results).score)])
    for tests in (results, evaluations):
        count = sum(test.p_value <= 0.05 for test in tests)
        row.append(f"{count} of {len(tests)} ({count / len(tests):.1%})")
    print(*row, sep=" | ", file=sys.stderr)


def score_team(
    name: str,
    make_env: Callable[[], Any],
    policy: Policy,
    block_count: int,
    seed_count: int = 1,
    **options: float | None,
) -> list[Collaboration]:
    """Score `block_count` blocks per seed, with the option `reach` or else the selected one."""
    env, results, labels = create_backend(make_env), [], set()
    for seed in range(FIRST_SEED, FIRST_SEED + seed_count):
        runner = RolloutRunner.from_players(env, policy, "random", seed)
        reference = runner.collect_rollouts(env.num_envs, record_states=True)
        bounds = reference.get_bounds(env.spec.team_indices)
        reach = options["reach"] if options else select_reach(runner, bounds)
        results += collect_scores(runner, block_count, bounds=bounds, reach=reach)
        labels.add(f"local, 1/{1 / reach:g}" if reach else "arena")
    add_row(name, " or ".join(sorted(labels)) + ("" if options else " (selected)"), results)
    return results


rows: list[list[str]] = []
make_vmas = partial(vmas.make_env, clamp_actions=True)
mpe_spread = partial(simple_spread_v4.parallel_env, continuous_actions=True)
vmas_spread = partial(make_vmas, "simple_spread", 2_000, max_steps=25)
navigation = partial(make_vmas, "navigation", 600, max_steps=100)
discovery = partial(make_vmas, "discovery", 250, max_steps=200, use_agent_lidar=True)

score_team("MPE2 simple_spread, optimal assignment", mpe_spread, cover_landmarks, 10, 20)
score_team("the assignment team, for comparison", mpe_spread, cover_landmarks, 10, 3, reach=None)
score_team("VMAS navigation, lidar avoidance", navigation, navigate_to_goals, 50)
score_team("the navigation team, for comparison", navigation, navigate_to_goals, 50, reach=None)
score_team("VMAS discovery, heuristic with agent lidar", discovery, discover_targets, 20)
attracted_team = partial(approach_landmarks, attraction=0.4)
score_team("VMAS simple_spread, linear attraction", vmas_spread, attracted_team, 50)
score_team("the attracted team, for comparison", vmas_spread, attracted_team, 50, reach=1 / 4)
BLIND_TEAMS: list[tuple[str, Callable[[], Any], Policy, int]] = [
    ("blind: MPE2 simple_spread", mpe_spread, partial(cover_landmarks, assigns=False), 20),
    ("blind: VMAS simple_spread", vmas_spread, approach_landmarks, 330),
    ("blind: VMAS navigation", navigation, partial(navigate_to_goals, avoidance=0), 50),
]
blind_results = [result for team in BLIND_TEAMS for result in score_team(*team, reach=1 / 4)]
add_row("blind: all", "local, 1/4", blind_results)
header = ["team", "pendulum", "score", "significant blocks", "significant evaluations"]
print(Table("Tests with p ≤ 0.05; an evaluation is 10 blocks of 2,000 steps", header, rows))
