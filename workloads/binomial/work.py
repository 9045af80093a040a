"""Computes a pricing call in slices of rows, here or at workers, and gathers the results."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from equikern.core.binomial import PricingJob
from equikern.core.context import CallContext
from equikern.core.devices import Array
from equikern.core.distributed.scheduler import MOST_SENT_BYTES, distribute
from equikern.core.engines import Engine, working_on
from equikern.core.errors import DeviceError, OutOfMemory, Unsupported
from equikern.core.placement import locate
from equikern.core.running import Chunks
from equikern.workloads.binomial.device import DevicePricer
from equikern.workloads.binomial.inputs.batch import Batch, check_batch
from equikern.workloads.binomial.inputs.borrowing import Borrowable, find_borrowable
from equikern.workloads.binomial.methods import Method, choose_method
from equikern.workloads.binomial.request import Request, Task
from equikern.workloads.binomial.results import Outcome, Results
from equikern.workloads.binomial.valuation import InaccurateRows, Priceable

T = TypeVar("T")

_SLICE_SECONDS = 0.25
"""A slice of rows takes long enough to hide its set-up, and little enough for Ctrl-C."""
_MAX_SLICE_ROWS = 2**19
"""The temporaries of this many rows come to about 150 MB."""
_MAX_GPU_SLICE_ROWS = 2**22
"""A GPU prices fewer rows to a tolerance in little more time than it takes to start on them."""
_MAX_SLICE_EVENTS = 2**20
_BYTES_PER_ROW = 256
"""A row's share of the largest single array that a device allocates for a slice."""
_SENT_BYTES_PER_ROW, _SENT_BYTES_PER_EVENT = 64, 16
_MAX_LOCAL_SHARD_BYTES = 2**26
"""The most input bytes in one shard for a local device."""


def _price(valuation: Priceable) -> list[Array]:
    return [valuation.price()]


PRICE = Task("price", _price, (math.nan,))


class PricingWork:
    """A pricing call, as `run_work` takes it."""

    def __init__(self, request: Request, context: CallContext) -> None:
        self._method = choose_method(request.settings)
        if (task := self._method.task_for(request.task)) is not request.task:
            request = replace(request, task=task)
        self._request = request
        given = {name: value for name, value in request.terms.items() if value is not None}
        self._placement = locate(given, context.registry)
        self.owning_device = self._placement.device
        self._borrowable = borrowable = find_borrowable(request, self._placement)
        if borrowable:  # its values are checked on the device, once that has been chosen
            count, has_events = math.prod(borrowable.shape), bool(borrowable.events_each)
            self.job = self._method.job(count, request.task.valuations, has_events, None)
        else:
            self.job = self._whole.job
        self.is_empty, self._auto = not self.job.count, context.backend == "auto"

    @cached_property
    def _whole(self) -> "PricingShard":
        """All rows of the call, checked, as one shard."""
        request = self._request
        batch = check_batch(request.terms, self._placement, request.settings, request.smooths)
        if batch.invalid and request.errors == "raise":
            raise batch.invalid[0].error(self._placement)
        return PricingShard(request.task, self._method, batch)

    def run_here(self, engine: Engine) -> Outcome:
        if self._borrowable and engine.device is self.owning_device:
            # A copy can be priced a few rows at a time, and "auto" tries one before another device.
            with suppress(*((DeviceError, Unsupported) if self._auto else (OutOfMemory,))):
                if outcome := self._run_borrowed(engine, self._borrowable):
                    return outcome
        whole, record = self._whole, self._method.new_record()
        results = Results(self._request, whole.batch, record)
        for rows, parts in whole.in_slices(engine, partial(whole.compute, engine, record)):
            results.store(rows, parts, engine.device)
        return results.outcome(engine.used)

    def run_shared(self, context: CallContext) -> Outcome:
        batch = self._whole.batch
        results = Results(self._request, batch, self._method.new_record())
        room = _MAX_LOCAL_SHARD_BYTES if context.executor is None else MOST_SENT_BYTES
        most = room // (_SENT_BYTES_PER_ROW + _SENT_BYTES_PER_EVENT * batch.events_each)
        shared = _SharedRows(self._whole, self._whole.job, most, results)
        return results.outcome(distribute(shared, [range(batch.count)], context))

    def _run_borrowed(self, engine: Engine, call: Borrowable) -> Outcome | None:
        """Price the user's arrays where they lie. Return None if they must be copied instead."""
        task, method, pricer = self._request.task, self._method, DevicePricer(engine)
        count, record = self.job.count, method.new_record()
        with working_on(engine.device):
            if not (pricer.can_borrow and (found := pricer.borrow_columns(call.arrays))):
                return None
        (borrowed, pricer), size = found, _slice_rows(engine, method, self.job, call.events_each)
        if (count > size and not pricer.can_slice) or not (batch := call.check(borrowed)):
            return None
        shard, slices = PricingShard(task, method, batch), []
        with working_on(engine.device), np.errstate(all="ignore"):
            for rows in Chunks(size).over(count):
                some = pricer.slice_columns(borrowed, rows) if count > size else borrowed
                columns = call.columns(batch, some, rows, engine.device)
                slices.append(shard.value(pricer, record, rows, columns))
            joined = map(pricer.join_results, zip(*slices, strict=True))
            pairs = zip(joined, task.dtypes(batch.settings.dtype), strict=True)
            results = tuple(borrowed.deliver(*pair, batch.shape) for pair in pairs)
        return Outcome(results, engine.used, (), record)


