"""Uses a board's symmetry, by way of the queens on its middle rows and columns: its cross.

A symmetry of the board takes crosses to crosses, and their completions with them. So one cross of
each class is completed, and weighted by the size of the class.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equikern.core.queens import MAX_SIZE, Boards
from equikern.workloads.queens.puzzle import Puzzle, as_masks, has_room, spared_by


@dataclass(frozen=True)
class Family:
    """Boards with equally many open rows, whose completions each stand for `weight` solutions."""

    boards: Boards
    weight: int


def families(puzzle: Puzzle) -> list[Family]:
    """The boards that stand for the whole puzzle, in a fixed order."""
    size, free = puzzle.size, puzzle.free_squares()
    middle = size // 2
    if size == 0:
        return [Family(Boards(np.zeros((1, 0), np.uint8), np.zeros((1, 0), np.uint32)), 1)]
    if size % 2 == 0:
        parts = [(free, [middle - 1, middle])]
    else:
        # A queen in the very centre is a whole cross that every symmetry keeps, so it would save
        # nothing. There the cross takes in the neighbouring lines.
        hollow = free.copy()
        hollow[middle, middle] = False
        wide = [line for line in (middle, middle - 1, middle + 1) if 0 <= line < size]
        parts = [(hollow, [middle]), (free & spared_by((middle, middle), size), wide)]
    taken = [row for row, _ in puzzle.placed]
    return [family for part in parts for family in _crossed(*part, taken)]


def symmetries(free: np.ndarray) -> list[np.ndarray]:
    """Those that keep `free`, the identity first, as permutations of the flattened squares."""
    grid = np.arange(free.size).reshape(free.shape)
    images = (np.rot90(side, turns).ravel() for side in (grid, grid.T) for turns in range(4))
    return [image for image in images if (free.ravel()[image] == free.ravel()).all()]


def _crossed(free: np.ndarray, indices: list[int], taken: list[int]) -> Iterator[Family]:
    """With queens on the rows and columns of these `indices`. The `taken` rows have theirs."""
    size = len(free)
    grid = np.arange(size * size).reshape(size, size)
    lines = np.array([line for index in indices for line in (grid[index], grid[:, index])])
    spared = spared_by(np.divmod(grid.ravel(), size), size)
    crosses = _crosses(lines, free.ravel(), spared.reshape(size * size, -1))
    crosses, weights = _one_of_each_class(crosses, lines, symmetries(free))

    masks = np.tile(as_masks(free), (len(weights), 1))
    for squares in crosses:
        masks &= as_masks(spared)[squares]
    is_open = np.ones(masks.shape, bool)
    is_open[np.arange(len(masks)), crosses // size] = False
    is_open[:, taken] = False
    # One number for a board's weight and its open rows; 0 if it has no solution.
    kinds = np.where(has_room(masks), weights * (size + 1) + is_open.sum(axis=1), 0)
    for kind in np.unique(kinds[kinds > 0])[::-1]:
        weight, open_rows = divmod(int(kind), size + 1)
        members = np.flatnonzero(kinds == kind)
        rows = np.nonzero(is_open[members])[1].reshape(len(members), open_rows)
        yield Family(Boards(rows.astype(np.uint8), masks[members[:, None], rows]), weight)


def _crosses(lines: np.ndarray, free: np.ndarray, spared: np.ndarray) -> np.ndarray:
    """(lines, crosses): the square of each line's queen. A row and a column may share theirs."""
    crosses = np.zeros((0, 1), np.intp)
    for line in lines:
        cross, place = np.nonzero(spared[:, line][crosses].all(axis=0) & free[line])
        crosses = np.vstack([crosses.take(cross, axis=1), line[place]])
    return crosses


def _one_of_each_class(
    crosses: np.ndarray, lines: np.ndarray, group: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The crosses that come first among their images, and how many distinct images each has."""
    # A cross's rank has seven bits for the place on each line. A queen that stands on two lines is
    # summed twice, and MAX_SIZE keeps that from looking like another place.
    ranks = np.zeros(len(group[0]), np.int64)
    for index, line in enumerate(lines):
        ranks[line] += (MAX_SIZE + np.arange(len(line))) << 7 * index
    own = ranks[crosses].sum(axis=0)
    keeping = np.ones(len(own), np.intp)
    for image in group[1:]:
        theirs = ranks[image][crosses].sum(axis=0)
        first = np.flatnonzero(own <= theirs)
        crosses, own, keeping = crosses[:, first], own[first], (keeping + (own == theirs))[first]
    return crosses, len(group) // keeping
