"""Runs the integral method's three programs, each on the options that the one before left over."""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from equikern.backends.kernels.device import Buffer, Program
from equikern.backends.kernels.launch import Launcher
from equikern.core import integral
from equikern.core.binomial import ToleranceRequest, ToleranceResult
from equikern.core.devices import Capabilities
from equikern.core.integral import NODES, Quadrature, mills_coefficients, scheme

_COLUMNS = ("call", "spot", "strike", "expiry", "rate", "dividend_yield", "volatility")
"""The columns, in the order of the kernel's arguments."""

SIMD_LANES = 16
"""Several registers of options keep a core busy while each waits for its own last result."""
_FLOAT64 = np.dtype(np.float64)
_FILES = ("tails.h", "scheme.h", "puts.h", "boundary.h", "premium.h", "refine.cl")
_EXP_DEGREE = 9
"""This leaves an error of 2e-14."""
_FEW_ROWS = 64
"""Up to this many, fetching all results after each program is quicker than launching the next."""
_MAX_SCRATCH_BYTES = 2**27
_THREADS_PER_UNIT = 512
"""With scratch memory, a GPU's unit gets this many threads. With more, each has too few rows to
find as many pending ones as its neighbours do."""


class Stage(NamedTuple):
    """The schemes of one program."""

    levels: range
    padded: bool
    """Whether its loops over the nodes have a fixed length, and so are unrolled."""
    private_system: bool
    """Whether its linear system is small enough for a thread's own memory."""

    @property
    def nodes(self) -> int:
        return NODES[self.levels[-1]]


STAGES = (
    Stage(range(3), padded=True, private_system=True),
    Stage(range(3, 5), padded=True, private_system=False),
    Stage(range(5, len(NODES)), padded=False, private_system=False),
)


