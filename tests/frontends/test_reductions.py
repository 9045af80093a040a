"""The reductions give the bits of `ek.*`, and the derivatives of the textbook's formulas."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import equikern as ek
from tests.frontends.libraries import slope

NAMES = "sum mean var std prod min max argmin argmax any all count_nonzero".split()  # noqa: SIM905
VALUES = np.random.default_rng(0).normal(size=(2, 3, 4))
HOLED = np.where(np.arange(24).reshape(2, 3, 4) % 7 == 3, np.nan, VALUES)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i4", "?"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (1, False), (-1, True)])
def test_each_statistic_has_the_usual_bits_and_dtype(lib, dtype, axis, keepdims):
    values = VALUES.astype(dtype)
    for name in NAMES:
        found = getattr(lib.ek, name)(lib.array(values), axis, keepdims=keepdims)
        wanted = getattr(ek, name)(values, axis, keepdims=keepdims, backend=lib.backend)
        assert_allclose(lib.numpy(found), wanted, rtol=1e-14 * (name == "prod"), strict=True)


def test_they_are_exact_when_compiled_and_keep_subnormals(lib, run):
    values = np.array([1e308, 1e308, 5e-324, -1e308, 1e-323, -1e308])
    total, count = run(lambda x: (lib.ek.sum(x), lib.ek.count_nonzero(x)))(lib.array(values))
    assert (lib.numpy(total), lib.numpy(count)) == (1.5e-323, 6)


def test_describe_gives_the_usual_tuple(lib, run):
    found = run(lambda x: lib.ek.describe(x, (0, 2), skipna=True, correction=1))(lib.array(HOLED))
    assert type(found) is ek.Description
    wanted = ek.describe(HOLED, (0, 2), skipna=True, correction=1, backend=lib.backend)
    for own, usual in zip(found, wanted, strict=True):
        assert_array_equal(lib.numpy(own), usual, strict=True)


def test_no_axes_and_no_values(lib, run):
    for values, axis in ((np.array(2.5), None), (VALUES, ()), (np.zeros((0, 3)), 0)):
        total = run(lambda x, axis=axis: lib.ek.sum(x, axis))
        assert_array_equal(lib.numpy(total(lib.array(values))), ek.sum(values, axis), strict=True)
        (found,) = lib.grad(lambda x, total=total: total(x).sum())(lib.array(values))
        assert_array_equal(lib.numpy(found), np.ones_like(values), strict=True)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std"])
@pytest.mark.parametrize("skipna", [False, True])
def test_where_leaves_values_out_as_a_masked_array_does(lib, name, skipna):
    mask = np.array([True, True, True, False])
    masked = np.ma.array(HOLED, mask=np.broadcast_to(~mask, HOLED.shape))
    wanted = getattr(ek, name)(masked, -1, skipna=skipna).data
    assert np.isnan(wanted).any() != skipna
    for x, where in ((lib.array(HOLED), mask), (HOLED, lib.array(mask))):
        found = getattr(lib.ek, name)(x, -1, where=where, skipna=skipna)
        assert_array_equal(lib.numpy(found), wanted)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("sum", {"axis": (0, 2), "where": VALUES[0] > -0.5}),
        ("mean", {"axis": 1, "keepdims": True}),
        ("mean", {"where": VALUES > 0}),
        ("var", {"axis": (0, -1), "correction": 1, "where": VALUES < 1}),
        ("std", {"axis": -1, "correction": 0.5}),
        ("min", {"axis": 0}),
        ("max", {}),
    ],
)
def test_gradients_are_those_of_numpy_s_statistics(lib, run, name, keywords):
    reference = getattr(np, f"nan{name}")
    weights = np.random.default_rng(1).normal(size=reference(HOLED, **keywords).shape)
    wanted = np.zeros(HOLED.shape)
    for index, unit in zip(np.ndindex(2, 3, 4), np.eye(24).reshape(24, 2, 3, 4), strict=True):
        moved = slope(lambda h, unit=unit: reference(HOLED + h * unit, **keywords), 0, 1e-4)
        wanted[index] = (weights * moved).sum()
    function, factors = getattr(lib.ek, name), lib.array(weights)

    def loss(x):
        return (function(x, **keywords, skipna=True) * factors).sum()

    assert_allclose(lib.numpy(lib.grad(run(loss))(lib.array(HOLED))[0]), wanted, atol=1e-9)
    assert_allclose(lib.numpy(lib.jacfwd(loss)(lib.array(HOLED))), wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1e16, 1e16 + 2, 1e16 + 2], "f8"),
        ([1e100, 1, -1e100], "f8"),
        ([2**24, 2**24, 2**24 + 2], "f4"),
    ],
)
def test_a_variance_s_gradient_uses_the_mean_before_its_rounding(lib, run, values, dtype):
    mean = sum(map(Fraction, values)) / 3
    wanted = np.array([float((Fraction(each) - mean) * 2 / 3) for each in values], dtype)
    (found,) = lib.grad(run(lambda x: lib.ek.var(x)))(lib.array(values, dtype))
    assert_allclose(lib.numpy(found), wanted, rtol=8 * np.finfo(dtype).eps, strict=True)


def test_gradients_at_the_edges(lib):
    def gradient(function, values):
        return lib.numpy(lib.grad(function)(lib.array(values))[0])

    assert_allclose(gradient(lib.ek.std, [1.7e308, -1.7e308, -1.7e308])[0], 2**0.5 / 3)
    assert_array_equal(gradient(lib.ek.std, [3.0, 3.0]), 0)
    assert_array_equal(gradient(lib.ek.max, [3.0, 1.0, 3.0]), [0.5, 0, 0.5])
    rows = gradient(lambda x: lib.xp.nansum(lib.ek.var(x, 1) ** 2), [[1, np.nan], [1, 3]])
    assert_array_equal(rows, [[0, 0], [-2, 2]])
    some = gradient(lambda x: (d := lib.ek.describe(x)).mean + d.min + d.std, [1.0, 3.0])
    assert_array_equal(some, [1, 1])


@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_second_derivatives_are_right_or_refused(lib, outer, inner):
    hessian = getattr(lib, outer)(getattr(lib, inner)(lambda x: lib.ek.var(x, skipna=True)))
    if (lib.name, outer, inner) == ("torch", "jacfwd", "jacfwd"):
        with pytest.raises(ek.Unsupported, match="forward mode twice"):
            hessian(lib.array([1.0, 2]))
        return
    wanted = np.pad(2 / 3 * (np.eye(3) - 1 / 3), (0, 1))
    assert_allclose(lib.numpy(hessian(lib.array([1, 2, 4, np.nan]))), wanted, atol=1e-15)


def test_a_product_has_no_derivative(lib, run):
    with pytest.raises(ek.Unsupported, match="no derivative of prod"):
        lib.grad(run(lambda x: lib.ek.prod(x)))(lib.array(VALUES))
    with pytest.raises(ek.Unsupported, match="no derivative of prod"):
        lib.jacfwd(lib.ek.prod)(lib.array(VALUES))


@pytest.mark.parametrize("name", ["var", "argmax"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_vmap_leaves_the_axes_to_each_member(lib, name, axis):
    found = lib.vmap(lambda x: getattr(lib.ek, name)(x, axis), 1)(lib.array(VALUES))
    wanted = [getattr(ek, name)(VALUES[:, each], axis) for each in range(3)]
    assert_array_equal(lib.numpy(found), wanted)


def test_vmap_batches_a_mask_alone(lib):
    x, masks = lib.array(VALUES), np.array([[1, 1, 0, 0], [0, 1, 1, 1]], bool)
    found = lib.vmap(lambda mask: lib.ek.sum(x, where=mask))(lib.array(masks))
    assert_array_equal(lib.numpy(found), [ek.sum(VALUES[..., mask]) for mask in masks])


def test_bad_arguments_raise_our_errors(lib):
    x = lib.array(VALUES)
    for call, message in (
        (lambda: lib.ek.sum(x, 3), "axis is 3"),
        (lambda: lib.ek.argmin(x, (0, 1)), "axis is"),
        (lambda: lib.ek.min(x[:0]), r"min needs a value, and x has the shape \(0, 3, 4\)"),
        (lambda: lib.ek.var(x, correction=-1), "correction is -1"),
        (lambda: lib.ek.mean(x, dtype=lib.xp.int32), "a mean or a spread is a float"),
        (lambda: lib.ek.sum(x, where=x), "where has the dtype float64"),
        (lambda: lib.ek.sum(x, where=[True, False]), r"where has the shape \(2,\)"),
        (lambda: lib.ek.sum(x > 0, where=True), "only with floats"),
        (lambda: lib.ek.sum([x, x]), "Stack them"),
        (lambda: lib.ek.sum(np.ma.masked_invalid(HOLED)), "the mask as `where`"),
        (lambda: lib.ek.sum(lib.array([2**62] * 2)), "does not fit in int64"),
    ):
        with pytest.raises(ek.InputError, match=message):
            call()
