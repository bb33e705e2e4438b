"""The pendulum probe in MPE2 and VMAS: false positives, power and cost, with a fleeing prey.

Usage: python benchmarks/third_party.py [RESULTS]   (per row, default 100; 0 measures step times)
"""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
import vmas
from mpe2 import simple_tag_v4
from pettingzoo.utils import BaseParallelWrapper
from vmas.scenarios.mpe.simple_tag import Scenario

import workloads as w
from collab_wrappers import PendulumProbe, ScoreCollaboration, summarize
from pursuit_lab.reporting.tables import Table

CAST: dict[str, Any] = {"team": ["adversary_0", "adversary_1", "adversary_2"], "prey": ["agent_0"]}
AGENT_OFFSETS = slice(8, 14)  # In both libraries, they follow the offsets of two landmarks.


def compute_force(observations: np.ndarray, agent: str, stiffness: float) -> np.ndarray:
    """Predators chase, joined by springs of length 0.5. The prey flees and avoids the edges."""
    offsets = observations[..., AGENT_OFFSETS].reshape(*observations.shape[:-1], 3, 2)
    distances = np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-6
    if agent == "agent_0":
        force = -(offsets / distances**3).sum(axis=-2) - 8 * observations[..., 2:4] ** 3
    else:
        extensions = (offsets / distances * (distances - 0.5))[..., :2, :].sum(axis=-2)
        force = (offsets / distances)[..., 2, :] + stiffness * extensions
    return force / np.maximum(np.linalg.norm(force, axis=-1, keepdims=True), 1e-9)


def to_mpe_action(force: np.ndarray) -> np.ndarray:
    """Convert a force (2,) to MPE2's continuous action (5,)."""
    return np.clip([0, -force[0], force[0], -force[1], force[1]], 0, 1).astype(np.float32)


class TerminateOnContact(BaseParallelWrapper):
    """Terminates each predator that touches the prey."""

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents = list(self.possible_agents)
        return self.env.reset(seed, options)

    def step(self, actions: dict[str, Any]) -> Any:
        no_ops = dict.fromkeys(self.env.agents, to_mpe_action(np.zeros(2)))
        outputs = [
            {a: output[a] for a in self.agents} for output in self.env.step(no_ops | actions)
        ]
        observations, _, terminations, truncations, _ = outputs
        for agent in set(self.agents) & set(CAST["team"]):
            terminations[agent] |= bool(np.linalg.norm(observations[agent][12:14]) < 0.15)
        self.agents = [a for a in self.agents if not (terminations[a] or truncations[a])]
        return tuple(outputs)


class TerminatingTag(Scenario):
    """VMAS's `simple_tag`, which ends when the prey is caught."""

    def done(self) -> torch.Tensor:
        (prey,) = self.good_agents()
        return torch.stack([self.is_collision(prey, a) for a in self.adversaries()]).any(dim=0)


def make_mpe_tag(leaving: bool = False, **options: Any) -> Any:
    env = simple_tag_v4.parallel_env(continuous_actions=True, **options)
    return TerminateOnContact(env) if leaving else env


def make_vmas_tag(n_worlds: int, ending: bool = False, **options: Any) -> Any:
    scenario = TerminatingTag() if ending else "simple_tag"
    return vmas.make_env(scenario, n_worlds, dict_spaces=True, clamp_actions=True, **options)


def iterate_mpe_results(stiffness: float, seed: int, **options: Any) -> Iterator[Any]:
    """Yield `Collaboration` results without end."""
    env = ScoreCollaboration(PendulumProbe(make_mpe_tag(**options), **CAST))
    observations, _ = env.reset(seed=seed)
    while True:
        while env.agents:
            forces = {a: compute_force(observations[a], a, stiffness) for a in env.agents}
            observations, *_ = env.step({a: to_mpe_action(force) for a, force in forces.items()})
        yield from env.collaboration_results
        observations, _ = env.reset()