class IntegralPricer:
    def __init__(self, launcher: Launcher, capabilities: Capabilities) -> None:
        self._launcher, self._device = launcher, launcher.device
        self._lanes = SIMD_LANES if capabilities.simd else 1
        self._scratch_bytes = min(_MAX_SCRATCH_BYTES, capabilities.max_allocation)
        self._table = functools.cache(lambda stage: self._device.upload(_table(stage)))

    def is_warm(self) -> bool:
        return self._device.has_compiled(program(STAGES[0], self._lanes, False))

    def value(self, request: ToleranceRequest) -> ToleranceResult:
        device, count, outputs = self._device, request.count, 7 if request.greeks else 2
        saved, few = device.empty(count * STAGES[-2].nodes, _FLOAT64), count <= _FEW_ROWS
        given = (*self._terms(request, saved), count, np.float64(math.log(request.tolerance)))
        sizes = [count * outputs] if few else [count] * outputs
        found = buffers = [device.empty(size, _FLOAT64) for size in sizes]
        written = (saved, count * few, *buffers, *buffers[:1] * (7 - len(buffers)))
        for stage in STAGES:
            self._launch(stage, request, given, written)
            if few:
                found = list(device.as_array(buffers[0]).reshape(outputs, count))
                if found[1].max() < math.inf:
                    break
            # Few calls need the last program, which is not worth compiling for the others.
            elif stage is STAGES[-2] and device.extremes([found[1]])[0, 1] < math.inf:
                break
        return ToleranceResult(found[0], found[1], found[2:])

    def _terms(self, request: ToleranceRequest, unread: Buffer) -> list[object]:
        """Return the kernel's arguments up to `by_value`. `unread` stands in for absent arrays."""
        arguments: list[object] = []
        varying = by_value = 0
        for bit, name in enumerate(_COLUMNS):
            column = getattr(request, name)
            if isinstance(column, np.ndarray) and column.size == 1:
                by_value |= 1 << bit
                arguments += [unread, np.float64(column[0])]
            else:
                varying |= (column.size > 1) << bit
                arguments += [self._device.upload(column), np.float64(0)]
        return [*arguments, varying, by_value]

    def _launch(
        self,
        stage: Stage,
        request: ToleranceRequest,
        given: tuple[object, ...],
        outputs: tuple[Buffer, ...],
    ) -> None:
        device, lanes = self._device, self._lanes
        kernel = device.kernel(program(stage, lanes, request.greeks), "refine")
        launcher, table = self._launcher.fitted(kernel), self._table(stage)
        threads, scratch = -(-request.count // (8 * lanes if lanes > 1 else 1)), table
        if not stage.private_system:
            each = stage.nodes * (stage.nodes + (3 if request.greeks else 1)) * lanes
            most = self._scratch_bytes // (8 * each)
            threads = min(threads, most, _THREADS_PER_UNIT * device.hardware.compute_units)
            launcher = launcher.narrowed(threads)
            grid = launcher.geometry(kernel, launcher.groups_for(threads)).grid
            scratch = device.empty(math.prod(grid) * launcher.group_size * each, _FLOAT64)
        launcher.launch(kernel, launcher.groups_for(threads), *given, table, scratch, *outputs)


@functools.cache
def program(stage: Stage, lanes: int, greeks: bool) -> Program:
    constants = {
        n: v for n, v in vars(integral).items() if n[0].isupper() and type(v) in (int, float)
    }
    defines = constants | {
        "LANES": lanes,
        "GREEKS": int(greeks),
        "FIRST_LEVEL": stage.levels.start,
        "END_LEVEL": stage.levels.stop,
        "LAST_LEVEL": len(NODES) - 1,
        "PREVIOUS_NODES": NODES[max(stage.levels.start - 1, 0)],
        "MAX_NODES": stage.nodes,
        "SAVED_NODES": STAGES[-2].nodes,
        "PROBES": len(scheme(0).probes),
        "PADDED": int(stage.padded),
        "PRIVATE_SYSTEM": int(stage.private_system),
    }
    # Even and odd powers are summed side by side, so that neither waits for the other.
    even, odd = (_horner(mills_coefficients()[start::2], "square") for start in (0, 1))
    folder = Path(__file__).parent
    files = (folder.parents[1] / "vector_math.h", *(folder / name for name in _FILES))
    macros = (
        ("MILLS_RATIO", f"(t * {even} + square * {odd})"),
        ("EXP_NEAR_0", _horner(_exp_coefficients(), "rest")),
    )
    return Program(files, _FLOAT64, tuple(defines.items()), macros)


def _exp_coefficients() -> tuple[float, ...]:
    """Return a polynomial for exp within half of ln 2 of 0."""
    fit = Chebyshev.interpolate(np.exp, _EXP_DEGREE, domain=(-0.35, 0.35))
    return tuple(map(float, fit.convert(kind=Polynomial).coef))


def _horner(coefficients: tuple[float, ...], variable: str) -> str:
    first, *rest = coefficients
    return (
        f"({first!r} + {variable} * {_horner(tuple(rest), variable)})" if rest else f"({first!r})"
    )


def _table(stage: Stage) -> np.ndarray:
    """Pack the schemes one after another, as scheme.h reads them."""
    parts: list[np.ndarray] = []
    for points in map(scheme, stage.levels):
        nodes = len(points.times)
        width = stage.nodes if stage.padded else nodes
        sizes = nodes, len(points.equation.wait), len(points.premium.wait), points.earlier
        by_node = np.vstack([points.times, np.sqrt(points.times), points.shares, points.probes])
        parts += [np.array([*sizes, points.premium_error]), _widened(by_node, width)]
        parts += [_widened(_widened(points.from_previous, width).T, width).T]
        parts += [_points(points.equation, width).swapaxes(0, 1), _points(points.premium, width)]
    return np.concatenate([part.ravel() for part in parts])


def _points(points: Quadrature, width: int) -> np.ndarray:
    root = np.sqrt(points.wait)
    fields = np.stack([points.wait, root, 1 / root, points.weight], axis=-1)
    return np.concatenate([fields, _widened(points.basis, width)], axis=-1)


def _widened(rows: np.ndarray, width: int) -> np.ndarray:
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, width - rows.shape[-1])])
