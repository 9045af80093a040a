"""The terms of options as the trees use them, in units in which nothing overflows.

This is the host version of backends/kernels/binomial/trinomial/terms.h. Change the two together.
"""

from typing import Any, NamedTuple, TypeVar

from equikern.core.binomial import ToleranceRequest
from equikern.core.devices import Array

_Columns = TypeVar("_Columns", bound=tuple[Array, ...])


class Terms(NamedTuple):
    """Each array has an entry for each option."""

    unit: Array
    """The larger of the spot and the strike. All other amounts of money are multiples of it."""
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


def terms_of(xp: Any, request: ToleranceRequest, rows: Array) -> Terms:
    names = ("call", "american", *Terms._fields[4:])
    call, american, spot, strike, expiry, rate, dividend_yield, volatility = (
        column_of(xp, getattr(request, name), rows) for name in names
    )
    unit = xp.maximum(xp.maximum(spot, strike), 1e-300)
    earned, forgone = xp.where(call, dividend_yield, rate), xp.where(call, rate, dividend_yield)
    has_boundary = american & (earned > xp.minimum(forgone, 0.0))
    market = (spot / unit, strike / unit, expiry, rate, dividend_yield, volatility)
    return Terms(unit, xp.where(call, 1.0, -1.0), american, has_boundary, *market)
