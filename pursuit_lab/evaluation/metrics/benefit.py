"""The benefit: the return that is lost with counterfactual teammates, on the same starts and noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from collab_wrappers import Estimate
from pursuit_lab.evaluation.backends.protocol import Channel
from pursuit_lab.evaluation.interventions.base import Intervention
from pursuit_lab.evaluation.metrics.counterfactuals import create_counterfactuals
from pursuit_lab.evaluation.metrics.discriminator import measure_discriminator_accuracy
from pursuit_lab.evaluation.rollout import RolloutBatch, RolloutRunner

# Episodes for all runs on single agents together, in units of the team's. Our own game is cheaper.
_AGENT_BUDGET, _THIRD_PARTY_AGENT_BUDGET = 4.5, 1.5
_MAX_THIRD_PARTY_PAIRED_TEAM = 3  # Each pair costs a run of its own.


@dataclass(frozen=True)
class Benefit:
    """The return per episode that is lost with counterfactual teammates; negative for a gain."""

    team: Estimate  # when every agent sees only counterfactual teammates
    agents: list[Estimate]  # [j]: when j alone does
    pairs: list[list[Estimate | None]]  # [i][j]: when j alone sees a counterfactual, for i alone
    earned: bool  # whether any return differed from 0; if not, there is no evidence either way
    channels: dict[str, Estimate] = field(default_factory=dict)  # when one alone is counterfactual
    method: str = ""  # how the counterfactuals were made
    discriminator_accuracy: float | None = None  # against real observations; 0.5 is chance
    return_sd: float = 0.0  # in the real episodes of the pairs

    @classmethod
    def from_seeds(cls, runs: Sequence[Benefit]) -> Benefit:
        """Combine training seeds, with each one's mean as one value."""

        def average_runs(*estimates: Any) -> Any:
            return Estimate.of(estimate.mean for estimate in estimates) if all(estimates) else None

        accuracies: list[Any] = [run.discriminator_accuracy for run in runs]
        return cls(
            average_runs(*(run.team for run in runs)),
            list(map(average_runs, *(run.agents for run in runs))),
            [list(map(average_runs, *rows)) for rows in zip(*(run.pairs for run in runs))],
            any(run.earned for run in runs),
            combine_channels([run.channels for run in runs]),
            " or ".join(sorted({run.method for run in runs} - {""})),
            None if None in accuracies else float(np.mean(accuracies)),
            float(np.mean([run.return_sd for run in runs])),
        )


def combine_channels(runs: Sequence[dict[str, Estimate]]) -> dict[str, Estimate]:
    """Combine the channels that all training seeds have, with each seed's mean as one value."""
    names = [name for name in runs[0] if all(name in run for run in runs)]
    return {name: Estimate.of(run[name].mean for run in runs) for name in names}


def measure_benefit(
    runner: RolloutRunner, reference: RolloutBatch, details: bool = True
) -> Benefit:
    """Return the team's benefit.

    Args:
        reference: From `collect_reference`.
        details: Whether to measure each channel, agent and pair too, and the discriminator.
    """
    counterfactuals = create_counterfactuals(runner, reference)
    runner, reference = counterfactuals.runner, counterfactuals.reference
    env, team_size, total = runner.env, len(runner.env.spec.cast.team), len(reference.returns)
    is_self, details = np.eye(team_size, dtype=bool), details and bool(env.channels)
    real_returns = {tuple(range(team_size)): reference.returns}  # by the agents' views

    def measure_loss(
        is_hidden: np.ndarray, count: int, channels: Sequence[Channel] = env.channels
    ) -> Estimate:
        intervention = counterfactuals.hide(is_hidden, channels)
        if (views := tuple(intervention.view_indices)) not in real_returns:
            real_returns[views] = runner.collect_rollouts(count, None, Intervention(views)).returns
        returns = runner.collect_rollouts(count, None, intervention).returns
        return Estimate.of(real_returns[views][:count] - returns)

    intervention = counterfactuals.hide(~is_self, env.channels)
    hidden = runner.collect_rollouts(total, None, intervention, record_steps=details)
    team = Estimate.of(reference.returns - hidden.returns)
    channels = {channel.name: team for channel in env.channels if len(env.channels) == 1}
    if details and not channels:
        channels = {c.name: measure_loss(~is_self, total, [c]) for c in env.channels}

    budget = (_THIRD_PARTY_AGENT_BUDGET if env.spec.third_party else _AGENT_BUDGET) * total
    count = int(np.clip(budget / team_size**2, min(total, 100), total))
    # A declared channel does not say which of several teammates an entry comes from.
    has_sources = team_size == 2 or not any(channel.is_declared for channel in env.channels)
    is_affordable = not env.spec.third_party or team_size <= _MAX_THIRD_PARTY_PAIRED_TEAM
    agents = []
    pairs: list[list[Estimate | None]] = [[None] * team_size for _ in range(team_size)]
    for viewer in range(team_size if details else 0):
        is_hidden = np.outer(is_self[viewer], ~is_self[viewer])
        agents.append(estimate := measure_loss(is_hidden, count))
        for source in set(range(team_size if has_sources and is_affordable else 0)) - {viewer}:
            if team_size > 2:
                estimate = measure_loss(is_hidden & is_self[source], count)
            pairs[source][viewer] = estimate
    accuracy = (
        measure_discriminator_accuracy(runner, reference.steps, hidden.steps) if details else None
    )
    earned = bool(reference.returns.any() or hidden.returns.any())
    method, return_sd = counterfactuals.method, float(reference.returns.std())
    return Benefit(team, agents, pairs, earned, channels, method, accuracy, return_sd)
