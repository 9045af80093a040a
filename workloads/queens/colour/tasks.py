"""Gives the colour method's tasks their positions.

A task is a colouring with one of its sets of odd columns. Every set of rows has an equal slot of
positions, and its tasks have equal parts of that. The sets take the slots in a scattered order, so
that any range of positions is a fair sample of the work. Checkpoints outlive releases: a change to
the tasks, their order or their positions needs a new SCHEME.
"""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from equikern.core.queens import Colourings
from equikern.workloads.queens.colour.symmetry import Symmetry
from equikern.workloads.queens.planning import WHOLE

SCHEME = "white rows and odd columns"

_GOLDEN = 0x9E3779B9
"""2**32 over the golden ratio, whose multiples are spread the most evenly."""
_FIRST_SLOTS, _MOST_SLOTS = 2**18, 2**20
"""The slots whose tasks are made at once: first few, so that the count starts, and then more."""
_SLOTS_HASHED = 2**12

symmetry_of = functools.lru_cache(maxsize=2)(Symmetry)


class Tasks:
    """The tasks of some colourings, numbered in order."""

    def __init__(self, colourings: Colourings) -> None:
        self._colourings = colourings
        self.starts = np.append(
            0, np.cumsum(colourings.odd[:, 1] - colourings.odd[:, 0], dtype=np.int64)
        )
        """The number of each colouring's first task, and finally the number of tasks."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, tasks: slice) -> Colourings:
        """Return the colourings of a range of tasks, with the first and the last cut to fit."""
        first = int(self.starts.searchsorted(tasks.start, "right")) - 1
        end = int(self.starts.searchsorted(tasks.stop))
        some = self._colourings[first:end]
        odd = some.odd.copy()
        odd[0, 0] += tasks.start - self.starts[first]
        odd[-1, 1] -= self.starts[end] - tasks.stop
        return replace(some, odd=odd)


class Block:
    """The tasks in a range of slots."""

    def __init__(self, size: int, slots: range) -> None:
        symmetry, self._width = symmetry_of(size), WHOLE >> size
        rows = np.arange(slots.start, slots.stop, dtype=np.uint32)
        rows *= _GOLDEN >> 32 - size | 1
        rows &= (1 << size) - 1
        counted = symmetry.counted(rows)
        self.colourings, owners = symmetry.colourings(rows[counted])
        self.tasks, self._slots = Tasks(self.colourings), slots.start + counted[owners]

    def first_from(self, position: int) -> int:
        """Return the number of the first task that is not before `position`."""
        slot, within = divmod(position, self._width)
        first, count = self._in_slot(slot)
        return first - (-within * count // self._width)

    def position_of(self, task: int) -> int:
        slot = int(self._slots[self.tasks.starts.searchsorted(task, "right") - 1])
        first, count = self._in_slot(slot)
        return slot * self._width + (task - first) * self._width // count

    def _in_slot(self, slot: int) -> tuple[int, int]:
        first, end = self.tasks.starts[self._slots.searchsorted([slot, slot + 1])].tolist()
        return first, end - first


def blocks(size: int, positions: range) -> Iterator[Block]:
    """Yield blocks that cover these positions, in order."""
    width, most = WHOLE >> size, _FIRST_SLOTS
    first, end = positions.start // width, min(-(-positions.stop // width), 1 << size)
    while first < end:
        yield Block(size, range(first, min(first + most, end)))
        first, most = first + most, min(4 * most, _MOST_SLOTS)


def fingerprint(size: int) -> str:
    """Hash the first tasks, and the positions of a few. The largest board has too many for more."""
    block = Block(size, range(min(_SLOTS_HASHED, 1 << size)))
    some, count = block.colourings, len(block.tasks)
    positions = np.array([block.position_of(task) for task in range(0, count, count // 16 + 1)])
    arrays = (some.free, some.columns, some.rows, some.odd, some.even, some.weights, positions)
    return hashlib.sha256(b"".join(array.astype("<u8").tobytes() for array in arrays)).hexdigest()
