"""The queens counter of an `ArrayApiDevice`: a search that extends a batch of nodes at a time.

A node is a partial board: the free squares and the number of each row that still lacks a queen.
Its children put a queen on each free square of its first row. Each depth has one batch of a fixed
size, which is searched as soon as it is full, so memory is bounded and there are few shapes to
compile. All is in int32, which every device has.

For the colour method, the same search lists the placements of one colour. A node then also has a
label, of its board and the columns that it has taken, and the host counts the last row's labels.
"""

from typing import Any, NamedTuple

import numpy as np

from equikern.backends.array_api.device import ArrayApiDevice
from equikern.core.colour_tables import Visit, count_by_tables
from equikern.core.devices import Array
from equikern.plugin import Boards, Colourings, Estimate, QueensJob

_FEW_NODES = 2**9
_MANY_NODES = {"cpu": 2**14, "gpu": 2**18}
"""On a CPU, few enough for the cache. Elsewhere, enough to hide the launches."""
_LEAVES_PER_NODE = 2**6
"""About how far the product of a board's free squares by row overstates its widest depth."""
_CALL_SECONDS, _COMPILE_SECONDS = 1e-2, 3.0
_PLACEMENT_SECONDS = {"cpu": 6e-8, "gpu": 4e-9}
"""On a GPU it is a guess, from the number of launches."""
_COLOUR_NODE_SECONDS = {"cpu": 1.5e-7, "gpu": 6e-7}
"""A GPU waits for the host, whose tables hold too few tasks to fill its batches."""
_FIELD_MASKS = (0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF, 0x0000FFFF)


class _Batch(NamedTuple):
    """Nodes in columns, of which the first `used` are real."""

    arrays: list[Array]
    """Their free squares, the numbers of their rows and, if they have them, their labels."""
    used: int


class ArrayApiCounter:
    def __init__(self, device: ArrayApiDevice) -> None:
        self._device, self._kind = device, "cpu" if device.kind == "cpu" else "gpu"

    def estimate(self, job: QueensJob) -> Estimate:
        seconds = job.placements * _PLACEMENT_SECONDS[self._kind]
        if job.colour_nodes:
            by_colour = job.colour_nodes * _COLOUR_NODE_SECONDS[self._kind]
            seconds = by_colour if job.method else min(seconds, by_colour)
        return Estimate(_CALL_SECONDS + seconds, _COMPILE_SECONDS)

    def count(self, boards: Boards) -> int:
        order = np.argsort(np.bitwise_count(boards.free), axis=1, kind="stable")
        rows, free = (np.take_along_axis(array, order, 1) for array in (boards.rows, boards.free))
        return self._search(Boards(rows, free))  # with the fewest choices first

    def count_colourings(self, colourings: Colourings) -> int:
        return count_by_tables(colourings, self._search)

    def _search(self, boards: Boards, visit: Visit | None = None) -> int:
        leaves = np.bitwise_count(boards.free).prod(axis=1, dtype=float).sum()
        few = max(len(boards), leaves / _LEAVES_PER_NODE) < _MANY_NODES[self._kind]
        size = _FEW_NODES if few else _MANY_NODES[self._kind]
        arrays = [boards.free.T, boards.rows.T]
        if visit:
            arrays.append(np.outer([1, 0], np.arange(len(boards))))
        search = _Search(self._device, size, visit)
        for first in range(0, len(boards), size):
            count = min(size, len(boards) - first)
            padded = (
                np.pad(a[:, first : first + size], [(0, 0), (0, size - count)]) for a in arrays
            )
            search.extend(
                _Batch([self._device.upload(a.astype(np.int32, "C")) for a in padded], count)
            )
        return search.finish()


