"""Joins half boards on a device: lists their strips once, and then lists and matches the halves."""

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from equikern.backends.kernels.device import Buffer
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.queens.marks import REST_BITS, marks_of
from equikern.backends.kernels.queens.variants import MOST_STRIP_ROWS, JoinVariant
from equikern.core.pace import Pace
from equikern.core.queens import Halves

_INDEX, _WORD, _MARKS = np.dtype(np.int32), np.dtype(np.uint32), np.dtype(np.uint64)
_MOST_LISTED = {"cpu": 2**22, "gpu": 2**28}
"""Half boards at once. A CPU's should stay in its cache; a GPU needs many lists."""
_LEAST_LISTED = 2**16
"""Where memory is short."""
_MOST_BOUNDS = 2**24
"""Of buckets, in all the lists that are sized at once."""
_OVERRUN = 256
"""Entries that a kernel may read beyond the last."""
_LISTING_GROUP = 512
"""Large, so that few lists are being written at once, and they stay in cache."""
_MATCHING_GROUP = 32
_MATCHERS_PER_UNIT = {"cpu": 16, "gpu": 1024}
_MOST_WORKERS = 2**20
_MOST_SCRATCH_BYTES = 2**27
_FIRST_LAUNCH_WAYS = 2e7
"""Of strips; under a quarter of a second on a CPU."""


@dataclass(frozen=True)
class _Strips:
    buckets: int
    planning: tuple[object, ...]
    """What plan_lists needs to know of the board."""
    arguments: tuple[object, ...]
    """The STRIP_ARGUMENTS."""


