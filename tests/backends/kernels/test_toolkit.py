"""The device interface and the prelude's contract, which `equikern.kernels` publishes."""

import ast
import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels.program import required_macros
from equikern.kernels import Hardware, KernelRunner, kernel_implementation
from equikern.plugin import Capabilities, Device, Options, PricingJob, run
from tests.backends.kernels import test_sources
from tests.backends.kernels.test_cpp_example import cpp, needs_compiler  # noqa: F401
from tests.backends.kernels.test_sources import CUDA_PRELUDE, cuda_source, label, run_nvrtc  # noqa: F401
from tests.processes import ROOT
from tests.samples import assert_close, eventful_batch, standard_batch

KERNELS = Path(ROOT, "backends", "kernels")
SOURCES = sorted([*KERNELS.rglob("*.h"), *KERNELS.rglob("*.cl")])
EVERYTHING = Capabilities(atomics=True, local_memory=2**15, simd=True, max_work_group=64)
REQUIRED = required_macros(EVERYTHING, Hardware(warp_size=32, atomics64=True))

ARITHMETIC = """
KERNEL compute(GLOBAL const u64 *a, GLOBAL const u64 *b, int count, GLOBAL u64 *found) {
    FOR_EACH_ITEM(i, count) {
        found[4 * i] = count_bits((u32)a[i]);
        found[4 * i + 1] = leading_zeros(a[i]);
        found[4 * i + 2] = high_product(a[i], b[i]);
        double x = 1 + (a[i] >> 12) * 0x1p-52, y = 1 + (b[i] >> 12) * 0x1p-52;
        found[4 * i + 3] = double_bits(double_product(x, y) - 2);
    }
}
"""


@pytest.fixture
def bare(cpp, install):  # noqa: F811
    source = Path(__file__).with_name("bare_plugin.py").read_text()
    return importlib.import_module(install("bare", source))


