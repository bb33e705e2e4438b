import numpy as np
import pandas as pd
import pytest

from collab_wrappers import ccm, ccm_all_pairs

X = np.random.default_rng(0).normal(size=201)
X, Y = X[1:], X[:-1] + np.random.default_rng(1).normal(0, 0.3, 200)
DAYS = pd.date_range("2020-01-01", periods=200)
INDEXES = {
    "numbers": pd.RangeIndex(200),
    "seconds": np.arange(200) * 0.04,
    "days": DAYS,
    "days as text": DAYS.strftime("%Y-%m-%d"),
    "days in a time zone": DAYS.tz_localize("Europe/Berlin"),
    "months": pd.date_range("2000-01-01", periods=200, freq="MS"),
    "periods": pd.period_range("1500", periods=200, freq="Y"),
    "durations": pd.to_timedelta(np.arange(200), "min"),
}


def run_ccm(cause, effect):
    result = ccm(cause=cause, effect=effect, surrogates=39, samples=1)
    return result.skill[-1], result.p_value, result.lag


@pytest.mark.parametrize("kind", INDEXES)
def test_series_are_sorted_aligned_and_given_gaps_by_their_index(kind):
    x, y = (pd.Series(values, INDEXES[kind]) for values in (X, Y))
    assert run_ccm(x[::-1], y.sample(frac=1, random_state=0)) == run_ccm(X, Y)
    assert run_ccm(x.iloc[:-30], y.iloc[30:]) == run_ccm(X[30:-30], Y[30:-30])
    mask = np.arange(200) % 17 != 5
    assert run_ccm(x[mask], y[mask]) == run_ccm(*np.where(mask, [X, Y], np.nan))


def test_arrays_episodes_and_business_days_are_aligned():
    x = pd.Series(X, DAYS)[::-1]
    assert run_ccm(x, Y[::-1]) == run_ccm(X, Y)
    assert run_ccm([x[:100], x[100:]], [Y[:99:-1], Y[99::-1]]) == run_ccm(
        [X[100:], X[:100]], [Y[100:], Y[:100]]
    )
    weekdays = pd.bdate_range("2020-01-01", periods=200)
    assert run_ccm(pd.Series(X, weekdays), pd.Series(Y, weekdays)) == run_ccm(X, Y)


@pytest.mark.parametrize(
    "name, times", [("when", DAYS), ("Date", INDEXES["days as text"]), ("year", range(200))]
)
def test_time_column_of_a_data_frame_becomes_its_index(name, times):
    pairs = ccm_all_pairs(pd.DataFrame({name: times, "x": X, "y": Y})[::-1].reset_index(drop=True))
    assert pairs.names == ["x", "y"] and np.argwhere(pairs.significant).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "cause_index, effect_index, message",
    [
        (range(200), range(300, 500), "do not overlap"),
        (range(200), DAYS, "by dates, and some not"),
        (np.arange(200) % 100, np.arange(200) % 100, "replicates as a list"),
        (np.arange(200) ** 2, np.arange(200) ** 2, "uneven"),
        ([f"row {i}" for i in range(200)], range(200), "numbers or dates"),
    ],
)
def test_invalid_index_raises_and_the_suggested_fix_works(cause_index, effect_index, message):
    x, y = pd.Series(X, cause_index), pd.Series(Y, effect_index)
    with pytest.raises(ValueError, match=f"{message}.*to_numpy"):
        run_ccm(x, y)
    assert run_ccm(x.to_numpy(), y.to_numpy()) == run_ccm(X, Y)


def test_pandas_is_not_imported(python):
    code = (
        "import sys, numpy, collab_wrappers as c, pursuit_lab; x = numpy.sin(numpy.arange(99) ** 2)"
    )
    assert (
        python("-c", f"{code}; c.ccm(cause=x, effect=x); print('pandas' in sys.modules)")
        == "False\n"
    )
