"""The probe: a double pendulum with its pivot at the origin, determined by a random key alone.

The bobs have equal masses and the arms equal lengths. Index 1 is the inner arm and 2 the outer.
A phase (a point in phase space) is `cos1, sin1, cos2, sin2, omega1, omega2`. Storing angles as
cosine and sine avoids trigonometry, so many pendulums advance in one vectorised loop.
"""

import math
from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_in_place, compile_inline, compile_kernel
from _pursuit.streams import sample_uniform

ARM_LENGTH = 0.45  # m; the tip stays inside an arena of ±1
GRAVITY = 0.2  # m/s²; keeps the tip's speed near a predator's
TIME_STEP = 0.1  # s
ENERGY = 1.5  # in units of mass × GRAVITY × ARM_LENGTH: hanging at rest is -3, upright 3
TIP, ELBOW = slice(0, 2), slice(4, 6)  # rows of a pose; rows 2 and 3 are the tip's velocity

_FREQUENCY_SQUARED = GRAVITY / ARM_LENGTH
_LANES = 32  # A constant stride lets the compiler prove that the SIMD lanes do not overlap.
_CHUNK_STEPS = 128
_Phase = tuple[float, float, float, float, float, float]


@compile_kernel
def sample_phases(keys: np.ndarray) -> np.ndarray:
    """Return initial phases, shape (6, n), for random `keys` of shape (n,).

    Phases follow the invariant (microcanonical) distribution at `ENERGY`, so trajectories are
    stationary from the first step and need no burn-in.
    """
    phases = np.empty((6, keys.size))
    for index in range(keys.size):
        key, counter = keys[index], 0
        while True:
            angle1 = math.pi * sample_uniform(key, counter)
            angle2 = math.pi * sample_uniform(key, counter + 1)
            acceptance = sample_uniform(key, counter + 2)
            direction = math.pi * sample_uniform(key, counter + 3)
            counter += 4
            cos1, sin1 = math.cos(angle1), math.sin(angle1)
            cos2, sin2 = math.cos(angle2), math.sin(angle2)
            cos_delta = cos1 * cos2 + sin1 * sin2
            inertia = 2 - cos_delta**2
            kinetic_energy = _FREQUENCY_SQUARED * (ENERGY + 2 * cos1 + cos2)
            if kinetic_energy > 0 and 2 * acceptance**2 < inertia:
                break
        speed = math.sqrt(2 * kinetic_energy)
        omega1 = speed * math.cos(direction) / math.sqrt(inertia)
        omega2 = speed * math.sin(direction) - cos_delta * omega1
        for row, value in enumerate((cos1, sin1, cos2, sin2, omega1, omega2)):
            phases[row, index] = value
    return phases


@compile_inline
def _compute_derivative(phase: _Phase) -> _Phase:
    cos1, sin1, cos2, sin2, omega1, omega2 = phase
    cos_delta, sin_delta = cos1 * cos2 + sin1 * sin2, sin1 * cos2 - cos1 * sin2
    torque1 = -sin_delta * omega2 * omega2 - 2 * _FREQUENCY_SQUARED * sin1
    torque2 = sin_delta * omega1 * omega1 - _FREQUENCY_SQUARED * sin2
    inverse_inertia = 1 / (2 - cos_delta * cos_delta)
    alpha1 = (torque1 - cos_delta * torque2) * inverse_inertia
    alpha2 = (2 * torque2 - cos_delta * torque1) * inverse_inertia
    return -sin1 * omega1, cos1 * omega1, -sin2 * omega2, cos2 * omega2, alpha1, alpha2


@compile_inline
def _add_scaled(a: _Phase, k: float, b: _Phase) -> _Phase:
    (a0, a1, a2, a3, a4, a5), (b0, b1, b2, b3, b4, b5) = a, b
    return a0 + k * b0, a1 + k * b1, a2 + k * b2, a3 + k * b3, a4 + k * b4, a5 + k * b5


@compile_inline
def _load_phase(lanes: np.ndarray, i: int) -> _Phase:
    cos1, sin1 = lanes[i], lanes[i + _LANES]
    cos2, sin2 = lanes[i + 2 * _LANES], lanes[i + 3 * _LANES]
    return cos1, sin1, cos2, sin2, lanes[i + 4 * _LANES], lanes[i + 5 * _LANES]