@dataclass(frozen=True)
class PricingShard:
    """Some rows of a call, or all of them, with what to compute for them."""

    task: Task
    method: Method
    batch: Batch
    start: int = 0
    """The index of its first row in the call."""

    @cached_property
    def job(self) -> PricingJob:
        batch, valuations = self.batch, self.task.valuations
        return self.method.job(batch.count, valuations, bool(batch.events_each), batch.extremes)

    def steps(self, engine: Engine) -> Iterator[tuple[int, tuple[list[Array], InaccurateRows]]]:
        def compute_to_host(rows: slice) -> tuple[list[Array], InaccurateRows]:
            record = self.method.new_record()
            parts = self.compute(engine, record, rows)
            with working_on(engine.device):
                return list(map(engine.device.to_host, parts)), record

        for rows, result in self.in_slices(engine, compute_to_host):
            yield self.start + rows.stop, result

    def in_slices(self, engine: Engine, compute: Callable[[slice], T]) -> Iterator[tuple[slice, T]]:
        chunks = Chunks(_slice_rows(engine, self.method, self.job, self.batch.events_each))
        for rows in chunks.over(self.batch.count):
            try:
                result = compute(rows)
            except OutOfMemory as error:
                chunks.halve(rows, error)
            else:
                yield rows, result

    def compute(self, engine: Engine, record: InaccurateRows, rows: slice) -> list[Array]:
        """Return the results for these rows, on the device, and record the inaccurate ones."""
        xp = engine.device.xp
        with working_on(engine.device), np.errstate(all="ignore"):
            columns, invalid = self.batch.on_device(rows, engine.device)
            parts = list(map(xp.asarray, self.value(DevicePricer(engine), record, rows, columns)))
            if invalid is None:
                return parts
            pairs = zip(self.task.fill_values, parts, strict=True)
            return [xp.where(invalid, fill_value, part) for fill_value, part in pairs]

    def value(
        self, pricer: DevicePricer, record: InaccurateRows, rows: slice, columns: dict[str, Any]
    ) -> Sequence[Array]:
        """Run the task on the valid columns of these rows. The results may be the plugin's own."""
        method, batch = self.method, self.batch
        quotes = [columns.pop("price")] if "price" in columns else []
        valuation = method.valuation(pricer, columns, rows.stop - rows.start, batch)
        parts = self.task.compute(valuation, *quotes)
        pricer.check()
        solved = parts[0] if quotes else None
        method.check_accuracy(valuation, batch, self.start + rows.start, solved, record)
        return parts


@dataclass
class _SharedRows:
    """A call's rows, as `distribute` takes them."""

    whole: PricingShard
    job: PricingJob
    most: int
    results: Results

    def shard(self, items: range) -> PricingShard:
        part = self.whole.batch.on_host(slice(items.start, items.stop))
        return replace(self.whole, batch=part, start=items.start)

    def accept(self, items: range, result: tuple[list[Array], InaccurateRows]) -> None:
        self.results.inaccurate.merge(result[1])
        self.results.store(slice(items.start, items.stop), result[0], None)


def _slice_rows(engine: Engine, method: Method, job: PricingJob, events_each: int) -> int:
    """Size slices for one valuation. Smaller ones would waste a GPU on the solver's last rows."""
    estimate = engine.assess(replace(job, rollbacks=1) if job.rollbacks > 1 else job)
    seconds = estimate.seconds if estimate else method.guess_seconds(job.count)
    room = engine.capabilities.max_allocation // max(_BYTES_PER_ROW, 16 * events_each)
    large = job.tolerance is not None and engine.device.kind != "cpu"
    most = min(_MAX_GPU_SLICE_ROWS if large else _MAX_SLICE_ROWS, room)
    most = min(most, _MAX_SLICE_EVENTS // events_each) if events_each else most
    in_time = job.count * _SLICE_SECONDS / seconds if seconds > 0 else most
    return max(1, int(min(most, engine.options.chunk or most, in_time)))
