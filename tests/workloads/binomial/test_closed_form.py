"""The closed form and its inverse, against Black-Scholes' formula in 60 digits or more."""

import functools
import itertools
import math

import mpmath
import numpy as np
import pytest

import equikern as ek
from equikern.plugin import PricingJob, run
from equikern.workloads.binomial.device import DevicePricer
from equikern.workloads.binomial.payoffs import COLUMNS, OptionTerms
from equikern.workloads.binomial.tolerance import closed_form
from equikern.workloads.binomial.tolerance.closed_form import normal

EPSILON = np.finfo(float).eps
AT_THE_MONEY = {"spot": 100, "strike": 100, "expiry": 1, "rate": 0, "volatility": 0.2}


def terms_of(call=True, american=False, dividend_yield=0, early=None, cash=0, escrowed=0, **given):
    given = AT_THE_MONEY | given | {"dividend_yield": dividend_yield}
    flags = [np.array(each, bool, ndmin=1) for each in (call, american, early or american)]
    numbers = [given[name] for name in COLUMNS[2:]] + [np.add(cash, escrowed), escrowed]
    numbers = [np.array(each, float, ndmin=1) for each in numbers]
    return OptionTerms(*flags[:2], *numbers[:6], flags[2], *numbers[6:])


def rows_of(terms, rows):
    return OptionTerms(*(column[rows] if column.size > 1 else column for column in terms))


def computed(device, function, terms, *arguments):
    def compute(engine):
        own = OptionTerms(*map(engine.device.asarray, terms))
        found = function(DevicePricer(engine), own, *arguments)
        found = (found.price, found.error, *found.greeks) if hasattr(found, "price") else found
        return np.array([engine.device.to_host(each) for each in found])

    with ek.use(device), np.errstate(all="ignore"):
        return run(PricingJob(count=terms.spot.size, steps=1), compute)


def values(device, terms, greeks=False, duration=0.0):
    return computed(device, closed_form.value_by_formula, terms, greeks, duration)


def implied(device, terms, quotes, dtype=float):
    quotes = np.array(quotes, float, ndmin=1)
    return computed(device, closed_form.implied_by_formula, terms, quotes, np.dtype(dtype))


def exact_price(call, spot, strike, expiry, rate, dividend_yield, volatility):
    stock = spot * mpmath.exp(-dividend_yield * expiry)
    bond, sign = strike * mpmath.exp(-rate * expiry), 1 if call else -1
    deviation = volatility * mpmath.sqrt(expiry)
    upper = mpmath.log(stock / bond) / deviation + deviation / 2
    held, owed = (mpmath.ncdf(sign * each) for each in (upper, upper - deviation))
    return sign * (stock * held - bond * owed)


def exact_rows(terms):
    for call, _, *numbers in np.broadcast(*terms[:8]):
        yield call, [mpmath.mpf(float(each)) for each in numbers]


@functools.cache
def wide_options(count, carry):
    """Return options of all deviations, from the money to 37 deviations out of it or 6 into it.

    With them come their true prices, and the logarithmic derivatives of those by the volatility
    and by the rate and yield. An error of one ulp in those terms is as good as exact.
    """
    uniform = np.random.default_rng(count).uniform
    deviation = np.exp(uniform(np.log(np.where(uniform(size=count) < 0.3, 1e-9, 0.02)), 2.3))
    out = np.where(uniform(size=count) < 0.6, uniform(-6, 8, count), 37 * uniform(size=count) ** 4)
    out[::20] = 0
    call, expiry = uniform(size=count) < 0.5, np.exp(uniform(-9, 4, count))
    rate, dividend_yield = uniform(-0.1, 0.3, (2, count)) * carry
    log_ratio = np.where(call, -out, out) * deviation - (rate - dividend_yield) * expiry
    terms = terms_of(
        call=call,
        spot=100 * np.exp(log_ratio),
        expiry=expiry,
        rate=rate,
        dividend_yield=dividend_yield,
        volatility=deviation / np.sqrt(expiry),
    )
    facts = []
    with mpmath.workdps(70):
        for call, numbers in exact_rows(terms):
            price, step, moves = exact_price(call, *numbers), mpmath.mpf(10) ** -25, []
            for index in (5, 3, 4):
                moved = [each * (1 + step * (at == index)) for at, each in enumerate(numbers)]
                moves.append(abs(exact_price(call, *moved) / price - 1) / step)
            facts.append([price, moves[0], moves[1] + moves[2]])
    normal_rows = np.array(facts, float)[:, 0] > 1e-300  # a subnormal price has few digits
    return rows_of(terms, normal_rows), *np.array(facts, float)[normal_rows].T


