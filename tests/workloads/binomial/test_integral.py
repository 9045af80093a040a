"""The integral method, against QuantLib and the cases that have a formula."""

import itertools

import numpy as np
import pytest

import equikern as ek
from benchmarks import peers
from benchmarks.standard_batch import convert_arrays, tolerance_batch
from tests.samples import PUT

LONG = pytest.mark.long
GREEKS_ALLOWED = np.array([1, 10, 10, 1000, 1000, 1000])[:, None]
"""Each result's allowed error at a strike of 100, as a multiple of the tolerance."""


def hard_batch(count):
    """Puts for every scheme: over decades, with high carry, or with a yield just above the rate."""
    random = np.random.default_rng(4)
    rate = random.choice([0, 1e-6, 0.03, 0.15], count)
    paid = np.where(rate > 0, random.choice([-0.5, 0, 1, 1.2, 3], count) * rate, -0.03)
    return PUT | {
        "right": "put",
        "spot": random.uniform(60, 140, count),
        "expiry": random.choice([1e-3, 0.3, 4, 25], count),
        "rate": rate,
        "dividend_yield": paid,
        "volatility": random.choice([0.01, 0.1, 0.4, 1.0], count),
    }


@pytest.fixture(scope="module")
def by_quantlib():
    return peers.quantlib_qdfp(tolerance_batch(40), "highPrecisionScheme")()


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
def test_it_agrees_with_quantlib_and_knows_its_error(device, by_quantlib, tolerance):
    found = ek.price_with_error(**tolerance_batch(40), tolerance=tolerance, backend=device)
    assert set(found.method) == {ek.PricingMethod.INTEGRAL}
    assert found.error.max() <= tolerance
    assert np.all(np.abs(found.price - by_quantlib) <= found.error + 1e-6)  # QuantLib's own error


def test_a_call_is_the_put_with_its_terms_exchanged(device):
    put = tolerance_batch(20) | {"tolerance": 1e-4, "backend": device}
    call = put | {"right": "call", "spot": put["strike"], "strike": put["spot"]}
    call |= {"rate": put["dividend_yield"], "dividend_yield": put["rate"]}
    np.testing.assert_array_equal(ek.price(**call), ek.price(**put))


@pytest.mark.parametrize(("rate", "paid", "volatility"), [(0.2, 0, 0.02), (0.15, 0.3, 0.05)])
def test_a_long_life_gives_the_perpetual_put(rate, paid, volatility):
    drift = (rate - paid) / volatility**2 - 0.5
    power = -drift - np.sqrt(drift**2 + 2 * rate / volatility**2)
    boundary = 100 * power / (power - 1)
    spot = boundary * np.array([1.00001, 1.001, 1.1])
    terms = {"spot": spot, "rate": rate, "dividend_yield": paid, "volatility": volatility}
    found = ek.greeks(**PUT | terms | {"expiry": 200}, tolerance=1e-6, backend="numpy")
    price = (100 - boundary) * (spot / boundary) ** power
    assert found.price == pytest.approx(price, abs=1e-6)
    assert found.delta == pytest.approx(power * price / spot, abs=1e-5)
    assert found.gamma == pytest.approx(power * (power - 1) * price / spot**2, abs=1e-5)
    assert found.theta == pytest.approx(0, abs=1e-3)


def test_with_no_volatility_a_put_waits_for_the_best_day(device):
    spot, days = np.array([20.0, 45, 70, 130]), np.linspace(0, 20, 400_001)[:, None]
    best = (100 * np.exp(-0.04 * days) - spot * np.exp(-0.1 * days)).max(axis=0)
    terms = {"spot": spot, "expiry": 20, "rate": 0.04, "dividend_yield": 0.1, "volatility": 0}
    assert ek.price(**PUT | terms, tolerance=1e-4, backend=device) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("right", ["put", "call"])
def test_each_greek_is_the_derivative_of_the_price(right):
    terms = hard_batch(40) | {"right": right, "backend": "numpy"}
    terms["volatility"], terms["expiry"] = (
        np.maximum(terms[n], 0.1) for n in ("volatility", "expiry")
    )
    terms["rate"] = np.maximum(terms["rate"], 0.01)
    terms["dividend_yield"] = np.maximum(terms["dividend_yield"], 0.005)

    def slope(name, step, of=lambda terms: ek.price_with_error(**terms, tolerance=1e-6).price):
        low, high = (of(terms | {name: terms[name] + each}) for each in (-step, step))
        return (high - low) / (2 * step)

    found = ek.greeks(**terms, tolerance=1e-5)
    gamma = slope("spot", 0.01, lambda terms: ek.greeks(**terms, tolerance=1e-5).delta)
    assert found.delta == pytest.approx(slope("spot", 0.01), abs=1e-4)
    assert found.gamma == pytest.approx(gamma, abs=1e-4)
    assert found.theta == pytest.approx(-slope("expiry", 1e-3), abs=1e-2)
    assert found.vega == pytest.approx(slope("volatility", 2e-4), abs=1e-2)
    assert found.rho == pytest.approx(slope("rate", 3e-5), abs=1e-2)


