"""The kernels for cumulative sums, in each of their forms, and as each compiler sees them."""

from types import SimpleNamespace

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels.device import Hardware
from equikern.backends.kernels.reduce.launch_queue import RUNS_BEFORE_FAST
from equikern.backends.kernels.reduce.plans import Layout
from equikern.backends.kernels.reduce.scans import passes, plans
from equikern.core.devices import Capabilities
from tests.backends.kernels.test_sources import cuda_source, run_nvrtc  # noqa: F401
from tests.backends.kernels.test_toolkit import bare, cpp, needs_compiler  # noqa: F401
from tests.backends.opencl.test_oclgrind import oclgrind  # noqa: F401

COUNT = 2 * plans.LEAST_FAST + 64
NORMAL = np.random.default_rng(0).standard_normal(COUNT)
SHAPES = [((-1,), 0), ((-1, 5), 0), ((-1, 5), 1), ((-1, 820), 0), ((-1, 820), 1), ((4, -1, 10), 1)]
FORMS = [
    pytest.param({}, id="usual"),
    pytest.param({"simd": False}, id="cooperative", marks=pytest.mark.long),
    pytest.param({"simd": False, "local_memory": False}, id="per-thread", marks=pytest.mark.long),
]


def hostile(x):
    """Add a value that swamps its neighbours, and a tie that only the least subnormal breaks."""
    x = x.copy()
    x[:3] = 1, np.finfo(x.dtype).eps / 2, np.finfo(x.dtype).smallest_subnormal
    x[[1000, 1500, 60_000]] = np.finfo(x.dtype).max, -np.finfo(x.dtype).max, np.inf
    return x


def assert_agrees(x, axis, device, options, **keywords):
    with ek.use(device, **options):
        got = ek.cumulative_sum(x, axis, **keywords)
    expected = ek.cumulative_sum(x, axis, **keywords, backend="numpy")
    assert np.asarray(got).tobytes() == np.asarray(expected).tobytes()


@pytest.fixture
def exact_launches(monkeypatch):
    names, launch = [], passes.PlannedScan._exactly

    def noted(self, name, *arguments):
        names.append(name)
        launch(self, name, *arguments)

    monkeypatch.setattr(passes.PlannedScan, "_exactly", noted)
    return names


@pytest.mark.parametrize("options", FORMS)
def test_ordinary_values_never_leave_the_fast_path(kernel_device, options, exact_launches):
    for shape, axis in SHAPES:
        for x in (NORMAL, np.round(100 * NORMAL, 2), np.where(NORMAL > 3, np.nan, NORMAL)):
            assert_agrees(x.reshape(shape), axis, kernel_device, options, include_initial=True)
    assert exact_launches == []


@pytest.mark.parametrize("options", FORMS)
def test_hostile_values_are_redone_exactly(kernel_device, options, exact_launches):
    for shape, axis in SHAPES:
        assert_agrees(hostile(NORMAL).reshape(shape), axis, kernel_device, options)
    assert_agrees(hostile(NORMAL), 0, kernel_device, options | {"chunk": plans.LEAST_FAST})
    assert "write_exactly" in exact_launches


@pytest.mark.parametrize("options", FORMS)
def test_a_small_block_that_comes_often_gets_the_fast_path(
    kernel_device, options, exact_launches, monkeypatch
):
    for kind in ("cpu", "gpu"):
        monkeypatch.setitem(RUNS_BEFORE_FAST, kind, 1)
    options = options | {"chunk": 23_456}  # no other test has these engines
    for shape in [(1,), (3,), (129,), (5000,), (2, 1), (7, 3), (70, 9)]:
        x = NORMAL[: np.prod(shape)].reshape(shape)
        for is_exact in (True, False):
            exact_launches.clear()
            assert_agrees(x, 0, kernel_device, options, include_initial=True)
            assert bool(exact_launches) == is_exact
        assert_agrees(
            hostile(NORMAL)[: x.size].reshape(shape),
            0,
            kernel_device,
            options,
            include_initial=True,
        )


def test_one_bad_segment_leaves_the_later_ones_on_the_fast_path(kernel_device, monkeypatch):
    doubts, run = [], passes.PlannedScan._in_turns

    def noted(self, name, plan, values, mask, sums, doubtful, *rest):
        if name == "write_exactly":
            doubts.append(self._device.download(doubtful).ravel())
        run(self, name, plan, values, mask, sums, doubtful, *rest)

    monkeypatch.setattr(passes.PlannedScan, "_in_turns", noted)
    x = NORMAL.copy()
    x[[5, 300]] = 1e100, -1e100
    assert_agrees(x, 0, kernel_device, {})
    (doubtful,) = doubts
    assert len(doubtful) > 8
    assert np.flatnonzero(doubtful).tolist() == [0]


@pytest.mark.long
@pytest.mark.parametrize(("given", "result"), [("f4", "f4"), ("f4", "bfloat16"), ("i8", "f4")])
def test_narrow_sums_are_rounded_once(kernel_device, given, result):
    x = hostile(NORMAL.astype(given)) if given == "f4" else (NORMAL * 2**52).astype(given)
    assert_agrees(np.ma.array(x, mask=NORMAL > 1), 0, kernel_device, {}, dtype=result, skipna=True)


