"""Software rendering of the worlds to RGB arrays. It needs no display."""

import math
from collections import defaultdict, deque
from typing import Any

import numpy as np

from _pursuit import pendulum
from _pursuit.kernels import compile_in_place
from pursuit_env.api.window import WINDOW_SIZE, Window
from pursuit_env.game.rules import RADIUS
from pursuit_env.game.simulation import Simulation

FLOOR, GRID, WALL = (22, 27, 38), (31, 38, 53), (58, 68, 92)
PREDATOR, PREY, PENDULUM = (255, 112, 96), (92, 224, 160), (255, 206, 84)
OBSTACLE, CONTACT, MARKED = (74, 86, 114), (255, 255, 255), (110, 180, 255)
_EXTENT = 1.04  # of the fixed camera, in units of `arena_size`
_TRAIL_STEPS = 16


@compile_in_place
def _draw_lines(image: np.ndarray, lines: np.ndarray) -> None:
    """Draw antialiased lines with round caps: x0, y0, x1, y1, radius, r, g, b, opacity."""
    size, scale = len(image), len(image) / (2 * _EXTENT)  # Lengths are in units of `arena_size`.
    for line in lines:
        x0, y0 = (line[0] + _EXTENT) * scale - 0.5, (_EXTENT - line[1]) * scale - 0.5
        dx, dy = (line[2] - line[0]) * scale, (line[1] - line[3]) * scale
        radius, inverse_square = line[4] * scale + 0.5, 1 / max(dx * dx + dy * dy, 1e-9)
        top, bottom = int(min(y0, y0 + dy) - radius), int(max(y0, y0 + dy) + radius) + 1
        left, right = int(min(x0, x0 + dx) - radius), int(max(x0, x0 + dx) + radius) + 1
        for row in range(max(top, 0), min(bottom, size)):
            for column in range(max(left, 0), min(right, size)):
                x, y = column - x0, row - y0
                projection = min(max((x * dx + y * dy) * inverse_square, 0.0), 1.0)
                squared_distance = (x - projection * dx) ** 2 + (y - projection * dy) ** 2
                if squared_distance < radius * radius:
                    alpha = min(radius - math.sqrt(squared_distance), 1.0) * line[8]
                    for channel in range(3):
                        old = image[row, column, channel]
                        image[row, column, channel] = old + alpha * (line[5 + channel] - old) + 0.5


def _pack_lines(start: Any, end: Any, radius: Any, colour: Any, opacity: float = 1.0) -> np.ndarray:
    lines = np.empty((*np.shape(end)[:-1], 9))
    lines[..., 0:2], lines[..., 2:4], lines[..., 4] = start, end, radius
    lines[..., 5:8], lines[..., 8] = colour, opacity
    return lines.reshape(-1, 9)


class Renderer:
    """Renders `simulation` at `size` × `size` pixels, with trails through the rendered steps."""

    def __init__(self, simulation: Simulation, size: int = WINDOW_SIZE) -> None:
        self.highlighted_agent: int | None = None  # drawn in the colour `MARKED`
        self.show_arms = True  # of the pendulum
        self.closed_by_user = False
        self._simulation = simulation
        self._trails: dict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=_TRAIL_STEPS))
        self._last_rendered: dict[int, tuple[int, int]] = {}  # by world: episode key and step
        self._window: Window | None = None
        self._background = np.full((size, size, 3), WALL, np.uint8)
        grid = np.round((np.linspace(-1, 1, 9) / _EXTENT + 1) * size / 2).astype(int)
        arena = slice(grid[0], grid[-1])
        self._background[arena, arena] = FLOOR
        self._background[grid[1:-1], arena] = self._background[arena, grid[1:-1]] = GRID

    def render_frame(self, world: int = 0) -> np.ndarray:
        """Return the current step of `world` as a new uint8 RGB array, shape (size, size, 3)."""
        simulation, config = self._simulation, self._simulation.config
        if not simulation.started:
            raise RuntimeError("render() was called before reset().")
        n_agents, slot = len(config.agents), simulation.slots[world]
        positions = simulation.bodies[world, :, :2]
        radii = config.kernel_params.body_params[:, RADIUS]
        counts = config.n_predators, config.n_prey, config.n_obstacles
        colours = np.repeat([PREDATOR, PREY, OBSTACLE], counts, axis=0)
        if self.highlighted_agent is not None:
            colours[self.highlighted_agent] = MARKED
        if slot >= 0:
            colours[slot] = PENDULUM
        trail = np.array(self._update_trail(world))
        recency = (np.arange(1 - len(trail), 0) / _TRAIL_STEPS + 1)[:, None]  # in (0, 1)
        faded = FLOOR + (colours[:n_agents] - FLOOR) * (0.6 * recency[..., None])
        layers = [_pack_lines(trail[:-1], trail[1:], 0.4 * recency * radii[:n_agents], faded)]
        if slot >= 0 and self.show_arms:
            elbow = simulation.state.pendulums.poses[pendulum.ELBOW, world]
            joints = np.array([(0, 0), elbow, positions[slot]])
            layers.append(_pack_lines(joints[:2], joints[1:], 0.006, PENDULUM, 0.55))
            layers.append(_pack_lines(joints[:2], joints[:2], 0.018, PENDULUM))
        caught = positions[config.side("prey")][simulation.catches[world].any(axis=0)]
        layers += [_pack_lines(caught, caught, radius, CONTACT, 0.16) for radius in (0.17, 0.12)]
        layers.append(_pack_lines(positions, positions, radii, 0.6 * colours))
        layers.append(_pack_lines(positions, positions, radii - 0.01, colours))
        layers.append(_pack_lines(caught, caught, 0.025, CONTACT))
        image, lines = self._background.copy(), np.concatenate(layers)
        lines[:, :5] /= config.arena_size
        _draw_lines(image, lines)
        return image

    def _update_trail(self, world: int) -> deque[np.ndarray]:
        simulation, trail = self._simulation, self._trails[world]
        episode_key, step = simulation.state.keys[world], simulation.steps[world]
        if self._last_rendered.get(world) != (episode_key, step):
            if self._last_rendered.get(world) != (episode_key, step - 1):
                trail.clear()
            trail.append(simulation.positions[world].copy())
            self._last_rendered[world] = episode_key, step
        return trail

    def show(self, fps: int) -> None:
        """Show world 0 in a window at `fps` frames per second, unless the user has closed it."""
        if self.closed_by_user:
            return
        self._window = self._window or Window()
        self._window.show(self.render_frame(), fps)
        if self._window.should_quit():
            self.closed_by_user = True
            self.close()

    def close(self) -> None:
        if self._window:
            self._window.close()
        self._window = None