def test_gamma_jumps_at_the_boundary_to_what_the_equation_requires():
    terms = PUT | {"tolerance": 1e-6, "backend": "numpy"}
    low, high = 70.0, 100.0
    for _ in range(3):
        spot = np.linspace(low, high, 200)
        found = ek.greeks(**terms | {"spot": spot})
        held = np.argmax(found.gamma > 0)
        low, high = spot[held - 1 : held + 1]
    assert [each[held - 1] for each in found] == [100 - low, -1, 0, 0, 0, 0]
    assert found.gamma[held] == pytest.approx(2 * 0.05 * 100 / (0.2 * high) ** 2, abs=1e-5)
    assert found.delta[held] == pytest.approx(-1, abs=1e-5)


@pytest.mark.parametrize("name", ["spot", "strike"])
@pytest.mark.parametrize("right", ["put", "call"])
def test_a_fine_ladder_is_smooth(device, right, name):
    terms = PUT | {"right": right, "dividend_yield": 0.04, name: np.arange(90, 110, 0.01)}
    butterflies = np.diff(ek.price(**terms, tolerance=1e-4, backend=device), 2) / 0.01**2
    assert butterflies.min() > 0.01
    assert np.abs(np.diff(butterflies, 2)).max() < 1e-6


@LONG
@pytest.mark.parametrize("tolerance", [1e-3, 1e-5])
def test_the_kernels_agree_with_the_array_code(kernel_device, tolerance):
    terms = hard_batch(150) | {"tolerance": tolerance}
    expected = np.array(ek.greeks(**terms, backend="numpy"))
    found = np.array(ek.greeks(**terms, backend=kernel_device))
    on_gpu = kernel_device.startswith(("cuda", "opencl:gpu"))  # it may work in float32
    assert np.all(np.abs(found - expected) <= GREEKS_ALLOWED * (tolerance if on_gpu else 1e-8))


@LONG
def test_the_stages_for_a_gpu_meet_the_tolerance_on_any_device(kernel_device):
    terms = hard_batch(300)
    true = np.array(ek.greeks(**terms, tolerance=1e-5, backend="numpy"))
    with ek.use(kernel_device, simd=False):
        found = np.array(ek.greeks(**terms, tolerance=1e-4))
    assert np.all(np.abs(found - true) <= GREEKS_ALLOWED * 1e-4)


@LONG
def test_no_bit_depends_on_the_batch_or_the_geometry(device):
    terms = hard_batch(200) | {"tolerance": 1e-5, "backend": device}
    whole = np.array(ek.greeks(**terms))
    for rows in (np.s_[:1], np.s_[7:40], np.s_[::-3]):
        part = ek.greeks(**convert_arrays(terms, lambda column, rows=rows: column[rows]))
        np.testing.assert_array_equal(part, whole[:, rows])
    for options in (
        {"work_group": 3, "threads": 5},
        {"work_group": 256 if "gpu" in device or "cuda" in device else 1024},
        {"chunk": 70},
    ):
        with ek.use(**options):
            np.testing.assert_array_equal(ek.price(**terms), whole[0])


@LONG
@pytest.mark.filterwarnings("ignore::equikern.AccuracyWarning")
def test_extreme_terms_give_prices_within_their_bounds(device):
    columns = [(1e-300, 1e-3, 100, 1e300), (1e-300, 1e-9, 1, 100), (1e-300, 1e-12, 0.05, 9)]
    columns += [(-0.4, 0, 0.05, 9), (0, 1e-300, 1e-6, 0.3, 50, 1e300)]
    spot, expiry, rate, paid, volatility = np.array(list(itertools.product(*columns))).T
    terms = {"spot": spot, "expiry": expiry, "rate": rate, "dividend_yield": paid}
    terms = PUT | terms | {"volatility": volatility, "tolerance": 1e-3, "backend": device}
    found = ek.greeks(**terms)
    european = ek.price(**terms, exercise="european")
    assert np.isfinite(found).all()
    assert np.all(found.price >= np.maximum(100 - spot, european - 1e-3))
    assert np.all(found.price <= 100 + 1e-3)
