import numpy as np

import pursuit_lab
from agents.scripted.independent import DelayedChasers


def compute_strength(team):
    options = {"episodes": 1, "benefit_episodes": 20, "max_cycles": 500, "baselines": False}
    return pursuit_lab.evaluate(team, metrics=["strength"], **options).strength.mean


def move_to_prey(observations):
    return observations[..., 8:10] / np.maximum(
        np.linalg.norm(observations[..., 8:10], axis=-1, keepdims=True), 1e-9
    )


def test_strength_is_zero_without_a_response():
    assert compute_strength(move_to_prey) == compute_strength("random") == 0
    assert compute_strength(DelayedChasers) == 0
    rng = np.random.default_rng(0)  # noise that we cannot seed
    assert (
        abs(
            compute_strength(
                lambda observations: (
                    move_to_prey(observations) + rng.normal(size=(*observations.shape[:2], 2))
                )
            )
        )
        < 0.04
    )
    assert compute_strength("spring") > 0.5


def test_a_response_that_acts_with_a_delay_has_a_strength():
    class DelayedResponse:
        def reset(self, mask):
            self.history = []

        def __call__(self, observations):
            self.history.append(observations[..., 4:6])
            return self.history[max(len(self.history) - 4, 0)] * (len(self.history) > 3)

    assert compute_strength(DelayedResponse()) > 0.05
