"""Comparison with pyEDM. Run this file where pyEDM is installed to print the expected values."""

import numpy as np

# cause, effect, dimension, delay, exclusion, lags; then pyEDM 2.5.7's best lag and its skill
CASES = [
    ("x", "y", 3, 1, 0, [0], 0, 0.467818715),
    ("y", "x", 3, 1, 0, [0], 0, 0.881300302),
    ("x", "y", 2, 3, 0, [0], 0, 0.378899239),
    ("x", "y", 4, 2, 10, [0], 0, 0.413408406),
    ("x", "y", 3, 1, 0, range(-8, 9), 3, 0.965706958),
    ("y", "x", 3, 1, 0, range(-8, 9), -2, 0.978460908),
]
STEP_COUNT = 200


def generate_series():
    """Return a stable linear system in which x drives y. Chaos would amplify rounding differences."""
    x, y = np.zeros((2, STEP_COUNT))
    noise = np.random.default_rng(0).normal(size=(STEP_COUNT, 2))
    for t in range(2, STEP_COUNT):
        x[t] = 1.2 * x[t - 1] - 0.6 * x[t - 2] + noise[t, 0]
        y[t] = 0.5 * y[t - 1] + x[t - 2] + 0.3 * noise[t, 1]
    return {"x": x, "y": y}


def test_skill_and_lag_match_pyedm():
    from collab_wrappers import ccm

    series = generate_series()
    for cause, effect, dimension, delay, exclusion, lags, expected_lag, expected_skill in CASES:
        options = {"dimension": dimension, "delay": delay, "exclusion": exclusion, "lag": lags}
        result = ccm(cause=series[cause], effect=series[effect], surrogates=0, **options)
        assert result.lag == expected_lag, options
        assert abs(result.skill[-1] - expected_skill) < 1e-6, options


def main():
    import pandas as pd
    import pyEDM

    frame = pd.DataFrame(generate_series()).reset_index()
    for cause, effect, dimension, delay, exclusion, lags, *_ in CASES:
        options, skills = {"E": dimension, "tau": -delay, "exclusionRadius": exclusion}, {}
        for lag in lags:
            # With Tp=-lag, pyEDM would drop lag - 1 valid library states, so shift the cause instead.
            start, stop = max(lag - (dimension - 1) * delay, 0), STEP_COUNT + min(lag, 0)
            data = frame.assign(target=frame[cause].shift(lag, fill_value=0))[start:stop]
            data, rows = data.reset_index(drop=True), [1, len(data)]
            table = pyEDM.Simplex(data, effect, "target", rows, rows, Tp=0, **options)
            skills[lag] = table["Observations"].corr(table["Predictions"])
        print(max(skills, key=skills.get), f"{max(skills.values()):.9f}")


if __name__ == "__main__":
    main()
