"""Cuts a puzzle into places by either method, here or at a worker."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from equikern.core.engines import Engine
from equikern.core.errors import BackendUnavailable
from equikern.core.queens import QueensJob
from equikern.workloads.queens.crosses import families
from equikern.workloads.queens.halves import deals_of
from equikern.workloads.queens.joining import JoinPlan
from equikern.workloads.queens.methods import plain_job
from equikern.workloads.queens.puzzle import Puzzle
from equikern.workloads.queens.searching import SearchPlan
from equikern.workloads.queens.tasks import Split, placements, split_of

Plan: TypeAlias = SearchPlan | JoinPlan


def plan_of(puzzle: Puzzle, method: str, split: Split | None = None, insists: bool = False) -> Plan:
    """A search keeps to `split`, if one is given."""
    if method == "join":
        deals, plain = deals_of(puzzle), plain_job(puzzle.size)
        job = replace(part_of(plain, len(deals.halves) / plain.pairs), method=method)
        return JoinPlan(job, deals, insists)
    seeds = families(puzzle)
    works = [placements(family.boards, puzzle.size) for family in seeds]
    job = QueensJob(size=puzzle.size, placements=sum(works))
    return SearchPlan(job, seeds, split or split_of(puzzle, works))


def part_of(job: QueensJob, share: float) -> QueensJob:
    return replace(job, placements=job.placements * share, pairs=job.pairs * share)


@dataclass(frozen=True)
class QueensShard:
    """It holds no tasks: the worker makes its own."""

    puzzle: Puzzle
    split: Split | None
    insists: bool
    fingerprint: str
    places: range

    def steps(self, engine: Engine) -> Iterator[tuple[int, int]]:
        plan = _kept_plan(self.puzzle, "search" if self.split else "join", self.split, self.insists)
        if plan.fingerprint != self.fingerprint:
            raise BackendUnavailable(
                "a worker splits the puzzle otherwise than the client",
                "Install the same equikern everywhere.",
            )
        return plan.count_places(engine, self.places)


_kept_plan = functools.lru_cache(maxsize=4)(plan_of)
