"""Checks the dividends and exercise times of a call, and merges them into `Events`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from equikern.core.devices import Array
from equikern.core.errors import InputError
from equikern.core.residence import Residence
from equikern.workloads.binomial.arguments import Fault, as_array, as_numbers

MAX_EVENTS = 1000
"""In each of an option's two schedules."""

_FORMS = {
    "dividends": (2, "[(time, amount), ...]", "(..., k, 2), padded with (0, 0)"),
    "exercise_times": (1, "[time, ...]", "(..., k), padded with times after expiry"),
}


@dataclass(frozen=True)
class Schedule:
    """One schedule for all options, or an array of them."""

    shape: tuple[int, ...]
    """Broadcasts with the other arguments."""
    table: Array
    """A row for each schedule, of float64, with 0 for any bad entry."""
    fault: Fault | None
    """Its mask may turn out to be empty."""


def check_schedule(name: str, value: Any, residence: Residence) -> Schedule:
    axes, one, many = _FORMS[name]
    remedy = f"Give {one}, or for each option its own, in an array of shape {many}."
    if {str(label).lower() for label in getattr(value, "columns", ())} == {"amount", "time"}:
        value = value[sorted(value.columns, key=lambda label: label.lower() != "time")]
    try:
        given = as_array(name, value, residence)
    except InputError as error:
        raise InputError(error.reason, remedy) from None
    if given.shape == (0,):
        given = given.reshape((0, 2)[:axes])
    if given.ndim < axes or (axes == 2 and given.shape[-1] != 2):
        raise InputError(f"{name} has the shape {given.shape}", remedy)
    shape, entries = given.shape[:-axes], given.shape[-axes:]
    if entries[0] > MAX_EVENTS:
        raise InputError(
            f"{name} has {entries[0]:,} entries for an option", f"The limit is {MAX_EVENTS:,}."
        )
    xp, fault = residence.namespace(given), None
    numbers = xp.asarray(as_numbers(given), dtype=float)
    if numbers.size and not _plainly_valid(numbers, residence):
        valid = (numbers >= 0) & (numbers < math.inf)
        fault = Fault(name, "a finite number, 0 or more", ~valid, given, axes)
        numbers = xp.where(valid, numbers, 0.0)
    return Schedule(shape, numbers.reshape(math.prod(shape), *entries), fault)


def _plainly_valid(numbers: Array, residence: Residence) -> bool:
    """True only if all are finite and 0 or more, by the quickest test."""
    if residence.device and residence.namespace(numbers) is not np:
        ((least, most),) = residence.device.extremes([numbers])
        return bool(least >= 0 and most < math.inf)
    # As integers, the bits of a NaN or of anything with a minus sign lie above those of infinity.
    return bool(numbers.view(np.uint64).max() < np.float64(math.inf).view(np.uint64))


def merge(xp: Any, dividends: Array, exercise_times: Array) -> tuple[Array, Array]:
    """The table of `Events` and its exercise dates, from rows of the two schedules' tables.

    The dates have just one row unless the events had to be sorted.
    """
    table, paying = dividends, dividends.shape[1]
    dates = xp.zeros((1, paying + exercise_times.shape[1]), bool)
    if exercise_times.shape[1]:
        table = xp.zeros((max(len(dividends), len(exercise_times)), dates.shape[1], 2))
        table[:, :paying], table[:, paying:, 0], dates[:, paying:] = dividends, exercise_times, True
    if _in_order(table):
        return table, dates
    order = xp.argsort(table[..., 0], axis=1, kind="stable")
    return xp.take_along_axis(table, order[..., None], 1), order >= paying


def _in_order(table: Array) -> bool:
    """NumPy is several times quicker along one long row than along many short ones."""
    times, each = table.reshape(-1)[::2], table.shape[1]
    falls = times[1:] < times[:-1]
    falls[each - 1 :: each] = False
    return not falls.any()
