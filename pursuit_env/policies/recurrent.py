"""Adapt a function that takes and returns its state."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pursuit_env.policies.calling import PolicyCaller


class wrap_recurrent:
    """Makes a policy of a function that returns `(actions, state)`, and keeps that state for it.

    Args:
        step: `step(observations, state) -> (actions, state)`, on a batch. Like any policy, it may
            also have the parameters `action_mask`, `key` and `rng`.
        initial_state: `initial_state(num_envs) -> state`; by default the state starts as None. The
            state is never converted, so tensors stay on their device.

    >>> def step(observations, total):
    ...     return total + observations, total + observations
    >>> policy = wrap_recurrent(step, lambda num_envs: np.zeros((num_envs, 1)))
    >>> [policy(np.ones((1, 1))).item() for _ in range(3)]
    [1.0, 2.0, 3.0]
    """

    def __init__(
        self, step: Callable[..., Any], initial_state: Callable[[int], Any] | None = None
    ) -> None:
        initial_state = (lambda num_envs: None) if initial_state is None else initial_state
        if not (callable(step) and callable(initial_state)):
            raise TypeError(
                "wrap_recurrent takes the functions step(observations, state) and "
                f"initial_state(num_envs), got {type(step).__name__} and {type(initial_state).__name__}."
            )
        self.__name__ = getattr(step, "__name__", type(step).__name__)
        # Closures are shared by copies of this object, so that they copy no network.
        self._step, self._initial_state = (lambda: step), (lambda count: initial_state(count))
        self._caller, self._state, self._is_started = PolicyCaller(step, "state"), None, False

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Restart the worlds in `mask`, or all. The first axis of each array must be the world."""
        if mask is None or np.all(mask):
            self._state, self._is_started = None, False
        elif self._is_started:
            self._state = _select_worlds(mask, self._initial_state(len(mask)), self._state)

    def __call__(self, observations: Any, action_mask: Any = None, rng: Any = None) -> Any:
        """Return the actions, and store the next state."""
        if not self._is_started:
            self._state, self._is_started = self._initial_state(_count_worlds(observations)), True
        options = {"masks": action_mask, "rng": rng or np.random.default_rng()}
        output = self._caller.call(self._step(), observations, self._state, **options)
        if not (isinstance(output, tuple) and len(output) == 2):
            kind = f"{len(output)} values" if isinstance(output, tuple) else type(output).__name__
            raise TypeError(f"{self.__name__} must return (actions, state), got {kind}.")
        actions, self._state = output
        return actions


def _count_worlds(observations: Any) -> int:
    if isinstance(observations, Mapping):
        return _count_worlds(next(iter(observations.values())))
    return _count_worlds(observations[0]) if isinstance(observations, tuple) else len(observations)


def _select_worlds(mask: np.ndarray, initial: Any, current: Any) -> Any:
    """Return the nested state `current`, with the rows of `initial` where `mask` is true."""
    if isinstance(initial, Mapping):
        return {key: _select_worlds(mask, initial[key], current[key]) for key in initial}
    if isinstance(initial, tuple | list):
        parts = [_select_worlds(mask, *pair) for pair in zip(initial, current)]
        return getattr(type(initial), "_make", type(initial))(parts)
    if np.shape(initial)[:1] != np.shape(mask):
        raise ValueError(
            f"To reset some of {len(mask)} worlds, initial_state must return arrays with one row per "
            f"world, got shape {tuple(np.shape(initial))}."
        )
    condition = np.reshape(mask, (-1, *[1] * (current.ndim - 1)))
    if hasattr(current, "new_tensor"):
        return initial.where(current.new_tensor(condition).bool(), current)
    return np.where(condition, initial, current)
