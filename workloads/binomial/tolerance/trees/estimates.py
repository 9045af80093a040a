"""Extrapolates from an option's last trees, and estimates the error from above.

A level has twice the steps of the one before, and about a quarter of its error. The result is
extrapolated from the last two. The estimate uses the last three, because some of the error is
irregular, and two levels may agree by chance.

This is the host version of backends/kernels/binomial/trinomial/estimates.h. Change both together.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.trees.grids import LEAST_SPACING
from equikern.workloads.binomial.tolerance.trees.stretches import BASE_STEPS, Stretches
from equikern.workloads.binomial.tolerance.trees.terms import Terms

_EARLIER_SHARE = 0.4
"""The estimate is the last change, or this share of the one before if that is larger."""
_MOST_CAUTION = 3.0
"""The estimate's factor where the error falls more slowly than by a quarter at each level."""
_GAMMA_CAUTION = 2.0
"""Gamma's further factor, since beside a boundary its error only halves at each level."""
_THIN_LAYER_CAUTION, _THIN_LAYER_DRIFT = 8.0, 0.12
"""A further factor where the spot drifts by more than this many nodes a step. Gamma then falls off
within a node or two of the boundary, and the error can stall if a dividend lands there."""
_RUIN_DEVIATIONS = 2.5
"""Caution is at its most if the dividends use up the spot this many standard deviations down."""
_CERTAIN_DRIFT = 3.0
"""Beyond this many nodes a step, paths reach the boundary within a few steps of each other."""
_ROUNDING = 2e-13
"""The rounding error of a tree, as a share of the larger of the spot and the strike."""
_BLURRED_SPACINGS = 100
"""A standard deviation of this many nodes is resolved as well as any."""

_LEAST_THIRD_LEVEL = 4
"""Trees under level 2 have so few steps between dates that their changes say little."""
_STEPS_PER_VARIANCE = 100
"""This many steps for each unit of volatility**2 * expiry keep neighbouring spots within 20%."""
_RESOLVED_DRIFT = 0.05
"""Under this many nodes a step, the error of a put that returns to its boundary falls steadily."""
_NEGLIGIBLE_LAYER = 1e-6
"""The layer beside that boundary is worth under a tenth of the strike times volatility**3 /
(carry**2 * sqrt(expiry)). Where that ratio is less than this, the layer need not be resolved."""
_MOST_THIRD_STEPS = 2**14
"""Neither need doubles a third tree that has this many steps, so that the first round is short."""


class Caution(NamedTuple):
    """Why an option's changes from level to level may understate its error."""

    factor: Array
    returns_to_boundary: Array
    """Whether a dividend can bring the spot back to a boundary that it has drifted away from."""


def third_level(xp: Any, terms: Terms, stretches: Stretches) -> Array:
    """Return the level of each option's third tree, the first whose error can be estimated.

    It depends on neither the spot nor the strike, so that it never changes along a ladder.
    """
    volatility, expiry, carry = terms.volatility, terms.expiry, terms.carry
    returns = terms.has_boundary & stretches.from_date.any(axis=1) & (terms.sign < 0) & (carry > 0)
    returns &= volatility**3 > _NEGLIGIBLE_LAYER * carry**2 * xp.sqrt(expiry)
    for_layer = xp.where(returns, BASE_STEPS * _squared_drift(terms, 0) / _RESOLVED_DRIFT**2, 0.0)
    needed = xp.maximum(_STEPS_PER_VARIANCE * volatility**2 * expiry, for_layer)
    level, steps = xp.full(len(needed), _LEAST_THIRD_LEVEL), stretches.steps.sum(axis=1)
    while (more := (BASE_STEPS << level < needed) & (steps << level < _MOST_THIRD_STEPS)).any():
        level += more
    return level


