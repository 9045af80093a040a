"""Tallies values by their keys on one device, in passes over a bounded number of groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equikern.core.devices import Array
from equikern.core.engines import Engine, working_on
from equikern.core.reduce import MAX_LENGTH, Block, Keyed, Tally, result_dtypes
from equikern.core.shards import Progress
from equikern.workloads.reduce import tallies
from equikern.workloads.reduce.groups import tally_groups_portably
from equikern.workloads.reduce.pieces import most_values
from equikern.workloads.reduce.source import Source
from equikern.workloads.reduce.summaries import tally_of

_MOST_GROUPS = 2**17
"""In one pass over the values. Each may take 1 kB, if its values span every exponent."""
_MOST_CONSECUTIVE = 2**20
"""Keys within such a span are not sorted: each integer there gets a group."""
_MOST_SORTED = 2**23
_FEW_GROUPS = 1024


class Groups(NamedTuple):
    keys: np.ndarray
    """Sorted; each is the key of some value."""
    tally: Tally


@dataclass(frozen=True)
class KeyedCall:
    values: Source
    keys: Source
    names: np.ndarray | None
    """Of the keys 0, 1, 2 and so on, if they were strings."""
    statistic: str
    skipna: bool
    tell: Progress | None

    @property
    def result_dtype(self) -> np.dtype:
        return result_dtypes((self.statistic,), self.values.dtype, None)[0]

    @property
    def count(self) -> int:
        return int(self.values.values.shape[0])


def tally_by_key(engine: Engine, call: KeyedCall) -> Iterator[Groups]:
    """In order of key."""
    candidates, first = _candidates(engine, call)
    passes = range(0, len(candidates), _MOST_GROUPS)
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
        if present.any():
            yield Groups(some[present], tallies.select(tally, present))


def _pieces(engine: Engine, call: KeyedCall, most: int = MAX_LENGTH) -> Iterator[slice]:
    plain = engine.capabilities.scatter and call.values.mask is None
    most = min(most, *(most_values(source, engine, plain) for source in (call.values, call.keys)))
    for start in range(0, call.count, most):
        yield slice(start, min(start + most, call.count))
        call.values.release()
        call.keys.release()


def _candidates(engine: Engine, call: KeyedCall) -> tuple[np.ndarray, int | None]:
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
    engine: Engine, call: KeyedCall, rows: slice, candidates: np.ndarray, first: int | None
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
