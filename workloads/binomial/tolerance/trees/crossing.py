"""Carries rows across a date, or just onto the nodes of the stretch before.

This is the host version of backends/kernels/binomial/trinomial/crossing.h. Change both together.
"""

from typing import Any

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.trees import kinks
from equikern.workloads.binomial.tolerance.trees.grids import Grids
from equikern.workloads.binomial.tolerance.trees.rows import Rows, interpolate
from equikern.workloads.binomial.tolerance.trees.stretches import Stretches
from equikern.workloads.binomial.tolerance.trees.terms import Terms


class Crossing:
    """Fills the rows at the end of a stretch, just before any events there."""

    def __init__(
        self, xp: Any, terms: Terms, grids: Grids, stretches: Stretches, escrowed: bool
    ) -> None:
        self._xp, self._terms, self._stretches, self._escrowed = xp, terms, stretches, escrowed
        ends = xp.cumsum(grids.nodes)
        indices = xp.arange(int(ends[-1]))
        self.row = row = xp.searchsorted(ends, indices, side="right")
        self._rows = rows = Rows(None, ends - grids.nodes, grids.nodes, grids.lowest, grids.gap)
        node = indices - rows.first[row]
        self._spots = xp.exp(rows.lowest[row] + node * rows.gap[row])
        self._clear = (node >= kinks.CLEARANCE) & (node < rows.nodes[row] - kinks.CLEARANCE)

    def cross(self, later: Rows | None, steepest: Array) -> Rows:
        """`later` are the rows just after the events, or None at expiry."""
        xp, terms, row, spots = self._xp, self._terms, self.row, self._spots
        sign, dividend = terms.sign[row], self._stretches.dividend[row]
        fall = dividend if self._escrowed else xp.minimum(dividend, spots)
        after = spots if self._escrowed else spots - fall
        if later is None:
            held = sign * (terms.strike[row] - after)
        else:
            held = interpolate(xp, later, row, after, steepest[row])

        # An American call is exercised before a dividend, and any other option after it.
        before = terms.american & (terms.sign > 0)
        exercise = xp.where(before[row], 0.0, -sign * fall)
        gain = held - xp.where(before[row], fall, 0.0)
        chooses = (self._stretches.exercisable | (before & (self._stretches.dividend > 0)))[row]
        values = xp.where(chooses, kinks.positive_part(xp, gain, self._clear & chooses), gain)
        values += exercise
        if not self._escrowed:
            self._correct_at_dividend(values, before)
        return self._rows._replace(values=values)

    def _correct_at_dividend(self, values: Array, before: Array) -> None:
        """Correct the kink at the spot that equals the dividend, below which the value is flat."""
        xp, terms, rows, spots = self._xp, self._terms, self._rows, self._spots
        dividend = self._stretches.dividend
        position = (xp.log(xp.maximum(dividend, 1e-300)) - rows.lowest) / rows.gap
        inside = (position >= kinks.CLEARANCE) & (position < rows.nodes - 1 - kinks.CLEARANCE)
        own = xp.flatnonzero(inside & ~(before & (dividend > terms.strike)))
        below = xp.floor(position[own])
        at, sign = rows.first[own] + below.astype(int), terms.sign[own]
        rises = [
            (values[at + k] - values[at]) + sign * (spots[at + k] - spots[at]) for k in range(1, 5)
        ]
        for k, amount in enumerate(kinks.corrections_above(rises, below + 1 - position[own]), 1):
            values[at + k] += amount
