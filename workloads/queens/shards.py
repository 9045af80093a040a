"""Counts a range of places on one device, in steps short enough for progress and Ctrl-C."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.core.engines import Engine, working_on
from equikern.core.errors import BackendUnavailable
from equikern.core.pace import LAUNCH_SECONDS, Pace
from equikern.core.queens import MAX_BOARDS, MIN_OPEN_ROWS, Boards, QueensJob
from equikern.core.shards import Chunks
from equikern.workloads.queens.crosses import Family, families
from equikern.workloads.queens.puzzle import Puzzle
from equikern.workloads.queens.tasks import Split, batches, fingerprint, placements

_UNKNOWN_SECONDS_EACH = 1e-7
"""For a placement, on a device that gives no estimate."""
_MOST_SHRINKING = 8
"""Of a step, from the device's estimate; or a high cost for each call would leave one board."""


@dataclass(frozen=True)
class QueensShard:
    """It holds no boards: the worker makes its own."""

    job: QueensJob
    puzzle: Puzzle
    split: Split
    fingerprint: str
    places: range

    def steps(self, engine: Engine) -> Iterator[tuple[int, int]]:
        seeds = _families_matching(self.puzzle, self.split, self.fingerprint)
        return count_places(engine, self.job, seeds, self.split, self.places)


def count_places(
    engine: Engine, job: QueensJob, seeds: list[Family], split: Split, places: range
) -> Iterator[tuple[int, int]]:
    """After each step, the place reached and the solutions since the step before."""
    estimate = engine.assess(job)
    seconds_each = estimate.seconds / job.placements if estimate and job.placements else 0
    guess = LAUNCH_SECONDS / (seconds_each or _UNKNOWN_SECONDS_EACH)
    pace, chunks = Pace(guess), Chunks(min(engine.options.chunk or MAX_BOARDS, MAX_BOARDS))
    solutions = 0
    for batch in batches(seeds, split, places):
        each = placements(batch.boards, job.size) / len(batch.boards)
        least = int(guess / _MOST_SHRINKING / each)
        for first, size in pace.cuts(len(batch.boards), each, least, chunks.size):
            some = batch[first : first + size]
            count = functools.partial(_completions, some.boards, engine)
            solutions += batch.weight * sum(found for _, found in chunks.run(size, count))
            # Boards that share a place must be counted in one step.
            if some.starts[-1] < (reached := int(some.stops[-1])) < places.stop:
                yield reached, solutions
                solutions = 0
    yield places.stop, solutions


def _completions(boards: Boards, engine: Engine, which: slice) -> int:
    boards = boards[which]
    if boards.open_rows < MIN_OPEN_ROWS:
        return int(np.count_nonzero(boards.free.all(axis=1)))
    with working_on(engine.device):
        count = operator.index(engine.implementation.count(boards))
        if count < 0:
            raise ValueError(f"count() returned {count}")
        return count


@functools.lru_cache(maxsize=4)
def _families_matching(puzzle: Puzzle, split: Split, expected: str) -> list[Family]:
    seeds = families(puzzle)
    if len(seeds) != len(split.edges) - 1 or fingerprint(seeds, split) != expected:
        raise BackendUnavailable(
            "a worker splits the puzzle otherwise than the client",
            "Install the same equikern everywhere.",
        )
    return seeds
