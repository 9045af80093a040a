"""The `Plan` of a join, whose tasks are column partitions. It can fall back on the search."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from equikern.core.engines import Engine
from equikern.core.errors import BackendWarning, Unsupported, warn
from equikern.core.pace import LAUNCH_SECONDS
from equikern.core.queens import MAX_JOINED_SIZE, Halves
from equikern.workloads.queens.device import DeviceCounter
from equikern.workloads.queens.join.partitions import SCHEME, fingerprint, partitions_of
from equikern.workloads.queens.planning import WHOLE, Split, job_by, part_of, plain_job
from equikern.workloads.queens.puzzle import Puzzle
from equikern.workloads.queens.search.plan import search_whole_boards


class JoinPlan:
    scheme, max_size, plain_only = SCHEME, MAX_JOINED_SIZE, False

    def __init__(self, puzzle: Puzzle, split: Split | None, required: bool) -> None:
        self.halves, self._weights = partitions_of(puzzle)
        self.split, self.required = None, required
        plain = job_by("join", plain_job(puzzle.size))
        self.job = part_of(plain, len(self.halves) / plain.pairs)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.halves, self._weights)

    def count_positions(self, engine: Engine, positions: range) -> Iterator[tuple[int, int]]:
        if not (joins := DeviceCounter.offers(engine, "join")):
            reason = f"{engine.device.name} cannot join half boards"
            if self.required:
                raise Unsupported(reason, "Leave out the method, or name another backend.")
            warn(BackendWarning(f"{reason}, so it searches its share of the join"))
        seconds = estimate.seconds if joins and (estimate := engine.assess(self.job)) else 0
        counter = DeviceCounter(engine, LAUNCH_SECONDS * self.job.pairs / seconds if seconds else 1)
        found, total = 0, len(self.halves)
        first, end = (-(-each * total // WHOLE) for each in (positions.start, positions.stop))
        weight_changes = first + 1 + np.flatnonzero(np.diff(self._weights[first:end]))
        for start, stop in itertools.pairwise([first, *weight_changes.tolist(), end]):
            for items in counter.steps(stop - start, 1):
                halves = self.halves[start:stop][items]
                count = counter.join(halves, self.required) if joins and halves.size > 1 else None
                if count is None:
                    joins, count = False, self._search(engine, halves)
                found += int(self._weights[start]) * count
                if (reached := (start + items.stop) * WHOLE // total) < positions.stop:
                    yield reached, found
                    found = 0
        yield positions.stop, found

    def _search(self, engine: Engine, halves: Halves) -> int:
        """Search a board for each partition, on which each half is free only in its own columns."""
        size, half = halves.size, halves.size // 2
        columns = np.stack([halves.upper, ~(halves.upper | halves.lower), halves.lower], axis=1)
        free = columns.repeat([half, size % 2, half], axis=1) & halves.free
        return search_whole_boards(engine, self.job, free)
