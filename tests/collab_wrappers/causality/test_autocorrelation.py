import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from collab_wrappers.causality.autocorrelation import (
    compute_autocorrelation,
    find_decorrelation_lag,
    fit_autoregression,
)


def test_autocorrelation_matches_a_manual_calculation():
    correlations = compute_autocorrelation(np.array([[-3.0], [-1.0], [1.0], [3.0]]))
    np.testing.assert_allclose(correlations, [1, 5 / 20, -6 / 20, -9 / 20])
    assert (find_decorrelation_lag(correlations), find_decorrelation_lag(correlations, 0)) == (1, 2)


def test_first_order_fit_matches_a_manual_calculation():
    weights, error = fit_autoregression(np.array([1.0, 2.0, 1.0]), 1)  # 2 × (2 + 2) / (5 + 5) = 0.8
    np.testing.assert_allclose(weights, [1, -0.8])
    assert error == pytest.approx(6 * (1 - 0.8**2))


@given(radius=st.floats(0.7, 0.95), angle=st.floats(0.1, 3), seed=st.integers(0, 99))
def test_autoregression_recovers_the_generating_filter(radius, angle, seed):
    expected = [1, -2 * radius * np.cos(angle), radius**2, 0, 0]
    values = lfilter([1], expected, np.random.default_rng(seed).normal(size=20_000))
    weights, error = fit_autoregression(values, 4)
    np.testing.assert_allclose(weights, expected, atol=0.08)
    assert error / 20_000 == pytest.approx(1, abs=0.05)
