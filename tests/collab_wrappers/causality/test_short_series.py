import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collab_wrappers import ccm, ccm_all_pairs
from collab_wrappers.causality.surrogates import SURROGATES, shuffle_blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*(could not be tested|is undetermined)")


def compute_detection_rate(generate, n, run_count, field="p_value", **options):
    rng = np.random.default_rng(1)
    pairs = (generate(rng, n) for _ in range(run_count))
    results = [ccm(cause=x, effect=y, samples=1, surrogates=99, **options) for x, y in pairs]
    return np.mean([getattr(result, field) <= 0.05 for result in results])


@pytest.mark.parametrize("n, min_rate", [(50, 0.5), (100, 0.8)])
def test_short_coupled_maps_give_the_true_direction_only(synthetic, n, min_rate):
    assert (
        compute_detection_rate(synthetic.LINKED["one map drives another (0.3)"], n, 30) >= min_rate
    )
    assert compute_detection_rate(synthetic.REVERSED["maps (0.3)"], n, 30) <= 0.07


@pytest.mark.slow
def test_two_way_links_are_found_and_synchrony_gives_no_reverse_link(synthetic):
    assert (
        compute_detection_rate(synthetic.LINKED["two-way: the weaker link (0.02)"], 1000, 20) >= 0.9
    )
    assert (
        compute_detection_rate(synthetic.LINKED["two-way: the stronger link (0.1)"], 1000, 10) == 1
    )
    assert compute_detection_rate(synthetic.REVERSED["the same, both with noise"], 1000, 10) == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["trends", "seasonal, in phase", "sparse counts", "logistic maps"])
def test_short_independent_series_are_rarely_significant(synthetic, run_independence_test, kind):
    rng = np.random.default_rng(1)
    pairs = (synthetic.INDEPENDENT[kind](rng, 100) for _ in range(200))
    assert np.mean([run_independence_test(x, y, 99).p_value <= 0.05 for x, y in pairs]) <= 0.07


def test_published_tests_run_by_name_and_give_false_positives(synthetic):
    seasons = synthetic.INDEPENDENT["seasonal, in phase"]
    assert compute_detection_rate(seasons, 96, 20, "dependence_p_value", test="shuffle") > 0.5
    assert compute_detection_rate(synthetic.INDEPENDENT["trends"], 100, 20, test="phase") > 0.3
    assert compute_detection_rate(seasons, 96, 20, test="seasonal", period=12) < 0.3
    for options in ({"test": "phase"}, {"test": "seasonal", "period": 12}):
        assert (
            compute_detection_rate(
                synthetic.LINKED["one map drives another (0.3)"], 100, 5, **options
            )
            == 1
        )


@given(n=st.integers(8, 900), seed=st.integers(0, 99))
def test_each_surrogate_preserves_its_invariants(n, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, 2))
    surrogates = {name: generate(values, 3, rng, 4)[:, 2] for name, generate in SURROGATES.items()}
    surrogates["block shuffle"] = shuffle_blocks(values, 3, rng)[:, 2]
    for name in ("shuffle", "block shuffle"):
        assert sorted(map(tuple, surrogates[name])) == sorted(map(tuple, values))
    sources = np.argsort(values[:, 0])[np.argsort(np.argsort(surrogates["block shuffle"][:, 0]))]
    assert np.count_nonzero(np.diff(sources) % n != 1) <= 12
    spectra = [np.abs(np.fft.rfft(array, axis=0)) for array in (values, surrogates["phase"])]
    np.testing.assert_allclose(*spectra, atol=1e-9)
    np.testing.assert_allclose(surrogates["seasonal"].mean(axis=0), values.mean(axis=0), atol=1e-9)


