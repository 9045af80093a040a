"""Rolls rows of time values back over a stretch, with a boundary that may lie between nodes.

Holding for a step forgoes some income, so a node's time value is the discounted mean of its
children's, less that income. Taking the larger of this and 0 would be wrong by up to the income,
depending on where the boundary falls between nodes, and no extrapolation could remove that.

By smooth pasting, the time value at `d` nodes from the boundary is `3 * income * d**2`. A node
within one of the boundary has an exercised child, which holds 0 where that parabola would give
`3 * income * (1 - d)**2`. Giving the child this value makes a quadratic equation for `d`. One more
term allows for the boundary's speed and the income's slope, and leaves an error of fourth order.

This is the host version of backends/kernels/binomial/trinomial/sweep.h. Change the two together.
"""

from typing import Any

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.trees.grids import Grids
from equikern.workloads.binomial.tolerance.trees.rows import Rows
from equikern.workloads.binomial.tolerance.trees.terms import Terms

_FASTEST_DRIFT = 1.2
"""In nodes a step. Beyond this the parabola spans little of a node, so its correction fades."""


def sweep(
    xp: Any, terms: Terms, grids: Grids, rows: Rows, row: Array, escrow: Array, from_date: Array
) -> Rows:
    """Return the rows at the start of their stretches. They must be in falling order of steps.

    `row` is the row of each node, `escrow` the dividends held apart at the stretch's end, and
    `from_date` whether it starts on a date.
    """
    top, values = rows.first + rows.nodes - 1, rows.values.copy()
    down, middle, up = _weights(xp, terms, grids, row, rows.first, top)
    spots = xp.exp(rows.lowest[row] + (xp.arange(len(row)) - rows.first[row]) * rows.gap[row])
    paid_out = -terms.sign * xp.expm1(-terms.dividend_yield * grids.step)
    on_spot, spot_decay = paid_out[row] * spots, xp.exp(-grids.drift)[row]
    on_escrow, escrow_decay = (paid_out * escrow)[row], xp.exp(-terms.carry * grids.step)[row]
    on_strike = (terms.sign * terms.strike * xp.expm1(-terms.rate * grids.step))[row]
    any_escrow, any_boundary = bool(escrow.any()), bool(terms.has_boundary.any())
    least = xp.where(terms.has_boundary, 0.0, -xp.inf)[row]
    strength = (terms.has_boundary / (1 + (grids.drift / grids.gap / _FASTEST_DRIFT) ** 4))[row]
    strength[rows.first] = strength[top] = 0.0
    reach = 3.0 * (strength > 0)

    done = 0
    # Each group of rows that ends together shortens the part of the arrays that is still moving.
    for steps, last in reversed(dict(zip(grids.steps.tolist(), top.tolist(), strict=True)).items()):
        part = slice(last + 1)
        later = values[part]
        for step in range(done + 1, steps + 1):
            on_spot[part] *= spot_decay[part]
            income = on_spot[part] + on_strike[part]
            if any_escrow:
                on_escrow[part] *= escrow_decay[part]
                income += on_escrow[part]
            held = middle[part] * later
            held[1:] += down[1 : last + 1] * later[:-1]
            held[:-1] += up[:last] * later[1:]
            held -= income
            if any_boundary:
                at = xp.flatnonzero((held < reach[part] * income) & (-2 * held < income))
                at = at[strength[at] > 0]
                slope = on_spot[at] * rows.gap[row[at]]
                closing = (from_date & (grids.steps == step))[row[at]] if step == steps else None
                extra = _boundary_correction(xp, later, at, held[at], income[at], slope, closing)
                xp.maximum(held, least[part], out=held)
                held[at] += strength[at] * extra
            later = held
        values[part], done = later, steps
    return rows._replace(values=values, lowest=rows.lowest - grids.steps * grids.drift)


def _weights(
    xp: Any, terms: Terms, grids: Grids, row: Array, bottom: Array, top: Array
) -> tuple[Array, Array, Array]:
    """Return the weights of each node's children. One beyond the row lies on a straight line."""
    discount = xp.exp(-terms.rate * grids.step)
    side = discount * grids.probability
    down, middle, up = side[row], (discount - 2 * side)[row], side[row]
    down[bottom], up[bottom] = 0.0, -side * xp.expm1(-grids.gap)
    down[top], up[top] = -side * xp.expm1(grids.gap), 0.0
    middle[bottom], middle[top] = discount - up[bottom], discount - down[top]
    return down, middle, up


def _boundary_correction(
    xp: Any, later: Array, at: Array, held: Array, income: Array, slope: Array, closing: Array
) -> Array:
    """Return what to add to max(held, 0), at nodes where `held` is -1/2 to 3 times the income.

    `closing` marks any nodes whose rows have reached an ex-date. Before it, the jump in gamma is a
    feature like a kink, and no longer a boundary, so they get Euler and Maclaurin's term for it.
    """
    below, above = later[at - 1], later[at + 1]
    # This is 1 or -1 beside an exercised node, and near 0 where the time value is small but flat.
    side = (above - below) / (abs(above) + abs(below) + 1e-300)
    distance = xp.sqrt(0.24 + 0.4 * held / income) - 0.2
    value = 3 * income * distance**2
    skew = 2 * (value - later[at]) - side * slope * (1 + distance)
    value += skew * distance * (1 - distance) / ((1 + distance) * (1 + 2 * distance))
    extra = xp.maximum(value, 0.0) - xp.maximum(held, 0.0)
    if closing is not None:
        extra += closing * income * distance * (distance - 1) * (distance - 0.5)
    return side**2 * extra
