"""Check a team's policies, and measure the metrics that were asked for."""

import functools
import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from _pursuit.checks import check_choice, check_integer
from collab_wrappers import Estimate, Summary, summarize
from collab_wrappers.scoring.buffer import LONG_EPISODE_STEPS
from collab_wrappers.scoring.summary import summarize_influence
from pursuit_env.game.config import Config
from pursuit_env.policies.fingerprint import compute_action_fingerprint
from pursuit_lab.evaluation.backends.protocol import POSITION
from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.evaluation.metrics.benefit import measure_benefit
from pursuit_lab.evaluation.metrics.counterfactuals import collect_reference
from pursuit_lab.evaluation.metrics.score import (
    collect_scores,
    compute_score_over_time,
    select_reach,
    summarize_with_curve,
)
from pursuit_lab.evaluation.metrics.strength import measure_strength
from pursuit_lab.evaluation.metrics.untested import find_untested_channel
from pursuit_lab.evaluation.pairing import configure_env_reuse
from pursuit_lab.evaluation.policies.hidden_state import check_hidden_state
from pursuit_lab.evaluation.policies.isolation import preserve_user_state
from pursuit_lab.evaluation.policies.protocol import replay_observations
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.evaluation.verdict import RESPONSE_LEVEL, ROUNDING_TOLERANCE, SMALLEST_BENEFIT

METRICS = ("score", "strength", "benefit")
TEST_EPISODES, BENEFIT_EPISODES = 10, 2_000
_MAX_EPISODES = 50_000  # In our game it is divided by the team size, to bound the recorded states.
_THIRD_PARTY_EPISODES, _THIRD_PARTY_STEPS = (60, 500), 625  # the range, and the steps per world
_CHECKED_WORLDS, _CHECKED_STEPS = 40, 25


class MeasurementConfig(NamedTuple):
    """The arguments of `evaluate` that decide what is measured."""

    episodes: int = TEST_EPISODES
    benefit_episodes: int | None = None
    metrics: Collection[str] = METRICS
    details: bool = True  # whether to measure each agent's own score and benefit too

    def validate(self, game: Config | None = None) -> None:
        """Raise if this cannot be measured in our own `game` or, without one, anywhere."""
        for metric in self.metrics:
            check_choice("metric", metric, METRICS)
        check_integer("episodes", self.episodes, 1, 1_000)
        limit = _MAX_EPISODES // (game.n_predators if game else 1)
        if self.benefit_episodes is not None:
            check_integer("benefit_episodes", self.benefit_episodes, 20, limit)
        if not game:
            return
        check_integer("n_predators", game.n_predators, 2)
        check_integer("max_cycles of a test episode", game.max_cycles, LONG_EPISODE_STEPS)
        if not (game.collaboration and game.pendulum_slots.size):
            raise ValueError(
                "A team is measured with the pendulum and the score on: drop those options."
            )


def check_policies(runner: RolloutRunner) -> str:
    """Refuse a policy with hidden state, and return a fingerprint of both sides' actions."""
    worlds = range(runner.env.num_envs or _CHECKED_WORLDS)
    policies, actions = (runner.team, runner.opponents), []
    players = [policy.player for policy in policies]
    with preserve_user_state(players):  # The check needs them unused.
        configure_env_reuse(runner)
        timesteps = list(itertools.islice(runner.iterate_steps(worlds), _CHECKED_STEPS))
    frames = zip(*((step.observations, step.opponent_observations) for step in timesteps))
    for policy, observations in zip(policies, map(np.array, frames)):
        check_hidden_state(policy, observations, runner.seed)
        actions.append(replay_observations(policy, observations, runner.seed).ravel())
    return compute_action_fingerprint(np.concatenate(actions))


