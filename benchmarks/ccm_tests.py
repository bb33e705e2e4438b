"""False-positive rate and power of `ccm`'s tests, on series with known ground truth.

Usage: python benchmarks/ccm_tests.py [RUNS [TEST [SEED]]]
"""

import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from collab_wrappers import ccm
from pursuit_lab.reporting.tables import Table

LENGTHS = (50, 100, 200, 1_000)


def generate_autoregressive(rng: Generator, n: int, correlation: float) -> np.ndarray:
    return lfilter([1], [1, -correlation], rng.normal(size=n + 500))[500:]


def generate_smooth_path(rng: Generator, n: int, width: int) -> np.ndarray:
    """Return noise filtered by a moving average of `width` steps, as in trackers and sensors."""
    window = np.hanning(width)
    return np.convolve(rng.normal(size=n + width - 1), window / np.linalg.norm(window), "valid")


def generate_two_way_cycle(rng: Generator, n: int) -> np.ndarray:
    """Return a noise-driven predator-prey cycle (2, n), linearised about its equilibrium."""
    path = lfilter([1], [1, -0.97 * np.exp(0.3j)], rng.normal(size=(n + 200, 2)) @ [1, 1j])[200:]
    return np.array([path.real, path.imag])


def generate_logistic_maps(
    rng: Generator,
    n: int,
    coupling: float = 0,
    back_coupling: float = 0,
    rates: tuple[float, float] = (3.8, 3.5),
) -> np.ndarray:
    """Return two maps (2, n). `coupling` is from the first to the second, `back_coupling` the reverse."""
    (x, y), rows = rng.uniform(0.2, 0.8, 2).tolist(), []
    for _ in range(n + 100):
        x, y = x * (rates[0] * (1 - x) - back_coupling * y), y * (rates[1] * (1 - y) - coupling * x)
        rows.append((x, y))
    return np.array(rows[100:]).T


def generate_sine(rng: Generator, n: int, period: float, noise: float, phase: float) -> np.ndarray:
    return np.sin(2 * np.pi * np.arange(n) / period + phase) + rng.normal(0, noise, n)


