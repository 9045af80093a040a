"""The terms of options as flat arrays, and the payoffs and bounds that any method shares."""

from typing import Any, NamedTuple

from equikern.core.binomial import Contracts, Events
from equikern.core.devices import Array
from equikern.workloads.binomial.inputs.schedules import present_value


class OptionTerms(NamedTuple):
    """The columns of `Contracts`, and three that summarise its events."""

    call: Array
    american: Array
    spot: Array
    strike: Array
    expiry: Array
    rate: Array
    dividend_yield: Array
    volatility: Array
    early: Array
    """Whether the option is American or Bermudan."""
    dividends: Array
    """The present value of its dividends."""
    escrowed: Array
    """That present value if they are escrowed, and otherwise 0."""


COLUMNS = OptionTerms._fields[:8]


def take_rows(holder: object, names: tuple[str, ...], rows: Array) -> dict[str, Array]:
    """Select rows of the named arrays. An array of one row serves all, so it is left out."""
    columns = {name: getattr(holder, name) for name in names}
    return {name: column[rows] for name, column in columns.items() if len(column) > 1}


def payoff(xp: Any, terms: OptionTerms | Contracts) -> Array:
    return xp.maximum(
        xp.where(terms.call, terms.spot - terms.strike, terms.strike - terms.spot), 0.0
    )


def present_values(xp: Any, events: Events, terms: OptionTerms | Contracts) -> Array:
    """Return each event's dividend, valued today, or 0 if it is not paid by the option's expiry."""
    carry = xp.subtract(terms.rate, terms.dividend_yield)[:, None]
    return present_value(xp, events.times, events.dividends, terms.expiry[:, None], carry)


def sign_of(xp: Any, terms: OptionTerms) -> Array:
    return xp.where(terms.call, 1.0, -1.0)


def forgone_income(xp: Any, terms: OptionTerms) -> Array:
    """Return what the holder loses in a year by not exercising. Only a loss makes exercise pay."""
    return sign_of(xp, terms) * (terms.dividend_yield * terms.spot - terms.rate * terms.strike)


def exercise_may_pay(xp: Any, terms: OptionTerms) -> Array:
    """Return whether, cash dividends aside, waiting forgoes income at any spot in the money."""
    earned = xp.where(terms.call, terms.dividend_yield, terms.rate)
    forgone = xp.where(terms.call, terms.rate, terms.dividend_yield)
    return terms.early & (earned > xp.minimum(forgone, 0.0))


def price_bounds(xp: Any, terms: OptionTerms) -> tuple[Array, Array]:
    """Return the lowest and highest prices that leave no arbitrage, whatever the volatility."""
    call, expiry, intrinsic = terms.call, terms.expiry, payoff(xp, terms)
    discount, yield_discount = xp.exp(-terms.rate * expiry), xp.exp(-terms.dividend_yield * expiry)
    # A spot that falls to 0 pays no more dividends, so a put cannot count on them.
    spot = xp.maximum(terms.spot - xp.where(call, terms.dividends, terms.escrowed), 0.0)
    forward = spot * yield_discount - terms.strike * discount
    least = xp.maximum(xp.where(call, forward, -forward), xp.where(terms.american, intrinsic, 0.0))
    factor = xp.maximum(xp.where(call, yield_discount, discount), xp.where(terms.early, 1.0, 0.0))
    return least, xp.where(expiry > 0, xp.where(call, terms.spot, terms.strike) * factor, intrinsic)
