"""A single-agent view of the game: a learner controls some agents, and policies the others."""

from typing import Any

import numpy as np
from gymnasium.spaces import MultiDiscrete

from _pursuit.checks import check_choice
from pursuit_env.api.base import tile_box
from pursuit_env.game.actions import as_actions, make_action_space, reshape_actions
from pursuit_env.game.config import Config
from pursuit_env.game.observations import make_observation_space
from pursuit_env.game.rules import DISCRETE_MOVES
from pursuit_env.game.simulation import Seed, Simulation
from pursuit_env.policies.resolver import PolicySpec, as_policy


class ControlledAgents:
    """The agents that a learner controls, with one flat observation, action and reward.

    Args:
        control: `"team"`, `"prey"`, or one agent's name.
        team: The policy of the other predators.
        prey: The policy of the other prey.
    """

    def __init__(
        self,
        config: Config,
        control: str = "team",
        team: PolicySpec = "chaser",
        prey: PolicySpec = "evader",
    ) -> None:
        self._arguments, self.control, self.team = (config, control, team, prey), control, team
        slices = {"team": config.side("predator"), "prey": config.side("prey")}
        slices |= {name: slice(index, index + 1) for index, name in enumerate(config.agents)}
        check_choice("control", control, slices)
        self.config = config = config.without_slot(control)
        self._rows, self.agents = slices[control], config.agents[slices[control]]
        is_shared = control == "team" and config.shared_reward
        self._reward_rows = slice(0, 1) if is_shared else self._rows
        self._policies = [
            (config.side(side), as_policy(spec, config, side))
            for side, spec in (("predator", team), ("prey", prey))
            if config.side(side) != self._rows
        ]
        self._is_only_viewer, count = config.pendulum_viewer == control, len(self.agents)
        self.observation_space = tile_box(make_observation_space(config), count)
        self.action_space = make_action_space(config)
        if count > 1 and config.continuous_actions:
            self.action_space = tile_box(self.action_space, count)
        elif count > 1:
            self.action_space = MultiDiscrete([len(DISCRETE_MOVES)] * count)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def reset(self, worlds: np.ndarray, seed: Seed = None) -> None:
        """Reset the other agents' policies in the mask `worlds`, after applying any `seed`."""
        for _, policy in self._policies:
            if seed is not None:
                policy.seed(int(np.ravel(seed)[0]))
            policy.reset(worlds.copy())

    def snapshot(self) -> list[Any]:
        """Return the recurrent and random states of the other agents' policies."""
        return [policy.snapshot() for _, policy in self._policies]

    def restore(self, saved: list[Any]) -> None:
        for (_, policy), policy_state in zip(self._policies, saved, strict=True):
            policy.restore(policy_state)

    def select_observations(self, observations: np.ndarray) -> np.ndarray:
        """Return the learner's rows of `observations`, shape (n_worlds, n_controlled × n_obs)."""
        return observations[:, self._rows].copy().reshape(len(observations), -1)

    def sum_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """Return, per world, the team's shared reward or the sum of the learner's `rewards`."""
        return rewards[:, self._reward_rows].sum(axis=1)

    def merge_actions(self, simulation: Simulation, action: Any, *batch_shape: int) -> np.ndarray:
        """Validate the learner's `action`, and return the actions of all agents of `simulation`."""
        action, shape = np.asarray(action), (*batch_shape, *self.action_space.shape)  # type: ignore[misc]
        if action.shape != shape:
            raise ValueError(f"The action must have shape {shape}, got {action.shape}.")
        shape, actions = (simulation.n_worlds, len(self.agents)), np.zeros_like(simulation.actions)
        action = reshape_actions(self.config, action.reshape(*shape, -1), shape)
        actions[:, self._rows] = action
        simulation.check_actions(actions)  # before any policy advances its state
        observations = simulation.observations
        if self._is_only_viewer:  # The team's policy also receives the learner's row.
            observations = simulation.observe_decoy()
        for rows, policy in self._policies:
            side_actions = as_actions(self.config, policy(observations[:, rows]))
            actions[:, rows] = side_actions.reshape(actions[:, rows].shape)
        actions[:, self._rows] = action
        return actions
