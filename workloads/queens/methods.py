"""The table of counting methods, and the choice among them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from equikern.core.context import CallContext
from equikern.core.distributed.scheduler import distribute
from equikern.core.engines import Engine
from equikern.core.errors import InputError, Unsupported, suggest
from equikern.core.queens import QueensJob
from equikern.core.running import run_work
from equikern.workloads.queens.colour.plan import ColourPlan
from equikern.workloads.queens.device import DeviceCounter
from equikern.workloads.queens.join.plan import JoinPlan
from equikern.workloads.queens.planning import Split, job_by, plain_job
from equikern.workloads.queens.puzzle import Puzzle
from equikern.workloads.queens.search.plan import SearchPlan

_MIN_SIZE_TO_COMPARE = 14
"""A smaller board would gain only a few milliseconds by another method than the search."""
_PREPLACEMENT_SECONDS = 1.5e-7
"""The host's work before a search takes this time multiplied by the fourth power of the size."""


class Plan(Protocol):
    """One method's division of a puzzle into tasks, each at a position below WHOLE."""

    scheme: str
    """The name in checkpoints of that division. A change to the tasks needs a new name."""
    max_size: int
    plain_only: bool
    """Whether it takes only boards with no placed or blocked squares."""
    job: QueensJob
    required: bool
    """Whether the user named the method, so that no other may stand in for it."""

    def __init__(self, puzzle: Puzzle, split: Split | None, required: bool) -> None:
        """Plan a puzzle, with the `split` of a checkpoint or a client if there is one."""

    @property
    def split(self) -> Split | None: ...

    @property
    def fingerprint(self) -> str:
        """A hash of the tasks, which shows that another process makes the same ones."""

    def count_positions(self, engine: Engine, positions: range) -> Iterator[tuple[int, int]]:
        """After each short step, yield the position reached and the solutions in that step."""


METHODS: dict[str, type[Plan]] = {"search": SearchPlan, "join": JoinPlan, "colour": ColourPlan}


def takes(method: str, puzzle: Puzzle) -> bool:
    plan = METHODS[method]
    return puzzle.size <= plan.max_size and (puzzle.is_plain or not plan.plain_only)


def check_method(method: object, puzzle: Puzzle) -> str | None:
    if method is None:
        return None
    if not (isinstance(method, str) and method in METHODS):
        raise InputError(f"unknown method {method!r}", suggest(str(method), METHODS))
    if puzzle.size > (most := METHODS[method].max_size):
        raise InputError(
            f"the {method} method takes boards of up to {most}, and this is of {puzzle.size}",
            "Leave out the method.",
        )
    if not takes(method, puzzle):
        raise InputError(
            f"the {method} method takes plain boards only, and this has placed or blocked squares",
            "Leave out the method.",
        )
    return method


def quickest_method(puzzle: Puzzle, context: CallContext) -> str:
    """Ask the device that would run the job, or for a shared job the first one to answer."""
    methods = tuple(method for method in METHODS if takes(method, puzzle))
    if not puzzle.is_plain or puzzle.size < _MIN_SIZE_TO_COMPARE or len(methods) == 1:
        return "search"
    job = plain_job(puzzle.size)
    if "join" in methods:
        return run_work(_Comparison(job, methods), context)
    # Given a job with no method, a released plugin's estimate might count on its join.
    with suppress(Unsupported):
        return run_work(_Comparison(job_by("colour", job), methods), context)
    return run_work(_Comparison(job_by("search", job), methods), context)


class _Comparison:
    """The `Work` of comparing a device's estimates. It has one item, and is its own shard."""

    owning_device, is_empty, most = None, False, 1

    def __init__(self, job: QueensJob, methods: tuple[str, ...]) -> None:
        """`job` chooses the device to ask, which must accept it."""
        self.job, self._methods, self._answer = job, methods, ""

    def run_here(self, engine: Engine) -> str:
        """Return the device's quickest method, or with no estimates the last that it has."""
        seconds, job = {}, plain_job(self.job.size)
        for method in reversed(self._methods):
            if DeviceCounter.offers(engine, method):
                with suppress(Unsupported):
                    if not (estimate := engine.assess(job_by(method, job))):
                        return method
                    seconds[method] = estimate.seconds
        if "search" in seconds:
            seconds["search"] += _PREPLACEMENT_SECONDS * self.job.size**4
        return min(seconds, key=seconds.__getitem__, default="search")

    def run_shared(self, context: CallContext) -> str:
        distribute(self, [range(1)], context)
        return self._answer

    def shard(self, items: range) -> "_Comparison":
        return self

    def steps(self, engine: Engine) -> Iterator[tuple[int, str]]:
        yield 1, self.run_here(engine)

    def accept(self, items: range, result: str) -> None:
        self._answer = result