SAMPLES = [(300, False), (300, True)]
SAMPLES += [pytest.param(5000, carry, marks=pytest.mark.long) for carry in (False, True)]


@pytest.mark.parametrize(("count", "carry"), SAMPLES)
def test_prices_keep_their_relative_accuracy(device, count, carry):
    terms, exact, by_volatility, by_rates = wide_options(count, carry)
    price, error = values(device, terms)
    assert exact.min() < 1e-200
    assert (abs(price / exact - 1) <= 4 * EPSILON * (1 + by_volatility + by_rates)).all()
    assert (abs(price - exact) <= error / 2).all()


@pytest.mark.parametrize(("count", "carry"), SAMPLES)
def test_a_volatility_has_all_the_digits_that_its_quote_holds(device, count, carry):
    terms, quotes, by_volatility, by_rates = wide_options(count, carry)
    volatility, status = implied(device, terms, quotes)
    solved = status == ek.Status.OK
    assert solved.mean() > 0.9
    assert (status[~solved] == ek.Status.NO_TIME_VALUE).all()
    assert (by_volatility[~solved] < 1).all()  # they are all in the money
    allowed = 4 * EPSILON * (1 + (1 + by_rates) / by_volatility)
    assert (abs(volatility / terms.volatility - 1) <= allowed)[solved].all()


def test_two_corrections_are_enough_everywhere(device):
    small = np.geomspace(1e-9, 0.1, 30)
    z = np.r_[np.linspace(-5, 8, 261), np.linspace(8, 36, 57), small, -small]
    z, deviation = np.meshgrid(z, np.r_[np.geomspace(1e-14, 0.1, 40), np.linspace(0.1, 10, 200)])
    distance = (z + deviation / 2) * deviation
    z, distance, deviation = (each[distance >= 0] for each in (z, distance, deviation))
    terms = terms_of(rate=-distance, volatility=deviation)
    quotes, _ = values(device, terms)
    volatility, status = implied(device, terms, quotes)
    assert not status.any()
    vega = 100 * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    allowed = 2 * 4 * EPSILON * (deviation + quotes / vega)  # the price is rounded too
    assert (abs(volatility - deviation) <= allowed).all()


@pytest.mark.parametrize("quote", [1e-30, 1e-289, 1e-300, 5e-324])
@pytest.mark.parametrize("scale", [1, 1e100])
def test_the_least_quotes_out_of_the_money_are_solved(device, quote, scale):
    terms = terms_of(spot=scale, strike=scale * np.array([1 + 1e-12, 1.01, 3, 1e20]))
    volatility, status = implied(device, terms, quote)
    assert not status.any()
    with mpmath.workdps(60):
        for call, (*others, found) in exact_rows(terms._replace(volatility=volatility)):
            low, high = (exact_price(call, *others, found * (1 + d)) for d in (-1e-15, 1e-15))
            assert low < quote < high


def test_a_tiny_quote_at_the_money_is_proportional_to_its_volatility(device):
    quotes = np.array([1e-20, 1e-100, 1e-180])
    volatility, _ = implied(device, terms_of(), quotes)
    np.testing.assert_allclose(volatility, quotes / 100 * math.sqrt(2 * math.pi), rtol=1e-15)


