import numpy as np
import pytest

from collab_wrappers import ccm, ccm_all_pairs


@pytest.mark.parametrize("kind", ["two noisy copies", "a series and its copy", "copies of a map"])
def test_same_step_copies_have_an_undetermined_direction(synthetic, kind):
    pair = synthetic.SIMULTANEOUS[kind](np.random.default_rng(0), 600)
    for cause, effect in (pair, pair[::-1]):
        with pytest.warns(UserWarning, match="direction is undetermined"):
            result = ccm(cause=cause, effect=effect, samples=1, surrogates=99)
        assert result.undetermined and not result.backwards
        assert np.isnan(result.p_value) and result.dependence_p_value <= 0.05


def test_explicit_lag_tests_a_same_step_link(synthetic):
    cause, effect = synthetic.SIMULTANEOUS["a series and its copy"](np.random.default_rng(0), 300)
    result = ccm(cause=cause, effect=effect, lag=0, samples=1, surrogates=99)
    assert not result.undetermined and result.p_value == result.dependence_p_value <= 0.05


def test_all_pairs_separates_undetermined_pairs_from_links():
    rng = np.random.default_rng(0)
    driver = rng.normal(size=400)
    series = np.array([driver, driver, np.roll(driver, 1)]) + rng.normal(0, 0.3, (3, 400))
    with pytest.warns(UserWarning, match="undetermined for 2 of 6 pairs") as warnings:
        pairs = ccm_all_pairs(series.T, surrogates=199)
    assert len(warnings) == 1
    assert np.argwhere(pairs.undetermined).tolist() == [[0, 1], [1, 0]]
    assert np.argwhere(pairs.significant).tolist() == [[0, 2], [1, 2]]
    assert np.isnan(pairs.q_value[pairs.undetermined]).all()
    assert (pairs.dependence_p_value[pairs.undetermined] <= 0.05).all()