def test_untestable_link_has_a_nan_p_value_and_a_warning(synthetic):
    x = np.random.default_rng(0).normal(size=101)
    with pytest.warns(UserWarning, match="could not be tested"):
        assert np.isnan(ccm(cause=x[1:21], effect=x[:20]).p_value)
    with pytest.warns(UserWarning, match="2 of 2 pairs could not be tested"):
        assert np.isnan(ccm_all_pairs([x[1:21], x[:20]]).q_value).all()
    with pytest.warns(UserWarning, match="could not be tested"):  # The lag needs a longer series.
        long_lag = ccm(cause=x[4:], effect=x[:-4], test="time shift")
    assert np.isnan(long_lag.p_value) and long_lag.min_p_value > 0.05
    short_lag = ccm(cause=x[1:], effect=x[:-1])
    assert (short_lag.test, short_lag.lag) == ("block shuffle", 1) and short_lag.p_value < 0.01


@pytest.mark.parametrize("correlation, delay", [(0, 3), (0.9, 1), (0.99, 6)])
def test_the_lag_of_a_noisy_copy_is_the_true_one(synthetic, correlation, delay):
    pairs = (
        synthetic.generate_delayed_copy(np.random.default_rng(s), 600, correlation, delay)
        for s in range(10)
    )
    assert {ccm(cause=x, effect=y, samples=1, surrogates=0).lag for x, y in pairs} == {delay}


@pytest.mark.parametrize("test", ["auto", "time shift"])
def test_more_replicates_give_no_less_evidence(synthetic, test):
    rng = np.random.default_rng(0)
    causes, effects = zip(
        *(synthetic.generate_logistic_maps(rng, 300, 0.3, rates=(3.8, 3.7)) for _ in range(4))
    )
    single, *multiple = (
        ccm(cause=causes[:m], effect=effects[:m], test=test).p_value for m in range(1, 5)
    )
    assert max(multiple) <= single <= 0.05


def test_very_short_replicates_give_the_true_direction_only(synthetic):
    rng = np.random.default_rng(0)
    causes, effects = zip(
        *(synthetic.generate_logistic_maps(rng, 5, 0.3, rates=(3.8, 3.7)) for _ in range(60))
    )
    assert ccm(cause=causes, effect=effects).p_value < 0.01
    assert ccm(cause=effects, effect=causes).backwards


def test_one_link_is_found_among_five_series(synthetic):
    rng = np.random.default_rng(0)
    pairs = ccm_all_pairs(
        [*synthetic.generate_delayed_copy(rng, 3000, 0, 3), *rng.normal(size=(3, 3000))]
    )
    assert np.argwhere(pairs.significant).tolist() == [[0, 1]] and pairs.lag[0, 1] == 3


def test_a_pair_that_never_overlaps_does_not_stop_the_others(synthetic):
    x, y = synthetic.generate_delayed_copy(np.random.default_rng(0), 400, 0, 1)
    first_half = np.arange(400) < 200
    with pytest.warns(UserWarning, match="2 of 6 pairs"):
        pairs = ccm_all_pairs(
            [x, np.where(first_half, y, np.nan), np.where(first_half, np.nan, y)], lag=1
        )
    assert np.isnan(pairs.skill[1, 2]) and pairs.significant[0].tolist() == [False, True, True]


def test_outlier_is_masked_with_a_warning_and_sparse_counts_are_kept(synthetic, recwarn):
    x, y = synthetic.generate_logistic_maps(np.random.default_rng(0), 300, 0.3, rates=(3.8, 3.7))
    counts = 40 * (np.arange(300) % 97 == 0)
    assert ccm(cause=counts, effect=y).skill.size and not recwarn
    x[150] = 15
    with pytest.warns(UserWarning, match="cause is 15 at step 150"):
        result = ccm(cause=x, effect=y)
    assert result.p_value < 0.01 and result.skill[-1] > 0.9


@pytest.mark.parametrize(
    "options, message",
    [
        ({"test": "phases"}, "Did you mean 'phase'"),
        ({"test": "seasonal"}, "needs a period"),
        ({"test": "seasonal", "period": 80}, "period must be from 2 to 50"),
        ({"test": "episode swap"}, "at least 2 episodes"),
    ],
)
def test_invalid_test_options_raise_a_descriptive_error(options, message):
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    with pytest.raises(ValueError, match=message):
        ccm(cause=x, effect=y, **options)
