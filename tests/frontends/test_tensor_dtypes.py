"""The libraries' bfloat16s and complex numbers, in equikern's own functions and the front ends."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import equikern as ek
from tests.frontends.libraries import OF_PAIRS, PUT, call

STATISTICS = ("sum", "mean", "var", "std", "prod", "min", "max")


def assert_same_bits(found, wanted):
    assert found.dtype == wanted.dtype
    assert_array_equal(found.view("u2"), wanted.view("u2"), strict=True)


def on_host(result):
    return np.asarray(result.get() if hasattr(result, "get") else result)


@pytest.mark.parametrize("step", [1, 2])
def test_bfloat16_is_rounded_once(lib, step):
    rows = np.repeat([[1, 2**-8, 2**-30], [2**-126, -(2**-125), 2**-100]], step, axis=1)
    x = lib.xp.asarray(lib.array(rows, "f4"), dtype=lib.xp.bfloat16)[:, ::step]
    found = ek.describe(x, axis=1)
    assert {on_host(each).dtype.name for each in found[1:6]} == {"bfloat16"}
    assert on_host(found.sum).tolist() == [1 + 2**-7, 2**-100]
    assert on_host(found.argmin).tolist() == [2, 1]


def test_complex_numbers_and_their_conjugates(lib):
    x = lib.array([1e30 + 1j, 1 + 1e30j, -1e30 - 1e30j], "c8")
    assert on_host(ek.sum(x)) == np.complex64(1 + 1j)
    if "cpu" in str(lib.device).lower():  # PyTorch lends no lazy conjugate through DLPack
        assert on_host(ek.sum(x.conj())) == np.complex64(1 - 1j)


def test_a_bfloat16_tensor_with_a_gradient_is_sent_to_the_front_end(on_torch):
    x = on_torch.array([1.0]).bfloat16().requires_grad_()
    with pytest.raises(ek.InputError, match=r"equikern\.torch"):
        ek.sum(x)


@pytest.mark.parametrize("name", [*STATISTICS, *OF_PAIRS, "norm", "cumulative_sum"])
def test_the_front_ends_round_bfloat16_once(lib, name):
    """By way of float32, the first row's sum would be 1. The second row is subnormal."""
    rows = np.array([[1, 2**-8, 2**-30], [2**-130, 2**-131, 2**-133]], bfloat16)
    given = [rows, np.array([1, 1, 3], bfloat16)][: 1 + (name in OF_PAIRS)]
    wanted = call(ek, name, *given, axis=-1)
    assert wanted.dtype == bfloat16
    for arrays, device in ((map(lib.array, given), lib.device), (given, lib.default_device)):
        assert_same_bits(lib.numpy(call(lib.ek, name, *arrays, axis=-1), device), wanted)


def test_the_pricer_reads_numpy_s_bfloat16_as_float32(lib):
    terms, strikes = PUT | {"right": "put", "backend": "numpy"}, np.array([96, 100], bfloat16)
    wanted = ek.price(**terms | {"strike": strikes.astype("f4")})
    assert_array_equal(ek.price(**terms | {"strike": strikes}), wanted, strict=True)
    found = lib.numpy(lib.ek.price(**terms | {"strike": strikes}), lib.default_device)
    assert_array_equal(found, wanted.astype("f4"), strict=True)


def test_bfloat16_when_compiled_masked_and_differentiated(lib):
    x = lib.array([1, 2**-8, 2**-30, 5], bfloat16)

    def sums(x):
        masked = lib.ek.sum(x, where=[True, True, True, False])
        return masked, lib.ek.sum(
            x[:3] + lib.xp.zeros_like(x[:3], dtype=lib.xp.float32), dtype=x.dtype
        )

    for found in lib.compile(sums)(x):
        assert_same_bits(lib.numpy(found), np.array(1 + 2**-7, bfloat16))

    def loss(x):
        found = lib.ek.describe(x)
        return found.std + found.max + lib.ek.norm(x) + lib.ek.cumulative_sum(x)[0]

    (found,) = lib.grad(lib.compile(loss))(lib.array([0, 8], bfloat16))
    assert_same_bits(lib.numpy(found), np.array([0.5, 2.5], bfloat16))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_front_ends_take_complex_numbers(lib, dtype):
    run = lib.compile if dtype == "c8" else lambda function: function
    z = (
        np.array([[1e30 + 1j, 1 + 1e30j, -1e30 - 1e30j], [1j, 2, complex(3, np.nan)]], dtype)
        / 2**50
    )
    names = "sum mean var std any all count_nonzero norm cumulative_sum".split()  # noqa: SIM905

    def every(module, z):
        found = [getattr(module, name)(z, 1, skipna=True) for name in names]
        return *found, module.vecdot(z.conj(), z[0]), module.average(z, 0, [1, 3])

    for found, wanted in zip(
        run(lambda z: every(lib.ek, z))(lib.array(z)), every(ek, z), strict=True
    ):
        assert_array_equal(lib.numpy(found), wanted, strict=True)


@pytest.mark.parametrize("name", ["sum", "mean", "cumulative_sum"])
def test_complex_sums_have_the_library_s_own_derivatives(lib, name):
    z, factor = lib.array([1 + 2j, 3 - 1j]), lib.array([2 - 5j, 1j])

    def gradient(function):
        return lib.numpy(lib.grad(lambda z: (function(z, 0) ** 2 * factor).real.sum())(z)[0])

    own = getattr(lib.xp, name.replace("cumulative_", "cum"))
    assert_array_equal(gradient(getattr(lib.ek, name)), gradient(own), strict=True)


@pytest.mark.parametrize("name", ["var", "norm", "vecdot", "average"])
def test_other_complex_derivatives_are_refused(lib, name):
    def real_part(x):
        return call(lib.ek, name, *[x * (1 + 2j), x][: 1 + (name in OF_PAIRS)]).real

    for derivative in (lib.grad, lib.jacfwd):
        with pytest.raises(ek.Unsupported, match=f"no derivative of {name} with complex"):
            derivative(real_part)(lib.array([1.0, 2.0]))


def test_dtypes_that_a_function_cannot_take_are_refused(lib):
    z, days = lib.array([1j, 2]), np.array(["2027-01-01", "2027-01-02"], "M8[D]")
    for refused, message in (
        (lambda: lib.ek.max(z), "complex128, which max does not take"),
        (lambda: lib.ek.describe(z), "complex128, which describe does not take"),
        (lambda: lib.ek.covariance(z.real, z), "y has the dtype complex128"),
        (lambda: lib.ek.average(z, weights=z), "weights has the dtype complex128"),
        (lambda: lib.ek.sum(z, where=True), "only with floats"),
        (lambda: lib.ek.cumulative_sum(z, dtype="f8"), "Give complex64 or complex128"),
        (lambda: lib.ek.max(days), "Make numbers of the times"),
        (lambda: lib.ek.argmin(days.tolist()), "Make numbers of the times"),
        (lambda: lib.ek.vecdot(z, days - days), "Make numbers of the times"),
    ):
        with pytest.raises(ek.InputError, match=message):
            refused()
