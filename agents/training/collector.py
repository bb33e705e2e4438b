"""The training environments: plain and probed worlds, with the fixed policies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit.kernels import compile_in_place
from collab_wrappers import RewardCollaboration
from pursuit_env import vector_env
from pursuit_env.game.actions import as_actions
from pursuit_env.game.observations import POSITION
from pursuit_env.game.rules import DISCRETE_MOVES

from .run import Run


class RolloutCollector:
    """Steps `n_worlds` auto-resetting worlds. Steps rebind every array attribute except `actions`.

    Attributes:
        observations: Shape (n_worlds, n_agents, n_obs).
        actions: The next accelerations (n_worlds, n_agents, 2). The collector writes those of the
            fixed policies, and the trainer those of the learners.
        episode_steps: The steps taken in each world's current episode, shape (n_worlds,).
        terminated: Whether a capture ended the episode in the last step, shape (n_worlds,).
        active_mask: 0 for an agent that the pendulum replaces, else 1, shape (n_worlds, n_agents).
        bonus_wrapper: The `RewardCollaboration` of the probed worlds, which come last, or None.
    """

    def __init__(self, run: Run, n_worlds: int) -> None:
        self._config, self._fixed_policies = run.config, run.make_fixed_policies()
        self._initial_shaping = run.settings.shaping
        self._sides = {name: run.config.side(name) for name in ("predator", "prey")}
        weight = run.settings.collaboration_weight
        n_probed = round(run.settings.probed_share * n_worlds)
        # Discrete actions are applied as their accelerations.
        options: dict[str, Any] = {**run.env, "continuous_actions": True}
        self._envs: list[Any] = []
        if n_probed < n_worlds:
            self._envs.append(vector_env(n_worlds - n_probed, **options))
        if n_probed:
            options["pendulum"] = True
            probed = vector_env(n_probed, **options)
            self._envs.append(RewardCollaboration(probed, weight=weight) if weight else probed)
        self.bonus_wrapper = self._envs[-1] if n_probed and weight else None
        self.terminated = np.zeros(n_worlds, bool)
        self.actions = np.zeros((n_worlds, len(run.config.agents), 2), np.float32)

    def reset(self, seed: int, progress: float) -> None:
        """Start a round from `seed`. `progress` is the completed fraction of the run."""
        self._shaping = self._initial_shaping * max(1 - 2 * progress, 0) / self._config.arena_size
        self.load_state_dict(self.state_dict())  # Drop any state that a checkpoint lacks.
        initial = [env.reset(seed=seed + index)[0] for index, env in enumerate(self._envs)]
        self.observations = np.concatenate(initial)
        self.episode_steps = np.zeros(len(self.observations), int)
        self._history: list[tuple[np.ndarray, np.ndarray]] = []
        for policy in self._fixed_policies.values():
            policy.start(len(self.observations), seed)
        self._update_active_mask()
        self._compute_fixed_actions()

    def step(self, is_last_step: bool = False) -> np.ndarray:
        """Apply `actions`, and return rewards (n_worlds, n_agents) that include any bonus.

        Args:
            is_last_step: Whether the round ends here. If so, `observations` and `actions` continue
                from the final state of a finished episode, for bootstrapping, not from the reset.
        """
        results, offset = [], 0
        for env in self._envs:
            actions = self.actions[offset : offset + env.num_envs]
            observations, *outcome, info = env.step(actions)
            if is_last_step:
                observations = info.get("final_obs", observations)
            results.append((observations, *outcome))
            offset += env.num_envs
        merged = results[0] if len(results) == 1 else map(np.concatenate, zip(*results))
        self.observations, rewards, self.terminated, truncated = merged
        ended = self.terminated | truncated
        self._history.append((rewards, ended))
        self.episode_steps = self.episode_steps + 1
        if np.count_nonzero(ended):
            self.episode_steps[ended] = 0
            if not is_last_step:
                self._update_active_mask()
                for policy in self._fixed_policies.values():
                    policy.reset(ended)
        self._compute_fixed_actions()
        return rewards

    def add_shaping(self, rewards: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Return `rewards` (..., n_agents) plus shaping, given the `observations` before each step."""
        if not self._shaping:
            return rewards
        rows = rewards.reshape(-1, rewards.shape[-1]).copy()
        observations = observations.reshape(-1, *observations.shape[-2:])
        _add_distance_rewards(self._config.n_predators, self._shaping, observations, rows)
        return rows.reshape(rewards.shape)

    @property
    def predator_rewards(self) -> np.ndarray:
        """The mean predator reward (n_steps, n_worlds), taken from the prey's, which has no bonus."""
        prey_rewards = np.array([rewards for rewards, _ in self._history])[..., self._sides["prey"]]
        divisor = 1 if self._config.shared_reward else self._config.n_predators
        return -prey_rewards.sum(axis=2, dtype=float) / divisor

    @property
    def mean_return(self) -> float:
        """A predator's mean return in each world's first episode. Later ones are biased to be short."""
        ended = np.array([ended for _, ended in self._history])
        is_first_episode = ended.cumsum(axis=0) == ended
        return float(self.predator_rewards[is_first_episode].sum()) / ended.shape[1] + 0.0

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return the state of the collaboration bonus, for a checkpoint."""
        return self.bonus_wrapper.share_tracker.state_dict() if self.bonus_wrapper else {}

    def load_state_dict(self, arrays: Mapping[str, np.ndarray]) -> None:
        if self.bonus_wrapper:
            self.bonus_wrapper.share_tracker.load_state_dict(arrays)

    def _update_active_mask(self) -> None:
        slots = np.concatenate([env.pendulum_agent for env in self._envs])
        self.active_mask = (slots[:, None] != np.arange(self.actions.shape[1])).astype(np.float32)

    def _compute_fixed_actions(self) -> None:
        for name, policy in self._fixed_policies.items():
            side = self._sides[name]
            actions = as_actions(self._config, policy(self.observations[:, side]).clip(-1, 1))
            is_continuous = self._config.continuous_actions
            self.actions[:, side] = actions if is_continuous else DISCRETE_MOVES[actions]


@compile_in_place
def _add_distance_rewards(
    n_predators: int, weight: float, observations: np.ndarray, rewards: np.ndarray
) -> None:
    """Penalise predators, and reward prey, for the distance to their nearest opponent."""
    n_agents = observations.shape[1]
    for world, rows in enumerate(observations):
        for agent in range(n_agents):
            is_predator, nearest = agent < n_predators, np.inf
            opponents = range(n_predators, n_agents) if is_predator else range(n_predators)
            for other in opponents:
                x = rows[other, POSITION] - rows[agent, POSITION]
                y = rows[other, POSITION + 1] - rows[agent, POSITION + 1]
                nearest = min(nearest, np.sqrt(x * x + y * y))
            rewards[world, agent] += (-weight if is_predator else weight) * nearest
