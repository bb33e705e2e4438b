"""The isolated probe, which changes teammates' observations only, not the simulator state."""

import warnings
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from _pursuit.protocols import NO_AGENT
from collab_wrappers.scoring.block import STATE_BYPASS_REASON, compute_viewer_mask
from collab_wrappers.simulators import checks
from collab_wrappers.simulators.simulator import Simulator, StateOverrides
from collab_wrappers.simulators.values import flatten_values, is_equal, select_worlds
from collab_wrappers.wrappers.layers import PASS_THROUGH_WRAPPERS, Env, iter_layers
from collab_wrappers.wrappers.probed_source import ProbedSource
from collab_wrappers.wrappers.wrapper import Wrapper


class ObservationProbe:
    """Inserts the pendulums of `source` into the team's observations, and validates `simulator`."""

    def __init__(self, env: Env, simulator: Simulator, source: ProbedSource) -> None:
        self._simulator, self._source = simulator, source
        self._unchecked_steps = set(checks.CHECK_STEPS)
        types = {type(layer) for layer in iter_layers(env) if not isinstance(layer, Wrapper)}
        is_pass_through = types - {type(simulator.env)} <= PASS_THROUGH_WRAPPERS
        self._can_skip = simulator.is_pure and is_pass_through
        self._viewer_masks: dict[str, np.ndarray] = {}
        self._viewer_counts: dict[str, int] = {}  # of worlds, by agent
        self._masks_key: np.ndarray | None = None  # `source.key`, which changes at every reset

    def skip_team_observations(self) -> AbstractContextManager[None]:
        """Return a context for a step, which skips observations that will be recomputed anyway."""
        if self._can_skip and not self._unchecked_steps:
            return self._simulator.skip_observations(self._source.cast.team)
        return nullcontext()

    def transform_observations(self, observations: dict[str, Any]) -> dict[str, Any]:
        """Return `observations`, with the pendulum in those of its viewers."""
        simulator, source = self._simulator, self._source
        agents = [agent for agent in source.cast.team if agent in observations]
        if not agents or source.slots[0] == NO_AGENT:
            return observations
        if (step := source.step_count) in self._unchecked_steps:
            checks.check_simulator(simulator, agents, observations)
            if step == 0 and not checks.can_perceive_teammates(simulator, source.cast.team):
                warnings.warn(checks.NO_PERCEPTION_WARNING, stacklevel=4)
            self._unchecked_steps.remove(step)
        return observations | self._observe_pendulum(observations, agents)

    def _observe_pendulum(self, observations: dict[str, Any], agents: list[str]) -> dict[str, Any]:
        simulator, source = self._simulator, self._source
        masks, counts = self._viewer_masks, self._viewer_counts
        if self._masks_key is not source.key:
            self._masks_key = source.key
            for index, name in enumerate(source.cast.agents):
                masks[name] = compute_viewer_mask(source.slots, source.viewers, index)
                counts[name] = int(masks[name].sum())
        targets = source.compute_targets()
        shared = self._build_overrides(targets)
        overrides = {agent: shared if counts[agent] else {} for agent in agents}
        # An agent may be a viewer in only some worlds. A pure simulator gets overrides for those. In
        # any other, each distinct override costs a pass over all agents, so the result is masked.
        partial_viewers = [agent for agent in agents if 0 < counts[agent] < source.n_worlds]
        for agent in partial_viewers if simulator.is_pure else ():
            masked_targets = np.where(masks[agent][:, None, None], targets, np.nan)
            overrides[agent] = self._build_overrides(masked_targets, agent)
        result = simulator.observe_counterfactual(observations, overrides)
        for agent in () if simulator.is_pure else partial_viewers:
            result[agent] = select_worlds(masks[agent], result[agent], observations[agent])
        return result

    def _build_overrides(self, targets: np.ndarray, viewer: str | None = None) -> StateOverrides:
        """Return overrides that move each world's slot, unless it is `viewer`, to its target."""
        names, slots = self._source.cast.agents, self._source.slots
        return {
            names[slot]: np.where((slots == slot)[:, None, None], targets, np.nan)
            for slot in set(slots.tolist())
            if names[slot] != viewer
        }

    def transform_state(self, state: Any) -> Any:
        """Return `state` with the pendulum in its viewers' observations, if it consists of those.

        Any other state is one value for all agents. With the pendulum in it, the slot and the
        opponents would respond too, and move the team by collisions. So it is returned unchanged,
        and the episode is marked as not scorable.
        """
        if self._source.slots[0] == NO_AGENT:
            return state
        observations = {}
        with suppress(Exception):  # `observe` need not accept absent agents or opponents.
            observations = self._simulator.observe_unmodified(self._simulator.agents)
        if isinstance(state, dict) and observations and is_equal(state, observations):
            return self.transform_observations(state)
        is_array = isinstance(state, np.ndarray) and observations
        if is_array and is_equal(state.ravel(), flatten_values(observations).astype(state.dtype)):
            values = flatten_values(self.transform_observations(observations))
            return values.astype(state.dtype).reshape(state.shape)
        if not self._source.is_exposed:
            warnings.warn(f"This episode is not scored: {STATE_BYPASS_REASON}.", stacklevel=4)
        self._source.is_exposed = True
        return state
