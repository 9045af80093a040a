"""Shares the rows of a reduction by key among devices or workers, and merges their groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from equikern.core.context import Setting
from equikern.core.engines import Engine
from equikern.core.reduce import ReductionJob
from equikern.core.sharing.dealer import share_out
from equikern.workloads.reduce import tallies
from equikern.workloads.reduce.keyed_passes import Groups, KeyedCall, tally_by_key
from equikern.workloads.reduce.parcels import Packer, Parcel
from equikern.workloads.reduce.pieces import within_memory


def share_by_key(
    call: KeyedCall, job: ReductionJob, setting: Setting
) -> tuple[Groups, dict[str, str]]:
    """With the devices used. There must be some rows."""
    rows = _Rows(call, job, setting)
    devices = share_out(rows, [range(call.count)], setting)
    while len(rows.found) > 1:
        rows.merge_last()
    return rows.found[0], devices


@dataclass(frozen=True)
class KeyedShard:
    values: Parcel
    keys: Parcel
    statistic: str
    skipna: bool
    stop: int

    def steps(self, engine: Engine) -> Iterator[tuple[int, list[Groups]]]:
        values, keys = self.values.open(), self.keys.open()
        call = KeyedCall(values, keys, None, self.statistic, self.skipna, None)
        yield self.stop, within_memory(lambda e: list(tally_by_key(e, call)), engine, values)


class _Rows:
    def __init__(self, call: KeyedCall, job: ReductionJob, setting: Setting) -> None:
        self._call, self.job, self._done = call, replace(job, resident=False), 0
        travels = setting.executor is not None
        self._packers = [(Packer(each, travels), each) for each in (call.values, call.keys)]
        self.most = min(packer.most_values for packer, _ in self._packers)
        self.found: list[Groups] = []
        """Each under half as large as the one before, so that no group is merged very often."""

    def shard(self, items: range) -> KeyedShard:
        rows = (slice(items.start, items.stop),)
        values, keys = (packer.pack(each.values, each.mask, rows) for packer, each in self._packers)
        return KeyedShard(values, keys, self._call.statistic, self._call.skipna, items.stop)

    def accept(self, items: range, result: list[Groups]) -> None:
        found = self.found
        for groups in result:
            found.append(groups)
            while len(found) > 1 and len(found[-2].keys) <= 2 * len(found[-1].keys):
                self.merge_last()
        self._done += len(items)
        if self._call.tell:
            self._call.tell(self._done, self._call.count)

    def merge_last(self) -> None:
        both = self.found.pop(), self.found.pop()
        keys = np.union1d(*(each.keys for each in both))
        first, second = (
            tallies.widen(each.tally, np.searchsorted(keys, each.keys), len(keys)) for each in both
        )
        with np.errstate(all="ignore"):
            self.found.append(Groups(keys, tallies.merge(first, second, 0)))
