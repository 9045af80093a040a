"""Makes the tasks of a join: the ways to deal the columns between the halves, up to symmetry.

They come in a fixed order, with equal parts of the places. Checkpoints outlive releases: a change
to either needs a new SCHEME.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.core.queens import Halves
from equikern.workloads.queens.puzzle import Puzzle, as_masks

SCHEME = "columns of halves"


@dataclass(frozen=True)
class Deals:
    halves: Halves
    weights: np.ndarray
    """How many deals each stands for, falling."""

    def runs(self, first: int, end: int) -> Iterator[tuple[range, int]]:
        """Those of one weight among some deals, and that weight."""
        while first < end:
            weight = self.weights[first]
            stop = first + int(np.count_nonzero(self.weights[first:end] == weight))
            yield range(first, stop), int(weight)
            first = stop

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.halves.free, self.halves.upper, self.halves.lower, self.weights):
            digest.update(array.astype("<u4").tobytes())
        return digest.hexdigest()


def deals_of(puzzle: Puzzle) -> Deals:
    squares, size, half = puzzle.free_squares(), puzzle.size, puzzle.size // 2
    free, everything = as_masks(squares), np.uint32((1 << size) - 1)
    reaches = [np.bitwise_or.reduce(rows) for rows in (free[:half], free[size - half :])]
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
        reached = ((upper & ~reaches[0]) | (lower & ~reaches[1])) == 0
        upper, lower = upper[reached], lower[reached]
        images = [lower] * flips
        if 2 * middle + 1 >= size:  # the middle queen, if there is one, is its own mirror image
            images += [_mirrored(each, size) for each in [upper] * mirrors + [lower] * turns]
        keeping = 1 + sum(upper == image for image in images) + np.zeros(len(upper), np.uint8)
        first = np.all([upper <= image for image in (upper, *images)], axis=0)
        parts.append((upper[first], lower[first], (group // keeping[first]).astype(np.uint8)))
    upper, lower, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(~weights, kind="stable")
    return Deals(Halves(free, upper, lower)[order], weights[order])


def _sets(columns: int, chosen: int) -> np.ndarray:
    """Every set of `chosen` among an even number of `columns`, rising."""
    parts = np.arange(1 << columns // 2, dtype=np.uint32)
    counts = np.bitwise_count(parts)
    lows = [parts[counts == chosen - count] for count in range(columns // 2 + 1)]
    highs = np.repeat(parts << columns // 2, np.take([len(low) for low in lows], counts))
    sets: np.ndarray = highs | np.concatenate([lows[count] for count in counts.tolist()])
    return sets


def _mirrored(sets: np.ndarray, size: int) -> np.ndarray:
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    reversed_bytes = np.packbits(bits).take(sets.view(np.uint8)).view(np.uint32).byteswap()
    mirrored: np.ndarray = reversed_bytes >> 32 - size
    return mirrored
