"""Textbook prices, in more precision than float64, sharing no code or short cut with a backend.

Calls are priced as calls, and every node is visited. Where NumPy's long double is only a double,
the top of the tree must stay below 1e308.
"""

import functools
import math
from decimal import Decimal, localcontext

import numpy as np


@functools.lru_cache(maxsize=100_000)
def full_tree(
    right: str | int,
    spot: float,
    strike: float,
    expiry: float,
    rate: float,
    volatility: float,
    dividend_yield: float = 0.0,
    exercise: str = "american",
    steps: int = 1000,
) -> float:
    """One option's price, by backward induction."""
    wide = np.longdouble
    sign = 1 if right in ("call", 1) else -1
    dt = wide(expiry) / steps
    jump, carry = wide(volatility) * np.sqrt(dt), (wide(rate) - wide(dividend_yield)) * dt
    centre = wide(0) if abs(carry) < jump else carry
    if jump == 0:
        p = wide(0.5)
    else:
        p = (np.expm1(carry - centre) - np.expm1(-jump)) / (np.expm1(jump) - np.expm1(-jump))
    discount = np.exp(-wide(rate) * dt)
    spots = wide(spot) * np.exp(jump * np.arange(-steps, steps + 1))

    def exercise_values(step: int) -> np.ndarray:
        row = spots[steps - step : steps + step + 1 : 2] * (sign * np.exp(step * centre))
        values: np.ndarray = row - sign * wide(strike)
        return values

    values = np.maximum(exercise_values(steps), 0)
    for step in reversed(range(steps)):
        values = discount * p * values[1:] + discount * (1 - p) * values[:-1]
        if exercise == "american":
            values = np.maximum(values, exercise_values(step))
    return float(values[0])


def binomial_sum(
    right: str,
    spot: float,
    strike: float,
    expiry: float,
    rate: float,
    volatility: float,
    dividend_yield: float,
    steps: int,
) -> float:
    """A European price from the closed formula, with exact coefficients, in 60 digits."""
    with localcontext(prec=60):
        dt = Decimal(expiry) / steps
        up = max(Decimal(volatility) * dt.sqrt(), Decimal("1e-30")).exp()
        growth, down = ((Decimal(rate) - Decimal(dividend_yield)) * dt).exp(), 1 / up
        if not down < growth < up:
            up, down = growth * up, growth * down
        p = (growth - down) / (up - down)
        sign = 1 if right == "call" else -1
        total = Decimal(0)
        for ups in range(steps + 1):
            paid = sign * (Decimal(spot) * up**ups * down ** (steps - ups) - Decimal(strike))
            total += (
                math.comb(steps, ups) * p**ups * (1 - p) ** (steps - ups) * max(paid, Decimal(0))
            )
        return float(total * (-Decimal(rate) * Decimal(expiry)).exp())
