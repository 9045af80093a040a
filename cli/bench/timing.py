"""Times a workload's jobs on some devices, each up to the largest that it has time for."""

import functools
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from equikern.cli.bench.jobs import LADDERS, Job
from equikern.cli.terminal import note
from equikern.core.errors import EquikernError

BASELINE, AUTO = "baseline", "auto"
_TURNS, _CALLS_A_TURN = 3, 9
"""The first calls of a turn find the caches full of another path, and a GPU asleep."""
_PATIENCE = 0.25
"""A path gets no further call once it has taken this share of the time allowed for a call."""


@dataclass(frozen=True)
class Row:
    workload: str
    size: int
    seconds: dict[str, float]
    """By device, and for BASELINE and AUTO. A path that was left out has none."""
    choice: str | None
    """Of `auto`."""

    @property
    def best(self) -> float:
        return min(each for name, each in self.seconds.items() if name not in (BASELINE, AUTO))


def measure(
    workload: str, devices: Sequence[str], limit: float, *, auto: bool, cold: bool
) -> Iterator[Row]:
    ladder, left = LADDERS[workload], list(devices)
    least: dict[str, float] = {}
    for size, following in zip(ladder.sizes, (*ladder.sizes[1:], 0), strict=True):
        job = ladder.job(size)
        left = [name for name in left if _warms_up(job, name)]
        if not left:
            return
        paths: dict[str, Callable[[], object]] = {BASELINE: job.baseline} if job.baseline else {}
        paths |= {name: functools.partial(job.run, name) for name in (*left, *[AUTO] * auto)}
        seconds = _medians(paths, _PATIENCE * limit)
        if job.baseline:
            seconds[BASELINE] /= job.baseline_share
        choice = " and ".join(job.devices()) if auto else None
        firsts = {
            name: _afresh(workload, size, name) for name in paths if cold and name != BASELINE
        }
        choice = firsts[AUTO][1] if AUTO in firsts else choice
        yield Row(
            workload, size, seconds | {name: each for name, (each, _) in firsts.items()}, choice
        )
        # The least time so far stands for the cost of a call, which does not grow.
        least = {name: min(seconds[name], least.get(name, math.inf)) for name in left}
        growth = ladder.work(following) / ladder.work(size)
        left = [
            name for name in left if least[name] + (seconds[name] - least[name]) * growth <= limit
        ]


def _warms_up(job: Job, device: str) -> bool:
    try:
        job.run(device)
    except EquikernError as error:
        note(f"warning: leaving out {device}: {error}")
        return False
    return True


def _medians(paths: Mapping[str, Callable[[], object]], patience: float) -> dict[str, float]:
    """They take turns, to share the machine's moods."""
    times: dict[str, list[float]] = {name: [] for name in paths}
    for name in [name for _ in range(_TURNS) for name in paths for _ in range(_CALLS_A_TURN)]:
        if not times[name] or sum(times[name]) < patience:
            times[name].append(_timed(paths[name]))
    return {name: statistics.median(each) for name, each in times.items()}


def _timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _afresh(workload: str, size: int, backend: str) -> tuple[float, str | None]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_first_call, workload, size, backend).result()


def _first_call(workload: str, size: int, backend: str) -> tuple[float, str | None]:
    job = LADDERS[workload].job(size)
    seconds = _timed(functools.partial(job.run, backend))
    return seconds, " and ".join(job.devices()) if backend == AUTO else None
