"""Wraps a plugin's counter. Nothing else in the workload probes or calls that object."""

import operator
from collections.abc import Iterator

import numpy as np

from equikern.core.engines import Engine, working_on
from equikern.core.errors import BackendWarning, DeviceError, OutOfMemory, UnfitGeometry, warn
from equikern.core.pace import Pace
from equikern.core.queens import MAX_BOARDS, MIN_OPEN_ROWS, Boards, Colourings, Halves
from equikern.core.running import Chunks

_MAX_SHRINKING = 8
"""Steps shrink by at most this factor, or a high cost for each call would leave one task a step."""
_NEEDED = {"search": "count", "join": "join", "colour": "count_colourings"}
"""The counter's method that each method of counting calls."""


class DeviceCounter:
    """Sizes the calls of one device, checks their results, and retries if memory runs out."""

    def __init__(self, engine: Engine, step_work: float) -> None:
        """`step_work` is a guess at the work that the device can do in LAUNCH_SECONDS."""
        self._engine, self._step_work, self._pace = engine, step_work, Pace(step_work)
        self._chunks = Chunks(min(engine.options.chunk or MAX_BOARDS, MAX_BOARDS))

    @staticmethod
    def offers(engine: Engine, method: str) -> bool:
        return hasattr(engine.implementation, _NEEDED[method])

    def steps(self, tasks: int, work_each: float, most: int | None = None) -> Iterator[slice]:
        """Cut tasks into steps that are short enough for progress reports and Ctrl-C.

        A step has at most `most` tasks, or by default as many as one call takes.
        """
        least = int(self._step_work / _MAX_SHRINKING / work_each)
        for first, size in self._pace.cuts(tasks, work_each, least, most or self._chunks.size):
            yield slice(first, first + size)

    def count(self, boards: Boards) -> int:
        if boards.open_rows < MIN_OPEN_ROWS:  # the interface promises devices no such board
            return int(np.count_nonzero(boards.free.all(axis=1)))
        return self._call("count", boards)

    def join(self, halves: Halves, required: bool) -> int | None:
        """Count by the join. If that fails and a search may stand in, warn and return None."""
        try:
            return self._call("join", halves)
        except (DeviceError, UnfitGeometry) as error:
            if required or self._engine.device.failure or isinstance(error, OutOfMemory):
                raise
            warn(BackendWarning(f"searching, which is slower than the join: {error}"))
            return None

    def count_colourings(self, colourings: Colourings) -> int:
        return self._call("count_colourings", colourings)

    def _call(self, name: str, tasks: Boards | Halves | Colourings) -> int:
        total = 0
        for items in self._chunks.over(len(tasks)):
            try:
                with working_on(self._engine.device):
                    found = operator.index(getattr(self._engine.implementation, name)(tasks[items]))
                    if found < 0:
                        raise ValueError(f"{name}() returned {found}")
            except OutOfMemory as error:
                self._chunks.halve(items, error)
            else:
                total += found
        return total
