"""Gives a board's diagonals bits in a diagonal mask, so that one AND finds any attack.

A board is cut into an upper and a lower half, of two quarters each, and any middle row. A diagonal
that lies in just one of those parts needs no bit. Those that cross both halves have the lowest
bits, the same in each half: the rising in order, then the falling. The bits above are a half's own.
"""

from dataclasses import dataclass

import numpy as np

REST_BITS = 30
"""The most crossing diagonals that are stored for a half board. Any others are its bucket's key."""


@dataclass(frozen=True)
class DiagonalMasks:
    words: np.ndarray
    """The mask of each square's two diagonals, as uint64 (half, row, column)."""
    free_columns: np.ndarray
    """The columns in which a diagonal has a free square, as uint32 (crossing diagonal, half)."""
    quarters: tuple[range, ...]
    """The rows of the upper half's first and second quarters, and then of the lower half's."""


def crossing_diagonals(size: int) -> int:
    return 2 * (size - 1 - size % 2)


def diagonal_masks(free: np.ndarray, first_rows: int) -> DiagonalMasks:
    size = len(free)
    half = size // 2
    cuts = [(top, top + first_rows, top + half) for top in (0, size - half)]
    quarters = tuple(range(*cut[at : at + 2]) for cut in cuts for at in (0, 1))
    row, column = np.indices((size, size))
    lines = np.stack([row + column, row - column + 3 * size])
    on_line = (lines == np.arange(4 * size)[:, None, None, None]).any(axis=1)
    parts = np.array(
        [on_line[:, rows].any(axis=(1, 2)) for rows in (*quarters, range(half, size - half))]
    )
    crossing = np.flatnonzero(parts[:2].any(axis=0) & parts[2:4].any(axis=0))
    bits = np.zeros((2, 4 * size), np.uint64)
    for side in (0, 1):
        shared = np.flatnonzero(parts[[2 * side, 2 * side + 1, 4]].sum(axis=0) > 1)
        used = [*crossing, *(line for line in shared if line not in crossing)]
        bits[side, used] = [1 << bit for bit in range(len(used))]
    squares = (on_line[crossing] << column) & free[:, None]
    free_columns = [np.bitwise_or.reduce(squares[:, top:end], axis=(1, 2)) for top, _, end in cuts]
    words = np.bitwise_or.reduce(bits[:, lines], axis=1)
    return DiagonalMasks(words, np.stack(free_columns, axis=1).astype(np.uint32), quarters)
