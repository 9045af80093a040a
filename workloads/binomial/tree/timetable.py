"""Places each option's dividends and exercise dates on the steps of its tree.

This is the host version of backends/kernels/binomial/contracts.h. Change the two together.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from equikern.core.binomial import Contracts, Events
from equikern.core.devices import Array
from equikern.workloads.binomial.inputs.schedules import SAME_TIME
from equikern.workloads.binomial.payoffs import present_values
from equikern.workloads.binomial.valuation import Dividends

_SAME_STEP = 1e-9


class Timetable(NamedTuple):
    """Where each event falls on its option's tree. Every array has the shape (options, events)."""

    present_value: Array
    """The dividend's present value, or 0 if none is paid by expiry."""
    live: Array
    """Whether the rollback must stop here."""
    step: Array
    exercisable: Array
    """Whether the holder may exercise here, before any dividend."""


def dividends_due(xp: Any, contracts: Contracts) -> Array:
    """Return the total present value of each option's dividends."""
    if not contracts.events:
        return 0.0
    return xp.cumsum(present_values(xp, contracts.events, contracts), axis=1)[:, -1]


def summarise_dividends(xp: Any, contracts: Contracts) -> Dividends:
    assert contracts.events
    times, worth = contracts.events.times, present_values(xp, contracts.events, contracts)
    columns = (contracts.spot, contracts.strike, contracts.rate, contracts.dividend_yield)
    spot, strike, rate, dividend_yield = (xp.asarray(column)[:, None] for column in columns)
    income = spot * xp.expm1(-dividend_yield * times) - strike * xp.expm1(-rate * times)
    cover = xp.minimum(xp.cumsum(worth, axis=1), spot) / xp.maximum(income, 1e-300)
    paid = worth > 0
    return Dividends(
        xp.where(paid, cover, 0.0).max(axis=1), xp.where(paid, times, math.inf).min(axis=1)
    )


def risky_spot(xp: Any, contracts: Contracts) -> Array:
    """Return the part of the spot that moves on the tree: all but the escrowed dividends."""
    if not (contracts.events and contracts.events.escrowed):
        return contracts.spot
    return xp.maximum(contracts.spot - dividends_due(xp, contracts), 0.0)


def timetable_of(xp: Any, contracts: Contracts) -> Timetable:
    events, shape = contracts.events, (contracts.count, 0)
    if not events:
        return Timetable(*(xp.zeros(shape, kind) for kind in (float, bool, float, bool)))
    expiry, american = contracts.expiry[:, None], contracts.american[:, None]
    bermudan, dividends = events.bermudan[:, None], present_values(xp, events, contracts)
    paid = dividends > 0
    dated = events.exercise_dates & bermudan & (events.times < expiry * (1 - SAME_TIME))
    position = events.times / expiry * contracts.steps
    step = xp.floor(position + (0.5 + _SAME_STEP))
    last = contracts.steps - contracts.smooth
    if events.escrowed:  # all that matters is whether exercise comes before or after the dividend
        step = xp.minimum(xp.where(american, xp.ceil(position - _SAME_STEP), step), last)
        live, in_time = paid & (american | bermudan), step <= position + _SAME_STEP
    else:
        step, live, in_time = xp.minimum(step, last), paid, paid
    parts = (dividends, live | dated, step, dated | (american & paid & in_time))
    shape = (contracts.count, events.times.shape[1])
    return Timetable(*(xp.broadcast_to(part, shape) for part in parts))


def ex_dates_on_steps(xp: Any, contracts: Contracts, steps: int) -> Events:
    """Return the events, with the ex-dates of each American call moved to the nearest step.

    An escrowed dividend between two steps is exercised for on the earlier one, in the course of a
    sweep, where the choice is not smoothed.
    """
    assert contracts.events
    events, expiry = contracts.events, xp.asarray(contracts.expiry)[:, None]
    step = xp.minimum(xp.floor(events.times / expiry * steps + 0.5), steps)
    moves = (contracts.call & contracts.american)[:, None] & (events.times < expiry)
    times = xp.where(moves, step * (expiry / steps), events.times)
    table = xp.stack(xp.broadcast_arrays(times, events.dividends), axis=2)
    dates = xp.broadcast_to(events.exercise_dates, times.shape)
    return replace(events, table=table, exercise_dates=dates)
