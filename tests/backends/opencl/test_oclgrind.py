"""Runs the kernels under Oclgrind, a simulator that reports races and accesses out of bounds."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.processes import ROOT, TIMEOUT

pytestmark = pytest.mark.long

# A memory pool rounds sizes up, which would hide an overrun.
PREAMBLE = """
import dataclasses, types, warnings
import numpy as np, pyopencl as cl, equikern as ek
from equikern.core import registry
from equikern.kernels import KernelRunner
from equikern.plugin import Options
from tests.samples import *

warnings.simplefilter("ignore", ek.AccuracyWarning)
(device,) = registry.current()[1].devices("opencl")
assert "Oclgrind" in device.description
exact = lambda size: cl.Buffer(device.context, cl.mem_flags.READ_WRITE, size)
device._pool = types.SimpleNamespace(allocate=exact)
"""

EVERY_KERNEL = """
def check(count, steps, dtype="float64", **options):
    batch = mixed_batch(count) | {"steps": steps}
    eventful = eventful_batch(7) | {"steps": steps // 3 + 1, "refine": [None, "smooth"][steps % 2]}
    with ek.use("opencl", **options):
        assert_close(ek.price(**batch, dtype=dtype), full_trees(**batch), batch, dtype)
        assert_close(ek.price(**eventful, dtype=dtype), refined_trees(eventful), eventful, dtype)

with ek.use("opencl", work_group=4):
    terms = standard_batch(3) | {"steps": 9, "refine": "richardson"}
    quotes, volatility = ek.greeks(**terms).price, terms.pop("volatility")
    assert np.allclose(ek.implied_volatility(price=quotes, **terms).volatility, volatility)
check(21, 41)
check(21, 1, work_group=8)
check(21, 90, work_group=(3, 2, 2), grid=(1, 2))
check(21, 40, work_group=(3, 5), scatter=False)
check(21, 41, "float32", work_group=(4, 2), float64=False)
check(21, 41, work_group=3, local_memory=False)
device.capabilities = dataclasses.replace(device.capabilities, simd=True)
check(21, 41, work_group=2, grid=2)
check(21, 40, "float32", work_group=2, grid=2)
print(*sorted({name for _, name in device._kernel_cache.kernels}))
"""

EVERY_REDUCING_KERNEL = """
import pyopencl.array
from equikern.backends.kernels.reduce import keyed, planner
from equikern.backends.kernels.reduce.groups.launches import GroupKernels

keyed._SMALL_TABLE = 0
GroupKernels._table = lambda *_: None  # so that tally_by_key is used
planner.LEAST_FAST, planner._LEAST_RUN = 100, {"cpu": 16, "gpu": 4}
x = np.random.default_rng(0).normal(size=(37, 11))
x[3, :3] = 1e308, 1e308, -1e308
keys, adding = np.arange(x.size) % 7 - 2, ek.Operator(np.add, 0)

def check(function, *arguments, **keywords):
    on_host = [each.get() if hasattr(each, "get") else each for each in arguments]
    got, wanted = function(*arguments, **keywords), function(*on_host, **keywords, backend="numpy")
    np.testing.assert_equal(got.get() if hasattr(got, "get") else got, wanted)

for simd in (False, True):
    device.capabilities = dataclasses.replace(device.capabilities, simd=simd)
    with ek.use("opencl", work_group=(2, 2), grid=2 + simd):
        for axis in (None, 0, 1):
            check(ek.mean, x, axis)
            check(ek.mean, x[4:].ravel()[1:-2].reshape(-1, 5), axis)
        check(ek.mean, np.ma.array(x, mask=x > 1)[::-1], 0)
        check(ek.prod, np.sign(x))
        check(ek.reduce, x[4:], adding, 0)
        check(ek.reduce_by_key, x.ravel(), keys)
with ek.use("opencl", work_group=4, scatter=False, chunk=200):
    check(ek.reduce_by_key, x.ravel(), keys, "max")
    check(ek.sum, x)
    assert np.allclose(ek.std(x[4:]), x[4:].std())
    check(ek.argmax, pyopencl.array.to_device(device.queue, x).T)
print(*sorted({name for _, name in device._kernel_cache.kernels}))
"""

EVERY_COUNTING_KERNEL = """
from equikern.backends.kernels.queens import search
from equikern.backends.kernels.queens.colour import variants as colour
from equikern.backends.kernels.queens.join import launches as join

join.REST_BITS = 9  # so that these small boards have keys
search._LEAST_OPEN_ROWS, search._BATCH_LIMITS = 3, (50, 50)
colour._LIST, colour._QUEUE_LIMITS, colour._BATCH = 16, (1, 5), {1: 4, 8: 16}  # so that they fill
colour._MOST_TASKS = 4
for simd, options in (
    (False, {"work_group": 4, "threads": 7}),
    (False, {"work_group": (2, 2), "grid": (1, 3), "atomics": False, "scatter": False}),
    (False, {"work_group": 2, "threads": 5, "local_memory": False}),
    (True, {"work_group": 2, "threads": 3}),
):
    device.capabilities = dataclasses.replace(device.capabilities, simd=simd)
    with ek.use("opencl", **options):
        assert ek.count_queens(9) == 352
        assert ek.count_queens(7, method="join") == 40
        assert ek.count_queens(8, method="join") == 92
        assert ek.count_queens(9, method="colour") == 352
colour._MOST_SHARED_CELLS = 4  # so that cells are ranked
device.capabilities = dataclasses.replace(device.capabilities, simd=False)
with ek.use("opencl", work_group=4, threads=8):
    assert ek.count_queens(6, method="colour") == 4
print(*sorted({name for _, name in device._kernel_cache.kernels}))
"""

EVERY_INTEGRAL_STAGE = """
from equikern.backends.kernels.binomial.integral import launches

launches._FEW_ROWS = 2
rates = {"rate": [0.05, 0.05, 0.2, 0.1, 0], "dividend_yield": [0, 0.06, 0, 0.12, 0]}
terms = PUT | rates | {"expiry": [0.1, 3, 9, 5, 1], "tolerance": 2e-5}
expected = ek.greeks(**terms, backend="numpy")
with ek.use("opencl", work_group=2, threads=4):
    assert np.allclose(ek.greeks(**terms), expected, rtol=1e-4, atol=4e-5)
    assert abs(ek.price(**PUT, tolerance=1e-4) - 6.09037) < 1e-4
compiled = device._kernel_cache.kernels
print(*sorted({dict(p.defines)["MAX_NODES"] for p, name in compiled if name == "refine"}))
"""

RESTRICTED_BUFFERS = """
import pyopencl.array, pyopencl.tools

strikes = np.array([90.0, 100, 110])
terms = PUT | {"exercise": "european", "steps": 9}
prices = ek.price(**terms | {"strike": strikes}, backend="numpy")
for flags in (cl.mem_flags.WRITE_ONLY, cl.mem_flags.READ_ONLY):
    allocator = pyopencl.tools.ImmediateAllocator(device.queue, flags)
    given = pyopencl.array.to_device(device.queue, strikes, allocator)
    with ek.use("opencl", work_group=2):
        assert [ek.sum(given).get() for _ in range(3)] == [300] * 3
        assert_close(ek.price(**terms | {"strike": given}).get(), prices, PUT)
"""


@pytest.fixture
def oclgrind(request, tmp_path):
    """Return a function that runs code, and returns its output and Oclgrind's reports."""
    if not shutil.which("oclgrind"):
        (pytest.fail if request.config.getoption("oclgrind") else pytest.skip)("no Oclgrind here")

    def run(code, flags=("--uniform-writes",)):
        command = ["oclgrind", "--data-races", *flags]
        done = subprocess.run(
            [*command, sys.executable, "-c", PREAMBLE + code],
            env=os.environ | {"EQUIKERN_CACHE": str(tmp_path)},
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    return run


def test_no_kernel_races_or_overruns(oclgrind):
    output, complaints = oclgrind(EVERY_KERNEL)
    assert complaints == ""
    assert output.split() == [
        *("apply_formula", "build_grids", "build_lattices", "choose_routes", "exercise_smoothly"),
        *("fill_rows", "order_rows", "plan_stretches", "read_roots", "scale_to_prices"),
        *("sweep_cooperative", "sweep_per_thread"),
        *("value_cooperative", "value_drifting", "value_per_thread"),
    ]


def test_no_reducing_kernel_races_or_overruns(oclgrind):
    """Many threads may set a flag to 1. Oclgrind cannot run what the optimiser makes of these."""
    flags = ("--build-options", "-Dalways_inline=noinline")
    output, complaints = oclgrind(EVERY_REDUCING_KERNEL, flags)
    assert complaints == ""
    assert output.split() == [
        *("clear_tables", "fast_contiguous", "fast_rows", "fast_strided", "fast_vectors"),
        *("find_limbs", "fold_runs", "gather_values", "merge_states", "merge_tables"),
        *("reduce_exactly", "scatter_values"),
    ]


def test_no_counting_kernel_races_or_overruns(oclgrind):
    """Oclgrind has no instruction that counts trailing zeros."""
    counting = ["-D__builtin_ctz(x)=(31-clz((x)&-(x)))", "-D__builtin_ctzl(x)=(63-clz((x)&-(x)))"]
    counting += ["-D__builtin_popcount=popcount", "-D__builtin_popcountl=popcount"]
    flags = ("--uniform-writes", "--build-options", " ".join(counting))
    output, complaints = oclgrind(EVERY_COUNTING_KERNEL, flags)
    assert complaints == ""
    assert output.split() == [
        *("branch", "count_children", "count_colourings", "fill_buckets", "list_quarters", "match"),
        *("plan_lists", "search", "size_buckets"),
    ]


def test_no_stage_of_the_integral_method_races_or_overruns(oclgrind):
    assert oclgrind(EVERY_INTEGRAL_STAGE, ()) == ("7 10 14 56\n", "")


def test_no_kernel_reads_a_write_only_buffer_or_writes_a_read_only_one(oclgrind):
    _, complaints = oclgrind(RESTRICTED_BUFFERS, ("--build-options", "-Dalways_inline=noinline"))
    assert complaints == ""


def test_it_would_see_a_race_and_an_overrun(oclgrind, tmp_path):
    (tmp_path / "bad.cl").write_text("KERNEL bad(GLOBAL int *x) { x[0] += 1; x[5] = 0; }")
    _, complaints = oclgrind(f"""
runner = KernelRunner(device, device.capabilities, Options(work_group=(2,)))
numbers = runner.upload(np.zeros(5, np.int32))
runner.launch(runner.compile({str(tmp_path / "bad.cl")!r}, "bad"), 2, numbers)
runner.download(numbers)
""")
    assert "data race" in complaints
    assert "Invalid write" in complaints
