import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collab_wrappers import ccm
from collab_wrappers.causality.decomposition import fit_trend_and_seasonality

pytestmark = pytest.mark.filterwarnings("ignore:.*(could not be tested|is undetermined)")
TIME = np.arange(240)


def run_ccm(generate, n, run_count, surrogates=99):
    rng = np.random.default_rng(2)
    pairs = (generate(rng, n) for _ in range(run_count))
    return [ccm(cause=x, effect=y, samples=1, surrogates=surrogates) for x, y in pairs]


def compute_detection_rate(generate, n, run_count, surrogates=99):
    return np.mean(
        [result.p_value <= 0.05 for result in run_ccm(generate, n, run_count, surrogates)]
    )


@given(period=st.floats(2.5, 200), slope=st.floats(-3, 3), seed=st.integers(0, 99))
def test_trend_and_sinusoid_are_recovered_despite_noise_and_gaps(period, slope, seed):
    rng = np.random.default_rng(seed)
    expected = np.sin(2 * np.pi * TIME / period + seed) + slope * TIME / 240
    values = np.where(rng.random(240) < 0.1, np.nan, expected + rng.normal(0, 0.2, 240))
    assert np.std(fit_trend_and_seasonality(values)[0] - expected) < 0.12


@pytest.mark.parametrize(
    "expected",
    [
        3.0 * (TIME % 12 == 5),
        np.sin(2 * np.pi * TIME / 7) + np.sin(2 * np.pi * TIME / 45),
        3.0 * (abs(TIME - 150) < 30),
        3.0 * (TIME / 7.31 % 1 < 0.5),
    ],
)
def test_narrow_peaks_cycles_jumps_and_edges_are_recovered(expected):
    values = expected + np.random.default_rng(0).normal(0, 0.3, 240)
    assert np.std(fit_trend_and_seasonality(values)[0] - expected) < 0.15


def test_residuals_keep_most_of_a_smooth_paths_variance(synthetic):
    rng = np.random.default_rng(0)
    paths = [synthetic.generate_smooth_path(rng, 1000, 20) for _ in range(10)]
    assert (
        min(np.var(path - fit_trend_and_seasonality(path)[0]) / path.var() for path in paths) > 0.6
    )


def test_scale_of_counts_rises_with_their_level():
    rates = 21 + 20 * np.sin(2 * np.pi * TIME / 12)
    _, scale = fit_trend_and_seasonality(np.random.default_rng(0).poisson(rates).astype(float))
    assert scale[rates > 40].mean() > 2 * scale[rates < 2].mean()


@pytest.mark.parametrize("values", [np.zeros(50), np.arange(50.0), np.arange(50.0) % 2, np.ones(9)])
def test_series_without_residuals_has_a_finite_baseline(values):
    level, scale = fit_trend_and_seasonality(values)
    assert np.isfinite(level).all() and (scale > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        *("slow sines of one period", "seasonal, by the week", "a short season"),
        *("one hump", "one jump", "up, then down"),
    ],
)
def test_common_baseline_that_resembles_autocorrelation_is_rarely_significant(
    compute_false_positive_rate, synthetic, kind
):
    # A test at exactly the 5% level exceeds 13 of 150 runs with a probability of 2%.
    assert compute_false_positive_rate(synthetic.INDEPENDENT[kind], 100, 150) <= 13 / 150


@pytest.mark.slow
def test_common_smooth_seasonality_is_rarely_significant(compute_false_positive_rate, synthetic):
    assert (
        compute_false_positive_rate(
            synthetic.INDEPENDENT["a short season, smooth"], 500, 100, surrogates=999
        )
        <= 0.07
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["square waves, period 12.6", "sawtooth waves, period 7.31"])
def test_independent_waves_with_edges_are_rarely_significant(
    compute_false_positive_rate, synthetic, kind
):
    assert compute_false_positive_rate(synthetic.INDEPENDENT[kind], 150, 100) <= 0.07


def test_link_under_a_shared_square_wave_is_found(synthetic):
    assert compute_detection_rate(synthetic.LINKED["the same under a square wave"], 500, 3) == 1


def test_common_initial_transient_is_rarely_significant(compute_false_positive_rate):
    def generate_episodes(rng, n):
        return 4 * np.exp(-np.arange(n) / 6) + rng.normal(0, 0.5, (2, 3, n))

    assert (
        compute_false_positive_rate(lambda rng, n: map(list, generate_episodes(rng, n)), 150, 30)
        <= 0.07
    )


def test_a_link_under_a_shared_season_is_found_with_its_lag_and_direction(synthetic):
    results = run_ccm(synthetic.LINKED["the same under a shared season"], 500, 5)
    assert all(result.p_value <= 0.05 and result.lag == 3 for result in results)
    assert compute_detection_rate(synthetic.REVERSED["a copy under a shared season"], 500, 5) == 0


def test_link_between_smooth_paths_is_found_with_its_lag(synthetic):
    results = run_ccm(synthetic.LINKED["the same of a smooth path"], 1000, 5)
    assert [result.lag for result in results] == [3] * 5
    assert all(
        result.statistic > 0.9 and result.statistic >= result.null.max() - 0.01
        for result in results
    )
    assert (
        compute_detection_rate(
            synthetic.LINKED["the same of a smooth path"], 500, 20, surrogates=999
        )
        >= 0.7
    )


def test_lag_search_of_a_long_slow_series_is_bounded():
    walk = np.random.default_rng(0).normal(size=60_007).cumsum()
    result = ccm(cause=walk[7:], effect=walk[:-7], surrogates=0, samples=1)
    assert result.delay > 500 and max(result.lag_scan) == 500 and result.lag == 7


def test_reverse_link_of_a_slow_series_is_rarely_significant(synthetic):
    assert (
        compute_detection_rate(synthetic.REVERSED["a slow series' copy, 1 step late"], 100, 40)
        <= 0.07
    )


@pytest.mark.parametrize("kind", ["a smooth path's copy, 1 step late", "a very smooth path's copy"])
def test_reverse_link_of_a_smooth_path_is_rarely_significant(synthetic, kind):
    assert compute_detection_rate(synthetic.REVERSED[kind], 1000, 15, surrogates=999) <= 0.07


def test_the_null_is_the_same_on_any_number_of_threads(synthetic, monkeypatch):
    x, y = synthetic.generate_delayed_copy(np.random.default_rng(0), 200, 0.5, 1)
    nulls = []
    for threads in "13":
        monkeypatch.setenv("PURSUIT_COLLAB_THREADS", threads)
        nulls.append(ccm(cause=x, effect=y).null)
    np.testing.assert_array_equal(*nulls)
