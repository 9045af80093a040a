"""The queens counter of the OpenCL and CUDA backends: picks a variant of the search to run."""

from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.queens.search import Search
from equikern.backends.kernels.queens.variants import variants
from equikern.core import forks
from equikern.core.devices import Capabilities
from equikern.core.errors import BackendWarning, UnfitGeometry, summarise, warn
from equikern.core.jobs import Estimate
from equikern.core.options import Options
from equikern.core.queens import Boards, QueensJob

_CALL_SECONDS = 3e-3
_COMPILE_SECONDS = 1.0
_SECONDS_EACH = {"vectors": 1.5e-9, "cpu": 1e-8, "gpu": 2.5e-10}
"""For a placement on one compute unit."""


class KernelCounter:
    def __init__(self, device: KernelDevice, capabilities: Capabilities, options: Options) -> None:
        self._device = device
        self._capabilities = capabilities
        self._threads = options.threads
        self._launcher = Launcher(device, capabilities, options)
        self._variants = list(variants(capabilities, self._launcher.group_size))
        self._search: Search | None = None
        self._building = forks.Lock()

    def estimate(self, job: QueensJob) -> Estimate:
        device = self._device
        kind = "vectors" if self._capabilities.simd else "cpu" if device.kind == "cpu" else "gpu"
        seconds = job.placements * _SECONDS_EACH[kind] / device.hardware.compute_units
        ready = self._search or device.has_compiled(self._variants[0].program)
        return Estimate(_CALL_SECONDS + seconds, 0 if ready else _COMPILE_SECONDS)

    def count(self, boards: Boards) -> int:
        with self._building:
            search, complaint = (self._search, None) if self._search else self._best_that_builds()
            self._search = search
        if complaint:
            warn(BackendWarning(complaint))
        return search.count(boards)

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