def generate_peaks(n: int, period: int, width: float) -> np.ndarray:
    """Return a narrow seasonal peak, with the same phase in every series."""
    return np.exp(-(((np.arange(n) + period // 3) % period - period / 2) ** 2) / 2 / width**2)


def generate_phases(rng: Generator, n: int, period: float) -> np.ndarray:
    """Return the phase of each step, in periods, from a random initial phase."""
    return (np.arange(n) / period + rng.random()) % 1


def generate_square_wave(
    rng: Generator, n: int, period: float, duty_cycle: float = 0.5
) -> np.ndarray:
    return 2.0 * (generate_phases(rng, n, period) < duty_cycle) + rng.normal(0, 0.4, n)


def generate_with_missing_code(rng: Generator, n: int) -> np.ndarray:
    """Return two independent series that both hold -999 at a tenth of the steps."""
    return np.where(rng.random(n) < 0.1, -999, rng.normal(size=(2, n)))


def add_noise(rng: Generator, driver: np.ndarray, noise: tuple[float, float]) -> np.ndarray:
    """Return two same-step copies of `driver`, with `noise` in units of its standard deviation."""
    return driver + driver.std() * rng.normal(0, noise, (len(driver), 2)).T


def generate_outbreaks(rng: Generator, n: int) -> np.ndarray:
    """Return weekly counts, with a yearly peak of random height."""
    sizes = rng.lognormal(4.5, 0.4, n // 52 + 2)[(np.arange(n) + 52 // 3) // 52]
    return rng.poisson(1 + sizes * generate_peaks(n, 52, 3))


def generate_seasonal_copy(rng: Generator, n: int) -> np.ndarray:
    return generate_delayed_copy(rng, n, 0.5, 3) / 2 + generate_sine(rng, n, 12, 0, 0)


def generate_delayed_copy(rng: Generator, n: int, correlation: float, delay: int) -> np.ndarray:
    x = generate_autoregressive(rng, n + delay, correlation)
    return np.array([x[delay:], x[:-delay] + rng.normal(0, 0.3 * x.std(), n)])


def generate_smooth_copy(rng: Generator, n: int, width: int, delay: int = 3) -> np.ndarray:
    x = generate_smooth_path(rng, n + delay, width)
    return np.array([x[delay:], x[:-delay]]) + rng.normal(0, 0.1, (2, n))


# The names seed the generators, so a new name changes that row's figures.
GENERATORS: dict[str, Callable[[Generator, int], np.ndarray]] = {
    **{
        f"autoregressive, {correlation}": partial(generate_autoregressive, correlation=correlation)
        for correlation in (0.5, 0.7, 0.9, 0.99)
    },
    "smooth paths": partial(generate_smooth_path, width=20),
    "random walks": lambda rng, n: rng.normal(size=n).cumsum(),
    "trends": lambda rng, n: np.linspace(0, 1, n) + rng.normal(0, 0.1, n),
    "faint trends": lambda rng, n: np.linspace(0, 1, n) + rng.normal(0, 0.4, n),
    "one jump": lambda rng, n: (np.arange(n) > n // 2) + rng.normal(0, 0.25, n),
    "up, then down": lambda rng, n: (abs(np.arange(n) / n - 0.6) < 0.15) + rng.normal(0, 0.25, n),
    "one hump": lambda rng, n: generate_sine(rng, n, 2 * n, 0.3, 0),
    "sines of one period": lambda rng, n: generate_sine(rng, n, 20, 0.3, rng.uniform(0, 7)),
    "slow sines of one period": lambda rng, n: generate_sine(rng, n, 50, 0.5, rng.uniform(0, 7)),
    "seasonal, in phase": lambda rng, n: (
        generate_sine(rng, n, 12, 0, 0) + generate_autoregressive(rng, n, 0.5) / 2
    ),
    "faintly seasonal": lambda rng, n: generate_sine(rng, n, 12, 1, 0),
    "seasonal, by the week": lambda rng, n: (
        generate_sine(rng, n, 52, 0, 0) + generate_autoregressive(rng, n, 0.5) / 2
    ),
    "a short season": lambda rng, n: generate_peaks(n, 24, 1.5) + rng.normal(0, 0.15, n),
    "a short season, smooth": lambda rng, n: (
        generate_peaks(n, 100, 8) + generate_smooth_path(rng, n, 20) / 10
    ),
    "a short season, by the day": lambda rng, n: (
        generate_peaks(n, 365, 20) + generate_smooth_path(rng, n, 40) / 10
    ),
    **{
        f"square waves, period {period}": partial(generate_square_wave, period=period)
        for period in (7.3, 12.6, 50.4)
    },
    "pulses, period 9.37": partial(generate_square_wave, period=9.37, duty_cycle=0.2),
    "sawtooth waves, period 7.31": lambda rng, n: (
        3 * generate_phases(rng, n, 7.31) + rng.normal(0, 0.2, n)
    ),
    "yearly outbreaks": generate_outbreaks,
    "three cycles at once": lambda rng, n: sum(
        generate_sine(rng, n, period, 0.2, 0) for period in (7, 17, 45)
    ),
    "cycles that drift": lambda rng, n: lfilter([1], [1, -1.3, 0.9], rng.normal(size=n + 99))[99:],
    "logistic maps": lambda rng, n: generate_logistic_maps(rng, n)[0],
    "nearly periodic maps": lambda rng, n: generate_logistic_maps(rng, n, rates=(3.65, 3.5))[0],
    "sparse counts": lambda rng, n: rng.poisson(0.15, n) + np.eye(n)[rng.integers(n)],
}
INDEPENDENT: dict[str, Callable[[Generator, int], object]] = {
    **{
        name: lambda rng, n, generate=generate: (generate(rng, n), generate(rng, n))
        for name, generate in GENERATORS.items()
    },
    "-999 at the same steps": generate_with_missing_code,
    "any two of these": lambda rng, n: [
        GENERATORS[name](rng, n) for name in rng.choice(list(GENERATORS), 2)
    ],
}
LINKED: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "one map drives another (0.3)": partial(generate_logistic_maps, coupling=0.3, rates=(3.8, 3.7)),
    "one map drives another (0.1)": partial(generate_logistic_maps, coupling=0.1),
    "two-way: the stronger link (0.1)": partial(
        generate_logistic_maps, coupling=0.1, back_coupling=0.02
    ),
    "two-way: the weaker link (0.02)": lambda rng, n: generate_logistic_maps(rng, n, 0.1, 0.02)[
        ::-1
    ],
    "two-way: a noisy cycle": generate_two_way_cycle,
    "a noisy copy, 3 steps late": partial(generate_delayed_copy, correlation=0.5, delay=3),
    "the same of a slow series": partial(generate_delayed_copy, correlation=0.95, delay=3),
    "the same of a smooth path": partial(generate_smooth_copy, width=20),
    "the same of a very smooth path": partial(generate_smooth_copy, width=80),
    "the same under a shared season": generate_seasonal_copy,
    "the same under a square wave": lambda rng, n: (
        generate_delayed_copy(rng, n, 0.5, 3) / 2 + 2.0 * (generate_phases(rng, n, 12.6) < 0.5)
    ),
    "the same under a shared trend": lambda rng, n: (
        generate_delayed_copy(rng, n, 0.5, 3) + np.linspace(0, 4, n)
    ),
}
REVERSED: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "maps (0.3)": lambda rng, n: generate_logistic_maps(rng, n, 0.3, rates=(3.8, 3.7))[::-1],
    "maps (0.1)": lambda rng, n: generate_logistic_maps(rng, n, 0.1)[::-1],
    "maps in synchrony (0.32)": lambda rng, n: generate_logistic_maps(rng, n, 0.32)[::-1],
    "the same, both with noise": lambda rng, n: (
        generate_logistic_maps(rng, n, 0.32)[::-1] + rng.normal(0, 0.02, (2, n))
    ),
    "a noisy copy, 3 steps late": lambda rng, n: generate_delayed_copy(rng, n, 0.5, 3)[::-1],
    "a slow series' copy, 1 step late": lambda rng, n: generate_delayed_copy(rng, n, 0.9, 1)[::-1],
    "a smooth path's copy, 1 step late": lambda rng, n: generate_smooth_copy(rng, n, 40, 1)[::-1],
    "a very smooth path's copy": lambda rng, n: generate_smooth_copy(rng, n, 80)[::-1],
    "a copy under a shared season": lambda rng, n: generate_seasonal_copy(rng, n)[::-1],
}
SIMULTANEOUS: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "two noisy copies": lambda rng, n: add_noise(
        rng, generate_autoregressive(rng, n, 0.7), (0.35, 0.35)
    ),
    "a series and its copy": lambda rng, n: add_noise(
        rng, generate_autoregressive(rng, n, 0.7), (0, 0.35)
    ),
    "copies of a slow series": lambda rng, n: add_noise(
        rng, generate_autoregressive(rng, n, 0.95), (0.5, 0.5)
    ),
    "copies of a smooth path": lambda rng, n: add_noise(
        rng, generate_smooth_path(rng, n, 30), (0.3, 0.3)
    ),
    "copies of a map": lambda rng, n: add_noise(rng, generate_logistic_maps(rng, n)[0], (0.1, 0.1)),
    "copies under a season": lambda rng, n: add_noise(
        rng, generate_autoregressive(rng, n, 0.5) / 2 + generate_sine(rng, n, 12, 0, 0), (0.2, 0.2)
    ),
}
TABLES = {
    "Independent series": INDEPENDENT,
    "True links": LINKED,
    "The false direction": REVERSED,
    "Same-step copies": SIMULTANEOUS,
}


def compute_row(run_count: int, test: str, seed: int, title: str, name: str) -> list[str]:
    """Return the table row of generator `name`: its positive and untested rates by length."""
    warnings.simplefilter("ignore")
    cells = [name]
    for n in LENGTHS:
        rng = np.random.default_rng([seed, n, *name.encode()])
        options = {"test": test, "period": 12 if test == "seasonal" else None, "samples": 1}
        pairs = (TABLES[title][name](rng, n) for _ in range(run_count))
        results = [ccm(cause=x, effect=y, **options) for x, y in pairs]
        dependence = np.array([result.dependence_p_value for result in results])
        # For independent series, an undetermined direction is a false positive too.
        positive = [
            result.p_value <= 0.05
            or (TABLES[title] is INDEPENDENT and result.undetermined and p <= 0.05)
            for result, p in zip(results, dependence)
        ]
        untested = float(np.isnan(dependence).mean())
        cells.append(f"{np.mean(positive):.1%}" + f" ({untested:.0%})" * (untested >= 0.005))
    return cells


def main() -> None:
    run_count, test, seed = [*sys.argv[1:], *["500", "auto", "2027"][len(sys.argv) - 1 :]]
    with ProcessPoolExecutor() as pool:
        for title, generators in TABLES.items():
            count = int(run_count) if generators is INDEPENDENT else -(-int(run_count) // 5)
            rows = list(pool.map(partial(compute_row, count, test, int(seed), title), generators))
            caption = f"{title}: p ≤ 0.05 in {count} runs (in brackets: could not be tested)"
            print(Table(caption, ["series", *(f"{n:,} points" for n in LENGTHS)], rows), end="\n\n")


if __name__ == "__main__":
    main()
