"""The simulator for VMAS's `road_traffic`, whose observations read values that `reward` caches."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from vmas.simulator.utils import TorchUtils

from collab_wrappers.simulators.vmas import SCENARIO_DIRECTORY, VmasSimulator


class RoadTrafficSimulator(VmasSimulator):
    """Its map spans 0 to `x_semidim` and 0 to `y_semidim`, which are therefore full widths."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.arena = np.array([[env.world.x_semidim, env.world.y_semidim]] * 2, float) / 2

    @classmethod
    def supports(cls, env: Any) -> bool:
        """Test for the scenario or a subclass. `isinstance` fails: `make_env` reloads the module."""
        methods = (vars(base).get("make_world") for base in type(env.scenario).__mro__)
        paths = (Path(inspect.getfile(method)) for method in methods if inspect.isfunction(method))
        return SCENARIO_DIRECTORY / "road_traffic.py" in paths

    def move_agent(self, agent: str, target: np.ndarray) -> Callable[[], None]:
        return self._update_caches(agent, functools.partial(super().move_agent, agent, target))

    def set_channel(self, channel: str, agent: str, values: np.ndarray) -> Callable[[], None]:
        change = functools.partial(super().set_channel, channel, agent, values)
        return self._update_caches(agent, change) if channel == "orientation" else change()

    def _update_caches(self, agent: str, change: Callable[[], Any]) -> Callable[[], None]:
        """Apply `change` to the pose of `agent`, to its cached vertices, and to the distances."""
        from vmas.scenarios.road_traffic import get_distances_between_agents

        scenario, state = self.env.scenario, self._entities[agent].state
        position, rotation = state.pos, state.rot
        vertices, distances = scenario.vertices, scenario.distances.agents
        restore_pose = change()
        scenario.vertices = vertices.clone()
        own_vertices = scenario.vertices[:, self.agents.index(agent)]
        offsets = own_vertices - position[:, None]
        angles = (state.rot - rotation).expand(offsets.shape[:2])
        own_vertices += TorchUtils.rotate_vector(offsets, angles) - offsets
        own_vertices += (state.pos - position)[:, None]
        scenario.distances.agents = get_distances_between_agents(scenario, is_set_diagonal=True)

        def restore_caches() -> None:
            restore_pose()
            scenario.vertices, scenario.distances.agents = vertices, distances

        return restore_caches
