"""The reducer's `scan` on a device that runs our kernels. It finds the buffers for each block."""

import functools
import math

import numpy as np

from equikern.backends.kernels.device import Buffer, DeviceBuffer, Location
from equikern.backends.kernels.program import has_compiled
from equikern.backends.kernels.reduce.launch_queue import RUNS_BEFORE_FAST, LaunchQueue
from equikern.backends.kernels.reduce.locating import locate, wrapped
from equikern.backends.kernels.reduce.plans import BufferView
from equikern.backends.kernels.reduce.scans import plans
from equikern.backends.kernels.reduce.scans.passes import Operands, PlannedScan
from equikern.backends.kernels.reduce.scans.plans import Request
from equikern.backends.kernels.reduce.tallies import least_exponent
from equikern.core.devices import Array
from equikern.core.jobs import Estimate
from equikern.core.reduce import Tally
from equikern.core.scans import Scan, ScanJob

_CALL_SECONDS = 4e-4
_VALUE_SECONDS = {"cpu": (2.5e-9, 2e-8), "gpu": (1e-9, 3e-8)}
"""One compute unit's time for a value: on the fast path, and on the exact one."""
_COPY_BYTE_SECONDS = {"cpu": 5e-11, "gpu": 1e-10}
_LIMB_BITS = 32


class ScanKernels:
    def __init__(self, queue: LaunchQueue) -> None:
        self._planner, self._device = queue.planner, queue.device
        self._planned = functools.lru_cache(256)(functools.partial(PlannedScan, queue.planner))
        self._compiled: set[tuple[np.dtype, np.dtype]] = set()
        """The dtypes of the values and the sums, for each fast path that has run."""

    def estimate(self, job: ScanJob) -> Estimate:
        device, kind, fast = self._device, self._planner.kind, self._is_fast(job.count)
        each = _VALUE_SECONDS[kind][not fast] / device.hardware.compute_units
        if not job.resident:
            moved = job.result.itemsize + (device.kind != "cpu") * job.dtype.itemsize
            each += moved * _COPY_BYTE_SECONDS[kind]
        pair = job.dtype, job.result
        warm = pair in self._compiled if fast else has_compiled(device, plans.EXACT)
        setup = 0.0 if warm else device.hardware.compile_seconds
        return Estimate(_CALL_SECONDS + job.count * each, setup)

    def scan(self, scan: Scan) -> Array | None:
        device, shape = self._device, scan.sums_shape
        location, values, mask = self._locate(scan)
        layout = values.layout
        request = Request(
            layout,
            mask and mask.layout.offset,
            scan.skipna,
            scan.dtype,
            scan.bfloat16,
            scan.include_initial,
            scan.before is not None,
        )
        if fast := self._is_fast(math.prod(layout.sizes)) or self._comes_often(request):
            self._compiled.add((layout.dtype, scan.dtype))
        planned = self._planned(request, fast)
        if planned.scratch_bytes > device.capabilities.max_allocation:
            return None
        sums = (location.allocate or device.empty)(math.prod(shape), scan.dtype)
        starts = scan.before and device.upload(_words_of(scan.before, layout.dtype))
        if not planned.run(Operands(values.buffer, (mask or values).buffer, sums, starts)):
            return None
        result: Buffer = wrapped(location, sums, shape)
        return np.asarray(result).reshape(shape) if isinstance(result, DeviceBuffer) else result

    def _is_fast(self, count: int) -> bool:
        return self._planner.has_exact_floats and count >= plans.LEAST_FAST

    def _comes_often(self, request: Request) -> bool:
        """Count a run of a small block, and return whether it has earned the fast path."""
        least = RUNS_BEFORE_FAST.get(self._device.kind)
        if least is None or not self._planner.has_exact_floats:
            return False
        return next(self._planned(request, False).runs) >= least

    def _locate(self, scan: Scan) -> tuple[Location, BufferView, BufferView | None]:
        """Return where the values lie, and views of them and of any mask, with equal strides."""
        device = self._device
        location, values = locate(device, scan.values)
        if scan.mask is None:
            return location, values, None
        _, mask = locate(device, scan.mask)
        if mask.layout.strides == values.layout.strides:
            return location, values, mask
        copies = map(device.xp.ascontiguousarray, (scan.values, scan.mask))
        (_, values), (_, mask) = (locate(device, each) for each in copies)
        return location, values, mask


def _words_of(tally: Tally, dtype: np.dtype) -> np.ndarray:
    """Return a tally's totals as exact.cl holds them: in rows of limbs, and then of infinities."""
    least, limbs = least_exponent(dtype), plans.limbs_of(dtype)
    # Terms may reach beyond the limbs at either end, though their sum cannot.
    below = -(-max(least - min(tally.total, default=least), 0) // _LIMB_BITS)
    above = max((max(tally.total, default=least) - least) // _LIMB_BITS + 3, limbs + 1)
    rows = np.zeros((below + above, len(tally.count)), np.int64)
    for exponent, integers in tally.total.items():
        place, shift = divmod(exponent - least, _LIMB_BITS)
        for half, part in enumerate((integers & 2**_LIMB_BITS - 1, integers >> _LIMB_BITS)):
            shifted = part << shift
            rows[below + place + half] += shifted & 2**_LIMB_BITS - 1
            rows[below + place + half + 1] += shifted >> _LIMB_BITS
    for place in range(len(rows) - 1):
        carry = (rows[place] + 2 ** (_LIMB_BITS - 1)) >> _LIMB_BITS
        rows[place] -= carry << _LIMB_BITS
        rows[place + 1] += carry
    nonfinite = np.zeros(len(tally.count)) if tally.nonfinite is None else tally.nonfinite
    return np.vstack([rows[below : below + limbs], ~(nonfinite <= 0), ~(nonfinite >= 0)])
