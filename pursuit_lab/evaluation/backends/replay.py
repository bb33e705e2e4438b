"""Pass counterfactual observations through a user's wrappers, by repeating the last step.

A wrapper may keep a history, as a frame stack does, so each sequence of counterfactuals continues
from a snapshot of its own. The simulator takes the same step in all of them.
"""

import copy
import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from pettingzoo import AECEnv

from _pursuit.random_state import get_global_sources, preserve_sources
from collab_wrappers.simulators.simulator import Simulator, ViewerOverrides
from collab_wrappers.simulators.snapshot import StateSnapshot
from collab_wrappers.simulators.values import key_by_agent


class WrapperReplay:
    """Repeats the resets and steps of `env`, which wraps the environment of `simulator`."""

    def __init__(self, env: Any, simulator: Simulator) -> None:
        self._env, self._simulator = env, simulator
        self._histories: dict[Hashable, StateSnapshot] = {}
        self._after: StateSnapshot | None = None  # of the last call, taken on demand

    def record(self, call: Callable[[], Any], is_reset: bool) -> Any:
        """Return the result of `call`, a reset or step of `env`, and prepare to repeat it."""
        self._before = StateSnapshot(self._env) if is_reset or not self._after else self._after
        self._call, self._after = call, None
        self._random_states = [source.get_state() for source in get_global_sources()]
        self._previous, self._histories = {} if is_reset else self._histories, {}
        return call()

    def observe(self, overrides: ViewerOverrides, history: Hashable) -> dict[str, Any]:
        """Return the observations that the last call would have returned under `overrides`."""
        after = self._after = self._after or StateSnapshot(self._env)
        with preserve_sources(sources := get_global_sources()):
            try:
                self._previous.get(history, self._before).restore()
                for source, state in zip(sources, self._random_states):
                    source.set_state(state)
                with self._override_observations(overrides):
                    observations = self._call()[0]
                self._histories[history] = StateSnapshot(self._env)
                return copy.deepcopy(observations)  # A wrapper may reuse its arrays.
            finally:
                after.restore()

    @contextmanager
    def _override_observations(self, overrides: ViewerOverrides) -> Iterator[None]:
        """Make the unwrapped environment return counterfactual observations within the block."""
        simulator, env = self._simulator, self._simulator.env

        def transform_observations(real: dict[str, Any]) -> dict[str, Any]:
            viewers = {viewer: overrides[viewer] for viewer in overrides if viewer in real}
            return real | simulator.observe_counterfactual(real, viewers) if viewers else real

        def observe(original: Callable[[str], Any], agent: str) -> Any:
            patch, env.observe = env.observe, original  # The simulator calls it too.
            try:
                return transform_observations({agent: original(agent)})[agent]
            finally:
                env.observe = patch

        def call_with_overrides(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            real, *others = original(*args, **kwargs)
            result = transform_observations(key_by_agent(simulator.agents, real))
            return result if isinstance(real, dict) else tuple(result.values()), *others

        is_aec = isinstance(env, AECEnv)
        patches: dict[str, Any] = (
            {"observe": observe}
            if is_aec
            else {"reset": call_with_overrides, "step": call_with_overrides}
        )
        for name, patch in patches.items():
            setattr(env, name, functools.partial(patch, getattr(env, name)))
        try:
            yield
        finally:
            for name in patches:
                delattr(env, name)
