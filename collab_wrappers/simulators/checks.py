"""Validate, before any measurement, that a simulator's counterfactual observations are correct."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from collab_wrappers.simulators.simulator import Simulator, StateOverrides
from collab_wrappers.simulators.values import flatten_values, is_equal

NO_PERCEPTION_WARNING = (
    "Teammates cannot perceive each other here: wherever one stands, the others see the same. They "
    "may still work together through objects or messages, which the probe does not measure."
)
CHECK_STEPS = (0, 5)  # At step 0 agents are often at rest, which hides errors in velocity.
_DISTANCE_FRACTIONS = (1, 0.3, 0.1, 0.03, 0.01)  # of the way from a viewer to a sampled point


def check_simulator(
    simulator: Simulator, team: Sequence[str], observations: Mapping[str, Any]
) -> None:
    """Raise a ValueError if `simulator` has side effects, or does not reproduce `observations`."""
    viewers = [agent for agent in team if agent in observations]
    baseline = simulator.observe_unmodified(viewers)
    for agent in viewers:
        actual, expected = flatten_values(baseline[agent]), flatten_values(observations[agent])
        if actual.shape != expected.shape or not (
            np.allclose(actual, expected, 1e-5, 1e-6, True) or _is_stateful(simulator, agent)
        ):
            raise ValueError(
                f"observe() does not give the environment's observation of {agent}: expected "
                f"{expected.size} values starting with {expected[:4]}, got {actual.size} starting with "
                f"{actual[:4]}. A wrapper that changes observations must be outside PendulumProbe."
            )
    if not simulator.is_builtin:
        _check_placement(simulator, viewers, baseline)
    if not simulator.is_pure:
        _check_isolation(simulator, viewers, baseline)
    if simulator.get_cache_updates() and len(viewers) > 1:
        for agent in viewers:
            _check_caches(simulator, agent, [viewer for viewer in viewers if viewer != agent])


def _check_placement(simulator: Simulator, viewers: list[str], baseline: dict[str, Any]) -> None:
    """Raise unless a user's `place` moves each of `viewers`, and is reversible."""
    positions = simulator.get_positions(simulator.agents)
    for agent in viewers:
        with simulator.preserve_state():
            with simulator.apply_overrides(_build_offset_overrides(simulator, agent, 0.5)):
                has_moved = _has_moved(simulator, agent, positions)
            are_positions_equal = is_equal(simulator.get_positions(simulator.agents), positions)
            are_observations_equal = is_equal(simulator.observe_unmodified(viewers), baseline)
        if not (are_positions_equal and are_observations_equal):
            _check_isolation(simulator, viewers, baseline)
            changed = "observations" if are_positions_equal else "positions"
            raise ValueError(
                f"Moving {agent} and moving it back changes the {changed}. place() must set the "
                "position exactly as positions() reads it, and nothing else, such as the velocity."
            )
        for point in () if has_moved else _sample_points(positions):  # A grid rounds short moves.
            overrides = {agent: np.array([[point, 0 * point]])}
            with simulator.preserve_state(), simulator.apply_overrides(overrides):
                has_moved |= _has_moved(simulator, agent, positions)
        if not has_moved:
            raise ValueError(f"place() does not move {agent}: positions() is unchanged after it.")


def _has_moved(simulator: Simulator, agent: str, positions: np.ndarray) -> bool:
    original = positions[:, [simulator.agents.index(agent)]]
    return not is_equal(simulator.get_positions([agent]), original)


def _check_isolation(simulator: Simulator, viewers: list[str], baseline: dict[str, Any]) -> None:
    """Raise if an intervention changes later observations, through state that is not restored."""
    for agent in viewers:
        overrides = _build_offset_overrides(simulator, agent, 0.5)
        simulator.observe_with_overrides(dict.fromkeys(viewers, overrides))
    for viewer, observation in simulator.observe_unmodified(viewers).items():
        if not is_equal(observation, baseline[viewer]):
            raise ValueError(
                f"Computing observations changes later observations of {viewer}, so the probe would "
                "change the agents' paths. Keep the random generators, caches and histories that "
                "observing uses in attributes of the environment, not in globals or closures."
            )


