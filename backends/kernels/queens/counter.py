"""The queens counter of every device that runs our kernels: picks the variants to run."""

import math
from collections.abc import Callable
from contextlib import suppress

from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.estimates import Speed
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.program import Program, has_compiled
from equikern.backends.kernels.queens.colour.launches import ColourLaunches, require_room
from equikern.backends.kernels.queens.colour.variants import variant_for
from equikern.backends.kernels.queens.join.launches import (
    LEAST_LISTED,
    Join,
    is_cooperative,
    join_program,
)
from equikern.backends.kernels.queens.search import LEAST_BATCH, THREADS_PER_UNIT, Search
from equikern.backends.kernels.queens.variants import variants
from equikern.core import forks
from equikern.core.devices import Capabilities
from equikern.core.errors import BackendWarning, UnfitGeometry, Unsupported, summarise, warn
from equikern.core.jobs import Estimate
from equikern.core.options import Options
from equikern.core.queens import Boards, Colourings, Halves, QueensJob, methods_of


class KernelCounter:
    def __init__(self, device: KernelDevice, capabilities: Capabilities, options: Options) -> None:
        self._device, self._capabilities = device, capabilities
        self._speed = Speed.of(device.kind, capabilities.simd, device.hardware.compute_units)
        self._launcher = Launcher(device, capabilities, options)
        in_grid = options.grid and math.prod(options.grid) * self._launcher.group_size
        self._threads = options.threads or in_grid or None
        self._variants = list(variants(capabilities, self._launcher.group_size))
        self._search: Search | None = None
        self._join: Join | None = None
        self._building = forks.Lock()

    def estimate(self, job: QueensJob) -> Estimate:
        ways = {
            "search": self._estimate_search,
            "join": self._estimate_join,
            "colour": self._estimate_colour,
        }
        first, *others = methods_of(job)
        estimates = [ways[first](job)]
        for method in others:
            with suppress(Unsupported):
                estimates.append(ways[method](job))
        return min(estimates, key=lambda estimate: estimate.seconds)

    def _estimate_colour(self, job: QueensJob) -> Estimate:
        variant = variant_for(job.size, self._capabilities)
        require_room(self._device, variant, job.size)
        seconds = self._speed.colour_seconds(job, variant.cooperative)
        return Estimate(seconds, self._setup_seconds(variant.program))

    def _estimate_join(self, job: QueensJob) -> Estimate:
        cooperative = is_cooperative(self._capabilities)
        seconds = self._speed.join_seconds(job, cooperative)
        return Estimate(seconds, self._setup_seconds(join_program(cooperative)))

    def _estimate_search(self, job: QueensJob) -> Estimate:
        best = self._variants[0].program
        at_once = self._launcher.side_by_side(THREADS_PER_UNIT)
        threads = min(at_once, self._threads or at_once)
        seconds = self._speed.search_seconds(job, threads, bool(dict(best.defines).get("SLOTS")))
        return Estimate(seconds, 0 if self._search else self._setup_seconds(best))

    def _setup_seconds(self, program: Program) -> float:
        return 0 if has_compiled(self._device, program) else self._device.hardware.compile_seconds

    def count(self, boards: Boards) -> int:
        warning = None
        with self._building:
            if self._search is None:
                self._search, warning = self._best_that_builds()
        if warning:
            warn(BackendWarning(warning))
        return self._retrying(self._search.count, boards, self._search.batch, LEAST_BATCH)

    def join(self, halves: Halves) -> int:
        with self._building:
            self._join = self._join or Join(self._launcher, is_cooperative(self._capabilities))
        return self._retrying(self._join.count, halves, self._join.most_listed, LEAST_LISTED)

    def count_colourings(self, colourings: Colourings) -> int:
        variant = variant_for(colourings.size, self._capabilities)
        require_room(self._device, variant, colourings.size)
        launches = ColourLaunches(self._launcher, variant, self._threads)
        return self._retrying(launches.count, colourings, launches.workers, 1)

    def _retrying(self, count: Callable[..., int], tasks: object, most: int, least: int) -> int:
        """If memory runs out, start again with half as much on the device at once."""
        while most > least:
            with suppress(MemoryError), self._device.active():
                return count(tasks, most)
            most //= 2
        return count(tasks, most)

    def _best_that_builds(self) -> tuple[Search, str | None]:
        """Return the best search that builds, and a warning if a better one failed to."""
        failures: list[Exception] = []
        for variant in self._variants:
            try:
                search = Search(self._launcher, variant, self._threads)
                search.count_nothing()  # some drivers put off the building until now
            except Exception as error:
                failures.append(error)
                continue
            errors = [error for error in failures if not isinstance(error, UnfitGeometry)]
            if not errors:
                return search, None
            return search, (
                f"{self._device.name} counts queens with {variant.description}, since a better "
                f"kernel did not build ({summarise(errors[0])})"
            )
        raise failures[0]