def iterate_vmas_results(
    stiffness: float, seed: int, n_worlds: int = 100, **options: Any
) -> Iterator[Any]:
    """Yield `Collaboration` results without end, resetting each world when it is done."""
    env = ScoreCollaboration(PendulumProbe(make_vmas_tag(n_worlds, **options), **CAST))
    observations = env.reset(seed)
    while True:
        forces = {a: compute_force(observations[a].numpy(), a, stiffness) for a in observations}
        observations, _, done, _ = env.step({a: torch.tensor(force) for a, force in forces.items()})
        if done.any():
            yield from env.collaboration_results
        if done.all():
            observations = env.reset()
        elif done.any():
            for world in done.nonzero().ravel().tolist():
                env.reset_at(world, return_observations=False)
            (observations,) = env.get_from_scenario(True, False, False, False)


GAMES: dict[str, tuple[Any, dict[str, Any]]] = {
    "MPE2, 500-step episodes": (iterate_mpe_results, {"max_cycles": 500}),
    "MPE2, 25-step episodes": (iterate_mpe_results, {"max_cycles": 25}),
    "MPE2, ending on success": (
        iterate_mpe_results,
        {"max_cycles": 100, "terminate_on_success": True},
    ),
    "MPE2, predators that leave": (iterate_mpe_results, {"max_cycles": 100, "leaving": True}),
    "VMAS, 2,000-step episodes": (iterate_vmas_results, {"max_steps": 2_000}),
    "VMAS, 500-step episodes": (iterate_vmas_results, {"max_steps": 500}),
    "VMAS, 25-step episodes": (iterate_vmas_results, {"max_steps": 25}),
    "VMAS, ending on success": (iterate_vmas_results, {"max_steps": 100, "ending": True}),
    "MPE2, 2,000-step episodes": (iterate_mpe_results, {"max_cycles": 2_000}),
}


def measure_detection_rates(result_count: int) -> Table:
    rows = []
    for seed, (name, (iterate_results, options)) in enumerate(GAMES.items()):
        row = [name]
        for stiffness, count in ((0, result_count), (2, max(result_count // 4, 1))):
            summary = summarize(islice(iterate_results(stiffness, seed, **options), count))
            score = summary.score
            row.append(f"{summary.detected * score.n:.0f} of {score.n} ({score.mean:z.3f})")
        print(*row, sep=" | ", file=sys.stderr)
        rows.append(row)
    header = ["simple_tag", "independent", "coupled"]
    return Table("Results with p ≤ 0.05 (mean score)", header, sorted(rows))


def make_vmas_workload(env: Any) -> w.Workload:
    actions = env.get_random_actions()
    return lambda: (env.reset(), [env.step(actions) for _ in range(env.max_steps)]), env.max_steps


def make_mpe_workload(env: Any) -> w.Workload:
    return w.repeat_workload(w.make_parallel_workload(env, w.EPISODE_STEPS), w.BLOCK_EPISODES)


def time_steps() -> Table:
    make_tag = partial(make_vmas_tag, 256, max_steps=100)
    make_navigation = partial(vmas.make_env, "navigation", 256, max_steps=100)
    all_agents = {"team": [f"agent_{index}" for index in range(4)]}
    cases: dict[str, tuple[Any, dict[str, Any], Any]] = {
        "MPE2 `simple_tag`": (make_mpe_tag, CAST, make_mpe_workload),
        "VMAS `simple_tag`, 256 worlds": (make_tag, CAST, make_vmas_workload),
        "VMAS `navigation` (lidar), 256 worlds": (make_navigation, all_agents, make_vmas_workload),
    }
    rows = []
    for name, (make_env, roles, make_workload) in cases.items():
        envs = make_env(), ScoreCollaboration(PendulumProbe(make_env(), **roles))
        bare, probed = (np.median(w.time_workload(*make_workload(env))) * 1e3 for env in envs)
        rows.append([name, f"{bare:.3g} ms", f"{probed:.3g} ms", f"{probed / bare:.2f}"])
    return Table("A step", ["environment", "bare", "probed and scored", "ratio"], rows)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(measure_detection_rates(count) if count else time_steps())
