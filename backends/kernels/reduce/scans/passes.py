"""Runs the launches of one block's cumulative sums: the fast path, and the exact one after it."""

import itertools
from typing import NamedTuple

import numpy as np

from equikern.backends.kernels.device import Buffer, Kernel
from equikern.backends.kernels.launch import Geometry, Launcher
from equikern.backends.kernels.program import kernel_of
from equikern.backends.kernels.reduce.launch_queue import Flags
from equikern.backends.kernels.reduce.planner import Planner
from equikern.backends.kernels.reduce.plans import as_argument
from equikern.backends.kernels.reduce.scans import plans
from equikern.backends.kernels.reduce.scans.plans import Request

_WORD, _BYTE = np.dtype(np.int64), np.dtype(np.uint8)
_EXACT_VALUES_PER_UNIT = {"cpu": 2**21, "gpu": 2**23}
"""The values in a launch of the exact path: about a quarter of a second, on the worst data."""


class Operands(NamedTuple):
    """The buffers that every kernel takes, in the order of SCANNING_ARGUMENTS, and the carry."""

    values: Buffer
    mask: Buffer
    sums: Buffer
    starts: Buffer | None
    """The exact carry of each line from earlier blocks, as the words of exact.cl."""


class _Launch(NamedTuple):
    kernel: Kernel
    geometry: Geometry

    def __call__(self, *arguments: object) -> None:
        self.kernel.launch(*self.geometry, arguments)


class PlannedScan:
    """The launches for one request. Those of the exact path are compiled when first needed."""

    def __init__(self, planner: Planner, request: Request, fast: bool) -> None:
        self._planner, self._device, self._fast = planner, planner.launcher.device, fast
        grouped, layout = planner.launcher.capped(plans.TEAM_GROUP), request.layout
        self._cut = cut = plans.cut_of(planner, layout, fast, grouped.group_size)
        self._plan = as_argument(plans.plan_of(request, cut))
        self._redo_plan = as_argument(plans.plan_of(request, cut, redo=True))
        self._lines = layout.sizes[0] * layout.sizes[2]
        self._segments = self._lines * cut.splits
        self._running_words = 3 if request.dtype.kind == "f" else 1
        self._exact_words = plans.limbs_of(layout.dtype) + 2
        has_carries = cut.splits > 1 or request.carried
        self.scratch_bytes = has_carries * self._segments * self._exact_words * _WORD.itemsize
        """The size of the largest buffer that it may allocate."""
        self.runs = itertools.count()
        self._clear_flags: list[Flags] = []
        """Flags that are still zero. They are reused, since clearing takes a trip to the device."""
        if fast:
            self._plan_fast(request, grouped if cut.team else planner.launcher)

    def run(self, operands: Operands) -> bool:
        """Write the sums, and wait for them. Return False if an integer does not fit."""
        flags = self._take_flags()
        doubtful = self._device.empty(self._segments, _BYTE) if self._fast else flags.buffer
        buffers = (*operands[:3], doubtful)
        totals = None
        if self._fast:
            totals = self._run_fast(buffers, operands.starts, flags)
            uncertified, declined = self._wait(flags)
            if declined or not uncertified:
                return not declined
            flags = self._take_flags()
        return self._run_exact(buffers, operands.starts, totals, flags)

    def _plan_fast(self, request: Request, launcher: Launcher) -> None:
        cut, (outer, _, inner) = self._cut, request.layout.sizes
        skips = request.skipna or request.mask_offset is not None
        form = "teams" if cut.team else self._planner.kind
        program = plans.fast_program(
            request.layout.dtype, request.dtype, request.bfloat16, skips, form
        )

        def planned(name: str, items: int, team: int = 0) -> _Launch:
            kernel = kernel_of(self._device, program, name)
            fitted = launcher if team else launcher.fitted(kernel)
            groups = -(-items // (fitted.group_size // (team or 1)))
            return _Launch(kernel, fitted.geometry(kernel, groups))

        bundles = outer * cut.splits * -(-inner // cut.width)
        self._write = planned("write_sums", bundles, cut.team)
        self._total = planned("total_segments", bundles, cut.team) if cut.splits > 1 else None
        self._levels: list[tuple[_Launch, int, np.int32, np.int32]] = []
        """For each level of carries: its launch, the next one's size, and its start and count."""
        self._carries, count = 0, cut.splits
        while count > 1:
            groups = -(-count // cut.fan)
            launch = planned("scan_totals", self._lines * groups)
            place = np.int32(self._carries), np.int32(count)
            self._levels.append((launch, self._lines * groups, *place))
            self._carries, count = self._carries + self._lines * count, groups

    def _run_fast(self, buffers: tuple[Buffer, ...], starts: Buffer | None, flags: Flags) -> Buffer:
        """Queue the fast path, and return the buffer of the segments' totals."""
        plan, unused = self._plan, flags.buffer  # any buffer can fill an unused argument
        totals = carries = unused
        if self._total:
            level = totals = self._running(self._segments)
            self._total(plan, *buffers, flags.buffer, totals)
            carries = self._running(self._carries)
            for launch, size, first, count in self._levels:
                below, level = level, self._running(size)
                launch(plan, below, carries, level, first, count)
        starts = unused if starts is None else self._approximated(starts, self._lines)
        self._write(plan, *buffers, flags.buffer, carries, starts)
        return totals

    def _run_exact(
        self, buffers: tuple[Buffer, ...], starts: Buffer | None, totals: Buffer, flags: Flags
    ) -> bool:
        plan, unused = self._redo_plan if self._fast else self._plan, flags.buffer
        carries = unused if starts is None else starts
        if self._cut.splits > 1:
            size = self._segments * self._exact_words
            words, carries, earlier = *(self._device.empty(size, _WORD) for _ in range(2)), carries
            totals = unused if totals is None else totals
            self._in_turns("total_exactly", plan, *buffers, flags.buffer, words, totals)
            self._exactly(
                "scan_exactly", self._lines * self._exact_words, plan, words, earlier, carries
            )
            if self._fast:
                # What one segment lost puts all later ones in doubt. Exact carries clear most.
                running = self._approximated(carries, self._segments)
                self._write(plan, *buffers, flags.buffer, running, unused)
                if not any(self._wait(flags)):
                    return True
                flags = self._take_flags()
        self._in_turns("write_exactly", plan, *buffers, flags.buffer, carries)
        return not any(self._wait(flags))

    def _running(self, count: int) -> Buffer:
        return self._device.empty(count * self._running_words, _WORD)

    def _approximated(self, words: Buffer, count: int) -> Buffer:
        running = self._running(count)
        self._exactly("approximate", count, self._plan, words, running, count)
        return running

    def _exactly(self, name: str, threads: int, *arguments: object) -> None:
        kernel = kernel_of(self._device, plans.EXACT, name)
        self._planner.launcher.launch_threads(kernel, threads, *arguments)

    def _in_turns(self, name: str, *arguments: object) -> None:
        """Run an exact kernel on all the segments, in launches that keep Ctrl-C prompt."""
        values = _EXACT_VALUES_PER_UNIT[self._planner.kind] * self._device.hardware.compute_units
        most = max(1, values // self._cut.run)
        for first in range(0, self._segments, most):
            if first:
                self._device.finish()
            count = min(most, self._segments - first)
            self._exactly(name, count, *arguments, first, count)

    def _take_flags(self) -> Flags:
        try:
            return self._clear_flags.pop()
        except IndexError:
            return Flags(self._device)

    def _wait(self, flags: Flags) -> list[int]:
        found = flags.wait()
        if not any(found):
            self._clear_flags.append(flags)
        return found
