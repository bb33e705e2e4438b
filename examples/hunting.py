"""Tsutsui et al.'s (2024) collaborative hunting, under the nearest rules that we have.

Predators have 0.8 of the prey's acceleration and top speed, and a capture ends the episode. Does a
pair with a shared reward capture more than two independent predators, and what is its verdict?
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import pursuit_lab
from agents.ppo.settings import Settings
from agents.ppo.trainer import Run, train
from collab_wrappers import Estimate
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.reporting.results import format_verdict
from pursuit_lab.reporting.tables import Table

RULES = {
    "predator_acceleration": 3.2,
    "predator_radius": 0.05,
    "on_capture": "end",
    "max_cycles": 300,
}
STEP_LIMITS = (25, 50, 100, 300)
TEAMS = {
    "one predator": {"n_predators": 1},
    "two, paid alone": {"n_predators": 2, "shared_reward": False},
    "two, sharing": {"n_predators": 2},
}


def train_and_evaluate(prey: str, episodes: int, options: dict, seed: int) -> tuple[list, Any]:
    """Return the capture rate of 1,000 episodes at each step limit, and a pair's `Measurement`."""
    settings = Settings(n_envs=16)
    run = Run(
        team="ippo", prey=prey, env=RULES | options, episodes=episodes, seed=seed, settings=settings
    )
    with tempfile.TemporaryDirectory() as directory:
        team, opponent = run.players(train(run, directory, progress=False))
    runner = RolloutRunner.from_config(run.config, team, opponent, seed)
    rates = [runner.collect_rollouts(1_000, limit).captures.mean() for limit in STEP_LIMITS]
    if options["n_predators"] == 1:
        return rates, None
    return rates, pursuit_lab.evaluate(team, prey=opponent, seed=seed, baselines=False).measurement


def format_rates(rates: np.ndarray) -> list[str]:
    return [str(Estimate.of(column)) for column in rates.T]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prey", default="ippo", help="ippo (learns, as in the paper) or evader")
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=5)
    args, rows = parser.parse_args(), []
    with ProcessPoolExecutor() as pool:
        for name, options in TEAMS.items():
            job = partial(train_and_evaluate, args.prey, args.episodes, options)
            rates_by_seed, measurements = zip(*pool.map(job, range(args.seeds)))
            rates = np.array(rates_by_seed)
            if measurements[0] is None:
                rows.append([name, *format_rates(rates), "", "", ""])
                rows.append(["two independent", *format_rates(1 - (1 - rates) ** 2), "", "", ""])
            else:
                team = pursuit_lab.Measurement.over_seeds(measurements)
                verdict = [format_verdict(team), str(team.benefit), str(team.short_score)]
                rows.append([name, *format_rates(rates), *verdict])
    caption = f"Prey: {args.prey}. ± is the 95% interval over {args.seeds} training seeds"
    rate_headers = [f"caught in {limit}" for limit in STEP_LIMITS]
    print(Table(caption, ["team", *rate_headers, "verdict", "benefit", "short score"], rows))