@pytest.mark.long
def test_integers_beyond_a_float64_stay_on_the_fast_path(kernel_device, exact_launches):
    x = (NORMAL * 2**60).astype("i8") | 1
    x[:2] = 2**62 + 2**38, 1  # only the last bit breaks this tie
    assert_agrees(np.ma.array(x, mask=NORMAL > 2), 0, kernel_device, {}, dtype="f4")
    assert exact_launches == []


def test_a_large_gpu_cuts_only_long_lines_and_those_into_short_segments():
    device = SimpleNamespace(hardware=Hardware(compute_units=132))
    planner = SimpleNamespace(
        kind="gpu",
        launcher=SimpleNamespace(device=device),
        capabilities=Capabilities(local_memory=2**15),
    )

    def run(lines, length):
        layout = Layout((lines, length, 1), (length, 1, 1), 0, NORMAL.dtype)
        return plans.cut_of(planner, layout, True, plans.TEAM_GROUP).run

    assert (run(1, 2**28), run(2**11, 2**17), run(2**12, 2**16)) == (2**13, 2**13, 2**16)


@pytest.mark.long
def test_integers_are_exact_up_to_their_limit(kernel_device):
    x = np.diff((NORMAL * 2**59).astype("i8"), prepend=0)
    for shape, axis in SHAPES:
        assert_agrees(x.reshape(shape) >> 12, axis, kernel_device, {})
    assert_agrees(x, 0, kernel_device, {"chunk": plans.LEAST_FAST})
    x[50_000] = 2**63 - int(x[:50_000].sum()) - 2**62
    x[50_001] = 2**62
    with pytest.raises(ek.InputError, match=r"at \[50001\]"):
        ek.cumulative_sum(x, backend=kernel_device)


def test_the_exact_path_serves_a_device_without_float64(kernel_device):
    assert_agrees(hostile(NORMAL), 0, kernel_device, {"float64": False})


@pytest.mark.long
@needs_compiler
def test_a_kernel_plugin_with_every_default_has_them(bare):  # noqa: F811
    for device in ("cpp", "bare"):
        assert_agrees(hostile(NORMAL), 0, device, {"chunk": plans.LEAST_FAST})


EVERY_KERNEL = """
from equikern.backends.kernels.reduce.scans import plans

plans.LEAST_FAST, plans._FAN = 100, {"cpu": 3, "gpu": 3}
plans._LEAST_RUN = {"cpu": 16, "gpu": 4, "exact": 4}
x = np.random.default_rng(0).normal(size=(39, 9))
x[3, :3] = x[:3, 3] = 1e308, 1e308, -1e308

cases = (x.ravel(), 0, (2, 2), 256), (x, 0, 4, None), (np.ma.array(x, mask=x > 1), 1, (3, 3), None)

for simd, options in ((False, {}), (False, {"local_memory": False}), (True, {})):
    device.capabilities = dataclasses.replace(device.capabilities, simd=simd)
    for given, axis, group, chunk in cases:
        with ek.use("opencl", work_group=group, grid=2 + simd, chunk=chunk, **options):
            got = ek.cumulative_sum(given, axis, include_initial=True)
        wanted = ek.cumulative_sum(given, axis, include_initial=True, backend="numpy")
        assert np.asarray(got).tobytes() == np.asarray(wanted).tobytes()
files = [(program.files[-1], name) for program, name in device._kernel_cache.kernels]
print(*sorted({f"{file.stem}.{name}" for file, name in files if file.parent.name == "scans"}))
"""


@pytest.mark.long
def test_no_kernel_races_or_overruns(oclgrind):  # noqa: F811
    output, complaints = oclgrind(EVERY_KERNEL, ("--build-options", "-Dalways_inline=noinline"))
    assert complaints == ""
    fast = ("scan_totals", "total_segments", "write_sums")
    exact = ("approximate", "scan_exactly", "total_exactly", "write_exactly")
    files = {"cooperative": fast, "exact": exact, "per_thread": fast}
    assert output.split() == [f"{file}.{name}" for file, names in files.items() for name in names]


@pytest.mark.cupy
@pytest.mark.parametrize("form", ["teams", "gpu"])
@pytest.mark.parametrize(
    ("given", "result", "bfloat16", "skips"),
    [
        ("f8", "f8", False, False),
        ("f4", "f4", False, True),
        ("f4", "f4", True, False),
        ("f2", "f2", False, False),
        ("i8", "i8", False, False),
        ("i8", "f8", False, False),
        ("?", "u1", False, True),
    ],
)
def test_nvrtc_compiles_the_fast_path_cleanly(run_nvrtc, given, result, bfloat16, skips, form):  # noqa: F811
    program = plans.fast_program(np.dtype(given), np.dtype(result), bfloat16, skips, form)
    image, complaints = run_nvrtc(cuda_source(program), "sm_90")
    assert image.startswith(b"\x7fELF")
    assert complaints == ""


@pytest.mark.cupy
def test_nvrtc_finds_no_float64_in_the_exact_path(run_nvrtc):  # noqa: F811
    ptx, complaints = run_nvrtc(cuda_source(plans.EXACT), "compute_90")
    assert b"write_exactly" in ptx
    assert b".f64" not in ptx
    assert complaints == ""
