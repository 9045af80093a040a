"""Runs a long job while showing its progress, and stops at once on Ctrl-C."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

from equikern.cli.terminal import note
from equikern.core.shards import Progress

T = TypeVar("T")

_QUIET_SECONDS = 1.0
"""A job shorter than this shows no progress."""
_BAR_SECONDS = 0.1
_LINE_SECONDS = 5.0
"""Between progress lines, where standard error is no terminal."""
_INTERRUPTED = 130


def run_with_progress(job: Callable[[Progress], T], total: int | None, label: str) -> T:
    """`job` runs on another thread, so that Ctrl-C need not wait for a compiler or a kernel.

    `total` is None for a job that cannot count its work.
    """
    outcome: Future[T] = Future()
    done = 0

    def report(count: int, _total: int) -> None:
        nonlocal done
        done = count

    def work() -> None:
        try:
            outcome.set_result(job(report))
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=work, daemon=True).start()
        if wait([outcome], _QUIET_SECONDS).not_done:
            watch = _watch_with_bar if sys.stderr.isatty() else _watch_with_lines
            watch(lambda seconds: bool(wait([outcome], seconds).done), lambda: done, total, label)
    except KeyboardInterrupt:
        note("interrupted")
        os._exit(_INTERRUPTED)  # an orderly exit would wait for the driver
    return outcome.result()


def _watch_with_bar(
    ends_within: Callable[[float], bool], done: Callable[[], int], total: int | None, label: str
) -> None:
    columns = (*bars.Progress.get_default_columns(), bars.MofNCompleteColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(label, total=total)
        while not ends_within(_BAR_SECONDS):
            display.update(task, completed=done())


def _watch_with_lines(
    ends_within: Callable[[float], bool], done: Callable[[], int], total: int | None, label: str
) -> None:
    while True:
        note(label if total is None else f"{label}: {done():,} of {total:,}")
        if ends_within(_LINE_SECONDS):
            return
