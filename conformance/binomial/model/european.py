"""Black and Scholes' formula for a strike of 1, as a function of the log of the spot."""

import math

import numpy as np

_ERFC = np.frompyfunc(math.erfc, 1, 1)


def european(
    sign: float,
    log_spot: np.ndarray,
    expiry: np.ndarray,
    rate: np.ndarray,
    dividend_yield: np.ndarray,
    volatility: np.ndarray,
) -> np.ndarray:
    """Return the value of a call (+1) or a put (-1), and its two derivatives in the log spot."""
    deviation = volatility * np.sqrt(expiry)
    d1 = (log_spot + (rate - dividend_yield) * expiry) / deviation + deviation / 2
    stock, bond = np.exp(log_spot - dividend_yield * expiry), np.exp(-rate * expiry)
    slope = sign * stock * _normal(sign * d1)
    value = slope - sign * bond * _normal(sign * (d1 - deviation))
    density = np.exp(-d1 * d1 / 2) / math.sqrt(2 * math.pi)
    return np.array([value, slope, slope + stock * density / deviation])


def _normal(x: np.ndarray) -> np.ndarray:
    return np.asarray(_ERFC(-x / math.sqrt(2)) / 2, float)
