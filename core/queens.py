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


@dataclass(frozen=True, kw_only=True)
class QueensJob(Job):
    workload: ClassVar[str] = "queens"
    size: int
    placements: float
    """Roughly how many queens a bitmask search of its boards puts down."""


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


@runtime_checkable
class Counter(Protocol):
    def count(self, boards: Boards) -> int:
        """The ways to put a queen on a free square of each open row so that no two attack,
        summed over 1 to 131,072 boards of 2 to 16 open rows.
        """
