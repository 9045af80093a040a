"""Tests which of the reducer's kernels run, and how it reads arrays that are on a device."""

import math
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.reduce import launch_queue, planner
from equikern.backends.kernels.reduce.planner import LEAST_FAST
from equikern.core.context import current_context
from equikern.core.engines import working_on
from equikern.core.selection import matching_devices
from tests.backends.opencl.test_arrays import context_of

NORMAL = np.random.default_rng(0).normal(size=4 * LEAST_FAST)
ADDING = ek.Operator(np.add, 0)


def device_named(name):
    return matching_devices(current_context(name))[0]


@pytest.fixture
def to_device(kernel_device):
    if kernel_device.startswith("cuda"):
        import cupy

        with cupy.cuda.Device(int(kernel_device.partition(":")[2])):
            yield cupy.asarray
        return
    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(context_of(kernel_device))
    yield lambda array: pyopencl.array.to_device(queue, array)


@pytest.fixture
def launched(kernel_device, monkeypatch):
    """Record the names of the kernels that run."""
    ek.sum([1], backend=kernel_device)
    kind, names = type(next(iter(device_named(kernel_device)._kernel_cache.kernels.values()))), []

    def launch(kernel, *arguments, original=kind.launch):
        names.append(kernel.name)
        original(kernel, *arguments)

    monkeypatch.setattr(kind, "launch", launch)
    return names


@pytest.fixture
def large(request):
    if not request.config.getoption("large"):
        pytest.skip("arrays of many gigabytes need --large")


def assert_same(got, wanted):
    for one, other in zip(
        *((r if isinstance(r, tuple) else [r]) for r in (got, wanted)), strict=True
    ):
        np.testing.assert_array_equal(one.get(), other, strict=True)


@pytest.mark.long
def test_describe_reads_ordinary_data_once(kernel_device, launched):
    found = ek.describe(NORMAL + 300, backend=kernel_device)
    assert found.sum == ek.sum(NORMAL + 300, backend="numpy")
    assert len([name for name in launched if name != "merge_states"]) == 1
    assert launched[0].startswith("fast_")


@pytest.mark.long
@pytest.mark.parametrize("scale", [1, 2.0**-1060, 2.0**-990, 2.0**1000])
@pytest.mark.parametrize("odd_one", [0, 2.0**-70, 3e3, -3e4, 1e5, 2.0**22, np.inf, np.nan])
def test_one_odd_value_in_a_long_batch(kernel_device, scale, odd_one):
    """A CPU picks a batch's anchor from its first rows. Each row cancels but for one value."""
    half = NORMAL[: 16 * 2048].reshape(16, -1)
    x = np.hstack([half, np.zeros((16, 8)), -half[:, ::-1]]) * scale
    x[8:, :64] = x[8:, -64:] = 0
    x[:, 2050] = wanted = odd_one * 1.1 * scale
    np.testing.assert_array_equal(ek.sum(x, 1, backend=kernel_device), np.full(16, wanted))


def test_an_uncertified_output_is_redone(kernel_device, launched):
    x = NORMAL.reshape(-1, 256).copy()
    x[7, :4] = 1.5e308, 1.5e308, -1.5e308, -1.5e308
    assert (ek.sum(x, 1, backend=kernel_device) == ek.sum(x, 1, backend="numpy")).all()
    assert (launched[0][:5], launched[-1]) == ("fast_", "reduce_exactly")


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ({}, "scatter_groups"),
        ({"atomics": False}, "scatter_"),
        ({"scatter": False}, "gather_values"),
    ],
)
def test_keys_scatter_where_the_device_can(kernel_device, launched, options, kernel):
    keys = np.arange(5000) * 7 % 13
    with ek.use(kernel_device, **options):
        found = ek.reduce_by_key(NORMAL[:5000], keys)
    np.testing.assert_equal(found, ek.reduce_by_key(NORMAL[:5000], keys, backend="numpy"))
    (used,) = {name for name in launched if name.startswith(("scatter_", "gather_"))}
    assert used.startswith(kernel)


