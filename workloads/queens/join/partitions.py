"""Makes the tasks of a join: the partitions of the columns between the halves, up to symmetry.

They come in a fixed order, with equal parts of the task positions. Checkpoints outlive releases: a
change to the order or the positions needs a new SCHEME.
"""

import hashlib

import numpy as np

from equikern.core.queens import Halves
from equikern.workloads.queens.puzzle import Puzzle, as_masks, mirrored

SCHEME = "columns of halves"


def fingerprint(halves: Halves, weights: np.ndarray) -> str:
    arrays = (halves.free, halves.upper, halves.lower, weights)
    return hashlib.sha256(b"".join(array.astype("<u4").tobytes() for array in arrays)).hexdigest()


def partitions_of(puzzle: Puzzle) -> tuple[Halves, np.ndarray]:
    """Return one partition of each class, and its weight: the class's size, in falling order."""
    squares, size, half = puzzle.free_squares(), puzzle.size, puzzle.size // 2
    free, everything = as_masks(squares), np.uint32((1 << size) - 1)
    usable = [np.bitwise_or.reduce(rows) for rows in (free[:half], free[size - half :])]
    mirrors, flips, turns = (
        bool((image == squares).all())
        for image in (squares[:, ::-1], squares[::-1], squares[::-1, ::-1])
    )
    sets, group = _sets(2 * half, half), 1 + mirrors + flips + turns
    parts = [(sets[:0], sets[:0], np.zeros(0, np.uint8))]
    for middle in np.flatnonzero(squares[half]).tolist() if size % 2 else [size]:
        if (mirrors or turns) and size <= 2 * middle < 2 * size:
            continue  # the mirror image of an earlier column
        upper = sets + (sets >> middle << middle)  # makes room for the middle row's column
        lower = everything & ~(upper | np.uint32(1 << middle))
        fits = ((upper & ~usable[0]) | (lower & ~usable[1])) == 0
        upper, lower = upper[fits], lower[fits]
        images = [lower] * flips
        if 2 * middle + 1 >= size:  # the middle queen, if there is one, is its own mirror image
            images += [mirrored(each, size) for each in [upper] * mirrors + [lower] * turns]
        fixed_by = 1 + sum(upper == image for image in images) + np.zeros(len(upper), np.uint8)
        first = np.all([upper <= image for image in (upper, *images)], axis=0)
        parts.append((upper[first], lower[first], (group // fixed_by[first]).astype(np.uint8)))
    upper, lower, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(~weights, kind="stable")
    return Halves(free, upper, lower)[order], weights[order]


def _sets(columns: int, chosen: int) -> np.ndarray:
    """Return the masks of all sets of `chosen` among an even number of `columns`, rising."""
    parts = np.arange(1 << columns // 2, dtype=np.uint32)
    counts = np.bitwise_count(parts)
    lows = [parts[counts == chosen - count] for count in range(columns // 2 + 1)]
    highs = np.repeat(parts << columns // 2, np.take([len(low) for low in lows], counts))
    sets: np.ndarray = highs | np.concatenate([lows[count] for count in counts.tolist()])
    return sets
