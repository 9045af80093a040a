"""The `Plan` of the colour method. A device that lacks the method can search its tasks."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from equikern.core.engines import Engine
from equikern.core.errors import BackendWarning, Unsupported, warn
from equikern.core.pace import LAUNCH_SECONDS
from equikern.core.queens import EVEN, MAX_COLOURED_SIZE, MIN_COLOURED_SIZE, ODD, Colourings
from equikern.workloads.queens.colour import tasks
from equikern.workloads.queens.device import DeviceCounter
from equikern.workloads.queens.planning import Split, job_by, plain_job
from equikern.workloads.queens.puzzle import Puzzle
from equikern.workloads.queens.search.plan import search_whole_boards

_BOARDS_AT_ONCE = 2**16


class ColourPlan:
    scheme, max_size, plain_only = tasks.SCHEME, MAX_COLOURED_SIZE, True

    def __init__(self, puzzle: Puzzle, split: Split | None, required: bool) -> None:
        self.split, self.required = None, required
        self.job = job_by("colour", plain_job(puzzle.size))

    @functools.cached_property
    def fingerprint(self) -> str:
        return tasks.fingerprint(max(self.job.size, MIN_COLOURED_SIZE))

    def count_positions(self, engine: Engine, positions: range) -> Iterator[tuple[int, int]]:
        if self.job.size < MIN_COLOURED_SIZE:  # it has one solution
            yield positions.stop, int(positions.start == 0)
            return
        counter, count = self._counting_on(engine)
        found = 0
        for block in tasks.blocks(self.job.size, positions):
            first, end = map(block.first_from, (positions.start, positions.stop))
            for items in counter.steps(end - first, 1, engine.options.chunk or end):
                found += count(block.tasks[first + items.start : first + items.stop])
                if (reached := block.position_of(first + items.stop - 1) + 1) < positions.stop:
                    yield reached, found
                    found = 0
        yield positions.stop, found

    def _counting_on(self, engine: Engine) -> tuple[DeviceCounter, Callable[[Colourings], int]]:
        """Return a counter that measures its steps in tasks, and the way to count a step."""
        if DeviceCounter.offers(engine, "colour"):
            estimate = engine.assess(self.job)
            share = LAUNCH_SECONDS / estimate.seconds if estimate and estimate.seconds else 0
            counter = DeviceCounter(engine, max(1, share * _rough_tasks(self.job.size)))
            return counter, counter.count_colourings
        reason = f"{engine.device.name} lacks the colour method"
        if self.required:
            raise Unsupported(reason, "Leave out the method, or name another backend.")
        warn(BackendWarning(f"{reason}, so it searches its share of the count, which is slower"))
        return DeviceCounter(engine, 1), functools.partial(self._search, engine)

    def _search(self, engine: Engine, colourings: Colourings) -> int:
        """Search a board for each set of white columns, free only where it agrees with that."""
        size, total = colourings.size, 0
        numbers = np.arange(size, dtype=np.uint32)
        white_squares = np.where(numbers % 2, ODD, EVEN)
        for index, weight in enumerate(colourings.weights.tolist()):
            odd, even = (
                colourings.columns[slice(*of[index])] for of in (colourings.odd, colourings.even)
            )
            in_white_row = (colourings.rows[index] >> numbers & 1).astype(bool)
            at_once = max(1, _BOARDS_AT_ONCE // len(even))
            for first in range(0, len(odd), at_once):
                columns = (odd[first : first + at_once, None] | even).reshape(-1, 1)
                free = np.where(in_white_row, columns & white_squares, ~(columns | white_squares))
                total += weight * search_whole_boards(engine, self.job, free & colourings.free)
        return total


def _rough_tasks(size: int) -> float:
    """Symmetry leaves an eighth of an odd board's tasks, and a sixth of an even one's."""
    half, odd = divmod(size, 2)
    every = sum(math.comb(half + odd, k + odd) * math.comb(half, k) ** 2 for k in range(half + 1))
    return every / (8 if odd else 6)
