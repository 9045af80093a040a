"""The terms of options as the trees use them, in units in which nothing overflows.

This is the host version of backends/kernels/binomial/trinomial/terms.h. Change the two together.
"""

from typing import Any, NamedTuple, TypeVar

from equikern.core.binomial import ToleranceRequest
from equikern.core.devices import Array
from equikern.workloads.binomial.payoffs import COLUMNS, OptionTerms, exercise_may_pay

_Columns = TypeVar("_Columns", bound=tuple[Array, ...])

_MAX_DEVIATION, _MAX_GROWTH = 20.0, 100.0
"""The most volatility * sqrt(expiry), and |rate * expiry|, at which no node's spot overflows."""
_LEAST_EXPIRY = 1e-280
"""A shorter life cannot be cut into steps without underflow."""


class Terms(NamedTuple):
    """Each array has an entry for each option."""

    unit: Array
    """The larger of the spot and the strike. Amounts of money are multiples of it."""
    payout: Array
    """What exercise pays now, in money and not in units, even if that is negative."""
    sign: Array
    """+1 for a call, and -1 for a put."""
    american: Array
    has_boundary: Array
    """Whether exercise may pay between dates, so that every step must test for it."""
    spot: Array
    strike: Array
    expiry: Array
    rate: Array
    dividend_yield: Array
    volatility: Array

    @property
    def carry(self) -> Array:
        return self.rate - self.dividend_yield


def take(columns: _Columns, rows: Array) -> _Columns:
    """Return these rows of each array in a named tuple."""
    return type(columns)(*(column[rows] for column in columns))


def column_of(xp: Any, column: Array, rows: Array) -> Array:
    """Return these rows of an array that has an entry for each option, or one for all."""
    column = xp.asarray(column)
    return column[rows if len(column) > 1 else xp.zeros_like(rows)]


def fits_a_tree(xp: Any, terms: Terms) -> Array:
    growth = xp.maximum(abs(terms.rate), abs(terms.dividend_yield)) * terms.expiry
    deviation = terms.volatility * xp.sqrt(terms.expiry)
    return (terms.expiry >= _LEAST_EXPIRY) & (deviation <= _MAX_DEVIATION) & (growth <= _MAX_GROWTH)


def terms_of(xp: Any, request: ToleranceRequest, rows: Array) -> Terms:
    columns = [column_of(xp, getattr(request, name), rows) for name in COLUMNS]
    call, american, spot, strike, expiry, rate, dividend_yield, volatility = columns
    unit = xp.maximum(xp.maximum(spot, strike), 1e-300)
    has_boundary = exercise_may_pay(xp, OptionTerms._make([*columns, american, 0.0, 0.0]))
    market = (spot / unit, strike / unit, expiry, rate, dividend_yield, volatility)
    sign = xp.where(call, 1.0, -1.0)
    return Terms(unit, sign * (spot - strike), sign, american, has_boundary, *market)
