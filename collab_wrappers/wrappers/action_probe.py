"""The study's probe, which steers a physical agent along the pendulum's path."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from _pursuit.arrays import as_array
from _pursuit.masks import find_action_mask
from collab_wrappers.simulators.simulator import ToAction
from collab_wrappers.wrappers.probed_source import ProbedSource

_GAIN = 4.0  # force per half-width of position error
_LOOKAHEAD_STEPS = 4  # The setpoint is the tip's position, extrapolated by this many steps.


class ActionProbe:
    """Replaces the action of the slot of `source`, which is one of `candidates`."""

    def __init__(
        self, env: Any, candidates: Sequence[str], to_action: ToAction, source: ProbedSource
    ) -> None:
        self._spaces = {agent: env.action_space(agent) for agent in candidates}
        self._source, self._to_action, self._terminated = source, to_action, list[str]()
        self._masks: dict[str, np.ndarray] = {}
        for space in self._spaces.values():
            to_action(np.zeros(2), space)  # Fail now on an unsupported space.

    def transform_actions(self, actions: dict[str, Any]) -> dict[str, Any]:
        """Return `actions` with the slot steered towards the tip, unless its mask forbids that."""
        source, slot = self._source, self._source.slots[0]
        if slot < 0 or (agent := source.cast.agents[slot]) not in actions:
            return actions
        tip, displacement = source.compute_targets()[0]
        error = (tip + _LOOKAHEAD_STEPS * displacement - source.positions[0, slot])[:2]
        force = np.nan_to_num(_GAIN * error / max(source.bounds.half_widths.max(), 1e-300))
        action = self._to_action(force.clip(-1, 1), self._spaces[agent])
        return {**actions, agent: action} if self._is_legal(agent, action) else actions

    def record_masks(self, values: Mapping[str, Any]) -> None:
        """Store the action masks in `values`, which are observations or infos by agent."""
        for agent in self._spaces.keys() & values.keys():
            if (mask := find_action_mask(values[agent])) is not None:
                self._masks[agent] = as_array(mask)

    def _is_legal(self, agent: str, action: Any) -> bool:
        space, mask = self._spaces[agent], self._masks.get(agent)
        if mask is None or not isinstance(space, Discrete) or mask.shape != (space.n,):
            return True
        return bool(mask[action - space.start])

    def check_terminations(self, terminations: Mapping[str, bool]) -> None:
        """Raise from the first termination on: the probe may cause it, which biases all episodes."""
        self._terminated += filter(terminations.get, terminations)
        if self._terminated:
            raise ValueError(
                f"{self._terminated[0]} was terminated. A steered probe can cause that, which leads "
                "to false positives. Remove pendulum_mode='paper' (and pass place=), or disable "
                "terminations."
            )
