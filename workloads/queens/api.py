"""`ek.count_queens`: checks a call, resumes or plans its count, and runs what is left."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from equikern.core.context import Backends, CallContext, Executor, current_context
from equikern.core.errors import BackendWarning, DeviceError, UnfitGeometry, Unsupported, warn
from equikern.core.running import Progress, check_progress, run_work
from equikern.workloads.queens.checkpoint.file import CheckpointWriter, check_path, resume
from equikern.workloads.queens.checkpoint.record import ProgressRecord
from equikern.workloads.queens.methods import METHODS, Plan, check_method, quickest_method
from equikern.workloads.queens.planning import WHOLE
from equikern.workloads.queens.puzzle import Puzzle, check_puzzle
from equikern.workloads.queens.rotations import classes_among
from equikern.workloads.queens.work import CountWork


@dataclass(frozen=True)
class Request:
    puzzle: Puzzle
    checkpoint: Path | None = None
    method: str | None = None


@dataclass(frozen=True)
class Counted:
    count: int
    devices: dict[str, str]
    """The description of each device used, by name; empty if a checkpoint held the result."""
    method: str


def count_queens(
    n: int,
    *,
    placed: Iterable[Sequence[int]] | None = None,
    blocked: Iterable[Sequence[int]] | None = None,
    fundamental: bool = False,
    method: Literal["search", "join", "colour"] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    backend: Backends = None,
    executor: Executor = None,
    progress: Progress | None = None,
) -> int:
    """Count the ways to put `n` queens on a board of `n` by `n` squares so that no two attack.

    Args:
        n: from 0 to 32. Each size takes about six times as long as the one before.
        placed: (row, column) squares, counted from 0, that must hold a queen. If two attack each
            other, or one is blocked, the count is 0.
        blocked: squares that must not hold a queen. Queens attack across them.
        fundamental: count solutions that differ by a rotation or reflection as one. Only for a
            board with no placed or blocked squares.
        method: "search"; "colour", for plain boards of up to 30; or "join", up to 23. They are
            independent algorithms, so one can confirm another. By default a plain board takes the
            quickest, and any other the search.
        checkpoint: a file that records the work every two seconds, and finally the result. If it
            exists, the count resumes from it, on any backend or cluster.
        backend: a backend or device, or a list of them; see `ek.use`.
        executor: a Dask `Client` or a `concurrent.futures.Executor`, whose workers do the counting.
        progress: called with (done, total) as the work goes on. Their ratio is the estimated
            share of the work that is done.

    Raises:
        InputError: for a board beyond these limits, or a square off the board; and for a
            checkpoint that is damaged, is of another job or method, or is not writable.

    >>> import equikern as ek
    >>> ek.count_queens(8), ek.count_queens(8, fundamental=True)
    (92, 12)
    >>> ek.count_queens(8, placed=[(3, 1), (4, 3)])
    2
    """
    puzzle = check_puzzle(n, placed, blocked, fundamental)
    check_progress(progress)
    context = current_context(backend, executor)
    request = Request(puzzle, check_path(checkpoint), check_method(method, puzzle))
    return count_solutions(request, context, progress).count


def count_solutions(request: Request, context: CallContext, progress: Progress | None) -> Counted:
    """Run a checked request. The command calls this too, to report the devices and the method."""
    puzzle, path, method = request.puzzle, request.checkpoint, request.method
    resumed = path and resume(path, puzzle, method)
    record, plan = resumed or _begin(puzzle, method or quickest_method(puzzle, context), method)
    devices: dict[str, str] = {}
    if record.result is None:
        work = CountWork(plan, record, progress)
        try:
            devices = _finish(work, path, context)
        except (DeviceError, UnfitGeometry, Unsupported) as error:
            if method or resumed or record.method != "colour" or work.record.done:
                raise
            warn(BackendWarning(f"searching, which is slower than the colour method: {error}"))
            record, plan = _begin(puzzle, "search", method)
            work = CountWork(plan, record, progress)
            devices = _finish(work, path, context)
        record = work.record
    if progress is not None:
        progress(WHOLE, WHOLE)
    assert record.result is not None
    return Counted(record.result, devices, record.method)


def _begin(puzzle: Puzzle, method: str, named: str | None) -> tuple[ProgressRecord, Plan]:
    plan = METHODS[method](puzzle, None, required=bool(named))
    return ProgressRecord(puzzle, method, plan.split), plan


def _finish(work: CountWork, path: Path | None, context: CallContext) -> dict[str, str]:
    """Count what the work's record lacks, and give it its result. Return the devices used."""
    if path:
        work.writer = CheckpointWriter(path, work.plan.fingerprint, lambda: work.record)
    with work.writer or nullcontext():
        devices = run_work(work, context)
        puzzle, total = work.record.puzzle, work.record.solutions
        result = classes_among(total, puzzle.size) if puzzle.fundamental else total
        work.record = replace(work.record, result=result)
    return devices
