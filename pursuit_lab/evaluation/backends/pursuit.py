"""Our own game."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from _pursuit.pendulum import Pendulums
from pursuit_env.game.actions import as_actions
from pursuit_env.game.config import IDS, PLAIN_ID, SCORED_ID, Config
from pursuit_env.game.rules import RADIUS
from pursuit_env.game.simulation import Simulation
from pursuit_env.game.tasks import expand_task
from pursuit_env.policies.policy import Policy
from pursuit_env.policies.resolver import PolicySpec, as_policy, is_weights_path
from pursuit_lab import zoo
from pursuit_lab.evaluation.backends.protocol import POSITION, Channel, EnvSpec, Override, TimeStep
from pursuit_lab.evaluation.policies.pursuit import PursuitPolicy

SHORT_STEPS: int = IDS[PLAIN_ID]["max_cycles"]
_NO_LIMIT = 2**30  # The rollout loop ends episodes, so one simulation serves every length.


def build_config(*players: PolicySpec, **options: Any) -> Config:
    """Return the scored game, under the rules that `players` were made for unless `options` differ."""
    options = expand_task(options)
    for player in players:
        if isinstance(player, list | tuple | Mapping):
            members = player.values() if isinstance(player, Mapping) else player
            options = build_config(*members, **options).rules() | options
        elif isinstance(player, Policy):
            options = player.config.rules() | options
        elif is_weights_path(player):
            options = zoo.Weights.load(player).rules | options  # type: ignore[arg-type]
    return Config.of(SCORED_ID, **options)


class PursuitBackend:
    """The game `config`, without its pendulum until `enable_pendulum` is called.

    No episode ends early. Where a capture would end one, the prey respawns and rewards stop.

    Attributes:
        simulation: That of the current batch.
    """

    num_envs: int | None = None
    channels: tuple[Channel, ...] = (
        POSITION,
    )  # There is no other, so hiding it is a valid control.
    has_positions, has_memory, is_egocentric = True, False, True

    def __init__(self, config: Config, any_rules: bool = False) -> None:
        self.config, self._any_rules, self._game = config, any_rules, config.plain()
        self.spec = EnvSpec("pursuit-collab", config.cast, SHORT_STEPS, config.max_cycles, False)
        self.radii = config.kernel_params.body_params[:, RADIUS]
        self._is_fork = False
        self._simulations: dict[tuple[str, int, bool], Simulation] = {}  # Copies share this cache.

    def adapt_policy(self, player: PolicySpec, is_team: bool, seed: int) -> PursuitPolicy:
        side = "predator" if is_team else "prey"
        return PursuitPolicy(as_policy(player, self.config, side, seed, self._any_rules))

    def enable_pendulum(self, **options: Any) -> Self:
        env = copy.copy(self)
        env._game = replace(self.config, **options)
        env.spec = self.spec._replace(cast=env._game.cast)
        return env

    def get_pendulum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.simulation.slots, self.simulation.viewers, self.simulation.tips

    def fork(self, num_envs: int) -> Self:
        env = copy.copy(self)
        env._is_fork = True
        env.reset(0, range(num_envs))
        return env

    def set_states(self, states: np.ndarray) -> None:
        self.simulation.set_bodies(states.reshape(self.simulation.bodies.shape))

    def reset(self, seed: int, episodes: range) -> TimeStep:
        # Building a simulation costs more than a short episode, so each one is reused.
        if (key := (repr(self._game), len(episodes), self._is_fork)) not in self._simulations:
            game = replace(self._game.endless(), max_cycles=_NO_LIMIT)
            self._simulations[key] = Simulation(game, len(episodes))
        self.simulation = self._simulations[key]
        self.simulation.first_world = episodes.start
        self.simulation.reset(seed)
        self._captures = np.zeros(len(episodes))
        return self._build_timestep()

    def step(self, actions: np.ndarray, opponent_actions: np.ndarray) -> TimeStep:
        self.simulation.step(as_actions(self._game, np.concatenate([actions, opponent_actions], 1)))
        return self._build_timestep()

    def _build_timestep(self) -> TimeStep:
        game, simulation, team_size = self._game, self.simulation, self._game.n_predators
        rewards = simulation.rewards[:, :team_size]
        rewards = rewards[:, 0] if game.shared_reward else rewards.mean(axis=1)
        captures = simulation.captures.astype(float)
        if game.on_capture == "end":
            rewards = np.where(self._captures > 0, 0, rewards)
            captures = np.where(self._captures > 0, self._captures, captures)
        self._captures = captures
        observations = (
            simulation.observations[:, :team_size],
            simulation.observations[:, team_size:],
        )
        states = simulation.bodies.reshape(len(rewards), -1, 2, 2).copy()
        channels, running = {POSITION: states[:, :team_size]}, np.ones(len(rewards), bool)
        return TimeStep(*observations, states, channels, rewards, running, captures)

    def observe(self, overrides: Sequence[Override], history: Hashable = None) -> np.ndarray:
        if all(override is overrides[0] for override in overrides):
            return self._observe_view(overrides[0])
        return np.stack([self._observe_view(o)[:, j] for j, o in enumerate(overrides)], axis=1)

    def _observe_view(self, override: Override) -> np.ndarray:
        team = slice(self._game.n_predators)
        if override is None:
            return self.simulation.observations[:, team]
        bodies = self.simulation.bodies.copy()
        states = override[POSITION].reshape(len(bodies), -1, 4)
        np.copyto(bodies[:, team], states, where=~np.isnan(states))
        return self.simulation.observe(bodies)[:, team]

    def compute_action_distances(self, actions: np.ndarray, others: np.ndarray) -> np.ndarray:
        clipped = np.clip([actions, others], -1, 1)  # As in the game, the length is then capped.
        capped = clipped / np.maximum(np.linalg.norm(clipped, axis=-1, keepdims=True), 1)
        return np.linalg.norm(capped[0] - capped[1], axis=-1)

    def create_pendulum_map(self, bounds: np.ndarray) -> Callable[[Pendulums], np.ndarray]:
        return lambda pendulums: pendulums.poses[:4].T.reshape(-1, 2, 2) * self.config.arena_size