@pytest.mark.parametrize(
    ("changes", "quote", "dtype", "status"),
    [
        ({"strike": 90}, 9.99, float, "BELOW_INTRINSIC"),
        ({"strike": 90}, 10 - 1e-11, float, "NO_TIME_VALUE"),
        ({"strike": 90}, 10 + 1e-11, float, "NO_TIME_VALUE"),
        ({"strike": 90}, 10 + 1e-9, float, "OK"),
        ({"strike": 90}, 10 + 1e-9, np.float32, "NO_TIME_VALUE"),
        ({"strike": 110}, 0, float, "NO_TIME_VALUE"),
        ({}, 0, float, "NO_TIME_VALUE"),
        ({}, 99.9999, float, "OK"),
        ({}, 99.9999, np.float32, "ABOVE_MAXIMUM"),
        ({}, 99.99999, float, "ABOVE_MAXIMUM"),
        ({}, 100, float, "ABOVE_MAXIMUM"),
        ({}, 1e300, float, "ABOVE_MAXIMUM"),
        ({"escrowed": 5}, 96, float, "ABOVE_MAXIMUM"),
        ({"expiry": 1e-90}, 5, np.float32, "ABOVE_MAXIMUM"),
        ({"expiry": 0}, 5, float, "ABOVE_MAXIMUM"),
        ({"expiry": 0, "strike": 95}, 5, float, "NO_TIME_VALUE"),
        ({"strike": 0}, 100, float, "NO_TIME_VALUE"),
        ({"spot": 0}, 1, float, "ABOVE_MAXIMUM"),
        ({"spot": 0, "call": False, "american": True, "rate": 0.1}, 95, float, "BELOW_INTRINSIC"),
        *(({}, quote, float, "INVALID") for quote in (-1e-300, math.nan, math.inf)),
    ],
)
def test_statuses(device, changes, quote, dtype, status):
    (volatility,), (found,) = implied(device, terms_of(**changes), quote, dtype)
    assert ek.Status(found).name == status
    assert math.isnan(volatility) == (status != "OK")


@functools.cache
def escrowed_options():
    """Return options with a dividend of 2 halfway, and their Greeks by exact differentiation."""
    uniform = np.random.default_rng(2).uniform
    expiry, (rate, dividend_yield) = np.exp(uniform(-7, 3, 40)), uniform(-0.05, 0.15, (2, 40))
    volatility = np.exp(uniform(-4, 0.5, 40))
    escrowed = 2 * np.exp((dividend_yield - rate) * expiry / 2)
    terms = terms_of(
        call=np.arange(40) % 2,
        spot=escrowed + 100 * np.exp(uniform(-2, 2, 40) * volatility * np.sqrt(expiry)),
        expiry=expiry,
        rate=rate,
        dividend_yield=dividend_yield,
        volatility=volatility,
        escrowed=escrowed,
    )

    def price(call, strike, expiry, dividend_yield, spot, passed, volatility, rate):
        risky = spot - 2 * mpmath.exp((dividend_yield - rate) * (expiry / 2 - passed))
        return exact_price(call, risky, strike, expiry - passed, rate, dividend_yield, volatility)

    orders, greeks = [(1, 0, 0, 0), (2, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)], []
    with mpmath.workdps(30):
        for call, (spot, strike, years, r, q, sigma) in exact_rows(terms):
            function = functools.partial(price, call, strike, years, q)
            greeks.append([mpmath.diff(function, (spot, 0, sigma, r), each) for each in orders])
    return terms, escrowed * expiry / 2, np.array(greeks, float).T


def test_greeks_are_within_their_error(device):
    terms, duration, exact = escrowed_options()
    _, error, *greeks = values(device, terms, True, duration)
    units = np.array([100, 100, 1, 1, 1])[:, None] / 1000
    assert (abs(greeks - exact) * units <= error / 2).all()
    assert error.max() < 1e-9


def test_degenerate_options_have_the_greeks_of_the_trees(device):
    axes = [(0, 1), (0, 1), (0, 90, 100), (0, 100), (0, 2), (-0.02, 0, 0.05), (-0.03, 0.04)]
    grid = dict(zip(COLUMNS, np.array([*itertools.product(*axes, (0, 0.3))]).T, strict=True))
    terms = terms_of(**grid, early=[*grid["american"]])
    kept = closed_form.has_formula(np, terms)
    assert kept[terms.spot * terms.strike * terms.expiry == 0].all()
    terms = rows_of(terms, kept)
    price, error, *greeks = values(device, terms, True)
    expected = ek.greeks(
        right=np.where(terms.call, 1, -1),
        exercise=np.where(terms.american, "american", "european"),
        **{name: getattr(terms, name) for name in COLUMNS[2:]},
        backend=device,
        steps=100,
    )
    certain = terms.spot * terms.strike * terms.expiry * terms.volatility == 0
    np.testing.assert_allclose(price[certain], expected.price[certain], atol=1e-9)
    np.testing.assert_allclose(greeks[:4], expected[1:5], rtol=1e-3, atol=1e-3)
    # At a spot of 0, an American put's rho jumps as the rate passes 0, so it has no value there.
    smooth = ~(terms.american & ~terms.call & (terms.spot == 0) & (terms.rate == 0))
    np.testing.assert_allclose(greeks[4][smooth], expected.rho[smooth], rtol=1e-3, atol=1e-3)
    assert error.max() < 1e-11


