import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from collab_wrappers import ccm, ccm_all_pairs
from collab_wrappers.causality.analysis import _adjust_p_values

FIXED_EMBEDDING = {"dimension": 3, "delay": 1, "exclusion": 0}


def generate_autoregressive(rng, n, correlation):
    return lfilter([1], [1, -correlation], rng.normal(size=n + 500))[500:]


def generate_logistic_maps(rng, n, coupling=0.1):
    x, y = rng.uniform(0.2, 0.8, 2)
    rows = []
    for _ in range(n + 50):
        x, y = x * (3.8 - 3.8 * x), y * (3.5 - 3.5 * y - coupling * x)
        rows.append((x, y))
    return np.array(rows[50:]).T


def compute_reference_skill(causes, effects, dimension, delay, lag, exclusion):
    """Return the skill by brute force, on lists of scalar episodes."""
    points = [
        (episode, t, effect[t - delay * np.arange(dimension)], cause[t - lag])
        for episode, (cause, effect) in enumerate(zip(causes, effects))
        for t in range((dimension - 1) * delay, len(effect))
        if 0 <= t - lag < len(cause)
    ]
    points = [point for point in points if not np.isnan([*point[2], point[3]]).any()]
    estimates = []
    for episode, t, state, _ in points:
        others = [p for p in points if p[0] != episode or abs(p[1] - t) > exclusion]
        distances = np.array([np.linalg.norm(p[2] - state) for p in others])
        nearest = np.argsort(distances, kind="stable")[: dimension + 1]
        d = distances[nearest]
        weights = np.exp(-d / d[0]) if d[0] else 1.0 * (d == 0)
        estimates.append(np.average([others[i][3] for i in nearest], weights=weights))
    return np.corrcoef(estimates, [point[3] for point in points])[0, 1]


@pytest.mark.filterwarnings("ignore:The link could not be tested")
def test_skill_matches_a_manual_calculation():
    # State 0's neighbours are 1 and 3, at distances 1 and 3; and so on.
    effect, cause = np.array([0, 1, 3, 7]), np.array([1, 2, 4, 3])

    def compute_estimate(near, far, ratio):
        return (near + far * np.exp(1 - ratio)) / (1 + np.exp(1 - ratio))

    estimates = [
        compute_estimate(2, 4, 3),
        compute_estimate(1, 4, 2),
        compute_estimate(2, 1, 1.5),
        compute_estimate(4, 2, 1.5),
    ]
    result = ccm(cause=cause, effect=effect, dimension=1, exclusion=0)
    assert result.skill[-1] == pytest.approx(np.corrcoef(estimates, cause)[0, 1], abs=1e-7)


@pytest.mark.slow
@given(
    seed=st.integers(0, 10**6),
    dimension=st.integers(1, 4),
    delay=st.integers(1, 3),
    lag=st.integers(-3, 3),
    exclusion=st.integers(0, 6),
    lengths=st.lists(st.integers(60, 110), min_size=1, max_size=3),
    gaps=st.booleans(),
    ties=st.booleans(),
)
def test_against_brute_force(seed, dimension, delay, lag, exclusion, lengths, gaps, ties):
    rng = np.random.default_rng(seed)
    causes = [rng.normal(size=n) for n in lengths]
    effects = [np.round(c + rng.normal(size=c.size), 0 if ties else 12) for c in causes]
    for series in causes + effects if gaps else []:
        series[rng.integers(len(series), size=3)] = np.nan
    options = {"dimension": dimension, "delay": delay, "lag": lag, "exclusion": exclusion}
    result = ccm(cause=causes, effect=effects, surrogates=19, samples=2, **options)
    assert result.skill[-1] == pytest.approx(
        compute_reference_skill(causes, effects, **options), abs=1e-6
    )
    assert result.min_p_value <= result.p_value <= 1 or np.isnan(result.p_value)


def test_dense_and_sparse_library_searches_agree(monkeypatch):
    x, y = generate_logistic_maps(np.random.default_rng(0), 700)
    options = {
        "cause": x,
        "effect": y.round(2),
        "library_sizes": [4, 60, 90, 300, 690],
        "exclusion": 9,
        "dimension": 3,
    }
    ranked = ccm(**options).skill
    monkeypatch.setattr("collab_wrappers.crossmap.manifold._MAX_RANKED", 0)
    assert np.array_equal(ccm(**options).skill, ranked)
    assert (np.diff(ranked) > 0).all()


