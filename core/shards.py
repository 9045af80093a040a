"""Runs a job as a series of shards, short enough for progress and Ctrl-C."""

from collections.abc import Callable
from typing import TypeAlias

from equikern.core.errors import InputError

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


def run_shards(
    count: int, size: int, run: Callable[[slice], None], progress: Progress | None
) -> None:
    """Call `run` on consecutive slices of `range(count)`, of at most `size` items."""
    for start in range(0, count, size):
        stop = min(start + size, count)
        run(slice(start, stop))
        if progress is not None:
            progress(stop, count)
