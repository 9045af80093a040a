"""What each public call computes when it is given a tolerance."""

import math
from dataclasses import replace
from typing import Any

from equikern.core.devices import Array
from equikern.workloads.binomial.greeks import GREEKS
from equikern.workloads.binomial.implied import IMPLIED
from equikern.workloads.binomial.request import PRICE, Task
from equikern.workloads.binomial.tolerance.implied import solve
from equikern.workloads.binomial.tolerance.routes import PricingMethod
from equikern.workloads.binomial.tolerance.valuation import ToleranceValuation


def _price(valuation: ToleranceValuation) -> list[Array]:
    return [valuation.keep(valuation.value(greeks=False)[0]).price]


def _price_with_error(valuation: ToleranceValuation) -> list[Array]:
    found, method = valuation.value(greeks=False)
    found = valuation.keep(found)
    return [found.price, found.error, *valuation.pricer.elementwise(_like, method, found.price)]


def _like(xp: Any, column: Array, other: Array) -> list[Array]:
    """Return `column`, broadcast to the length of `other`."""
    return [xp.where(other > 0, column, column)]


def _greeks(valuation: ToleranceValuation) -> list[Array]:
    found = valuation.keep(valuation.value(greeks=True)[0])
    return [found.price, *found.greeks]


PRICE_WITH_ERROR = Task(_price_with_error, (math.nan, math.nan, int(PricingMethod.NONE)))

TO_TOLERANCE = {
    PRICE: replace(PRICE, compute=_price),
    GREEKS: replace(GREEKS, compute=_greeks, valuations=3, needs_smooth_prices=False),
    IMPLIED: replace(IMPLIED, compute=solve),
    PRICE_WITH_ERROR: PRICE_WITH_ERROR,
}
"""The task that stands in for each."""