def test_extreme_terms_give_finite_prices_and_no_nan(device):
    sizes, growths = (0, 5e-324, 1e-200, 1, 1e200, 1.7e308), (-50, 0, 1000)
    axes = [(0, 1), sizes, sizes, (1e-300, 1, 1e300), growths, growths, (0, 1e-300, 1, 1e300)]
    call, spot, strike, expiry, rate, income, volatility = np.array([*itertools.product(*axes)]).T
    columns = spot, strike, expiry, rate / expiry, income / expiry, volatility
    terms = terms_of(call, **dict(zip(COLUMNS[2:], columns, strict=True)))
    price, error = values(device, terms)
    assert ((price >= 0) & (price < math.inf) & (error >= 0)).all()
    _, error, *greeks = values(device, terms, True)
    assert (np.isfinite(greeks).all(axis=0) | (error == math.inf)).all()
    volatility, status = implied(device, terms, price)
    again, _ = values(device, terms._replace(volatility=np.nan_to_num(volatility)))
    np.testing.assert_allclose(again[status == 0], price[status == 0], rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"call": False, "rate": 0.1}, True),
        ({"escrowed": 2}, True),
        ({"cash": 2}, False),
        ({"cash": 2, "expiry": 0}, False),
        ({"american": True, "rate": 0.1}, True),
        ({"american": True, "rate": 0.1, "escrowed": 2}, False),
        ({"american": True, "rate": -0.1}, False),
        ({"american": True, "rate": -0.1, "call": False}, True),
        ({"american": True, "rate": -0.1, "dividend_yield": -0.2, "call": False}, False),
        ({"early": True, "rate": 0.1}, True),
        ({"early": True, "dividend_yield": 0.1}, False),
        ({"early": True, "dividend_yield": 0.1, "strike": 0}, False),
        ({"early": True, "dividend_yield": 0.1, "expiry": 0}, True),
    ],
)
def test_which_options_have_a_formula(changes, expected):
    assert closed_form.has_formula(np, terms_of(**changes, volatility=math.nan)) == [expected]


def test_bits_depend_neither_on_the_batch_nor_on_asking_for_greeks(device):
    terms, quotes, _, _ = wide_options(300, True)
    whole, solved = values(device, terms, True), implied(device, terms, quotes)
    np.testing.assert_array_equal(values(device, terms)[0], whole[0])
    for rows in ([7], [299], range(3, 20), range(299, 0, -3), np.arange(20_000) % 300):
        some = rows_of(terms, rows)
        np.testing.assert_array_equal(values(device, some, True), whole[:, rows])
        np.testing.assert_array_equal(implied(device, some, quotes[rows]), solved[:, rows])


def test_the_normal_distribution():
    z = np.linspace(-37, 9, 369)  # eighths, whose squares are exact
    with mpmath.workdps(30):
        exact = np.array([mpmath.ncdf(each) for each in z], float)
    np.testing.assert_allclose(normal.normal_probability(np, z), exact, rtol=4 * EPSILON)
    assert normal.normal_probability(np, np.array([-np.inf, np.inf])).tolist() == [0, 1]


@pytest.mark.parametrize("coefficients", [normal.PRECISE, normal.ROUGH])
def test_the_coefficients_are_those_that_their_description_gives(coefficients):
    def polynomial(y):
        z = 9 / (1 - y) - 5
        return (z + 5) * mpmath.ncdf(-z) * mpmath.exp(z * z / 2)

    degree = len(coefficients) - 1
    with mpmath.workdps(50):
        nodes = [mpmath.cospi(mpmath.mpf(2 * k + 1) / (2 * degree)) for k in range(degree)]
        slopes = mpmath.matrix([[(k + 1) * y**k for k in range(degree)] for y in nodes])
        rest = mpmath.lu_solve(slopes, [mpmath.diff(polynomial, y) for y in nodes])
        assert coefficients == tuple(map(float, [polynomial(mpmath.mpf(0)), *rest]))
