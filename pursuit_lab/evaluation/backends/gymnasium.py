"""Gymnasium environments with a tuple of action spaces, such as `lbforaging` and `rware`."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from _pursuit.masks import find_action_mask
from collab_wrappers.simulators.simulator import get_tuple_agents
from collab_wrappers.simulators.values import key_by_agent


class TupleEnvAdapter(ParallelEnv):
    """`env` behind PettingZoo's parallel API. A reward or a flag may be one value for all agents."""

    @staticmethod
    def supports(env: Any) -> bool:
        """Return whether `env` is a Gymnasium environment with one action space per agent."""
        spaces = gymnasium.spaces.Tuple | tuple | list
        return isinstance(env, gymnasium.Env) and isinstance(env.action_space, spaces)

    def __init__(self, env: Any) -> None:
        self.env, self.possible_agents = env, get_tuple_agents(env)
        self.metadata = {"name": getattr(env.unwrapped.spec, "id", None)}

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def action_space(self, agent: str) -> Any:
        return self.env.action_space[self.possible_agents.index(agent)]

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        observations, info = self.env.reset(seed=seed)
        self.agents = self.possible_agents.copy()
        return key_by_agent(self.agents, observations), self._split_masks(info)

    def step(self, actions: Mapping[str, Any]) -> Any:
        agents = self.possible_agents
        observations, *values, info = self.env.step(tuple(actions[agent] for agent in agents))
        rewards, terminated, truncated = (np.broadcast_to(value, len(agents)) for value in values)
        self.agents = [] if np.logical_or(terminated, truncated).all() else self.agents
        outputs = (observations, rewards, terminated, truncated)
        return *(key_by_agent(agents, output) for output in outputs), self._split_masks(info)

    def _split_masks(self, info: Any) -> dict[str, Any]:
        """Return infos with each agent's mask, from `info` or from EPyMARL's `get_avail_actions`."""
        masks = find_action_mask(info)
        if masks is None and self.env.has_wrapper_attr("get_avail_actions"):
            masks = self.env.get_wrapper_attr("get_avail_actions")()
        by_agent = key_by_agent(self.possible_agents, () if masks is None else masks)
        return {agent: {"action_mask": mask} for agent, mask in by_agent.items()}
