"""Runs a job as a series of shards, short enough for progress and Ctrl-C."""

from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

from equikern.core.errors import InputError, OutOfMemory

T = TypeVar("T")

Progress: TypeAlias = Callable[[int, int], object]
"""Called with the number of items done, and their total."""

SHARD_SECONDS = 0.25
"""Long enough to hide the cost of a shard's set-up, short enough to feel responsive."""


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress is {progress!r}", "Give a function of (done, total).")


def shard_size(count: int, seconds: float, most: int) -> int:
    """Items per shard, for `count` items that take `seconds` in all."""
    fitting = count * SHARD_SECONDS / seconds if seconds > 0 else most
    return max(1, int(min(most, fitting)))


class Chunks:
    """Cuts work into slices of up to `size` items, which halves if a device runs out of memory."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run(self, count: int, work: Callable[[slice], T]) -> Iterator[tuple[slice, T]]:
        """Consecutive slices of `range(count)`, each with what `work` gave for it."""
        start = 0
        while start < count:
            items = slice(start, min(start + self.size, count))
            try:
                result = work(items)
            except OutOfMemory:
                if items.stop - start == 1:
                    raise
                self.size = (items.stop - start) // 2
                continue
            yield items, result
            start = items.stop
