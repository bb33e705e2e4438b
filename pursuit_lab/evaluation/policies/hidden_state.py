"""Refuse a policy whose actions depend on earlier episodes.

Paired episodes would start from different states, so such a policy would seem to respond to
whatever differs between them.
"""

from collections.abc import Callable

import numpy as np

from pursuit_lab.evaluation.policies.protocol import BatchPolicy, replay_observations
from pursuit_lab.evaluation.verdict import ROUNDING_TOLERANCE

_SAMPLE_COUNT = 40  # copies of one episode that separate state from noise
_MIN_T_STATISTIC = 8  # Noise reaches it with a probability of 1e-9 per action entry.
_MIN_CHANGED_STEPS = 10  # Fewer may be rare noise that a third replay happens not to draw.


def check_hidden_state(policy: BatchPolicy, observations: np.ndarray, seed: int) -> None:
    """Raise a ValueError if `policy` keeps state that a reset does not clear.

    Args:
        observations: Recorded episodes, shape (n_steps, n_episodes, n_agents, ...).
    """

    def run_episodes(episodes: np.ndarray) -> np.ndarray:
        return replay_observations(policy, observations[:, episodes], seed)

    episodes = np.arange(world_count := observations.shape[1])
    first_actions, second_actions = run_episodes(episodes), run_episodes(episodes)
    changed = _find_changes(first_actions, second_actions)
    if not changed.any():
        return
    is_repeatable = not _find_changes(second_actions, run_episodes(episodes)).any()
    copies = np.full(world_count, changed.sum(axis=0).argmax())
    has_state = _has_systematic_change(run_episodes, copies)
    actions = run_episodes(copies)
    # Without noise, only state explains the change: a counter that has reached its limit, say.
    is_deterministic = is_repeatable and not _find_changes(actions, actions[:, :1]).any()
    if has_state or (is_deterministic and changed.sum() >= _MIN_CHANGED_STEPS):
        raise ValueError(
            f"The policy {policy.name} has hidden state that outlives an episode: the same observations "
            "and seed gave different actions after different earlier calls. Make it an object with "
            "a reset(mask) method that clears all of its memory (reset() for a per_agent policy), "
            "and freeze any running statistics, counters and schedules."
        )


def _find_changes(actions: np.ndarray, other_actions: np.ndarray) -> np.ndarray:
    """Return the (n_steps, n_worlds) mask of the actions that differ beyond rounding."""
    return (np.abs(actions - other_actions) > ROUNDING_TOLERANCE).any(axis=(2, 3))


def _has_systematic_change(
    run_episodes: Callable[[np.ndarray], np.ndarray], copies: np.ndarray
) -> bool:
    """Replay `copies` of one episode after two histories: state shifts all worlds alike."""
    world_count, differences = len(copies), []
    for _ in range(-(-_SAMPLE_COUNT // world_count)):
        run_episodes((copies + 1) % world_count)
        differences.append(run_episodes(copies) - run_episodes(copies))
    samples = np.concatenate(differences, axis=1)
    standard_error = samples.std(axis=1, ddof=1) / samples.shape[1] ** 0.5
    threshold = ROUNDING_TOLERANCE + _MIN_T_STATISTIC * standard_error
    return bool((np.abs(samples.mean(axis=1)) > threshold).any())