class _Search:
    def __init__(self, device: ArrayApiDevice, size: int, visit: Visit | None) -> None:
        self._device, self._size, self._visit, self._solutions = device, size, visit, 0
        self._slots = device.upload(np.arange(size, dtype=np.int32))
        self._filling: dict[int, _Batch] = {}
        """The batches that are not yet full, by their number of open rows."""

    def extend(self, parents: _Batch) -> None:
        """Add the children of these nodes to the next batch, and search that whenever it fills."""
        device, slots, (free, rows, *labels) = self._device, self._slots, parents.arrays
        count, open_rows = device.upload(np.array(parents.used, np.int32)), free.shape[0] - 1
        choices = device.kernel(_choices)(free, slots < count)
        starts, total = device.kernel(_number_children)(choices)
        done, total = 0, int(device.download(total))
        if not (open_rows or labels):
            self._solutions += total
            return
        while done < total:
            earlier = self._filling.pop(open_rows, None)
            filled = earlier.used if earlier else 0
            added = min(self._size - filled, total - done)
            offsets = device.upload(np.array([done - filled, filled], np.int32))
            locate = device.kernel(_locate, device.int64)
            parent, column, new = locate(choices, starts, slots, offsets)
            children = [device.kernel(_label)(each, parent, column) for each in labels]
            done += added
            if self._visit and not open_rows:
                boards, columns = device.download(children[0])[:, :added]
                self._visit(boards, columns.astype(np.uint32))
                continue
            children[:0] = device.kernel(_place)(free, rows, parent, column)
            if earlier:
                children = device.kernel(_append)(new, *children, *earlier.arrays)
            if filled + added == self._size:
                self.extend(_Batch(children, self._size))
            else:
                self._filling[open_rows] = _Batch(children, filled + added)

    def finish(self) -> int:
        while self._filling:
            self.extend(self._filling.pop(max(self._filling)))
        return self._solutions


def _choices(xp: Any, free: Array, in_use: Array) -> Array:
    """Return the free squares of each node's first row, or none if any of its rows has none."""
    return xp.where(in_use & xp.all(free != 0, axis=0), free[0, :], 0)


def _number_children(xp: Any, choices: Array) -> tuple[Array, Array]:
    """Return the number of each node's first child, counting over the batch, and the total."""
    counts = _bit_counts(choices)[-1]
    ends = xp.cumulative_sum(counts, dtype=xp.int32)
    return ends - counts, ends[-1]


def _locate(
    xp: Any, int64: bool, choices: Array, starts: Array, slots: Array, offsets: Array
) -> tuple[Array, Array, Array]:
    """Find the parent and the column of the child for each slot, and whether the slot is new."""
    child = xp.clip(slots + offsets[0], min=0)
    if int64:
        parent = xp.searchsorted(starts, child, side="right") - 1
    else:  # a library's searchsorted may return int64 even on a device that has none
        parent, last = xp.zeros_like(slots), slots.shape[0] - 1
        for level in reversed(range(last.bit_length())):
            later = xp.clip(parent + (1 << level), max=last)
            parent = xp.where(xp.take(starts, later) <= child, later, parent)
    rank, column = child - xp.take(starts, parent), xp.zeros_like(slots)
    counts = _bit_counts(xp.take(choices, parent))
    for level in reversed(range(len(_FIELD_MASKS))):  # bisect for the set bit of that rank
        below = counts[level] >> column & (1 << (1 << level)) - 1
        beyond = xp.astype(rank >= below, xp.int32)
        rank, column = rank - below * beyond, column + (beyond << level)
    return parent, column, slots >= offsets[1]


def _place(xp: Any, free: Array, rows: Array, parent: Array, column: Array) -> tuple[Array, Array]:
    """Put a queen in each parent's first row, and clear the squares that she attacks."""
    free, rows = xp.take(free[1:, :], parent, axis=1), xp.take(rows, parent, axis=1)
    distance, queen = xp.abs(rows[1:, :] - rows[:1, :]), xp.ones_like(column) << column
    falling = queen >> distance  # the last column is the sign bit, which this shift repeats
    return free & ~(queen | queen << distance | falling & -falling), rows[1:, :]


def _label(xp: Any, labels: Array, parent: Array, column: Array) -> Array:
    labels = xp.take(labels, parent, axis=1)
    return xp.stack([labels[0, :], labels[1, :] | xp.ones_like(column) << column])


def _append(xp: Any, new: Array, *arrays: Array) -> list[Array]:
    """The first half of `arrays` are those of the new nodes, and the second of the earlier ones."""
    half = len(arrays) // 2
    return [xp.where(new, *pair) for pair in zip(arrays[:half], arrays[half:], strict=True)]


def _bit_counts(bits: Array) -> list[Array]:
    """Return the number of set bits in each field of 1, 2, 4, 8, 16 and 32 bits."""
    counts = [bits]
    for level, mask in enumerate(_FIELD_MASKS):
        counts.append((counts[-1] & mask) + (counts[-1] >> (1 << level) & mask))
    return counts
