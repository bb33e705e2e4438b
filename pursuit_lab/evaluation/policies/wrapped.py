"""A team behind a user's PettingZoo wrapper, as a `Policy`.

A wrapper calls its environment's `step` and blocks on the result, while our worlds step all at
once. So each world's wrapper runs in a greenlet, which is suspended inside `step`.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet
from pettingzoo import ParallelEnv

from pursuit_env.game.actions import as_actions, make_action_space
from pursuit_env.game.config import Config
from pursuit_env.game.observations import make_observation_space
from pursuit_env.game.rules import DISCRETE_MOVES
from pursuit_env.policies.policy import Policy

type EnvWrapper = Callable[[ParallelEnv], ParallelEnv]
_ACT, _STEP = "needs actions", "needs the next observations"


class _RelayEnv(ParallelEnv):
    """The environment that a wrapper is given: the predators alone, with no end and no reward."""

    def __init__(self, config: Config, spaces: tuple[Any, Any]) -> None:
        self.config, self._spaces, self.render_mode = config, spaces, None
        self.metadata = {"name": "pursuit", "render_modes": [], "is_parallelizable": True}
        self.possible_agents, self.agents = list(config.predators), list(config.predators)
        self.observations = np.zeros((config.n_predators, *spaces[0].shape), np.float32)

    def observation_space(self, agent: str) -> Any:
        return self._spaces[0]

    def action_space(self, agent: str) -> Any:
        return self._spaces[1]

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.np_random = np.random.default_rng(seed)
        return self._get_outputs()

    def _get_outputs(self) -> Any:
        infos: dict[str, Any] = {agent: {} for agent in self.agents}
        return dict(zip(self.agents, self.observations.copy())), infos

    def step(self, actions: Mapping[str, Any]) -> Any:
        action_list = [actions[agent] for agent in self.agents]
        self.observations = getcurrent().parent.switch(_STEP, action_list)
        observations, infos = self._get_outputs()
        flags = [dict.fromkeys(self.agents, value) for value in (0.0, False, False)]
        return observations, *flags, infos


class WrappedTeam(Policy):
    """`policy`, with its observations and actions passed through `wrapper`.

    Attributes:
        preserves_spaces: Whether the wrapper leaves the spaces as they are.
    """

    resizes = True

    def __init__(self, policy: Policy, wrapper: EnvWrapper) -> None:
        self.function, self._wrapper = policy, wrapper
        super().__init__(policy.config)
        self._spaces = make_observation_space(self.config), make_action_space(self.config)
        sample = wrapper(_RelayEnv(self.config, self._spaces))
        if not isinstance(sample, ParallelEnv):
            raise TypeError(
                f"The wrapper must return a parallel environment, got {type(sample).__name__}."
            )
        agent = self.agents[0]
        spaces = sample.observation_space(agent), sample.action_space(agent)
        self.preserves_spaces = spaces == self._spaces
        self._wrapper_config = self.config.plain(continuous_actions=bool(spaces[1].shape))
        self._envs: list[Any] = []
        self._greenlets: list[Any] = []

    def seed(self, seed: int | None) -> None:
        """Seed the policy, and the wrappers' next reset."""
        super().seed(seed if seed is None else seed + 1)
        if seed is not None:
            self.function.seed(seed)

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Reset every world, whatever `mask` is."""
        self._greenlets = []
        self.function.reset(mask)

    def _run_wrapper(self, env: Any, observations: np.ndarray, seed: int) -> None:
        env.unwrapped.observations = observations
        observations = env.reset(seed=seed)[0]
        while True:
            inputs = [observations[agent] for agent in self.agents]
            actions = getcurrent().parent.switch(_ACT, inputs)
            observations = env.step(dict(zip(self.agents, actions)))[0]

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Resume each wrapper with its observations, until it calls `step` again."""
        if self._greenlets:
            requests = [task.switch(row) for task, row in zip(self._greenlets, observations)]
        else:
            while len(self._envs) < len(observations):
                self._envs.append(self._wrapper(_RelayEnv(self.config, self._spaces)))
            self._greenlets = [greenlet(self._run_wrapper) for _ in observations]
            seeds = self.rng.integers(2**31, size=len(observations)).tolist()
            starts = zip(self._envs, observations, seeds)
            requests = [task.switch(*start) for task, start in zip(self._greenlets, starts)]
        if acting := [world for world, (kind, _) in enumerate(requests) if kind == _ACT]:
            if len(acting) < len(requests) and self.function.remembers:
                raise ValueError(
                    "A policy with memory needs a wrapper that skips no frames at random."
                )
            inputs = np.array([requests[world][1] for world in acting], np.float32)
            policy_actions = as_actions(self._wrapper_config, self.function.decide(inputs))
            for world, actions in zip(acting, policy_actions):
                requests[world] = self._greenlets[world].switch(actions)
        actions = np.array([actions for _, actions in requests])
        is_continuous = self.config.continuous_actions
        return actions.astype(np.float32) if is_continuous else DISCRETE_MOVES[actions]
