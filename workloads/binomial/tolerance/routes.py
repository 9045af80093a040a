"""Chooses the cheapest method that is sound for each option, and says how fine each can go."""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from equikern.core.devices import Array
from equikern.core.errors import InputError
from equikern.workloads.binomial.payoffs import OptionTerms
from equikern.workloads.binomial.tolerance.closed_form import has_formula


class PricingMethod(IntEnum):
    """How `ek.price_with_error` priced an option."""

    NONE = 0
    """The option is not valid, and has no price."""
    CLOSED_FORM = 1
    INTEGRAL = 2
    TREE = 3


FINEST_INTEGRAL, FINEST_TREE = 1e-9, 1e-8
"""The finest tolerances of these methods, as shares of the lesser of the spot and the strike."""
FINEST_RESULT = {np.dtype(np.float64): 1e-14, np.dtype(np.float32): 1e-7}
"""The finest of any method, as a share of what exercise delivers: the spot or the strike."""
_SLACK = 1 + 1e-9
"""A tolerance that is exactly at a limit is not refused for the rounding of that limit."""


def route(xp: Any, terms: OptionTerms) -> tuple[Array, Array]:
    """Return each option's `PricingMethod`, as a float, and the finest share that it takes."""
    plain = terms.american & (terms.dividends == 0)
    # If exercise earns a negative rate and still may pay, it does so between two boundaries.
    one_boundary = xp.where(terms.call, terms.dividend_yield, terms.rate) >= 0
    formula = has_formula(xp, terms)
    method = xp.where(
        plain & one_boundary, float(PricingMethod.INTEGRAL), float(PricingMethod.TREE)
    )
    # Two boundaries are rare, so they get a warning, and do not have the whole call refused.
    share = xp.where(formula, 0.0, xp.where(plain, FINEST_INTEGRAL, FINEST_TREE))
    return xp.where(formula, float(PricingMethod.CLOSED_FORM), method), share


def finest_tolerance(xp: Any, terms: OptionTerms, share: Array, finest_result: Array) -> Array:
    delivered = xp.where(terms.call, terms.spot, terms.strike)
    return xp.maximum(share * xp.minimum(terms.spot, terms.strike), finest_result * delivered)


def check_attainable(tolerance: float, for_smallest: float, finest: float, dtype: np.dtype) -> None:
    """Refuse a tolerance that a method cannot give even at the call's smallest spot or strike.

    So one large option among many gets a warning, and does not stop the others.
    """
    if tolerance * _SLACK >= for_smallest:
        return
    digit = 10.0 ** math.floor(math.log10(finest))
    raise InputError(
        f"tolerance is {tolerance:g}, which is finer than some of these options can have",
        f"Give {math.ceil(finest / digit / _SLACK) * digit:.0e} or more. At a strike of 100 the "
        f"finest is {100 * FINEST_TREE:.0e} with cash dividends or exercise dates, "
        f"{100 * FINEST_INTEGRAL:.0e} for other Americans, and {100 * FINEST_RESULT[dtype]:.0e} "
        f"for any price in {dtype}.",
    )
