"""Makes the boards that devices complete: lazily, in a fixed order, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.core.queens import MAX_OPEN_ROWS, MAX_SIZE, MIN_OPEN_ROWS, Boards
from equikern.workloads.queens.crosses import Family
from equikern.workloads.queens.puzzle import Puzzle, has_room

_PARENTS = 2048
"""Boards that are branched at once. It bounds the memory of each level of the descent."""
_LEAST_PLACED = 4
"""Queens that we add to the user's. That gives thousands of tasks, enough to share out evenly."""
_CROWDING = 2.0
_TIGHTNESS = 0.85
"""With _CROWDING, it makes `placements` follow the time that boards of 14 to 20 take."""


@dataclass(frozen=True)
class Batch:
    boards: Boards
    weight: int
    start: float
    stop: float
    """With `start`, its place in the whole job, as estimated shares of the work."""


def batches(puzzle: Puzzle, families: list[Family]) -> Iterator[Batch]:
    """Every task, depth first. Their order depends on the puzzle alone."""
    most_open = min(MAX_OPEN_ROWS, puzzle.size - len(puzzle.placed) - _LEAST_PLACED)
    most_open = max(most_open, MIN_OPEN_ROWS)

    def descend(boards: Boards, weight: int, start: float, stop: float) -> Iterator[Batch]:
        if boards.open_rows <= most_open:
            yield Batch(boards, weight, start, stop)
            return
        each = (stop - start) / len(boards)
        for first in range(0, len(boards), _PARENTS):
            last = min(first + _PARENTS, len(boards))
            if children := branch(boards[first:last]):
                yield from descend(children, weight, start + first * each, start + last * each)

    edges = np.cumsum([0, *(placements(family.boards, puzzle.size) for family in families)])
    for family, start, stop in zip(families, edges, edges[1:], strict=False):
        yield from descend(family.boards, family.weight, start / edges[-1], stop / edges[-1])


def branch(boards: Boards) -> Boards:
    """Each board with a queen on each free square of its tightest row or column, in order.

    Every open row needs a queen, and so does every column that is left, since there are no more.
    """
    count, open_rows = boards.free.shape
    as_bytes = np.ascontiguousarray(boards.free, "<u4").view(np.uint8)
    squares = np.unpackbits(as_bytes, bitorder="little").reshape(count, open_rows, MAX_SIZE)
    in_columns = squares.sum(axis=1, dtype=np.uint8)
    in_columns[in_columns == 0] = 255  # taken
    line = np.hstack([np.bitwise_count(boards.free), in_columns]).argmin(axis=1)[:, None, None]
    on_line = (line == np.arange(open_rows)[:, None]) | (line == open_rows + np.arange(MAX_SIZE))
    parent, slot, column = np.nonzero(squares.view(bool) & on_line)

    others = np.arange(open_rows - 1) + (np.arange(open_rows - 1) >= slot[:, None])
    others += open_rows * parent[:, None]
    rows, queen_row = boards.rows.take(others), boards.rows[parent, slot][:, None]
    distance = np.maximum(rows, queen_row) - np.minimum(rows, queen_row)
    queen = np.uint32(1) << column.astype(np.uint32)[:, None]
    free = boards.free.take(others) & ~(queen | queen << distance | queen >> distance)
    return Boards(rows, free)[has_room(free)]


def placements(boards: Boards, size: int) -> float:
    """Roughly how many queens a bitmask search of these boards puts down."""
    if boards.open_rows == 0:
        return float(len(boards))
    sample = boards.free[:: max(1, len(boards) // 256)]
    typical = np.exp(np.log(np.bitwise_count(sample), dtype=float).mean())
    # Each queen takes one of the columns, and a few more squares along its diagonals.
    queens = np.arange(boards.open_rows)
    left = typical * (1 - queens / boards.open_rows) * np.exp(-_CROWDING * queens / size)
    return len(boards) * float(np.maximum(_TIGHTNESS * left, 1).prod()) * boards.open_rows
