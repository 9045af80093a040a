"""Runs planned launches. A large block takes under a millisecond, so microseconds here matter."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from equikern.backends.kernels.device import Buffer, KernelDevice
from equikern.backends.kernels.reduce.planner import Launch, Planner
from equikern.backends.kernels.reduce.plans import Request
from equikern.core.devices import Array

_SLOTS = {"mean": 1, "var": 2, "std": 2, "min": 3, "max": 4, "argmin": 5, "argmax": 6, "count": 7}
"""The index of each statistic's buffer among the results in plan.h. The others use buffer 0."""
_WORD, _FLAG = np.dtype(np.int64), np.dtype(np.int32)
RUNS_BEFORE_FAST = {"gpu": 10}
"""A small block that is reduced this often on a GPU gets the fast path compiled for it. That takes
one launch, where the exact path takes several, in each of which a thread waits for many limbs.
It is done only where the two paths give the same bits, so that a call's result never changes."""


class Flags:
    """Two zeroed words, which kernels set if an output is uncertified, or if they decline."""

    def __init__(self, device: KernelDevice) -> None:
        self._device = device
        self._mapped: np.ndarray | None = None
        if mapped := device.allocate_mapped(2, _FLAG):  # reading them then needs no copy
            self.buffer, self._mapped = mapped
            self._mapped[:] = 0
        else:
            self.buffer = device.upload(np.zeros(2, _FLAG))

    def wait(self) -> list[int]:
        found = self._mapped
        if found is None:
            found = self._device.download(self.buffer)
        else:
            self._device.finish()
        words: list[int] = found.tolist()
        return words


class LaunchQueue:
    """Runs planned kernels on one device."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.device = planner, planner.launcher.device
        self.reduction = functools.lru_cache(maxsize=256)(functools.partial(PlannedReduction, self))
        self._clear_flags: list[Flags] = []
        """Flags that are still zero. They are reused, since clearing takes a trip to the device."""

    def run(
        self,
        launches: Sequence[Launch],
        values: Buffer,
        mask: Buffer,
        results: Callable[[], dict[int, Buffer]],
        before_wait: Callable[[], object] | None = None,
        more: Sequence[object] = (),
    ) -> tuple[Buffer, int, int]:
        """Run the launches. Return the last one's output, and the uncertified and declined flags.

        `results` gives the result buffers by slot. It is called late, so the device starts sooner.
        `more` holds any arguments that the kernels take after the common ones.
        """
        try:
            flags = self._clear_flags.pop()
        except IndexError:
            flags = Flags(self.device)
        earlier = states = unused = flags.buffer  # any buffer can fill an unused argument
        slots = [unused] * 8
        for launch in launches:
            if launch.continues:
                self.device.finish()
            else:
                earlier = states
                states = self.device.empty(launch.words, _WORD) if launch.words else unused
            if launch.touches_results:
                for slot, result in results().items():
                    slots[slot] = result
            arguments = (launch.plan, values, mask, earlier, states, unused, *slots, *more)
            launch.kernel.launch(*launch.geometry, arguments)
        if before_wait:
            before_wait()
        uncertified, declined = flags.wait()
        if not (uncertified or declined):
            self._clear_flags.append(flags)
        return states, uncertified, declined


class PlannedReduction:
    """Runs one request by the fast path if it has one, and falls back on the exact path."""

    def __init__(
        self, queue: LaunchQueue, request: Request, planner: Planner | None = None
    ) -> None:
        self.queue, self.request, self._planner = queue, request, planner or queue.planner
        self._fast = self._planner.fast(request)
        self._runs = itertools.count()
        switches = not (self._fast or self._planner.any_size) and self._planner.paths_agree(request)
        self._most_runs = RUNS_BEFORE_FAST.get(queue.device.kind) if switches else None
        self._outputs = request.layout.sizes[0] * request.layout.sizes[2]
        slots = (_SLOTS.get(name, 0) for name in request.statistics)
        self._dtypes = dict(zip(slots, request.dtypes, strict=False))

    def run(
        self,
        values: Buffer,
        mask: Buffer,
        allocate: Callable[[int, np.dtype], Buffer],
        wrap: Callable[[Buffer], Array],
        more: Sequence[object] = (),
    ) -> list[Array] | None:
        if self._most_runs is not None and next(self._runs) >= self._most_runs:
            return self._at_any_size.run(values, mask, allocate, wrap, more)
        queue, uncertified, declined = self.queue, 1, 0
        buffers: dict[int, Buffer] = {}
        wrapped: list[Array] = []

        def results() -> dict[int, Buffer]:
            if not buffers:
                for slot, dtype in self._dtypes.items():
                    buffers[slot] = allocate(self._outputs, dtype)
            return buffers

        def before_wait() -> None:
            wrapped[:] = map(wrap, buffers.values())

        arguments = (values, mask, results, before_wait, more)
        if self._fast:
            _, uncertified, declined = queue.run(self._fast, *arguments)
        if uncertified and not declined:
            _, _, declined = queue.run(self._exact, *arguments)
        return None if declined else wrapped

    def tally(
        self, values: Buffer, mask: Buffer, more: Sequence[object] = ()
    ) -> tuple[Buffer, bool]:
        """Return the buffer that holds the tally, and whether the fast path made it."""
        if self._fast:
            words, uncertified, _ = self.queue.run(self._fast, values, mask, dict, more=more)
            if not uncertified:
                return words, True
        return self.queue.run(self._exact, values, mask, dict, more=more)[0], False

    @functools.cached_property
    def _at_any_size(self) -> "PlannedReduction":
        return PlannedReduction(self.queue, self.request, replace(self._planner, any_size=True))

    @functools.cached_property
    def _exact(self) -> list[Launch]:
        """Plan the exact path on first use, because planning it compiles the kernel."""
        redo = bool(self._fast) and not self.request.partial
        return self._planner.exact(self.request, redo)