def get_default_benefit_episodes(runner: RolloutRunner) -> int:
    """Return as many episode pairs as the team's size, or the environment's speed, allows."""
    if not (num_envs := runner.env.num_envs):
        return min(BENEFIT_EPISODES, _MAX_EPISODES // len(runner.env.spec.cast.team))
    paths = runner.collect_rollouts(num_envs, record_states=True).states
    count = _THIRD_PARTY_STEPS * num_envs / np.mean([len(path) - 1 for path in paths])
    return num_envs * -(-int(np.clip(count, *_THIRD_PARTY_EPISODES)) // num_envs)


def measure_team(runner: RolloutRunner, prey_name: str, config: MeasurementConfig) -> Measurement:
    """Measure the team's return, and `config.metrics`."""
    spec = runner.env.spec
    episode_count = config.benefit_episodes or get_default_benefit_episodes(runner)
    reference = collect_reference(runner, episode_count)
    returns = long_returns = reference.returns
    episode = long_episode = spec.describe_episode()
    if spec.long_episode_steps:
        long_episode = f"{spec.long_episode_steps:,}-step episode"
        long_returns = runner.collect_rollouts(config.episodes, spec.long_episode_steps).returns
    fields: dict[str, Any] = {}
    responses, untested, return_sd = [], [find_untested_channel(runner)], float(returns.std())
    if "score" in config.metrics and runner.env.has_positions:
        fields |= _measure_scores(runner, config, reference.get_bounds(spec.team_indices))
        summaries = filter(None, (fields.get("scores"), fields.get("short_scores")))
        # Outside the isolated mode the score also counts influence that travels through the prey.
        responses += [spec.cast.isolated and s.p_value <= RESPONSE_LEVEL for s in summaries]
    if "strength" in config.metrics:
        channels = runner.env.channels
        fields["strength"], responds = measure_strength(runner, channels)
        fields["channel_strengths"] = {
            c.name: measure_strength(runner, [c])[0] if len(channels) > 1 else fields["strength"]
            for c in (channels if config.details else ())
        }
        responses.append(responds)
    if "benefit" in config.metrics:
        fields["benefits"] = measure_benefit(runner, reference, config.details)
        benefit, return_sd = fields["benefits"].team, fields["benefits"].return_sd
        is_beyond_rounding = abs(benefit.mean) > ROUNDING_TOLERANCE * return_sd
        responses.append(is_beyond_rounding and benefit.p_value <= RESPONSE_LEVEL)
    if "strength" not in config.metrics and not any(responses):
        untested.append("the strength was not measured")
    return Measurement(
        prey=prey_name,
        episode=episode,
        long_episode=long_episode,
        third_party=spec.third_party,
        rewards=long_returns.tolist(),
        short_reward=Estimate.of(returns),
        captures=Estimate.of(reference.captures) if reference.captures.size else None,
        responds=any(responses),
        untested="; ".join(filter(None, untested)),
        smallest_benefit=SMALLEST_BENEFIT * return_sd,
        **fields,
    )


def _measure_scores(
    runner: RolloutRunner, config: MeasurementConfig, bounds: np.ndarray
) -> dict[str, Any]:
    """Return the fields of a `Measurement` that come from the pendulum."""
    spec, team = runner.env.spec, runner.env.spec.cast.team
    reach = select_reach(runner, bounds)
    collect = functools.partial(collect_scores, runner, config.episodes, bounds=bounds, reach=reach)
    results = collect()
    if not any(result.valid for result in results):
        if spec.third_party:  # Agents that never move may still talk.
            return {"unscored": results[0].reason}
        raise ValueError(f"The team cannot be scored: {results[0].reason}.")
    scores = summarize_with_curve(results)
    short_scores: Summary | None = scores
    if spec.long_episode_steps:
        short_results = [result for result in collect(spec.episode_steps) if result.valid]
        short_scores = summarize(short_results) if short_results else None
    with_pairs = config.details and POSITION in runner.env.channels
    by_pair = summarize_influence(collect(per_agent=True) if with_pairs else [])
    cells = [[by_pair.get((source, target)) for target in team] for source in team]
    return {
        "scores": scores,
        "pendulum_reaches": [reach] if reach else [],
        "short_scores": short_scores,
        "over_time": compute_score_over_time(results),
        "influence": [[cell and cell.score.mean for cell in row] for row in cells],
        "influence_p": [[cell and cell.p_value for cell in row] for row in cells],
    }
