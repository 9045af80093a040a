"""Checks arrays that a device holds but has no namespace for, such as pyopencl's, with no copy."""

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from equikern.core.binomial import Borrowed
from equikern.core.devices import Device
from equikern.core.placement import Placement
from equikern.workloads.binomial.inputs.batch import Batch, check_batch, escrow_fits
from equikern.workloads.binomial.inputs.schedules import MAX_EVENTS, check_schedule
from equikern.workloads.binomial.inputs.terms import NUMBERS, SCHEDULES
from equikern.workloads.binomial.request import Request

_BORROWABLE = {*NUMBERS, "price", "dividends"}


@dataclass(frozen=True)
class Borrowable:
    """A call whose arrays on the device have one shape, and whose other terms serve every row."""

    request: Request
    arrays: Mapping[str, Any]
    shape: tuple[int, ...]
    events_each: int

    def check(self, borrowed: Borrowed) -> Batch | None:
        """Return the batch, with placeholders for the arrays, or None if any row may be invalid.

        If every combination of the arrays' extremes is valid, so is all that lies between them.
        """
        request = self.request
        extremes = dict(zip(borrowed.columns, borrowed.extremes, strict=True))
        numbers = {name: extremes[name] for name in NUMBERS if name in extremes}
        corners: dict[str, Any] = dict(zip(numbers, np.ix_(*numbers.values()), strict=True))
        if "price" in extremes:  # a bad quote gets a status, so it needs no check
            corners["price"] = 0.0
        if "dividends" in extremes:
            corners["dividends"] = [(0.0, float(extremes["dividends"][1]))]
        terms = {**request.terms, **corners}
        batch = check_batch(terms, Placement(), request.settings, request.smooths)
        if batch.invalid:
            return None
        if request.settings.escrowed and "dividends" in extremes:
            most_paid = self.events_each * extremes["dividends"][1]
            if not escrow_fits(batch.extremes, most_paid):
                return None
        placeholders = dict.fromkeys(numbers, np.zeros(()))
        return replace(batch, shape=self.shape, columns={**batch.columns, **placeholders})

    def columns(
        self, batch: Batch, borrowed: Borrowed, rows: slice, device: Device
    ) -> dict[str, Any]:
        """Return the columns of some rows, with the borrowed arrays in place of placeholders."""
        columns = batch.on_device(rows, device)[0] | dict(borrowed.columns)
        if (table := columns.pop("dividends", None)) is not None:
            dates = np.broadcast_to(False, table.shape[:2])
            columns["events"] = replace(columns["events"], table=table, exercise_dates=dates)
        return columns


def find_borrowable(request: Request, placement: Placement) -> Borrowable | None:
    """Return the call as a `Borrowable`, or None if its arrays are to be read in the usual way."""
    if not placement.device or placement.xp is not np or request.progress is not None:
        return None
    arrays = {name: each for name, each in request.terms.items() if name in placement.resident}
    others = {n: each for n, each in request.terms.items() if n not in arrays and each is not None}
    if placement.device.failure or (shape := _shape_of(arrays)) is None or not math.prod(shape):
        return None
    if not all(name in SCHEDULES or isinstance(others[name], int | float | str) for name in others):
        return None
    if not all(isinstance(others[name], Sized) for name in SCHEDULES if name in others):
        return None  # a stream can be read only once
    schedules = [check_schedule(n, others[n], Placement()) for n in SCHEDULES if n in others]
    if any(schedule.shape or "dividends" in arrays for schedule in schedules):
        return None
    events_each = sum(schedule.table.shape[1] for schedule in schedules)
    events_each += arrays["dividends"].shape[-2] if "dividends" in arrays else 0
    return Borrowable(request, arrays, shape, events_each)


def _shape_of(arrays: Mapping[str, Any]) -> tuple[int, ...] | None:
    """Return the options' shape, if each array has a number or some dividends for every option."""
    shapes = {name: getattr(array, "shape", None) for name, array in arrays.items()}
    if "dividends" in shapes:
        table: tuple[int, ...] = shapes["dividends"] or ()
        fits = len(table) > 1 and table[-1] == 2 and 0 < table[-2] <= MAX_EVENTS
        shapes["dividends"] = table[:-2] if fits else None
    alike = shapes.keys() <= _BORROWABLE and len(set(shapes.values())) == 1
    return shapes.popitem()[1] if alike else None
