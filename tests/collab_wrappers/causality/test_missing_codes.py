import numpy as np
import pytest

from collab_wrappers import ccm

STEP_COUNT = 400
pytestmark = pytest.mark.filterwarnings("error")


def compute_skill(cause, effect):
    return ccm(cause=cause, effect=effect, dimension=2, surrogates=0, samples=1).skill[-1]


@pytest.mark.parametrize(
    "code, distribution, parameters, fraction",
    [
        (-999, "normal", (0, 1), 0.1),
        (-999, "normal", (0, 800), 0.1),
        (9999, "normal", (0, 1), 0.5),
        (-9999, "poisson", (3,), 0.3),
        (np.float32(-99.9), "normal", (0, 1), 0.1),
        (99, "binomial", (1, 0.5), 0.1),
        (1e20, "normal", (0, 1), 0.3),
        (-1, "gamma", (2, 30), 0.3),
        (0, "normal", (1013, 5), 0.1),
        (-273.15, "normal", (20, 2), 0.1),
    ],
)
def test_missing_code_is_equivalent_to_nan(code, distribution, parameters, fraction):
    rng = np.random.default_rng(0)
    series = getattr(rng, distribution)(*parameters, size=(2, STEP_COUNT)).astype(float)
    missing = rng.random(STEP_COUNT) < fraction
    expected = compute_skill(*np.where(missing, np.nan, series))
    with pytest.warns(UserWarning, match=f"at {missing.sum()} of 400 steps.*like NaN"):
        assert compute_skill(*np.where(missing, code, series)) == expected


def test_link_is_found_despite_two_codes_in_one_series():
    rng = np.random.default_rng(0)
    driver = rng.normal(size=STEP_COUNT)
    cause = np.choose(rng.choice(3, STEP_COUNT, p=[0.9, 0.05, 0.05]), [driver, -999, 9999])
    with pytest.warns(UserWarning, match="cause is exactly (-999|9999) "):
        result = ccm(cause=cause, effect=np.roll(driver, 2), surrogates=99)
    assert result.lag == 2 and result.p_value <= 0.05 and result.skill[-1] > 0.9


@pytest.mark.parametrize(
    "transform",
    [
        np.sign,
        np.round,
        lambda noise: 999 * (noise > 1),
        lambda noise: noise.clip(-1, 1),
        lambda noise: (10 * noise).clip(-1, 1),
        lambda noise: noise.clip(0) ** 2,
        lambda noise: np.exp(5 + 1.2 * noise).clip(max=999),
        lambda noise: (80 + 15 * noise).round().clip(0, 99),
        lambda noise: np.sin(np.pi / 2 * (9 * noise).round()),
    ],
)
def test_discrete_and_saturating_series_keep_every_step(transform):
    cause, effect = transform(np.random.default_rng(0).normal(size=(2, STEP_COUNT)))
    result = ccm(cause=cause, effect=effect, dimension=1, surrogates=0, samples=1)
    assert result.library_sizes[-1] == STEP_COUNT


def test_off_state_of_a_switched_signal_is_kept_with_a_warning():
    rng = np.random.default_rng(0)
    power = (rng.random(STEP_COUNT // 10) < 0.7).repeat(10) * rng.normal(100, 2, STEP_COUNT)
    with pytest.warns(UserWarning, match="cause is exactly 0 .* read as data"):
        assert compute_skill(power, power + rng.normal(size=STEP_COUNT)) > 0.95
