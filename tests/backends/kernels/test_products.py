"""Tests which kernels sum products, on what arrays, and that every compiler takes them."""

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels.reduce import launch_queue
from equikern.backends.kernels.reduce.products import programs
from equikern.backends.kernels.reduce.products.programs import Variant
from equikern.conformance.properties import Target
from equikern.conformance.reduce.products.hard_pairs import drawn, in_a_large_array
from equikern.conformance.reduce.products.properties import follows_the_rule_for_products
from tests.backends.kernels.test_reducer import NORMAL, device_named, launched, to_device
from tests.backends.kernels.test_sources import cuda_source, run_nvrtc
from tests.backends.opencl.test_oclgrind import oclgrind

__all__ = ["launched", "oclgrind", "run_nvrtc", "to_device"]

X, Y = NORMAL.reshape(2, -1, 64)


def check(name, case):
    device = device_named(name)
    with ek.use(name):
        follows_the_rule_for_products(Target(device, device.capabilities, ()), **case)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_ordinary_data_is_read_once(kernel_device, launched, axis):
    got = ek.vecdot(X, Y, axis=axis, backend=kernel_device)
    np.testing.assert_array_equal(got, ek.vecdot(X, Y, axis=axis, backend="numpy"))
    assert [name[:5] for name in launched if name != "merge_states"] == ["fast_"]


def test_ties_zeros_nan_and_tiny_terms_need_no_exact_path(kernel_device, launched):
    x, y = X.astype(np.float32).astype(float), Y.astype(np.float32).astype(float)
    x[0], x[1, 5], x[2, 9] = 0, np.nan, 1e-310
    np.testing.assert_array_equal(
        ek.vecdot(x, y, backend=kernel_device), ek.vecdot(x, y, backend="numpy")
    )
    assert "multiply_exactly" not in launched


def test_an_uncertified_output_is_redone(kernel_device, launched):
    x, y = X.copy(), Y.copy()
    x[7, :2], y[7, :2] = (1e300, -1e300), 1e300
    assert (ek.vecdot(x, y, backend=kernel_device) == ek.vecdot(x, y, backend="numpy")).all()
    assert (launched[0][:5], launched[-1]) == ("fast_", "multiply_exactly")


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_blocks_of_ordinary_data_are_tallied_by_the_fast_path(kernel_device, launched, dtype):
    settings = {"chunk": 2**15}
    check(
        kernel_device, drawn(dtype, [2**16], None, statistics=["vecdot", "norm"], settings=settings)
    )
    assert "multiply_exactly" not in launched


@pytest.mark.long
@pytest.mark.parametrize(
    "case",
    [
        in_a_large_array("float64", "float64", 67, 0, statistics=["average", "correlation"]),
        in_a_large_array(
            "float32", "float32", 5, 1, statistics=["norm", "covariance"], skipna=True
        ),
        in_a_large_array("int64", "float16", 67, 1, statistics=["average"]),
        in_a_large_array("int16", "int8", 67, 1, statistics=["vecdot"], dtype="int64"),
        in_a_large_array(
            "float32", "float32", 67, 1, statistics=["vecdot"], settings={"simd": False}
        ),
    ],
    ids=lambda case: f"{case['x']['dtype']}-{case['statistics'][0]}",
)
def test_the_fast_path_certifies_no_wrong_result(kernel_device, case):
    check(kernel_device, case)


def test_resident_arrays_give_a_resident_result(to_device, kernel_device):
    x, y = X[:9, :7].copy(), Y[:9, :7].copy()
    for first, second, axis in [(x, y, 0), (y, x, 0), (y[0], x, -1), (x[0], y, -1)]:
        wanted = ek.vecdot(first, second, axis=axis, backend="numpy")
        on_device = to_device(first)
        for other in (to_device(second), second):
            got = ek.vecdot(on_device, other, axis=axis)
            assert type(got) is type(on_device)
            np.testing.assert_array_equal(got.get(), wanted)


def test_a_repeated_call_tells_apart_arrays_that_are_shared_or_overlap(kernel_device):
    values = NORMAL[:40]
    first, apart = values[:20:2], NORMAL[100:120:2]
    for second in (values[1:21:2], apart, first, apart, values[1:21:2]):
        got = ek.vecdot(first, second, backend=kernel_device)
        assert got == ek.vecdot(first, second, backend="numpy")


