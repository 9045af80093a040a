"""How long the kernels take, from a few facts about a device. This imports no launch code."""

import math
from typing import NamedTuple

from equikern.core.binomial import PricingJob
from equikern.core.jobs import Estimate, Job
from equikern.core.queens import QueensJob, methods_of
from equikern.core.reduce import ReductionJob

_PRICING_CALL_SECONDS, _ROW_SECONDS = 5e-4, 1e-8
_GPU_TOLERANCE_SECONDS = {False: 3e-4, True: 1e-3}
"""A GPU's time for a call with a tolerance, by whether it is a batch, which takes more launches."""
_NODES_PER_SECOND = {"vectors": 6e9, "cpu": 2e9, "gpu": 2e10}
"""The speed of one compute unit. GPUs differ from it by a factor of 50 either way in float64."""
_WINDOW_NODES = 3.4
"""A usual window holds this many nodes times sqrt(steps)."""
_TOLERANCE_PROGRAMS = {(False, False): 2, (False, True): 3, (True, False): 3, (True, True): 6}
"""Compiling for a tolerance takes about as long as compiling this many programs, by whether the job
is a batch, and whether it needs Greeks."""
_GPU_TOLERANCE_PROGRAMS = _TOLERANCE_PROGRAMS | {(False, False): 1, (False, True): 2}
_GPU_TREE_PROGRAMS = {False: 2, True: 3}
"""The same for trees, by whether the job needs formulas, as for Greeks. A CPU compiles only one."""

_REDUCTION_CALL_SECONDS = 3e-4
_VALUE_SECONDS = {"vectors": 8e-10, "gpu": 8e-10, "cpu": 3e-9, "exact": 6e-9}
"""One compute unit's time for a value: on the fast path, in each form, and on the exact one."""
_WAKE_SECONDS = 5e-6
"""The time to wake one CPU core."""
_COPY_SECONDS, _BYTE_SECONDS = 1e-4, 1e-10
"""The time to begin a copy from the host to a GPU, and the time for each byte."""

_QUEENS_CALL_SECONDS = {"vectors": 3e-3, "cpu": 3e-3, "gpu": 4.5e-3}
_PLACEMENT_SECONDS = {"vectors": 1.5e-9, "cpu": 1e-8, "gpu": 1.6e-7, "gpu, plain": 1.6e-6}
"""The time of a placement in one thread of a busy device."""
_JOIN_SECONDS = {
    "vectors": (6e-5, 4e-9),
    "cpu": (6e-5, 4e-9),
    "gpu": (2e-5, 2e-10),
    "gpu, plain": (4e-4, 1e-8),
}
"""One compute unit's time for a column partition, and for each ordering of one half's columns."""
_COLOUR_NODE_SECONDS = {"vectors": 9e-10, "cpu": 3e-9, "gpu": 2.4e-10, "gpu, plain": 2e-8}
"""One compute unit's time for a node of the colour method."""
_COOPERATIVE_CPU_NODE_SECONDS = 5e-8
"""The same for a CPU that runs the kernel meant for a GPU."""
_GPU_THREADS_PER_UNIT = 640
"""The threads of a search that keep one compute unit of a usual GPU busy."""


class Speed(NamedTuple):
    """What decides how fast a device runs the kernels."""

    form: str
    """Either "gpu", "vectors" for a CPU with SIMD vectors, or "cpu" for one without."""
    units: int

    @classmethod
    def of(cls, kind: str, simd: bool, units: int) -> "Speed":
        return cls("gpu" if kind != "cpu" else "vectors" if simd else "cpu", units)

    def pricing_seconds(self, job: PricingJob) -> float:
        call = _PRICING_CALL_SECONDS
        if self.form == "gpu" and job.tolerance is not None:
            call = _GPU_TOLERANCE_SECONDS[job.count > 1]
        nodes = job.steps * _WINDOW_NODES * math.sqrt(job.steps) * (1 if job.plain else 2)
        speed = _NODES_PER_SECOND[self.form] * max(1, min(job.count, self.units))
        return job.rollbacks * (call + job.count * (_ROW_SECONDS + nodes / speed))

    def pricing_programs(self, job: PricingJob) -> int:
        """Return the time to compile for a job, as a number of usual programs."""
        on_gpu, greeks = self.form == "gpu", job.rollbacks > 1
        if job.tolerance is None:
            return _GPU_TREE_PROGRAMS[greeks] if on_gpu else 1
        return (_GPU_TOLERANCE_PROGRAMS if on_gpu else _TOLERANCE_PROGRAMS)[job.count > 1, greeks]

    def reduction_seconds(self, job: ReductionJob, has_fast_path: bool) -> float:
        fast = has_fast_path and not (job.keyed or "prod" in job.statistics)
        each = _VALUE_SECONDS[self.form if fast else "exact"] / self.units
        if self.form != "gpu":
            return _REDUCTION_CALL_SECONDS + self.units * _WAKE_SECONDS + job.count * each
        copy = _COPY_SECONDS + job.count * job.dtype.itemsize * _BYTE_SECONDS
        return _REDUCTION_CALL_SECONDS + job.count * each + (0.0 if job.resident else copy)

    def search_seconds(self, job: QueensJob, threads: int, local_memory: bool = True) -> float:
        each = _PLACEMENT_SECONDS[self._variant(local_memory)]
        return _QUEENS_CALL_SECONDS[self.form] + job.placements * each / threads

    def join_seconds(self, job: QueensJob, cooperative: bool = True) -> float:
        fixed, each = _JOIN_SECONDS[self._variant(cooperative)]
        seconds = job.pairs * (fixed + each * math.factorial(job.size // 2))
        return _QUEENS_CALL_SECONDS[self.form] + seconds / self.units

    def colour_seconds(self, job: QueensJob, cooperative: bool) -> float:
        each = _COLOUR_NODE_SECONDS[self._variant(cooperative)]
        if cooperative and self.form != "gpu":
            each = _COOPERATIVE_CPU_NODE_SECONDS
        return _QUEENS_CALL_SECONDS[self.form] + job.colour_nodes * each / self.units

    def _variant(self, tuned: bool) -> str:
        return "gpu, plain" if self.form == "gpu" and not tuned else self.form


def forecast(job: Job, speed: Speed, subnormals: bool, compile_seconds: float) -> Estimate | None:
    """Estimate a job on a device that has compiled nothing, if the kernels have its workload."""
    if isinstance(job, PricingJob):
        return Estimate(speed.pricing_seconds(job), speed.pricing_programs(job) * compile_seconds)
    if isinstance(job, ReductionJob):
        return Estimate(speed.reduction_seconds(job, subnormals), compile_seconds)
    if isinstance(job, QueensJob):
        threads = speed.units * (_GPU_THREADS_PER_UNIT if speed.form == "gpu" else 1)
        ways = {
            "search": speed.search_seconds(job, threads),
            "join": speed.join_seconds(job),
            "colour": speed.colour_seconds(job, speed.form == "gpu"),
        }
        return Estimate(min(ways[method] for method in methods_of(job)), compile_seconds)
    return None
