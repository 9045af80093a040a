"""The interface of the queens workload: what a device must do to count N-Queens solutions."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from equikern.core.jobs import Job

MAX_SIZE = 32
"""A row's squares are the bits of a uint32."""
MIN_OPEN_ROWS, MAX_OPEN_ROWS = 2, 16
MAX_BOARDS = 2**17
"""In one call of `Counter.count`. Each has at most 16! completions, so the sum is below 2**63."""
MAX_JOINED_SIZE = 23
"""Beyond it a set of columns has millions of half boards, and their strips take gigabytes."""


@dataclass(frozen=True, kw_only=True)
class QueensJob(Job):
    workload: ClassVar[str] = "queens"
    size: int
    placements: float
    """Roughly how many queens a bitmask search of its boards puts down."""
    method: str | None = "search"
    """Or "join"; or None for whichever is quicker. A device with no `join` need not look."""
    pairs: float = 0
    """Of column sets, for a join."""


@dataclass(frozen=True)
class Boards:
    """Partly filled boards, of which only the rows that still lack a queen are given.

    Both are NumPy arrays of shape (boards, open rows), which must be left as they are. A board's
    free squares lie in at most as many columns as it has open rows.
    """

    rows: np.ndarray
    """uint8: the numbers of the open rows, from 0 to 31, in any order."""
    free: np.ndarray
    """uint32: bit c is set if a queen may go in column c of that row."""

    def __len__(self) -> int:
        return len(self.free)

    def __getitem__(self, which: slice | np.ndarray) -> "Boards":
        return Boards(self.rows[which], self.free[which])

    @property
    def open_rows(self) -> int:
        return int(self.free.shape[1])


@dataclass(frozen=True)
class Halves:
    """Ways to deal the columns of one board between its first and its last `size // 2` rows.

    They are NumPy arrays of uint32, with a bit for each column, which must be left as they are.
    """

    free: np.ndarray
    """For each row of the board, of which there are 2 to 23: where a queen may go."""
    upper: np.ndarray
    lower: np.ndarray
    """Each has `size // 2` columns, and none of the other's."""

    def __len__(self) -> int:
        return len(self.upper)

    def __getitem__(self, which: slice | np.ndarray) -> "Halves":
        return Halves(self.free, self.upper[which], self.lower[which])

    @property
    def size(self) -> int:
        return len(self.free)

    @property
    def middle(self) -> np.ndarray:
        """For an odd size, the column that is left for the middle row, where it is free."""
        dealt = self.upper | self.lower
        column: np.ndarray = np.bitwise_count(dealt & ~(dealt + 1))
        return column


@runtime_checkable
class Counter(Protocol):
    def count(self, boards: Boards) -> int:
        """The ways to put a queen on a free square of each open row so that no two attack,
        summed over 1 to 131,072 boards of 2 to 16 open rows.
        """


@runtime_checkable
class Joining(Protocol):
    """An optional method, for a device that can count by joining half boards."""

    def join(self, halves: Halves) -> int:
        """The solutions whose halves stand on just these columns, over 1 to 131,072 pairs."""
