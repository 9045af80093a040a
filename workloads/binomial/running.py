"""Runs a call: checks it, has a device work through its shards, and gathers the results."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from equikern.core import selection
from equikern.core.binomial import Contracts, PricingJob
from equikern.core.context import current_setting
from equikern.core.devices import Array, Device
from equikern.core.engines import Engine, working_on
from equikern.core.errors import AccuracyWarning, InputError, warn
from equikern.core.residence import locate
from equikern.core.shards import Progress, check_progress, run_shards, shard_size
from equikern.workloads.binomial.arguments import Fault
from equikern.workloads.binomial.batch import NUMBERS, SCHEDULES, Batch, Extremes, check_batch
from equikern.workloads.binomial.coarseness import CoarseRows, might_be_coarse
from equikern.workloads.binomial.method import Method, check_method
from equikern.workloads.binomial.valuation import Valuation

_ARRAYS = ("price", "right", "exercise", *NUMBERS, *SCHEDULES)
_METHOD = ("steps", "tree", "refine", "dividend_model", "dtype")

_MAX_SHARD = 2**19
"""Rows in a shard. Their temporaries come to about 150 MB."""
_MAX_SHARD_EVENTS = 2**20
_BYTES_PER_ROW = 256
"""A row's share of the largest single array that a device makes for a shard."""
_UNKNOWN_NODES_PER_SECOND = 1e9
"""Sizes the shards of an implementation that gives no estimate."""


Trees: TypeAlias = tuple[Contracts, Extremes]


def _as_given(
    _device: Device, contracts: Contracts, extremes: Extremes, _: Sequence[Array]
) -> Trees:
    return contracts, extremes


@dataclass(frozen=True)
class Task:
    """What to work out for each option."""

    compute: Callable[..., Sequence[Array]]
    """Takes a shard's `Valuation`, and then its quotes if the call has any."""
    blanks: tuple[float, ...]
    """What a bad row gets in each result. An int makes that result uint8."""
    rollbacks: int = 1
    always_smooths: bool = False
    trees_used: Callable[[Device, Contracts, Extremes, Sequence[Array]], Trees] = _as_given
    """Given a shard's results too, the contracts whose trees must not be too coarse."""
    in_place: Callable[..., "Outcome | None"] | None = None
    """A quicker way, for some arguments that lie on a device."""


@dataclass(frozen=True)
class Outcome:
    """The results, with what the command line reports beside them."""

    results: tuple[Array, ...]
    device: Device
    faults: tuple[Fault, ...]
    coarse: CoarseRows

    def warn_if_coarse(self) -> None:
        if self.coarse.count:
            shape = self.results[0].shape
            indices = [tuple(map(int, np.unravel_index(row, shape))) for row in self.coarse.first]
            labels = [str(index if len(index) > 1 else index[0]) for index in indices if index]
            warn(AccuracyWarning(self.coarse.message(labels)))


def run_call(task: Task, keywords: Mapping[str, Any]) -> tuple[Array, ...]:
    """The results of a public function, given all of its `keywords`."""
    arguments = {name: keywords[name] for name in _ARRAYS if name in keywords}
    method = check_method(*(keywords[name] for name in _METHOD))
    settings = {name: keywords[name] for name in ("errors", "backend", "progress")}
    outcome = run_batch(task, arguments, method, **settings)
    outcome.warn_if_coarse()
    return outcome.results


def run_batch(
    task: Task,
    arguments: Mapping[str, object],
    method: Method,
    *,
    errors: str,
    backend: str | None,
    progress: Progress | None,
) -> Outcome:
    if not isinstance(errors, str) or errors not in ("raise", "nan"):
        raise InputError(f"errors is {errors!r}", 'Give "raise" or "nan".')
    check_progress(progress)
    setting = current_setting(backend)
    residence = locate({n: v for n, v in arguments.items() if v is not None}, setting.registry)
    in_place = task.in_place if residence.device and progress is None else None
    if in_place and (outcome := in_place(arguments, method, residence, setting)):
        return outcome
    batch = check_batch(arguments, residence, method, task.always_smooths or bool(method.refine))
    if batch.faults and errors == "raise":
        raise batch.faults[0].error(residence)
    job = method.job(batch.count, task.rollbacks, bool(batch.events_each))
    work = functools.partial(_run_on, job=job, task=task, batch=batch, method=method, tell=progress)
    return selection.dispatch(job, work, setting, residence.device)


def _run_on(
    engine: Engine, job: PricingJob, task: Task, batch: Batch, method: Method, tell: Progress | None
) -> Outcome:
    device, residence = engine.device, batch.residence
    kinds = [np.uint8 if isinstance(blank, int) else method.dtype for blank in task.blanks]
    size = rows_in_a_shard(engine, job, batch.events_each)
    results = [_allocate(batch, kind) for kind in kinds]
    coarse = CoarseRows(method.tree, method.steps)

    def run_shard(rows: slice) -> None:
        with working_on(device), np.errstate(all="ignore"):
            columns, invalid = batch.shard(rows, device, method.escrowed)
            quotes = [columns.pop("price")] if "price" in columns else []
            contracts = method.contracts(columns, rows.stop - rows.start, batch.european)
            valuation = Valuation(engine, contracts, method.refine == "richardson")
            parts = [device.xp.asarray(part) for part in task.compute(valuation, *quotes)]
            trees, extremes = task.trees_used(device, contracts, batch.extremes, parts)
            if batch.faults or might_be_coarse(extremes, method.tree, method.steps):
                coarse.add(trees, rows.start, device)
            for place, (part, blank) in enumerate(zip(parts, task.blanks, strict=True)):
                if invalid is not None:
                    part = device.xp.where(invalid, blank, part)
                part = residence.receive(part, device)
                with residence.active():
                    if part.size == batch.count:  # then the shard's own array can be the result
                        results[place] = part.astype(kinds[place], copy=False)
                    else:
                        results[place][rows] = part

    run_shards(batch.count, size, run_shard, tell)
    delivered = tuple(residence.deliver(result.reshape(batch.shape)) for result in results)
    return Outcome(delivered, device, batch.faults, coarse)


def _allocate(batch: Batch, dtype: DTypeLike) -> Array:
    with batch.residence.active():
        try:
            return batch.residence.xp.empty(batch.count, dtype=dtype)
        except MemoryError:
            raise InputError(
                f"there is no memory for {batch.count:,} prices", "Price them in parts."
            ) from None


def rows_in_a_shard(engine: Engine, job: PricingJob, events_each: int) -> int:
    """Sized for one rollback: smaller shards would waste a device on the solver's last few rows."""
    estimate = engine.assess(replace(job, rollbacks=1) if job.rollbacks > 1 else job)
    nodes = job.count * job.steps**2 / 2
    seconds = estimate.seconds if estimate else nodes / _UNKNOWN_NODES_PER_SECOND
    room = engine.capabilities.max_allocation // max(_BYTES_PER_ROW, 16 * events_each)
    most = min(_MAX_SHARD, _MAX_SHARD_EVENTS // max(events_each, 1), room)
    return shard_size(job.count, seconds, min(most, engine.options.chunk or most))
