"""The reducer of the OpenCL and CUDA backends: runs the planned launches on a block."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from equikern.backends.kernels.device import Buffer, KernelDevice
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.reduce import plans, programs
from equikern.backends.kernels.reduce.keyed import tally_groups
from equikern.backends.kernels.reduce.plans import Launch, Placed, Planner, Request
from equikern.backends.kernels.reduce.reports import read_tally
from equikern.core.devices import Array, Capabilities
from equikern.core.formulas import Formula
from equikern.core.jobs import Estimate
from equikern.core.options import Options
from equikern.core.reduce import MAX_LENGTH, Block, Keyed, ReductionJob, Tally, needs_of

_SLOTS = {"mean": 1, "var": 2, "std": 2, "min": 3, "max": 4, "argmin": 5, "argmax": 6, "count": 7}
"""Each statistic's place among the result buffers of plan.h; 0 for the others."""
_WORD = np.dtype(np.int64)

_COMPILE_SECONDS = 0.3
"""With the driver's cache warm, as it is on all but the first run."""
_CALL_SECONDS = 3e-4
_SECONDS_EACH = {"quick": 8e-10, "exact": 6e-9}
"""For a value, on one core of a CPU."""


class Station:
    """Where launches go: a device, or its twin in the context of a user's array."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.device = planner, planner.launcher.device
        self.quick = functools.lru_cache(maxsize=256)(planner.quick)
        self.exact = functools.lru_cache(maxsize=256)(planner.exact)
        self._clear_flags: list[Buffer] = []
        """Kept for the next call, since clearing them would take another trip to the device."""

    def run(
        self, launches: Sequence[Launch], values: Buffer, mask: Buffer, results: Sequence[Buffer]
    ) -> tuple[Buffer, bool, bool]:
        """The last launch's words, whether some outputs are in doubt, and whether it declined."""
        device = self.device
        try:
            flags = self._clear_flags.pop()
        except IndexError:
            flags = device.upload(np.zeros(2, np.int32))
        earlier = flags  # any buffer will do for one that is not used
        slots = [flags if result is None else result for result in results]
        for kernel, geometry, plan, words in launches:
            states = device.empty(words, _WORD) if words else flags
            kernel.launch(geometry, (plan, values, mask, earlier, states, flags, *slots))
            earlier = states
        doubted, declined = device.download(flags).tolist()
        if not (doubted or declined):
            self._clear_flags.append(flags)
        return earlier, doubted, declined


