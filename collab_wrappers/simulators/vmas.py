"""The simulator for VMAS. This module is imported only for a VMAS environment."""

import functools
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import vmas
from vmas.simulator.utils import TorchUtils

from _pursuit.arrays import as_array
from _pursuit.random_state import get_global_sources, preserve_sources
from collab_wrappers.simulators.simulator import Simulator, replace_attribute, skip_calls
from collab_wrappers.simulators.snapshot import StateSnapshot

SCENARIO_DIRECTORY = Path(vmas.__file__).parent / "scenarios"
_CHANNEL_ATTRIBUTES = {"message": "c", "orientation": "rot", "spin": "ang_vel", "force": "force"}


class VmasSimulator(Simulator):
    """All worlds of a `vmas.simulator.environment.Environment`."""

    is_batched = tracks_writes = True
    channels, idle_action = tuple(_CHANNEL_ATTRIBUTES), 0

    def __init__(self, env: Any) -> None:
        super().__init__(env, [agent.name for agent in env.agents])
        self.n_worlds, world, scenario = env.num_envs, env.world, env.scenario
        self._entities = {entity.name: entity for entity in world.entities}
        self.bodies = tuple(dict.fromkeys([*self.agents, *self._entities]))
        if world.x_semidim is not None and world.y_semidim is not None:
            self.arena = np.array([[0, 0], [world.x_semidim, world.y_semidim]], float)
        # Shipped scenarios have side effects in every observation or in none. A user's may vary.
        directories = Path(inspect.getfile(type(scenario).observation)).parents
        self._is_shipped = SCENARIO_DIRECTORY in directories and "observation" not in vars(scenario)
        if self._is_shipped:
            with self.preserve_state() as snapshot:
                self.observe_in_order(self.agents)
                self.is_pure = not snapshot.has_changed()

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        positions = torch.stack([self._entities[name].state.pos for name in names], dim=1)
        return as_array(positions).astype(float)

    def get_velocities(self, names: Sequence[str]) -> np.ndarray:
        velocities = torch.stack([self._entities[name].state.vel for name in names], dim=1)
        return as_array(velocities).astype(float) * self.env.world.dt

    def get_channel(self, channel: str, agent: str) -> np.ndarray:
        entity = self._entities[agent]
        if channel == "message" and (entity.silent or entity.state.c is None):
            return np.full((self.n_worlds, self.env.world.dim_c), np.nan)
        return as_array(getattr(entity.state, _CHANNEL_ATTRIBUTES[channel])).astype(float)

    def set_channel(self, channel: str, agent: str, values: np.ndarray) -> Callable[[], None]:
        state, name = self._entities[agent].state, _CHANNEL_ATTRIBUTES[channel]
        tensor = (real := getattr(state, name)).new_tensor(values)
        return replace_attribute(state, name, torch.where(tensor.isnan(), real, tensor))

    def move_agent(self, agent: str, target: np.ndarray) -> Callable[[], None]:
        """Assign the state, which sensors read too. `set_pos` would also move attached joints."""
        state = self._entities[agent].state
        saved = state.pos, state.vel
        position, displacement = state.pos.new_tensor(target).unbind(1)
        state.pos = torch.where(is_unchanged := position.isnan(), state.pos, position)
        state.vel = torch.where(is_unchanged, state.vel, displacement / self.env.world.dt)

        def restore_position() -> None:
            state.pos, state.vel = saved

        return restore_position

    def observe(self, agent: str) -> Any:
        return TorchUtils.recursive_clone(self.env.scenario.observation(self._entities[agent]))

    def skip_observations(self, agents: Sequence[str]) -> AbstractContextManager[None]:
        """Skip `observation`, which takes most of a step's time if agents have a lidar."""
        entities = [self._entities[name] for name in agents]
        return skip_calls(self.env.scenario, "observation", entities)

    def get_action_width(self) -> int:
        return max(map(self.env.get_agent_action_size, self.env.agents))

    def get_cache_updates(self) -> list[Callable[[], Any]]:
        """Return the step hooks and rewards. In shipped scenarios, `move_agent` updates the caches."""
        scenario = self.env.scenario
        rewards = [functools.partial(scenario.reward, agent) for agent in self.env.agents]
        return [] if self._is_shipped else [scenario.pre_step, scenario.post_step, *rewards]

    @contextmanager
    def preserve_state(self) -> Iterator[StateSnapshot]:
        """Also set the global generators to VMAS's shared random state within the block."""
        shared_state = list(self.env.vmas_random_state)
        with preserve_sources(get_global_sources()):
            try:
                torch.set_rng_state(shared_state[0])
                np.random.set_state(shared_state[1])  # noqa: NPY002
                random.setstate(shared_state[2])
                with super().preserve_state() as snapshot:
                    yield snapshot
            finally:
                self.env.vmas_random_state[:] = shared_state
