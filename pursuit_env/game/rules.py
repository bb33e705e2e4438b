"""The rules of the game, as an immutable value that kernels receive and weights files store."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from _pursuit import pendulum
from _pursuit.checks import check_boolean, check_choice, check_integer, check_number

RADIUS, ACCELERATION, TOP_SPEED = range(3)  # the columns of `KernelParams.body_params`
DISCRETE_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)
COUNT_FIELDS = ("n_predators", "n_prey", "n_obstacles")  # They determine the observation layout.
_SIDES = ("predator", "prey")
_MAX_COVERAGE = 0.47  # Above this fraction of the arena's area, random placement usually fails.


class KernelParams(NamedTuple):
    """The rules in the types that kernels accept."""

    body_params: np.ndarray  # (n_bodies, 3): radius, acceleration and top speed; obstacles last
    n_predators: int
    n_agents: int
    arena_size: float
    time_step: float
    velocity_kept: float
    contact_reward: float
    catchers: int
    catch_distance: float  # between centres
    shared_reward: bool
    capture_terminates: bool


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The parameters of the observations, the dynamics and the rewards.

    The defaults are the study's game. Lengths are in metres and times in seconds.
    """

    n_predators: int = 3
    n_prey: int = 1
    n_obstacles: int = 0
    contact_reward: float = 10.0  # per contact and step
    velocity_kept: float = 0.75  # the damping factor per step
    predator_radius: float = 0.075
    predator_acceleration: float = 3.0
    predator_top_speed: float = 1.0
    prey_radius: float = 0.05
    prey_acceleration: float = 4.0
    prey_top_speed: float = 1.25
    obstacle_radius: float = 0.2
    arena_size: float = 1.0  # The arena spans ±arena_size, and the pendulum scales with it.
    predator_speed: float | Sequence[float] = 1.0  # scales acceleration and top speed; or per agent
    prey_speed: float | Sequence[float] = 1.0
    sight_radius: float | None = None  # More distant bodies are masked, and flagged as hidden.
    see_teammates: bool = True  # False is the blind control condition, with the same spaces.
    catchers: int = 1  # the number of predators that must reach a prey simultaneously
    catch_radius: float | None = None  # the distance between centres; by default, contact
    shared_reward: bool = True  # False rewards only the catching predators.
    on_capture: str = "continue"  # or "respawn", or "end"

    time_step = pendulum.TIME_STEP

    def __post_init__(self) -> None:
        for name in COUNT_FIELDS:
            check_integer(name, getattr(self, name), int(name != "n_obstacles"), 256)
        check_number("contact_reward", self.contact_reward, 1e-6, 1e6)
        check_number("velocity_kept", self.velocity_kept, 0, 1)
        for name in ("predator_radius", "prey_radius", "obstacle_radius"):
            check_number(name, getattr(self, name), 0.01, 0.25)
        for name in (f"{side}_{key}" for key in ("acceleration", "top_speed") for side in _SIDES):
            check_number(name, getattr(self, name), 0, 100)
        check_number("arena_size", self.arena_size, 0.3, 100)
        self._check_speeds("predator_speed", self.n_predators)
        self._check_speeds("prey_speed", self.n_prey)
        for name in ("sight_radius", "catch_radius"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0.01)
        if self.catch_radius and self.catch_radius < self.predator_radius + self.prey_radius:
            raise ValueError(
                "catch_radius is a distance between centres, so it must be at least "
                f"predator_radius + prey_radius, got {self.catch_radius}."
            )
        check_integer("catchers", self.catchers, 1)
        if self.catchers > self.n_predators:
            raise ValueError(f"catchers={self.catchers} exceeds n_predators={self.n_predators}.")
        for name in ("see_teammates", "shared_reward"):
            check_boolean(name, getattr(self, name))
        check_choice("on_capture", self.on_capture, ("continue", "respawn", "end"))
        radii = self.kernel_params.body_params[:, RADIUS]
        if (coverage := math.pi * (radii**2).sum() / (2 * self.arena_size) ** 2) > _MAX_COVERAGE:
            raise ValueError(
                f"{self.n_predators} predators, {self.n_prey} prey and {self.n_obstacles} obstacles "
                f"do not fit: they cover {coverage:.0%} of the arena, and random placement allows "
                f"at most {_MAX_COVERAGE:.0%}. Reduce the counts or radii, or increase arena_size."
            )

    def _check_speeds(self, name: str, count: int) -> None:
        speeds = getattr(self, name)
        if not isinstance(speeds, list | tuple | np.ndarray):
            return check_number(name, speeds, 0, 100)
        if len(speeds) != count:
            raise ValueError(f"{name} takes one number, or a list of {count}, got {len(speeds)}.")
        for speed in speeds:
            check_number(name, speed, 0, 100)
        # Normalise to a tuple, so that equality does not depend on the sequence type.
        object.__setattr__(self, name, tuple(map(float, speeds)))

    @cached_property
    def kernel_params(self) -> KernelParams:
        """These rules in the types that kernels accept."""
        predator = (self.predator_radius, self.predator_acceleration, self.predator_top_speed)
        prey = (self.prey_radius, self.prey_acceleration, self.prey_top_speed)
        body_params = np.array([predator, prey, (self.obstacle_radius, 0, 0)], float)
        body_params = body_params.repeat([int(getattr(self, name)) for name in COUNT_FIELDS], 0)
        for side, speeds in zip(_SIDES, (self.predator_speed, self.prey_speed)):
            body_params[self.side(side), ACCELERATION:] *= np.reshape(speeds, (-1, 1))
        return KernelParams(
            body_params,
            n_predators=len(self.predators),
            n_agents=len(self.agents),
            arena_size=float(self.arena_size),
            time_step=float(self.time_step),
            velocity_kept=float(self.velocity_kept),
            contact_reward=float(self.contact_reward),
            catchers=int(self.catchers),
            catch_distance=float(self.catch_radius or self.predator_radius + self.prey_radius),
            shared_reward=bool(self.shared_reward),
            capture_terminates=self.on_capture == "end",
        )

    @cached_property
    def predators(self) -> tuple[str, ...]:
        """The predators' names."""
        return tuple(f"predator_{index}" for index in range(self.n_predators))

    @cached_property
    def prey(self) -> tuple[str, ...]:
        """The prey's names."""
        return tuple(f"prey_{index}" for index in range(self.n_prey))

    @cached_property
    def agents(self) -> tuple[str, ...]:
        """The names of all agents, in array order."""
        return self.predators + self.prey

    @cached_property
    def bodies(self) -> tuple[str, ...]:
        """The agents' names, then the obstacles'."""
        return self.agents + tuple(f"obstacle_{index}" for index in range(self.n_obstacles))

    def side(self, name: str) -> slice:
        """Return the slice of the agent axis for the side `name`: `"predator"` or `"prey"`."""
        check_choice("side", name, _SIDES)
        split = self.n_predators
        return slice(0, split) if name == "predator" else slice(split, len(self.agents))

    def rules(self) -> dict[str, Any]:
        """Return the fields of `Rules` by name, without those that a subclass adds."""
        return {field.name: getattr(self, field.name) for field in fields(Rules)}
