"""The wrapper that adds a pendulum probe to an environment that has none."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Unpack

from _pursuit.checks import check_choice
from _pursuit.protocols import NO_AGENT
from collab_wrappers.simulators.bounds import ProbeBounds
from collab_wrappers.simulators.callbacks import ObserveCallback, PlaceCallback
from collab_wrappers.simulators.registry import create_simulator, find_simulator_class
from collab_wrappers.simulators.simulator import Simulator, ToAction
from collab_wrappers.wrappers.action_probe import ActionProbe
from collab_wrappers.wrappers.adapters import PETTINGZOO_ADAPTERS
from collab_wrappers.wrappers.layers import Env, unwrap_env
from collab_wrappers.wrappers.observation_probe import ObservationProbe
from collab_wrappers.wrappers.probed_source import ProbedSource
from collab_wrappers.wrappers.source import SourceOptions, ThirdPartySource
from collab_wrappers.wrappers.wrapper import Wrapper


class PendulumProbe(Wrapper):
    """Replaces one teammate with a double pendulum in the team's observations, for scoring.

    That teammate (the slot) is moved to the pendulum's tip while the others' observations are
    computed, and then moved back. It acts as usual, and the simulator state is unchanged.

    Args:
        env: A PettingZoo or VMAS environment.
        place: `place(env, agent, position)` moves an agent of the unwrapped environment. Required,
            with `positions`, except for MPE2 and VMAS.
        observe: `observe(env, agent)` computes an observation; by default `env.observe(agent)`.
        agent: The slot; by default a teammate sampled in each episode.
        pendulum_viewer: The only agent that observes the pendulum, which makes the score that
            agent's own: a name, or True for a teammate sampled in each episode.
        pendulum_mode: `"paper"` steers the slot towards the tip instead. The score then includes
            influence by any path, such as collisions, and no episode may terminate early.
        to_action: For `"paper"`: `to_action(force, space)` maps (x, y) in [-1, 1] to an action.
        centre: The pendulum's pivot; by default the centre of the arena.
        scale: The tip stays within 0.9 × `scale` of `centre`; by default half the arena's width.
        scene: `team`, and optionally `prey` and `positions`; see `ScoreCollaboration`.
    """

    _ADAPTERS = PETTINGZOO_ADAPTERS

    def __init__(
        self,
        env: Env,
        *,
        place: PlaceCallback | None = None,
        observe: ObserveCallback | None = None,
        agent: str | None = None,
        pendulum_viewer: bool | str = False,
        pendulum_mode: str = "isolated",
        to_action: ToAction | None = None,
        centre: Sequence[float] | None = None,
        scale: float | None = None,
        **scene: Unpack[SourceOptions],
    ) -> None:
        super().__init__(env, **scene)
        if self.trajectory_source.probed:
            raise ValueError("env has a pendulum already. Create it with pendulum=False.")
        check_choice("pendulum_mode", pendulum_mode, ("isolated", "paper"))
        team, unwrapped, is_isolated = self.cast.team, unwrap_env(env), pendulum_mode == "isolated"
        for name in {agent, pendulum_viewer} - {None, True, False}:
            check_choice("team member", name, team)
        candidates = [name for name in team if name != pendulum_viewer and agent in (None, name)]
        if len(team) < 2 or not candidates:
            raise ValueError("The pendulum needs a teammate to replace, and another to observe it.")
        family = find_simulator_class(unwrapped)
        self._is_batched = bool(family and family.is_batched)
        if is_isolated:
            if to_action:
                raise TypeError("to_action requires pendulum_mode='paper'.")
            self.simulator = self._create_simulator(unwrapped, place, observe)
            arena = self.simulator.arena
        else:
            if pendulum_viewer or self._is_batched:
                raise ValueError("pendulum_mode='paper' supports neither pendulum_viewer nor VMAS.")
            if not (to_action := to_action or (family and family.to_action)):
                raise TypeError(
                    f"pendulum_mode='paper' in {type(unwrapped).__name__} requires to_action=lambda "
                    "force, space: ..., where force is (x, y) in [-1, 1]."
                )
            arena = family(unwrapped).arena if family else None
        self.cast = cast = replace(self.cast, isolated=is_isolated)
        bounds = ProbeBounds(arena, centre, scale)
        source = ProbedSource(self.trajectory_source, cast, candidates, pendulum_viewer, bounds)
        self.trajectory_source = self._source = source
        probe = ObservationProbe(env, self.simulator, source) if is_isolated else None
        self._observation_probe = probe
        self._action_probe = ActionProbe(env, candidates, to_action, source) if to_action else None

    def _create_simulator(
        self, unwrapped: Any, place: PlaceCallback | None, observe: ObserveCallback | None
    ) -> Simulator:
        if not isinstance(source := self.trajectory_source, ThirdPartySource):
            raise TypeError("Create a pursuit-collab environment with pendulum=True instead.")
        if find_simulator_class(unwrapped) and not (place or observe):
            return create_simulator(unwrapped)
        if not place:
            message = "pendulum_mode='isolated' requires place=lambda env, agent, position: ..."
            raise TypeError(message)
        return create_simulator(unwrapped, source.positions_callback, place, observe)

    @property
    def pendulum_agent(self) -> Any:
        """The name of this episode's slot, or None before a reset. In VMAS, an index per world."""
        slots = self._source.slots
        if self._is_batched:
            return slots.copy()
        return None if slots[0] == NO_AGENT else self.cast.agents[slots[0]]

    def _prepare_reset(self, seed: int | None) -> None:
        self._on_terminations({})
        if seed is not None:
            self._source.seed(seed)

    def _transform_actions(self, actions: dict[str, Any]) -> dict[str, Any]:
        return self._action_probe.transform_actions(actions) if self._action_probe else actions

    def _step_env(self, actions: Any) -> Any:
        probe = self._observation_probe
        with probe.skip_team_observations() if probe else nullcontext():
            result = self.env.step(actions)
        self._on_terminations(result[2])
        return result

    def _transform_observations(self, observations: dict[str, Any]) -> dict[str, Any]:
        if self._action_probe:
            self._action_probe.record_masks(observations)
        probe = self._observation_probe
        return probe.transform_observations(observations) if probe else observations

    def _transform_state(self, state: Any) -> Any:
        return self._observation_probe.transform_state(state) if self._observation_probe else state

    def _on_infos(self, infos: Mapping[str, Any]) -> None:
        if self._action_probe:
            self._action_probe.record_masks(infos)

    def _on_terminations(self, terminations: Mapping[str, bool]) -> None:
        if self._action_probe:
            self._action_probe.check_terminations(terminations)
