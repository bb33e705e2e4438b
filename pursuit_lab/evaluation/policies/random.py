"""Random actions for agents of a third-party environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit.streams import derive_seed
from pursuit_lab.evaluation.layout import AgentSpec
from pursuit_lab.evaluation.policies.actions import check_spaces, get_choice_counts, pad_actions


class RandomPolicy:
    """Draws uniformly from the actions that the masks allow. Its state is a generator per agent.

    Attributes:
        perturbed_agent: An agent that draws from a different stream.
    """

    name = player = "random"
    has_memory = reads_all_rows = False
    max_batch_size: int | None = None
    perturbed_agent: str | None = None

    def __init__(self, specs: Mapping[str, AgentSpec], is_team: bool) -> None:
        check_spaces(specs)
        self._specs, self._is_team = specs, is_team

    def init_state(self, num_envs: int, seed: int) -> list[np.random.Generator]:
        return [
            np.random.default_rng(
                derive_seed(seed, self._is_team, i, agent == self.perturbed_agent)
            )
            for i, agent in enumerate(self._specs)
        ]

    def compute_actions(self, observations: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        items = zip(self._specs.values(), observations.swapaxes(0, 1), state)
        return pad_actions([_sample_actions(*item) for item in items], len(observations)), state


def _sample_actions(spec: AgentSpec, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    space, shape = spec.action_space, (len(rows), *spec.action_space.shape)
    if hasattr(space, "low"):
        if space.is_bounded():
            return rng.uniform(space.low, space.high, shape)
        return rng.normal(size=shape).clip(space.low, space.high)
    counts, masks = get_choice_counts(space).ravel(), spec.get_masks(rows)
    priorities = rng.random((len(rows), counts.sum())) + (0 if masks is None else masks)
    parts = np.split(priorities, counts.cumsum()[:-1], axis=1)
    choices = np.column_stack([part.argmax(axis=1) for part in parts])
    return choices.reshape(shape) + getattr(space, "start", 0)
