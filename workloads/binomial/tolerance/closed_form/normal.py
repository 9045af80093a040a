"""The normal distribution to full precision, by operations that can be traced into a kernel.

The scaled tail T(z) = N(-z) exp(z**2 / 2) is smooth, and falls as 1 / z. From z = -1/2 to infinity
it is P(y) / (z + 5), for a polynomial P in y = (z - 4) / (z + 5), which runs from -1 to 1.
"""

from collections.abc import Sequence
from typing import Any

from equikern.core.devices import Array

LOWEST = -0.5
"""The least argument of the scaled tail."""
_POLE = 5.0
"""P needs the fewest terms with the pole of y about this far below 0."""
_STRETCH = 2 * (_POLE + LOWEST)

# fmt: off
PRECISE = (
    0.8496957717177205, -0.875581158960391, 0.7568359127231676, -0.5432021132005463,
    0.31611731140290394, -0.1417231703822876, 0.04287055680010179, -0.004254512795776381,
    -0.003167105546054517, 0.001477908485204645, 3.750351467117758e-05, -0.0002131516596047515,
    2.883434006650685e-05, 2.968309833370642e-05, -7.145921999783678e-06, -4.719881889203784e-06,
    1.3312237399351145e-06, 8.87475117621093e-07, -2.1440434519131083e-07, -1.8539920837385024e-07,
    2.7955709783274728e-08, 3.7712724306017175e-08, -2.4034957687908623e-09, -6.120315775961136e-09,
    7.799399114307966e-11, 5.498919375210929e-10,
)
"""The coefficients of P, from the constant up. P is exact at 0, and its derivative is exact at the
Chebyshev nodes, so that T's differences are as accurate as its values: to 1e-16."""
ROUGH = (
    0.8496957717177205, -0.875581158960391, 0.7568202594589096, -0.5431826035631743,
    0.31622009485991276, -0.141881115656028, 0.04263444388205577, -0.0038351486087075362,
    -0.00295812735638841, 0.0010094536812919862,
)
"""The same on fewer nodes, which gives 3e-6."""
# fmt: on


def normal_probability(xp: Any, z: Array) -> Array:
    """Return N(z). The smaller tail is right to a few ulps, plus z**2 / 2 from the exponent."""
    tail = xp.exp(-0.5 * z * z) * scaled_tail(xp.abs(z))
    return xp.where(z > 0, 1 - tail, tail)


def scaled_tail(z: Array, coefficients: Sequence[float] = PRECISE) -> Array:
    """Return T(z), for z of -1/2 or more."""
    reciprocal = 1 / (z + _POLE)
    y = 1 - _STRETCH * reciprocal
    value = coefficients[-1] * y + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        value *= y  # in place, which halves NumPy's time
        value += coefficient
    return value * reciprocal


def scaled_tail_and_fall(
    z: Array, gap: Array, coefficients: Sequence[float] = PRECISE
) -> tuple[Array, Array]:
    """Return T(z) and T(z) - T(z + gap), which keeps its relative accuracy however small the gap.

    Horner's rule gives the divided difference of P along with its value, so nothing cancels.
    """
    shifted = z + _POLE
    near, far = 1 / shifted, 1 / (shifted + gap)
    y_near, y_far = 1 - _STRETCH * near, 1 - _STRETCH * far
    value = coefficients[-1] * y_near + coefficients[-2]
    slope = coefficients[-1] * y_far + value
    for coefficient in coefficients[-3:0:-1]:
        value *= y_near
        value += coefficient
        slope *= y_far
        slope += value
    value = value * y_near + coefficients[0]
    return value * near, gap * far * near * (value - _STRETCH * far * slope)
