"""The oracle: a textbook tree over every node, in extended precision, sharing no code with us."""

import numpy as np


def full_tree(
    right,
    spot,
    strike,
    expiry,
    rate,
    volatility,
    dividend_yield=0.0,
    exercise="american",
    steps=1000,
):
    """One option's price. Calls are rolled back as calls, so the spot must stay below 1e4900."""
    wide = np.longdouble
    sign = 1 if right in ("call", 1) else -1
    dt = wide(expiry) / steps
    jump, carry = wide(volatility) * np.sqrt(dt), (wide(rate) - wide(dividend_yield)) * dt
    centre = 0 if abs(carry) < jump else carry
    if jump == 0:
        p = wide(0.5)
    else:
        p = (np.expm1(carry - centre) - np.expm1(-jump)) / (np.expm1(jump) - np.expm1(-jump))
    discount = np.exp(-wide(rate) * dt)
    spots = wide(spot) * np.exp(jump * np.arange(-steps, steps + 1))

    def payoffs(step):
        row = spots[steps - step : steps + step + 1 : 2] * np.exp(step * centre)
        return np.maximum(sign * (row - wide(strike)), 0)

    values = payoffs(steps)
    for step in reversed(range(steps)):
        values = discount * (p * values[1:] + (1 - p) * values[:-1])
        if exercise == "american":
            values = np.maximum(values, payoffs(step))
    return float(values[0])


full_trees = np.vectorize(full_tree, otypes=[float])
