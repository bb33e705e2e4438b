"""The batched simulation behind every interface."""

import difflib
import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from _pursuit.checks import check_integer
from _pursuit.kernels import compile_for_types
from _pursuit.pendulum import TIP
from _pursuit.protocols import NO_AGENT, StepListener
from _pursuit.streams import STRIDE, create_root_key, spawn_keys
from _pursuit.threads import map_parallel
from pursuit_env.game import initial_state, motion, substeps
from pursuit_env.game.actions import format_invalid_action, reshape_actions
from pursuit_env.game.config import Config
from pursuit_env.game.observations import Layout, fill_observations, mask_observations
from pursuit_env.game.physics import Space
from pursuit_env.game.state import State

MAX_BODIES = 2**20
_BODIES_PER_SPACE = 2_048  # fixed, so that trajectories do not depend on the core count
_BODIES, _SLOT, _PENDULUM, _DECOY, _VIEWER = range(5)  # an episode's random streams
_RESET_OPTIONS = ("positions", "velocities", "pendulum_seed", "reset_mask")

type Seed = int | Sequence[int] | None


class Snapshot(NamedTuple):
    """The complete state of an environment, for `restore`. Its fields are private."""

    arguments: tuple[Config, int]  # of `Simulation`
    arrays: list[np.ndarray]
    spaces: list[Any]
    listeners: list[tuple[type, Any]]
    interface: Any = None


