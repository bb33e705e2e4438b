"""The base of backends whose state channels come from a `Simulator`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from collab_wrappers.simulators import checks
from collab_wrappers.simulators.simulator import Simulator
from collab_wrappers.simulators.values import is_equal
from pursuit_lab.evaluation.backends.protocol import POSITION, ChannelValues, TimeStep
from pursuit_lab.evaluation.backends.third_party import ThirdPartyBackend


class SimulatorBackend(ThirdPartyBackend):
    """Its first batch also checks that observations can be overridden.

    Attributes:
        simulators: One per world, or one for all. There is none in an unknown environment.
    """

    simulators: Sequence[Simulator] = ()

    def get_real_observations(self) -> Mapping[str, Any]:
        """Return the observations of the first simulator's agents, as the environment gave them."""
        raise NotImplementedError

    def set_simulators(self, simulators: Sequence[Simulator]) -> None:
        """Take the family's properties from the first of `simulators`."""
        self.simulators, first = simulators, simulators[0]
        self.arena, self.idle_action = first.arena, first.idle_action
        self.is_complete, self.is_egocentric = first.is_complete, first.is_egocentric
        self.bodies = first.bodies if first.is_builtin else ()

    def find_state_channels(self) -> list[str]:
        if not self.simulators:
            return []
        self._check_simulator()
        first, self._steps_to_check = self.simulators[0], checks.CHECK_STEPS[-1]
        names = [POSITION.name] * checks.can_perceive_teammates(first, self.spec.cast.team)
        return names + list(filter(self._is_observed, first.channels))

    def _is_observed(self, name: str) -> bool:
        """Test whether changing the channel `name` of one agent changes a teammate's observation."""
        team = self.spec.cast.team
        if np.isnan(self.get_channel(name)).all():
            return False
        for simulator in self.simulators:
            baseline = simulator.observe_unmodified(team)
            for source in team:
                values = simulator.get_channel(name, source)
                overrides = {(name, source): (values <= 0).astype(float)}
                viewers = [] if np.isnan(values).all() else [a for a in team if a != source]
                changed = simulator.observe_counterfactual(
                    baseline, dict.fromkeys(viewers, overrides)
                )
                if not all(is_equal(changed[viewer], baseline[viewer]) for viewer in viewers):
                    return True
        # Teammates may be out of sight at first, so such a family's own list is trusted.
        return self.is_complete

    def _check_simulator(self) -> None:
        observations = self.get_real_observations()
        checks.check_simulator(self.simulators[0], self.spec.cast.team, observations)

    def step(self, actions: np.ndarray, opponent_actions: np.ndarray) -> TimeStep:
        timestep = super().step(actions, opponent_actions)
        if self.simulators:
            self._steps_to_check -= 1
            if not self._steps_to_check:
                self._check_simulator()
        return timestep

    def get_positions(self, names: Sequence[str]) -> np.ndarray:
        parts = [simulator.get_positions(names) for simulator in self.simulators]
        return np.concatenate(parts) if parts else super().get_positions(names)

    def get_velocities(self, names: Sequence[str]) -> np.ndarray | None:
        parts: list[Any] = [simulator.get_velocities(names) for simulator in self.simulators]
        return np.concatenate(parts) if parts and parts[0] is not None else None

    def get_channel(self, name: str) -> np.ndarray:
        team = self.spec.cast.team
        by_agent = [np.concatenate([s.get_channel(name, a) for s in self.simulators]) for a in team]
        return np.stack(by_agent, axis=1)

    def convert_override(self, override: ChannelValues) -> dict[Any, np.ndarray]:
        """Return `override` under the keys of `StateOverrides`, without agents that stay real."""
        return {
            agent if channel == POSITION else (channel.name, agent): values[:, index]
            for channel, values in override.items()
            for index, agent in enumerate(self.spec.cast.team)
            if not np.isnan(values[:, index]).all()
        }
