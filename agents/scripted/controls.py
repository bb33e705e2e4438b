"""Control teams with a known benefit, for the calibration."""

import numpy as np

from pursuit_env.policies.policy import EnvOrConfig, Policy

from .chaser import Chaser


class DigitNoiseChaser(Chaser):
    """Chasers that derive their action noise from the low digits of their teammates' offsets.

    They respond to teammates without any effect on the return. Each agent reads different digits:
    two agents that read the same ones would get opposite noise, which spreads them out and does help.
    """

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Chase, with noise that is uniformly distributed for any teammate positions."""
        scales = 1e5 * np.sqrt(2 + np.arange(len(self.agents)))[:, None]
        digits = observations[..., self.layout.predators][..., :2] * scales % 1
        return super().decide(observations) + (digits - 0.5)


class ClusteringTeam(Policy):
    """Each agent approaches the prey from its own direction, and `pull` attracts it to its teammates.

    A faster prey can be caught only by surrounding it. With `pull=0` the agents do so and ignore each
    other, so any return that clustering loses is caused by observing teammates.
    """

    def __init__(self, env: EnvOrConfig, *, seed: int | None = None, pull: float = 2.0) -> None:
        super().__init__(env, seed=seed)
        angles = 2 * np.pi * np.arange(len(self.agents)) / len(self.agents)
        self._directions, self._pull = (np.stack([np.cos(angles), np.sin(angles)], axis=1), pull)

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Aim beside the first prey's predicted position, and towards the team's centroid."""
        layout = self.layout
        predicted = observations[..., layout.prey] + 0.3 * observations[..., layout.prey_velocities]
        prey = predicted[..., :2]
        teammates = observations[..., layout.predators].reshape(*prey.shape[:2], -1, 2)
        flank_offsets = 0.7 * np.linalg.norm(prey, axis=-1, keepdims=True) * self._directions
        return 20 * (prey + flank_offsets + self._pull * teammates.sum(axis=2) / len(self.agents))


class SmoothedPolicy(Policy):
    """Makes `policy` stateful by averaging its last three actions."""

    resizes = True

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        super().__init__(policy.config)

    def reset(self, mask: np.ndarray | None = None) -> None:
        self._history: list[np.ndarray] = []

    def seed(self, seed: int | None) -> None:
        self._policy.seed(seed)

    def decide(self, observations: np.ndarray) -> np.ndarray:
        self._history = [*self._history[-2:], self._policy(observations)]
        return np.mean(self._history, axis=0)
