"""Autocorrelation, and autoregressive models."""

import numpy as np

from _pursuit.kernels import compile_kernel

_LAG_PENALTY = 8.0  # per lag after the first, as twice a log-likelihood ratio


def compute_autocorrelation(values: np.ndarray) -> np.ndarray:
    """Return the autocorrelation by lag, pooled over the columns of centred `values` (n, d)."""
    spectra = np.fft.rfft(np.nan_to_num(values), 1 << (2 * len(values)).bit_length(), axis=0)
    covariance = np.fft.irfft((np.abs(spectra) ** 2).sum(axis=1))[: len(values)]
    return covariance / (covariance[0] or 1)


def find_decorrelation_lag(correlations: np.ndarray, level: float = 1 / np.e) -> int:
    """Return the first lag at which `correlations` is below `level`."""
    return int(np.argmax(correlations < level - 1e-9))


@compile_kernel
def fit_autoregression(values: np.ndarray, order: int) -> tuple[np.ndarray, float]:
    """Fit centred `values` by Burg's method, with the lags up to `order` that beat their penalty.

    Returns:
        The whitening filter, shape (order + 1,), and the penalised sum of squared forecast errors.
    """
    n, weights = len(values), np.zeros(order + 1)
    forward, backward = values.copy(), values.copy()
    weights[0], error = 1.0, 0.0
    for value in values:
        error += value * value
    for lag in range(1, order + 1):
        product, energy = 0.0, 1e-12
        for step in range(n - lag):
            product += forward[step + lag] * backward[step]
            energy += forward[step + lag] ** 2 + backward[step] ** 2
        reflection = 2 * product / energy
        error_ratio = (1 - reflection**2) * np.exp(_LAG_PENALTY * (lag > 1) / n)
        if error_ratio < 1:
            error *= error_ratio
            for step in range(n - lag):
                later, earlier = forward[step + lag], backward[step]
                forward[step + lag] = later - reflection * earlier
                backward[step] = earlier - reflection * later
            previous_weights = weights.copy()
            for index in range(1, lag + 1):
                weights[index] -= reflection * previous_weights[lag - index]
    return weights, error
