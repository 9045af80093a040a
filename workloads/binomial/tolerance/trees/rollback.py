"""Values options on one tree each, from expiry to the root, a stretch at a time.

This is the host version of backends/kernels/binomial/trinomial/rollback.h. Change both together.
"""

from typing import Any, NamedTuple

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.trees import kinks
from equikern.workloads.binomial.tolerance.trees.grids import Grids, build_grids
from equikern.workloads.binomial.tolerance.trees.rows import Rows, interpolate, read_root
from equikern.workloads.binomial.tolerance.trees.stretches import Stretches, Today
from equikern.workloads.binomial.tolerance.trees.sweep import sweep
from equikern.workloads.binomial.tolerance.trees.terms import Terms, take

LEAST_SPOT = 1e-9
"""A tree cannot start from 0, so it starts from this, and the price follows delta from there."""
_STEPS_PER_CROSSING = 16
"""Moving a row to the next stretch's nodes takes about as long as this many steps."""
_ROUNDING = 2e-14
"""A time value's relative rounding error. A smaller second difference is taken to be 0."""


class Outcome(NamedTuple):
    """What a tree gives, in multiples of `Terms.unit`."""

    time_value: Array
    """The price less sign * (spot - strike)."""
    delta: Array
    gamma: Array
    theta: Array
    work: Array
    """The tree's cost, in steps of one node."""


def roll_back(
    xp: Any, terms: Terms, stretches: Stretches, today: Today, level: Array, escrowed: bool
) -> Outcome:
    columns = Terms(*(column[:, None] for column in terms))
    growth = xp.exp(columns.carry * stretches.end)
    escrow = xp.cumsum(stretches.dividend / growth, axis=1) * escrowed
    risky = xp.maximum(terms.spot - today.dividend - escrow[:, -1], 0.0)
    largest_delta = xp.exp(xp.maximum(-terms.dividend_yield * terms.expiry, 0.0))
    start = xp.maximum(risky, LEAST_SPOT / largest_delta)
    grids = build_grids(xp, columns, stretches, start[:, None], level[:, None], escrowed)

    root, counts = xp.zeros((3, len(level))), (stretches.steps > 0).sum(axis=1)
    later: Rows | None = None
    place = xp.zeros(len(level), int)  # where each tree's row is in `later`
    for index in range(int(counts.max())):
        trees = xp.flatnonzero(counts > index)
        trees = trees[xp.argsort(-grids.steps[trees, index])]
        own, grid = take(terms, trees), take(grids, (trees, index))
        stretch, held_apart = (
            take(stretches, (trees, index)),
            (escrow[trees, index] * growth[trees, index]),
        )
        crossing = _Crossing(xp, own, grid, stretch, escrowed)
        if later is not None:
            later = Rows(later.values, *(column[place[trees]] for column in later[1:]))
        rows = crossing.cross(later, 2 + 2 * largest_delta[trees])
        later = sweep(xp, own, grid, rows, crossing.row, held_apart)
        place[trees] = xp.arange(len(trees))
        if (ended := xp.flatnonzero(counts[trees] == index + 1)).size:
            rows = Rows(later.values, *(column[ended] for column in later[1:]))
            root[:, trees[ended]] = _read(xp, rows, start[trees[ended]], own.has_boundary[ended])

    work = (grids.nodes * (grids.steps + _STEPS_PER_CROSSING) * (grids.steps > 0)).sum(axis=1)
    return Outcome(*_settle(xp, terms, today, risky, start, *root), work)


def _read(xp: Any, rows: Rows, spot: Array, has_boundary: Array) -> Array:
    value, slope, curvature = read_root(xp, rows, spot, has_boundary)
    resolved = abs(curvature) * (spot * rows.gap) ** 2 > _ROUNDING * (abs(value) + spot)
    return xp.stack([value, slope, curvature * resolved])


def _settle(
    xp: Any,
    terms: Terms,
    today: Today,
    risky: Array,
    start: Array,
    value: Array,
    slope: Array,
    gamma: Array,
) -> tuple[Array, Array, Array, Array]:
    """Apply today's events to the time value at `start`, and get theta from Black-Scholes' law."""
    sign, spot = terms.sign, xp.maximum(terms.spot - today.dividend, 0.0)
    exercised = (terms.has_boundary | today.exercisable) & (value <= 0)
    value = xp.where(exercised, 0.0, value + slope * (risky - start)) + sign * (spot - terms.spot)
    exercised |= (at_once := terms.american & (value < 0))
    delta, gamma = xp.where(exercised, 0.0, slope) + sign, xp.where(exercised, 0.0, gamma)
    price = value + sign * (terms.spot - terms.strike)
    theta = terms.rate * price - terms.carry * spot * delta
    theta -= (terms.volatility * risky) ** 2 * gamma / 2
    moves = at_once | (today.dividend <= terms.spot)  # else the spot is gone, whatever it is now
    return xp.where(at_once, 0.0, value), delta * moves, gamma * moves, theta * ~exercised


class _Crossing:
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
        values = exercise + xp.where(
            terms.has_boundary[row] & ~chooses, xp.maximum(gain, 0.0), values
        )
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
