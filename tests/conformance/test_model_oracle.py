"""The oracle for true values agrees with formulas, quadrature, QuantLib and itself."""

import math

import numpy as np
import pytest

from benchmarks import peers
from equikern.conformance.binomial.cases import PUT
from equikern.conformance.binomial.formulas import black_scholes_greeks
from equikern.conformance.binomial.model import collocation
from equikern.conformance.binomial.model.option import Option
from equikern.conformance.binomial.model.truth import FIELDS, solver_for, true_values

CALL = PUT | {"right": "call"}
MARKET = ("right", "spot", "strike", "expiry", "rate", "volatility", "dividend_yield")


def truth(row, accuracy=1e-7, **settings):
    values, errors = true_values([Option.of(row)], accuracy, **{"levels": 3} | settings)
    return values[0], errors[0]


def assert_covered(row, wanted, most_error, **settings):
    """The oracle's estimate of its error must be small, and no less than its real error."""
    values, errors = truth(row, greeks=np.size(wanted) > 1, **settings)
    assert np.all(np.abs(values - wanted) <= errors + 1e-10), (values, wanted, errors)
    assert np.all(errors <= most_error), errors


def black_scholes(sign, spot, strike, expiry, rate=0.05, volatility=0.2):
    deviation, normal = volatility * math.sqrt(expiry), np.vectorize(math.erfc)
    d1 = (np.log(spot / strike) + rate * expiry) / deviation + deviation / 2
    stock, bond = (normal(-sign * d / math.sqrt(2)) / 2 for d in (d1, d1 - deviation))
    return sign * (spot * stock - strike * math.exp(-rate * expiry) * bond)


def expected(value, spot, time, rate=0.05, volatility=0.2):
    """Discount the mean of a function of the spot at one time, by the trapezium rule."""
    draws, spacing = np.linspace(-8, 8, 40_001, retstep=True)
    spots = spot * np.exp((rate - volatility**2 / 2) * time + volatility * math.sqrt(time) * draws)
    density = np.exp(-(draws**2) / 2 - rate * time) / math.sqrt(2 * math.pi)
    return spacing * density @ value(spots)


def test_it_agrees_with_quantlibs_high_precision_scheme():
    pytest.importorskip("QuantLib")
    random = np.random.default_rng(0)
    batch = {
        "spot": random.uniform(70, 130, 12),
        "strike": np.full(12, 100.0),
        "expiry": random.integers(37, 1096, 12) / 365,
        "rate": random.uniform(0.005, 0.1, 12),
        "dividend_yield": random.uniform(0, 0.1, 12),
        "volatility": random.uniform(0.1, 0.6, 12),
    }
    options = [Option.of(PUT | {name: batch[name][i] for name in batch}) for i in range(12)]
    found = true_values(options, 1e-7)
    wanted = peers.quantlib_qdfp(batch, "highPrecisionScheme")()
    assert found.values[:, 0] == pytest.approx(wanted, abs=2e-6)
    assert found.errors.max() <= 1e-7


@pytest.mark.parametrize("spot", [99.1, 100.0, 103.0])
def test_a_long_put_under_a_strong_drift_is_the_perpetual_one(spot):
    rate, volatility = 0.125, 0.05
    power = 2 * rate / volatility**2
    boundary = 100 * power / (1 + power)
    price = (100 - boundary) * (boundary / spot) ** power
    by_power = price * math.log(boundary / spot)
    wanted = [price, -power * price / spot, power * (power + 1) * price / spot**2, 0]
    wanted += [-2 * by_power * power / volatility, by_power * power / rate]
    row = PUT | {"spot": spot, "expiry": 10, "rate": rate, "volatility": volatility}
    values, errors = truth(row, 1e-6, greeks=True)
    assert values == pytest.approx(wanted, rel=1e-6, abs=1e-6)
    assert errors[0] <= 1e-6


@pytest.mark.parametrize("row", [CALL, PUT | {"exercise": "european", "dividend_yield": 0.03}])
def test_the_formula_has_black_scholes_greeks(row):
    wanted = black_scholes_greeks(**{name: row[name] for name in MARKET})
    values, _ = truth(row, greeks=True)
    assert values[1:] == pytest.approx([wanted[name] for name in FIELDS[1:]], rel=1e-12)