@pytest.mark.parametrize(
    "file, cause, effect, lag, skill",
    [
        ("sardine_anchovy_sst", "np_sst", "anchovy", 0, 0.207855366),
        ("sardine_anchovy_sst", "anchovy", "np_sst", 0, -0.058973891),
        ("paramecium_didinium", "didinium", "paramecium", 0, 0.842915579),
        ("paramecium_didinium", "paramecium", "didinium", 0, 0.649641543),
        ("paramecium_didinium", "didinium", "paramecium", 1, 0.880871),
        ("paramecium_didinium", "paramecium", "didinium", 4, 0.863657),
    ],
)
def test_against_pyedm_on_published_data(shared_data, file, cause, effect, lag, skill):
    data = np.genfromtxt(shared_data / f"{file}.csv", delimiter=",", names=True)
    result = ccm(
        cause=data[cause], effect=data[effect], lag=range(-8, 9) if lag else None, **FIXED_EMBEDDING
    )
    assert result.lag == lag and result.skill[-1] == pytest.approx(skill, abs=1e-6)


INDEPENDENT = {
    "autoregressive": lambda rng, n: generate_autoregressive(rng, n, 0.99),
    "sine": lambda rng, n: np.sin(np.arange(n) / 6 + rng.uniform(0, 7)) + rng.normal(0, 0.3, n),
    "random walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "episodes with a common trend": lambda rng, n: [
        np.linspace(0, 9, 40) + rng.normal(size=40).cumsum() for _ in range(8)
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_pairs_are_rarely_significant(run_independence_test, kind):
    rng, generate = np.random.default_rng(0), INDEPENDENT[kind]
    surrogates = 39 if "episodes" in kind else 999
    pairs = ((generate(rng, 600), generate(rng, 600)) for _ in range(400))
    results = [run_independence_test(cause, effect, surrogates) for cause, effect in pairs]
    assert np.mean([result.min_p_value < 0.05 for result in results]) > 0.85
    assert np.mean([result.p_value <= 0.05 for result in results]) <= 0.07


@pytest.mark.filterwarnings("ignore:.*(could not be tested|is undetermined)")
@pytest.mark.parametrize("kind", INDEPENDENT)
def test_ccm_reports_the_result_of_the_independence_test(run_independence_test, kind):
    rng = np.random.default_rng(0)
    cause, effect = INDEPENDENT[kind](rng, 600), INDEPENDENT[kind](rng, 600)
    expected = run_independence_test(cause, effect, 199)
    result = ccm(cause=cause, effect=effect, samples=1, surrogates=199)
    actual = (
        result.test,
        result.dependence_p_value,
        result.min_p_value,
        result.statistic,
        result.null,
    )
    np.testing.assert_equal(actual, tuple(expected))


def generate_delayed_copy(rng, n, correlation, delay):
    x = generate_autoregressive(rng, n + delay, correlation)
    return x[delay:], x[:-delay] + rng.normal(0, 0.3 * x.std(), n)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "pair",
    [
        (generate_logistic_maps, 0.1),
        (generate_logistic_maps, 0.32),
        (generate_delayed_copy, 0, 1),
        (generate_delayed_copy, 0.9, 5),
    ],
)
def test_the_direction_is_found_by_default(pair, seed):
    x, y = pair[0](np.random.default_rng(seed), 1000, *pair[1:])
    forward, backward = ccm(cause=x, effect=y), ccm(cause=y, effect=x)
    assert forward.p_value <= 0.05 < backward.p_value
    assert forward.skill[-1] > 0.9 and forward.convergence > 0 and forward.lag > 0


def test_episode_swap_finds_a_link_and_reports_its_minimum_p_value():
    rng = np.random.default_rng(0)
    causes, effects = zip(*(generate_logistic_maps(rng, n) for n in (90, 100, 110, 120)))
    result = ccm(cause=causes, effect=effects, test="episode swap")
    assert (result.test, result.p_value, result.min_p_value) == ("episode swap", 1 / 24, 1 / 24)


def test_a_link_is_found_through_gaps_in_vector_series():
    rng = np.random.default_rng(0)
    cause = np.stack([generate_autoregressive(rng, 1203, 0.5) for _ in "xy"], axis=1)
    cause, effect = cause[3:].copy(), cause[:-3] + rng.normal(0, 0.1, (1200, 2))
    cause[rng.integers(1200, size=60), 0] = effect[rng.integers(1200, size=60), 1] = np.nan
    result = ccm(cause=cause, effect=effect)
    assert result.p_value < 0.05 and result.skill[-1] > 0.85 and result.lag == 3


def test_parameters_depend_on_the_effect_alone():
    rng = np.random.default_rng(0)
    x, y = generate_logistic_maps(rng, 500)
    linked, other = ccm(cause=x, effect=y), ccm(cause=rng.normal(size=500).cumsum(), effect=y)
    assert all(getattr(linked, name) == getattr(other, name) for name in FIXED_EMBEDDING)