def code_of(file):
    return re.sub(r"//.*", "", file.read_text())


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_the_built_in_backends_reach_the_kernels_only_by_public_names(backend):
    imported = set()
    for file in Path(ROOT, "backends", backend).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                imported.update(f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
        assert "_kernel_cache" not in file.read_text()
    assert "equikern.kernels.kernel_implementation" in imported
    assert not [name for name in imported if name.startswith("equikern.backends.kernels")]


def test_no_kernel_asks_which_compiler_it_is_in():
    for file in SOURCES:
        assert not re.findall(r"CUDA|OPENCL\b|__NV|__HIP|cl_khr|__syn|\batom", code_of(file)), file


def test_the_page_lists_every_macro_that_a_prelude_can_define():
    page = Path(ROOT, "docs", "plugin-kernels.md").read_text()
    used = {name for file in SOURCES for name in re.findall(r"\bEK_\w+", code_of(file))}
    assert set(re.findall(r"\bEK_\w+", page)) == used | {n for n in REQUIRED if n[:3] == "EK_"}
    defaults = re.findall(r"#ifndef (\w+)", (KERNELS / "defaults.h").read_text())
    assert [name for name in (*REQUIRED, *defaults) if f"`{name}" not in page] == []


@needs_compiler
@pytest.mark.parametrize(
    ("change", "properties", "lacking"),
    [
        (("#define GRID_SIZE", "// GRID_SIZE"), {}, "GRID_SIZE"),
        (("#define ", "#define MY_"), {}, None),
        (("", ""), {"capabilities": Capabilities(atomics=True)}, "EK_ATOMIC_INCREMENT"),
        (("", ""), {"capabilities": Capabilities(simd=True)}, "EK_OPENCL_VECTORS"),
        (("", ""), {"hardware": Hardware(warp_size=32)}, "EK_SHUFFLE_INT EK_SHUFFLE_REAL"),
        (
            ("", ""),
            {"capabilities": Capabilities(max_work_group=8, local_memory=64)},
            "THREAD_IN_GROUP GROUP_SIZE GLOBAL_BARRIER LOCAL LOCAL_BARRIER",
        ),
    ],
)
def test_the_error_names_each_macro_that_a_prelude_lacks(bare, change, properties, lacking):
    device = bare.BareDevice(bare.PRELUDE.replace(*change), **properties)
    runner = KernelRunner(device, device.capabilities, Options())
    with pytest.raises(ek.DeviceError, match="the prelude of bare lacks") as caught:
        runner.compile(Path(ROOT, "tests", "release", "macros.cl"), "every_macro")
    expected = lacking or "KERNEL FUNCTION GROUP_IN_GRID GRID_SIZE"
    assert re.findall(r"(\w+) \(for", caught.value.reason) == expected.split()


@needs_compiler
def test_the_least_prelude_gives_a_plugins_kernels_every_promised_name(bare):
    device = bare.BareDevice()
    runner = KernelRunner(device, device.capabilities, Options())
    kernel = runner.compile(Path(ROOT, "tests", "release", "macros.cl"), "every_macro")
    result = runner.empty(5, "float32")
    runner.launch(kernel, 5, runner.upload(np.arange(5, dtype=np.uint8)), np.int32(5), result)
    assert runner.download(result).tolist() == [4, 4.5, 5, 5.5, 6]


@needs_compiler
def test_the_defaults_in_plain_c_are_exact(bare, tmp_path):
    (tmp_path / "arithmetic.cl").write_text((KERNELS / "numbers.h").read_text() + ARITHMETIC)
    random = np.random.default_rng(0)
    a, b = random.integers(0, 2**64, (2, 650), np.uint64)
    a >>= np.arange(650, dtype=np.uint64) % np.uint64(65)
    a[0] = b[0] = 2**64 - 1
    device = bare.BareDevice()
    runner = KernelRunner(device, device.capabilities, Options())
    kernel = runner.compile(tmp_path / "arithmetic.cl", "compute", real="float64")
    found = runner.empty(4 * a.size, "uint64")
    runner.launch(kernel, a.size, runner.upload(a), runner.upload(b), np.int32(a.size), found)
    counts, zeros, products, unfused = runner.download(found).reshape(-1, 4).T
    assert np.array_equal(counts, np.bitwise_count(a.astype(np.uint32)))
    assert zeros.tolist() == [64 - each.bit_length() for each in a.tolist()]
    assert products.tolist() == [x * y >> 64 for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    x, y = (1 + (each >> np.uint64(12)) * 2.0**-52 for each in (a, b))
    assert np.array_equal(unfused.view(float), x * y - 2)


@pytest.mark.long
@needs_compiler
@pytest.mark.filterwarnings("ignore::equikern.AccuracyWarning")
def test_a_device_with_nothing_optional_runs_every_workload(bare):
    def on_both(function, *arguments, **keywords):
        return [function(*arguments, **keywords, backend=name) for name in ("bare", "numpy")]

    batch = eventful_batch(12) | {"steps": 200}
    assert_close(*on_both(ek.price, **batch), batch)
    np.testing.assert_allclose(*on_both(ek.greeks, **standard_batch(9), steps=200), atol=1e-6)
    for terms in (standard_batch(99), eventful_batch(6)):
        np.testing.assert_allclose(*on_both(ek.price, **terms, tolerance=1e-3), atol=2e-3)
    values = np.random.default_rng(0).normal(size=(40, 30))[::-2, 1::3].T
    assert np.array_equal(*on_both(ek.sum, values, axis=0))
    assert np.array_equal(*on_both(ek.reduce, values, ek.Operator(lambda a, b: a + b, 0), axis=1))
    groups = on_both(ek.reduce_by_key, values[0], np.arange(20) % 3)
    assert np.array_equal(*(each.values for each in groups))
    for method in ("search", "join", "colour"):
        assert ek.count_queens(10, method=method, backend="bare") == 724


@pytest.mark.cupy
@pytest.mark.parametrize("program", test_sources.ONE_OF_EACH, ids=label)
def test_a_gpu_with_warps_needs_no_ptx(run_nvrtc, program):  # noqa: F811
    lines = CUDA_PRELUDE[: CUDA_PRELUDE.index("#define EK_PTX")].splitlines()
    kept = [line for line in lines if " EK_" not in line or any(n in line for n in REQUIRED)]
    source = cuda_source(program, "\n".join([*kept, "#define asm forbidden"]))
    assert run_nvrtc(source, "compute_90")[0]


def test_mistakes_in_describing_a_device_are_refused(bare):
    with pytest.raises(ValueError, match="warp_size is 64"):
        Hardware(warp_size=64)
    with pytest.raises(TypeError, match="Give its text"):
        bare.BareDevice(Path("prelude.h"))
    with pytest.raises(TypeError, match="plain is no KernelDevice"):
        kernel_implementation("queens", Device("plain"), Capabilities(), Options())
    assert kernel_implementation("collatz", bare.BareDevice(), Capabilities(), Options()) is None


@needs_compiler
def test_a_fast_math_compiler_is_refused(cpp, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CXX", "c++ -ffast-math")
    with pytest.raises(ek.DeviceError, match="fast-math mode"):
        ek.sum([1e16, 1, -1e16, 1], backend="cpp")


@needs_compiler
def test_buffers_on_the_host_are_copies_and_contiguous(cpp):  # noqa: F811
    def task(engine):
        runner = KernelRunner(engine.device, engine.capabilities, engine.options)
        kernel = runner.compile(Path(ROOT, "tests", "release", "macros.cl"), "every_macro")
        values, result = np.arange(10, dtype=np.uint8), runner.empty(5, "float32")
        with pytest.raises(TypeError, match="takes buffers"):
            runner.launch(kernel, 5, values[::2], np.int32(5), result)
        given = runner.upload(values[:5])
        values[:] = 0
        runner.launch(kernel, 5, given, np.int32(5), result)
        return runner.download(result).tolist()

    assert run(PricingJob(count=1, steps=1), task, "cpp") == [4, 4.5, 5, 5.5, 6]
