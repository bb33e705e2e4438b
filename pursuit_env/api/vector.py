"""The array interface: a batch of worlds, with the actions of all agents in one array."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from _pursuit.checks import check_choice
from _pursuit.protocols import Info, add_info_masks
from pursuit_env.api.base import METADATA, BaseEnv, ScorerFactory
from pursuit_env.game.actions import make_action_space
from pursuit_env.game.config import Config
from pursuit_env.game.observations import make_observation_space
from pursuit_env.game.simulation import Seed

if TYPE_CHECKING:
    from collab_wrappers.scoring.results import Result

type Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]
type Autoreset = AutoresetMode | str


class PursuitVectorEnv(BaseEnv, VectorEnv):
    """Returns observations (n_envs, n_agents, n_obs), rewards (n_envs, n_agents), flags (n_envs,).

    `autoreset_mode` sets when a world whose episode has ended is reset: in the same step, which
    adds `final_obs` and `final_info` to the info; instead of its next step; or only by `reset`.
    """

    def __init__(
        self, config: Config, n_envs: int, create_scorer: ScorerFactory, autoreset_mode: Autoreset
    ) -> None:
        super().__init__(config, n_envs, create_scorer)
        if not isinstance(autoreset_mode, AutoresetMode):
            check_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self._arguments: tuple[Any, ...] = config, n_envs, create_scorer, autoreset_mode
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self._resets_next_step = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self._before_reset: tuple[Any, ...] = (None,) * 3  # catches, captures, rewards after it
        self.num_envs, self.possible_agents = n_envs, list(config.agents)
        spaces = make_observation_space(config), make_action_space(config)
        self._set_spaces(*(batch_space(space, len(config.agents)) for space in spaces))

    def _set_spaces(self, observation_space: Any, action_space: Any) -> None:
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.action_space = batch_space(action_space, self.num_envs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    @property
    def pendulum_agent(self) -> np.ndarray:
        """Per world, the index of the predator that the pendulum replaces, or -1."""
        return self.simulation.slots.copy()

    @property
    def collaboration_results(self) -> list[Result]:
        """The full results of the latest episodes: one per world, or per block of short episodes."""
        return self.scorer.results if self.scorer else []

    def positions(self) -> np.ndarray:
        """Return the agents' positions, shape (n_envs, n_agents, 2)."""
        return self.simulation.positions.copy()

    def catches(self) -> np.ndarray:
        """Return the mask of the latest step's catches, shape (n_envs, n_predators, n_prey)."""
        return self._get_catches_and_captures()[0].copy()

    @property
    def captures(self) -> np.ndarray:
        """Per world, the episode's capture count at the latest step. A prey counts once per step."""
        return self._get_catches_and_captures()[1].copy()

    def _get_catches_and_captures(self) -> tuple[Any, ...]:
        """Use the values from before a same-step reset, until a new `rewards` array is allocated."""
        if self._before_reset[2] is self.simulation.rewards:
            return self._before_reset
        return self.simulation.catches, self.simulation.captures

    def reset(self, *, seed: Seed = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """Start episodes in all worlds, or in those of `options["reset_mask"]`."""
        observations = self.simulation.reset(seed, options)
        if seed is not None:
            self._np_random, self._np_random_seed = np_random(int(np.ravel(seed)[0]))
        return observations, self._get_info()

    def step(self, actions: Any) -> Step:
        """Take one step in all worlds. Invalid `actions` raise, and leave the state unchanged."""
        simulation, count = self.simulation, self.num_envs
        if actions is None:
            raise ValueError("The actions must be an array, got None.")
        observations, rewards = simulation.step(actions, self._resets_next_step)
        if self.render_mode == "human":
            self.render()
        if simulation.running:
            flags = np.zeros(count, bool), np.zeros(count, bool)
            return observations, rewards, *flags, self._get_info()
        ended, flags = simulation.state.ended.copy(), (simulation.terminated, simulation.truncated)
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            return observations.copy(), rewards, *flags, self._get_info(ended)
        final = {"final_obs": observations, "final_info": self._get_info(ended)}
        catches, captures = simulation.catches.copy(), simulation.captures.copy()
        observations = simulation.reset(options=None if ended.all() else {"reset_mask": ended})
        self._before_reset = catches, captures, simulation.rewards
        return observations, rewards, *flags, self._get_info() | add_info_masks(final, ended)

    def _get_info(self, ended: np.ndarray | None = None) -> Info:
        return self.scorer.get_vector_info(ended) if self.scorer else {}

    def _render_frames(self) -> tuple[np.ndarray, ...]:
        return tuple(map(self.renderer.render_frame, range(self.num_envs)))
