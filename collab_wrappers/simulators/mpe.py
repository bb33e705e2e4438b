"""The simulator for MPE2. It uses only the environment's attributes, and does not import MPE2."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from collab_wrappers.simulators.simulator import Simulator, replace_attribute, skip_calls

_ABSENT = (np.nan, np.nan)


class MpeSimulator(Simulator):
    """Any scenario on MPE2's `SimpleEnv`."""

    arena = np.array([[0.0, 0.0], [1.0, 1.0]])
    channels, idle_action = ("message", "inventory"), 0

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.possible_agents)
        self._entities = {entity.name: entity for entity in env.world.landmarks + env.world.agents}
        self.bodies = tuple(dict.fromkeys([*self.agents, *self._entities]))
        modules = [getattr(f, "__module__", "") for f in (env.observe, env.scenario.observation)]
        self.is_pure = all(str(module).startswith("mpe2.") for module in modules)

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        """An entity that is not `alive` is parked far outside the arena, and counts as absent."""
        entities = map(self._entities.__getitem__, names)
        rows = [e.state.p_pos if getattr(e, "alive", True) else _ABSENT for e in entities]
        return np.array([rows], float)

    def get_velocities(self, names: Sequence[str]) -> np.ndarray:
        return np.array([[self._entities[name].state.p_vel for name in names]]) * self.env.world.dt

    def get_channel(self, channel: str, agent: str) -> np.ndarray:
        """The inventory is the type of a held treasure, or -1."""
        entity = self._entities[agent]
        if channel == "message":
            return np.full((1, self.env.world.dim_c), np.nan if entity.silent else entity.state.c)
        holding = getattr(entity, "holding", np.nan)
        return np.array([[-1 if holding is None else holding]], float)

    def set_channel(self, channel: str, agent: str, values: np.ndarray) -> Callable[[], None]:
        entity = self._entities[agent]
        if channel == "message":
            return replace_attribute(entity.state, "c", values[0])
        return replace_attribute(entity, "holding", None if values[0, 0] < 0 else int(values[0, 0]))

    def move_agent(self, agent: str, target: np.ndarray) -> Callable[[], None]:
        state = self._entities[agent].state
        saved = state.p_pos, state.p_vel
        if target[0, 0, 0] == target[0, 0, 0]:  # not NaN
            state.p_pos, state.p_vel = target[0, 0], target[0, 1] / self.env.world.dt

        def restore_position() -> None:
            state.p_pos, state.p_vel = saved

        return restore_position

    def observe(self, agent: str) -> Any:
        return self.env.observe(agent)  # MPE2 allocates a new array on each call.

    def skip_observations(self, agents: Sequence[str]) -> AbstractContextManager[None]:
        """Skip `observe`, which PettingZoo's parallel API calls twice per agent and step."""
        return skip_calls(self.env, "observe", agents)

    @staticmethod
    def to_action(force: np.ndarray, space: Space) -> Any:
        """Convert a `force` (x, y) in [-1, 1] to a discrete or continuous MPE action in `space`."""
        x, y = force
        moves = np.maximum([0.25, -x, x, -y, y], 0)  # stay, left, right, down, up
        if isinstance(space, Box) and space.shape == (5,):
            return np.clip(moves, space.low, space.high).astype(space.dtype)
        if isinstance(space, Discrete) and space.n == 5:
            return int(moves.argmax())
        raise TypeError(
            f"The action space {space} is not MPE's five moves. Pass to_action=lambda force, space: "
            "..., where force is (x, y) in [-1, 1]."
        )