class Simulation:
    """A `TrajectorySource` of `n_worlds` worlds that step together and reset independently.

    Attributes:
        first_world: The index of world 0 among a seed's worlds, for running them in batches.
        observations: Shape (n_worlds, n_agents, n_obs); a new array at every step.
        rewards: Shape (n_worlds, n_agents); a new array at every step, and 0 after a reset.
        started: Whether `reset` has been called.
        running: Whether every world has an episode in progress.
        substep_count: The number of pymunk steps per step; 1 in the named tasks.
    """

    def __init__(self, config: Config, n_worlds: int) -> None:
        n_bodies, n_agents = len(config.bodies), len(config.agents)
        check_integer("n_envs", n_worlds, 1, MAX_BODIES // n_bodies)
        self.config, self.n_worlds, self.max_cycles = config, n_worlds, config.max_cycles
        self.cast, self.probed = config.cast, bool(config.pendulum_slots.size)
        self.listeners: list[StepListener] = []
        self.state = State.from_config(config, n_worlds)
        self._params, self._batch = params, batch = config.kernel_params, self.state.batch
        self.bodies, self.actions, self.steps = batch.bodies, batch.actions, batch.steps
        self.slots, self.viewers = batch.slots, batch.viewers
        self.catches, self.captures = batch.catches, batch.captures
        self.positions, self.tips = self.bodies[:, :n_agents, :2], batch.poses[TIP, :n_worlds].T
        shape = n_worlds, n_agents, Layout.of(config).size
        self.observations: np.ndarray = np.zeros(shape, np.float32)
        self.rewards: np.ndarray = np.zeros(shape[:2], np.float32)
        self.first_world, self.started, self.running = 0, False, False
        self.substep_count = substeps.count_substeps(config)
        self._is_swept = self.substep_count > 1
        self._substep_params = params._replace(time_step=config.time_step / self.substep_count)
        space_count = min(math.ceil(n_worlds * n_bodies / _BODIES_PER_SPACE), n_worlds)
        edges = [n_worlds * index // space_count for index in range(space_count + 1)]
        self._spaces = [Space(self._substep_params, *bounds) for bounds in pairwise(edges)]
        self._all_worlds = np.ones(n_worlds, bool)
        self._compile_kernels()

    def _compile_kernels(self) -> None:
        """Compile only the kernels that `config` requires."""
        config, observations = self.config, self.observations
        args = self._params, self._batch, self._spaces[0].tiles
        self._apply_actions = compile_for_types(motion.apply_actions, *args)
        self._finish_step = compile_for_types(motion.finish_step, *args, self.rewards, False)
        self._fill = compile_for_types(fill_observations, 0, self._batch, observations, 0, 0)
        if self._is_swept:
            ends = np.empty((0, 2))
            self._update_velocities = compile_for_types(substeps.update_velocities, *args, 0)
            self._detect_catches = compile_for_types(substeps.detect_catches, *args, 0, ends)
        self._sight = float(config.sight_radius or math.inf), bool(config.see_teammates)
        self._mask = self._respawn = None
        if self._sight != (math.inf, True):
            self._mask = compile_for_types(mask_observations, args[0], *self._sight, observations)
        if config.on_capture == "respawn":
            self._respawn = compile_for_types(initial_state.respawn_prey, *args, self.state.keys)
            self._sync_respawned = compile_for_types(initial_state.sync_respawned, *args)

    def reset(self, seed: Seed = None, options: Mapping[str, Any] | None = None) -> np.ndarray:
        """Start new episodes and return `observations`. Invalid options leave the state unchanged.

        Args:
            seed: One seed for the batch, one per world, or None to continue the random streams.
            options: `positions` and `velocities` set the initial state. `pendulum_seed` changes
                only the pendulum's trajectory. `reset_mask` selects the worlds to reset.
        """
        check_integer("max_cycles", self.max_cycles, 1)
        options, state = options or {}, self.state
        mask = self._parse_reset_mask(options) if options else self._all_worlds
        index = slice(None) if mask is self._all_worlds else mask
        # The keys are created at the first reset, so that copies of a new environment differ.
        streams = (state.keys if seed is None and self.started else self._create_keys(seed))[index]
        keys = spawn_keys(spawn_keys(streams, 0, 1)[0], 0, 5)
        if options.get("pendulum_seed") is not None:
            keys[_PENDULUM] = self._create_keys(options["pendulum_seed"])[index]
        if options.keys() & {"positions", "velocities"}:
            bodies = initial_state.parse_initial_state(self.config, self.n_worlds, options)[index]
        else:
            bodies = np.full((len(streams), *self.bodies.shape[1:]), np.nan)
        if not initial_state.sample_bodies(self._params, keys[_BODIES], bodies):
            raise ValueError("Found no initial positions without overlaps. Increase arena_size.")

        state.keys[index], self.bodies[index] = streams + STRIDE, bodies
        self.steps[index] = self.captures[index] = 0
        state.ended[index] = self.catches[index] = False
        if self.probed:
            self._sample_pendulums(mask, keys)
        self.observations, self.rewards = np.empty_like(self.observations), self.rewards.copy()
        self.rewards[index] = 0
        map_parallel(lambda space: self._reset_space(space, mask), self._spaces)
        self.started, self.running = True, mask is self._all_worlds or not state.ended.any()
        for listener in self.listeners:
            listener.on_reset(mask)
        return self.observations

    def _parse_reset_mask(self, options: Mapping[str, Any]) -> np.ndarray:
        # Trainers pass options of their own, so only probable typos cause a warning.
        for name in options.keys() - set(_RESET_OPTIONS):
            matches = [option for option in _RESET_OPTIONS if option in str(name)]
            for match in matches or difflib.get_close_matches(str(name), _RESET_OPTIONS, 1, 0.8):
                warnings.warn(f"reset() ignores {name!r}. Did you mean {match!r}?", stacklevel=4)
        mask = np.array(options.get("reset_mask", self._all_worlds))
        if mask.dtype != bool or mask.shape != (self.n_worlds,):
            raise ValueError(f"reset_mask must be {self.n_worlds} booleans, got {mask!r}.")
        if not (self.started or mask.all()):
            raise ValueError("The first reset() must include every world. Omit reset_mask.")
        return self._all_worlds if mask.all() else mask

    def _create_keys(self, seed: Any) -> np.ndarray:
        if not isinstance(seed, list | tuple | np.ndarray):
            return spawn_keys(create_root_key(seed), self.first_world, self.n_worlds).ravel()
        if len(seed) != self.n_worlds:
            raise ValueError(f"Expected one seed or {self.n_worlds} seeds, got {len(seed)}.")
        return spawn_keys(np.concatenate(list(map(create_root_key, seed))), 0, 1)[0]

    def _sample_pendulums(self, mask: np.ndarray, keys: np.ndarray) -> None:
        choices, viewer = self.config.pendulum_slots, self.config.pendulum_viewer
        self.slots[mask] = slots = choices[(keys[_SLOT] % np.uint64(choices.size)).astype(int)]
        if isinstance(viewer, str):
            self.viewers[mask] = self.config.agents.index(viewer)
        elif viewer:
            teammates = (keys[_VIEWER] % np.uint64(self.config.n_predators - 1)).astype(int)
            self.viewers[mask] = teammates + (teammates >= slots)
        self.state.pendulums.resample(np.tile(mask, 2), keys[_PENDULUM : _DECOY + 1].ravel())

    def _reset_space(self, space: Space, mask: np.ndarray) -> None:
        initial_state.copy_to_tiles(self._batch, space.tiles, space.inactive_bodies, mask)
        space.reset(None if mask is self._all_worlds else mask[space.world_slice])
        self._update_observations(space)

    def require_running(self) -> None:
        """Raise `RuntimeError` unless every world has an episode in progress."""
        if not self.running:
            phase = "after the episode ended" if self.started else "before reset()"
            raise RuntimeError(f"step() was called {phase}. Call reset() to start an episode.")

    def check_actions(self, actions: np.ndarray) -> None:
        """Raise `ValueError` if `actions`, shaped like `self.actions`, has an invalid value."""
        if not motion.has_valid_actions(actions):
            raise ValueError(format_invalid_action(self.config, actions))

    def step(self, actions: Any = None, autoreset: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Step and return `observations` and `rewards`. Invalid actions leave the state unchanged.

        Args:
            actions: Shape (n_worlds, n_agents, 2), or (n_worlds, n_agents) if discrete. None uses
                the contents of `self.actions`.
            autoreset: Whether worlds whose episode has ended are reset instead of stepped.
        """
        if not (self.running or (autoreset and self.started)):
            self.require_running()
        if actions is not None:
            self.actions[...] = reshape_actions(self.config, actions, self.actions.shape[:2])
        self.check_actions(self.actions)
        state = self.state
        if not self.running and state.ended.all():
            return self.reset(), self.rewards
        if self.probed:
            state.pendulums.advance()
        self.observations = np.empty_like(self.observations)
        self.rewards = np.empty_like(self.rewards)
        if len(self._spaces) == 1:
            max_steps = self._step_space(self._spaces[0])
        else:
            max_steps = max(map_parallel(self._step_space, self._spaces))
        for listener in self.listeners:
            listener.on_step()
        if not self.running:
            self.reset(options={"reset_mask": state.ended})
        if max_steps >= self.max_cycles:
            np.logical_or(self.terminated, self.truncated, out=state.ended)
            self.running = not state.ended.any()
            for listener in self.listeners if not self.running else ():
                listener.on_episode_end(state.ended)
        return self.observations, self.rewards

    @property
    def terminated(self) -> np.ndarray:
        """Per world, whether a capture has ended the episode."""
        return (self.captures > 0) & self._params.capture_terminates

    @property
    def truncated(self) -> np.ndarray:
        """Per world, whether the episode has reached `max_cycles`."""
        return self.steps >= self.max_cycles

    def _step_space(self, space: Space) -> int:
        params, batch, tiles = self._params, self._batch, space.tiles
        if self._respawn and self._sync_respawned(params, batch, tiles):
            space.sync_bodies()
        self._apply_actions(params, batch, tiles)
        if self._is_swept:
            self._run_substeps(space)
        else:
            self._step_physics(space)
        max_steps = self._finish_step(params, batch, tiles, self.rewards, self._is_swept)
        if self._respawn:
            self._respawn(params, batch, tiles, self.state.keys)
        self._update_observations(space)
        return max_steps

    def _step_physics(self, space: Space) -> None:
        if self.config.n_obstacles:
            motion.limit_penetration(self._substep_params, self._batch, space.tiles)
        space.step()

    def _run_substeps(self, space: Space) -> None:
        """Advance `space` by one step, and record the catches of every substep in `catches`."""
        args = self._substep_params, self._batch, space.tiles
        end_positions = np.empty((self._params.n_agents, 2))
        self.catches[space.world_slice] = False
        for remaining_count in range(self.substep_count, 0, -1):
            if remaining_count < self.substep_count:
                self._update_velocities(*args, remaining_count)
            self._step_physics(space)
            self._detect_catches(*args, remaining_count, end_positions)

    def _update_observations(self, space: Space) -> None:
        start, stop = space.world_slice.start, space.world_slice.stop
        self._fill(self._params.n_predators, self._batch, self.observations, start, stop)
        if self._mask:
            self._mask(self._params, *self._sight, self.observations[start:stop])

    def observe(self, bodies: np.ndarray) -> np.ndarray:
        """Return observations (n, n_agents, n_obs) of `bodies` (n, n_bodies, 4), with no probe."""
        slots = np.full(len(bodies), NO_AGENT)
        batch = self._batch._replace(bodies=np.ascontiguousarray(bodies), slots=slots)
        observations = np.empty((len(bodies), *self.observations.shape[1:]), np.float32)
        fill_observations(self._params.n_predators, batch, observations, 0, len(bodies))
        if self._mask:
            self._mask(self._params, *self._sight, observations)
        return observations

    def observe_decoy(self) -> np.ndarray:
        """Return the observations with the decoy, instead of the probe, in every agent's row."""
        bodies = self.bodies.copy()
        bodies[np.arange(self.n_worlds), self.slots] = self._batch.poses[:4, self.n_worlds :].T
        return self.observe(bodies)

    def set_bodies(self, bodies: np.ndarray) -> None:
        """Start the next step from `bodies` (n_worlds, n_bodies, 4). `observations` is unchanged."""
        self.bodies[...], self.catches[...], mask = bodies, False, self._all_worlds
        for space in self._spaces:
            initial_state.copy_to_tiles(self._batch, space.tiles, space.inactive_bodies, mask)
            space.sync_bodies()

    def snapshot(self) -> Snapshot:
        """Return a copy of the current state, including that of the listeners."""
        if not self.started:
            raise RuntimeError("snapshot() was called before reset().")
        arrays = [array.copy() for array in (*self.state.get_arrays(), self.rewards)]
        spaces = [space.snapshot() for space in self._spaces]
        listeners = [(type(listener), listener.snapshot()) for listener in self.listeners]
        return Snapshot((self.config, self.n_worlds), arrays, spaces, listeners)

    def restore(self, saved: Snapshot) -> None:
        """Load `saved`, a snapshot of a simulation with the same arguments and listener types."""
        if not isinstance(saved, Snapshot):
            raise TypeError(f"restore() takes a result of snapshot(), got {type(saved).__name__}.")
        listeners_match = [cls for cls, _ in saved.listeners] == list(map(type, self.listeners))
        if saved.arguments != (self.config, self.n_worlds) or not listeners_match:
            raise ValueError("The snapshot is of an environment with other options or wrappers.")
        self.observations, self.rewards = map(np.empty_like, (self.observations, self.rewards))
        for array, values in zip((*self.state.get_arrays(), self.rewards), saved.arrays):
            array[...] = values
        for space, space_state in zip(self._spaces, saved.spaces):
            space.restore(space_state, self.steps[space.world_slice] == 0)
            self._update_observations(space)
        self.started, self.running = True, not self.state.ended.any()
        for listener, (_, listener_state) in zip(self.listeners, saved.listeners):
            listener.restore(listener_state)
