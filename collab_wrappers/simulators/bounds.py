"""Map the pendulum's coordinates to an environment's units."""

import numpy as np

from _pursuit import pendulum
from _pursuit.checks import check_number

# Maps the tip's (x, y) to up to three axes. The third moves too, so that a response along it shows.
_AXES = np.array([[1, 0, 0.7], [0, 1, 0.7]])


class ProbeBounds:
    """The box that the pendulum moves in: the arena, or else the bounding box of all positions.

    The period in steps is constant, so the tip's speed grows with the box. The box depends only on
    the simulator's state, which under the null hypothesis is independent of the pendulum.

    Args:
        arena: The declared centre and half-widths, shape (2, n_axes), or None.
        centre: Overrides the centre.
        scale: Overrides the half-widths.
    """

    def __init__(
        self, arena: np.ndarray | None, centre: object = None, scale: float | None = None
    ) -> None:
        if scale is not None:
            check_number("scale", scale, 1e-12)
        arena_centre, arena_half_widths = (None, None) if arena is None else arena
        self._fixed_centre = arena_centre if centre is None else np.array(centre, float)
        self._fixed_half_widths = arena_half_widths if scale is None else np.array(scale, float)
        self.reset()

    def reset(self) -> None:
        """Clear the bounding box, so that a seeded episode does not depend on earlier ones."""
        self._low, self._high, self.is_final = np.array(np.inf), np.array(-np.inf), False

    def update(self, positions: np.ndarray) -> None:
        """Extend the bounding box by `positions` (..., n_axes). Call this before `map_poses`."""
        if self.is_final:
            return
        n_axes, points = positions.shape[-1], positions.reshape(-1, positions.shape[-1])
        if n_axes > 3:
            raise ValueError(f"The probe takes positions of at most 3 coordinates, got {n_axes}.")
        self._low = np.fmin(self._low, np.fmin.reduce(points))
        self._high = np.fmax(self._high, np.fmax.reduce(points))
        centre, half_widths = self._fixed_centre, self._fixed_half_widths
        self.centre = (self._high + self._low) / 2 if centre is None else centre
        self.half_widths = (self._high - self._low) / 2 if half_widths is None else half_widths
        if self.centre.shape != (n_axes,):
            raise ValueError(f"centre needs {n_axes} coordinates, as positions do, got {centre}.")
        time_scales = np.array([1, pendulum.TIME_STEP])[:, None, None]
        self._matrix = time_scales * _AXES[:, :n_axes] * self.half_widths
        self.is_final = centre is not None and half_widths is not None

    def map_poses(self, poses: np.ndarray) -> np.ndarray:
        """Map pendulum `poses` (6, n) to tip positions and displacements per step (n, 2, n_axes)."""
        targets = poses[:4].reshape(2, 2, -1).swapaxes(1, 2) @ self._matrix
        targets[0] += self.centre
        return targets.swapaxes(0, 1)
