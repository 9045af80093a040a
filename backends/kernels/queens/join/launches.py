"""Joins on a device: lists a board's quarters once, and then lists and matches half boards."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.backends.kernels.device import Buffer
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.program import Program, kernel_of
from equikern.backends.kernels.queens.join.diagonals import (
    REST_BITS,
    crossing_diagonals,
    diagonal_masks,
)
from equikern.backends.kernels.queens.variants import MOST_THREADS, can_cooperate, program_of
from equikern.core.devices import Capabilities
from equikern.core.pace import Pace
from equikern.core.queens import MAX_JOINED_SIZE, Halves

_INDEX, _WORD, _MASK = np.dtype(np.int32), np.dtype(np.uint32), np.dtype(np.uint64)
_MAX_QUARTER_ROWS = (MAX_JOINED_SIZE // 2 + 1) // 2
_MOST_BUCKETS = 1 << crossing_diagonals(MAX_JOINED_SIZE) - REST_BITS
_TABLE_WORDS = 8
"""The words of 32 half boards in a group's tables. With more, fewer groups fit local memory."""
_MOST_WITH_OWN_TABLES = 128
"""The largest group of threads with private tables, all of which PoCL puts on one stack."""
_MOST_LISTED = {"cpu": 2**22, "gpu": 2**28}
"""The most half boards listed at once. A CPU's should stay in cache; a GPU needs many lists."""
LEAST_LISTED = 2**16
"""That limit shrinks to no less than this where memory is short."""
_MOST_BOUNDS = 2**24
"""The most bucket bounds, over all the lists that are sized at once."""
_OVERRUN = 256
"""The number of entries that a kernel may read beyond the last."""
_LISTING_GROUP = 512
"""This work group is large, so that few lists are written at once, and they stay in cache."""
_MATCHING_GROUP = 32
_MATCHERS_PER_UNIT = {"cpu": 16, "gpu": 1024}
_FIRST_LAUNCH_WAYS = 2e7
"""The ways to fill quarters that the first launch tries: under 0.25 s on a CPU."""


@dataclass(frozen=True)
class _Quarters:
    buckets: int
    planning: tuple[object, ...]
    """The arguments of plan_lists that describe the board."""
    arguments: tuple[object, ...]
    """The QUARTER_ARGUMENTS of lists.h."""


def is_cooperative(capabilities: Capabilities) -> bool:
    """Whether a work group shares each list and each bucket. Otherwise one thread has it."""
    has_room = capabilities.local_memory >= _INDEX.itemsize * _MOST_BUCKETS
    return has_room and can_cooperate(capabilities)


@functools.cache
def join_program(cooperative: bool) -> Program:
    files = ("quarters.cl", "lists.h", "halves.h", "buckets.cl", "match.cl")
    return program_of(
        [f"join/{name}" for name in files],
        COOPERATIVE=int(cooperative),
        REST_BITS=REST_BITS,
        MOST_ROWS=_MAX_QUARTER_ROWS,
        MOST_BUCKETS=_MOST_BUCKETS,
        CHUNK_BITS=5,
        WORDS=_TABLE_WORDS if cooperative else 1,
    )


