"""Sweeps rows of values back on a device, and takes contracts on grids from expiry to the root."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from equikern.backends.kernels.binomial import programs
from equikern.backends.kernels.binomial.scratch import UNLIMITED, share_scratch
from equikern.backends.kernels.binomial.teams import INDEX, find_teams, list_rows, sort_by_size
from equikern.backends.kernels.binomial.valuer import FIRST_LAUNCH_NODES, Valued
from equikern.backends.kernels.device import Buffer, Kernel
from equikern.backends.kernels.launch import Launcher
from equikern.core.binomial import ROW_MULTIPLE, Contracts, Stretches
from equikern.core.devices import Array, Capabilities
from equikern.core.pace import Pace

_MAX_ROW_BYTES = {"cpu": 2**23, "gpu": 2**28}
"""A CPU's rows should stay in its cache. A GPU needs many at once, to keep busy to the end."""
_NODES_PER_CROSSING = 30
"""Taking a row across an event costs about as much as this many steps."""
_LEAST_TIME_VALUE = 1e-37
"""As in steps.h."""
_SOLO_SCRATCH = 4
"""Reals for each node, in sweep_solo.cl."""
_WORD = np.dtype(np.float64)

_Listing: TypeAlias = tuple[Buffer, int]
"""The `rows` and `listed` of LISTING_ARGUMENTS."""


@dataclass(frozen=True)
class _Plan:
    """How to sweep rows of one width."""

    kernel: Kernel
    launch: Callable[[Buffer, int, Buffer, int], None]
    """Takes the stretches, their count, the rows, and how many of those a slot has."""
    least: int
    most: int


@dataclass(frozen=True)
class _Group:
    """Options whose rows are given one width."""

    listing: _Listing
    slots: range
    tiles: int
    plan: _Plan


