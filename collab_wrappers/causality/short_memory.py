"""Whether a series has short memory, with no trend and no period, judged from that series alone.

If one of two independent series does, its blocks are exchangeable whatever the other is like, so
the block shuffle is a valid test. `benchmarks/ccm_tests.py` measures the remaining false positives.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from collab_wrappers.causality.decomposition import MIN_EPISODE_STEPS
from collab_wrappers.causality.surrogates import count_blocks

_TREND_LEVEL = 0.045  # the p-value below which a slope counts as a trend
_SMOOTH_CORRELATION = 0.8  # at lag 1


class MemoryDiagnostics:
    """Compares each coordinate of `episodes`, each (n_steps, d), with its best AR(1) model."""

    def __init__(self, episodes: Sequence[np.ndarray]) -> None:
        long = [values for values in episodes if _count_valid(values) >= MIN_EPISODE_STEPS]
        self._episodes = [np.nan_to_num(values - np.nanmean(values, axis=0)) for values in long]
        self._n = sum(map(_count_valid, long))
        self._is_representative = self._n >= 0.9 * sum(map(_count_valid, episodes))

    @cached_property
    def is_smooth(self) -> bool:
        """Whether any coordinate has a high lag-1 autocorrelation."""
        return bool(np.any(_fit_ar1(self._episodes) > _SMOOTH_CORRELATION))

    @cached_property
    def is_short_memory(self) -> bool:
        """Whether the memory is shorter than a block, with no significant slope or spectral peak."""
        from scipy.special import gammainccinv

        if not self._is_representative:
            return False
        episodes, n = self._episodes, self._n
        rho, length = _fit_ar1(episodes), n // len(episodes)
        if ((1 + rho) / (1 - rho) > length / (count_blocks(length) + 1)).any() or self.has_trend:
            return False
        size = 1 << (4 * max(map(len, episodes))).bit_length()
        spectra = (np.abs(np.fft.rfft(values, size, axis=0)) ** 2 for values in episodes)
        power = len(episodes) * sum(spectra) / _sum_squares(episodes)
        cosines = np.cos(2 * np.pi * np.fft.rfftfreq(size))[:, None]
        peak = (power * (1 + rho**2 - 2 * rho * cosines) / (1 - rho**2)).max()
        # A true period's peak grows with the length, so a longer series can have a higher threshold,
        # which admits the broad peaks of chaos.
        tolerance = np.clip((n - 25) / 22, 0.75, 12)
        return bool(peak < gammainccinv(len(episodes), np.exp(-tolerance) / n))

    @cached_property
    def has_trend(self) -> bool:
        """Whether any coordinate has a slope that its autocorrelation does not explain."""
        from scipy.special import chdtri

        if not (episodes := self._episodes):
            return False
        times = [np.linspace(-1, 1, len(values))[:, None] for values in episodes]
        fits = [t * (t * values).sum(0) / (t**2).sum() for t, values in zip(times, episodes)]
        residuals = [values - fit for values, fit in zip(episodes, fits)]
        rho = _fit_ar1(residuals).clip(0, 0.97)
        statistic = self._n * _sum_squares(fits) / _sum_squares(residuals) * (1 - rho) / (1 + rho)
        return bool((statistic > chdtri(len(episodes), _TREND_LEVEL)).any())


def _count_valid(values: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(values[:, 0])))


def _sum_squares(episodes: Sequence[np.ndarray]) -> np.ndarray:
    return np.sum([(values**2).sum(axis=0) for values in episodes], axis=0) + 1e-12


def _fit_ar1(episodes: Sequence[np.ndarray]) -> np.ndarray:
    return sum((x[1:] * x[:-1]).sum(axis=0) for x in episodes) / _sum_squares(episodes)
