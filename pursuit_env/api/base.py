"""The base classes of the interfaces: simulation, snapshots, rendering and results."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from _pursuit.protocols import NO_AGENT, Info
from pursuit_env.api.window import NoDisplayError
from pursuit_env.game.config import RENDER_MODES, Config
from pursuit_env.game.observations import Layout
from pursuit_env.game.simulation import Simulation, Snapshot

if TYPE_CHECKING:
    from collab_wrappers.scoring.results import Result
    from collab_wrappers.scoring.scorer import Scorer
    from pursuit_env.api.rendering import Renderer

METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 30}
type ScorerFactory = Callable[[Simulation], Scorer | None]


def tile_box(space: Any, count: int) -> Box:
    """Return the flat `Box` of `count` concatenated samples of `space`."""
    return Box(np.tile(space.low, count), np.tile(space.high, count))


class BaseEnv:
    """The base class of every interface. A copy or a pickle is a new environment before `reset`."""

    controlled_names: tuple[str, ...] = ()

    def __init__(self, config: Config, n_worlds: int, create_scorer: ScorerFactory) -> None:
        self.config, self.cast, self._create_scorer = config, config.cast, create_scorer
        self.trajectory_source = self.simulation = Simulation(config, n_worlds)
        self.scorer = create_scorer(self.simulation)
        self.render_mode, self.info_layout = config.render_mode, config.info_layout

    @property
    def max_cycles(self) -> int:
        """The number of steps per episode."""
        return self.simulation.max_cycles

    @max_cycles.setter
    def max_cycles(self, step_count: int) -> None:
        self.simulation.max_cycles = step_count

    @property
    def layout(self) -> Layout:
        """The layout of a predator's observation."""
        return Layout.of(self.config)

    @property
    def collaboration_result(self) -> Result | None:
        """The latest full result, with its curves, its null distribution and any `reason`."""
        return self.scorer.result if self.scorer else None

    def snapshot(self) -> Snapshot:
        """Return a copy of the bodies, contacts, pendulums, random streams and recorded steps."""
        return self.simulation.snapshot()._replace(interface=(type(self), self._save_interface()))

    def restore(self, saved: Snapshot) -> Any:
        """Load the snapshot `saved`, which stays reusable, and return its observations."""
        if isinstance(saved, Snapshot) and saved.interface[0] is not type(self):
            raise ValueError(f"The snapshot is of a {saved.interface[0].__name__}.")
        self.simulation.restore(saved)
        return self._restore_interface(saved.interface[1])

    def _save_interface(self) -> Any:
        """Return the state that the interface holds in addition to the simulation's."""

    def _restore_interface(self, saved: Any) -> Any:
        """Load a result of `_save_interface`, and return the observations."""
        return self.simulation.observations.copy()

    @cached_property
    def renderer(self) -> Renderer:
        """The renderer, created on first use."""
        from pursuit_env.api.rendering import Renderer

        return Renderer(self.simulation)

    def render(self, mode: str | None = None) -> Any:
        """Return RGB arrays, or show world 0 in a window. The old Gym API's `mode` is ignored."""
        if self.render_mode is None:
            raise RuntimeError("render() requires render_mode='rgb_array' or 'human', got None.")
        if self.render_mode != "human":
            return self._render_frames()
        try:
            self.renderer.show(METADATA["render_fps"])
        except NoDisplayError as error:  # API checkers call every render mode, even when headless.
            self.renderer.closed_by_user = True
            warnings.warn(f"render_mode='human' is ignored. {error}", stacklevel=2)
        return None

    def _render_frames(self) -> Any:
        return self.renderer.render_frame()

    def close(self, **_: Any) -> None:
        """Close the window, if there is one."""
        self.closed = True
        if "renderer" in vars(self):
            self.renderer.close()


class SingleWorldEnv(BaseEnv):
    """The base class of the interfaces with one world."""

    @property
    def pendulum_agent(self) -> str | None:
        """The predator that the pendulum replaces in this episode. Its action is ignored."""
        slot = self.simulation.slots[0]
        return None if slot == NO_AGENT else self.config.agents[slot]

    def positions(self) -> np.ndarray:
        """Return the agents' positions, shape (n_agents, 2)."""
        return self.simulation.positions[0].copy()

    def catches(self) -> list[tuple[str, str]]:
        """Return the (predator, prey) names of every catch in the latest step."""
        config, pairs = self.config, np.argwhere(self.simulation.catches[0]).tolist()
        return [(config.predators[predator], config.prey[prey]) for predator, prey in pairs]

    @property
    def captures(self) -> int:
        """The capture count of this episode. A prey counts once per step in which it is caught."""
        return int(self.simulation.captures[0])

    def _get_done_flags(self) -> tuple[bool, bool]:
        if self.simulation.running:
            return False, False
        return bool(self.simulation.terminated[0]), bool(self.simulation.truncated[0])

    def _get_info(self) -> Info:
        return self.scorer.get_info(not self.simulation.running) if self.scorer else {}
