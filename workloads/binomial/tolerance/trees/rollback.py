"""Values options on one tree each, from expiry to the root, a stretch at a time.

This is the host version of backends/kernels/binomial/trinomial/rollback.h. Change both together.
"""

from typing import Any, NamedTuple

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.trees.crossing import Crossing
from equikern.workloads.binomial.tolerance.trees.grids import build_grids
from equikern.workloads.binomial.tolerance.trees.rows import Rows, read_root
from equikern.workloads.binomial.tolerance.trees.stretches import Stretches, Today
from equikern.workloads.binomial.tolerance.trees.sweep import sweep
from equikern.workloads.binomial.tolerance.trees.terms import Terms, take

LEAST_SPOT = 1e-9
"""A tree cannot start from 0, so it starts from this, and the price follows delta from there."""
_STEPS_PER_CROSSING = 16
"""Moving a row to the next stretch's nodes takes about as long as this many steps."""
_STILL, _ROUNDING = 1e-5, 2e-13
"""Where the spot's standard deviation is under the first, gamma is 0 unless the second difference
of the nodes is over the second. Their rounding errors would otherwise make it huge."""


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
    sharp = xp.zeros(len(level), bool)  # whether that row has spread by less than a node
    for index in range(int(counts.max())):
        trees = xp.flatnonzero(counts > index)
        trees = trees[xp.argsort(-grids.steps[trees, index])]
        own, grid = take(terms, trees), take(grids, (trees, index))
        stretch = take(stretches, (trees, index))
        held_apart = escrow[trees, index] * growth[trees, index]
        if later is not None:
            later = Rows(later.values, *(column[place[trees]] for column in later[1:]))
        steepest = 2 + 2 * largest_delta[trees]
        rows, row = Crossing(xp, own, stretch, later, steepest, escrowed).fill(grid, sharp[trees])
        later = sweep(xp, own, grid, rows, row, held_apart, stretch.from_date)
        sharp[trees] = 2 * grid.probability * grid.steps < 1
        place[trees] = xp.arange(len(trees))
        if (ended := xp.flatnonzero(counts[trees] == index + 1)).size:
            rows = Rows(later.values, *(column[ended] for column in later[1:]))
            root[:, trees[ended]] = _read(xp, take(own, ended), rows, start[trees[ended]])

    work = (grids.nodes * (grids.steps + _STEPS_PER_CROSSING) * (grids.steps > 0)).sum(axis=1)
    return Outcome(*_settle(xp, terms, today, risky, start, *root), work)


def _read(xp: Any, terms: Terms, rows: Rows, spot: Array) -> Array:
    value, slope, curvature = read_root(xp, rows, spot, terms.has_boundary)
    still = spot * terms.volatility * xp.sqrt(terms.expiry) < _STILL
    rounding = abs(curvature) * (spot * rows.gap) ** 2 <= _ROUNDING * (abs(value) + spot)
    return xp.stack([value, slope, xp.where(still & rounding, 0.0, curvature)])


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
    """Apply today's events to the time value at `start`, and derive theta from the rest."""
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
