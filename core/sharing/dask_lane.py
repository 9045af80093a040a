"""The lane to a Dask cluster, which itself runs a lost worker's shards elsewhere."""

import ctypes
import functools
import math
import os
import platform
import time
from collections.abc import Set
from concurrent.futures import CancelledError
from typing import Any

import dask
import distributed
from dask.utils import parse_timedelta

from equikern.core.context import Setting
from equikern.core.errors import (
    BackendUnavailable,
    BackendWarning,
    DeviceError,
    InputError,
    summarise,
    warn,
)
from equikern.core.jobs import Job
from equikern.core.sharing.lanes import SHARDS_PER_WORKER, ExecutorLane
from equikern.core.sharing.workers import Order, Report, carry_out

_ROLL_CALL_SECONDS = 1.0
_QUIET_SECONDS = 2.0
"""Without workers, before a warning: a nanny restarts one in about that time."""
_PATIENCE = "distributed.scheduler.no-workers-timeout"
_USUAL_PATIENCE = "60s"
_FETCH_SECONDS = 30
"""Dask would wait for ever for a result that was lost with the last worker."""
_MALLOC_OPTIONS = {-1: 2**26, -3: 2**25}
"""M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, as high as glibc would raise them if left alone."""


class DaskLane(ExecutorLane):
    def __init__(self, executor: Any, job: Job, setting: Setting) -> None:
        """`executor` is a `Client`, or what its `get_executor` gives."""
        client = getattr(executor, "_client", executor)
        super().__init__(client, job, setting)
        if client.asynchronous:
            raise InputError("the Dask client is asynchronous", "Give a plain one.")
        self._keywords = {**getattr(executor, "_kwargs", {}), "pure": False}
        self._patience = parse_timedelta(dask.config.get(_PATIENCE, None) or _USUAL_PATIENCE)
        self._workers: set[str] = set()
        self._last_call, self._last_manned, self._warned = -math.inf, time.monotonic(), False

    def watch(self) -> None:
        if time.monotonic() - self._last_call < _ROLL_CALL_SECONDS:
            return
        try:
            threads = self._executor.nthreads()
        except Exception as error:
            raise _lost(error) from error
        self._workers, self._last_call = set(threads), time.monotonic()
        # Even with no workers, since waiting work is what makes an adaptive cluster grow.
        self.room = SHARDS_PER_WORKER * (sum(threads.values()) or 1)
        if threads:
            self._last_manned, self._warned = self._last_call, False
            return super().watch()
        self._last_heard = self._last_heard and self._last_call
        empty = f"the Dask cluster at {self._executor.scheduler.address} has no workers"
        if self._last_call - self._last_manned > self._patience:
            raise BackendUnavailable(
                f"{empty}, after {self._patience:g} s",
                f"Start some with `dask worker`, or set Dask's {_PATIENCE} to wait longer.",
            )
        if self._last_call - self._last_manned > _QUIET_SECONDS and not self._warned:
            self._warned = True
            warn(BackendWarning(f"{empty}; waiting up to {self._patience:g} s for one"))

    def close(self, futures: list[Any]) -> None:
        for future in futures:
            future.release()  # unlike `cancel`, it does not wait for a scheduler that may be gone

    def _send(self, order: Order, avoid: Set[str]) -> Any:
        others = sorted(self._workers - avoid) if avoid else None
        steering = {"workers": others, "allow_other_workers": True} if others else {}
        keywords = self._keywords if "workers" in self._keywords else steering | self._keywords
        return self._executor.submit(equikern_shard, order, **keywords)

    def _fetch(self, future: Any) -> Report:
        try:
            report: Report = future.result(_FETCH_SECONDS)
            return report
        except distributed.KilledWorker as error:
            raise DeviceError(
                f"a shard was given up, since {error.allowed_failures + 1} workers died while "
                f"they had it; the last was {error.last_worker.address}",
                "Its log may say why.",
            ) from error
        except CancelledError as error:
            raise _lost(error) from error
        finally:
            future.release()


def equikern_shard(order: Order) -> Report:
    """The dashboard shows this name."""
    _stop_eager_trimming()
    return carry_out(order, distributed.get_worker().address)


@functools.cache
def _stop_eager_trimming() -> None:
    """By default a nanny has glibc hand freed memory back at once. Then each of NumPy's temporaries
    is faulted in afresh, and a count takes four times as long. A user's own setting stays."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def _lost(error: Exception) -> DeviceError:
    return DeviceError(
        f"the Dask client is closed, or has lost its scheduler ({summarise(error)})",
        "Connect again.",
    )
