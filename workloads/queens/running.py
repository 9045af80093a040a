"""Counts what is left of a puzzle, on one device or many, and keeps the ledger."""

import functools
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from equikern.core.context import Setting
from equikern.core.engines import Engine
from equikern.core.queens import QueensJob
from equikern.core.selection import dispatch
from equikern.core.shards import Progress
from equikern.core.sharing.dealer import share_out
from equikern.workloads.queens.checkpoints import Keeper, resume
from equikern.workloads.queens.crosses import Family, families
from equikern.workloads.queens.ledger import Ledger
from equikern.workloads.queens.puzzle import Puzzle
from equikern.workloads.queens.rotations import classes_among
from equikern.workloads.queens.shards import QueensShard, count_places
from equikern.workloads.queens.tasks import WHOLE, fingerprint, placements, split_of


@dataclass(frozen=True)
class Counted:
    count: int
    devices: dict[str, str]
    """Empty if a checkpoint held all."""


def count_solutions(
    puzzle: Puzzle, setting: Setting, progress: Progress | None, checkpoint: Path | None = None
) -> Counted:
    seeds = families(puzzle)
    works = [placements(family.boards, puzzle.size) for family in seeds]
    stored = resume(checkpoint, puzzle, seeds) if checkpoint else None
    ledger = stored or Ledger(puzzle, split_of(puzzle, works))
    left = sum(works) * (1 - ledger.places_done / WHOLE)
    count = _Count(QueensJob(size=puzzle.size, placements=left), seeds, ledger, progress)
    devices: dict[str, str] = {}
    if (result := ledger.result) is None:
        if checkpoint:
            count.keeper = Keeper(checkpoint, count.fingerprint, lambda: count.ledger)
        with count.keeper or nullcontext():
            if setting.shares and seeds:
                devices = share_out(count, ledger.gaps(), setting)
            else:
                devices = dispatch(count.job, count.run_on, setting)
            total = count.ledger.solutions
            result = classes_among(total, puzzle.size) if puzzle.fundamental else total
            count.ledger = replace(count.ledger, result=result)
    if progress is not None:
        progress(WHOLE, WHOLE)
    return Counted(result, devices)


@dataclass
class _Count:
    job: QueensJob
    seeds: list[Family]
    ledger: Ledger
    progress: Progress | None
    keeper: Keeper | None = None
    most: int = WHOLE

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.seeds, self.ledger.split)

    def run_on(self, engine: Engine) -> dict[str, str]:
        """If `auto` must hand the job on, the next device starts where this one stopped."""
        for left in self.ledger.gaps():
            start = left.start
            for reached, found in count_places(
                engine, self.job, self.seeds, self.ledger.split, left
            ):
                self.accept(range(start, reached), found)
                start = reached
        return engine.used

    def shard(self, items: range) -> QueensShard:
        ledger = self.ledger
        return QueensShard(self.job, ledger.puzzle, ledger.split, self.fingerprint, items)

    def accept(self, items: range, result: int) -> None:
        self.ledger = self.ledger.adding(items, result)
        if self.keeper:
            self.keeper.warn_of_trouble()
        if self.progress is not None and (done := self.ledger.places_done) < WHOLE:
            self.progress(done, WHOLE)
