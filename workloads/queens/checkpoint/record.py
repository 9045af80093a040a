"""The progress record: which task positions of a puzzle are counted, and their total."""

from dataclasses import dataclass, replace

from equikern.core.distributed.scheduler import joined
from equikern.workloads.queens.planning import WHOLE, Split
from equikern.workloads.queens.puzzle import Puzzle


@dataclass(frozen=True)
class ProgressRecord:
    """A record is never changed in place, so that another thread can write it to a checkpoint."""

    puzzle: Puzzle
    method: str
    split: Split | None
    """This is None but for a search. The other methods' positions depend on the puzzle alone."""
    done: tuple[range, ...] = ()
    """The task positions that are counted, in order."""
    solutions: int = 0
    """The solutions found at those positions."""
    result: int | None = None

    @property
    def end(self) -> int:
        return self.split.edges[-1] if self.split else WHOLE

    @property
    def positions_done(self) -> int:
        return sum(map(len, self.done))

    def gaps(self) -> list[range]:
        starts = [0, *(each.stop for each in self.done)]
        stops = [*(each.start for each in self.done), self.end]
        return [gap for gap in map(range, starts, stops) if gap]

    def adding(self, positions: range, solutions: int) -> "ProgressRecord":
        if not any(g.start <= positions.start < positions.stop <= g.stop for g in self.gaps()):
            raise AssertionError(f"{positions} would be counted twice")
        done = tuple(joined([*self.done, positions]))
        return replace(self, done=done, solutions=self.solutions + solutions)