def test_a_cpu_reads_a_host_array_in_place(monkeypatch, opencl_device):
    device = device_named(opencl_device)
    if device.kind != "cpu":
        pytest.skip("only a CPU shares the host's memory")
    x = np.tile(NORMAL, 16).reshape(-1, 512)[::-1, 3:]
    x.flags.writeable = False
    wanted, sizes = ek.sum(x, 1, backend=opencl_device), []

    def empty(self, count, dtype, original=KernelDevice.empty):
        sizes.append(count * dtype.itemsize)
        return original(self, count, dtype)

    monkeypatch.setattr(KernelDevice, "empty", empty)
    tracemalloc.start()
    got, (_, peak) = ek.sum(x, 1, backend=opencl_device), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert max(peak, *sizes) < x.nbytes / 4
    assert (got == wanted).all()
    assert (got == ek.sum(x, 1, backend="numpy")).all()


VIEWS = [
    lambda x: x,
    lambda x: x[1:, ::-2],
    lambda x: x.transpose((2, 0, 3, 1))[::2],
    lambda x: x[:, 1:2, :, 3:],
]


@pytest.mark.parametrize("options", [{}, {"chunk": 50}, {"backend": "numpy"}], ids=str)
@pytest.mark.parametrize("view", VIEWS)
def test_any_view_of_a_resident_array_gives_a_resident_result(to_device, view, options):
    x = NORMAL[:360].reshape(3, 4, 5, 6)
    given = view(to_device(x))
    for axis in (None, 2, (0, 2), ()):
        with ek.use(**options):
            found, folded = ek.describe(given, axis, keepdims=True), ek.reduce(given, ADDING, axis)
        wanted = ek.describe(view(x), axis, keepdims=True, backend="numpy")
        assert {type(each) for each in (*found, folded)} == {type(given)}
        assert_same(found[:3] + found[4:], wanted[:3] + wanted[4:])
        assert_same(folded, ek.reduce(view(x), ADDING, axis, backend="numpy"))


def test_a_resident_array_does_not_visit_the_host(to_device, kernel_device, monkeypatch):
    x, keys = to_device(NORMAL[:9000]), to_device(np.arange(9000) % 3)
    kind = type(device_named(kernel_device))

    def watched(self, original, array):
        result = original(self, array)
        assert array.size < 4500 or isinstance(array, np.ndarray) == isinstance(result, np.ndarray)
        return result

    for name in ("to_host", "asarray", "upload", "as_array"):
        monkeypatch.setattr(kind, name, partialmethod(watched, getattr(kind, name)))
    assert ek.sum(x[::2]).get() == ek.sum(NORMAL[:9000:2], backend="numpy")
    assert ek.reduce(x, ADDING).get() == ek.reduce(NORMAL[:9000], ADDING, backend="numpy")
    assert ek.reduce_by_key(x, keys, "count").values.get().tolist() == [3000] * 3


@pytest.mark.parametrize("scatter", [True, False])
@pytest.mark.parametrize("spacing", [1, 2**40])
def test_resident_values_and_keys(to_device, spacing, scatter):
    values, keys = NORMAL[:999], (np.arange(999) * 5 % 11 - 4) * spacing
    wanted = ek.reduce_by_key(values, keys, "mean", skipna=True, backend="numpy")
    for pair in (
        (to_device(values), to_device(keys)),
        (values, to_device(keys)),
        (to_device(values), keys),
    ):
        with ek.use(scatter=scatter):
            assert_same(ek.reduce_by_key(*pair, "mean", skipna=True), wanted)


def test_empty_and_zero_dimensional_resident_arrays(to_device):
    assert_same(ek.sum(to_device(np.zeros((0, 3))), 0), np.zeros(3))
    assert_same(ek.max(to_device(np.array(2.5))), np.array(2.5))


