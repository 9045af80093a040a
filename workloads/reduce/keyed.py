"""`ek.reduce_by_key`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from equikern.core import selection
from equikern.core.context import current_setting
from equikern.core.devices import Array, Device
from equikern.core.engines import Engine, working_on
from equikern.core.errors import InputError, suggest
from equikern.core.reduce import MAX_LENGTH, Block, Keyed, ReductionJob, Tally, result_dtypes
from equikern.core.shards import Progress
from equikern.workloads.reduce import tallies
from equikern.workloads.reduce.groups import tally_groups_portably
from equikern.workloads.reduce.keys import check_integers, number_strings
from equikern.workloads.reduce.pieces import most_values, open_sources
from equikern.workloads.reduce.running import check_flags, tally_of
from equikern.workloads.reduce.source import Source, check_dtype

STATISTICS = ("sum", "mean", "min", "max", "count")

_MOST_GROUPS = 2**17
"""In one pass over the values. Each may take 1 kB, if its values span every exponent."""
_MOST_CONSECUTIVE = 2**20
"""Keys within such a span are not sorted: each integer there gets a group."""
_MOST_SORTED = 2**23
_FEW_GROUPS = 1024


class Grouped(NamedTuple):
    keys: Array
    """The distinct keys, sorted."""
    values: Array
    """The statistic of each one's values."""


def reduce_by_key(
    values: ArrayLike,
    keys: ArrayLike,
    statistic: Literal["sum", "mean", "min", "max", "count"] = "sum",
    *,
    skipna: bool = False,
    backend: str | None = None,
    progress: Progress | None = None,
) -> Grouped:
    """A statistic of the values that share each key, with the bits that `ek.sum` and its like give.

    Args:
        values: One-dimensional, and otherwise as for `ek.sum`.
        keys: One for each value: integers, or strings on the host. None may be missing.
        statistic: "count" is of the values not left out, by a mask or by `skipna`.

    >>> import equikern as ek
    >>> ek.reduce_by_key([1e100, 2.5, 1.0, -1e100], ["b", "a", "b", "b"])
    Grouped(keys=array(['a', 'b'], dtype=object), values=array([2.5, 1. ]))
    """
    return run_keyed(values, keys, statistic, skipna, backend, progress)[0]


def run_keyed(
    values: object,
    keys: object,
    statistic: str,
    skipna: bool,
    backend: str | None,
    progress: Progress | None,
) -> tuple[Grouped, Device]:
    if not isinstance(statistic, str) or statistic not in STATISTICS:
        raise InputError(f"statistic is {statistic!r}", suggest(str(statistic), STATISTICS))
    check_flags(skipna=skipna)
    if isinstance(keys, list | tuple) and not keys:
        keys = np.empty(0, np.int64)
    names, keys = number_strings(keys) or (None, keys)
    setting = current_setting(backend)
    (given, by) = open_sources({"values": values, "keys": keys}, setting, progress)
    shapes = tuple(given.values.shape), tuple(by.values.shape)
    if len(shapes[0]) != 1 or shapes[0] != shapes[1]:
        raise InputError(
            f"values has the shape {shapes[0]}, and keys {shapes[1]}",
            "Give two flat arrays of one length.",
        )
    check_dtype("values", given.values.dtype)
    check_integers(by.values.dtype, by.mask)
    job = ReductionJob(
        count=shapes[0][0],
        dtype=given.dtype,
        statistics=(statistic,),
        keyed=True,
        resident=given.resident,
    )
    work = functools.partial(
        _run_on, call=_Call(given, by, names, statistic, bool(skipna), progress)
    )
    return selection.dispatch(job, work, setting, given.residence.device)


@dataclass(frozen=True)
class _Call:
    values: Source
    keys: Source
    names: np.ndarray | None
    """Of the keys 0, 1, 2 and so on, if they were strings."""
    statistic: str
    skipna: bool
    tell: Progress | None

    @property
    def count(self) -> int:
        return int(self.values.values.shape[0])


