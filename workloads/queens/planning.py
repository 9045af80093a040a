"""The terms in which every method plans a count: task positions, splits and amounts of work."""

import math
from dataclasses import dataclass, replace

from equikern.core.queens import MAX_COLOURED_SIZE, MIN_COLOURED_SIZE, QueensJob

WHOLE = 10**18
"""The number of task positions: so many that one shard of the largest board moves the progress."""


@dataclass(frozen=True)
class Split:
    """The choices that, with the puzzle, fix each task of a search and its position."""

    open_rows: int
    """The most open rows in a task."""
    edges: tuple[int, ...]
    """The bounds of the families' positions, rising from 0 to WHOLE; just 0 with no family."""


def plain_job(size: int) -> QueensJob:
    """Estimate the work of a board with no placed or blocked squares, without making its tasks."""
    # This is a fit to the search's own estimates, and is within a quarter of them from 15 up.
    placements = (15 if size % 2 else 23) * math.factorial(size) / 2.54**size
    pairs = math.comb(size - size % 2, size // 2) * (size if size % 2 else 1) / 4
    # This is a fit to samples of the colour method's nodes, and is within a sixth from 14 to 28.
    nodes = (0.33 if size % 2 else 0.47) * 1.2**size * math.sqrt(math.factorial(size))
    nodes *= (1 + 0.72 ** (size - 13)) * (MIN_COLOURED_SIZE <= size <= MAX_COLOURED_SIZE)
    return QueensJob(size=size, placements=placements, pairs=pairs, colour_nodes=nodes, method=None)


def part_of(job: QueensJob, share: float) -> QueensJob:
    placements, pairs, nodes = (share * n for n in (job.placements, job.pairs, job.colour_nodes))
    return replace(job, placements=placements, pairs=pairs, colour_nodes=nodes)


def job_by(method: str, job: QueensJob) -> QueensJob:
    """Fix a job's method. Released plugins know no `method` of "colour", so they never get it."""
    if method == "colour":
        return replace(job, method="search")
    return replace(job, method=method, colour_nodes=0)
