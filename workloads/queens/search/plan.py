"""The `Plan` of a search, whose tasks are partly filled boards for a device to complete."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from equikern.core.engines import Engine
from equikern.core.pace import LAUNCH_SECONDS
from equikern.core.queens import MAX_OPEN_ROWS, MAX_SIZE, Boards, QueensJob
from equikern.workloads.queens.device import DeviceCounter
from equikern.workloads.queens.planning import WHOLE, Split, job_by
from equikern.workloads.queens.puzzle import Puzzle, has_room
from equikern.workloads.queens.search import tasks
from equikern.workloads.queens.search.symmetry import Family, families_of
from equikern.workloads.queens.search.tasks import Batch

_DEFAULT_PLACEMENT_SECONDS = 1e-7
"""The time assumed for one placement on a device that gives no estimate."""


class SearchPlan:
    scheme, max_size, plain_only = tasks.SCHEME, MAX_SIZE, False

    def __init__(self, puzzle: Puzzle, split: Split | None, required: bool) -> None:
        self._families, self.required = families_of(puzzle), required
        works = [tasks.placements(family.boards, puzzle.size) for family in self._families]
        self.job = QueensJob(size=puzzle.size, placements=sum(works))
        self.split = split or tasks.split_of(puzzle, works)

    @functools.cached_property
    def fingerprint(self) -> str:
        """The hash of the tasks, or "" if the split is for another number of families."""
        fits = len(self._families) == len(self.split.edges) - 1
        return tasks.fingerprint(self._families, self.split) if fits else ""

    def count_positions(self, engine: Engine, positions: range) -> Iterator[tuple[int, int]]:
        counter, found = search_counter(engine, self.job), 0
        batches = tasks.batches(self._families, self.split, positions)
        for step in search_steps(counter, batches, self.job.size):
            found += step.weight * counter.count(step.boards)
            # Boards that share a position must be reported together.
            if step.starts[-1] < (reached := int(step.stops[-1])) < positions.stop:
                yield reached, found
                found = 0
        yield positions.stop, found


def search_counter(engine: Engine, job: QueensJob) -> DeviceCounter:
    """Make a counter that measures its steps in placements."""
    estimate = engine.assess(job)
    seconds_each = estimate.seconds / job.placements if estimate and job.placements else 0
    return DeviceCounter(engine, LAUNCH_SECONDS / (seconds_each or _DEFAULT_PLACEMENT_SECONDS))


def search_steps(counter: DeviceCounter, batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    for batch in batches:
        work_each = tasks.placements(batch.boards, size) / len(batch.boards)
        for items in counter.steps(len(batch.boards), work_each):
            yield batch[items]


def search_whole_boards(engine: Engine, job: QueensJob, free: np.ndarray) -> int:
    """Search the tasks of another method's `job`, as the free squares of (boards, rows)."""
    rows = np.broadcast_to(np.arange(job.size, dtype=np.uint8), free.shape)
    if not (boards := Boards(rows, free)[has_room(free)]):
        return 0
    counter = search_counter(engine, job_by("search", job))
    batches = tasks.batches([Family(boards, 1)], Split(MAX_OPEN_ROWS, (0, WHOLE)), range(WHOLE))
    return sum(counter.count(step.boards) for step in search_steps(counter, batches, job.size))
