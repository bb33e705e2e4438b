"""The environment's configuration: the rules, plus episode, probe and rendering options."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from _pursuit.checks import check_boolean, check_choice, check_integer, format_unknown_name
from _pursuit.protocols import INFO_LAYOUTS, Cast
from pursuit_env.game.rules import Rules
from pursuit_env.game.tasks import expand_task

RENDER_MODES = ("human", "rgb_array")
SCORED_ID, PLAIN_ID = "pursuit-collab-v0", "pursuit-v0"
IDS: dict[str, dict[str, Any]] = {
    SCORED_ID: {"max_cycles": 2_000, "pendulum": True, "collaboration": True},
    PLAIN_ID: {"max_cycles": 25, "pendulum": False, "collaboration": False},
}


class Options(TypedDict, total=False):
    """The keyword arguments of every interface. `Rules` and `Config` document them."""

    task: str
    n_predators: int
    n_prey: int
    n_obstacles: int
    contact_reward: float
    velocity_kept: float
    predator_radius: float
    predator_acceleration: float
    predator_top_speed: float
    prey_radius: float
    prey_acceleration: float
    prey_top_speed: float
    obstacle_radius: float
    arena_size: float
    predator_speed: float | Sequence[float]
    prey_speed: float | Sequence[float]
    sight_radius: float | None
    see_teammates: bool
    catchers: int
    catch_radius: float | None
    shared_reward: bool
    on_capture: str
    max_cycles: int
    pendulum: bool | str | Sequence[str]
    pendulum_mode: str
    pendulum_viewer: bool | str
    continuous_actions: bool
    collaboration: bool
    info_layout: str
    render_mode: str | None


@dataclass(frozen=True, kw_only=True)
class Config(Rules):
    """The rules, plus episode, probe and rendering options. Construct one with `Config.of`."""

    max_cycles: int  # steps per episode
    pendulum: bool | str | Sequence[str]  # the predators that it may replace; True for any
    pendulum_mode: str = "isolated"  # or "paper": the prey observes it, and it collides and catches
    pendulum_viewer: bool | str = False  # its only observer: a name, or True for a random teammate
    continuous_actions: bool = True
    collaboration: bool  # whether to score each episode and put the result in the infos
    info_layout: str = "nested"  # or "flat"
    render_mode: str | None = None

    @classmethod
    def of(cls, id: str, **options: Any) -> Config:
        """Return the defaults of `id`, overridden by `options`. A `task` expands to its rules."""
        check_choice("id", id, IDS)
        names = ["task", *(field.name for field in fields(cls))]
        for name in options.keys() - set(names):
            raise TypeError(format_unknown_name("option", name, names))
        return cls(**{**IDS[id], **expand_task(options)})

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("max_cycles", self.max_cycles, 1)
        check_choice("pendulum_mode", self.pendulum_mode, ("isolated", "paper"))
        check_choice("info_layout", self.info_layout, INFO_LAYOUTS)
        if self.render_mode is not None:
            check_choice("render_mode", self.render_mode, RENDER_MODES)
        for name in ("continuous_actions", "collaboration"):
            check_boolean(name, getattr(self, name))
        if (viewer := self.pendulum_viewer) not in (True, False):
            check_choice("pendulum_viewer", viewer, self.predators)
        slots = self.pendulum_slots  # This also validates `pendulum`.
        if self.pendulum and viewer:
            if self.pendulum_mode == "paper":
                raise ValueError(f"pendulum_viewer={viewer!r} requires pendulum_mode='isolated'.")
            if not slots.size or self.n_predators < 2:
                raise ValueError(f"pendulum needs a predator besides pendulum_viewer={viewer!r}.")

    @cached_property
    def cast(self) -> Cast:
        """The agents' names and roles, for recording and scoring."""
        isolated = bool(self.pendulum_slots.size) and self.pendulum_mode == "isolated"
        return Cast(self.agents, self.predators, self.prey, isolated)

    @cached_property
    def pendulum_slots(self) -> np.ndarray:
        """The indices of the predators that the pendulum may replace."""
        names: Any = self.pendulum
        if isinstance(names, bool | np.bool_):
            names = self.predators if names else ()
        names = names if isinstance(names, list | tuple) else [names]
        for name in names:
            check_choice("predator for the pendulum", name, self.predators)
        indices = [self.agents.index(name) for name in names if name != self.pendulum_viewer]
        return np.array(indices, int)

    def plain(self, **changes: Any) -> Config:
        """Return a copy with `changes` and without pendulum or score, for measuring returns."""
        return replace(self, pendulum=False, collaboration=False, **changes)

    def endless(self) -> Config:
        """Return the config for long test episodes: `on_capture="end"` becomes `"respawn"`."""
        return replace(self, on_capture="respawn") if self.on_capture == "end" else self

    def without_slot(self, agent: str) -> Config:
        """Return the config for a learner or a person that controls only `agent`.

        The pendulum never replaces `agent`. If the pendulum is isolated, `agent` is its only
        observer, so the score measures that agent alone.
        """
        candidates = tuple(self.agents[slot] for slot in self.pendulum_slots)
        if not candidates or agent not in self.predators:
            return self
        if not (others := tuple(name for name in candidates if name != agent)):
            message = f"pendulum must name a predator other than the controlled agent {agent!r}."
            raise ValueError(message)
        return replace(self, pendulum=others, pendulum_viewer=self.cast.isolated and agent)
