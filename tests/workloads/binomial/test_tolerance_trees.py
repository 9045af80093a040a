"""The trinomial trees behind `tolerance=`, against formulas, quadrature and the integral method."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import equikern as ek
from benchmarks.standard_batch import tolerance_batch
from tests.samples import PUT, eventful_batch

MINUTE = 1 / (365 * 24 * 60)
NEGLIGIBLE = {"dividends": [(0.01, 1e-12)]}
"""This dividend changes no price, and sends a plain American to a tree."""
GREEKS_ERRORS = np.array([1e-4, 1e-3, 1e-3, 0.1, 0.1, 0.1])
"""What a tolerance of 1e-4 allows in the price and each Greek."""

normal = np.vectorize(NormalDist().cdf)


@pytest.fixture
def fastest(all_devices):
    return next((name for name in all_devices if name != "numpy"), "numpy")


def black_scholes(sign, spot, expiry, volatility, strike=100, rate=0.05):
    deviation = volatility * math.sqrt(expiry)
    upper = (np.log(np.maximum(spot, 1e-300) / strike) + rate * expiry) / deviation + deviation / 2
    cash = strike * math.exp(-rate * expiry) * normal(sign * (upper - deviation))
    return sign * (spot * normal(sign * upper) - cash)


def discounted_mean(value, time, volatility, spot=100, rate=0.05):
    """Return what `value(spot)` at `time` is worth today, by the trapezoidal rule."""
    moves = np.linspace(-8, 8, 20_001)
    spots = spot * np.exp(rate * time - volatility**2 * time / 2 + volatility * time**0.5 * moves)
    density = np.exp(-(moves**2) / 2) / math.sqrt(2 * math.pi)
    return math.exp(-rate * time) * np.trapezoid(value(spots) * density, moves)


def assert_within_tolerance(terms, true_price, backend, tolerance=1e-4):
    found = ek.price_with_error(**terms, tolerance=tolerance, backend=backend)
    assert np.all(found.method == ek.PricingMethod.TREE)
    assert np.all(found.error <= tolerance)
    np.testing.assert_allclose(found.price, true_price, rtol=0, atol=tolerance)


@pytest.mark.parametrize("time", [5 * MINUTE, 0.4, 1 - 5 * MINUTE])
def test_one_date_agrees_with_quadrature(device, time):
    def later(sign, spots, dividend=0):
        return black_scholes(sign, np.maximum(spots - dividend, 0), 1 - time, 0.3)

    values = [
        lambda spots: later(-1, spots, 7),
        lambda spots: np.maximum(later(1, spots, 7), spots - 100),
        lambda spots: np.maximum(later(-1, spots), 100 - spots),
        lambda spots: later(-1, spots, 85),  # this dividend often takes the whole spot
    ]
    spots = [100, 122, 86, 100]  # the second and third are near the point of exercise
    terms = PUT | {
        "right": ["put", "call", "put", "put"],
        "exercise": ["european", "american", "bermudan", "european"],
        "spot": spots,
        "volatility": 0.3,
        "dividends": [[(time, amount)] for amount in (7, 7, 0, 85)],
        "exercise_times": [time],
    }
    true = [discounted_mean(f, time, 0.3, spot) for f, spot in zip(values, spots, strict=True)]
    assert_within_tolerance(terms, true, device)


def test_an_escrowed_call_agrees_with_quadrature(device):
    def value(risky):
        return np.maximum(black_scholes(1, risky, 0.6, 0.2), risky + 7 - 100)

    terms = PUT | {"right": "call", "dividends": [(0.4, 7)], "dividend_model": "escrowed"}
    true = discounted_mean(value, 0.4, 0.2, spot=100 - 7 * math.exp(-0.05 * 0.4))
    assert_within_tolerance(terms, true, device, tolerance=1e-5)


def test_plain_americans_agree_with_the_integral_method(fastest):
    batch = tolerance_batch(200) | {"right": ["put", "call"] * 100}
    true = ek.price(**batch, tolerance=1e-6, backend="numpy")
    assert_within_tolerance(batch | NEGLIGIBLE, true, fastest)


@pytest.mark.parametrize(
    "terms",
    [
        {"spot": [80.5, 80.85, 80.9, 81, 81.5, 83]},  # the boundary is at 80.875
        {"spot": [98.4, 98.6, 99, 100], "volatility": 0.06, "rate": 0.12, "expiry": 10},
    ],
    ids=["ordinary", "high carry"],
)
def test_greeks_hold_right_up_to_the_boundary(fastest, terms):
    true = np.array(ek.greeks(**PUT | terms, tolerance=1e-5, backend="numpy"))
    found = np.array(ek.greeks(**PUT | terms | NEGLIGIBLE, tolerance=1e-4, backend=fastest))
    assert np.all(np.abs(found - true) <= GREEKS_ERRORS[:, None])
    assert found[:, 0].tolist() == [100 - terms["spot"][0], -1, 0, 0, 0, 0]
    assert found[2, -3] > 0.03


@pytest.mark.parametrize("model", ["spot", "escrowed"])
def test_greeks_are_the_derivatives_of_the_price(fastest, model):
    def price(spot=100, volatility=0.2, rate=0.05, passed=0):
        market = {"spot": spot, "volatility": volatility, "rate": rate, "expiry": 1 - passed}
        dividends = [(0.3 - passed, 2), (0.8 - passed, 2)]
        return PUT | market | {"dividends": dividends, "dividend_model": model, "backend": fastest}

    def pair(name, centre, bump):
        return [ek.price(**price(**{name: centre + b}), tolerance=1e-5) for b in (-bump, bump)]

    found = ek.greeks(**price(), tolerance=1e-4)
    assert found.price == ek.price(**price(), tolerance=1e-4)
    below, above = pair("spot", 100, 0.5)
    differences = [found.price, above - below, (above + below - 2 * found.price) / 0.25]
    for name, centre in (("passed", 0), ("volatility", 0.2), ("rate", 0.05)):
        differences += [np.diff(pair(name, centre, 1e-3))[0] / 2e-3]
    assert np.all(np.abs(np.array(found) - differences) <= GREEKS_ERRORS)


def test_two_boundaries_agree_with_a_fine_binomial_tree(fastest):
    terms = PUT | {"spot": [20, 32, 50, 85, 100], "rate": -0.02, "dividend_yield": -0.06}
    terms |= {"volatility": 0.15, "expiry": 2}
    true = ek.price(**terms, steps=10_000, refine="richardson", backend=fastest)
    assert_within_tolerance(terms, true, fastest)
    found = ek.price(**terms, tolerance=1e-4, backend=fastest)
    assert (found == 100 - np.array(terms["spot"])).tolist() == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("terms", "true"),
    [
        ({"exercise": "european", "dividends": [(0, 3)]}, black_scholes(-1, 97, 1, 0.2)),
        ({"right": "call", "spot": 150, "dividends": [(0, 20)]}, 50),
        ({"right": "call", "dividends": [(1, 3)]}, black_scholes(1, 100, 1, 0.2)),
        ({"exercise": "european", "dividends": [(1, 3)]}, black_scholes(-1, 100, 1, 0.2, 103)),
        ({"exercise": "bermudan", "spot": 60, "exercise_times": [0], "dividends": [(0, 5)]}, 45),
        ({"dividends": [(0, 500)]}, 100),
        ({"exercise": "european", "dividends": [(0.5, 1e4)]}, 100 * math.exp(-0.05)),
        ({"exercise": "european", "spot": 0, "dividends": [(0.5, 1)]}, 100 * math.exp(-0.05)),
        ({"right": "call", "strike": 0, "dividends": [(0.5, 1)]}, 100),
        ({"volatility": 0, "dividends": [(0.5, 9)]}, 109 * math.exp(-0.025) - 100),
        ({"volatility": 1e-9, "right": "call", "dividends": [(0.5, 9)]}, -100 * math.expm1(-0.025)),
    ],
    ids=lambda terms: str(terms) if isinstance(terms, dict) else "",
)
def test_the_model_at_its_edges(device, terms, true):
    found = ek.price_with_error(**PUT | terms, tolerance=1e-4, backend=device)
    assert abs(found.price - true) <= found.error + 1e-12 <= 1e-4


def test_exercise_on_an_ex_date_comes_after_the_dividend(fastest):
    terms = PUT | {"right": "call", "exercise": "bermudan", "exercise_times": [0.5]}
    together = terms | {"dividends": [(0.5, 4), (0.5, 6)]}
    held = discounted_mean(lambda spots: black_scholes(1, spots - 10, 0.5, 0.2), 0.5, 0.2)
    assert_within_tolerance(together, held, fastest)

    def value(spots):
        return np.maximum(black_scholes(1, spots - 10, 0.5, 0.2), spots - 100)

    just_after = terms | {"dividends": [(0.5 + MINUTE, 10)]}
    assert_within_tolerance(just_after, discounted_mean(value, 0.5, 0.2), fastest)


def test_at_no_volatility_a_put_waits_for_its_best_moment(fastest):
    time = math.log(0.15 / 0.05) / 0.1
    true = 100 * (math.exp(-0.05 * time) - math.exp(-0.15 * time))
    terms = PUT | NEGLIGIBLE | {"volatility": 0, "dividend_yield": 0.15}
    assert_within_tolerance(terms | {"expiry": np.linspace(12, 60, 25)}, true, fastest)


def test_many_exercise_dates_approach_the_american_in_proportion(fastest):
    """A Bermudan falls short by about a constant over its number of dates."""
    terms = PUT | {"tolerance": 1e-5, "backend": fastest}
    half, full = (
        ek.price(**terms, exercise="bermudan", exercise_times=np.arange(1, dates + 1) / dates)
        for dates in (500, 1000)
    )
    american = ek.price(**terms)
    assert half < full < american - 1e-4
    assert abs(2 * full - half - american) < 3e-5


def test_dates_too_close_to_resolve_count_as_one(fastest):
    def value(spots):
        return np.maximum(black_scholes(-1, spots, 0.6, 0.2), 100 - spots)

    terms = PUT | {"exercise": "bermudan", "exercise_times": 0.4 + 1e-9 * np.arange(100)}
    assert_within_tolerance(terms, discounted_mean(value, 0.4, 0.2), fastest)


def test_a_dividend_may_land_on_a_boundary_with_a_thin_layer(fastest):
    """Coarse trees can agree on a wrong price here. Exercise before the ex-date never pays."""
    terms = PUT | {"spot": 100.976, "expiry": 4.066, "rate": 0.1426, "dividend_yield": 0.0162}
    terms |= {"volatility": 0.018, "dividends": [(1.359, 20.2)], "dividend_model": "escrowed"}

    def value(risky):
        later = terms | {"spot": risky, "expiry": 4.066 - 1.359, "dividends": []}
        return ek.price(**later, tolerance=1e-6, backend=fastest)

    carry = 0.1426 - 0.0162
    risky = 100.976 - 20.2 * math.exp(-carry * 1.359)
    true = discounted_mean(value, 1.359, 0.018, risky, carry) * math.exp(-0.0162 * 1.359)
    assert_within_tolerance(terms, true, fastest)


@pytest.mark.parametrize("term", ["spot", "strike"])
def test_no_butterfly_is_negative(fastest, term):
    """The tolerance is such that half of the ladder needs a fourth tree."""
    terms = PUT | {"volatility": 0.5, "expiry": 3, "rate": 0.08, term: np.arange(80, 120, 0.1)}
    terms |= {"dividends": [(0.4, 1), (1.2, 1), (2, 1), (2.8, 1)], "backend": fastest}
    tolerance = float(np.median(ek.price_with_error(**terms, tolerance=1).error))
    found = ek.price_with_error(**terms, tolerance=tolerance)
    butterflies = np.diff(found.price, 2)
    assert butterflies.min() > 0
    assert np.abs(np.diff(butterflies)).max() < 0.05 * butterflies.mean()


def rows_of(batch, rows):
    return {name: column[rows] if np.ndim(column) else column for name, column in batch.items()}


@pytest.mark.parametrize("model", ["spot", "escrowed"])
def test_backends_agree_and_a_row_has_the_bits_that_it_has_alone(all_devices, model):
    batch = eventful_batch(8) | {"dividend_model": model, "tolerance": 1e-3}
    batch["volatility"] = np.maximum(batch["volatility"], 0.05)
    found = {device: np.array(ek.greeks(**batch, backend=device)) for device in all_devices}
    for device, own in found.items():
        assert np.all(np.abs(own - found["numpy"]) <= 0.01 * GREEKS_ERRORS[:, None])
        some = [7, 2]
        alone = np.array(ek.greeks(**rows_of(batch, some), backend=device))
        assert np.array_equal(alone, own[:, some])


def test_an_option_too_wide_for_any_tree_gets_a_warning_and_a_finite_price(device):
    terms = PUT | {"spot": 90, "rate": -0.01, "dividend_yield": -0.04, "volatility": [0.2, 1e3]}
    with pytest.warns(ek.AccuracyWarning, match="row 1"):
        found = ek.price_with_error(**terms, tolerance=1e-3, backend=device)
    assert found.error[0] <= 1e-3
    assert (found.price[1], found.error[1]) == (10, math.inf)
