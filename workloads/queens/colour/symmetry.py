"""Chooses the colourings of a plain board that stand for all others under its eight symmetries.

The mirrors and the half turn sort the sets of white rows into classes, and the least of each is
counted. Transposing swaps the white rows with the white columns. So every set has a key, which is
the same throughout its class, and a solution counts twice if its columns have a greater key than
its rows, once if the keys are equal, and otherwise not at all. The keys are those of Sergii
Cherepanov's ColorSplit, so that a range of row sets has the partial sum that it publishes.
"""

from typing import NamedTuple

import numpy as np

from equikern.core.queens import EVEN, ODD, Colourings, even_members
from equikern.workloads.queens.puzzle import mirrored

_Part = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]
"""For each row set, the start and stop of its odd sets and of its even ones; and a weight."""


class _SortedSets(NamedTuple):
    """Some of `Colourings.columns`, in order of their size and then of a key."""

    starts: np.ndarray
    """By size and key, the index of the first set of that size whose key is no less."""

    def find(self, sizes: np.ndarray, *keys: np.ndarray | int) -> list[np.ndarray]:
        rows = sizes.astype(np.intp) * self.starts.shape[1]
        return [self.starts.take(rows + key) for key in keys]


class Symmetry:
    """The sets of rows and columns of one size of board, from 2 up."""

    def __init__(self, size: int) -> None:
        self._size, self._all = size, np.uint32((1 << size) - 1)
        self._end = 1 << (size + 1) // 2
        """A key above that of any set's odd or even part."""
        self._free, self._columns = np.full(size, self._all), np.zeros(0, np.uint32)
        even, odd = (_subset_sums(1 << np.arange(first, size, 2)) for first in (0, 1))
        if size % 2:
            # Mirroring keeps the rows, so one of a set of odd columns and its image will do.
            images = mirrored(odd, size)
            self._paired, self._unpaired = (
                self._sorted(sets, even_members(sets >> 1))
                for sets in (odd[odd < images], odd[odd == images])
            )
            self._even = self._sorted(even, even_members(even))
            least = np.minimum(even, mirrored(even, size))
            self._even_by_class = self._sorted(even, even_members(least))
        else:
            self._odd = self._sorted(odd, self._folded(odd))
            self._even = self._sorted(even, self._folded(mirrored(even, size)))
        self._spread = _Spread(size)

    def counted(self, rows: np.ndarray) -> np.ndarray:
        """Return the indices of the row sets that are least in their class, and not hopeless."""
        # As many black queens are in odd rows and even columns as in even rows and odd columns.
        found = np.flatnonzero(np.bitwise_count(rows ^ ODD & self._all) == (self._size + 1) // 2)
        rows = rows.take(found)
        least = np.flatnonzero(np.all([rows <= image for image in self._images(rows)], axis=0))
        found, rows = found.take(least), rows.take(least)
        return found.compress(self._spread.allows(rows) & self._spread.allows(rows ^ self._all))

    def colourings(self, rows: np.ndarray) -> tuple[Colourings, np.ndarray]:
        """Return the colourings of counted row sets, in order, and the index of each one's set."""
        parts = self._of_odd_board(rows) if self._size % 2 else self._of_even_board(rows)
        images = self._images(rows)
        in_class = (1 + len(images)) // (1 + sum(rows == image for image in images))
        ends = np.empty((2, len(rows), len(parts), 2), np.int32)
        used = np.empty((len(rows), len(parts)), bool)
        weights = np.empty(used.shape, np.uint8)
        for index, (*own, weight) in enumerate(parts):
            odd, even = ends[:, :, index]
            odd[:, 0], odd[:, 1], even[:, 0], even[:, 1] = own
            used[:, index] = (own[0] < own[1]) & (own[2] < own[3])
            weights[:, index] = weight * in_class
        kept = np.flatnonzero(used)
        owners = kept // len(parts)
        odd, even = ends.reshape(2, -1, 2).take(kept, axis=1)
        fields = rows.take(owners), odd, even, weights.take(kept)
        return Colourings(self._free, self._columns, *fields), owners

    def _of_odd_board(self, rows: np.ndarray) -> list[_Part]:
        """A set's key is its odd part and then its even part, or its image's if that is less."""
        keys = np.minimum(
            *(
                even_members(each >> 1) << 16 | even_members(each)
                for each in (rows, mirrored(rows, self._size))
            )
        )
        odd_key, even_key = keys >> 16, keys & 0xFFFF
        odd_sizes, even_sizes = np.bitwise_count(rows & ODD), np.bitwise_count(rows & EVEN)
        every_start, every_stop = self._even.find(even_sizes, 0, self._end)
        parts: list[_Part] = []
        for odd_sets, even_sets, images in (
            (self._paired, self._even, 2),
            (self._unpaired, self._even_by_class, 1),
        ):
            odd = odd_sets.find(odd_sizes, odd_key, odd_key + 1, self._end)
            even = even_sets.find(even_sizes, even_key, even_key + 1, self._end)
            parts += [
                (odd[0], odd[1], even[0], even[1], images),
                (odd[0], odd[1], even[1], even[2], 2 * images),
                (odd[1], odd[2], every_start, every_stop, 2 * images),
            ]
        return parts

    def _of_even_board(self, rows: np.ndarray) -> list[_Part]:
        """A set's key is the lesser and then the greater of the keys of its two parts."""
        keys = self._folded(rows), self._folded(mirrored(rows, self._size))
        low, high, sizes = np.minimum(*keys), np.maximum(*keys), np.bitwise_count(rows & ODD)
        odd, even = (
            sets.find(sizes, low, low + 1, high, high + 1, self._end)
            for sets in (self._odd, self._even)
        )
        at_high = np.maximum(odd[1], odd[2])  # there are none if the two keys are equal
        return [
            (odd[0], odd[1], even[2], even[3], 1),
            (odd[0], odd[1], even[3], even[4], 2),
            (odd[1], odd[3], even[1], even[4], 2),
            (at_high, odd[3], even[0], even[1], 1),
            (odd[3], odd[4], even[0], even[4], 2),
        ]

    def _images(self, rows: np.ndarray) -> list[np.ndarray]:
        """On an even board, a mirror also swaps the colours."""
        turned = mirrored(rows, self._size)
        return [turned] if self._size % 2 else [turned, rows ^ self._all, turned ^ self._all]

    def _sorted(self, sets: np.ndarray, keys: np.ndarray) -> _SortedSets:
        """Add the sets to the columns of every request."""
        shape = (self._size + 3) // 2, self._end + 1
        places = np.ravel_multi_index((np.bitwise_count(sets), keys), shape)
        counts = np.bincount(places, minlength=shape[0] * shape[1]).astype(np.int32)
        starts = counts.cumsum(dtype=np.int32) - counts + len(self._columns)
        self._columns = np.append(self._columns, sets[np.argsort(places, kind="stable")])
        return _SortedSets(starts.reshape(shape))

    def _folded(self, sets: np.ndarray) -> np.ndarray:
        """Return the lesser of each set's odd part and that part's complement."""
        odd = even_members(sets >> 1)
        lesser: np.ndarray = np.minimum(odd, odd ^ self._end - 1)
        return lesser


class _Spread:
    """Says if the queens of one colour can stand far enough out to have a diagonal each.

    Measure in half squares from the centre. The diagonals of a colour are 4 apart, so the squared
    rows and columns of m queens add up to at least 4 m (m * m - 1) / 3. The row sets that this
    rules out have no solution, and would have the longest tasks.
    """

    def __init__(self, size: int) -> None:
        squares, queens = np.arange(1 - size, size, 2) ** 2, np.arange(size + 1)
        outermost_columns = np.append(0, np.sort(squares)[::-1].cumsum())
        self._needed = 4 * queens * (queens**2 - 1) // 3 - outermost_columns
        self._half = half = size // 2
        self._upper, self._lower = _subset_sums(squares[:half]), _subset_sums(squares[half:])

    def allows(self, rows: np.ndarray) -> np.ndarray:
        upper, lower = rows & (1 << self._half) - 1, rows >> self._half
        spread = self._upper.take(upper) + self._lower.take(lower)
        enough: np.ndarray = spread >= self._needed.take(np.bitwise_count(rows))
        return enough


def _subset_sums(values: np.ndarray) -> np.ndarray:
    """Return the sum of each subset as uint32, at the index whose bits choose its members."""
    sums = np.zeros(1 << len(values), np.uint32)
    for index, value in enumerate(values.tolist()):
        sums[1 << index : 2 << index] = sums[: 1 << index] + value
    return sums