def test_a_repeated_call_reads_the_array_that_it_is_given(to_device, kernel_device):
    x = to_device(np.arange(12))
    results = [ek.sum(x[start : start + 4]) for start in (0, 0, 4, 4, 1)]
    assert [each.get() for each in results] == [6, 6, 22, 22, 10]
    assert ek.sum(to_device(np.ones(4, np.int64))).get() == 4
    with pytest.raises(ek.InputError, match="does not fit"):
        ek.sum(to_device(np.full(4, 2**62)))
    ek.sum(x[:4], 0), ek.sum(x[:4], backend=kernel_device)
    with pytest.raises(ek.InputError, match="axis is False"):
        ek.sum(x[:4], False)
    ek.sum(x[:4], (0,))
    with pytest.raises(ek.InputError, match="axis is"):
        ek.sum(x[:4], (0.0,))
    with ek.use(work_group=2**20), pytest.raises(ek.Unsupported):
        ek.sum(x[:4], backend=kernel_device)


def test_a_repeated_call_reads_the_host_array_that_it_is_given(kernel_device):
    x = np.arange(12)
    unaligned = np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1)
    given = [x[:4], x[4:8], unaligned[4:8], x[7:3:-1], x[:7:-1], x[:4].astype(">i8")]
    given += [np.ma.array(x[:4]), np.ma.array(x[:4], mask=[0, 0, 0, 1])]
    with ek.use(kernel_device):
        results = [ek.sum(each) for each in given]
        assert results == [6, 22, 22, 22, 38, 6, 6, 3]
        assert {type(each) for each in results} == {np.int64}
        for start in (0, 6):
            assert list(ek.max(x[start : start + 6].reshape(2, 3), 0) - start) == [3, 4, 5]
        assert [ek.sum(np.array(value)) for value in (1, 2)] == [1, 2]
        with pytest.raises(ek.InputError, match="does not fit"):
            ek.sum(np.full(4, 2**62))


