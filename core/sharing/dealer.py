"""The client's side: deals a job's items out in shards, and takes each result exactly once."""

import queue
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from equikern.core.context import Setting
from equikern.core.errors import BackendWarning, EquikernError, InputError, warn
from equikern.core.jobs import Job
from equikern.core.sharing.lanes import ExecutorLane, Lane, device_lanes
from equikern.core.sharing.workers import Report, Shard

MOST_SENT_BYTES = 2**22
"""In a shard for an executor. Dask warns of a task of 10 MB."""
MOST_TRIES = 5

_LEAST_SHARD_SECONDS = 0.1
"""Shards shrink to this as the job nears its end, so that the workers finish together."""
_WAKE_SECONDS = 0.2


class Work(Protocol):
    """A job whose items are numbered."""

    most: int
    """Items in a shard."""

    @property
    def job(self) -> Job: ...

    def shard(self, items: range) -> Shard: ...

    def accept(self, items: range, result: Any) -> None:
        """Called once for each item, in any order, on the thread that called `share_out`."""


def share_out(work: Work, items: Iterable[range], setting: Setting) -> dict[str, str]:
    """Do these of the job's items. Returns the descriptions of the devices used, by name."""
    dealer = _Dealer(work, items, _lanes(work.job, setting))
    try:
        return dealer.run()
    finally:
        dealer.close()


def _lanes(job: Job, setting: Setting) -> list[Lane]:
    executor = setting.executor
    if executor is None:
        return device_lanes(job, setting)
    client = getattr(sys.modules.get("distributed"), "Client", ())
    if isinstance(getattr(executor, "_client", executor), client):
        from equikern.core.sharing.dask_lane import DaskLane

        return [DaskLane(executor, job, setting)]
    return [ExecutorLane(executor, job, setting)]


@dataclass(frozen=True)
class _Try:
    items: range
    strikes: int = 0
    failed_on: frozenset[str] = frozenset()
    successes_before: int = 0
    """Of any shard, when this one last failed."""


class _Dealer:
    def __init__(self, work: Work, items: Iterable[range], lanes: list[Lane]) -> None:
        self._work, self._lanes = work, lanes
        self._undealt = [each for each in items if each]
        self._flying: dict[Any, tuple[Lane, _Try]] = {}
        self._failed: list[_Try] = []
        self._landed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._least = dict.fromkeys(lanes, 1)
        self._successes = 0
        self._ailing: dict[str, bool] = {}
        """For each worker that has failed, whether its latest turn did."""
        self._devices: dict[str, str] = {}

    def run(self) -> dict[str, str]:
        while self._undealt or self._flying or self._failed:
            for lane in self._lanes:
                lane.watch()
                self._fill(lane)
            try:
                future = self._landed.get(timeout=_WAKE_SECONDS)
            except queue.Empty:
                continue
            lane, attempt = self._flying.pop(future)
            self._settle(lane, attempt, lane.collect(future))
        return self._devices

    def close(self) -> None:
        for lane in self._lanes:
            lane.close(self._futures_in(lane))

    def _futures_in(self, lane: Lane) -> list[Any]:
        return [future for future, (own, _) in self._flying.items() if own is lane]

    def _fill(self, lane: Lane) -> None:
        for _ in range(lane.room - len(self._futures_in(lane))):
            if (attempt := self._next_for(lane)) is None:
                return
            future = lane.submit(self._work.shard(attempt.items), attempt.failed_on)
            self._flying[future] = lane, attempt
            future.add_done_callback(self._landed.put)

    def _next_for(self, lane: Lane) -> _Try | None:
        # A broken worker fails at once, and would have all of a shard's tries before a sound one
        # was free. So a failed shard waits for the next success, and keeps its room meanwhile.
        for attempt in self._failed:
            if attempt.successes_before < self._successes or not self._flying:
                self._failed.remove(attempt)
                return attempt
        if not self._undealt or (
            self._failed and len(self._failed) + len(self._flying) >= lane.room
        ):
            return None
        share = lane.speed / sum(each.speed for each in self._lanes) / max(lane.room, 2)
        size = max(int(share * sum(map(len, self._undealt))), self._least[lane])
        first = self._undealt.pop(0)
        size = min(size, self._work.most)
        self._hand_back(first[size:])
        return _Try(first[:size])

    def _hand_back(self, items: range) -> None:
        if items:
            self._undealt = joined([*self._undealt, items])

    def _settle(self, lane: Lane, attempt: _Try, report: Report) -> None:
        left = attempt.items
        for reached, result in report.steps:
            self._work.accept(range(left.start, reached), result)
            left = range(reached, left.stop)
        self._devices |= report.devices
        if report.failure:
            afresh = _Try(left, 0, attempt.failed_on, self._successes)
            self._recover(lane, afresh if report.steps else attempt, report.failure, report.worker)
            return
        self._successes += 1
        if report.worker in self._ailing:
            self._ailing[report.worker] = False
        rate = (left.start - attempt.items.start) / max(report.seconds, 1e-6)
        self._least[lane] = max(1, int(rate * _LEAST_SHARD_SECONDS))
        self._hand_back(left)

    def _recover(self, lane: Lane, attempt: _Try, error: EquikernError, worker: str) -> None:
        if isinstance(error, InputError) or (lane.is_one_device and len(self._lanes) == 1):
            raise error
        if lane.is_one_device:
            lane.close([])
            self._lanes.remove(lane)
            self._hand_back(attempt.items)
            warn(BackendWarning(f"going on without {worker}: {error}"))
            return
        # While others succeed, a worker that does nothing but fail is to blame, and not the shard.
        excused = self._ailing.get(worker) and attempt.successes_before < self._successes
        attempt = replace(
            attempt,
            strikes=attempt.strikes + (not excused),
            failed_on=attempt.failed_on | {worker},
            successes_before=self._successes,
        )
        if attempt.strikes == MOST_TRIES:
            raise type(error)(
                f"a shard failed {MOST_TRIES} times, last on {worker}: {error.reason}", error.remedy
            ) from error
        if worker not in self._ailing:
            warn(BackendWarning(f"a shard failed on {worker}, and will run again: {error}"))
        self._ailing[worker] = True
        self._failed += [attempt] if attempt.items else []


def joined(ranges: Iterable[range]) -> list[range]:
    """Ranges that do not overlap, in order, with those that meet made one."""
    merged: list[range] = []
    for each in sorted(ranges, key=lambda each: each.start):
        meets = merged and merged[-1].stop == each.start
        merged.append(range(merged.pop().start, each.stop) if meets else each)
    return merged