def caution_of(xp: Any, terms: Terms, stretches: Stretches, escrowed: bool) -> Caution:
    """Return each option's `Caution`.

    The factor is large for two boundaries, which are not resolved as they meet, and where a
    dividend may take nearly the whole spot, since all lower spots then lie between two nodes.
    """
    deviation = terms.volatility[:, None] * xp.sqrt(stretches.end)
    fall = deviation * (_RUIN_DEVIATIONS + deviation / 2) - terms.carry[:, None] * stretches.end
    taken = xp.cumsum(stretches.dividend * xp.exp(fall), axis=1)[:, -1] * (not escrowed)
    ruin = xp.clip(2 * taken / xp.maximum(terms.spot, 1e-300) - 1, 0.0, 1.0)
    two_boundaries = terms.has_boundary & (xp.maximum(terms.rate, terms.dividend_yield) < 0)
    factor = 1 + (_MOST_CAUTION - 1) * xp.where(two_boundaries, 1.0, ruin)
    return Caution(factor, terms.has_boundary & stretches.from_date.any(axis=1))


def extrapolate(
    xp: Any, terms: Terms, caution: Caution, level: Array, trees: Sequence[Array]
) -> tuple[Array, Array]:
    """Return the measures and their errors in the price's unit, from those of three trees.

    Each tree's array has a row for the time value, and perhaps one for each Greek.
    """
    first, second, third = trees
    change, one = third - second, xp.ones(len(level))
    drift = _squared_drift(terms, level) / _THIN_LAYER_DRIFT**2
    thin = caution.returns_to_boundary * (1 - 1 / (1 + drift))
    factor = caution.factor * (1 + (_THIN_LAYER_CAUTION - 1) * thin)
    error = factor * xp.maximum(abs(change), _EARLIER_SHARE * abs(second - first))
    gamma_caution = xp.where(terms.has_boundary, _GAMMA_CAUTION, 1.0)
    weights = [one, 1e-3 * terms.strike, 1e-5 * terms.strike**2 * gamma_caution, *[1e-3 * one] * 3]
    error = error * xp.stack(weights[: len(error)]) + _ROUNDING
    # At a volatility near 0, a kink is rounded off over the least spacing, whatever the level.
    blurred = terms.volatility * xp.sqrt(terms.expiry) < _BLURRED_SPACINGS * LEAST_SPACING
    error[0] += _timing_error(xp, terms, level) + blurred * LEAST_SPACING / 4
    return third + change / 3, xp.where(error >= 0, error, xp.inf)


def _squared_drift(terms: Terms, level: Array) -> Array:
    """Return the square of the nodes by which the forward moves in the longest step."""
    return (
        terms.carry**2 * terms.expiry / (BASE_STEPS << level) / (3 * terms.volatility**2 + 1e-300)
    )


def _timing_error(xp: Any, terms: Terms, level: Array) -> Array:
    """Return the cost of exercising half a step from the best time, if drift outruns volatility.

    The changes may not show it, because the nearest step can be the same at three levels.
    """
    step = terms.expiry / (BASE_STEPS << level)
    certainty = 1 - 1 / (1 + _squared_drift(terms, level) / _CERTAIN_DRIFT**2)
    strike = terms.strike * xp.exp(xp.maximum(-terms.rate * terms.expiry, 0.0))
    return terms.has_boundary * certainty * strike * abs(terms.rate * terms.carry) * step**2 / 8


def blend(
    xp: Any, old: tuple[Array, Array], new: tuple[Array, Array], tolerance: Array
) -> tuple[Array, Array]:
    """Return the time value and its error, given those before this level and those from it.

    A value that met the tolerance stays, however far the Greeks go on. One that only just missed
    gives way gradually, so that no price jumps where a ladder starts to need another level.
    """
    excess = xp.clip(old[1] / tolerance - 1, 0.0, 1.0)
    kept = xp.where(excess < 1, (old[0] - new[0]) * (1 - excess**2 * (3 - 2 * excess)), 0.0)
    met = old[1] <= tolerance
    return xp.where(met, old[0], new[0] + kept), xp.where(met, old[1], new[1] + abs(kept))
