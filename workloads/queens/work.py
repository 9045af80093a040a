"""Counts the task positions that a progress record lacks, on one device or in shards."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from equikern.core.context import CallContext
from equikern.core.distributed.scheduler import distribute
from equikern.core.engines import Engine
from equikern.core.errors import BackendUnavailable
from equikern.core.running import Progress
from equikern.workloads.queens.checkpoint.file import CheckpointWriter
from equikern.workloads.queens.checkpoint.record import ProgressRecord
from equikern.workloads.queens.methods import METHODS, Plan
from equikern.workloads.queens.planning import WHOLE, Split, part_of
from equikern.workloads.queens.puzzle import Puzzle


class CountWork:
    """The `Work` of a count. A run adds to `record`, and returns the devices that it used."""

    owning_device = None
    most = WHOLE

    def __init__(self, plan: Plan, record: ProgressRecord, progress: Progress | None) -> None:
        self.plan, self.record, self._progress = plan, record, progress
        self.job = part_of(plan.job, 1 - record.positions_done / WHOLE)
        self.is_empty = not record.end
        self.writer: CheckpointWriter | None = None

    def run_here(self, engine: Engine) -> dict[str, str]:
        """Count each gap. If `auto` hands the job on, the next device starts where this stopped."""
        for gap in self.record.gaps():
            start = gap.start
            for reached, found in self.plan.count_positions(engine, gap):
                self.accept(range(start, reached), found)
                start = reached
        return engine.used

    def run_shared(self, context: CallContext) -> dict[str, str]:
        return distribute(self, self.record.gaps(), context)

    def shard(self, items: range) -> "QueensShard":
        puzzle, method, plan = self.record.puzzle, self.record.method, self.plan
        return QueensShard(puzzle, method, plan.split, plan.required, plan.fingerprint, items)

    def accept(self, items: range, result: int) -> None:
        self.record = self.record.adding(items, result)
        if self.writer:
            self.writer.warn_if_failing()
        if self._progress is not None and (done := self.record.positions_done) < WHOLE:
            self._progress(done, WHOLE)


@dataclass(frozen=True)
class QueensShard:
    """A range of task positions for a worker. It holds no tasks: the worker makes its own."""

    puzzle: Puzzle
    method: str
    split: Split | None
    required: bool
    fingerprint: str
    positions: range

    def steps(self, engine: Engine) -> Iterator[tuple[int, int]]:
        plan = _cached_plan(self.puzzle, self.method, self.split, self.required)
        if plan.fingerprint != self.fingerprint:
            raise BackendUnavailable(
                "a worker splits the puzzle otherwise than the client",
                "Install the same equikern everywhere.",
            )
        return plan.count_positions(engine, self.positions)


@functools.lru_cache(maxsize=4)
def _cached_plan(puzzle: Puzzle, method: str, split: Split | None, required: bool) -> Plan:
    return METHODS[method](puzzle, split, required)
