"""The normal distribution's tail, as the integral method's sums need it."""

import functools
import math
import operator
from typing import Any

from equikern.core.devices import Array
from equikern.core.integral import mills_coefficients

_LOG_PEAK = -math.log(2 * math.pi) / 2


def density(xp: Any, z: Array, log_factor: Array) -> Array:
    """Return exp(log_factor) times the normal density. Either alone may be out of range."""
    return xp.exp(xp.maximum(log_factor + _LOG_PEAK - z * z / 2, -600.0))


def mills_ratio(xp: Any, z: Array) -> Array:
    """Return N(-|z|) over the density at z."""
    t = 1 / (4 + xp.abs(z))
    *lower, highest = mills_coefficients()
    ratio = highest * t
    for coefficient in reversed(lower):
        ratio += coefficient
        ratio *= t
    return ratio


def probability(xp: Any, z: Array, log_factor: Array, its_density: Array) -> Array:
    """Return exp(log_factor) * N(z), given the `density` of the same arguments."""
    tail = its_density * mills_ratio(xp, z)
    return xp.where(z > 0, xp.exp(log_factor) - tail, tail)


def total(terms: Array) -> Array:
    """Sum over the first axis in order, so that a row's sum does not depend on its batch."""
    return functools.reduce(operator.add, terms)


def product(matrix: Array, columns: Array) -> Array:
    """Multiply along the last axis of `matrix`, in order, to give one more axis for the rows."""
    return total(matrix[..., k, None] * column for k, column in enumerate(columns))
