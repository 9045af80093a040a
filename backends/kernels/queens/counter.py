"""The queens counter of the OpenCL and CUDA backends: picks the variants to run."""

import math

from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.queens.join import Join
from equikern.backends.kernels.queens.search import THREADS_PER_UNIT, Search
from equikern.backends.kernels.queens.variants import join_variant, variants
from equikern.core import forks
from equikern.core.devices import Capabilities
from equikern.core.errors import BackendWarning, UnfitGeometry, summarise, warn
from equikern.core.jobs import Estimate
from equikern.core.options import Options
from equikern.core.queens import Boards, Halves, QueensJob

_CALL_SECONDS = 3e-3
_COMPILE_SECONDS = 0.1
"""With the driver's cache warm, as it is on all but the first run."""
_SECONDS_EACH = {"vectors": 1.5e-9, "cpu": 1e-8, "gpu": 1.6e-7, "gpu, private": 1.6e-6}
"""For a placement in one thread of a busy device."""
_JOIN_SECONDS = {
    "vectors": (1.2e-5, 8e-10),
    "cpu": (6e-5, 4e-9),
    "gpu": (2e-5, 2e-10),
    "gpu, alone": (4e-4, 1e-8),
}
"""For a pair of column sets in one compute unit, and for each order of one set's columns."""


class KernelCounter:
    def __init__(self, device: KernelDevice, capabilities: Capabilities, options: Options) -> None:
        self._device = device
        self._capabilities = capabilities
        self._launcher = Launcher(device, capabilities, options)
        in_grid = options.grid and math.prod(options.grid) * self._launcher.group_size
        self._threads = options.threads or in_grid or None
        self._variants = list(variants(capabilities, self._launcher.group_size))
        self._search: Search | None = None
        self._join_variant = join_variant(capabilities)
        self._join: Join | None = None
        self._building = forks.Lock()

    def estimate(self, job: QueensJob) -> Estimate:
        ways = {"search": self._estimate_search, "join": self._estimate_join}
        estimates = (way(job) for method, way in ways.items() if job.method in (None, method))
        return min(estimates, key=lambda estimate: estimate.seconds)

    def _estimate_join(self, job: QueensJob) -> Estimate:
        device, variant = self._device, self._join_variant
        if device.kind == "cpu":
            kind = "vectors" if self._capabilities.simd else "cpu"
        else:
            kind = "gpu" if variant.teams else "gpu, alone"
        fixed, each = _JOIN_SECONDS[kind]
        seconds = job.pairs * (fixed + each * math.factorial(job.size // 2))
        setup = 0 if device.has_compiled(variant.program) else _COMPILE_SECONDS
        return Estimate(_CALL_SECONDS + seconds / device.hardware.compute_units, setup)

    def _estimate_search(self, job: QueensJob) -> Estimate:
        device, best = self._device, self._variants[0].program
        if device.kind == "cpu":
            kind = "vectors" if self._capabilities.simd else "cpu"
        else:
            kind = "gpu" if dict(best.defines).get("SLOTS") else "gpu, private"
        at_once = self._launcher.side_by_side(THREADS_PER_UNIT)
        seconds = job.placements * _SECONDS_EACH[kind] / min(at_once, self._threads or at_once)
        ready = self._search or device.has_compiled(best)
        return Estimate(_CALL_SECONDS + seconds, 0 if ready else _COMPILE_SECONDS)

    def count(self, boards: Boards) -> int:
        complaint = None
        with self._building:
            if self._search is None:
                self._search, complaint = self._best_that_builds()
        if complaint:
            warn(BackendWarning(complaint))
        return self._search.count(boards)

    def join(self, halves: Halves) -> int:
        with self._building:
            self._join = self._join or Join(self._launcher, self._join_variant, self._threads)
        return self._join.count(halves)

    def _best_that_builds(self) -> tuple[Search, str | None]:
        """And what the user should be told, if that is not the best of all."""
        failures: list[Exception] = []
        for variant in self._variants:
            try:
                search = Search(self._launcher, variant, self._threads)
                search.count_nothing()  # some drivers put off the building until now
            except Exception as error:
                failures.append(error)
                continue
            faults = [error for error in failures if not isinstance(error, UnfitGeometry)]
            return search, (
                f"{self._device.name} counts queens with {variant.description}, since a better "
                f"kernel did not build ({summarise(faults[0])})"
                if faults
                else None
            )
        raise failures[0]
