"""The simulator that a user defines with `positions`, `place` and `observe` callbacks."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from _pursuit.arrays import as_array
from collab_wrappers.simulators.simulator import Simulator
from collab_wrappers.simulators.values import convert_like, flatten_values, key_by_agent

type PositionsCallback = Callable[[Any], Any]
type PlaceCallback = Callable[[Any, str, Any], None]
type ObserveCallback = Callable[[Any, str], Any]


class CallbackSimulator(Simulator):
    """A PettingZoo environment behind the callbacks that `PendulumProbe` documents."""

    is_builtin = False

    def __init__(
        self,
        env: Any,
        positions: PositionsCallback,
        place: PlaceCallback | None,
        observe: ObserveCallback | None,
    ) -> None:
        super().__init__(env, env.possible_agents)
        if place and not observe and not hasattr(env, "observe"):
            raise TypeError(
                f"{type(env).__name__} has no observe(agent). Pass observe=lambda env, agent: ..."
            )
        self._positions, self._place, self._observe = positions, place, observe
        self._axis_count = 2

    def _read_positions(self) -> Mapping[str, Any]:
        positions, count = self._positions(self.env), len(self.agents)
        if not isinstance(positions, Mapping) and len(positions) != count:
            raise ValueError(f"positions() must return {count} positions, got {len(positions)}.")
        return key_by_agent(self.agents, positions)

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        positions = self._read_positions()
        rows = {name: as_array(positions[name]).ravel() for name in names if name in positions}
        if len(sizes := {row.size for row in rows.values()}) > 1:
            raise ValueError(f"positions() must return vectors of one size, got sizes {sizes}.")
        self._axis_count = next(iter(sizes), self._axis_count)
        return np.array([[rows.get(name, [np.nan] * self._axis_count) for name in names]], float)

    def move_agent(self, agent: str, target: np.ndarray) -> Callable[[], None]:
        """Call `place` with an array, or with a tensor if `positions` returns tensors."""
        saved, place = _copy_value(self._read_positions().get(agent)), self._place
        if place is None:
            raise TypeError("Moving an agent requires place=lambda env, agent, position: ...")
        if saved is None or np.isnan(target[0, 0]).any() or np.isnan(flatten_values(saved)).any():
            return lambda: None
        place(self.env, agent, convert_like(saved, target[0, 0].reshape(np.shape(saved)).copy()))
        return lambda: place(self.env, agent, saved)

    def observe(self, agent: str) -> Any:
        observation = self._observe(self.env, agent) if self._observe else self.env.observe(agent)
        return _copy_value(observation)


def _copy_value(value: Any) -> Any:
    return value.detach().clone() if hasattr(value, "detach") else copy.deepcopy(value)