def test_it_waits_for_an_opencl_array_s_own_queue(opencl_device):

    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(context_of(opencl_device))
    x, ones = (pyopencl.array.to_device(queue, np.full(99, value)) for value in (0.0, 1.0))
    assert ek.sum(x).get() == 0
    gate = cl.UserEvent(queue.context)
    cl.enqueue_copy(queue, x.data, ones.data, wait_for=[gate])
    threading.Timer(0.1, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    assert ek.sum(x).get() == 99


def test_it_runs_in_order_on_cupy_s_current_stream(cuda_device):
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(2**26)
        for round_ in range(1, 4):
            for _ in range(20):
                x += 1
            assert ek.mean(x).get() == 20 * round_


def test_a_pytorch_tensor_is_read_after_its_own_stream_s_work(cuda_device):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(2**13, 2**13, dtype=torch.float64, device="cuda").T
        for round_ in range(1, 4):
            for _ in range(20):
                x += 1
            assert ek.mean(x).get() == 20 * round_
    assert ek.mean(x[:9].clone()).get() == ek.mean(x[:9].clone().cpu()) == 60
    with pytest.raises(ek.InputError, match="x is not an array"):
        ek.mean(x.requires_grad_())


def test_threads_share_a_device(kernel_device):
    rows = [NORMAL[start : start + LEAST_FAST] for start in range(8)]
    wanted, interval = [ek.sum(row, backend="numpy") for row in rows], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            got = list(pool.map(lambda row: ek.sum(row, backend=kernel_device), rows * 25))
    finally:
        sys.setswitchinterval(interval)
    assert got == wanted * 25


@pytest.mark.parametrize("length", [*range(1, 10), 13, 16, 17, 31, 33, 63, 65, 127, 128, 129, 300])
def test_each_number_of_threads_for_a_row(large, kernel_device, length):
    x = NORMAL[1 : 1 + NORMAL.size // 2 // length * length].reshape(-1, length).copy()
    x[::5, -1], x[::7, length // 2], x[::11] = np.nan, -np.inf, x[::11].round()
    for given, statistic in ((x.astype(np.float32), ek.mean), (x, ek.describe)):
        got, wanted = (statistic(given, 1, backend=name) for name in (kernel_device, "numpy"))
        if statistic is ek.describe:
            np.testing.assert_allclose(got.std, wanted.std, rtol=1e-15)
            got, wanted = got[:3] + got[4:], wanted[:3] + wanted[4:]
        assert np.array(got, float).tobytes() == np.array(wanted, float).tobytes()


def test_indices_and_counts_beyond_32_bits(large, to_device, kernel_device):
    x = np.ones(2**32 + 9, np.int8)
    x[2**32 + 5 :], x[2**31 + 1] = 3, -1
    total = x.size + 2 * 4 - 2
    wanted = (x.size, total, total / x.size, -1, 3, 2**31 + 1, 2**32 + 5)
    found = ek.describe(x, backend=kernel_device)
    assert found[:3] + found[4:] == wanted
    if x.nbytes <= device_named(kernel_device).capabilities.max_allocation:
        given = to_device(x)
        found = [each.get() for each in ek.describe(given)]
        assert (*found[:3], *found[4:]) == wanted
        assert ek.count_nonzero(given).get() == x.size
        assert ek.argmax(given[9:].reshape(-1, 2**16), 1).get()[-1] == 2**16 - 4
        assert ek.reduce(given, ek.Operator(np.minimum, np.inf)).get() == -1


def test_the_mean_of_more_than_2_to_the_31_floats(large, device):
    assert ek.mean(
        np.broadcast_to(np.float32([0.1, 0.1]), (2**30 + 3, 2)), backend=device
    ) == np.float32(0.1)


@pytest.mark.parametrize("scale", [0, 5e-324, 1, 1e300])
def test_many_groups_keep_only_the_limbs_that_they_need(kernel_device, launched, scale):
    values, keys = NORMAL[:9000].round(2) * scale, np.arange(9000) % 4001
    values[:3] = np.inf, np.nan, 0
    expected = ek.reduce_by_key(values, keys, backend="numpy")
    for scatter in (True, False):
        with ek.use(kernel_device, scatter=scatter):
            np.testing.assert_equal(ek.reduce_by_key(values, keys), expected)
    assert {"survey_groups", "find_limbs"} <= set(launched)


def test_a_dropped_result_stays_whole_for_the_work_that_is_queued_on_it(opencl_device):
    import pyopencl as cl
    import pyopencl.array

    free = cl.CommandQueue(context_of(opencl_device))
    held, gate = cl.CommandQueue(free.context), cl.UserEvent(free.context)
    kept, sevens = (pyopencl.array.to_device(free, np.full(n, 7.0)) for n in (8, (10, 8)))
    result = ek.sum(pyopencl.array.to_device(held, np.ones((10, 8))), 0)
    copied = cl.enqueue_copy(held, kept.data, result.data, byte_count=64, wait_for=[gate])
    del result
    assert ek.sum(sevens, 0).get()[0] == 70
    gate.set_status(cl.command_execution_status.COMPLETE)
    copied.wait()
    assert kept.get().tolist() == [10] * 8


@pytest.mark.long
def test_skewed_values_in_several_blocks_need_no_exact_path(kernel_device, launched):
    x = np.exp(4 * NORMAL)
    with ek.use(kernel_device, chunk=2 * LEAST_FAST):
        assert ek.sum(x) == ek.sum(x, backend="numpy")
    assert "reduce_exactly" not in launched


def test_much_exact_work_is_cut_into_several_launches(kernel_device, launched, monkeypatch):
    monkeypatch.setattr(planner, "_WORK_PER_UNIT", {"cpu": 1, "gpu": 1})
    monkeypatch.setattr(planner, "_EXACT_THREADS_PER_UNIT", {"cpu": 8, "gpu": 4})
    x = NORMAL[: 4001 * 3].reshape(-1, 3)
    assert (ek.mean(x, 1, backend=kernel_device) == ek.mean(x, 1, backend="numpy")).all()
    assert launched.count("reduce_exactly") > 1


@pytest.mark.long
@pytest.mark.parametrize(
    "planted", [[0.0, -0.0], [-0.0, 0.0], [np.inf, -np.nan, np.nan], [9, 0.5, 9, 0.5]]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_describe_ranks_zeros_ties_and_nan_within_a_batch_of_loads(kernel_device, planted, sign):
    x = (1 + np.abs(NORMAL)).reshape(-1, 4096)
    for row, gap in enumerate((1, 2, 64, 128, 129)):
        x[row, 2 + gap * np.arange(len(planted))] = planted
    with ek.use(kernel_device, simd=False):
        got, wanted = ek.describe(sign * x, 1), ek.describe(sign * x, 1, backend="numpy")
    assert np.array(got[4:], float).tobytes() == np.array(wanted[4:], float).tobytes()


@pytest.mark.long
@pytest.mark.parametrize("options", [{}, {"simd": False}], ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_infinity_survives_the_merging_of_a_block_s_states(kernel_device, dtype, options):
    with ek.use(kernel_device, chunk=2 * LEAST_FAST, **options):
        for infinity in (np.inf, -np.inf):
            x = NORMAL.astype(dtype)
            x[5] = infinity
            assert ek.sum(x) == ek.mean(x) == infinity
            x[LEAST_FAST] = -infinity
            assert np.isnan(ek.sum(x))


@pytest.fixture
def required_method(kernel_device):
    """Call a required method of `Reducer`, which the workload skips if it can get a tally."""
    device = device_named(kernel_device)
    engine = current_context(kernel_device).engine("reduce", device)

    def call(name, integers):
        with working_on(device):
            return device.to_host(getattr(engine.implementation, name)(device.asarray(integers)))

    return call


BLOCKS = [(1, 1, 1), (2, 7, 3), (2, LEAST_FAST, 3)]


@pytest.mark.long
@pytest.mark.parametrize("shape", BLOCKS, ids=str)
def test_add_wraps_on_overflow(required_method, shape):
    wide = np.random.default_rng(0).integers(-(2**63), 2**63, shape)
    for x in (wide, wide >> 60, np.zeros_like(wide), np.full_like(wide, -(2**63))):
        np.testing.assert_array_equal(required_method("add", x), x.sum(1).ravel(), strict=True)


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["int8", "int64"])
@pytest.mark.parametrize("shape", BLOCKS, ids=str)
def test_find_greatest_gives_the_first(required_method, shape, dtype):
    tied = np.random.default_rng(0).integers(-100, 100, shape, dtype)
    for x in (tied, tied[:, ::-1], np.full_like(tied, np.iinfo(dtype).min)):
        found = required_method("find_greatest", x)
        np.testing.assert_array_equal(found, x.argmax(1).ravel(), strict=True)


@pytest.mark.long
@pytest.mark.parametrize("length", [1, 10, 1000])
def test_a_small_block_that_comes_often_gets_the_fast_path(
    kernel_device, to_device, launched, length, monkeypatch
):
    monkeypatch.setattr(launch_queue, "RUNS_BEFORE_FAST", {"cpu": 2, "gpu": 2})
    rows = [NORMAL[start : start + length].copy() for start in range(5)]
    rows[-1][:3] = [1e300, 1e150, -1e300][:length]  # the fast path cannot certify this
    kernels = []
    with ek.use(kernel_device, simd=False, chunk=12_345):  # no other test has these engines
        for row in rows:
            launched.clear()
            assert ek.sum(to_device(row)).get() == math.fsum(row)
            kernels.append(set(launched))
    assert kernels[0] == kernels[1] == {"reduce_exactly"}
    assert "reduce_exactly" not in kernels[2] | kernels[3]
