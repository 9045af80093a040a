"""Runs the built-in statistics: by a device's own method where it has one, and else by tallies."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from equikern.core import selection
from equikern.core.context import current_setting
from equikern.core.devices import Array, Device
from equikern.core.engines import Engine, working_on
from equikern.core.errors import BackendUnavailable, DeviceError, InputError
from equikern.core.reduce import Block, ReductionJob, Tally, result_dtypes
from equikern.core.shards import Progress
from equikern.workloads.reduce import repeats, tallies
from equikern.workloads.reduce.layout import Layout, boxes, check_axes, lay_out
from equikern.workloads.reduce.pieces import (
    MOST_TALLIED,
    Results,
    Walk,
    checked,
    open_sources,
    place_of,
)
from equikern.workloads.reduce.portable import tally_portably
from equikern.workloads.reduce.source import Source, check_dtype

_INDICES = ("argmin", "argmax")
_EXTREMES = ("min", "max", *_INDICES)
_COUNTS = ("count", "count_nonzero")


class Outcome(NamedTuple):
    """The results, with what the command line reports beside them."""

    results: Sequence[Array]
    device: Device
    repeat: repeats.Repeat | None = None


def run_statistics(
    x: object,
    statistics: tuple[str, ...],
    axis: Any = None,
    keepdims: bool = False,
    skipna: bool = False,
    backend: str | None = None,
    progress: Progress | None = None,
    dtype: DTypeLike | None = None,
    correction: float = 0.0,
) -> Outcome:
    setting = current_setting(backend)
    axes = axis if isinstance(axis, tuple) else ()  # so that their types count: (0.0,) == (0,)
    options = (
        statistics,
        axis,
        *axes,
        keepdims,
        skipna,
        dtype,
        correction,
        progress is None,
        setting,
    )
    if repeat := repeats.recall(x, options):
        # If the device has failed since, the full call says so or finds another.
        with suppress(BackendUnavailable, DeviceError), working_on(repeat.device):
            if (repeated := repeat.run(x)) is not None:
                return Outcome(repeated, repeat.device)
    check_flags(keepdims=keepdims, skipna=skipna)
    if type(correction) is not float or not 0 <= correction < math.inf:
        correction = _check_correction(correction)
    (source,) = open_sources({"x": x}, setting, progress)
    check_dtype("x", source.values.dtype)
    ordered = statistics[-1] in _INDICES
    layout = layout_of(source, axis, keepdims, ordered, statistics[0] not in _INDICES)
    if not layout.length and statistics[-1] in _EXTREMES:
        raise InputError(
            f"{statistics[-1] if len(statistics) == 1 else 'describe'} needs a value, and x has "
            f"the shape {source.values.shape}",
            "Reduce along axes that are not empty.",
        )
    asked = statistics + ("count",) * (source.masked and "count" not in statistics)
    dtypes = result_dtypes(
        asked, source.dtype, None if dtype is None else chosen_dtype(dtype, source)
    )
    request = Block(
        values=None, skipna=bool(skipna), statistics=asked, dtypes=dtypes, correction=correction
    )
    job = ReductionJob(
        count=layout.outputs * layout.length,
        dtype=source.dtype,
        statistics=asked,
        resident=source.resident,
    )
    work = functools.partial(_run_on, source=source, layout=layout, request=request, tell=progress)
    outcome = selection.dispatch(job, work, setting, source.residence.device)
    if outcome.repeat and progress is None and (source.resident or type(x) is np.ndarray):
        repeats.remember(x, options, outcome.repeat)
    if not source.masked:
        return outcome
    nothing = outcome.results[asked.index("count")] == 0
    results = [
        result if name in _COUNTS else np.ma.array(result, mask=nothing)[()]
        for name, result in zip(statistics, outcome.results, strict=False)
    ]
    return Outcome(results, outcome.device)


def layout_of(source: Source, axis: Any, keepdims: bool, ordered: bool, several: bool) -> Layout:
    shape = tuple(source.values.shape)
    strides = [tuple(source.values.strides)]
    strides += [] if source.mask is None else [source.mask.strides]
    axes = check_axes(axis, len(shape), several)
    return lay_out(shape, tuple(strides), axes, bool(keepdims), ordered)


def check_flags(**flags: object) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"{name} is {flag!r}", "Give True or False.")


def _run_on(
    engine: Engine, source: Source, layout: Layout, request: Block, tell: Progress | None
) -> Outcome:
    results = Results(source, layout, request.dtypes)

    def finish(start: int, tally: Tally) -> list[np.ndarray]:
        pairs = zip(request.statistics, request.dtypes, strict=True)
        if request.statistics[0] in _INDICES and not source.masked and not tally.count.all():
            raise InputError(
                f"{request.statistics[0]} has only NaN to choose from"
                + place_of(start + int(tally.count.argmin()), layout),
                "Leave skipna off, or use ek.describe, which gives -1 there.",
            )
        try:
            with np.errstate(all="ignore"):
                return [tallies.finish(tally, *pair, request.correction) for pair in pairs]
        except tallies.Unfit as unfit:
            raise InputError(
                f"the {unfit.statistic}{place_of(start + unfit.output, layout)} does not fit in "
                f"{request.dtypes[request.statistics.index(unfit.statistic)]}",
                'Pass dtype="float64" to ek.sum or ek.prod, to have it rounded.',
            ) from None

    if not (layout.outputs and layout.length):
        for start in range(0, layout.outputs or 1, MOST_TALLIED):
            nothing = tallies.tally_of_nothing(
                min(MOST_TALLIED, layout.outputs - start), source.dtype
            )
            results.store(start, finish(start, nothing), None)
        return Outcome(results.deliver(), engine.device)

    walk = Walk(engine, source, layout, tell)
    summarise = getattr(engine.implementation, "summarise", None)
    repeat = None
    for strip in walk.strips():
        tally = None
        for stretch in walk.stretches():
            with walk.piece(strip, stretch) as (values, mask):
                block = replace(request, values=values, mask=mask)
                if not walk.whole:
                    tally = tallies.merge(tally, tally_of(engine, block), stretch.start)
                elif summarise and (parts := summarise(block)) is not None:
                    results.store(strip.start, checked(parts, values, block.dtypes), engine)
                    repeat = _prepare(engine, source, layout, block)
                else:
                    for start, part in _by_outputs(block, strip.start):
                        results.store(start, finish(start, tally_of(engine, part)), None)
        if tally:
            results.store(strip.start, finish(strip.start, tally), None)
    return Outcome(results.deliver(), engine.device, repeat)


def _prepare(engine: Engine, source: Source, layout: Layout, block: Block) -> repeats.Repeat | None:
    reducer, whole = engine.implementation, layout.outputs * layout.length
    in_place = layout.direct and source.usable_by(engine) and not (source.masked or source.streams)
    if not (in_place and hasattr(reducer, "prepare") and math.prod(block.values.shape) == whole):
        return None
    run = reducer.prepare(block, layout.result_shape)
    return repeats.Repeat(engine.device, run) if run else None


def _by_outputs(block: Block, start: int) -> Iterator[tuple[int, Block]]:
    outer, _, inner = block.values.shape
    for box in boxes((outer, inner), MOST_TALLIED):
        index = (box.slices[0], slice(None), box.slices[1])
        mask = None if block.mask is None else block.mask[index]
        yield start + box.start, replace(block, values=block.values[index], mask=mask)


def tally_of(engine: Engine, block: Block) -> Tally:
    reducer = engine.implementation
    tally: Tally | None = reducer.tally(block) if hasattr(reducer, "tally") else None
    if tally is None:
        return tally_portably(engine, replace(block, values=engine.device.xp.asarray(block.values)))
    return tally


def _check_correction(correction: Any) -> float:
    number: Any = correction if isinstance(correction, Real) else math.nan
    if isinstance(correction, bool) or not 0 <= number < 2**64:
        raise InputError(f"correction is {correction!r}", "Give a finite number, 0 or more.")
    return float(correction)


def chosen_dtype(given: DTypeLike, source: Source) -> np.dtype:
    try:
        dtype = np.dtype(given).newbyteorder("=")
    except (TypeError, ValueError):
        raise InputError(f"dtype is {given!r}", 'Give a NumPy dtype, such as "float64".') from None
    kinds = "f" if source.dtype.kind == "f" else "iuf"
    if dtype.kind not in kinds or dtype.itemsize > 8:
        raise InputError(
            f"dtype is {dtype}, and x has the dtype {source.dtype}",
            f"Give {'a float' if kinds == 'f' else 'an integer or a float'} of up to 64 bits.",
        )
    return dtype
