"""`ek.price`: checks the call, has a device price it in shards, and gathers the result."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from equikern.core import selection
from equikern.core.binomial import MAX_STEPS, Contracts, PricingJob
from equikern.core.context import current_setting
from equikern.core.devices import Array, Device
from equikern.core.engines import Engine, working_on
from equikern.core.errors import AccuracyWarning, InputError, suggest, warn
from equikern.core.residence import locate
from equikern.core.shards import Progress, run_shards, shard_size
from equikern.workloads.binomial.arguments import Fault
from equikern.workloads.binomial.batch import Batch, check_batch
from equikern.workloads.binomial.coarseness import CoarseRows, might_be_coarse
from equikern.workloads.binomial.trees import TREES, build_lattices, scale_to_prices

DEFAULT_STEPS = 1000

_MAX_SHARD = 2**19
"""Rows in a shard. Their temporaries come to about 150 MB."""
_BYTES_PER_ROW = 64
"""A row's share of the largest single array that a device makes for a shard."""
_UNKNOWN_NODES_PER_SECOND = 1e9
"""Sizes the shards of an implementation that gives no estimate."""


def price(
    *,
    right: ArrayLike,
    spot: ArrayLike,
    strike: ArrayLike,
    expiry: ArrayLike,
    rate: ArrayLike,
    volatility: ArrayLike,
    dividend_yield: ArrayLike = 0.0,
    exercise: ArrayLike = "american",
    steps: int = DEFAULT_STEPS,
    tree: str = "crr",
    dtype: DTypeLike = "float64",
    errors: Literal["raise", "nan"] = "raise",
    backend: str | None = None,
    progress: Progress | None = None,
) -> Array:
    """Price calls and puts on a binomial tree.

    The first eight arguments broadcast together, to at most 2**31 - 1 options.

    Args:
        right: "call" or "put", or +1 or -1.
        spot: The price of the underlying; 0 or more.
        strike: 0 or more.
        expiry: Years; 0 or more.
        rate: Continuously compounded, a year, as a fraction: 0.05 is 5%. It may be negative.
            `rate * expiry` must be from -50 to 1000.
        volatility: A year, as a fraction; 0 or more.
        dividend_yield: Like `rate`.
        exercise: "american" or "european".
        steps: From 1 to 100,000.
        tree: "crr", for Cox-Ross-Rubinstein.
        dtype: "float64" or "float32": of the result, and the least precision of the work.
        errors: With "nan", an option with a bad value gets NaN and the others are priced.
        backend: A backend or device; see `ek.use`.
        progress: Called a few times a second with the number of options done, and their total.

    Returns:
        The prices, in the broadcast shape: a NumPy array (a NumPy scalar for scalars), or an
        array on the device if any input was one.

    Raises:
        InputError: for a bad argument, naming it and the index.
        BackendUnavailable, Unsupported, DeviceError: if the named backend cannot run the job.

    Warns:
        AccuracyWarning: once a call, if some trees miss the variance by over 1%.

    >>> import equikern as ek
    >>> ek.price(right="put", spot=100, strike=[90, 100], expiry=1, rate=0.05,
    ...          volatility=0.2).round(4)
    array([2.4731, 6.0896])
    """
    arguments = {
        "right": right,
        "exercise": exercise,
        "spot": spot,
        "strike": strike,
        "expiry": expiry,
        "rate": rate,
        "dividend_yield": dividend_yield,
        "volatility": volatility,
    }
    method = check_method(steps, tree, dtype)
    priced = price_batch(arguments, method, errors=errors, backend=backend, progress=progress)
    if priced.coarse.count:
        shape = priced.prices.shape
        indices = [tuple(map(int, np.unravel_index(row, shape))) for row in priced.coarse.first]
        labels = [str(index if len(index) > 1 else index[0]) for index in indices if index]
        warn(AccuracyWarning(priced.coarse.message(labels, method.steps)))
    return priced.prices


@dataclass(frozen=True)
class Method:
    """The settings that hold for a whole call."""

    steps: int
    tree: str
    dtype: np.dtype


@dataclass(frozen=True)
class Priced:
    """The prices, with what the command line reports beside them."""

    prices: Array
    device: Device
    faults: tuple[Fault, ...]
    coarse: CoarseRows


