"""Every device against the plain full tree, and against the others."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equikern as ek
from tests.full_tree import full_trees
from tests.samples import PUT, PUT_PRICE, assert_close, mixed_batch, standard_batch

pytestmark = pytest.mark.filterwarnings("ignore::equikern.AccuracyWarning")


@functools.cache
def reference(make_batch, count, steps):
    batch = make_batch(count)
    return batch, full_trees(**batch, steps=steps)


def test_default_settings(device):
    assert ek.price(**PUT, backend=device) == pytest.approx(PUT_PRICE, abs=5e-8)


@pytest.mark.parametrize(
    ("steps", "value", "rounding"), [(5, 4.49, 5e-3), (30, 4.263, 5e-4), (500, 4.283, 5e-4)]
)
def test_published_values(device, steps, value, rounding):
    """Hull, Options, Futures, and Other Derivatives, 6th edition, Example 17.1."""
    put = {"right": "put", "spot": 50, "strike": 50, "expiry": 5 / 12, "rate": 0.1}
    price = ek.price(**put, volatility=0.4, steps=steps, backend=device)
    assert price == pytest.approx(value, abs=rounding)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_standard_batch(device, dtype):
    batch, expected = reference(standard_batch, 150, 1024)
    prices = ek.price(**batch, steps=1024, dtype=dtype, backend=device)
    assert prices.dtype == dtype
    assert_close(prices, expected, batch, dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("steps", [1, 2, 3, 4, 13, 14, 27, 28, 49, 128, 255, 999])
def test_mixed_batch(device, steps, dtype):
    batch, expected = reference(mixed_batch, 100, steps)
    assert_close(
        ek.price(**batch, steps=steps, dtype=dtype, backend=device), expected, batch, dtype
    )


def test_many_steps(device):
    batch, expected = reference(mixed_batch, 12, 4001)
    assert_close(ek.price(**batch, steps=4001, backend=device), expected, batch)


@functools.cache
def at_the_limit(device):
    batch = PUT | {
        "exercise": ["american", "european", "american", "american"],
        "rate": [0.05, 0.05, -0.01, 0.05],
        "dividend_yield": [0, 0, -0.03, 0.1],
        "volatility": [0.2, 0.2, 0.2, 0.005],
    }
    return ek.price(**batch, steps=100_000, backend=device)


def test_the_largest_step_count(device):
    prices = at_the_limit(device)
    assert prices[:2] == pytest.approx([6.090371, 5.573526], abs=3e-5)  # the converged values
    assert_close(prices, at_the_limit("numpy"), PUT)


HARD_CASES = {
    "expiry day": {"expiry": 0, "strike": [90, 100, 110]},
    "a moment left": {"expiry": 1e-300, "strike": [90, 100, 110]},
    "zero volatility": {"volatility": 0, "dividend_yield": [0, 0.02, 0.05, 0.3]},
    "tiny volatility": {"volatility": [1e-300, 1e-12, 1e-5, 0.001], "strike": 102},
    "either side of the switch of tree": {"volatility": [0.004999, 0.005001, 0.0051, 0.007]},
    "a certain path with a best time": {"volatility": 0, "expiry": 40, "dividend_yield": 0.15},
    "negative rates": {"rate": [-0.012, -0.05, -0.3], "strike": 110, "expiry": 3},
    "two exercise boundaries": {"rate": -0.005, "dividend_yield": -0.05, "spot": [10, 80, 120]},
    "huge volatility": {"volatility": [3, 8, 30, 300], "expiry": 10, "dividend_yield": 0.03},
    "huge rates": {"rate": [5, 900], "dividend_yield": [[0], [7]], "volatility": 2},
    "zero spot or strike": {"spot": [0, 0, 100], "strike": [0, 100, 0], "dividend_yield": 0.03},
    "far from the money": {"strike": [1e-6, 10, 1000, 1e9], "dividend_yield": 0.03},
    "extreme scale": {"spot": [1e-300, 1e300], "strike": [1.1e-300, 0.9e300]},
}


@pytest.mark.parametrize("case", HARD_CASES)
@pytest.mark.parametrize("exercise", ["american", "european"])
@pytest.mark.parametrize("right", ["call", "put"])
def test_hard_contracts(device, case, exercise, right):
    batch = PUT | HARD_CASES[case] | {"right": right, "exercise": exercise, "steps": 100}
    assert_close(ek.price(**batch, backend=device), full_trees(**batch), batch)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("volatility", [1e3, 1e9, 1e308])
def test_boundless_volatility(device, volatility, dtype):
    """The stock is worthless after one step, but for one path that carries its whole mean."""
    batch = PUT | {"volatility": volatility, "dividend_yield": 0.02, "steps": 100}
    exercise = [["american"], ["european"]]
    batch |= {"right": ["put", "call"], "exercise": exercise}
    expected = 100 * np.exp(-np.array([[0.05 / 100, 0.02 / 100], [0.05, 0.02]]))
    assert_close(ek.price(**batch, dtype=dtype, backend=device), expected, batch, dtype)


def test_a_call_whose_top_nodes_overflow(device):
    call = PUT | {"right": "call", "exercise": "european", "expiry": 10, "volatility": 3}
    assert ek.price(**call, steps=6000, backend=device) == pytest.approx(99.99983655, abs=1e-3)


def test_a_tree_that_would_fail_follows_the_forward(device):
    call = PUT | {"right": "call", "volatility": 0.001}
    expected = 100 - 100 * math.exp(-0.05)
    assert ek.price(**call, steps=100, backend=device) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_exercised_and_worthless_options_are_exact(device, dtype):
    batch = PUT | {"strike": [150, 110, 90, 1], "expiry": [1, 0, 0, 0.01]}
    prices = ek.price(**batch, dtype=dtype, backend=device)
    assert prices.tolist() == [50, 10, 0, 0]
    assert not np.signbit(prices).any()


def test_no_price_depends_on_its_neighbours(device):
    batch = mixed_batch(301)
    prices = ek.price(**batch, steps=200, backend=device)
    for rows in (np.random.default_rng(3).permutation(301), np.arange(7), [5], [300]):
        part = {name: value[rows] if np.ndim(value) else value for name, value in batch.items()}
        assert np.array_equal(ek.price(**part, steps=200, backend=device), prices[rows])


def spanning(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp)


rates = st.just(0.0) | st.floats(-0.1, 0.3)
contracts = st.fixed_dictionaries(
    {
        "right": st.sampled_from(["call", "put"]),
        "exercise": st.sampled_from(["american", "european"]),
        "spot": st.floats(50, 150) | spanning(1e-3, 1e5),
        "strike": st.floats(50, 150) | spanning(1e-3, 1e5),
        "expiry": st.just(0.0) | st.floats(0.01, 3) | spanning(1e-8, 30),
        "rate": rates,
        "dividend_yield": rates,
        "volatility": st.just(0.0) | st.floats(0.05, 1) | spanning(1e-9, 20),
    }
)


@settings(max_examples=150)
@given(rows=st.lists(contracts, min_size=1, max_size=12), steps=st.integers(1, 400))
def test_devices_agree_with_each_other_and_the_tree(all_devices, rows, steps):
    batch = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    # Within rounding of the point where the tree changes, either tree is a right answer.
    jump = batch["volatility"] * np.sqrt(batch["expiry"] / steps)
    carry = np.abs(batch["rate"] - batch["dividend_yield"]) * batch["expiry"] / steps
    batch["volatility"] *= np.where(np.isclose(jump, carry, rtol=1e-12, atol=0), 1.001, 1)
    results = [full_trees(**batch, steps=steps)]
    for device in all_devices:
        prices = ek.price(**batch, steps=steps, backend=device)
        for other in results:
            assert_close(prices, other, batch)
        results.append(prices)
