"""The queens counter of the NumPy backend, whose search extends many partial boards at once."""

import math

import numpy as np

from equikern.backends.numpy.bits import each_bit
from equikern.backends.numpy.halves import join
from equikern.core.colour_tables import Visit, count_by_tables
from equikern.core.jobs import Estimate
from equikern.core.queens import Boards, Colourings, Halves, QueensJob, methods_of

_NODES = 2**14
"""The most partial boards extended at once: few enough to stay in cache."""
_CALL_SECONDS, _PLACEMENT_SECONDS = 5e-4, 2.5e-8
_PAIR_SECONDS, _ARRANGEMENT_SECONDS = 3e-5, 1.5e-8
"""The join's time for a column partition, and for each ordering of one half's columns."""
_COLOUR_CALL_SECONDS, _COLOUR_NODE_SECONDS = 1e-2, 2.2e-8


class NumpyCounter:
    def estimate(self, job: QueensJob) -> Estimate:
        each = _PAIR_SECONDS + _ARRANGEMENT_SECONDS * math.factorial(job.size // 2)
        seconds = {
            "search": job.placements * _PLACEMENT_SECONDS,
            "join": job.pairs * each,
            "colour": _COLOUR_CALL_SECONDS + job.colour_nodes * _COLOUR_NODE_SECONDS,
        }
        return Estimate(_CALL_SECONDS + min(seconds[method] for method in methods_of(job)))

    def count_colourings(self, colourings: Colourings) -> int:
        return count_by_tables(colourings, _visit_placements)

    def join(self, halves: Halves) -> int:
        return join(halves)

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
    """Count completions. `rows` and `free` are (rows left, boards), fewest free squares first.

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
        parent, queen = each_bit(choices)
        children, row = parents.take(parent, axis=1), row.take(parent)
        children[1] |= queen
        children[2] |= queen << row
        children[3] |= queen << (31 - row)
        total += _complete(children, rows[1:], free[1:])
    return total


def _visit_placements(boards: Boards, visit: Visit) -> None:
    """Fill boards whose free squares have one colour, in the order of their rows.

    The diagonals of one colour are two apart, so one mask holds both kinds: a queen's rising one
    at her column plus her row, and her falling one at a bit of the other parity.
    """
    rows, free = (array.T.astype(np.uint64, order="C") for array in (boards.rows, boards.free))
    rising, falling = rows, 33 - rows
    patterns = 1 << rising | 1 << falling

    def extend(depth: int, board: np.ndarray, columns: np.ndarray, diagonals: np.ndarray) -> None:
        attacked = diagonals >> rising[depth].take(board) | diagonals >> falling[depth].take(board)
        choices = free[depth].take(board) & ~attacked
        parent, queen = each_bit(choices.astype(np.uint32) & ~columns)
        board, columns = board.take(parent), columns.take(parent) | queen
        if depth + 1 == len(rows):
            return visit(board, columns)
        diagonals = diagonals.take(parent) | queen * patterns[depth].take(board)
        for first in range(0, len(board), _NODES):
            some = slice(first, first + _NODES)
            extend(depth + 1, board[some], columns[some], diagonals[some])

    count = len(boards)
    extend(0, np.arange(count), np.zeros(count, np.uint32), np.zeros(count, np.uint64))
