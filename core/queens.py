"""The interface of the queens workload: what a device must do to count N-Queens solutions."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from equikern.core.jobs import Job

MAX_SIZE = 32
"""The largest board, since a row's squares are the bits of a uint32."""
MIN_OPEN_ROWS, MAX_OPEN_ROWS = 2, 16
MAX_BOARDS = 2**17
"""The most boards in one call. Each has at most 16! completions, so the sum is below 2**63."""
MAX_JOINED_SIZE = 23
"""The largest join. Beyond it, column sets have millions of half boards and need gigabytes."""
MIN_COLOURED_SIZE, MAX_COLOURED_SIZE = 2, 30
"""The boards that a device splits by colour. A row's squares of one colour then fit in 15 bits."""
EVEN, ODD = np.uint32(0x55555555), np.uint32(0xAAAAAAAA)
"""The even and the odd rows or columns, as masks."""


@dataclass(frozen=True, kw_only=True)
class QueensJob(Job):
    workload: ClassVar[str] = "queens"
    size: int
    placements: float
    """Roughly how many queens a bitmask search of its boards puts down."""
    method: str | None = "search"
    """Either "search", "join", or None for the quicker. A device with no `join` may ignore it."""
    pairs: float = 0
    """The number of column partitions (pairs of column sets) in a join."""
    colour_nodes: float = 0
    """Roughly how many queens the colour method puts down, or 0 if it is not to be used. A device
    that has `count_colourings` then uses that in place of the search."""


def methods_of(job: QueensJob) -> list[str]:
    """Return the methods among which a device that has all three would take the quickest."""
    if job.method is None:
        return [
            "search",
            *["join"] * (job.size <= MAX_JOINED_SIZE),
            *["colour"] * bool(job.colour_nodes),
        ]
    return ["colour" if job.colour_nodes else job.method]


@dataclass(frozen=True)
class Boards:
    """Partly filled boards, of which only the rows that still lack a queen are given.

    Both fields are NumPy arrays of shape (boards, open rows). Do not change them. A board's
    free squares lie in at most as many columns as it has open rows.
    """

    rows: np.ndarray
    """The numbers of the open rows as uint8, from 0 to 31, in any order."""
    free: np.ndarray
    """A uint32 for each open row, in which bit c is set if a queen may go in column c."""

    def __len__(self) -> int:
        return len(self.free)

    def __getitem__(self, which: slice | np.ndarray) -> "Boards":
        return Boards(self.rows[which], self.free[which])

    @property
    def open_rows(self) -> int:
        return int(self.free.shape[1])


@dataclass(frozen=True)
class Halves:
    """Partitions of the columns of one board between its first and its last `size // 2` rows.

    The fields are NumPy arrays of uint32, with a bit for each column. Do not change them.
    """

    free: np.ndarray
    """The free squares in each of the board's 2 to 23 rows."""
    upper: np.ndarray
    lower: np.ndarray
    """The two column sets of each partition. They are disjoint, with `size // 2` columns each."""

    def __len__(self) -> int:
        return len(self.upper)

    def __getitem__(self, which: slice | np.ndarray) -> "Halves":
        return Halves(self.free, self.upper[which], self.lower[which])

    @property
    def size(self) -> int:
        return len(self.free)

    @property
    def middle(self) -> np.ndarray:
        """For an odd size, the column that each partition leaves for the middle row. It is free."""
        taken = self.upper | self.lower
        column: np.ndarray = np.bitwise_count(taken & ~(taken + 1))
        return column


@dataclass(frozen=True)
class Colourings:
    """Choices of the rows and columns of one board whose queens stand on white squares.

    A square is white if its row and column add up to an even number. A colouring names one set of
    rows, some sets of odd columns and some sets of even columns. Each of its sets of odd columns
    has as many members as its rows include odd ones, and likewise for the even. The queens on black
    squares are always half in even rows and half in odd ones.

    The fields are NumPy arrays, and a set is a uint32 with a bit for each member. Do not change
    them.
    """

    free: np.ndarray
    """The free squares in each of the board's 2 to 30 rows."""
    columns: np.ndarray
    """The sets of columns to which `odd` and `even` refer."""
    rows: np.ndarray
    """The set of rows of each colouring."""
    odd: np.ndarray
    even: np.ndarray
    """Each colouring's sets of odd, and of even, columns, as the start and the stop of a slice of
    `columns`: int32 of shape (colourings, 2). No slice is empty, or has a set twice."""
    weights: np.ndarray
    """The number of times that each colouring's solutions count, as uint8."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | np.ndarray) -> "Colourings":
        each = (self.rows, self.odd, self.even, self.weights)
        return Colourings(self.free, self.columns, *(array[which] for array in each))

    @property
    def size(self) -> int:
        return len(self.free)


def even_members(sets: np.ndarray) -> np.ndarray:
    """Keep the even bits of each uint32, and move bit 2 i to bit i."""
    halved: np.ndarray = sets & EVEN
    for shift, kept in ((1, 0x33333333), (2, 0x0F0F0F0F), (4, 0x00FF00FF), (8, 0x0000FFFF)):
        halved = (halved | halved >> shift) & kept
    return halved


@runtime_checkable
class Counter(Protocol):
    def count(self, boards: Boards) -> int:
        """Count the ways to put a queen on a free square of each open row so that no two attack,
        summed over 1 to 131,072 boards of 2 to 16 open rows.
        """


@runtime_checkable
class Joining(Protocol):
    """An optional method, for a device that can count by joining half boards."""

    def join(self, halves: Halves) -> int:
        """Count the solutions whose halves stand on these columns, over 1 to 131,072 pairs."""


@runtime_checkable
class ColourCounting(Protocol):
    """An optional method, for a device that can count the two colours of squares apart."""

    def count_colourings(self, colourings: Colourings) -> int:
        """Count the solutions whose white queens stand on a colouring's rows, on one of its sets of
        odd columns and on one of its sets of even columns. Multiply by its weight, and add up over
        1 to 131,072 colourings. The total may exceed 64 bits.
        """