class Join:
    def __init__(self, launcher: Launcher, variant: JoinVariant, threads: int | None) -> None:
        self._device = device = launcher.device
        self._variant, self._launcher = variant, launcher
        self._kernel = functools.partial(device.kernel, variant.program)
        kind = "cpu" if device.kind == "cpu" else "gpu"
        room = device.capabilities.max_allocation
        self._most_listed = min(_MOST_LISTED[kind], room // _WORD.itemsize - _OVERRUN)
        most = min(_MOST_WORKERS, min(_MOST_SCRATCH_BYTES, room) // max(variant.scratch_bytes, 8))
        matcher = launcher.widened(_MATCHING_GROUP) if variant.teams else launcher
        self._matcher = matcher = matcher.narrowed(most)
        fitting = (self._kernel(name).max_work_group for name in ("size_buckets", "fill_buckets"))
        self._lister = launcher.widened(min(_LISTING_GROUP, *fitting)) if variant.teams else matcher
        at_once = device.hardware.compute_units * _MATCHERS_PER_UNIT[kind]
        self._groups = matcher.groups_for(at_once)
        grid = matcher.geometry(self._kernel("match"), self._groups).grid
        started = math.prod(grid) * matcher.group_size
        self._workers = started if variant.teams else min(threads or started, most)
        self._strips_of = functools.lru_cache(maxsize=1)(self._list_strips)

    def count(self, halves: Halves) -> int:
        """If memory runs out, it starts again with half as many half boards at once."""
        most = self._most_listed
        while most > _LEAST_LISTED:
            with suppress(MemoryError), self._device.active():
                return self._count(halves, most)
            most //= 2
        return self._count(halves, most)

    def _count(self, halves: Halves, most: int) -> int:
        strips = self._strips_of(tuple(halves.free.tolist()))
        totals = self._device.upload(np.zeros(self._workers, np.uint64))
        each = max(1, min(_MOST_BOUNDS, most // 4) // (2 * strips.buckets + 2))
        for first in range(0, len(halves), each):
            self._join(halves[first : first + each], strips, most, totals)
        return int(self._device.download(totals).sum())

    def _join(self, halves: Halves, strips: _Strips, most: int, totals: Buffer) -> None:
        device, launcher, lists = self._device, self._launcher, 2 * len(halves)
        plans = device.empty(2 * lists, _MARKS)
        pairs = (device.upload(halves.upper), device.upload(halves.lower), len(halves))
        groups = launcher.groups_for(len(halves))
        launcher.launch(self._kernel("plan_lists"), groups, *pairs, *strips.planning, plans)
        bounds, sizes = (device.empty(lists * each, _INDEX) for each in (strips.buckets + 1, 1))
        scratch = device.empty(self._workers * self._variant.scratch_bytes, np.dtype(np.uint8))
        listing = (*strips.arguments, plans, bounds, self._workers, scratch)
        self._list("size_buckets", lists, *listing, lists, sizes)
        starts = np.zeros(lists + 1, np.int64)
        np.cumsum(device.download(sizes), out=starts[1:])

        batches = list(_batches(starts, most))
        longest = max(int(starts[end] - starts[first]) for first, end in batches)
        # Few sizes, so that a pool of memory can hand the last one out again.
        listed = device.empty(max(longest, min(most, 1 << longest.bit_length())) + _OVERRUN, _WORD)
        for first, end in batches:
            places = device.upload((starts[first:end] - starts[first]).astype(_INDEX))
            items = device.upload(np.zeros(1, _INDEX))
            count = end - first
            self._list("fill_buckets", count, *listing, first, count, places, listed)
            arguments = (listed, places, bounds, first, count // 2, strips.buckets, self._workers)
            self._matcher.launch(
                self._kernel("match"), self._groups, *arguments, items, totals, scratch
            )

    def _list(self, name: str, lists: int, *arguments: object) -> None:
        groups = lists if self._variant.teams else self._groups
        self._lister.launch(self._kernel(name), groups, *arguments)

    def _list_strips(self, free: tuple[int, ...]) -> _Strips:
        device, launcher, size = self._device, self._launcher, len(free)
        half = size // 2
        marks = marks_of(np.array(free), (half + 1) // 2)
        table = [[math.comb(n, k) for k in range(MOST_STRIP_ROWS + 1)] for n in range(size)]
        binomials, rows = (
            device.upload(np.array(table, _INDEX)),
            device.upload(np.array(free, _WORD)),
        )
        words = device.upload(marks.words)
        sets = [math.comb(size, len(strip)) for strip in marks.strips]
        pace = Pace(_FIRST_LAUNCH_WAYS)

        def go_through(listing: int, starts: Buffer, ways: Buffer) -> None:
            for index, strip in enumerate(marks.strips):
                given = (words, index // 2, rows, size, strip.start, len(strip), binomials)
                ways_each = math.factorial(len(strip))
                for first, count in pace.cuts(sets[index], ways_each, 1, sets[index]):
                    which = (sum(sets[:index]), first, count, listing, starts, ways)
                    groups = launcher.groups_for(count)
                    launcher.launch(self._kernel("list_strips"), groups, *given, *which)
                    device.finish()

        counts = device.empty(sum(sets), _INDEX)
        go_through(0, counts, words)
        ends = np.cumsum(np.append(0, device.download(counts))).astype(_INDEX)
        starts, ways = device.upload(ends), device.empty(int(ends[-1]) + _OVERRUN, _MARKS)
        go_through(1, starts, ways)
        splits = np.flatnonzero(np.bitwise_count(np.arange(1 << half)) == len(marks.strips[0]))
        crossing = len(marks.reaches)
        key = (crossing, max(0, crossing - REST_BITS))
        tables = (ways, starts, binomials, device.upload(splits.astype(_WORD)))
        planning = (words, device.upload(marks.reaches), size, *key)
        return _Strips(1 << key[1], planning, (*tables, *sets[:2], len(splits), *key))


def _batches(starts: np.ndarray, most: int) -> Iterator[tuple[int, int]]:
    """Ranges of whole pairs of lists, about equal, with `most` half boards or else one pair."""
    pairs, first = starts[::2], 0
    while first < len(pairs) - 1:
        left = int(pairs[-1] - pairs[first])
        share = min(most, 1.02 * left / max(1, math.ceil(left / most)))
        end = max(first + 1, int(np.searchsorted(pairs, pairs[first] + share, "right")) - 1)
        yield 2 * first, 2 * end
        first = end
