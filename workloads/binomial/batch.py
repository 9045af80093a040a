"""The door: checks a call's contracts once, and then deals them out in shards."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from equikern.core.devices import Array, Device
from equikern.core.errors import InputError
from equikern.core.residence import Residence
from equikern.workloads.binomial.arguments import Fault, as_array, as_flags, as_numbers

MAX_OPTIONS = 2**31 - 1
MAX_DIMENSIONS = 32
"""The most that NumPy broadcasts."""

MIN_GROWTH, MAX_GROWTH = -50.0, 1000.0
"""Limits of rate * expiry and of dividend_yield * expiry. At the lower, discounting multiplies a
value by 5e21, which float32 still holds; at the upper, it leaves nothing even in float64."""

NUMBERS = ("spot", "strike", "expiry", "rate", "dividend_yield", "volatility")
_RATES = ("rate", "dividend_yield")

_CHOICES: dict[str, tuple[str, dict[str | int, bool], str]] = {
    "right": ("call", {"call": True, "put": False, 1: True, -1: False}, "'call', 'put', +1 or -1"),
    "exercise": ("american", {"american": True, "european": False}, "'american' or 'european'"),
}


@dataclass(frozen=True)
class Batch:
    """The contracts of one call, not yet broadcast."""

    shape: tuple[int, ...]
    columns: Mapping[str, Array]
    """By their names in `Contracts`. Each is NumPy's or at home."""
    extremes: Mapping[str, tuple[float, float]]
    """The least and greatest of each column of numbers; NaN if it holds one."""
    faults: tuple[Fault, ...]
    residence: Residence

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def shard(self, rows: slice, device: Device) -> tuple[dict[str, Array], Array | None]:
        """The columns of some `rows` on `device`, and a mask of the rows that are not valid.

        Those rows are replaced by expired contracts, so that no device sees bad input.
        """
        xp = device.xp
        columns = {name: self._take(column, rows, device) for name, column in self.columns.items()}
        for name in NUMBERS:
            columns[name] = xp.asarray(columns[name], dtype=np.float64)
        if not self.faults:
            return columns, None
        invalid = xp.zeros(rows.stop - rows.start, dtype=bool)
        for fault in self.faults:
            invalid = invalid | self._take(fault.mask, rows, device)
        return columns | {name: xp.where(invalid, 0.0, columns[name]) for name in NUMBERS}, invalid

    def _take(self, column: Array, rows: slice, device: Device) -> Array:
        """Some rows of a column as broadcast, without ever building the whole of that."""
        if column.size == 1:
            part = column.reshape(1)
        elif column.size == self.count and (column.ndim == 1 or column.flags.c_contiguous):
            part = column.reshape(-1)[rows]
        else:
            with self.residence.active():
                part = self.residence.namespace(column).broadcast_to(column, self.shape).flat[rows]
        return self.residence.send(part, device)


def check_batch(arguments: Mapping[str, object], residence: Residence, dtype: np.dtype) -> Batch:
    """Check the contracts' arguments. Bad entries become `faults`; anything worse raises."""
    with residence.active(), np.errstate(all="ignore"):
        given = {name: as_array(name, value, residence) for name, value in arguments.items()}
        shape = _common_shape(given)
        columns = {name: as_numbers(given[name]) for name in NUMBERS}
        extremes = _extremes(columns, residence)
        suspects = []
        for name, (field, meanings, requirement) in _CHOICES.items():
            columns[field], unknown = as_flags(given[name], meanings)
            suspects.append(Fault(name, requirement, unknown, given[name]))
        for name in NUMBERS:
            least, most, requirement = _limits(name, dtype)
            if not all(least <= bound <= most for bound in extremes[name]):
                valid = (columns[name] >= np.float64(least)) & (columns[name] <= np.float64(most))
                suspects.append(Fault(name, requirement, ~valid, given[name]))
        for name in _RATES:
            suspects += _excessive_growth(name, columns, extremes, residence)
        faults = tuple(fault for fault in suspects if fault.mask.any())
    return Batch(shape, columns, extremes, faults, residence)


def _common_shape(given: Mapping[str, Array]) -> tuple[int, ...]:
    shapes = {name: array.shape for name, array in given.items() if array.ndim}
    if max(map(len, shapes.values()), default=0) > MAX_DIMENSIONS:
        raise InputError(f"an argument has over {MAX_DIMENSIONS} dimensions", "Reshape it.")
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(
            f"the shapes do not broadcast together: {listing}",
            "Give each argument one value, or one for every option.",
        ) from None
    if math.prod(shape) > MAX_OPTIONS:
        raise InputError(
            f"the arguments broadcast to shape {shape}, which is {math.prod(shape):,} options",
            f"One call takes at most {MAX_OPTIONS:,}.",
        )
    return shape


def _extremes(columns: Mapping[str, Array], residence: Residence) -> dict[str, tuple[float, float]]:
    """Two passes a column clear a sound batch, with one wait for the device in all."""
    extremes, pending = {}, {}
    for name, column in columns.items():
        if column.size == 0:
            extremes[name] = (0.0, 0.0)
        elif residence.namespace(column) is np:
            extremes[name] = (float(column.min()), float(column.max()))
        else:
            pending[name] = (column.min(), column.max())
    if pending:
        stacked = residence.xp.stack([bound for pair in pending.values() for bound in pair])
        for name, (least, most) in zip(
            pending, residence.to_host(stacked).reshape(-1, 2), strict=True
        ):
            extremes[name] = (float(least), float(most))
    return extremes


def _limits(name: str, dtype: np.dtype) -> tuple[float, float, str]:
    """The least and greatest valid values, and the same in words."""
    most = sys.float_info.max
    if name in _RATES:
        return -most, most, "a finite number"
    if name in ("spot", "strike") and dtype == np.float32:  # the price must fit too
        return 0, float(np.finfo(dtype).max), "a number from 0 to 3.4e38, for float32"
    return 0, most, "a finite number, 0 or more"


def _excessive_growth(
    name: str,
    columns: Mapping[str, Array],
    extremes: Mapping[str, tuple[float, float]],
    residence: Residence,
) -> list[Fault]:
    longest = extremes["expiry"][1]
    if all(MIN_GROWTH <= bound * longest <= MAX_GROWTH for bound in extremes[name]):
        return []
    xp: Any = residence.xp
    growth = xp.asarray(columns[name], dtype=np.float64) * xp.asarray(columns["expiry"])
    mask = (growth < MIN_GROWTH) | (growth > MAX_GROWTH)
    return [Fault(f"({name} * expiry)", f"from {MIN_GROWTH:g} to {MAX_GROWTH:g}", mask, growth)]
