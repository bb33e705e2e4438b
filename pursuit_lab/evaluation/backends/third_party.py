"""The base of backends for third-party environments, which adds declared channels and masks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from _pursuit.checks import check_choice, check_integer
from _pursuit.pendulum import Pendulums
from _pursuit.protocols import Cast
from _pursuit.streams import derive_seed
from collab_wrappers.simulators.bounds import ProbeBounds
from collab_wrappers.wrappers.source import override_cast
from pursuit_lab.evaluation.backends.declared import DeclaredEntries, resolve_channels
from pursuit_lab.evaluation.backends.protocol import (
    POSITION,
    Channel,
    ChannelValues,
    EnvSpec,
    Override,
    TimeStep,
)
from pursuit_lab.evaluation.layout import AgentSpec
from pursuit_lab.evaluation.policies.protocol import BatchPolicy
from pursuit_lab.evaluation.policies.random import RandomPolicy
from pursuit_lab.evaluation.policies.third_party import ThirdPartyPolicy

type ByAgent = dict[str, Any]  # for each agent, one entry per world


class ThirdPartyBackend:
    """A subclass sets the attributes below, and implements `reset_worlds` and `step_worlds`.

    With access to the simulator's state it also implements the next five methods. Without, the
    only channels are those that the user declares.

    Attributes:
        agents: Those that act.
        bodies: The agents, and other entities that have a position.
        observations: The latest, flattened. An agent that has left keeps its last.
        masks: The latest action masks, of the agents that have any.
        running: Which worlds have an episode under way.
        arena, idle_action, is_complete, is_egocentric: As for a `Simulator`.
    """

    name: str
    num_envs: int
    agents: tuple[str, ...]
    bodies: tuple[str, ...] = ()
    agent_specs: dict[str, AgentSpec]
    observations: ByAgent
    masks: ByAgent
    running: np.ndarray
    arena: np.ndarray | None = None
    idle_action: int | None = None
    is_complete, is_egocentric, has_memory = False, True, False
    is_own_game = False  # If so, its score must equal the one that it has without `env=`.

    def reset_worlds(self, seed: int) -> None:
        """Start an episode in every world."""
        raise NotImplementedError

    def step_worlds(self, actions: ByAgent) -> ByAgent:
        """Advance the running worlds, and return the rewards."""
        raise NotImplementedError

    def find_state_channels(self) -> list[str]:
        """Return the names of the parts of the team's state that teammates observe, after a reset."""
        return []

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        """Return shape (num_envs, n_names, n_axes)."""
        return np.empty((self.num_envs, len(names), 0))

    def get_velocities(self, names: Sequence[str]) -> np.ndarray | None:
        """Return the displacements per simulator step, if they are part of the state."""
        return None

    def get_channel(self, name: str) -> np.ndarray:
        """Return the team's values of a state channel but the position: (num_envs, n_team, width)."""
        raise NotImplementedError

    def observe_worlds(self, overrides: Mapping[str, ChannelValues], history: Hashable) -> ByAgent:
        """Return the flattened observations of each viewer in `overrides`, under its state channels."""
        raise NotImplementedError

    def assign_roles(
        self, team: Sequence[str] | None, prey: Sequence[str] | None, max_cycles: int | None
    ) -> None:
        """Complete the backend, from `evaluate`'s `team_agents`, `prey_agents` and `max_cycles`."""
        if isinstance(team, str) or isinstance(prey, str):
            raise TypeError(f"team and prey must be lists of names, got {team!r} and {prey!r}.")
        team = [a for a in self.agents if a not in (prey or ())] if team is None else team
        self.opponents = [agent for agent in self.agents if agent not in team]
        prey = self.opponents if prey is None else prey
        for name in team:
            check_choice("agent", name, self.agents)
        for name in prey if self.bodies else ():
            check_choice("agent or landmark", name, self.bodies)
        cast = override_cast(Cast(tuple(dict.fromkeys([*self.agents, *prey])), ()), team, prey)
        check_integer("the number of team_agents", len(cast.team), 2)
        self.spec = EnvSpec(self.name, replace(cast, isolated=True), max_cycles)
        self._bodies = tuple(dict.fromkeys(cast.agents + self.bodies))
        self.reset_worlds(0)
        self.has_positions = bool(self.get_positions(cast.team).size)
        self.channels = tuple(map(Channel, self.find_state_channels()))
        self.declared_entries: DeclaredEntries = {}
        self._distances = np.zeros(2)  # that the team moved, and that its velocities predicted

    def declare_channels(self, channels: Any) -> None:
        """Add `evaluate`'s `channels`. Each replaces any state channel of its name."""
        layouts = {agent: self.agent_specs[agent].layout for agent in self.spec.cast.team}
        self.declared_entries = entries = resolve_channels(channels, layouts)
        kept = [channel for channel in self.channels if channel.name not in entries]
        self.is_complete &= len(kept) == len(self.channels)
        self.channels = (*kept, *(Channel(name, is_declared=True) for name in entries))

    def adapt_policy(self, player: Any, is_team: bool, seed: int) -> BatchPolicy:
        specs = {
            a: self.agent_specs[a] for a in (self.spec.cast.team if is_team else self.opponents)
        }
        if not specs or (isinstance(player, str) and player == "random"):
            return RandomPolicy(specs, is_team)
        return ThirdPartyPolicy(player, specs, self.agents, self.num_envs, is_team)

    def reset(self, seed: int, episodes: range) -> TimeStep:
        self.reset_worlds(derive_seed(seed, episodes.start))
        return self._build_timestep(np.zeros(self.num_envs), None)

    def step(self, actions: np.ndarray, opponent_actions: np.ndarray) -> TimeStep:
        team, space_actions = self.spec.cast.team, {}
        for agents, values in ((team, actions), (self.opponents, opponent_actions)):
            for index, agent in enumerate(agents):
                space = self.agent_specs[agent].action_space
                entries = values[:, index, : np.prod(space.shape, dtype=int)]
                space_actions[agent] = entries.reshape(-1, *space.shape).astype(space.dtype)
        rewards = self.step_worlds(space_actions)
        team_rewards = np.mean([rewards[agent] for agent in team], axis=0)
        if not np.isfinite(team_rewards).all():
            raise ValueError("The environment returned a reward that is NaN or infinite.")
        return self._build_timestep(team_rewards, self._timestep.states)

    def _build_timestep(self, rewards: np.ndarray, last_states: np.ndarray | None) -> TimeStep:
        team, team_indices = self.spec.cast.team, self.spec.team_indices
        positions, velocities = self.get_positions(self._bodies), self.get_velocities(self._bodies)
        last_positions = positions if last_states is None else last_states[:, :, 0]
        displacements = np.nan_to_num(positions - last_positions)
        if velocities is not None and last_states is not None:
            vectors = np.array([displacements, last_states[:, :, 1]])[:, self.running]
            self._distances += np.abs(vectors[:, :, team_indices]).sum(axis=(1, 2, 3))
        states = np.stack([positions, displacements if velocities is None else velocities], axis=2)
        for agent, masks in self.masks.items():
            if (self.running & ~masks.any(axis=1)).any():
                raise ValueError(f"The action mask of {agent} allows no action.")
        rows, opponent_rows = (self._stack_rows(agents) for agents in (team, self.opponents))
        values = {POSITION: states[:, team_indices]}
        for channel in self.channels:
            if channel.is_declared:
                values[channel] = self._get_declared_values(channel.name, rows)
            elif channel != POSITION:
                values[channel] = self.get_channel(channel.name)
        self._timestep = TimeStep(rows, opponent_rows, states, values, rewards, self.running.copy())
        return self._timestep

    def _stack_rows(self, agents: Sequence[str]) -> np.ndarray:
        """Return the rows that `AgentSpec` describes, shape (num_envs, n_agents, width)."""
        specs = [self.agent_specs[agent] for agent in agents]
        width = max((spec.layout.size + spec.mask_size for spec in specs), default=0)
        dtype = np.result_type(np.float32, *(spec.layout.dtype for spec in specs))
        rows = np.zeros((self.num_envs, len(agents), width), dtype)
        for index, (agent, (_, layout, mask_size)) in enumerate(zip(agents, specs)):
            rows[:, index, : layout.size] = self.observations[agent]
            rows[:, index, layout.size : layout.size + mask_size] = self.masks.get(agent, 0)
        return rows

    def _get_declared_values(self, name: str, rows: np.ndarray) -> np.ndarray:
        entries = self.declared_entries[name]
        values = np.zeros((*rows.shape[:2], max(map(len, entries.values()))), rows.dtype)
        for index, agent in enumerate(self.spec.cast.team):
            if agent in entries:
                values[:, index, : len(entries[agent])] = rows[:, index, entries[agent]]
        return values

    def observe(self, overrides: Sequence[Override], history: Hashable = None) -> np.ndarray:
        team, rows = self.spec.cast.team, self._timestep.observations.copy()
        state_overrides = {  # Viewers that share an override are observed together.
            id(override): {c: values for c, values in override.items() if not c.is_declared}
            for override in filter(None, overrides)
        }
        viewers = {a: s for a, o in zip(team, overrides) if (s := state_overrides.get(id(o)))}
        observations = self.observe_worlds(viewers, history) if viewers else {}
        for index, (agent, override) in enumerate(zip(team, overrides)):
            if agent in observations:
                rows[:, index, : observations[agent].shape[1]] = observations[agent]
            for channel, values in (override or {}).items():
                if channel.is_declared and agent in self.declared_entries[channel.name]:
                    entries = self.declared_entries[channel.name][agent]
                    new = values[:, index, : len(entries)]
                    rows[:, index, entries] = np.where(np.isnan(new), rows[:, index, entries], new)
        return rows

    def compute_action_distances(self, actions: np.ndarray, others: np.ndarray) -> np.ndarray:
        differences = actions - others
        for index, agent in enumerate(self.spec.cast.team):
            space, entries = self.agent_specs[agent].action_space, differences[:, index]
            if hasattr(space, "low"):
                half_range = (space.high.astype(float) - space.low).ravel() / 2
                is_bounded = np.isfinite(half_range) & (half_range > 0)
                entries[:, : half_range.size] /= np.where(is_bounded, half_range, 1)
            else:
                entries[...] = entries != 0
        return np.linalg.norm(differences, axis=-1)

    @property
    def frame_count(self) -> int:
        """The simulator steps per step, estimated from the motion so far: above 1 with a frame skip."""
        moved, predicted = self._distances
        return max(round(moved / predicted), 1) if predicted else 1

    def create_pendulum_map(self, bounds: np.ndarray) -> Callable[[Pendulums], np.ndarray]:
        """The velocity is the one that leads to the next position, as in MPE."""
        probe_bounds = ProbeBounds(self.arena)
        probe_bounds.update(bounds)
        frame_count = self.frame_count

        def map_pendulums(pendulums: Pendulums) -> np.ndarray:
            (advanced := Pendulums(pendulums.phases.copy(), pendulums.poses.copy())).advance()
            tips, next_tips = (probe_bounds.map_poses(p.poses)[:, 0] for p in (pendulums, advanced))
            return np.stack([tips, (next_tips - tips) / frame_count], axis=1)

        return map_pendulums
