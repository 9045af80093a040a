"""Checks the kernel sources as text, and compiles them with NVRTC, which needs no GPU."""

import re
from pathlib import Path

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels import elementwise, extremes
from equikern.backends.kernels.binomial import programs
from equikern.backends.kernels.binomial.integral import stages
from equikern.backends.kernels.program import Program
from equikern.backends.kernels.queens import variants
from equikern.backends.kernels.queens.colour.variants import variant_for
from equikern.backends.kernels.queens.join.launches import join_program
from equikern.backends.kernels.reduce import programs as reducing
from equikern.core.devices import Capabilities
from equikern.core.formulas import trace
from equikern.kernels import Hardware
from tests.backends.kernels.test_elementwise import every_operation
from tests.processes import ROOT

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def cooperative(real, *exchange_slots):
    makers = (programs.cooperative_program, programs.cooperative_sweep_program)
    return [make(real, slots) for make in makers for slots in exchange_slots]


WITHOUT_FLOAT64 = [programs.main_program(SINGLE, False, False), *cooperative(SINGLE, 0, 256)]
WITHOUT_FLOAT64 += [programs.per_thread_sweep_program(SINGLE, False)]
WITH_FLOAT64 = [programs.main_program(real, False, True) for real in (SINGLE, DOUBLE)]
WITH_FLOAT64 += [programs.grid_program(real, False) for real in (SINGLE, DOUBLE)]
WITH_FLOAT64 += [
    programs.per_thread_sweep_program(DOUBLE, False),
    *cooperative(DOUBLE, 0, 256, 1024),
]

EXAMPLES = [Program((file,), SINGLE) for file in Path(ROOT, "examples").rglob("*.cl")]
EXAMPLES += [extremes.PROGRAM]
EXAMPLES += [stages.program(s, 1, greeks) for s in stages.ON_A_GPU for greeks in (False, True)]
EXAMPLES += [
    elementwise.compile_formula(every_operation, (np.dtype(bool), DOUBLE, SINGLE, None))[0]
]


def quick(dtype, statistics, skips=False, partial=False, **shape):
    dtype = np.dtype(dtype)
    result = dtype if dtype.kind == "f" else DOUBLE
    return reducing.fast_program(dtype, result, statistics, skips, partial, False, **shape)


def folding(dtype, float64=True):
    formula = trace(lambda a, b: [np.maximum(a // b, a * b % 3)], [np.dtype(dtype)] * 2)
    return reducing.fold_program(np.dtype(dtype), formula, float64)


DESCRIBE = ek.Description._fields
INTEGERS_ALONE = [reducing.EXACT, *map(reducing.keyed_program, (False, True))]
INTEGERS_ALONE += [folding("u1", float64=False)]
REDUCING = [quick("f4", ("sum",)), quick("f8", DESCRIBE), quick("f2", DESCRIBE, skips=True)]
REDUCING += [quick("u4", DESCRIBE, True, True), quick("?", ("any",)), quick("i8", ("max",))]
REDUCING += [quick("f4", DESCRIBE, rows=(4, 5)), *map(folding, ("f2", "f8")), *INTEGERS_ALONE]

COUNTING = [
    v.program for v in variants.variants(Capabilities(atomics=True, local_memory=2**15), 64)
]
COUNTING += [variants.branch_program()]
COUNTING += [join_program(cooperative) for cooperative in (False, True)]
COUNTING += [
    variant_for(size, Capabilities(atomics=True, local_memory=room)).program
    for size, room in ((23, 0), (30, 48 * 1024), (23, 48 * 1024))
]

ONE_OF_EACH = [*cooperative(DOUBLE, 0), quick("f8", DESCRIBE), folding("f4"), COUNTING[0]]
ONE_OF_EACH += COUNTING[-1:]
ONE_OF_EACH += [extremes.PROGRAM, stages.program(stages.ON_A_GPU[0], 1, False), reducing.EXACT]
"""The programs that have code for warps or for PTX, or that use the optional macros."""

CUDA_PRELUDE = Path(ROOT, "backends/cuda/prelude.cu").read_text()
GPU = Capabilities(atomics=True, local_memory=2**15, max_work_group=1024)


def cuda_source(program, prelude=CUDA_PRELUDE):
    return program.source(prelude, GPU, Hardware(warp_size=32, atomics64=True))


def label(program):
    return f"{program.files[-1].name}-{program.real}-{dict(program.defines).get('EXCHANGE_SLOTS')}"


@pytest.fixture
def run_nvrtc(request):
    if not request.config.getoption("nvrtc"):
        pytest.importorskip("cupy", reason="NVRTC is reached through CuPy")
    from equikern.backends.cuda.compiler import run_nvrtc

    return run_nvrtc


@pytest.mark.parametrize("program", WITHOUT_FLOAT64, ids=label)
def test_float32_sources_have_no_double_not_even_a_literal(program):
    for file in program.files:
        code = re.sub(r"//.*", "", file.read_text())
        assert "double" not in code
        assert not re.findall(r"(?<![\w.])(?:\d+\.\d*(?:e-?\d+)?|\d+e-?\d+)(?![\w.])", code)


def test_every_kernel_file_is_in_a_program():
    used = {file for program in WITH_FLOAT64 for file in program.files}
    assert used == set(next(iter(used)).parent.glob("*.[ch]*"))


@pytest.mark.cupy
@pytest.mark.parametrize(
    "program", WITHOUT_FLOAT64 + WITH_FLOAT64 + REDUCING + COUNTING + EXAMPLES, ids=label
)
def test_nvrtc_compiles_it_cleanly(run_nvrtc, program):
    image, complaints = run_nvrtc(cuda_source(program), "sm_90")
    assert image.startswith(b"\x7fELF")
    assert complaints == ""


@pytest.mark.cupy
@pytest.mark.parametrize("program", WITHOUT_FLOAT64, ids=label)
def test_nvrtc_finds_no_float64_in_float32_kernels(run_nvrtc, program):
    ptx, _ = run_nvrtc(cuda_source(program), "compute_90")
    assert b".f32" in ptx
    assert b".f64" not in ptx


@pytest.mark.cupy
@pytest.mark.parametrize("program", INTEGERS_ALONE + COUNTING, ids=label)
def test_nvrtc_finds_no_float64_in_the_exact_kernels(run_nvrtc, program):
    assert b".f64" not in run_nvrtc(cuda_source(program), "compute_90")[0]
