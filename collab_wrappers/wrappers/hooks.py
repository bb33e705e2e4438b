"""The interface between a wrapper, which overrides hooks, and an API's adapter, which calls them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit.protocols import Cast, Info, TrajectorySource
from collab_wrappers.wrappers.source import ThirdPartySource


class WrapperHooks:
    """The common base of wrappers and adapters. It implements `HasTrajectorySource`."""

    env: Any
    trajectory_source: TrajectorySource
    cast: Cast
    controlled_names: tuple[str, ...]
    _owned_source: ThirdPartySource | None  # the source, if this wrapper must notify it
    _DEFAULT_INFO_LAYOUT = "nested"

    def _prepare_reset(self, seed: Any) -> None:
        """Prepare for a reset with `seed`, which may be None."""

    def _transform_actions(self, actions: dict[str, Any]) -> dict[str, Any]:
        """Return the actions to pass to a PettingZoo environment."""
        return actions

    def _step_env(self, actions: Any) -> Any:
        """Step a parallel or VMAS environment. Its observations are transformed afterwards."""
        return self.env.step(actions)

    def _transform_observations(self, observations: dict[str, Any]) -> dict[str, Any]:
        """Return the observations to give to a third-party environment's agents."""
        return observations

    def _transform_state(self, state: Any) -> Any:
        """Return what a PettingZoo environment's `state()` gives to the caller."""
        return state

    def _on_infos(self, infos: Mapping[str, Any]) -> None:
        """Receive a PettingZoo environment's latest infos."""

    def _on_terminations(self, terminations: Mapping[str, bool]) -> None:
        """Receive an AEC environment's terminations after a step."""

    def _pop_bonus(self) -> np.ndarray | None:
        """Return the extra rewards since the last call, shape (n_worlds, n_agents), or None."""
        return None

    def _get_info(self, ended: bool) -> Info:
        """Return the entries to add to an agent's info."""
        return {}

    def _get_vector_info(self, ended: np.ndarray | None) -> Info:
        """Return the entries to add to a vector environment's info."""
        return {}

    def _notify_episode_end(self, worlds: np.ndarray) -> None:
        """Report episode ends that the source may not detect, such as an outer time limit."""
        for listener in self.trajectory_source.listeners:
            listener.on_episode_end(worlds)
