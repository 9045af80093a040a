"""Runs a puzzle's tasks on a device, in shards short enough for progress and Ctrl-C."""

import operator
from dataclasses import dataclass

import numpy as np

from equikern.core.context import Setting
from equikern.core.engines import Engine, working_on
from equikern.core.pace import LAUNCH_SECONDS, Pace
from equikern.core.queens import MAX_BOARDS, MIN_OPEN_ROWS, Boards, QueensJob
from equikern.core.selection import dispatch
from equikern.core.shards import Progress
from equikern.workloads.queens.crosses import families
from equikern.workloads.queens.puzzle import Puzzle
from equikern.workloads.queens.rotations import classes_among
from equikern.workloads.queens.tasks import Batch, batches, placements

WHOLE = 10**18
"""The total that progress reports. One shard of the largest board must still move it."""

_UNKNOWN_SECONDS_EACH = 1e-7
"""For a placement, on a device that gives no estimate."""
_MOST_SHRINKING = 8
"""Of a shard, from the device's estimate; or a high cost for each call would leave one board."""


@dataclass(frozen=True)
class Counted:
    count: int
    device: str


def count_solutions(puzzle: Puzzle, setting: Setting, progress: Progress | None) -> Counted:
    seeds = families(puzzle)
    work = sum(placements(family.boards, puzzle.size) for family in seeds)
    job = QueensJob(size=puzzle.size, placements=work)

    def run_on(engine: Engine) -> Counted:
        shards = _Shards(engine, job, progress)
        total = sum(batch.weight * shards.count(batch) for batch in batches(puzzle, seeds))
        count = classes_among(total, puzzle.size) if puzzle.fundamental else total
        if progress is not None:
            progress(WHOLE, WHOLE)
        return Counted(count, engine.device.name)

    return dispatch(job, run_on, setting)


class _Shards:
    def __init__(self, engine: Engine, job: QueensJob, progress: Progress | None) -> None:
        self._engine, self._size, self._progress = engine, job.size, progress
        estimate = engine.assess(job)
        each = estimate.seconds / job.placements if estimate and job.placements else 0
        guess = LAUNCH_SECONDS / (each or _UNKNOWN_SECONDS_EACH)
        self._pace, self._least_work = Pace(guess), guess / _MOST_SHRINKING
        self._most = min(engine.options.chunk or MAX_BOARDS, MAX_BOARDS)

    def count(self, batch: Batch) -> int:
        boards, total = batch.boards, 0

        def count_shard(first: int, length: int) -> None:
            nonlocal total
            total += _completions(boards[first : first + length], self._engine)
            if self._progress is not None:
                share = batch.start + (batch.stop - batch.start) * (first + length) / len(boards)
                self._progress(min(int(share * WHOLE), WHOLE - 1), WHOLE)

        each = placements(boards, self._size) / len(boards)
        self._pace.run(count_shard, len(boards), each, int(self._least_work / each), self._most)
        return total


def _completions(boards: Boards, engine: Engine) -> int:
    if boards.open_rows < MIN_OPEN_ROWS:
        return int(np.count_nonzero(boards.free.all(axis=1)))
    with working_on(engine.device):
        count = operator.index(engine.implementation.count(boards))
        if count < 0:
            raise ValueError(f"count() returned {count}")
        return count
