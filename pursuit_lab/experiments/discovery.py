"""`discover_channels`: the entries of observations that teammates' actions change."""

from collections.abc import Callable, Sequence
from typing import Any

from pursuit_lab.evaluation.backends.declared import build_selector
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.backends.third_party import ThirdPartyBackend
from pursuit_lab.evaluation.metrics.perturbation import measure_dependence
from pursuit_lab.evaluation.pairing import configure_env_reuse
from pursuit_lab.evaluation.policies.isolation import preserve_user_state
from pursuit_lab.evaluation.rollout import RolloutRunner

_MIN_RELATIVE_RATE = 0.2  # of the agent's entry that changes most often


def discover_channels(
    env: Callable[[], Any] | str, team_agents: Sequence[str] | None = None
) -> dict[str, Any]:
    """Suggest a value for `evaluate`'s `channels`, by changing one agent's actions in a twin episode.

    Check the suggestion. It may include an object that a teammate moves, and it omits what a
    teammate's first two actions cannot change, such as its level.

    Args:
        env: Makes the environment.
        team_agents: The team's names; by default all agents.

    Returns:
        `{"teammates": indices}`, or such a dict by agent if they differ. Empty if none was found.
    """
    with preserve_user_state():
        return _find_candidates(create_backend(env, team_agents))


def _find_candidates(backend: ThirdPartyBackend) -> dict[str, Any]:
    backend.channels = ()  # Known channels are to be found too.
    configure_env_reuse(runner := RolloutRunner.from_players(backend, "random", "random", 0))
    rates = measure_dependence(runner)
    by_agent = {}
    for agent, row in zip(backend.spec.cast.team, rates):
        is_selected = row > _MIN_RELATIVE_RATE * row.max()
        selector = build_selector(backend.agent_specs[agent].layout.indices, is_selected)
        if selector is not None:
            by_agent[agent] = {"teammates": selector}
    first, *others = [by_agent.get(agent, {}) for agent in backend.spec.cast.team]
    return first if all(other == first for other in others) else by_agent


def check_channels_known(backend: ThirdPartyBackend) -> None:
    """Raise a ValueError with candidates, if nothing says what agents observe of their teammates."""
    if backend.has_positions or backend.channels:
        return
    try:
        candidates = _find_candidates(backend)
        advice = "No entry changed with a teammate's first actions"
    except Exception as error:  # The environment may reject random actions.
        candidates, advice = {}, f"The search for candidates raised {error!r}"
    if candidates:
        advice = (
            f"These change with a teammate's actions. Check them, and pass channels={candidates}"
        )
    raise ValueError(
        f"It is not known what the agents of {backend.name} observe of their teammates, so evaluate "
        f"needs channels={{name: indices}}. {advice}"
    )
