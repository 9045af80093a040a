"""The queens counter of the OpenCL and CUDA backends: picks a variant of the search to run."""

import math

from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.queens.search import THREADS_PER_UNIT, Search
from equikern.backends.kernels.queens.variants import variants
from equikern.core import forks
from equikern.core.devices import Capabilities
from equikern.core.errors import BackendWarning, UnfitGeometry, summarise, warn
from equikern.core.jobs import Estimate
from equikern.core.options import Options
from equikern.core.queens import Boards, QueensJob

_CALL_SECONDS = 3e-3
_COMPILE_SECONDS = 1.0
_SECONDS_EACH = {"vectors": 1.5e-9, "cpu": 1e-8, "gpu": 1.6e-7, "gpu, private": 1.6e-6}
"""For a placement in one thread of a busy device."""


class KernelCounter:
    def __init__(self, device: KernelDevice, capabilities: Capabilities, options: Options) -> None:
        self._device = device
        self._capabilities = capabilities
        self._launcher = Launcher(device, capabilities, options)
        in_grid = options.grid and math.prod(options.grid) * self._launcher.group_size
        self._threads = options.threads or in_grid or None
        self._variants = list(variants(capabilities, self._launcher.group_size))
        self._search: Search | None = None
        self._building = forks.Lock()

    def estimate(self, job: QueensJob) -> Estimate:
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