@compile_in_place
def _advance_lanes(lanes: np.ndarray, count: int) -> None:
    """Take one fourth-order Runge-Kutta step for the first `count` lanes."""
    for i in range(count):
        phase = _load_phase(lanes, i)
        k1 = _compute_derivative(phase)
        k2 = _compute_derivative(_add_scaled(phase, TIME_STEP / 2, k1))
        k3 = _compute_derivative(_add_scaled(phase, TIME_STEP / 2, k2))
        k4 = _compute_derivative(_add_scaled(phase, TIME_STEP, k3))
        k_sum = _add_scaled(_add_scaled(_add_scaled(k1, 2.0, k2), 2.0, k3), 1.0, k4)
        cos1, sin1, cos2, sin2, omega1, omega2 = _add_scaled(phase, TIME_STEP / 6, k_sum)
        scale1 = 1.5 - 0.5 * (cos1 * cos1 + sin1 * sin1)  # one Newton step towards unit length
        scale2 = 1.5 - 0.5 * (cos2 * cos2 + sin2 * sin2)
        lanes[i], lanes[i + _LANES] = cos1 * scale1, sin1 * scale1
        lanes[i + 2 * _LANES], lanes[i + 3 * _LANES] = cos2 * scale2, sin2 * scale2
        lanes[i + 4 * _LANES], lanes[i + 5 * _LANES] = omega1, omega2


@compile_in_place
def _integrate_chunk(phases: np.ndarray, poses: np.ndarray, lanes: np.ndarray) -> None:
    for start in range(0, phases.shape[1], _LANES):
        count = min(_LANES, phases.shape[1] - start)
        for row in range(6):
            for i in range(count):
                lanes[row * _LANES + i] = phases[row, start + i]
        for step in range(poses.shape[0]):
            for i in range(count):
                cos1, sin1, cos2, sin2, omega1, omega2 = _load_phase(lanes, i)
                index = np.uint64(start + i)
                poses[step, 0, index] = ARM_LENGTH * (sin1 + sin2)
                poses[step, 1, index] = -ARM_LENGTH * (cos1 + cos2)
                if poses.shape[1] == 6:
                    poses[step, 2, index] = ARM_LENGTH * (cos1 * omega1 + cos2 * omega2)
                    poses[step, 3, index] = ARM_LENGTH * (sin1 * omega1 + sin2 * omega2)
                    poses[step, 4, index] = ARM_LENGTH * sin1
                    poses[step, 5, index] = -ARM_LENGTH * cos1
            _advance_lanes(lanes, count)
        for row in range(6):
            for i in range(count):
                phases[row, start + i] = lanes[row * _LANES + i]


def integrate_poses(phases: np.ndarray, poses: np.ndarray) -> None:
    """Fill `poses`, starting from `phases`.

    Args:
        phases: Shape (6, n). Updated in place, so that the next call continues the trajectories.
        poses: Output of shape (n_steps, 6, n), or (n_steps, 2, n) for the `TIP` rows only.
    """
    # One kernel serves every dtype and layout of `poses`, through a buffer that fits the CPU cache.
    buffer = np.empty((min(len(poses), _CHUNK_STEPS), *poses.shape[1:]))
    for start in range(0, len(poses), _CHUNK_STEPS):
        chunk = poses[start : start + _CHUNK_STEPS]
        _integrate_chunk(phases, buffer[: len(chunk)], np.empty(6 * _LANES))
        chunk[...] = buffer[: len(chunk)]


class Pendulums(NamedTuple):
    """A batch of pendulums that advances one step at a time."""

    phases: np.ndarray  # (6, n), one step ahead of `poses`
    poses: np.ndarray  # (6, n)
    scale: float = 1.0  # multiplies `poses`

    @classmethod
    def from_keys(cls, keys: np.ndarray, scale: float = 1.0) -> Pendulums:
        """Return one pendulum per entry of `keys`, in its initial pose."""
        pendulums = cls(sample_phases(keys), np.empty((6, keys.size)), scale)
        pendulums.advance()
        return pendulums

    def advance(self) -> None:
        """Update `phases` and `poses` in place by one step."""
        _integrate_chunk(self.phases, self.poses[None], np.empty(6 * _LANES))
        if self.scale != 1:
            self.poses[...] *= self.scale

    def resample(self, mask: np.ndarray, keys: np.ndarray) -> None:
        """Replace the pendulums that `mask` selects with those of `keys`."""
        self.phases[:, mask], self.poses[:, mask] = Pendulums.from_keys(keys, self.scale)[:2]