def _run_on(engine: Engine, call: _Call) -> tuple[Grouped, Device]:
    (dtype,) = result_dtypes((call.statistic,), call.values.dtype, None)
    candidates, first = _candidates(engine, call)
    passes = range(0, len(candidates), _MOST_GROUPS)
    found = [(candidates[:0], np.empty(0, dtype), np.empty(0, bool))]
    for done, start in enumerate(passes):
        some = candidates[start : start + _MOST_GROUPS]
        tally, present = None, np.zeros(len(some), bool)
        for rows in _pieces(engine, call, _MOST_SORTED if first is None else MAX_LENGTH):
            with working_on(engine.device), np.errstate(all="ignore"):
                piece, seen = _tally(
                    engine, call, rows, some, None if first is None else first + start
                )
                tally, present = tallies.merge(tally, piece, 0), present | seen
            if call.tell:
                call.tell((done * call.count + rows.stop) // len(passes), call.count)
        assert tally
        try:
            with np.errstate(all="ignore"):
                results = tallies.finish(tally, call.statistic, dtype, 0.0)
        except tallies.Unfit as unfit:
            key = some[unfit.output].item()
            raise InputError(
                f"the sum for the key {key if call.names is None else call.names[key]!r} does not "
                f"fit in {dtype}",
                "Give the values as floats, to have it rounded.",
            ) from None
        found.append((some[present], results[present], tally.count[present] == 0))
    keys, results, nothing = map(np.concatenate, zip(*found, strict=True))
    residence = call.values.residence

    def deliver(array: np.ndarray) -> Array:
        with residence.active():
            return residence.deliver(residence.device.asarray(array) if residence.device else array)

    masks = call.values.masked and call.statistic != "count"
    grouped = Grouped(
        deliver(keys) if call.names is None else call.names[keys],
        np.ma.array(results, mask=nothing) if masks else deliver(results),
    )
    return grouped, engine.device


def _pieces(engine: Engine, call: _Call, most: int = MAX_LENGTH) -> Iterator[slice]:
    plain = engine.capabilities.scatter and call.values.mask is None
    most = min(most, *(most_values(source, engine, plain) for source in (call.values, call.keys)))
    for start in range(0, call.count, most):
        yield slice(start, min(start + most, call.count))
        call.values.release()
        call.keys.release()


def _candidates(engine: Engine, call: _Call) -> tuple[np.ndarray, int | None]:
    """Sorted keys that include all of those given; and the first, if they are consecutive."""
    keys = call.keys
    if call.names is not None or not call.count:
        return np.arange(0 if call.names is None else len(call.names)).astype(keys.dtype), 0
    span = None
    for rows in _pieces(engine, call):
        with working_on(engine.device):
            piece = keys.send(
                keys.part(keys.values, rows).reshape((1, rows.stop - rows.start, 1)), engine
            )
            block = Block(values=piece, statistics=("min", "max"), dtypes=(keys.dtype,) * 2)
            span = tallies.merge(span, tally_of(engine, block), rows.start)
    least, most = (int(getattr(span, name)[0]) for name in ("min", "max"))
    if most - least < max(_FEW_GROUPS, min(2 * call.count, _MOST_CONSECUTIVE)):
        consecutive = np.arange(most - least + 1, dtype=np.uint64) + np.uint64(least % 2**64)
        return consecutive.astype(keys.dtype), least
    distinct = np.empty(0, keys.dtype)
    for rows in _pieces(engine, call, _MOST_SORTED):
        with keys.residence.active():
            xp, piece = _in_namespace(keys, rows)
            more = keys.residence.to_host(_distinct(xp, piece))
        distinct = _distinct(np, np.concatenate([distinct, more]))
    return distinct, None


def _distinct(xp: Array, keys: Array) -> Array:
    """Several times quicker than np.unique, which hashes."""
    ordered = xp.sort(keys)
    return xp.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def _in_namespace(source: Source, rows: slice) -> tuple[Array, Array]:
    xp = source.residence.xp if source.resident else np
    return xp, xp.asarray(source.part(source.values, rows), source.dtype)


def _tally(
    engine: Engine, call: _Call, rows: slice, candidates: np.ndarray, first: int | None
) -> tuple[Tally, np.ndarray]:
    """Some rows' tally for each candidate, and whether it is the key of any of them."""
    device, reducer, groups = engine.device, engine.implementation, len(candidates)
    values = call.values.send(call.values.part(call.values.values, rows), engine)

    def tally(keys: Array, first: int, statistic: str, skipna: bool) -> Tally:
        keyed = Keyed(
            values=values, keys=keys, first=first, groups=groups, statistic=statistic, skipna=skipna
        )
        found: Tally | None = (
            reducer.tally_by_key(keyed) if hasattr(reducer, "tally_by_key") else None
        )
        return found or tally_groups_portably(engine, keyed)

    if first is None:
        with call.keys.residence.active():
            xp, keys = _in_namespace(call.keys, rows)
            inside = (keys >= candidates[0]) & (keys <= candidates[-1])
            codes = xp.full(len(keys), groups, np.int32)
            codes[inside] = xp.searchsorted(xp.asarray(candidates), keys[inside])
        keys, first = codes, 0
    else:
        keys = call.keys.part(call.keys.values, rows)
    keys = call.keys.send(keys, engine)
    seen = None
    if call.skipna or call.values.mask is not None:
        seen = tally(keys, first, "count", False).count
    if call.values.mask is not None:
        codes = device.xp.asarray(keys).astype(np.uint64) - np.uint64(first % 2**64)
        keys, first = device.xp.where(device.asarray(call.values.mask[rows]), groups, codes), 0
    found = tally(keys, first, call.statistic, call.skipna)
    return found, (found.count if seen is None else seen) > 0
