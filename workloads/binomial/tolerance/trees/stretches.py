"""Cuts each option's life into stretches of equal steps, so that every date ends a stretch.

The steps are those of level 0. Each level doubles the steps of every stretch and changes nothing
else, which is what lets the levels be extrapolated. Steps are short in two places:

- Near the root, where the spot has had little time to spread, and so a small error in a few nodes
  counts in full. So a stretch starts at about a quarter of the time at which it ends.
- Just before a date that another follows closely, because the later date's kink is still sharp,
  and just before one at which an exercise boundary starts.

This is the host version of backends/kernels/binomial/trinomial/stretches.h. Change both together.
"""

import math
from typing import Any, NamedTuple

from equikern.core.binomial import Events
from equikern.core.devices import Array
from equikern.workloads.binomial.inputs.schedules import SAME_TIME
from equikern.workloads.binomial.tolerance.trees.terms import Terms, column_of

BASE_STEPS = 32
"""At level 0, the longest step is the expiry over this."""
_FEWEST_ROOT_STEPS = 8
"""A step is at most the time from the root to the end of its stretch, over this."""
_NEAR_DATE = 0.17
"""A stretch runs back to a date that is beyond this share of its end, and leaves no sliver."""
_ROOT_SHARE = 0.02
"""With a boundary, the root's stretch is at most this share of the expiry."""
_EARLIEST = 1e-9
"""No stretch need end before this share of the expiry, unless a date does."""
_STEP_PER_AGE = 4.0
"""A step is at most this many times the age of the sharpest kink that has not been corrected."""
_LEAST_AGE = 2.0**-17
"""As a share of the time from the root. The widest grid cannot resolve a younger kink."""
_BIRTH_STEP = 0.25
"""A boundary moves fastest where it starts from a kink, so steps there are this much shorter."""
_MAX_DIVIDEND = 1e100
"""No node's spot is as large."""


class Stretches(NamedTuple):
    """The shape is (options, stretches), from expiry back to the root, padded with 0 steps."""

    start: Array
    end: Array
    steps: Array
    from_date: Array
    """Whether it starts on a date after today."""
    dividend: Array
    """The cash paid at the end."""
    exercisable: Array
    """Whether the end is the expiry or an exercise date."""


class Today(NamedTuple):
    """The events at time 0, for each option."""

    dividend: Array
    exercisable: Array


class _Calendar:
    """Each option's events that count, which are passed from the last to the first."""

    def __init__(self, xp: Any, terms: Terms, events: Events | None, rows: Array) -> None:
        self._xp, self._each, self._slack = xp, xp.arange(len(rows)), SAME_TIME * terms.expiry
        times, dividends = xp.zeros((2, len(rows), 0))
        dated = times > 0
        if events:
            table, bermudan = (
                column_of(xp, events.table, rows),
                column_of(xp, events.bermudan, rows),
            )
            times = table[..., 0]
            dividends = xp.minimum(table[..., 1] / terms.unit[:, None], _MAX_DIVIDEND)
            dated = column_of(xp, events.exercise_dates, rows) & bermudan[:, None]
        counts = (times <= (terms.expiry + self._slack)[:, None]) & (dated | (dividends > 0))
        order = xp.argsort(~counts, axis=1, kind="stable")
        # Column 0 stands for "no event is left".
        self._times, self._dividends, self._dated = (
            xp.concatenate([xp.full((len(rows), 1), none), xp.take_along_axis(part, order, 1)], 1)
            for part, none in ((times, -math.inf), (dividends, 0.0), (dated, False))
        )
        self._left = counts.sum(axis=1)

    def latest(self) -> Array:
        """Return the time of the last event not yet passed, or 0 if it is today or none is left."""
        time = self._times[self._each, self._left]
        return self._xp.where(time > self._slack, time, 0.0)

    def pass_events(self, time: Array, moving: Array) -> tuple[Array, Array]:
        """Pass the events at `time`. Return their dividend, and whether any is an exercise date."""
        dividend, dated = self._xp.zeros(len(time)), self._xp.zeros(len(time), bool)
        while (due := moving & (self._times[self._each, self._left] >= time - self._slack)).any():
            dividend += due * self._dividends[self._each, self._left]
            dated |= due & self._dated[self._each, self._left]
            self._left = self._left - due
        return dividend, dated


def plan_stretches(
    xp: Any, terms: Terms, events: Events | None, rows: Array
) -> tuple[Stretches, Today]:
    """Plan the options of `terms`, which are these `rows` of `events`. No expiry may be 0."""
    calendar, expiry = _Calendar(xp, terms, events, rows), terms.expiry
    root = _longest_root_stretch(xp, terms)
    end, columns = expiry, []
    last_date = kink = xp.full(len(rows), math.inf)
    while (moving := end > 0).any():
        dividend, exercisable = calendar.pass_events(end, moving)
        exercisable |= end == expiry
        time = xp.where(moving, end, expiry)
        step = time * xp.minimum(xp.sqrt(expiry / time) / BASE_STEPS, 1 / _FEWEST_ROOT_STEPS)
        # This date's own kink is corrected, so the sharpest is that of the date after it.
        dated = exercisable | (dividend > 0)
        kink, last_date = xp.where(dated, last_date, kink), xp.where(dated, end, last_date)
        born = dated & terms.has_boundary & (exercisable | (terms.sign > 0))
        kink = xp.where(born, xp.minimum(kink, end + _BIRTH_STEP / _STEP_PER_AGE * step), kink)

        date = calendar.latest()
        reaches = (date > _NEAR_DATE * time) | ((date == 0) & (time <= root))
        start = xp.where(reaches, date, time / 4)
        short = _STEP_PER_AGE * xp.maximum(kink - time, _LEAST_AGE * time)
        graded = (short < 0.6 * step) & (time - start > 2.1 * short)
        start = xp.where(moving, xp.where(graded, time - short, start), 0.0)
        steps = xp.maximum(xp.ceil((end - start) / xp.minimum(step, short) - 1e-3), 1) * moving
        from_date = (start == date) & (date > 0)
        columns.append((start, end, steps.astype(int), from_date, dividend, exercisable))
        end = start
    stretches = Stretches(*(xp.stack(column, axis=1) for column in zip(*columns, strict=True)))
    return stretches, Today(*calendar.pass_events(end, end == 0))


def _longest_root_stretch(xp: Any, terms: Terms) -> Array:
    """Resolve the time within which a spot beside the boundary either meets it or drifts away."""
    variance = terms.volatility**2
    escape = variance / xp.maximum((terms.carry - variance / 2) ** 2, 1e-300)
    longest = xp.maximum(xp.minimum(escape, _ROOT_SHARE * terms.expiry), _EARLIEST * terms.expiry)
    return xp.where(terms.has_boundary, longest, math.inf)
