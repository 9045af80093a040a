"""The queens counter of the NumPy backend: a bitmask search of many partial boards at once."""

import numpy as np

from equikern.core.jobs import Estimate
from equikern.core.queens import Boards, QueensJob

_NODES = 2**14
"""Partial boards that are extended at once: few enough to stay in cache."""
_CALL_SECONDS = 5e-4
_SECONDS_EACH = 2.5e-8


class NumpyCounter:
    def estimate(self, job: QueensJob) -> Estimate:
        return Estimate(_CALL_SECONDS + job.placements * _SECONDS_EACH)

    def count(self, boards: Boards) -> int:
        order = np.argsort(np.bitwise_count(boards.free), axis=1, kind="stable")
        rows, free = (
            np.take_along_axis(array, order, 1).T.astype(np.uint64, order="C")
            for array in (boards.rows, boards.free)
        )
        nodes = np.zeros((4, len(boards)), np.uint64)
        nodes[0] = np.arange(len(boards))
        return _complete(nodes, rows, free)


def _complete(nodes: np.ndarray, rows: np.ndarray, free: np.ndarray) -> int:
    """`rows` and `free` are (rows left, boards), tightest first.

    A column of `nodes` is the index of a board, and the bits of the columns and of the two kinds
    of diagonal that its queens so far have taken.
    """
    total = 0
    for first in range(0, nodes.shape[1], _NODES):
        parents = nodes[:, first : first + _NODES]
        board, columns, rising, falling = parents
        row = rows[0].take(board.view(np.int64))
        attacked = columns | rising >> row | falling >> (31 - row)
        choices = free[0].take(board.view(np.int64)) & ~attacked
        if len(rows) == 1:
            total += int(np.count_nonzero(choices))
            continue
        parent, queen = _each_bit(choices)
        children, row = parents.take(parent, axis=1), row.take(parent)
        children[1] |= queen
        children[2] |= queen << row
        children[3] |= queen << (31 - row)
        total += _complete(children, rows[1:], free[1:])
    return total


def _each_bit(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every set bit, and the index of the mask that it is from."""
    index = np.arange(len(masks))
    indices, bits = [], []
    while len(masks):
        left = np.flatnonzero(masks != 0)
        index, masks = index.take(left), masks.take(left)
        lowest = masks & -masks
        indices.append(index)
        bits.append(lowest)
        masks = masks ^ lowest
    return np.concatenate(indices), np.concatenate(bits)
