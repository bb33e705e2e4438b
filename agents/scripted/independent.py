"""Teams with correlated motion whose members ignore each other. Their score must be 0."""

from collections import deque

import numpy as np

from pursuit_env.policies.policy import Policy

from .chaser import Chaser, compute_chase_actions


class DelayedChasers(Chaser):
    """Chasers whose reaction delay grows with the agent index."""

    resizes = True

    def reset(self, mask: np.ndarray | None = None) -> None:
        self._history: deque[np.ndarray] = deque(maxlen=3 * len(self.agents))

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Delay the action of predator `i` by `3 * i` steps."""
        self._history.appendleft(super().decide(observations))
        delays = np.minimum(3 * np.arange(len(self.agents)), len(self._history) - 1)
        return np.stack([self._history[delay][:, i] for i, delay in enumerate(delays)], axis=1)


class MixedSpeeds(Chaser):
    """Chasers whose thrust ranges from half to full."""

    def decide(self, observations: np.ndarray) -> np.ndarray:
        return super().decide(observations) * np.linspace(0.5, 1, len(self.agents))[:, None]


class LeadPursuit(Policy):
    """Chasers that aim where the prey will be in half a second."""

    def decide(self, observations: np.ndarray) -> np.ndarray:
        predicted = observations.copy()
        predicted[..., self.layout.prey] += 0.5 * predicted[..., self.layout.prey_velocities]
        return compute_chase_actions(predicted, self.config)


class Patrol(Policy):
    """Circles the arena in formation, synchronised only by the step count."""

    resizes = True

    def reset(self, mask: np.ndarray | None = None) -> None:
        self._step_count = 0

    def decide(self, observations: np.ndarray) -> np.ndarray:
        self._step_count += 1
        phases = self._step_count / 73 + np.arange(len(self.agents)) / len(self.agents)
        angles = 2 * np.pi * phases
        waypoints = 0.6 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return 4 * (waypoints - observations[..., self.layout.position])


class IdlePolicy(Policy):
    """Never accelerates."""

    def decide(self, observations: np.ndarray) -> np.ndarray:
        return np.zeros((*observations.shape[:2], 2), np.float32)


INDEPENDENT_TEAMS: dict[str, type[Policy]] = {
    "chaser": Chaser,
    "delayed chasers": DelayedChasers,
    "mixed speeds": MixedSpeeds,
    "lead pursuit": LeadPursuit,
    "patrol": Patrol,
}
