"""Discontinuities of a periodic waveform, such as the two edges of a square wave.

The harmonics of an edge decay too slowly for a Fourier series to fit it. Each edge is therefore a
regressor of its own: a sawtooth that jumps at the edge's phase.
"""

import numpy as np

_GRID = np.linspace(-1, 1, 17)  # frequency offsets, in units of the search radius
_MAX_SAMPLES = 4_000  # used by the frequency search
_ZOOM = 4  # factor by which the search radius shrinks per iteration


def compute_sawtooth(steps: np.ndarray, frequency: float, phase: float) -> np.ndarray:
    """Return a zero-mean sawtooth with one unit jump per cycle, at `phase` (in periods)."""
    return (frequency * steps - phase) % 1 - 0.5


def find_edges(steps: np.ndarray, residuals: np.ndarray, frequency: float) -> tuple[float, float]:
    """Return the phases of the strongest falling and rising edges, the stronger one first."""
    phases, scores = _score_edges(steps, residuals, frequency)
    indices = sorted((scores.argmax(), scores.argmin()), key=lambda index: -abs(scores[index]))
    midpoints = (phases + np.append(phases[1:], phases[0] + 1)) / 2
    return float(midpoints[indices[0]]), float(midpoints[indices[1]])


def optimize_edge_frequency(steps: np.ndarray, residuals: np.ndarray, frequency: float) -> float:
    """Return the frequency near `frequency` at which the edges in `residuals` are sharpest.

    The objective is piecewise constant, so this is a coarse-to-fine grid search. It ends once the
    phase error over the whole series is below the mean phase distance between samples.
    """
    duration = steps[-1] - steps[0]
    if len(steps) > _MAX_SAMPLES:  # A regular stride could alias with the period.
        subset = np.random.default_rng(0).choice(len(steps), _MAX_SAMPLES, replace=False)
        steps, residuals = steps[subset], residuals[subset] - residuals[subset].mean()
    radius = 0.2 / duration
    while radius * duration * len(steps) > 0.5:
        grid = frequency + radius * _GRID
        sharpness = [np.ptp(_score_edges(steps, residuals, trial)[1]) for trial in grid]
        frequency, radius = float(grid[np.argmax(sharpness)]), radius / _ZOOM
    return frequency


def _score_edges(
    steps: np.ndarray, residuals: np.ndarray, frequency: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted phases and, for an edge after each, its sawtooth times `residuals`."""
    phases = frequency * steps % 1
    order = phases.argsort()
    return phases[order], residuals[order].cumsum() + phases @ residuals
