"""The baseline of a series: the trend, jumps and cycles that independent series can have in common.

Every series gets its best-fitting cycle, significant or not. Weak seasonality is undetectable yet
causes false positives, whereas a spurious cycle costs a test little power.

Sinusoids fit any smooth path, so they compete with an autoregression, which explains smoothness
without reference to time. A path with few oscillations could equally be a seasonal pattern, so
there the autoregression is limited to one lag.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_in_place
from _pursuit.threads import serial_blas
from collab_wrappers.causality import autocorrelation
from collab_wrappers.causality.edges import compute_sawtooth, find_edges, optimize_edge_frequency

MIN_EPISODE_STEPS = 30  # to estimate a baseline or an autocorrelation
_HARMONIC_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)  # A narrow seasonal peak needs many.
_MIN_PERIODS = 1.2  # of a cycle in the episode; a pure sinusoid needs only half a period
_COEFFICIENT_PENALTY = 3.0  # above the AIC's 2, because each model is the best of many
_MAX_CYCLES, _MAX_JUMPS, _MAX_EDGES_PER_CYCLE = 4, 3, 4
_MAX_ORDER = 24  # of the autoregression, whose order is otherwise the decorrelation lag
_MIN_OSCILLATIONS = 20  # episode length, in decorrelation lags, for an order above 1
_MAX_DESIGN_SIZE = 2**23  # steps × harmonics
_MIN_SCALE = 0.2
_EDGE_PENALTY = 1.5  # per edge, in units of log(n_steps)


class _Cycle(NamedTuple):
    frequency: float  # in periods per step
    harmonics: int
    edges: tuple[float, ...] = ()  # phases of its discontinuities, in periods
    min_harmonics: int = 1  # in the final fit


@serial_blas
def fit_trend_and_seasonality(values: np.ndarray) -> np.ndarray:
    """Return the level and the residual scale, shape (2, n_steps), of `values` (n_steps,).

    The scale averages about 1. It is linear in the level, which suits count data.
    """
    valid = ~np.isnan(values)
    if np.count_nonzero(valid) < MIN_EPISODE_STEPS:
        return np.outer([0, 1], np.ones(len(values)))
    level = _BaselineModel(values).fit()
    level[~valid] = level[~valid].clip(level[valid].min(), level[valid].max())
    deviations, design = np.abs(values - level)[valid] + 1e-9, np.vander(level, 2)
    scale = design @ np.linalg.lstsq(design[valid], deviations / deviations.mean(), rcond=1e-6)[0]
    return np.array([level, np.maximum(scale, _MIN_SCALE)])


class _BaselineModel:
    """Least squares for a line plus jumps and cycles, on the steps that are not NaN."""

    def __init__(self, values: np.ndarray) -> None:
        self._length, self._steps = len(values), np.flatnonzero(~np.isnan(values))
        self._values, self._n = values[self._steps], len(self._steps)
        self._max_harmonics = min(self._n // 6, _MAX_DESIGN_SIZE // len(values))  # of all cycles
        self._jumps: list[int] = []
        correlations = autocorrelation.compute_autocorrelation(self._compute_residuals([])[:, None])
        lag = autocorrelation.find_decorrelation_lag(correlations)
        self._order = min(max(lag, 1), _MAX_ORDER) if self._n >= _MIN_OSCILLATIONS * lag else 1

    def fit(self) -> np.ndarray:
        """Return the best model's value at every step."""
        jumps, cycles = self._select_jumps(), self._select_cycles()
        if jumps:  # Jumps can mimic a cycle, so they must beat the model without them.
            loss_without_jumps, self._jumps = self._compute_loss(cycles), jumps
            if self._compute_loss(cycles_with_jumps := self._select_cycles()) < loss_without_jumps:
                cycles = cycles_with_jumps
            else:
                self._jumps = []
        cycles = [c._replace(harmonics=max(c.harmonics, c.min_harmonics)) for c in cycles]
        # Further harmonics may be too weak to beat their penalty, and still be common to two series.
        factor = min(2, self._max_harmonics / sum(cycle.harmonics for cycle in cycles))
        cycles = [cycle._replace(harmonics=int(factor * cycle.harmonics) or 1) for cycle in cycles]
        coefficients = self._fit_coefficients(self._build_design(cycles, self._steps))
        return self._build_design(cycles, np.arange(self._length)) @ coefficients

    def _select_jumps(self) -> list[int]:
        losses = [self._compute_loss([])]
        for _ in range(_MAX_JUMPS):  # A jump up may lower the loss only with the jump back down.
            self._jumps.append(self._steps[_find_jump(self._compute_residuals([]))])
            losses.append(self._compute_loss([]))
        jumps, self._jumps = self._jumps, []
        return jumps[: np.argmin(losses)]

    def _select_cycles(self) -> list[_Cycle]:
        cycles = self._fit_cycles(self._max_harmonics)
        # Harmonics and edges can mimic several pure sinusoids.
        if any(cycle.harmonics > 1 or cycle.edges for cycle in cycles):
            cycles = min(cycles, self._fit_cycles(1), key=self._compute_loss)
        return cycles

    def _fit_cycles(self, max_harmonics: int) -> list[_Cycle]:
        """Return the best-fitting cycle, and any further ones that lower the loss."""
        cycles: list[_Cycle] = []
        budget = self._max_harmonics
        while len(cycles) < _MAX_CYCLES and budget:
            candidates = self._find_candidates(cycles, min(budget, max_harmonics))
            loss, best = min((self._compute_loss([*cycles, cycle]), cycle) for cycle in candidates)
            significant = loss < self._compute_loss(cycles)
            if cycles and not significant:
                break
            if significant and max_harmonics > 1:
                simplest = min(candidates, key=lambda cycle: (cycle.harmonics, cycle))
                initial = {best, best._replace(harmonics=1), simplest}
                edged = [cycle for start in initial for cycle in self._fit_edges(cycles, start)]
                # Edges can also mimic a narrow peak, badly, so they must not displace its harmonics.
                winner = min([best, *edged], key=lambda cycle: self._compute_loss([*cycles, cycle]))
                best = winner._replace(min_harmonics=best.harmonics)
            cycles.append(best)
            budget -= best.harmonics
            for i in reversed(range(len(cycles))):  # Each cycle has biased the others' frequencies.
                cycles[i] = self._optimize_frequency(cycles[:i] + cycles[i + 1 :], cycles[i])
        return cycles

    def _find_candidates(self, cycles: list[_Cycle], max_harmonics: int) -> set[_Cycle]:
        """Return the residuals' spectral peak, and their best cycle for each harmonic count."""
        size, residuals = 1 << (4 * self._length).bit_length(), self._compute_residuals(cycles)
        power = np.abs(np.fft.rfft(np.bincount(self._steps, residuals), size)) ** 2
        base_bin = size / self._length  # the frequency bin of one period per episode
        peak = _Cycle((int(base_bin / 2) + power[int(base_bin / 2) :].argmax()) / size, 1)
        # A slow cycle resembles autocorrelation, so the whitening filter is fitted without the peak.
        residuals = self._compute_residuals([*cycles, peak])
        whitening, _ = autocorrelation.fit_autoregression(residuals, self._order)
        power *= np.abs(np.fft.rfft(whitening, size)) ** 2
        candidates = {peak}
        for count in (count for count in _HARMONIC_COUNTS if count <= max_harmonics):
            top_bin = _find_harmonic_comb(power, int(_MIN_PERIODS * count * base_bin), count)
            candidates.add(_Cycle(top_bin / size / count, count))
        return candidates

    def _fit_edges(self, others: list[_Cycle], cycle: _Cycle) -> Iterator[_Cycle]:
        """Yield `cycle` with ever more edges, fitted together with the cycles `others`."""
        residuals = self._compute_residuals([*others, cycle])
        frequency = optimize_edge_frequency(self._steps, residuals, cycle.frequency)
        cycle = cycle._replace(frequency=frequency)
        while len(cycle.edges) < _MAX_EDGES_PER_CYCLE:
            for phase in find_edges(
                self._steps, self._compute_residuals([*others, cycle]), frequency
            ):
                cycle = cycle._replace(edges=(*cycle.edges, phase))
                yield cycle

    def _optimize_frequency(self, others: list[_Cycle], cycle: _Cycle) -> _Cycle:
        from scipy.optimize import minimize_scalar

        if cycle.edges:  # `_fit_edges` has refined the frequency, and the edges depend on it.
            return cycle
        radius = 0.25 / self._length / cycle.harmonics**0.5
        optimum = minimize_scalar(
            lambda frequency: self._compute_loss([*others, _Cycle(frequency, cycle.harmonics)]),
            bounds=(cycle.frequency - radius, cycle.frequency + radius),
            options={"xatol": radius / 100},
        )
        return _Cycle(optimum.x, cycle.harmonics)

    def _compute_loss(self, cycles: list[_Cycle]) -> float:
        """Return the information criterion of the model with autoregressive errors."""
        n, size = self._n, 3 + 2 * sum(cycle.harmonics for cycle in cycles)
        _, error = autocorrelation.fit_autoregression(self._compute_residuals(cycles), self._order)
        penalty = _COEFFICIENT_PENALTY * size * n / (n - size - 1)
        penalty += 2 * math.log(n) * (len(cycles) + len(self._jumps))
        penalty += _EDGE_PENALTY * math.log(n) * sum(len(cycle.edges) for cycle in cycles)
        return n * math.log(error + 1e-12) + penalty

    def _compute_residuals(self, cycles: list[_Cycle]) -> np.ndarray:
        design = self._build_design(cycles, self._steps)
        return self._values - design @ self._fit_coefficients(design)

    def _fit_coefficients(self, design: np.ndarray) -> np.ndarray:
        gram = design.T @ design
        gram.flat[:: len(gram) + 1] += 1e-9 * self._n  # Two regressors may be identical.
        return np.linalg.solve(gram, self._values @ design)

    def _build_design(self, cycles: list[_Cycle], steps: np.ndarray) -> np.ndarray:
        """Return the columns of the intercept, the time, the jumps, the edges and the harmonics."""
        rows = [1 + 1j / self._length * steps, *(steps >= jump for jump in self._jumps)]
        for frequency, harmonics, edges, _ in cycles:
            rows += [compute_sawtooth(steps, frequency, phase) for phase in edges]
            rows.append(fundamental := np.exp(2j * np.pi * frequency * steps))
            for _ in range(harmonics - 1):
                rows.append(rows[-1] * fundamental)
        return np.array(rows).T.copy().view(float)


def _find_jump(residuals: np.ndarray) -> int:
    """Return the index at which a jump explains the most of the detrended `residuals`."""
    fractions = np.arange(1, len(residuals)) / len(residuals)
    variances = fractions * (1 - fractions)
    return 1 + int((residuals.cumsum()[:-1] ** 2 / (variances - 3 * variances**2)).argmax())


@compile_in_place
def _find_harmonic_comb(power: np.ndarray, min_bin: int, count: int) -> int:
    """Return the highest bin of the set of `count` harmonics with the most `power`."""
    best_bin, best_power = min_bin, -1.0
    for top_bin in range(min_bin, len(power)):
        total, spacing = 0.0, top_bin / count
        for harmonic in range(1, count + 1):
            total += power[np.uint64(harmonic * spacing + 0.5)]
        if total > best_power:
            best_bin, best_power = top_bin, total
    return best_bin