class Sweeper:
    def __init__(self, launcher: Launcher, capabilities: Capabilities, real: np.dtype) -> None:
        self._launcher = launcher
        self._device = launcher.device
        self._capabilities = capabilities
        self._real = real
        self._paces: dict[Kernel, Pace] = defaultdict(lambda: Pace(FIRST_LAUNCH_NODES))

    def sweep(self, stretches: Stretches) -> Array:
        device, real, xp = self._device, self._real, self._device.xp
        count, width = stretches.values.shape
        fields = [stretches.log_spot, stretches.drift, stretches.spread]
        fields += [stretches.up_probability - 0.5, stretches.rate, stretches.sign, stretches.strike]
        paid = _exercise_values(xp, stretches, 0 * stretches.steps)
        relative = (paid[:, width // 2] > 0) | (real.itemsize == 8)
        fields += [stretches.cash, stretches.growth, relative, stretches.steps]
        fields += [xp.full(count, width / ROW_MULTIPLE), xp.zeros(count)]
        packed = xp.stack([field.astype(real) for field in fields], axis=1)
        held = stretches.values - relative[:, None] * paid
        run = width if self._capabilities.simd else ROW_MULTIPLE  # as place_of lays a row out
        rows = held.reshape(count, -1, run).swapaxes(1, 2).astype(real, order="C")
        plan = self._plan(width // ROW_MULTIPLE, count)

        def launch(first: int, size: int) -> None:
            part = slice(first, first + size)
            nodes = device.upload(rows[part])
            plan.launch(device.upload(packed[part]), size, nodes, 1)
            rows[part] = device.as_array(nodes).reshape(size, run, -1)
            device.finish()

        work = width * float(stretches.steps.max())
        self._paces[plan.kernel].run(launch, count, work, plan.least, plan.most)
        held = rows.swapaxes(1, 2).reshape(count, width)
        paid = _exercise_values(xp, stretches, stretches.steps)
        return held * (held > _LEAST_TIME_VALUE) + relative[:, None] * paid

    def price(self, contracts: Contracts, given: tuple[object, ...], valued: Valued) -> None:
        """Fill in the prices that were left for a grid. `given` are the CONTRACT_ARGUMENTS."""
        device, count = self._device, contracts.count
        grids = device.empty(count * programs.GRID_WORDS, _WORD)
        tiles, latenesses = device.empty(count, np.dtype(np.uint16)), device.empty(count, INDEX)
        self._launch("build_grids", count, *given, count, valued.routes, grids, tiles, latenesses)
        groups = self._group(tiles, latenesses if contracts.events else None)
        roll_back = functools.partial(self._roll_back, contracts, given, grids, valued.values)
        crossings = _events_each(contracts) + 1
        work = ROW_MULTIPLE * (contracts.steps + _NODES_PER_CROSSING * crossings)
        for _, alike in itertools.groupby(groups, lambda group: group.plan.kernel):
            self._pace(list(alike), roll_back, work)

    def _group(self, tiles: Buffer, latenesses: Buffer | None) -> list[_Group]:
        """Narrowest first: they are usually the most, and the rest are queued while they run."""
        device, capabilities, sizes = self._device, self._capabilities, self._device.download(tiles)
        masks = dict(reversed(list(sort_by_size(sizes, capabilities, device.kind))))
        if latenesses is not None and capabilities.scatter and not capabilities.simd:
            listings = self._list_in_order(masks, tiles, latenesses)
        else:
            listings = [self._list(mask, tiles) for mask in masks.values()]
        return [
            _Group(listing, slots, size, self._plan(size, len(slots)))
            for size, (listing, slots) in zip(masks, listings, strict=True)
        ]

    def _list(self, mask: np.ndarray | None, tiles: Buffer) -> tuple[_Listing, range]:
        if mask is None:  # the kernels then never read `rows`, so any buffer will do
            return (tiles, 0), range(tiles.size)
        rows = list_rows(mask, self._capabilities)
        return (self._device.upload(rows), 1), range(len(rows))

    def _list_in_order(
        self, masks: Mapping[int, np.ndarray | None], tiles: Buffer, latenesses: Buffer
    ) -> list[tuple[_Listing, range]]:
        """One list for all groups, made on the device. The host only counts each run's options."""
        count = tiles.size
        bits = [np.packbits(np.ones(count, bool) if m is None else m) for m in masks.values()]
        runs = np.arange(0, count, programs.ORDER_RUN)
        counts = np.add.reduceat(np.bitwise_count(bits), runs // 8, axis=1, dtype=INDEX)
        ends = counts.cumsum().reshape(counts.shape)
        layout = self._device.upload(np.append(list(masks), ends - counts).astype(INDEX))
        rows = self._device.empty(int(ends[-1, -1]), INDEX)
        self._launch("order_rows", count, count, tiles, latenesses, len(masks), layout, rows)
        bounds = itertools.pairwise([0, *ends[:, -1].tolist()])
        return [((rows, 1), range(first, end)) for first, end in bounds]

    def _pace(
        self, groups: list[_Group], roll_back: Callable[[_Group, range], None], work: float
    ) -> None:
        """Runs groups that share a kernel as one series of tiles, with no waits between."""
        sizes = [len(group.slots) * group.tiles for group in groups]
        starts = list(itertools.accumulate(sizes, initial=0))

        def launch(first: int, size: int) -> None:
            for group, start in zip(groups, starts, strict=False):
                # The slots whose first tiles lie in the launch.
                low, high = (
                    max(0, -((start - end) // group.tiles)) for end in (first, first + size)
                )
                if slots := group.slots[low:high]:
                    roll_back(group, slots)
            self._device.finish()

        least = max(group.plan.least * group.tiles for group in groups)
        self._paces[groups[0].plan.kernel].run(launch, starts[-1], work, least, UNLIMITED)

    def _roll_back(
        self,
        contracts: Contracts,
        given: tuple[object, ...],
        grids: Buffer,
        prices: Buffer,
        group: _Group,
        slots: range,
    ) -> None:
        """Queues the work for some slots of a group, in equal parts whose rows fit."""
        device, events = self._device, _events_each(contracts)
        width, sides = group.tiles * ROW_MULTIPLE, 2 if events else 1
        sharers = 1 if self._capabilities.simd else group.tiles  # as in rows.cl
        parts = -(-len(slots) // min(group.plan.most, self._fitting(sides * width)))
        most = -(-len(slots) // parts)
        nodes = device.empty(most * sides * width, self._real)
        crossings = device.empty(most * programs.CROSSING_WORDS, _WORD)
        stretches = device.empty(most * programs.STRETCH_FIELDS, self._real)
        for first in slots[::most]:
            size = min(most, slots.stop - first)
            listed, rows = (*group.listing, first, size), (nodes, width, sides)
            filling = (size * sharers, *listed, grids, crossings, *rows)
            for event in range(events, -1, -1):
                planning = (*given, *listed, event, grids, crossings, stretches)
                self._launch("plan_stretches", size, *planning)
                self._launch("fill_rows", *filling)
                if contracts.smooth and event < events:
                    self._launch("exercise_smoothly", *filling)
                group.plan.launch(stretches, size, nodes, sides)
            self._launch("read_roots", size, *given, *listed, grids, *rows, prices)

    def _launch(self, name: str, threads: int, *arguments: object) -> None:
        kernel = self._device.kernel(
            programs.grid_program(self._real, self._capabilities.simd), name
        )
        self._launcher.launch(kernel, self._launcher.groups_for(threads), *arguments)

    def _fitting(self, reals_each: int) -> int:
        room = _MAX_ROW_BYTES.get(self._device.kind, _MAX_ROW_BYTES["gpu"])
        room = min(room, self._capabilities.max_allocation)
        return max(1, room // (reals_each * self._real.itemsize))

    def _plan(self, tiles: int, count: int) -> _Plan:
        launcher, capabilities, real = self._launcher, self._capabilities, self._real
        width, program = tiles * ROW_MULTIPLE, programs.team_sweep_program
        at_once, most = 0, UNLIMITED
        if teams := find_teams(launcher, capabilities, tiles, program, real, "sweep_team"):
            launcher, kernel, per_group = teams.launcher, teams.kernel, teams.per_group
        else:
            solo = programs.solo_sweep_program(real, capabilities.simd)
            kernel, per_group = self._device.kernel(solo, "sweep_solo"), launcher.group_size
            at_once, most = share_scratch(
                launcher, kernel, count, per_group, self._fitting(_SOLO_SCRATCH * width)
            )

        def launch(stretches: Buffer, size: int, nodes: Buffer, sides: int) -> None:
            last = tiles if teams else self._device.empty(at_once * _SOLO_SCRATCH * width, real)
            launcher.launch(
                kernel, -(-size // per_group), stretches, size, nodes, width, sides, last
            )

        return _Plan(kernel, launch, launcher.side_by_side(per_group), most)


def _events_each(contracts: Contracts) -> int:
    return contracts.events.table.shape[1] if contracts.events else 0


def _exercise_values(xp: Array, stretches: Stretches, back: Array) -> Array:
    """What exercise pays at each node, `back` steps into its stretch."""
    lowest = stretches.log_spot - back * stretches.drift - back % 2 * stretches.spread
    levels = 2.0 * xp.arange(stretches.values.shape[1])
    spots = xp.exp(lowest[:, None] + levels * stretches.spread[:, None])
    fixed = stretches.cash * xp.exp(-back * stretches.growth) - stretches.strike
    return stretches.sign[:, None] * (spots + fixed[:, None])
