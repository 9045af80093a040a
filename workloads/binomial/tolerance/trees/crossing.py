"""Carries rows across a date, or just onto the nodes of the stretch before.

This is the host version of backends/kernels/binomial/trinomial/crossing.h. Change both together.
"""

from typing import Any

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.trees import kinks
from equikern.workloads.binomial.tolerance.trees.grids import Grids
from equikern.workloads.binomial.tolerance.trees.rows import Rows, interpolate
from equikern.workloads.binomial.tolerance.trees.ruin import RUIN_NODES, ruin_corrections
from equikern.workloads.binomial.tolerance.trees.stretches import Stretches
from equikern.workloads.binomial.tolerance.trees.terms import Terms


class Crossing:
    """Fills the rows at the end of a stretch, just before any events there."""

    def __init__(
        self,
        xp: Any,
        terms: Terms,
        stretches: Stretches,
        later: Rows | None,
        steepest: Array,
        escrowed: bool,
    ) -> None:
        """`later` are the rows just after the events, or None at expiry."""
        self._xp, self._terms, self._dividend = xp, terms, stretches.dividend
        self._later, self._steepest, self._escrowed = later, steepest, escrowed
        # An American call is exercised before a dividend, and any other option after it.
        self._before = terms.american & (terms.sign > 0)
        self._chooses = stretches.exercisable | (self._before & (stretches.dividend > 0))

    def fill(self, grids: Grids, sharp: Array) -> tuple[Rows, Array]:
        """Return the new rows, and the row of each node. `sharp` is as in `positive_part`."""
        xp, ends = self._xp, self._xp.cumsum(grids.nodes)
        indices, first = xp.arange(int(ends[-1])), ends - grids.nodes
        row = xp.searchsorted(ends, indices, side="right")
        node, chooses = indices - first[row], self._chooses[row]
        gain, exercise = self._choice(row, xp.exp(grids.lowest[row] + node * grids.gap[row]))
        clear = chooses & (node >= kinks.CLEARANCE) & (node < grids.nodes[row] - kinks.CLEARANCE)
        chosen = kinks.positive_part(xp, gain, clear, sharp[row])
        values = xp.where(chooses, chosen, gain) + exercise
        rows = Rows(values, first, grids.nodes, grids.lowest, grids.gap)
        if not self._escrowed:
            self._correct_for_ruin(rows)
        return rows, row

    def _choice(self, row: Array, spot: Array) -> tuple[Array, Array]:
        """Return what holding gains over exercise, and the time value if exercised."""
        xp, sign, before = self._xp, self._terms.sign[row], self._before[row]
        fall = self._dividend[row] if self._escrowed else xp.minimum(self._dividend[row], spot)
        after = spot if self._escrowed else spot - fall
        if self._later is None:
            held = sign * (self._terms.strike[row] - after)
        else:
            held = interpolate(xp, self._later, row, after, self._steepest[row])
        return held - xp.where(before, fall, 0.0), xp.where(before, 0.0, -sign * fall)

    def _correct_for_ruin(self, rows: Rows) -> None:
        xp, terms = self._xp, self._terms
        position = (xp.log(xp.maximum(self._dividend, 1e-300)) - rows.lowest) / rows.gap
        highest = rows.nodes - kinks.CLEARANCE - RUIN_NODES
        # A call that is exercised there, before the dividend, has no such kink.
        hidden = self._before & (self._dividend > terms.strike)
        own = xp.flatnonzero((position >= kinks.CLEARANCE) & (position < highest) & ~hidden)
        if not own.size:
            return
        first = xp.floor(position[own])

        def value_at(places: Array) -> Array:
            spot = xp.exp(rows.lowest[own] + (places + first) * rows.gap[own])
            gain, exercise = self._choice(own, spot)
            gain = xp.where(self._chooses[own], xp.maximum(gain, 0.0), gain)
            return gain + exercise + terms.sign[own] * spot

        for node, amount in enumerate(ruin_corrections(xp, position[own] - first, value_at)):
            rows.values[rows.first[own] + first.astype(int) + node] += amount
