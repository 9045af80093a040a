"""Values lattices that lie on a device: sorts them by route, and runs each route's kernel."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.backends.kernels.binomial import programs
from equikern.backends.kernels.binomial.programs import ROUTE_DRIFTING, ROUTE_EUROPEAN
from equikern.backends.kernels.device import Buffer, Kernel
from equikern.backends.kernels.launch import Launcher, Pace
from equikern.core.devices import Capabilities

_MAX_DRIFTING_DEVIATIONS = 12.5
"""Half the width of drifting.cl's band at the most negative rate that is accepted."""
_TEAM_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 16, 32, 42, 64, 128, ROUTE_DRIFTING - 1)
"""Each is the largest that fits its number of teams into a warp or a usual group."""
_FULL_ENOUGH = 0.75
"""Options that fill this share of the widest team, on average, all run in teams of that size."""
_SAMPLING = 61
"""That average is over every so many options: a prime, so that no period of a chain fools it."""
_MAX_SCRATCH_BYTES = 2**27
_MIN_MAILBOX = 256
_FIRST_LAUNCH_NODES = 5e8
"""Takes a slow device a quarter of a second. Later launches grow to fit the device."""
_INDEX = np.dtype(np.int32)


@dataclass(frozen=True)
class Plan:
    """How to run one kernel over the options of one route."""

    kernel: Kernel
    nodes_each: float
    options_per_group: int
    arguments: tuple[object, ...] = ()
    scratch_each: int = 0
    """Reals for each option that is being worked on; the buffer is the last argument."""


class Valuer:
    def __init__(self, launcher: Launcher, capabilities: Capabilities, real: np.dtype) -> None:
        self._launcher = launcher
        self._device = launcher.device
        self._capabilities = capabilities
        self._real = real
        self._program = programs.main_program(real, capabilities.simd, capabilities.float64)
        self._paces: dict[Kernel, Pace] = defaultdict(lambda: Pace(_FIRST_LAUNCH_NODES))

    def kernel(self, name: str) -> Kernel:
        return self._device.kernel(self._program, name)

    def value(self, lattices: Buffer, count: int, steps: int) -> Buffer:
        device, launcher = self._device, self._launcher
        windows, values = device.empty(2 * count, _INDEX), device.empty(count, self._real)
        routes = device.empty(count, np.dtype(np.uint8))
        groups = launcher.groups_for(count)
        launcher.launch(
            self.kernel("choose_routes"), groups, lattices, count, steps, windows, routes
        )
        for route, rows in self._sort(device.download(routes)):
            plan = self._plan(route, steps, windows)
            self._run(plan, lattices, rows, count if rows is None else len(rows), steps, values)
        return values

    def _sort(self, routes: np.ndarray) -> Iterator[tuple[int, np.ndarray | None]]:
        """Groups of like routes: the widest of each, and its rows, or None for all."""
        least, most = int(routes.min()), int(routes.max())
        stationary = least > ROUTE_EUROPEAN and most < ROUTE_DRIFTING
        if least == most or (stationary and routes[::_SAMPLING].mean() >= _FULL_ENOUGH * most):
            yield most, None
            return
        sizes = _TEAM_SIZES[-1:] if self._capabilities.simd else _TEAM_SIZES
        for below, high in itertools.pairwise((-1, ROUTE_EUROPEAN, *sizes, ROUTE_DRIFTING)):
            if high < least or below >= most:
                continue
            chosen = (routes > below) & (routes <= high)
            if not chosen.any():
                continue
            if self._capabilities.scatter:
                rows = np.flatnonzero(chosen)
            else:  # each option keeps its own slot
                rows = np.where(chosen, np.arange(len(routes)), -1)
            yield int((routes * chosen).max()), rows.astype(_INDEX)

    def _plan(self, route: int, steps: int, windows: Buffer) -> Plan:
        group_size = self._launcher.group_size
        if route == ROUTE_EUROPEAN:
            return Plan(self.kernel("value_european"), 500 * math.sqrt(steps), group_size)
        if route == ROUTE_DRIFTING:
            radius = min(steps, int(_MAX_DRIFTING_DEVIATIONS / 2 * math.sqrt(steps)) + 2)
            reals = (6 * radius + 10) * 8 // self._real.itemsize  # a Node is 8 bytes
            return Plan(self.kernel("value_drifting"), 2 * steps * radius, 1, (radius,), reals)
        nodes = route * programs.tile(self._real)
        if team := self._team(route):
            kernel, teams = team
            return Plan(kernel, steps * nodes, teams, (windows, route))
        lanes = programs.vector_lanes(self._real, self._capabilities.simd)
        depth = -(-nodes // lanes)
        kernel = self.kernel("value_solo")
        return Plan(kernel, steps * nodes, group_size, (windows, depth), 3 * depth * lanes)

    def _team(self, size: int) -> tuple[Kernel, int] | None:
        """The kernel for teams of `size` and their number in a group, if the device can run one."""
        group_size, warp_size = self._launcher.group_size, self._device.hardware.warp_size
        if self._capabilities.simd or size > group_size:
            return None
        if size <= warp_size and group_size % warp_size == 0:
            mailbox, teams = 0, group_size // warp_size * (warp_size // size)
        else:
            mailbox = max(_MIN_MAILBOX, 1 << (group_size - 1).bit_length())
            teams = group_size // size
            # Some drivers take more local memory than they have, without an error.
            if 2 * mailbox * self._real.itemsize > self._capabilities.local_memory:
                return None
        kernel = self._device.kernel(programs.team_program(self._real, mailbox), "value_team")
        return (kernel, teams) if group_size <= kernel.max_work_group else None

    def _run(
        self,
        plan: Plan,
        lattices: Buffer,
        rows: np.ndarray | None,
        count: int,
        steps: int,
        values: Buffer,
    ) -> None:
        device, launcher = self._device, self._launcher

        def groups_for(size: int) -> int:
            return -(-size // plan.options_per_group)

        most, arguments = count, plan.arguments
        if plan.scratch_each:
            grid = launcher.geometry(plan.kernel, groups_for(count)).grid
            at_once = min(count, math.prod(grid) * plan.options_per_group)
            room = min(_MAX_SCRATCH_BYTES, self._capabilities.max_allocation)
            fitting = max(1, room // (plan.scratch_each * self._real.itemsize))
            if fitting < at_once:
                most = at_once = fitting
            arguments += (device.empty(at_once * plan.scratch_each, self._real),)
        # With no list the kernel never reads `rows`, so any buffer will do.
        listing = (lattices, 0) if rows is None else (device.upload(rows), 1)

        def launch(first: int, size: int) -> None:
            leading = (lattices, *listing, first, size, steps, values)
            launcher.launch(plan.kernel, groups_for(size), *leading, *arguments)
            device.finish()

        side_by_side = 1 if device.kind == "cpu" else plan.options_per_group
        least = device.hardware.compute_units * side_by_side
        self._paces[plan.kernel].run(launch, count, plan.nodes_each, least, most)
