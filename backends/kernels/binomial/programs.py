"""The pricer's programs: which source files and constants make each."""

import functools
from pathlib import Path

import numpy as np

from equikern.backends.kernels.device import Program
from equikern.core.binomial import EXERCISE_ULPS, MAX_LOG_MONEYNESS, MAX_SPREAD, MIN_SPREAD

ROUTE_EUROPEAN = 0
ROUTE_DRIFTING = 255

LATTICE_FIELDS = 6
"""The reals in a Lattice of lattice.h."""

VECTOR_BYTES = 32
"""An AVX2 register. Narrower hardware takes each in two halves."""


def tile(real: np.dtype) -> int:
    """The nodes that one thread of a team holds, each with two sources, all in registers.

    Eight tiles, or five in float32, just cover the usual window at about a thousand steps.
    """
    return 14 if real.itemsize == 8 else 16


def vector_lanes(real: np.dtype, simd: bool) -> int:
    return VECTOR_BYTES // real.itemsize if simd else 1


@functools.cache
def main_program(real: np.dtype, simd: bool, float64: bool) -> Program:
    """Every kernel but the team's. Only with `float64` can it build lattices from contracts."""
    files = ["routes.cl", "european.cl", "drifting.cl", "solo.cl"]
    defines: dict[str, float] = {
        "LANES": vector_lanes(real, simd),
        "ROUTE_EUROPEAN": ROUTE_EUROPEAN,
        "ROUTE_DRIFTING": ROUTE_DRIFTING,
    }
    if float64:
        files.append("contracts.cl")
        defines |= {
            "MIN_SPREAD": MIN_SPREAD,
            "MAX_SPREAD": MAX_SPREAD,
            "MAX_LOG_MONEYNESS": MAX_LOG_MONEYNESS,
            "EXERCISE_ROUNDING": EXERCISE_ULPS * float(np.finfo(real).eps),
        }
    return _program(files, real, defines)


@functools.cache
def team_program(real: np.dtype, mailbox: int) -> Program:
    """For groups of up to `mailbox` threads that trade through local memory; 0 for shuffles."""
    return _program(["team.cl"], real, {"MAILBOX": mailbox})


def _program(files: list[str], real: np.dtype, defines: dict[str, float]) -> Program:
    paths = (Path(__file__).with_name(name) for name in ("lattice.h", "time_value.h", *files))
    return Program(tuple(paths), real, (("TILE", tile(real)), *defines.items()))
