"""The base class of simulators, which computes observations with agents' states overridden."""

import copy
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from collab_wrappers.simulators.snapshot import StateSnapshot
from collab_wrappers.simulators.values import add_difference, flatten_values

type ToAction = Callable[[np.ndarray, Space], Any]
type StateOverrides = Mapping[Any, np.ndarray]
"""Under an agent's name, its target, shape (n_worlds, 2, n_axes): a position, and a displacement per
step. Under `(channel, agent)`, the values of `Simulator.set_channel`. NaN leaves a world unchanged."""
type ViewerOverrides = Mapping[str, StateOverrides]
NO_OVERRIDES: StateOverrides = {}


class Simulator:
    """Access to an unwrapped environment `env`, with the acting `agents`.

    To add a family, implement `get_positions`, `move_agent` and `observe` in a subclass whose
    constructor takes `env`, and list it in `registry.SIMULATORS`.

    Attributes:
        bodies: The agents, and any other entities whose positions are known to be readable.
        arena: Its centre and half-widths, shape (2, n_axes), if the environment declares them.
        to_action: The default for `PendulumProbe`'s argument of that name, if there is one.
        channels: What else teammates may observe of an agent, besides its position.
        idle_action: The discrete action that does nothing, if it is known.
        is_complete: Whether `channels` is known to omit nothing.
        is_egocentric: Whether agents observe their teammates relative to themselves.
        is_batched: Whether `env` is a batch of `n_worlds` worlds.
        is_builtin: Whether the three methods are not a user's callbacks, which need validation.
        is_pure: Whether `observe` is known to have no side effects.
        tracks_writes: Whether the state is in tensors, which count even writes of equal values.
    """

    n_worlds = 1
    is_batched, is_builtin, is_pure, tracks_writes = False, True, False, False
    is_complete, is_egocentric = False, True
    channels: tuple[str, ...] = ()
    idle_action: int | None = None
    arena: np.ndarray | None = None
    to_action: ToAction | None = None

    def __init__(self, env: Any, agents: Sequence[str]) -> None:
        self.env, self.agents, self.bodies = env, tuple(agents), tuple(agents)

    @classmethod
    def supports(cls, env: Any) -> bool:
        """Return whether this class handles `env`, which has the type that it is registered for."""
        return True

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        """Return the positions of `names`, shape (n_worlds, n_names, n_axes); NaN if absent."""
        raise NotImplementedError

    def move_agent(self, agent: str, target: np.ndarray) -> Callable[[], None]:
        """Move `agent` to a `target` of `StateOverrides`, and return a function that undoes it."""
        raise NotImplementedError

    def observe(self, agent: str) -> Any:
        """Return the current observation of `agent`, sharing no memory with the environment."""
        raise NotImplementedError

    def get_velocities(self, names: Sequence[str]) -> np.ndarray | None:
        """Return the displacements per simulator step, shaped like the positions, if it has any."""
        return None

    def get_channel(self, channel: str, agent: str) -> np.ndarray:
        """Return the values of one of `channels`, shape (n_worlds, width); NaN if `agent` has none."""
        raise NotImplementedError

    def set_channel(self, channel: str, agent: str, values: np.ndarray) -> Callable[[], None]:
        """Assign `values`, shaped as from `get_channel`, and return a function that undoes it."""
        raise NotImplementedError

    def clear_state(self) -> None:
        """Remove anything through which the last episode would affect the next reset."""

    def get_action_width(self) -> int:
        """Return the size of the largest flattened action."""
        spaces = [copy.deepcopy(self.env.action_space(agent)) for agent in self.agents]
        return max(flatten_values(space.sample()).size for space in spaces)

    def skip_observations(self, agents: Sequence[str]) -> AbstractContextManager[None]:
        """Return a context in which a step need not observe `agents`. Used only if `is_pure`."""
        return nullcontext()

    def get_cache_updates(self) -> list[Callable[[], Any]]:
        """Return the simulator's per-step callbacks that may cache values for `observe`."""
        return []

    @contextmanager
    def preserve_state(self) -> Iterator[StateSnapshot]:
        """Restore the simulator and all random generators on exit, after an exception too."""
        snapshot = StateSnapshot(self.env, self.n_worlds)
        try:
            yield snapshot
        finally:
            snapshot.restore()

    def observe_counterfactual(
        self, observations: Mapping[str, Any], overrides: ViewerOverrides
    ) -> dict[str, Any]:
        """Return what each viewer would observe under its `overrides`, and change no state.

        If observing samples noise or keeps a history, a second call differs from the first even
        without overrides. So the difference that the overrides make is added to the environment's
        actual `observations`, whose action masks are kept.
        """
        if self.is_pure:  # The scenarios that MPE2 and VMAS ship have no action masks.
            return self.observe_with_overrides(overrides)
        active = {viewer: targets for viewer, targets in overrides.items() if targets}
        with self.preserve_state() as snapshot:
            after, has_writes = self._observe_groups(active, snapshot)
            before = observations
            if has_writes:
                before = self._observe_groups(dict.fromkeys(active, NO_OVERRIDES), snapshot)[0]
        return {viewer: observations[viewer] for viewer in overrides} | {
            viewer: add_difference(observations[viewer], before[viewer], after[viewer])
            for viewer in active
        }

    def observe_unmodified(self, viewers: Iterable[str]) -> dict[str, Any]:
        """Return new observations of `viewers` without overrides, and change no state."""
        return self.observe_with_overrides(dict.fromkeys(viewers, NO_OVERRIDES))

    def observe_with_overrides(self, overrides: ViewerOverrides) -> dict[str, Any]:
        """Return a new observation of each viewer under its `overrides`, and change no state."""
        if not self.is_pure:
            with self.preserve_state() as snapshot:
                return self._observe_groups(overrides, snapshot)[0]
        observations: dict[str, Any] = {}
        for viewers in _group_viewers(overrides):
            with self.apply_overrides(overrides[viewers[0]]):
                observations |= {viewer: self.observe(viewer) for viewer in viewers}
        return {viewer: observations[viewer] for viewer in overrides}

    def apply_overrides(self, overrides: StateOverrides) -> ExitStack:
        """Apply `overrides` until the returned context exits."""
        with ExitStack() as stack:
            for key, values in overrides.items():
                if isinstance(key, tuple):
                    stack.callback(self.set_channel(key[0], key[1], values))
                else:
                    stack.callback(self.move_agent(key, values))
            return stack.pop_all()

    def observe_in_order(self, viewers: Sequence[str]) -> dict[str, Any]:
        """Observe `viewers` after all agents that precede them, as a step does.

        The first agent's call may compute every agent's observation, which the others only read.
        """
        observations = {}
        for agent in self.agents[: max(map(self.agents.index, viewers)) + 1]:
            if agent in viewers:
                observations[agent] = self.observe(agent)
            else:
                with suppress(Exception):  # `observe` need not accept absent agents or opponents.
                    self.observe(agent)
        return observations

    def _observe_groups(
        self, overrides: ViewerOverrides, snapshot: StateSnapshot
    ) -> tuple[dict[str, Any], bool]:
        """Observe each group of viewers from the state in `snapshot`, so that none affects another.

        Returns:
            The observations, and whether `observe` may have written state or drawn random numbers.
        """
        observations: dict[str, Any] = {}
        has_writes, groups = False, _group_viewers(overrides)
        # The first group calls `observe` for the most agents. If none writes, order is irrelevant.
        groups.sort(key=lambda viewers: max(map(self.agents.index, viewers)), reverse=True)
        for viewers in groups:
            with self.apply_overrides(overrides[viewers[0]]):
                if has_writes or viewers is groups[0]:
                    observations |= self.observe_in_order(viewers)
                else:
                    observations |= {viewer: self.observe(viewer) for viewer in viewers}
            if has_writes := has_writes or not self.tracks_writes or snapshot.has_changed():
                snapshot.restore()
        return {viewer: observations[viewer] for viewer in overrides}, has_writes


def _group_viewers(overrides: ViewerOverrides) -> list[list[str]]:
    """Group the viewers that share one `StateOverrides` object, or have an empty one."""
    groups: dict[int, list[str]] = {}
    for viewer, targets in overrides.items():
        groups.setdefault(id(targets or NO_OVERRIDES), []).append(viewer)
    return list(groups.values())


def get_tuple_agents(env: Any) -> list[str]:
    """Return names for the agents of a Gymnasium environment with a tuple of action spaces."""
    return [f"agent_{index}" for index in range(len(env.action_space))]


def replace_attribute(owner: Any, name: str, value: Any) -> Callable[[], None]:
    """Set the attribute `name` of `owner`, and return a function that restores it."""
    saved = getattr(owner, name)
    setattr(owner, name, value)
    return lambda: setattr(owner, name, saved)


@contextmanager
def skip_calls(owner: Any, method: str, skipped: Container[Any]) -> Iterator[None]:
    """Make `method` of `owner` return {} for any argument in `skipped`, within the block."""
    original = getattr(owner, method)
    setattr(owner, method, lambda agent: {} if agent in skipped else original(agent))
    try:
        yield
    finally:
        delattr(owner, method)