EDGE_CASES = {
    "noise": lambda rng: generate_autoregressive(rng, 400, 0.7),
    "saturated": lambda rng: generate_autoregressive(rng, 400, 0.9).clip(-0.5, 0.5),
    "periodic": lambda rng: np.sin(2 * np.pi * np.arange(400) / 20),
    "counts": lambda rng: rng.poisson(3, 400),
}


@functools.cache
def compute_unscaled_result(kind):
    rng = np.random.default_rng(0)
    effect = EDGE_CASES[kind](rng)
    cause = np.roll(effect, -2) + rng.normal(size=400)
    return cause, effect, ccm(cause=cause, effect=effect)


@given(
    kind=st.sampled_from(list(EDGE_CASES)),
    scale=st.sampled_from([1e-300, 1e-9, -0.37, 1e12, 1e300]),
    shift=st.floats(-50, 50),
)
def test_results_are_invariant_to_units(kind, scale, shift):
    cause, effect, expected = compute_unscaled_result(kind)
    actual = ccm(cause=(cause - shift) * scale, effect=(effect + shift) * scale)
    np.testing.assert_allclose(actual.skill, expected.skill, atol=1e-6, equal_nan=False)
    for name in ("p_value", "lag", "dimension"):
        assert getattr(actual, name) == getattr(expected, name)


NOISE = np.random.default_rng(0).normal(size=100)


@pytest.mark.parametrize(
    "overrides, message",
    [
        ({"cause": np.full(100, 0.1)}, "cause is constant"),
        ({"effect": NOISE[:99]}, "unequal lengths: 100 and 99"),
        ({"effect": [NOISE, NOISE]}, "unequal numbers of episodes"),
        ({"effect": np.r_[NOISE[:99], np.inf]}, "effect is infinite at step 99"),
        ({"effect": NOISE * np.nan}, "NaN at every step"),
        ({"cause": NOISE[:5], "effect": NOISE[:5]}, "too short"),
        ({"cause": [], "effect": []}, "too short"),
        ({"dimension": 8, "delay": 20}, "too short"),
        ({"cause": ["a"] * 100}, "real numbers"),
        (
            {"dimension": 3, "library_sizes": [3, 50]},
            "library of 3 is smaller than the 4 neighbours",
        ),
        ({"library_sizes": [101]}, "library size must be from"),
        ({"exclusion": 60}, "exclusion of 60 steps leaves"),
        ({"lag": 100}, "lag must be from"),
        ({"dimension": 0}, "dimension must be from 1"),
        ({"cause": np.zeros(2_000_001)}, "limits are"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(overrides, message):
    with pytest.raises(ValueError, match=message):
        ccm(**{"cause": NOISE, "effect": NOISE[::-1]} | overrides)


def test_all_pairs_equals_each_pair_and_finds_the_one_link():
    rng = np.random.default_rng(1)
    x, y = generate_logistic_maps(rng, 3000)
    series = {
        "x": x,
        "y": y,
        "noise": np.where(rng.random(3000) < 0.02, np.nan, rng.normal(size=3000)),
    }
    pairs = ccm_all_pairs(series)
    assert np.argwhere(pairs.significant).tolist() == [[0, 1]]
    for i, j in np.argwhere(~np.eye(3, dtype=bool)):
        result = ccm(cause=series[pairs.names[i]], effect=series[pairs.names[j]], samples=1)
        assert (pairs.skill[i, j], pairs.p_value[i, j]) == pytest.approx(
            (result.skill[-1], result.p_value)
        )


def test_q_values_count_untested_pairs_as_hypotheses():
    q_values = _adjust_p_values(np.array([0.04, np.nan, 0.01, 0.9, 0.03]))
    np.testing.assert_allclose(q_values, [0.04 * 5 / 3, np.nan, 0.05, 1, 0.04 * 5 / 3])


@pytest.mark.slow
def test_200_000_points_take_under_a_gigabyte(python):
    # Surrogates are processed in batches of 20 here, so more of them would need no more memory.
    code = """
import re, numpy as np
from collab_wrappers import ccm
x = np.random.default_rng(0).normal(size=200_002)
print(ccm(cause=x[2:], effect=x[:-2], surrogates=99).p_value)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    p_value, kilobytes = map(float, python("-c", code).split())
    assert p_value < 0.05 and kilobytes < 1e6


def test_repeated_episodes_are_skipped():
    causes, effects = np.random.default_rng(0).normal(size=(2, 5, 60)).tolist()
    expected = ccm(cause=causes, effect=effects)
    with pytest.warns(UserWarning, match="Skipped 10 of 15 episodes"):
        actual = ccm(cause=causes * 3, effect=effects * 3)
    assert (actual.p_value, actual.skill[-1]) == pytest.approx(
        (expected.p_value, expected.skill[-1])
    )