class KernelReducer(ABC):
    keeps_subnormals = True
    wide_atomics = True
    """Whether the device's atomics take 64 bits."""

    def __init__(self, device: KernelDevice, capabilities: Capabilities, options: Options) -> None:
        self._capabilities, self._options = capabilities, options
        self._own = self._station_on(device)
        self._met: set[tuple[np.dtype, tuple[str, ...]]] = set()

    def estimate(self, job: ReductionJob) -> Estimate:
        device = self._own.device
        quick = self._capabilities.float64 and not (job.keyed or "prod" in job.statistics)
        each = _SECONDS_EACH["quick" if quick else "exact"] / device.hardware.compute_units
        seconds = _CALL_SECONDS + job.count * each
        if device.kind != "cpu" and not job.resident:  # the copy takes longer than a CPU's work
            return Estimate(seconds, float("inf"))
        return Estimate(
            seconds, 0.0 if (job.dtype, job.statistics) in self._met else _COMPILE_SECONDS
        )

    def add(self, integers: Array) -> Array:
        tally = self.tally(Block(values=integers, statistics=("sum",), dtypes=(_WORD,)))
        terms = (term << exponent for exponent, term in tally.total.items() if exponent < 64)
        return self._own.device.asarray(sum(terms, np.zeros_like(tally.count)))

    def find_greatest(self, integers: Array) -> Array:
        tally = self.tally(Block(values=integers, statistics=("argmax",), dtypes=(_WORD,)))
        return self._own.device.asarray(tally.argmax)

    def summarise(self, block: Block) -> Sequence[Array] | None:
        if not (block.correction.is_integer() and block.correction <= MAX_LENGTH):
            return None
        station, values, mask, request = self._prepare(block, partial=False)
        outer, _, inner = request.shape.sizes
        results = [station.device.empty(outer * inner, dtype) for dtype in block.dtypes]
        slots: list[Buffer] = [None] * 8
        for name, result in zip(block.statistics, results, strict=True):
            slots[_SLOTS.get(name, 0)] = result
        quick, doubted, declined = station.quick(request), True, False
        if quick:
            _, doubted, declined = station.run(quick, values, mask, slots)
        if doubted and not declined:
            _, _, declined = station.run(station.exact(request, bool(quick)), values, mask, slots)
        return None if declined else [self._hand_over(each, block.values) for each in results]

    def tally(self, block: Block) -> Tally:
        station, values, mask, request = self._prepare(block, partial=True)
        quick, doubted, words = station.quick(request), True, None
        if quick:
            words, doubted, _ = station.run(quick, values, mask, [None] * 8)
        if doubted:
            words, _, _ = station.run(station.exact(request, False), values, mask, [None] * 8)
        outer, _, inner = request.shape.sizes
        rows = station.device.download(words).reshape(-1, outer * inner)
        return read_tally(rows, request.shape.dtype, needs_of(block.statistics), not doubted)

    def tally_by_key(self, keyed: Keyed) -> Tally:
        station = self._station_for(keyed.values, keyed.keys)
        values, keys = (self._place(each, station) for each in (keyed.values, keyed.keys))
        self._met.add((values.shape.dtype, (keyed.statistic,)))
        atomics = self._capabilities.atomics and self.wide_atomics
        return tally_groups(station.planner, keyed, values, keys, atomics)

    def fold(self, values: Array, formula: Formula, identity: np.generic | None) -> Array | None:
        if not self.keeps_subnormals and any(o.dtype == "float32" for o in formula.operations):
            return None
        station, (dtype,) = self._station_for(values), formula.dtypes
        (buffer, shape), device = self._place(values, station), station.device
        self._met.add((shape.dtype, ()))
        program = programs.fold_program(shape.dtype, formula, self._capabilities.float64)
        kernel, launcher = device.kernel(program, "fold_runs"), station.planner.launcher
        earlier = start = device.upload(np.full(1, 0 if identity is None else identity, dtype))
        (outer, length, inner), plan, parts = shape.sizes, plans.blank_plan(shape), 0
        while parts != 1:
            runs = -(-(parts or length) // programs.FOLD_RUN)
            step = plans.filled(
                plan, splits=runs, parts=parts, last=runs == 1 and identity is not None
            )
            results = device.empty(outer * runs * inner, dtype)
            groups = launcher.groups_for(results.size)
            launcher.launch(kernel, groups, step, buffer, earlier, results, start)
            earlier, parts = results, runs
        device.finish()
        return self._hand_over(earlier, values)

    def _prepare(self, block: Block, partial: bool) -> tuple[Station, Buffer, Buffer, Request]:
        station, mask = self._station_for(block.values), None
        values = self._place(block.values, station)
        if block.mask is not None:
            mask = self._place(block.mask, station)
            if mask.shape.strides != values.shape.strides:
                contiguous = station.device.xp.ascontiguousarray
                values, mask = (
                    self._place(contiguous(a), station) for a in (block.values, block.mask)
                )
        dtype = values.shape.dtype
        self._met.add((dtype, block.statistics))
        request = Request(
            values.shape,
            mask and mask.shape.offset,
            block.skipna and dtype.kind == "f",
            block.statistics,
            block.dtypes,
            0 if partial else int(block.correction),
            partial,
        )
        return station, values.buffer, (mask or values).buffer, request

    def _station_on(self, device: KernelDevice) -> Station:
        launcher = Launcher(device, self._capabilities, self._options)
        return Station(Planner(launcher, self._capabilities, self.keeps_subnormals))

    def _station_for(self, *arrays: Array) -> Station:
        return self._own

    @abstractmethod
    def _place(self, array: Array, station: Station) -> Placed: ...

    @abstractmethod
    def _hand_over(self, result: Buffer, values: Array) -> Array:
        """A finished result, in the form that goes with `values`."""
