"""Makes the boards that devices complete: lazily, in a fixed order, in bounded memory.

Each board has a place among the numbers below WHOLE, of which its children get equal parts. So any
range of places is a share of the job that can be made anywhere, and that a checkpoint can name.
Checkpoints outlive releases: a change to the boards or their places needs a new SCHEME.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.core.queens import MAX_OPEN_ROWS, MAX_SIZE, MIN_OPEN_ROWS, Boards
from equikern.workloads.queens.crosses import Family
from equikern.workloads.queens.puzzle import Puzzle, has_room

SCHEME = "crosses, then tightest lines"
WHOLE = 10**18
"""So many that one shard of the largest board still moves the progress."""

_PARENTS = 2048
"""Boards that are branched at once. It bounds the memory of each level of the descent."""
_LEAST_PLACED = 4
"""Queens that we add to the user's. That gives thousands of tasks, enough to share out evenly."""
_CROWDING = 2.0
_TIGHTNESS = 0.85
"""With _CROWDING, it makes `placements` follow the time that boards of 14 to 20 take."""
_SAMPLED = 64


@dataclass(frozen=True)
class Split:
    """The choices that, with the puzzle, fix each task and its place."""

    open_rows: int
    """The most in a task."""
    edges: tuple[int, ...]
    """Of the families' places: rising from 0 to WHOLE, or just 0 if there is no family."""


@dataclass(frozen=True)
class Batch:
    boards: Boards
    weight: int
    starts: np.ndarray
    stops: np.ndarray
    """Of each board's places. Deep in the largest puzzles, a board may have none to itself."""

    def __getitem__(self, which: slice | np.ndarray) -> "Batch":
        return Batch(self.boards[which], self.weight, self.starts[which], self.stops[which])


def split_of(puzzle: Puzzle, works: list[float]) -> Split:
    """`works` are the placements of each family."""
    open_rows = min(MAX_OPEN_ROWS, puzzle.size - len(puzzle.placed) - _LEAST_PLACED)
    shares = np.cumsum(works[:-1]) / sum(works)
    spare = WHOLE - len(works)  # once each family has one place
    inner = [min(int(share * spare), spare) + place for place, share in enumerate(shares, 1)]
    return Split(max(open_rows, MIN_OPEN_ROWS), (0, *inner, WHOLE) if works else (0,))


def batches(families: list[Family], split: Split, places: range) -> Iterator[Batch]:
    """The tasks that start at these places, depth first."""

    def descend(batch: Batch) -> Iterator[Batch]:
        is_task = batch.boards.open_rows <= split.open_rows
        lasts = batch.starts if is_task else np.maximum(batch.starts, batch.stops - 1)
        batch = batch[
            np.searchsorted(lasts, places.start) : np.searchsorted(batch.starts, places.stop)
        ]
        if is_task:
            yield from [batch] if batch.boards else []
            return
        for first in range(0, len(batch.boards), _PARENTS):
            yield from descend(_children(batch[first : first + _PARENTS]))

    for seeds in _seeds(families, split):
        yield from descend(seeds)


def fingerprint(families: list[Family], split: Split) -> str:
    """Of the families and some lines of descent from each, to tell if another program's differ."""
    digest = hashlib.sha256()
    for batch in _seeds(families, split):
        while batch.boards:
            for array in (batch.weight, batch.boards.rows, batch.boards.free, batch.starts):
                digest.update(np.asarray(array).astype("<i8").tobytes())
            if batch.boards.open_rows <= split.open_rows:
                break
            batch = _children(batch[:: -(-len(batch.boards) // _SAMPLED)])
    return digest.hexdigest()


def _seeds(families: list[Family], split: Split) -> Iterator[Batch]:
    for family, start, stop in zip(families, split.edges[:-1], split.edges[1:], strict=True):
        count = len(family.boards)
        yield Batch(family.boards, family.weight, *_parts(start, stop, np.arange(count), count))


def _children(batch: Batch) -> Batch:
    boards, parents = branch(batch.boards)
    eldest = np.searchsorted(parents, parents)
    siblings = np.bincount(parents)[parents]
    ranks = np.arange(len(parents)) - eldest
    return Batch(
        boards, batch.weight, *_parts(batch.starts[parents], batch.stops[parents], ranks, siblings)
    )


def _parts(
    start: np.ndarray | int, stop: np.ndarray | int, rank: np.ndarray, count: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """The start and stop of part `rank` of `count` equal parts, rounded down, without overflow."""
    each, rest = np.divmod(stop - start, count)
    first, second = (start + each * n + rest * n // count for n in (rank, rank + 1))
    return first, second


def branch(boards: Boards) -> tuple[Boards, np.ndarray]:
    """Each board with a queen on each free square of its tightest line, in order; and its index.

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
    alive = has_room(free)
    return Boards(rows, free)[alive], parent[alive]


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
