"""Checks the dividends and exercise times of a call, and merges them into `Events`."""

import math
from dataclasses import dataclass
from typing import Any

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
    numbers = as_numbers(given)
    xp, fault = residence.namespace(numbers), None
    if numbers.size and not (numbers.min() >= 0 and numbers.max() < math.inf):
        valid = (numbers >= 0) & (numbers < math.inf)
        fault = Fault(name, "a finite number, 0 or more", ~valid, given, axes)
        numbers = xp.where(valid, numbers, 0.0)
    table = xp.asarray(numbers, dtype=float).reshape(math.prod(shape), *entries)
    return Schedule(shape, table, fault)


def merge(xp: Any, dividends: Array, exercise_times: Array) -> tuple[Array, Array, Array]:
    """The times, dividends and exercise dates of `Events`, from rows of the two tables."""
    count, paying = max(len(dividends), len(exercise_times)), dividends.shape[1]
    times, amounts = dividends[..., 0], dividends[..., 1]
    dates = xp.zeros((count, paying + exercise_times.shape[1]), bool)
    if exercise_times.shape[1]:
        times, amounts = xp.empty(dates.shape), xp.zeros(dates.shape)
        times[:, :paying], amounts[:, :paying] = dividends[..., 0], dividends[..., 1]
        times[:, paying:], dates[:, paying:] = exercise_times, True
    if not (times[:, 1:] < times[:, :-1]).any():
        return times, amounts, dates
    order = xp.argsort(times, axis=1, kind="stable")
    times, amounts, dates = (xp.take_along_axis(a, order, 1) for a in (times, amounts, dates))
    return times, amounts, dates