def _check_caches(simulator: Simulator, agent: str, viewers: Sequence[str]) -> None:
    """Raise if `viewers` observe `agent` through a value that only a step updates.

    Such a value varies continuously with the position of `agent` if the step's callbacks run, and
    is constant otherwise. Flags, and bodies that the callbacks move, are effects on the world.
    """
    other_bodies = [body for body in simulator.bodies if body != agent]

    def sample_observations(fraction: float, update: bool) -> tuple[np.ndarray, np.ndarray]:
        overrides = _build_offset_overrides(simulator, agent, fraction)
        with simulator.preserve_state(), simulator.apply_overrides(overrides):
            for callback in simulator.get_cache_updates() if update else ():
                with suppress(Exception):  # Before the first step, a callback may lack actions.
                    callback()
            observations = simulator.observe_in_order(viewers)
            return flatten_values(observations), simulator.get_positions(other_bodies)

    fractions = (0, 0.01, 0.02)
    updated, positions = zip(*(sample_observations(fraction, True) for fraction in fractions))
    stale = [sample_observations(fraction, False)[0] for fraction in fractions]
    is_continuous = ~np.isclose(updated[1:], updated[:-1], 1e-4, 1e-6, equal_nan=True).any(axis=0)
    is_constant = (np.diff(stale, axis=0) == 0).all(axis=0)
    if (is_continuous & is_constant).any() and is_equal(positions[1:], positions[:-1]):
        raise ValueError(
            f"Teammates observe {agent} through values that the scenario caches in reward(), "
            "pre_step() or post_step(), so they cannot see the pendulum there. Compute those values "
            "in observation(), from the agents' current state."
        )


def _build_offset_overrides(simulator: Simulator, agent: str, fraction: float) -> StateOverrides:
    """Return overrides that move `agent` by `fraction` of the way to a point among the agents."""
    position = simulator.get_positions([agent])[:, 0]
    offset = fraction * (_sample_points(simulator.get_positions(simulator.agents))[0] - position)
    return {agent: np.stack([position + offset, 0 * offset], axis=1)}


def _is_stateful(simulator: Simulator, agent: str) -> bool:
    """Return whether observing samples noise or keeps a history, so that two calls may differ."""
    if simulator.is_pure:
        return False
    with simulator.preserve_state() as snapshot:
        simulator.observe_in_order([agent])
        return snapshot.has_changed()


def _sample_points(positions: np.ndarray) -> np.ndarray:
    """Return six points in the bounding box of `positions`, which is enlarged if it is a point."""
    points = positions.reshape(-1, positions.shape[-1])
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    low, high = (low, high) if (high > low).any() else (low - 1, high + 1)
    return np.random.default_rng(0).uniform(low, high, (6, len(low)))


def can_perceive_teammates(simulator: Simulator, team: Sequence[str]) -> bool:
    """Return whether any observation in `team` depends on a teammate's position, near or far.

    If so, warn about any agent that no teammate perceives.

    Raises:
        ValueError: None does, and the simulator is a user's callbacks, which may be wrong.
    """
    baseline, positions = simulator.observe_unmodified(team), simulator.get_positions(team)

    def is_visible(agents: Sequence[str]) -> bool:
        cases = itertools.product(_sample_points(positions), _DISTANCE_FRACTIONS, enumerate(team))
        for point, fraction, (index, viewer) in cases:
            offset = fraction * (point - positions[:, index])
            target = np.stack([positions[:, index] + offset, offset], axis=1)
            if overrides := {agent: target for agent in agents if agent != viewer}:
                observations = simulator.observe_counterfactual(baseline, {viewer: overrides})
                if not is_equal(observations[viewer], baseline[viewer]):
                    return True
        return False

    if is_visible(team):
        if hidden := [agent for agent in team if not is_visible([agent])]:
            warnings.warn(
                f"No teammate's observation depends on the position of {', '.join(hidden)}, so a "
                "pendulum in that slot is invisible and scores 0. If teammates should perceive it, "
                "their observations are computed from stored values.",
                stacklevel=2,
            )
        return True
    if simulator.is_builtin:
        return False
    raise ValueError(
        "place() changes no teammate's observation. Either they cannot perceive each other at all, "
        "so that there is nothing to measure, or observe() returns stored observations."
    )
