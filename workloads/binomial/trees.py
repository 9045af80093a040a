"""The tree formulas: from contracts to the lattices that a device rolls back, and back to prices.

A call is priced as the put with spot and strike swapped, and rate and yield swapped. On these
trees that change of numeraire is exact, and it keeps every value between 0 and the strike.

backends/kernels/binomial/contracts.cl does the same on a device; change the two together.
"""

from typing import Any

import numpy as np

from equikern.core.binomial import (
    EXERCISE_ULPS,
    MAX_LOG_MONEYNESS,
    MAX_SPREAD,
    MIN_SPREAD,
    Contracts,
    Lattices,
)
from equikern.core.devices import Array

TREES = ("crr",)


def crr_step(xp: Any, growth: Array, deviation: Array) -> tuple[Array, Array, Array]:
    """The drift, spread and up probability of one Cox-Ross-Rubinstein step.

    `growth` is the log of the forward's rise over the step, and `deviation` the volatility over
    it. Where growth outruns deviation the probability would leave (0, 1), so the tree is centred
    on the forward instead, and is still a martingale.
    """
    spread = xp.clip(deviation, MIN_SPREAD, MAX_SPREAD)
    drift = xp.where(xp.abs(growth) >= spread, growth, 0.0)
    excess = growth - drift
    # (R - d) / (u - d), in a form that neither cancels nor overflows.
    probability = xp.exp(excess - spread) * xp.expm1(-excess - spread) / xp.expm1(-2 * spread)
    return drift, spread, xp.minimum(probability, 1.0)


def build_lattices(xp: Any, contracts: Contracts) -> Lattices:
    def column(values: Array) -> Array:
        return xp.broadcast_to(values, (contracts.count,)).copy()

    spot, strike = _swap_for_calls(xp, contracts, contracts.spot, contracts.strike)
    rate, dividend_yield = _swap_for_calls(xp, contracts, contracts.rate, contracts.dividend_yield)
    dt = contracts.expiry / contracts.steps
    drift, spread, up_probability = crr_step(
        xp, rate * dt - dividend_yield * dt, contracts.volatility * xp.sqrt(dt)
    )
    log_moneyness = xp.where(strike > 0, xp.log(spot / strike), MAX_LOG_MONEYNESS)
    # On a martingale tree waiting never loses unless the strike earns interest, or more than the
    # stock yields. A European put is much cheaper to value.
    worth_exercising = (rate > 0) | (rate > dividend_yield)
    return Lattices(
        log_moneyness=column(xp.clip(log_moneyness, -MAX_LOG_MONEYNESS, MAX_LOG_MONEYNESS)),
        drift=column(drift),
        spread=column(spread),
        up_probability=column(up_probability),
        rate=column(rate * dt),
        american=column(contracts.american & worth_exercising),
        steps=contracts.steps,
        dtype=contracts.dtype,
    )


def scale_to_prices(xp: Any, contracts: Contracts, values: Array) -> Array:
    """Prices from the values of the unit puts. An exercised option gets exactly its payoff."""
    spot, strike = _swap_for_calls(xp, contracts, contracts.spot, contracts.strike)
    prices = strike * values
    payoff = xp.maximum(strike - spot, 0.0)
    rounding = EXERCISE_ULPS * float(np.finfo(contracts.dtype).eps) * strike
    exercised = contracts.american & (payoff > 0) & (prices - payoff < rounding)
    return xp.where(exercised | (contracts.expiry == 0), payoff, prices)


def _swap_for_calls(xp: Any, contracts: Contracts, a: Array, b: Array) -> tuple[Array, Array]:
    return xp.where(contracts.call, b, a), xp.where(contracts.call, a, b)
