"""Counts boards on a device: branches them there into many small tasks, and searches those."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from equikern.backends.kernels.device import Buffer
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.queens.variants import BOARD, RUN, Variant, branch_program
from equikern.core.pace import Pace
from equikern.core.queens import Boards

_BYTE = np.dtype(np.uint8)
THREADS_PER_UNIT = 640
"""On a GPU: as many as have room for their stacks in an H100's local memory."""
_MOST_WORKERS = 2**20
_MOST_SCRATCH_BYTES = 2**27
"""Threads beyond either limit are not started."""
_LEAST_TASKS_EACH = 4
_LEAST_OPEN_ROWS = 8
"""Boards too few for the threads are branched further, but not below this."""
_BATCH_LIMITS = 2**14, 2**22
"""On the tasks that the device holds at once. Each level of their ancestors has a quarter."""
_LEAST_BATCH = 2**10
"""Where memory is short."""


class Search:
    def __init__(self, launcher: Launcher, variant: Variant, threads: int | None) -> None:
        self._device, self._variant = launcher.device, variant
        room = self._device.capabilities.max_allocation
        most = min(_MOST_WORKERS, min(_MOST_SCRATCH_BYTES, room) // max(variant.scratch_bytes, 8))
        self._launcher = launcher = launcher.narrowed(most)
        self._kernel = self._device.kernel(variant.program, "search")
        at_once = launcher.side_by_side(THREADS_PER_UNIT)
        self._groups = launcher.groups_for(at_once) if self._device.kind != "cpu" else at_once
        grid = launcher.geometry(self._kernel, self._groups).grid
        self._workers = min(threads or math.prod(grid) * launcher.group_size, most)
        self._busy = min(self._workers, at_once)
        self._batch = min(
            int(np.clip(self._busy * variant.tasks_each, *_BATCH_LIMITS)),
            room // BOARD.itemsize,
        )

    def count(self, boards: Boards) -> int:
        """If memory runs out, it starts again with half as many tasks on the device at once."""
        batch = self._batch
        while batch > _LEAST_BATCH:
            with suppress(MemoryError), self._device.active():
                return self._count(boards, batch)
            batch //= 2
        return self._count(boards, batch)

    def _count(self, boards: Boards, batch: int) -> int:
        packed = np.zeros(len(boards), BOARD)
        packed["free"][:, : boards.open_rows] = boards.free
        packed["rows"][:, : boards.open_rows] = boards.rows
        totals = self._device.upload(np.zeros(self._workers, np.uint64))
        pace = Pace(self._busy * self._variant.tasks_each)
        roots = self._device.upload(packed.view(np.uint8))
        for tasks, count, open_rows in self._tasks(roots, len(boards), boards.open_rows, batch):
            self._search(tasks, count, open_rows, totals, pace)
        return int(self._device.download(totals).sum())

    def count_nothing(self) -> None:
        totals = self._device.upload(np.zeros(self._workers, np.uint64))
        self._launch(self._empty(1), 0, 0, self._variant.open_rows, totals)

    def _tasks(
        self, boards: Buffer, count: int, open_rows: int, batch: int
    ) -> Iterator[tuple[Buffer, int, int]]:
        """Batches of these boards' descendants. Each is overwritten by the next."""
        plenty = count >= _LEAST_TASKS_EACH * self._busy or open_rows <= _LEAST_OPEN_ROWS
        if plenty and open_rows <= self._variant.open_rows:
            yield boards, count, open_rows
            return
        device, launcher = self._device, self._launcher
        survey, branch = (device.kernel(branch_program(), name) for name in ("survey", "branch"))
        runs = -(-count // RUN)
        ends = device.empty(count, np.dtype(np.uint16))
        run_totals = device.empty(runs, np.dtype(np.int32))
        launcher.launch(
            survey, launcher.groups_for(runs), boards, count, open_rows, ends, run_totals
        )
        starts = np.zeros(runs + 1, np.int32)
        np.cumsum(device.download(run_totals), out=starts[1:])
        if not (total := int(starts[-1])):
            return

        most = batch if open_rows - 1 <= self._variant.open_rows else batch // 4
        size = math.ceil(total / math.ceil(total / most))
        children = self._empty(size)
        lineage = (boards, open_rows, device.upload(starts), runs, ends)
        for first in range(0, total, size):
            born = min(size, total - first)
            launcher.launch(branch, launcher.groups_for(born), *lineage, first, born, children)
            yield from self._tasks(children, born, open_rows - 1, batch)

    def _search(
        self, tasks: Buffer, count: int, open_rows: int, totals: Buffer, pace: Pace
    ) -> None:
        def launch(first: int, size: int) -> None:
            self._launch(tasks, first, first + size, open_rows, totals)

        pace.run(launch, count, 1, self._busy, self._batch)

    def _launch(self, tasks: Buffer, first: int, end: int, open_rows: int, totals: Buffer) -> None:
        taken = self._device.upload(np.zeros(1, np.int32))
        scratch = self._device.empty(self._workers * self._variant.scratch_bytes, _BYTE)
        arguments = (tasks, first, end, open_rows, self._workers, taken, totals, scratch)
        self._launcher.launch(self._kernel, self._groups, *arguments)
        self._device.finish()

    def _empty(self, boards: int) -> Buffer:
        return self._device.empty(boards * BOARD.itemsize, _BYTE)
