"""Works out the Greeks of a shard from the prices of nearby contracts.

A tree's price has a sawtooth, as the strike and the exercise boundary pass its nodes. Smoothing
removes the strike's. The spot moves by whole nodes, so that three prices share what is left of it,
and the volatility by enough to swamp it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from equikern.core.devices import Array
from equikern.workloads.binomial.terms import Terms, payoff
from equikern.workloads.binomial.timetable import timetable_of
from equikern.workloads.binomial.valuation import Valuation

ROLLBACKS = 6

_STILL_TREES = ("crr", "crr-log", "trigeorgis")
"""Their nodes stay put as the rate moves. The last stands in for the other trees."""
_VOLATILITY_SHARE = 0.03
_RATE_MOVE = 5e-4
"""Over a year or less; over longer, this much in all."""
_LEAST_MOVE = {np.dtype(np.float64): 1e-5, np.dtype(np.float32): 1e-3}
"""Of the spot, as a share of it or of the strike, and of the volatility. Rounding limits it."""
_MOST_LOG_MOVE = 0.2
_ROUNDING = {np.dtype(np.float64): 2e-14, np.dtype(np.float32): 1.2e-7}
"""Of an exercise value, as a share of the spot or strike."""
_ENOUGH_STEPS = 400
"""Vega and rho take half of the steps, which is a third of the time, but no fewer than this."""


class _Nearby(NamedTuple):
    """For each nearby contract, the term that differs; or its price."""

    low_spot: Array
    middle_spot: Array
    high_spot: Array
    low_volatility: Array
    high_volatility: Array
    low_rate: Array
    high_rate: Array


def sensitivities(valuation: Valuation) -> list[Array]:
    """The price, delta, gamma, theta, vega and rho."""
    contracts, terms, steps = valuation.contracts, valuation.terms, valuation.contracts.steps
    moved = valuation.each(_move, _LEAST_MOVE[contracts.dtype], float(steps), *terms)
    tree = contracts.tree if contracts.tree in _STILL_TREES else _STILL_TREES[-1]
    fewer = min(steps, max(steps // 2, _ENOUGH_STEPS))
    prices = []
    for field, column in zip(_Nearby._fields, moved, strict=True):
        name = field.partition("_")[2]
        method = {"tree": tree, "smooth": True, "steps": steps if name == "spot" else fewer}
        prices.append(valuation.price_once(**{name: column}, **method))

    today = terms.american
    if contracts.events and contracts.events.bermudan.any():
        timetable = timetable_of(valuation.xp, contracts)
        today = contracts.american | (timetable.exercisable & (timetable.step == 0)).any(axis=1)
    # Naming a column has the terms that are in place already used, and not sent again.
    price, rounding = valuation.price(spot=terms.spot), _ROUNDING[contracts.dtype]
    return [price, *valuation.each(_combine, price, today, rounding, *moved, *prices, *terms)]


def _move(xp: Any, least: Array, steps: Array, *columns: Array) -> _Nearby:
    terms = Terms(*columns)
    risky, volatility, rate = xp.maximum(terms.spot - terms.held, 0.0), terms.volatility, terms.rate
    node = 2 * volatility * xp.sqrt(terms.expiry / steps)
    factor = xp.exp(xp.clip(node, least, _MOST_LOG_MOVE))
    # A spot far below the strike would be lost in the rounding of the price.
    smallest = least * xp.where(terms.strike > 0, terms.strike, xp.where(risky > 0, 0.0, 1.0))
    centre = xp.maximum(risky, smallest)
    below, above = (xp.maximum(centre * share, smallest) for share in (1 - 1 / factor, factor - 1))
    swing = xp.maximum(_VOLATILITY_SHARE * volatility, least)
    shift = _RATE_MOVE / xp.maximum(terms.expiry, 1.0)
    return _Nearby(
        *(terms.held + (centre - below), terms.held + centre, terms.held + (centre + above)),
        *(xp.maximum(volatility - swing, 0.0), volatility + swing, rate - shift, rate + shift),
    )


def _combine(xp: Any, price: Array, today: Array, rounding: Array, *rest: Array) -> Sequence[Array]:
    """`today` is whether the option may be exercised now."""
    count = len(_Nearby._fields)
    at, prices, terms = (
        _Nearby(*rest[:count]),
        _Nearby(*rest[count : 2 * count]),
        Terms(*rest[2 * count :]),
    )
    rounding = rounding * xp.maximum(terms.spot, terms.strike)
    delta, gamma, theta = _in_spot_and_time(xp, terms, at, prices, rounding)
    vega = (prices.high_volatility - prices.low_volatility) / (
        at.high_volatility - at.low_volatility
    )
    rho = (prices.high_rate - prices.low_rate) / (at.high_rate - at.low_rate)

    paid = payoff(xp, terms)
    settled = (terms.expiry == 0) | (today & (paid > 0) & (price - paid <= rounding))
    shares = xp.where(paid > 0, 1.0, xp.where(terms.spot == terms.strike, 0.5, 0.0))
    delta = xp.where(settled, xp.where(terms.call, shares, 0.0 - shares), delta)
    return [delta, *(xp.where(settled, 0.0, greek) for greek in (gamma, theta, vega, rho))]


def _in_spot_and_time(
    xp: Any, terms: Terms, at: _Nearby, prices: _Nearby, rounding: Array
) -> tuple[Array, Array, Array]:
    """Delta and gamma from a parabola through three spots, and theta from the pricing equation."""
    (low, middle, high), call = prices[:3], terms.call
    below, above = at.middle_spot - at.low_spot, at.high_spot - at.middle_spot
    falling, rising = (middle - low) / below, (high - middle) / above
    gamma = 2 * (rising - falling) / (below + above)
    delta = falling + gamma * below / 2
    carry = (terms.rate - terms.dividend_yield) * terms.spot
    diffusion, interest = terms.volatility * (terms.spot - terms.held), terms.rate * middle
    theta = interest - carry * delta - diffusion * gamma * diffusion / 2

    # Gamma jumps at the exercise boundary, so a parabola across it is no guide. Theta is 0 there,
    # which gives gamma from the equation and the slope on the other side.
    gain = xp.where(call, high - (at.high_spot - terms.strike), low - (terms.strike - at.low_spot))
    slope, lever = xp.where(call, falling, rising), xp.where(call, below, -above) / 2
    stiffness = diffusion * (diffusion / lever) / 2 + carry
    turn = (interest - carry * slope) / stiffness
    straddles = terms.american & (xp.abs(gain) <= rounding) & (theta > 0)
    mended = straddles & (stiffness * lever > xp.abs(carry * lever)) & (turn * lever > 0)
    delta = xp.where(mended, xp.clip(slope + turn, -1.0, 1.0), delta)
    return delta, xp.where(mended, turn / lever, gamma), xp.where(straddles, 0.0, theta)
