"""Places the nodes of each stretch: equal gaps in the log of the spot, which move with its drift.

A step goes up or down one node with a probability of 1/6 each. That matches the normal law's first
five moments, so the error is of fourth order in the gap, or second order in the step. In the
escrowed model, "spot" means the spot less the dividends that are held apart from it.

This is the host version of backends/kernels/binomial/trinomial/grids.h. Change the two together.
"""

from typing import Any, NamedTuple

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.trees.stretches import Stretches
from equikern.workloads.binomial.tolerance.trees.terms import Terms

BASE_NODES = 1024
"""At level 0, the gap widens to keep a row to about this many nodes. The usual row has 45."""
_BASE_GAP = 1e-4
"""At level 0, the least gap, in standard deviations of the whole life. With a date less than a
second away, closer nodes would lose gamma in rounding."""
LEAST_SPACING = 4e-9
"""At any level, the least distance between spots, which keeps delta above rounding."""
_WIDEST_FOR_ROUNDING = 0.25
"""Among tiny spots, that distance widens the gap to no more than this."""
_MARGIN = 4
"""The nodes beyond each end of the window, which interpolation needs."""
_NODE_MULTIPLE = 8
"""A row's inner nodes fill whole SIMD vectors in the kernel, and here they must be the same."""
_LEAST_FEATURE = 1e-9
"""A kink at a lower spot than this moves no price by more than rounding does."""


class Grids(NamedTuple):
    """The shape is that of `Stretches`, or one column of it."""

    lowest: Array
    """The log of the lowest node's spot at the end of the stretch."""
    gap: Array
    nodes: Array
    steps: Array
    step: Array
    """The length of a step, in years."""
    probability: Array
    """That of a move up, and equally that of a move down."""
    drift: Array
    """The rise in each node's log spot over a step. It makes the forward exact."""


def build_grids(
    xp: Any, terms: Terms, stretches: Stretches, spot: Array, level: Array, escrowed: bool
) -> Grids:
    """Lay out the trees that start from `spot`. Every array but `stretches` must be a column."""
    low, high = _windows(xp, terms, stretches, spot, level, escrowed)
    steps, fineness = stretches.steps << level, xp.exp2(level / 2)
    step = (stretches.end - stretches.start) / xp.maximum(steps, 1)
    deviation = terms.volatility * xp.sqrt(step)
    least = _BASE_GAP * terms.volatility * xp.sqrt(terms.expiry)
    gap = xp.maximum(3**0.5 * deviation, xp.maximum((high - low) / BASE_NODES, least) / fineness)
    gap = xp.maximum(
        gap, xp.clip(LEAST_SPACING * xp.exp(-high), LEAST_SPACING, _WIDEST_FOR_ROUNDING)
    )
    probability = (deviation / gap) ** 2 / 2
    drift = terms.carry * step - xp.log1p(4 * probability * xp.sinh(gap / 2) ** 2)
    # The nodes are tied to the strike, so nearby spots share them and prices are smooth in both.
    # None is on the strike, where rounding would decide on which side of the kink it lay.
    anchor = xp.log(xp.maximum(terms.strike, _LEAST_FEATURE)) + gap / 2
    first, last = xp.floor((low - anchor) / gap), xp.ceil((high - anchor) / gap)
    inner = _NODE_MULTIPLE * xp.ceil((last - first + (2 * _MARGIN - 1)) / _NODE_MULTIPLE)
    lowest = anchor + (first - _MARGIN) * gap
    return Grids(lowest, gap, inner.astype(int) + 2, steps, step, probability, drift)


def _windows(
    xp: Any, terms: Terms, stretches: Stretches, spot: Array, level: Array, escrowed: bool
) -> tuple[Array, Array]:
    """Return the range of log spots that can matter at the end of each stretch.

    It holds every path whose Brownian motion stays within some standard deviations, both with cash
    and with the share as the unit of account. Those grow with the level, so the estimate of the
    error covers what is left out.
    """
    end, volatility, deviations = stretches.end, terms.volatility, 5 + level / 8
    dividends = stretches.dividend * (not escrowed)

    def reach(years: Array) -> Array:
        return volatility * (deviations * xp.sqrt(years) + volatility * years / 2)

    def edge(log_growth: Array) -> Array:
        growth = xp.exp(log_growth)
        shares = xp.minimum(dividends / growth, spot)
        return growth * (spot - (xp.cumsum(shares[:, ::-1], axis=1)[:, ::-1] - shares))

    forward = terms.carry * end
    # Dividends can take the spot to 0, but far enough below every kink the value is a line.
    straight = _lowest_feature(xp, terms, stretches, dividends)
    straight = straight * xp.exp(forward - reach(terms.expiry - stretches.start))
    floor = xp.minimum(straight, spot * xp.exp(forward - reach(end))) / 4
    low, high = edge(forward - reach(end)), edge(forward + reach(end))
    return xp.log(xp.maximum(low, floor)), xp.log(xp.maximum(high, 2 * floor))


def _lowest_feature(xp: Any, terms: Terms, stretches: Stretches, dividends: Array) -> Array:
    """Return the least present value of a dividend, the strike, or the boundary at expiry."""
    rate, dividend_yield = terms.rate, terms.dividend_yield
    below = terms.has_boundary & (rate * dividend_yield > 0) & (abs(rate) < abs(dividend_yield))
    strike = terms.strike * xp.where(below, rate / xp.where(below, dividend_yield, 1.0), 1.0)
    strike = strike * xp.exp(-xp.maximum(terms.carry * terms.expiry, 0.0))
    paid = xp.where(dividends > 0, dividends * xp.exp(-terms.carry * stretches.end), 1.0)
    return xp.maximum(xp.minimum(strike, paid.min(axis=1, keepdims=True)), _LEAST_FEATURE)
