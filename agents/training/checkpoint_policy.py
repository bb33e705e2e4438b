"""The base class of policies that run trained weights."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from _pursuit.checks import check_number
from _pursuit.threads import serial_blas
from pursuit_env.game.config import Config
from pursuit_env.policies.policy import EnvOrConfig, Policy
from pursuit_env.policies.resolver import make_agent

from .weights import ROLES, Weights

_MAX_UNTHREADED_WORLDS = 8  # BLAS is serial up to here anyway, and limiting it costs time.


class CheckpointPolicy(Policy):
    """Runs `weights` for the trained agents of `side`, and their fixed teammates as in training.

    A subclass implements `load_actors` and `sample_actions`.

    Args:
        noise: The sampling noise. None uses that of training, and 0 takes the most likely action.
        fixed_policy: Controls the untrained agents; by default the plugin named in `weights`.
        any_rules: Whether to allow other rules than those of training.

    Attributes:
        weights_path: The file that `weights` was loaded from.
    """

    recurrent = False

    def __init__(
        self,
        env: EnvOrConfig,
        side: str,
        weights: Weights,
        seed: int | None = None,
        noise: float | None = None,
        fixed_policy: Policy | None = None,
        any_rules: bool = False,
    ) -> None:
        self.side, self._fixed_policy = side, None
        super().__init__(env, seed=seed)
        weights.check_rules(self.config, any_rules)
        self._weights, self.weights_path = weights._replace(arrays={}), weights.path
        header, role = weights.header, ROLES[side]
        trained_agents = [agent for agent in self.agents if agent in header["learners"]]
        if not trained_agents:
            name = header[role]["name"]
            raise ValueError(f"{weights.path} holds no {side} weights: that side was {name!r}.")
        training_noise = self.load_actors(weights, trained_agents)
        self.noise = training_noise if noise is None else noise
        check_number("noise", self.noise, 0)
        self._trained_indices = [self.agents.index(agent) for agent in trained_agents]
        if len(trained_agents) < len(self.agents):
            # A file may name an installed plugin, but never a module to import.
            name = header[role]["name"]
            options = header[role]["options"] | ({"side": side} if name == "random" else {})
            self._fixed_policy = fixed_policy or make_agent(name, env, seed=seed, **options)
        self.resizes = self._fixed_policy is None

    def adapt_to(self, config: Config, any_rules: bool) -> Policy:
        """Validate `config` against the weights, unless the policy was built for its rules."""
        if config.rules() in (self.config.rules(), self.config.endless().rules()):
            return self
        self._weights.check_rules(config, any_rules)
        policy = copy.copy(self)
        policy.config = config
        return policy

    def load_actors(self, weights: Weights, agents: Sequence[str]) -> float:
        """Load the actors of `agents` from `weights`, and return the default `noise`."""
        raise NotImplementedError

    def sample_actions(self, observations: np.ndarray) -> np.ndarray:
        """Map observations (n_worlds, n_trained, n_obs) to actions (n_worlds, n_trained, 2)."""
        raise NotImplementedError

    def reset_hidden_state(self, mask: np.ndarray | None) -> None:
        """Clear the hidden state of recurrent actors in the worlds of `mask`, or in all."""

    @property
    def remembers(self) -> bool:
        return self.recurrent or bool(self._fixed_policy and self._fixed_policy.remembers)

    def decide(self, observations: np.ndarray) -> np.ndarray:
        with serial_blas if len(observations) > _MAX_UNTHREADED_WORLDS else nullcontext():
            if self._fixed_policy is None:
                return self.sample_actions(observations)
            actions = np.array(self._fixed_policy(observations))
            indices = self._trained_indices
            actions[:, indices] = self.sample_actions(observations[:, indices])
        return actions

    def reset(self, mask: np.ndarray | None = None) -> None:
        self.reset_hidden_state(mask)
        if self._fixed_policy:
            self._fixed_policy.reset(mask)

    def seed(self, seed: int | None) -> None:
        super().seed(seed)
        if self._fixed_policy:
            self._fixed_policy.seed(seed)