def test_an_escrowed_european_has_black_scholes_price_and_greeks():
    row = CALL | {"exercise": "european", "dividends": [(0.3, 4.0)], "dividend_model": "escrowed"}
    greeks = black_scholes_greeks(**{name: row[name] for name in (*MARKET, "dividends")})
    price = black_scholes(1, 100 - 4 * math.exp(-0.05 * 0.3), 100, 1)
    wanted = [price, *(greeks[name] for name in FIELDS[1:])]
    assert_covered(row, wanted, [1e-4, 1e-5, 1e-5, 1e-3, 1e-2, 1e-2], accuracy=1e-4)


@pytest.mark.parametrize("time", [1e-4, 0.6])
def test_a_call_with_one_dividend_matches_quadrature(time):
    def on_the_date(spots):
        return np.maximum(spots - 100, black_scholes(1, spots - 7, 100, 1 - time))

    row = CALL | {"spot": 117.0, "dividends": [(time, 7.0)]}
    assert_covered(row, expected(on_the_date, 117, time), 2e-4)


def test_a_dividend_that_may_take_all_of_the_spot_matches_quadrature():
    def on_the_date(spots):
        return black_scholes(-1, np.maximum(spots - 90, 1e-300), 20, 0.5)

    row = PUT | {"exercise": "european", "strike": 20.0, "dividends": [(0.5, 90.0)]}
    assert_covered(row, expected(on_the_date, 100, 0.5), 2e-4)


def test_a_put_on_a_ruined_stock_is_exercised_at_once():
    row = PUT | {"dividends": [(0.1, 1000.0)]}
    assert_covered(row, 100 * math.exp(-0.05 * 0.1), 1e-6)


def test_a_bermudan_is_exercised_after_the_dividend_of_its_date():
    def on_the_date(spots):
        return np.maximum(103 - spots, black_scholes(-1, spots - 3, 100, 0.6))

    row = PUT | {"exercise": "bermudan", "dividends": [(0.4, 3.0)], "exercise_times": [0.4, 7]}
    assert_covered(row, expected(on_the_date, 100, 0.4), 2e-4)


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        (CALL | {"spot": 150, "dividends": [(0, 20)]}, 50),
        (CALL | {"dividends": [(0, 3)]}, black_scholes(1, 97, 100, 1)),
        (CALL | {"exercise": "european", "dividends": [(1, 3)]}, black_scholes(1, 100, 103, 1)),
        (PUT | {"exercise": "bermudan", "spot": 60, "exercise_times": [0]}, 40),
    ],
)
def test_dates_count_today_and_at_expiry(row, wanted):
    assert_covered(row, wanted, 2e-4)


@pytest.mark.parametrize("row", [PUT | {"spot": 85}, CALL | {"rate": -0.03, "volatility": 0.5}])
def test_the_two_solvers_agree(row):
    """A dividend that is too small to matter sends an option to the finite differences."""
    other = row | {"dividends": [(1.0, 1e-13)]}
    assert [solver_for(Option.of(each)) for each in (row, other)] == ["collocation", "differences"]
    assert_covered(other, truth(row)[0], 1e-4, accuracy=1e-4, levels=4)


def test_with_two_boundaries_a_put_is_held_on_both_sides_and_mirrors_a_call():
    put = PUT | {"rate": -0.02, "dividend_yield": -0.06, "volatility": 0.1}
    gains = [truth(put | {"spot": s}, levels=2)[0][0] - (100 - s) for s in (25, 60, 95)]
    assert (gains[0] > 0.1, gains[1], gains[2] > 0.1) == (True, 0, True)
    call = CALL | {"strike": 25, "rate": -0.06, "dividend_yield": -0.02, "volatility": 0.1}
    assert truth(call)[0] == pytest.approx(truth(put | {"spot": 25})[0], abs=1e-5)


def test_where_collocation_fails_the_finite_differences_take_over(monkeypatch):
    wanted = truth(PUT)[0]
    monkeypatch.setattr(collocation, "_MOST_ITERATIONS", 0)
    assert_covered(PUT, wanted, 2e-4)
    assert truth(PUT, levels=1)[1] == np.inf
