"""Values lattices that lie on a device: sorts them by route, and runs each route's kernel."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.backends.kernels.binomial import programs
from equikern.backends.kernels.binomial.programs import ROUTE_DRIFTING, ROUTE_EUROPEAN, ROUTE_GRID
from equikern.backends.kernels.binomial.scratch import UNLIMITED, share_scratch
from equikern.backends.kernels.binomial.teams import INDEX, find_teams, list_rows, sort_by_size
from equikern.backends.kernels.device import Buffer, Kernel
from equikern.backends.kernels.launch import Launcher
from equikern.core.devices import Capabilities
from equikern.core.pace import Pace

_MAX_SCRATCH_BYTES = 2**27
FIRST_LAUNCH_NODES = 5e8
"""Takes a slow device a quarter of a second. Later launches grow to fit the device."""
_EUROPEAN_NODES = 500
"""Times the root of the steps: the nodes of a rollback that take as long as a European option."""
_MAX_DRIFTING_DEVIATIONS = 12.6
"""Half the width of drifting.cl's band at the most negative rate that is accepted."""


@dataclass(frozen=True)
class Plan:
    """How to run one kernel over the options of one route."""

    launcher: Launcher
    kernel: Kernel
    nodes_each: float
    options_per_group: int
    arguments: tuple[object, ...] = ()
    scratch_each: int = 0
    """Reals for each option that is being worked on; the buffer is the last argument."""


@dataclass(frozen=True)
class Valued:
    values: Buffer
    routes: Buffer
    any_rolled_back: bool
    any_on_grids: bool
    """Those are left without a value."""


class Valuer:
    def __init__(self, launcher: Launcher, capabilities: Capabilities, real: np.dtype) -> None:
        self._launcher = launcher
        self._device = launcher.device
        self._capabilities = capabilities
        self._real = real
        self._program = programs.main_program(real, capabilities.simd, capabilities.float64)
        self._paces: dict[Kernel, Pace] = defaultdict(lambda: Pace(FIRST_LAUNCH_NODES))

    def kernel(self, name: str) -> Kernel:
        return self._device.kernel(self._program, name)

    def value(
        self,
        routing: str,
        given: tuple[object, ...],
        lattices: Buffer,
        steps: int,
        smooth: bool,
        european: bool = False,
    ) -> Valued:
        """`routing` names a kernel, which takes the `given` arguments and ROUTING_ARGUMENTS.

        `european` promises that every option takes that route, which saves asking the device.
        """
        device, launcher, kernel = self._device, self._launcher, self.kernel(routing)
        count = lattices.size // programs.LATTICE_FIELDS
        windows, values = device.empty(2 * count, INDEX), device.empty(count, self._real)
        routes = device.empty(count, np.dtype(np.uint8))

        def launch(first: int, size: int) -> None:
            arguments = (*given, first, size, lattices, windows, routes, values)
            launcher.launch(kernel, launcher.groups_for(size), *arguments)
            if size < count:  # else whoever reads the results waits, and has work to do till then
                device.finish()

        least = launcher.side_by_side(launcher.group_size)
        self._paces[kernel].run(
            launch, count, _EUROPEAN_NODES * math.sqrt(steps + 100), least, UNLIMITED
        )
        if european:
            return Valued(values, routes, False, False)
        chosen = device.download(routes)
        widest = int(chosen.max())
        if widest == ROUTE_GRID and chosen.min() == widest:
            return Valued(values, routes, False, True)
        groups = list(self._sort(chosen, widest))
        for route, mask in groups:
            rows = None if mask is None else list_rows(mask, self._capabilities)
            plan = self._plan(route, steps, (windows, int(smooth)))
            self._run(plan, lattices, rows, count if rows is None else len(rows), steps, values)
        on_grids = widest >= ROUTE_GRID and bool((chosen == ROUTE_GRID).any())
        return Valued(values, routes, bool(groups), on_grids)

    def _sort(self, routes: np.ndarray, widest: int) -> Iterator[tuple[int, np.ndarray | None]]:
        """Groups of like routes to roll back: the widest of each, and its mask, or None for all."""
        if widest == ROUTE_DRIFTING:
            yield widest, routes == widest
        if widest != ROUTE_EUROPEAN:
            tiles = routes if widest < ROUTE_GRID else routes * (routes < ROUTE_GRID)
            yield from sort_by_size(tiles, self._capabilities, self._device.kind, skips=True)

    def _plan(self, route: int, steps: int, leading: tuple[object, ...]) -> Plan:
        launcher, real = self._launcher, self._real
        if route == ROUTE_DRIFTING:
            radius = min(steps, int(_MAX_DRIFTING_DEVIATIONS / 2 * math.sqrt(steps)) + 2)
            reals = (6 * radius + 10) * 8 // real.itemsize  # a Node is 8 bytes
            kernel = self.kernel("value_drifting")
            return Plan(launcher, kernel, 2 * steps * radius, 1, (radius,), reals)
        nodes, capabilities = route * programs.tile(real), self._capabilities
        teams = find_teams(launcher, capabilities, route, programs.team_program, real, "value_team")
        if teams:
            return Plan(
                teams.launcher, teams.kernel, steps * nodes, teams.per_group, (*leading, route)
            )
        lanes = programs.vector_lanes(real, capabilities.simd)
        depth, kernel = -(-nodes // lanes), self.kernel("value_solo")
        return Plan(
            launcher,
            kernel,
            steps * nodes,
            launcher.group_size,
            (*leading, depth),
            6 * depth * lanes,
        )

    def _run(
        self,
        plan: Plan,
        lattices: Buffer,
        rows: np.ndarray | None,
        count: int,
        steps: int,
        values: Buffer,
    ) -> None:
        device, launcher = self._device, plan.launcher
        most, arguments, per_group = UNLIMITED, plan.arguments, plan.options_per_group
        if plan.scratch_each:
            room = min(_MAX_SCRATCH_BYTES, self._capabilities.max_allocation)
            fitting = max(1, room // (plan.scratch_each * self._real.itemsize))
            at_once, most = share_scratch(launcher, plan.kernel, count, per_group, fitting)
            arguments += (device.empty(at_once * plan.scratch_each, self._real),)
        # With no list the kernel never reads `rows`, so any buffer will do.
        listing = (lattices, 0) if rows is None else (device.upload(rows), 1)

        def launch(first: int, size: int) -> None:
            leading = (lattices, *listing, first, size, steps, values)
            launcher.launch(plan.kernel, -(-size // per_group), *leading, *arguments)
            if size < count:
                device.finish()

        least = launcher.side_by_side(per_group)
        self._paces[plan.kernel].run(launch, count, plan.nodes_each, least, most)
