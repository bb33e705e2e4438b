"""How well a small network tells observations with counterfactual teammates from real ones."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from _pursuit.streams import derive_seed
from pursuit_lab.evaluation.recorder import RecordedSteps
from pursuit_lab.evaluation.rollout import RolloutRunner

_BATCH_SIZE = 256
_MAX_INPUTS = 512  # The entries whose spreads differ most between the classes are kept.
_MIN_EPISODES, _STEP_COUNT = 20, 6_000  # per class


def measure_discriminator_accuracy(runner: RolloutRunner, real: Any, hidden: Any) -> float | None:
    """Return the accuracy on two successive observations of the most affected agent.

    The real class comes from new episodes. Those of `real` are donors, and a network that had
    memorised them would score below chance.

    Args:
        real, hidden: The `RecordedSteps` of paired rollouts.
    """
    starts = [
        steps.observations[steps.times == min(1, steps.times.max())] for steps in (real, hidden)
    ]
    count = min(map(len, starts))
    agent = (starts[0][:count] != starts[1][:count]).any(axis=2).sum(axis=0).argmax()
    last_episode = max(
        hidden.episodes[:_STEP_COUNT][-1], min(hidden.episodes[-1], _MIN_EPISODES - 1)
    )
    other_runner = replace(runner, seed=derive_seed(runner.seed, 0))
    others: Any = other_runner.collect_rollouts(int(last_episode) + 1, record_steps=True).steps
    return compute_accuracy(others, hidden, int(agent), runner.seed)


def compute_accuracy(
    real: Any, hidden: Any, agent: int, seed: int, length: int = 2, update_count: int = 400
) -> float | None:
    """Train on three quarters of the episodes that both `RecordedSteps` have, and test on the rest.

    The network gets a window of `length` observations of `agent`, as the first and its changes, in
    which a jump stands out. 0.5 is chance, and None means that there are too few windows.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    classes: list[RecordedSteps] = [real, hidden]
    rng, splits = np.random.default_rng(seed), []
    episode_count = min(steps.episodes[-1] for steps in classes) + 1
    for episodes in np.split(np.arange(episode_count), [3 * episode_count // 4]):
        ends = [
            np.flatnonzero((s.times >= length - 1) & np.isin(s.episodes, episodes)) for s in classes
        ]
        if not (count := min(map(len, ends))):
            return None
        samples = [rng.choice(indices, count, replace=False) for indices in ends]
        windows = [_build_windows(s, agent, e, length) for s, e in zip(classes, samples)]
        splits.append((np.concatenate(windows), np.repeat([0, 1], count)))
    (train, train_labels), (test, test_labels) = splits
    spreads = train.reshape(2, -1, train.shape[1]).std(axis=1)
    totals = spreads.sum(axis=0)
    contrasts = np.ptp(spreads, axis=0) / np.maximum(totals, 1e-30)
    inputs = np.sort(np.lexsort([-totals, -contrasts])[:_MAX_INPUTS])
    network = MLPClassifier(
        (64, 64),
        batch_size=min(_BATCH_SIZE, len(train)),
        learning_rate_init=0.003,
        max_iter=min(-(-update_count * _BATCH_SIZE // len(train)), update_count),
        random_state=seed % 2**32,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = make_pipeline(StandardScaler(), network).fit(train[:, inputs], train_labels)
    return float(model.score(test[:, inputs], test_labels))


def _build_windows(steps: RecordedSteps, agent: int, ends: np.ndarray, length: int) -> np.ndarray:
    """Return the first observation and the differences in each window: (n, length × width)."""
    windows = steps.observations[ends[:, None] + np.arange(1 - length, 1), agent]
    windows = np.nan_to_num(windows.astype(np.float32), False, 0, 0, 0)
    return np.diff(windows, axis=1, prepend=np.float32(0)).reshape(len(ends), -1)