class Join:
    def __init__(self, launcher: Launcher, cooperative: bool) -> None:
        self._device = device = launcher.device
        self._cooperative, self._launcher = cooperative, launcher
        self._kernel = functools.partial(kernel_of, device, join_program(cooperative))
        kind = "cpu" if device.kind == "cpu" else "gpu"
        room = device.capabilities.max_allocation
        self.most_listed = min(_MOST_LISTED[kind], room // _WORD.itemsize - _OVERRUN)
        listing = map(self._kernel, ("size_buckets", "fill_buckets"))
        tightest = min(listing, key=lambda kernel: kernel.max_work_group)
        if cooperative:
            lister = launcher.widened(min(_LISTING_GROUP, tightest.max_work_group))
            matcher = launcher.widened(_MATCHING_GROUP)
        else:
            lister, matcher = launcher, launcher.capped(_MOST_WITH_OWN_TABLES)
        self._lister = lister.fitted(tightest)
        self._matcher = matcher = matcher.fitted(self._kernel("match")).narrowed(MOST_THREADS)
        self._groups = matcher.groups_for(device.hardware.compute_units * _MATCHERS_PER_UNIT[kind])
        grid = matcher.geometry(self._kernel("match"), self._groups).grid
        self._threads = math.prod(grid) * matcher.group_size
        self._quarters_of = functools.lru_cache(maxsize=1)(self._list_quarters)

    def count(self, halves: Halves, most: int) -> int:
        """Count with about `most` half boards listed at once."""
        quarters = self._quarters_of(tuple(halves.free.tolist()))
        totals = self._device.upload(np.zeros(self._threads, np.uint64))
        each = max(1, min(_MOST_BOUNDS, most // 4) // (2 * quarters.buckets + 2))
        for first in range(0, len(halves), each):
            self._join(halves[first : first + each], quarters, most, totals)
        return int(self._device.download(totals).sum())

    def _join(self, halves: Halves, quarters: _Quarters, most: int, totals: Buffer) -> None:
        device, launcher, lists = self._device, self._launcher, 2 * len(halves)
        plans = device.empty(2 * lists, _MASK)
        pairs = (device.upload(halves.upper), device.upload(halves.lower), len(halves))
        planning = (*pairs, *quarters.planning, plans)
        launcher.launch_threads(self._kernel("plan_lists"), len(halves), *planning)
        bounds, sizes = (device.empty(lists * each, _INDEX) for each in (quarters.buckets + 1, 1))
        listing = (*quarters.arguments, plans, bounds)
        self._list("size_buckets", lists, *listing, lists, sizes)
        starts = np.zeros(lists + 1, np.int64)
        np.cumsum(device.download(sizes), out=starts[1:])

        batches = list(_batches(starts, most))
        longest = max(int(starts[end] - starts[first]) for first, end in batches)
        # Rounding up gives few distinct sizes, so that a memory pool can reuse the last buffer.
        listed = device.empty(max(longest, min(most, 1 << longest.bit_length())) + _OVERRUN, _WORD)
        for first, end in batches:
            offsets = device.upload((starts[first:end] - starts[first]).astype(_INDEX))
            items = device.upload(np.zeros(1, _INDEX))
            count = end - first
            self._list("fill_buckets", count, *listing, first, count, offsets, listed)
            batch = (listed, offsets, bounds, first, count // 2, quarters.buckets)
            self._matcher.launch(self._kernel("match"), self._groups, *batch, items, totals)

    def _list(self, name: str, lists: int, *arguments: object) -> None:
        groups = lists if self._cooperative else self._lister.groups_for(lists)
        self._lister.launch(self._kernel(name), groups, *arguments)

    def _list_quarters(self, free: tuple[int, ...]) -> _Quarters:
        device, launcher, size = self._device, self._launcher, len(free)
        half = size // 2
        masks = diagonal_masks(np.array(free), (half + 1) // 2)
        table = [[math.comb(n, k) for k in range(_MAX_QUARTER_ROWS + 1)] for n in range(size)]
        binomials = device.upload(np.array(table, _INDEX))
        rows, words = device.upload(np.array(free, _WORD)), device.upload(masks.words)
        sets = [math.comb(size, len(quarter)) for quarter in masks.quarters]
        pace = Pace(_FIRST_LAUNCH_WAYS)

        def launch_all(listing: int, starts: Buffer, ways: Buffer) -> None:
            for index, quarter in enumerate(masks.quarters):
                given = (words, index // 2, rows, size, quarter.start, len(quarter), binomials)
                ways_each = math.factorial(len(quarter))
                for first, count in pace.cuts(sets[index], ways_each, 1, sets[index]):
                    which = (sum(sets[:index]), first, count, listing, starts, ways)
                    launcher.launch_threads(self._kernel("list_quarters"), count, *given, *which)
                    device.finish()

        counts = device.empty(sum(sets), _INDEX)
        launch_all(0, counts, words)
        ends = np.cumsum(np.append(0, device.download(counts))).astype(_INDEX)
        starts, ways = device.upload(ends), device.empty(int(ends[-1]) + _OVERRUN, _MASK)
        launch_all(1, starts, ways)
        splits = np.flatnonzero(np.bitwise_count(np.arange(1 << half)) == len(masks.quarters[0]))
        crossing = len(masks.free_columns)
        key = (crossing, max(0, crossing - REST_BITS))
        tables = (ways, starts, binomials, device.upload(splits.astype(_WORD)))
        planning = (words, device.upload(masks.free_columns), size, *key)
        return _Quarters(1 << key[1], planning, (*tables, *sets[:2], len(splits), *key))


def _batches(starts: np.ndarray, most: int) -> Iterator[tuple[int, int]]:
    """Yield about equal ranges of whole pairs of lists: up to `most` half boards, or one pair."""
    pairs, first = starts[::2], 0
    while first < len(pairs) - 1:
        left = int(pairs[-1] - pairs[first])
        share = min(most, 1.02 * left / max(1, math.ceil(left / most)))
        end = max(first + 1, int(np.searchsorted(pairs, pairs[first] + share, "right")) - 1)
        yield 2 * first, 2 * end
        first = end
