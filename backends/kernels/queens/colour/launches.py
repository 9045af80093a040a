"""Counts colourings on a device: numbers their items, and launches a kernel on ranges of those."""

import math

import numpy as np

from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.program import kernel_of
from equikern.backends.kernels.queens.colour.variants import Variant
from equikern.core.errors import Unsupported
from equikern.core.pace import Pace
from equikern.core.queens import EVEN, Colourings, even_members

COLOURING = np.dtype(
    [
        ("rows", np.uint32),
        ("weight", np.uint32),
        *((name, np.int32) for name in ("odd_start", "odd_stop", "even_start", "even_stop")),
        ("first_item", np.int32),
        ("has_every_even_set", np.int32),
    ]
)
"""The layout of `Colouring` in items.h."""
_WORD = np.dtype(np.uint32)
_GROUP, _GROUPS_PER_UNIT = 256, 4
"""The threads that share an item, and the groups whose tables fit an H100's compute unit."""
_THREADS_PER_UNIT = 128
"""The threads of a GPU's compute unit that each have an item, if groups cannot share one."""
_MOST_SCRATCH_BYTES = 2**29
_FIRST_ITEMS_EACH = {False: 2, True: 128}
"""The items for each worker in a call's first launch, whose time sizes the next. It depends on
whether items are sure to be short."""
_LARGEST_WITH_SHORT_ITEMS = 22
_LEAST_LAUNCHES = 3
"""A call is sized by the last one, and one row set's tasks can be thrice as long as another's."""
_LARGEST_FOR_A_GPU_THREAD = 22
"""On a larger board, one thread of a GPU could take longer over a task than a launch may."""


def require_room(device: KernelDevice, variant: Variant, size: int) -> None:
    """Decline a board whose tasks are too large for the device."""
    remedy = 'Use method="search", or another backend.'
    if (needed := variant.scratch_words * _WORD.itemsize) > device.capabilities.max_allocation:
        raise Unsupported(
            f"the colour method needs {needed:,} bytes for a board of {size}, and {device.name} "
            f"can allocate {device.capabilities.max_allocation:,}",
            remedy,
        )
    if device.kind != "cpu" and not variant.cooperative and size > _LARGEST_FOR_A_GPU_THREAD:
        raise Unsupported(
            f"the colour method takes boards of up to {_LARGEST_FOR_A_GPU_THREAD} on "
            f"{device.name}, since larger ones need atomics, scatter and 32 KiB of local memory",
            remedy,
        )


class ColourLaunches:
    """Launches one variant. A worker is a group or a thread, whichever has an item to itself."""

    def __init__(self, launcher: Launcher, variant: Variant, threads: int | None) -> None:
        self._device = device = launcher.device
        self._variant = variant
        self._kernel = kernel = kernel_of(device, variant.program, "count_colourings")
        room = min(_MOST_SCRATCH_BYTES, device.capabilities.max_allocation)
        most = room // (variant.scratch_words * _WORD.itemsize)
        if variant.cooperative:
            self._launcher = launcher = launcher.widened(_GROUP).fitted(kernel)
            self._groups = launcher.side_by_side(_GROUPS_PER_UNIT)
            self.workers = min(math.prod(launcher.geometry(kernel, self._groups).grid), most)
        else:
            self._launcher = launcher = launcher.fitted(kernel).narrowed(most)
            at_once = launcher.side_by_side(_THREADS_PER_UNIT)
            self._groups = at_once if device.kind == "cpu" else launcher.groups_for(at_once)
            started = math.prod(launcher.geometry(kernel, self._groups).grid) * launcher.group_size
            self.workers = min(threads or started, started, most)
        self._busy = launcher.side_by_side(self.workers)

    def count(self, colourings: Colourings, workers: int) -> int:
        """Count with scratch for at most `workers`."""
        device, batch, words = self._device, self._variant.tasks, self._variant.scratch_words
        packed, items = _packed(colourings, batch)
        columns, free = colourings.columns, colourings.free
        sets, squares = _masks(columns | columns >> 1), _masks(np.stack([free, free >> 1], axis=1))
        arrays = (packed.view(np.uint8), sets, squares)
        on_device, *tables = map(device.upload, arrays)
        given = (on_device, len(packed), *tables, colourings.size, batch)
        workers = min(workers, items)
        totals = device.upload(_no_totals(workers))
        scratch = device.empty(workers * words, _WORD)
        busy = min(workers, self._busy)
        short = batch > 1 and colourings.size <= _LARGEST_WITH_SHORT_ITEMS
        at_first = busy * _FIRST_ITEMS_EACH[short]
        most = max(at_first, -(-items // _LEAST_LAUNCHES))
        for first, count in Pace(at_first).cuts(items, 1, busy, most):
            taken = device.upload(np.zeros(1, np.int32))
            work = (first, first + count, workers, taken, totals, scratch, words)
            self._launcher.launch(self._kernel, self._groups, *given, *work)
            device.finish()
        low, high = device.download(totals).reshape(-1, 2).T.tolist()
        return int(sum(low) + (sum(high) << 64))


def _no_totals(workers: int) -> np.ndarray:
    """Return a `Total` of items.h for each worker: its low 64 bits, and then its high ones."""
    return np.zeros(2 * workers, np.uint64)


def _packed(colourings: Colourings, batch: int) -> tuple[np.ndarray, int]:
    """Return the colourings as kernels read them, and their number of items."""
    packed = np.empty(len(colourings), COLOURING)
    packed["rows"], packed["weight"] = colourings.rows, colourings.weights
    for name, ends in (("odd", colourings.odd), ("even", colourings.even)):
        packed[f"{name}_start"], packed[f"{name}_stop"] = ends.T
    items = (packed["odd_stop"] - packed["odd_start"] + (batch - 1)) // batch
    packed["first_item"] = np.cumsum(items, dtype=np.int32) - items
    columns = (colourings.size + 1) // 2
    sets = np.array([math.comb(columns, members) for members in range(columns + 1)])
    every = sets.take(np.bitwise_count(colourings.rows & EVEN))
    packed["has_every_even_set"] = packed["even_stop"] - packed["even_start"] == every
    return packed, int(items.sum())


def _masks(sets: np.ndarray) -> np.ndarray:
    """Return the even members of each set as a mask of items.h."""
    masks: np.ndarray = even_members(sets).astype(np.uint16) << 1
    return masks
