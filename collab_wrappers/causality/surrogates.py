"""Surrogates of one episode: random series that preserve some of its properties.

Each function takes `values` (n_steps, d) and returns `count` surrogates, as (n_steps, count, d).
"""

import numpy as np
from numpy.random import Generator

from _pursuit.kernels import compile_in_place


def count_blocks(n_steps: int) -> int:
    """Return a block count. Long blocks preserve autocorrelation; many make surrogates differ."""
    return min(max(n_steps // 60, 5), 12)


@compile_in_place
def _copy_blocks(
    values: np.ndarray, sizes: np.ndarray, starts: np.ndarray, shifts: np.ndarray, out: np.ndarray
) -> None:
    """Concatenate each surrogate's blocks from row `shifts[surrogate]` on. All indices wrap."""
    n = len(values)
    for surrogate in range(len(shifts)):
        row = shifts[surrogate]
        for block in range(sizes.shape[1]):
            source = starts[surrogate, block]
            for _ in range(sizes[surrogate, block]):
                for c in range(values.shape[1]):
                    out[row, surrogate, c] = values[source, c]
                row, source = (row + 1) * (row + 1 < n), (source + 1) * (source + 1 < n)


def shuffle_blocks(values: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Cut the circular series into equal blocks, permute them, and shift the result circularly."""
    n, block_count = len(values), count_blocks(len(values))
    bounds = n * np.arange(block_count + 1) // block_count
    orders = rng.permuted(np.tile(np.arange(block_count), (count, 1)), axis=1)
    offsets, shifts = rng.integers(n, size=(2, count))
    starts = (bounds[orders] + offsets[:, None]) % n
    surrogates = np.empty((n, count, values.shape[1]))
    _copy_blocks(values, np.diff(bounds)[orders], starts, shifts, surrogates)
    return surrogates


def shuffle_steps(values: np.ndarray, count: int, rng: Generator, _: int) -> np.ndarray:
    """Permute the steps, which preserves the distribution and no autocorrelation."""
    return values[rng.permuted(np.tile(np.arange(len(values)), (count, 1)), axis=1).T]


def shuffle_anomalies(values: np.ndarray, count: int, rng: Generator, period: int) -> np.ndarray:
    """Permute the residuals from the mean cycle of `period` steps (Deyle et al. 2016)."""
    season, valid = np.arange(len(values)) % period, ~np.isnan(values[:, 0])
    sums = np.transpose([np.bincount(season, column) for column in np.nan_to_num(values).T])
    cycle = (sums / np.maximum(np.bincount(season, valid), 1)[:, None])[season]
    return cycle[:, None] + shuffle_steps(values - cycle, count, rng, period)


def resample_phases(values: np.ndarray, count: int, rng: Generator, _: int) -> np.ndarray:
    """Randomise the Fourier phases (Ebisuzaki 1997). NaN counts as the mean, and is preserved."""
    n, spectrum = len(values), np.fft.rfft(np.nan_to_num(values), axis=0)
    phasors = np.exp(2j * np.pi * rng.random((len(spectrum), count, 1)))
    phasors[0] = 1
    if n % 2 == 0:  # The Nyquist frequency has a sign and no phase.
        phasors[-1] = np.sign(phasors[-1].real)
    return np.fft.irfft(spectrum[:, None] * phasors, n, axis=0) + 0 * values[:, None]


SURROGATES = {"phase": resample_phases, "seasonal": shuffle_anomalies, "shuffle": shuffle_steps}
