"""`cross_play`: the return of agents with partners that they were not trained with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from _pursuit.checks import check_integer
from collab_wrappers import Estimate
from pursuit_env.policies.resolver import PolicySpec, get_policy_name
from pursuit_lab.evaluation.backends.pursuit import build_config
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.pipeline import check_policies, get_default_benefit_episodes
from pursuit_lab.evaluation.policies.isolation import preserve_user_state
from pursuit_lab.evaluation.policies.mixed import MixedPolicy
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.reporting import figures
from pursuit_lab.reporting.tables import Row, Table, Tabular, flatten_estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EPISODES = 1_000


@dataclass(frozen=True, repr=False)
class CrossPlay(Tabular):
    """`rewards[a][b]`: the return per `episode` when one member of team a joins team b."""

    names: list[str]
    rewards: list[list[Estimate]]
    prey: str
    episode: str = "25-step episode"

    @property
    def matrix(self) -> np.ndarray:
        """The mean returns, shape (n_teams, n_teams), with self-play on the diagonal."""
        return np.array([[estimate.mean for estimate in row] for row in self.rewards])

    def rows(self) -> list[Row]:
        """Return one row per pair of guest team and host team."""
        return [
            {"guest": guest, "host": host, "prey": self.prey}
            | flatten_estimates({"reward": reward})
            for guest, row in zip(self.names, self.rewards)
            for host, reward in zip(self.names, row)
        ]

    def tables(self) -> list[Table]:
        """Return the matrix as a table."""
        opponents = "" if self.prey == "none" else f", against {self.prey}"
        caption = (
            f"Return per {self.episode} when one member of the row's team joins the column's"
            f"{opponents}; ± is the 95% interval"
        )
        spec = ".1f" if np.abs(self.matrix).max() >= 10 else ".2f"
        rows = [
            [name, *(f"{e:{spec}}" for e in row)] for name, row in zip(self.names, self.rewards)
        ]
        return [Table(caption, ["guest", *self.names], rows)]

    def figure(self) -> Figure:
        """Plot the matrix as a heat map."""
        return figures.plot_cross_play(self.matrix, self.names, self.episode)


def cross_play(
    teams: Sequence[Any] | Mapping[str, Any],
    *,
    prey: PolicySpec | None = None,
    env: Callable[[], Any] | str | None = None,
    team_agents: Sequence[str] | None = None,
    prey_agents: Sequence[str] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    any_rules: bool = False,
    **options: Any,
) -> CrossPlay:
    """Play every team's members as guests of every other team, in each slot and on the same starts.

    Args:
        teams: Policies that `evaluate` accepts, in a list or by name.
        prey: The opponents' policy in every pairing; in our own game by default the evader.
        env: Makes a third-party environment to play in, as for `evaluate`. It needs no channels.
        team_agents: The team's names in `env`; by default all that are not in `prey_agents`.
        prey_agents: Agents of `env` that are not on the team.
        episodes: For each slot of each pairing; by default 1,000 of 25 steps or, in `env`, as many
            as `evaluate` plays for the benefit.
        seed: Determines every start, and the policies' noise.
        any_rules: Whether weights may be tested under other rules than those of their training.
        options: For our environment. With `env`: `max_cycles` and `wrapper`.

    Returns:
        The return of every pairing, averaged over the guest's slot.
    """
    policies = list(teams.values() if isinstance(teams, Mapping) else teams)
    if isinstance(teams, str) or len(policies) < 2:
        raise ValueError("cross_play needs a list of at least 2 teams.")
    if episodes is not None:
        check_integer("episodes", episodes, 2, 100_000)
    if any_rules if env else (team_agents or prey_agents):
        raise ValueError(
            "team_agents and prey_agents need an env, and any_rules is for our own game."
        )
    labels = list(teams if isinstance(teams, Mapping) else map(get_policy_name, policies))
    names = [f"{n} ({i + 1})" if labels.count(n) > 1 else n for i, n in enumerate(labels)]
    with preserve_user_state(policies, prey):
        if env is None:
            prey = "evader" if prey is None else prey
            config = build_config(*policies, prey, **options)
            check_integer("n_predators", config.n_predators, 2)
            first = RolloutRunner.from_config(config, policies[0], prey, seed, any_rules)
        else:
            backend = create_backend(env, team_agents, prey_agents, **options)
            if backend.opponents and prey is None:
                opponents = ", ".join(backend.opponents)
                raise ValueError(f"Say who plays {opponents}: prey= takes a policy, or 'random'.")
            prey = prey if backend.opponents else None
            first = RolloutRunner.from_players(backend, policies[0], prey, seed)
        runners = [first, *map(first.with_team, policies[1:])]
        for runner in runners:
            check_policies(runner)
        count = episodes or (get_default_benefit_episodes(first) if env else _EPISODES)
        rewards = [[_measure_pairing(guest, host, count) for host in runners] for guest in runners]
    prey_name = "none" if prey is None else get_policy_name(prey)
    return CrossPlay(names, rewards, prey_name, first.env.spec.describe_episode())


def measure_cross_seed_return(runners: Sequence[RolloutRunner]) -> Estimate | None:
    """Estimate the return when a member of each seed's team joins the next; None for one seed."""
    if len(runners) < 2:
        return None
    pairs = zip([runners[-1], *runners], runners)
    return Estimate.of(_measure_pairing(guest, host, _EPISODES).mean for guest, host in pairs)


def _measure_pairing(guest: RolloutRunner, host: RolloutRunner, episodes: int) -> Estimate:
    """Estimate the return of `host` with one member of `guest`, averaged over that member's slot."""
    teams: list[Any] = [host.team]
    if guest.team.player is not host.team.player:
        slots = range(len(host.env.spec.cast.team))
        teams = [MixedPolicy(guest.team, host.team, slot) for slot in slots]
    returns = [replace(host, team=team).collect_rollouts(episodes).returns for team in teams]
    return Estimate.of(np.mean(returns, axis=0))
