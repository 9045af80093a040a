"""pyopencl arrays go in, and come back on their device."""

import numpy as np
import pytest

import equikern as ek
from equikern.core import registry
from tests.samples import PUT, assert_close


@pytest.fixture
def to_device(opencl_device):
    import pyopencl as cl
    import pyopencl.array

    devices = registry.current()[1].devices("opencl")
    queue = cl.CommandQueue(
        cl.Context([next(d.handle for d in devices if d.name == opencl_device)])
    )
    return lambda array: pyopencl.array.to_device(queue, array)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[2:5], np.s_[7:1:-2], np.s_[:0]], ids=str)
def test_the_result_lies_where_the_input_did(to_device, backend, view):
    strikes = np.linspace(80, 120, 9)
    given = to_device(strikes)[view]
    prices = ek.price(**PUT | {"strike": given}, steps=50, backend=backend)
    assert type(prices) is type(given)
    assert prices.context == given.context
    batch = PUT | {"strike": strikes[view]}
    assert_close(prices.get(), ek.price(**batch, steps=50, backend="numpy"), batch)


def test_a_bad_entry_is_named(to_device):
    with pytest.raises(ek.InputError, match=r"strike\[1\] is -2"):
        ek.price(**PUT | {"strike": to_device(np.array([1.0, -2.0]))})


@pytest.mark.parametrize("simd", [True, False])
def test_so_do_greeks_and_implied_volatilities(to_device, simd):
    terms = PUT | {"strike": to_device(np.array([95.0, 105.0])), "steps": 50}
    terms |= {"dividends": to_device(np.array([[0.5, 1.0]]))}
    with ek.use(simd=simd):
        greeks, volatility = ek.greeks(**terms), terms.pop("volatility")
        found = ek.implied_volatility(price=greeks.price, **terms)
    assert {type(result) for result in (*greeks, *found)} == {type(terms["strike"])}
    assert found.volatility.get() == pytest.approx([volatility] * 2, abs=1e-6)
