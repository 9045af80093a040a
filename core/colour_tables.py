"""Counts colourings with tables on the host, for a backend that can list the placements of a board.

A task is a colouring with one of its sets of odd columns. It has a board for each colour, whose
rows are free only on that colour's squares, and in the odd columns only where the task allows. Each
board's placements are counted by the even columns that they take, and the two tables are multiplied
where those columns are complementary.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from equikern.core.queens import EVEN, ODD, Boards, Colourings

Visit: TypeAlias = Callable[[np.ndarray, np.ndarray], None]
"""Takes a batch of placements, as the index of each one's board and the columns that it takes."""
Placements: TypeAlias = Callable[[Boards, Visit], object]
"""Visits every way to fill the rows of some boards, which may have more columns than rows."""

_MOST_CELLS = 2**18
"""The most cells in the tables of the tasks that are counted at once, which stay in cache."""


def count_by_tables(colourings: Colourings, placements: Placements) -> int:
    size, queens = colourings.size, np.bitwise_count(colourings.rows)
    tasks_at_once = max(1, _MOST_CELLS >> _cell_bits(size))
    total = 0
    for number in np.unique(queens):  # boards that are listed together have equally many rows
        some = colourings[queens == number]
        ends = np.cumsum(np.diff(some.odd))
        for first in range(0, int(ends[-1]), tasks_at_once):
            tasks = np.arange(first, min(first + tasks_at_once, ends[-1]))
            owners = ends.searchsorted(tasks, "right")
            odd_sets = some.columns[some.odd[owners, 1] - ends[owners] + tasks]
            total += _count_tasks(some[owners], odd_sets, placements)
    return total


def _count_tasks(tasks: Colourings, odd_sets: np.ndarray, placements: Placements) -> int:
    size, everything = tasks.size, np.uint32((1 << tasks.size) - 1)
    white = _table(_boards(tasks.free, tasks.rows, odd_sets, 0), size, placements)
    if not white.any():
        return 0
    black_boards = _boards(tasks.free, tasks.rows ^ everything, odd_sets ^ ODD, 1)
    black = _table(black_boards, size, placements)
    lengths = np.diff(tasks.even)[:, 0]
    owners = np.repeat(np.arange(len(tasks)), lengths)
    even_sets = tasks.columns[
        np.arange(len(owners)) + (tasks.even[:, 1] - lengths.cumsum())[owners]
    ]
    in_white = white[_cells(owners, even_sets, size)] * tasks.weights[owners]
    in_black = black[_cells(owners, even_sets ^ everything, size)]
    # The largest cells that there could be would overflow a sum in 64 bits.
    exact = np.int64 if int(in_white.sum()) * int(in_black.max()) < 2**63 else object
    return int(in_white.astype(exact) @ in_black.astype(exact))


def _boards(free: np.ndarray, rows: np.ndarray, odd_sets: np.ndarray, black: int) -> Boards:
    """Put first the rows whose queens are in odd columns, and each kind from the middle outward."""
    size, numbers = len(free), np.arange(len(free), dtype=np.uint8)
    in_odd = (numbers + black) % 2 == 1
    order = numbers[np.lexsort([abs(2 * numbers.astype(int) + 1 - size), ~in_odd])]
    chosen = (rows[:, None] >> order & 1).astype(bool)
    listed = np.broadcast_to(order, chosen.shape)[chosen].reshape(len(rows), -1)
    return Boards(listed, free[listed] & np.where(in_odd[listed], odd_sets[:, None], EVEN))


def _table(boards: Boards, size: int, placements: Placements) -> np.ndarray:
    table = np.zeros(len(boards) << _cell_bits(size), np.int64)

    def visit(owners: np.ndarray, columns: np.ndarray) -> None:
        np.add.at(table, _cells(owners, columns, size), 1)

    if boards.open_rows:
        placements(boards, visit)
    else:
        visit(np.arange(len(boards)), np.zeros(len(boards), np.uint32))
    return table


def _cell_bits(size: int) -> int:
    return (size + 1) // 2 | 1


def _cells(owners: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """Give each set of even columns a cell, by moving its upper half into the gaps of its lower."""
    bits, even = _cell_bits(size), columns & EVEN
    cells: np.ndarray = owners << bits | (even | even >> bits) & (1 << bits) - 1
    return cells