def check_method(steps: object, tree: object, dtype: DTypeLike) -> Method:
    if (
        isinstance(steps, bool)
        or not isinstance(steps, Integral)
        or not 0 < int(steps) <= MAX_STEPS
    ):
        raise InputError(f"steps is {steps!r}", f"Give a whole number from 1 to {MAX_STEPS:,}.")
    if not isinstance(tree, str) or tree not in TREES:
        raise InputError(f"unknown tree {tree!r}", suggest(str(tree), TREES))
    try:
        precision = np.dtype(dtype)
    except (TypeError, ValueError):
        precision = None
    if precision is None or precision not in (np.float64, np.float32):
        raise InputError(f"dtype is {dtype!r}", 'Give "float64" or "float32".')
    return Method(int(steps), tree, precision)


def price_batch(
    arguments: Mapping[str, object],
    method: Method,
    *,
    errors: str,
    backend: str | None,
    progress: Progress | None,
) -> Priced:
    if not isinstance(errors, str) or errors not in ("raise", "nan"):
        raise InputError(f"errors is {errors!r}", 'Give "raise" or "nan".')
    if progress is not None and not callable(progress):
        raise InputError(f"progress is {progress!r}", "Give a function of (done, total).")
    setting = current_setting(backend)
    residence = locate(arguments, setting.registry)
    batch = check_batch(arguments, residence, method.dtype)
    if batch.faults and errors == "raise":
        raise batch.faults[0].error(residence)
    job = PricingJob(count=batch.count, steps=method.steps, float64=method.dtype == np.float64)
    task = functools.partial(_price_on, job=job, batch=batch, method=method, progress=progress)
    return selection.dispatch(job, task, setting, residence.device)


def _price_on(
    engine: Engine, job: PricingJob, batch: Batch, method: Method, progress: Progress | None
) -> Priced:
    device, residence = engine.device, batch.residence
    prices = _allocate(batch, method.dtype)
    coarse = CoarseRows()
    suspect = bool(batch.faults) or might_be_coarse(batch.extremes, method.steps)

    def price_shard(rows: slice) -> None:
        with working_on(device), np.errstate(all="ignore"):
            columns, invalid = batch.shard(rows, device)
            contracts = Contracts(**columns, count=rows.stop - rows.start, **vars(method))
            if suspect:
                coarse.add(contracts, rows.start, device)
            part = _price_contracts(engine, contracts)
            if invalid is not None:
                part = device.xp.where(invalid, math.nan, part)
            part = residence.receive(part, device)
            with residence.active():
                prices[rows] = part

    run_shards(batch.count, _shard_size(engine, job), price_shard, progress)
    return Priced(residence.deliver(prices.reshape(batch.shape)), device, batch.faults, coarse)


def _price_contracts(engine: Engine, contracts: Contracts) -> Array:
    def checked(result: Array) -> Array:
        if getattr(result, "shape", None) != (contracts.count,):
            raise TypeError(f"its pricer did not return an array of {contracts.count} values")
        if engine.device.xp.isnan(result).any():
            raise ArithmeticError("its pricer returned NaN for a valid option")
        return result

    xp, pricer = engine.device.xp, engine.implementation
    prices = pricer.price_contracts(contracts) if hasattr(pricer, "price_contracts") else None
    if prices is not None:
        return checked(prices)
    values = checked(pricer.roll_back(build_lattices(xp, contracts)))
    return scale_to_prices(xp, contracts, values)


def _allocate(batch: Batch, dtype: np.dtype) -> Array:
    with batch.residence.active():
        try:
            return batch.residence.xp.empty(batch.count, dtype=dtype)
        except MemoryError:
            raise InputError(
                f"there is no memory for {batch.count:,} prices", "Price them in parts."
            ) from None


def _shard_size(engine: Engine, job: PricingJob) -> int:
    estimate = engine.assess(job)
    nodes = job.count * job.steps**2 / 2
    seconds = estimate.seconds if estimate else nodes / _UNKNOWN_NODES_PER_SECOND
    most = min(_MAX_SHARD, engine.capabilities.max_allocation // _BYTES_PER_ROW)
    return shard_size(job.count, seconds, min(most, engine.options.chunk or most))
