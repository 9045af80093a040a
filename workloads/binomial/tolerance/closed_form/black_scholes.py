"""Black-Scholes' price, as its value at zero volatility plus a time value. Neither part cancels.

Let the stock and the bond be the present values of the spot and the strike at expiry, `distance`
the absolute log of their ratio, and `deviation` the volatility * sqrt(expiry). A call and a put
have the same time value: the smaller of the stock and the bond, times a share from 0 to 1. With
z = distance / deviation - deviation / 2 and the scaled tail T of normal.py,

    share     = exp(-z**2 / 2) (T(z) - T(z + deviation))
    1 - share = exp(-z**2 / 2) (T(-z) + T(z + deviation))
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from equikern.core.devices import Array
from equikern.workloads.binomial.tolerance.closed_form.normal import (
    LOWEST,
    PRECISE,
    scaled_tail_and_fall,
)

LARGEST = sys.float_info.max
FAR = 1e50
"""This stands for an infinite log or number of deviations. Its square is still finite."""
_MAX_DEVIATION = 1e10
"""At any finite distance, the share is 1 long before this."""
_SMALL_GROWTH = 0.7
"""Up to here, the continued fraction in `_grown` is exact in float64."""


class Forward(NamedTuple):
    """All that a European option's price depends on, except its right and its deviation."""

    stock: Array
    bond: Array
    gain: Array
    """The stock less the bond, which keeps its digits where they are close."""
    log_moneyness: Array
    """The log of the stock over the bond."""
    growth: Array
    """The part of that log which comes from the rate and the yield."""
    kept: Array
    """The stock over the spot."""


def forward_of(
    xp: Any, spot: Array, strike: Array, expiry: Array, rate: Array, dividend_yield: Array
) -> Forward:
    kept, discount = xp.exp(-dividend_yield * expiry), xp.exp(-rate * expiry)
    stock, bond = xp.minimum(spot * kept, LARGEST), xp.minimum(strike * discount, LARGEST)
    growth, excess = (rate - dividend_yield) * expiry, spot - strike
    close = discount * (spot * _grown(growth) + excess)
    gain = xp.where(xp.abs(growth) < _SMALL_GROWTH, close, stock - bond)

    # The log of a rounded ratio would lose digits near the money, and the ratio may overflow.
    relative = xp.abs(excess) / xp.minimum(spot, strike)
    size = xp.log1p(relative)
    apart = xp.where(strike > 0, xp.maximum(xp.log(spot) - xp.log(strike), -FAR), FAR)
    log_ratio = xp.where(relative < LARGEST, xp.where(excess < 0, -size, size), apart)
    return Forward(stock, bond, gain, log_ratio + growth, growth, kept)


def deviation_of(xp: Any, volatility: Array, expiry: Array) -> Array:
    return xp.minimum(volatility * xp.sqrt(expiry), _MAX_DEVIATION)


def in_deviations(xp: Any, distance: Array, deviation: Array) -> Array:
    """Return distance / deviation, but `FAR` at most, and 0 for 0 / 0."""
    return xp.minimum(distance / xp.maximum(deviation, sys.float_info.min), FAR)


def zero_volatility_price(xp: Any, call: Array, forward: Forward) -> Array:
    gain = xp.where(call, forward.gain, -forward.gain)
    return xp.where(gain > 0, gain, 0.0)


def price_of(xp: Any, call: Array, forward: Forward, deviation: Array) -> Array:
    z = in_deviations(xp, xp.abs(forward.log_moneyness), deviation) - 0.5 * deviation
    complement, scaled = scaled_share(xp, z, deviation)
    share = xp.exp(-0.5 * z * z) * scaled
    time_value = xp.minimum(forward.stock, forward.bond) * xp.where(complement, 1 - share, share)
    most = xp.where(call, forward.stock, forward.bond)
    return xp.minimum(zero_volatility_price(xp, call, forward) + time_value, most)


def scaled_share(
    xp: Any, z: Array, deviation: Array, coefficients: Sequence[float] = PRECISE
) -> tuple[Array, Array]:
    """Return a mask, and exp(z**2 / 2) times the share, or times 1 - share where the mask is set.

    The one that is given is under 0.7, so the other loses little by being taken from 1.
    """
    complement = z < LOWEST
    start = xp.where(complement, -z, z)
    tail, fall = scaled_tail_and_fall(start, (z - start) + deviation, coefficients)
    return complement, xp.where(complement, 2 * tail - fall, fall)


def _grown(growth: Array) -> Array:
    """Return exp(growth) - 1 for a small growth, from Lambert's continued fraction for tanh."""
    half = 0.5 * growth
    square = half * half
    odd = half * (((square + 378) * square + 17325) * square + 135135)
    even = ((28 * square + 3150) * square + 62370) * square + 135135
    return 2 * odd / (even - odd)