def test_a_resident_array_and_a_masked_one_give_a_masked_result_on_the_host(to_device):
    x, weights = X[:3, :2].copy(), np.ma.array(Y[:3, :2], mask=[[0, 0], [1, 0], [1, 1]])
    for axis in (1, None):
        got, wanted = (ek.average(each, axis, weights) for each in (to_device(x), x))
        assert (type(got), got.dtype, got.tolist()) == (type(wanted), np.float64, wanted.tolist())


def test_a_plan_for_a_copy_is_not_repeated_on_an_array_in_place(kernel_device, to_device):
    if not kernel_device.startswith("opencl"):
        pytest.skip("only OpenCL has contexts")
    import pyopencl as cl
    import pyopencl.array

    x, y = to_device(X[:5, :5].copy()), Y[:5, :5].copy()
    elsewhere = cl.array.to_device(cl.CommandQueue(cl.Context(x.context.devices)), y)
    for other in (elsewhere, to_device(y)):
        np.testing.assert_array_equal(ek.vecdot(x, other.T).get(), ek.vecdot(X[:5, :5], y.T))


@pytest.mark.parametrize("function", [ek.norm, ek.std])
def test_a_small_call_that_is_repeated_keeps_its_bits(kernel_device, function, monkeypatch):
    monkeypatch.setattr(launch_queue, "RUNS_BEFORE_FAST", {"cpu": 1, "gpu": 1})
    with ek.use(kernel_device, chunk=23_456):  # no other test has these engines
        first, second = (function(X[:100], axis=1) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def fast(statistic, x, y=None, result=None, skips=False, partial=False, **shape):
    dtypes = map(np.dtype, (x, y or x, result or x))
    return programs.fast_program(Variant(statistic, *dtypes, skips, partial), False, **shape)


ON_A_GPU = {
    "vecdot": fast("vecdot", "f4"),
    "integers": fast("vecdot", "i8", "u1"),
    "norm": fast("norm", "f2", skips=True),
    "rows": fast("average", "f8", rows=(4, 5)),
    "tally": fast("covariance", "f8", partial=True),
    "correlation": fast("correlation", "f8"),
}


@pytest.mark.cupy
@pytest.mark.parametrize("program", ON_A_GPU.values(), ids=list(ON_A_GPU))
def test_nvrtc_compiles_the_fast_path_cleanly(run_nvrtc, program):
    image, complaints = run_nvrtc(cuda_source(program), "sm_90")
    assert (image[:4], complaints) == (b"\x7fELF", "")


@pytest.mark.cupy
def test_nvrtc_finds_no_float64_in_the_exact_path(run_nvrtc):
    ptx, complaints = run_nvrtc(cuda_source(programs.exact_program(False)), "compute_90")
    assert (b".f64" in ptx, complaints) == (False, "")


EVERY_KERNEL = """
from equikern.backends.kernels.reduce import planner

planner.LEAST_FAST, planner._LEAST_RUN = 100, {"cpu": 16, "gpu": 4}
x, y = np.random.default_rng(0).normal(size=(2, 19, 11))
x[3, :3], y[3, :3] = (1e308, 1e308, -1e308), 4
x[5], y[5] = 1 + 2.0**-52 * (np.arange(11) % 2), 0.1 * (np.arange(11) < 2)

def check(*arguments):
    np.testing.assert_equal(ek.average(*arguments), ek.average(*arguments, backend="numpy"))

for simd in (False, True):
    device.capabilities = dataclasses.replace(device.capabilities, simd=simd)
    with ek.use("opencl", work_group=(2, 2), grid=2 + simd):
        for axis in (None, 0, 1):
            check(x, axis, y)
        check(x.ravel()[1:-3].reshape(-1, 5), 1, y[0, :5])
        check(x.ravel()[1:], 0, y.ravel()[:-1])
        check(np.ma.array(x, mask=x > 1)[::-1], 0, y[:, 0])
with ek.use("opencl", work_group=4, chunk=128):
    check(x, None, y)
print(*sorted({name for _, name in device._kernel_cache.kernels}))
"""


@pytest.mark.long
def test_no_kernel_races_or_strays(oclgrind):
    kernels = "fast_contiguous fast_rows fast_strided fast_vectors merge_states multiply_exactly"
    output, reports = oclgrind(EVERY_KERNEL, ("--build-options", "-Dalways_inline=noinline"))
    assert (output.split(), reports) == (kernels.split(), "")
