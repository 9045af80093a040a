"""Finds volatilities whose true prices are within the tolerance of the quotes.

Options with a closed form are inverted directly. The others take the usual search, which here ends
as soon as one more secant step is sure to land close enough to the quote.
"""

import copy
import math
from typing import Any, NamedTuple

from equikern.core.devices import Array
from equikern.workloads.binomial.implied import (
    MAX_ROUNDS,
    Problem,
    Search,
    Status,
    advance_search,
    begin_search,
    results_of,
)
from equikern.workloads.binomial.tolerance.closed_form import implied_by_formula
from equikern.workloads.binomial.tolerance.routes import PricingMethod
from equikern.workloads.binomial.tolerance.valuation import ToleranceValuation

_CLOSED_FORM = float(PricingMethod.CLOSED_FORM)
_SEARCH_SHARE = 0.2
"""The search may miss the quote by this share of the tolerance, and the prices get the rest."""
_ROUGH = 100.0
"""The first guess is a few percent off, so its price may have this many times the tolerance."""
_CLOSE = 1e-4
"""Even where the price hardly moves, the search goes on to this share of the volatility."""
_CLOSED = 1e-11
"""A bracket this narrow holds a jump in the price, and ends the search."""


class _Outcome(NamedTuple):
    excess: Array
    """The last price, less the quote."""
    error: Array
    """For a solved row, how far its true price may be from the quote."""


def solve(valuation: ToleranceValuation, quotes: Array) -> list[Array]:
    """Return the volatilities and the statuses."""
    pricer, terms, (least, most) = valuation.pricer, valuation.terms, valuation.methods
    if least == _CLOSED_FORM:
        by_formula = implied_by_formula(pricer, terms, quotes, valuation.dtype)
        if most == _CLOSED_FORM:
            return list(by_formula)
        (quotes,) = pricer.elementwise(_unless_formula, valuation.method, quotes)
    found, valuation.error = _search(valuation, quotes)
    if least == _CLOSED_FORM:
        return valuation.merge(by_formula, found)
    return found


def _search(whole: ToleranceValuation, quotes: Array) -> tuple[list[Array], Array]:
    valuation, pricer = copy.copy(whole), whole.pricer
    valuation.aim, allowed = whole.aim * (1 - _SEARCH_SHARE), whole.aim * _SEARCH_SHARE
    problem, search = begin_search(valuation, quotes)
    start = quotes, whole.method, whole.aim, problem.floor, search.status
    quotes, status, *first = pricer.elementwise(_begin, *start)
    search, outcome = search._replace(status=status), _Outcome(*first)
    most = valuation.resolution.max_deviation
    aim = valuation.aim
    for done in range(MAX_ROUNDS):
        if not pricer.device.extremes([search.expiry])[0, 1] > 0:
            return results_of(valuation, search), outcome.error
        valuation.aim = aim if done else aim * _ROUGH
        priced, _ = valuation.value(False, volatility=search.guess, expiry=search.expiry)
        given = priced.price, priced.error, quotes, allowed, most, problem, search, outcome
        state = pricer.vectorised(_advance if done else _advance_roughly, *given)
        search, outcome = Search(*state[:-2]), _Outcome(*state[-2:])
    raise ArithmeticError("its prices are too erratic to solve for a volatility")


def _begin(
    xp: Any, quotes: Array, method: Array, tolerance: Array, floor: Array, status: Array
) -> list[Array]:
    """Return the quotes, the statuses, and an `_Outcome` with an entry for each quote."""
    # A tree's price at zero volatility is itself only within the tolerance.
    on_floor = (method == float(PricingMethod.TREE)) & (quotes >= floor - tolerance)
    below = status == float(Status.BELOW_INTRINSIC)
    status = xp.where(below & on_floor, float(Status.NO_TIME_VALUE), status)
    return [quotes, status, status * math.nan, status * 0.0]


def _advance(
    xp: Any,
    prices: Array,
    price_error: Array,
    quotes: Array,
    allowed: Array,
    most: Array,
    problem: Problem,
    search: Search,
    outcome: _Outcome,
) -> list[Array]:
    after = advance_search(xp, prices, most, most, _CLOSED, *problem, *search)
    tried, excess = search.guess, prices - quotes
    apart = tried - search.last
    slope = (excess - outcome.excess) / apart
    step, flat = -excess / slope, prices <= problem.floor
    # A secant's error shrinks at least as fast as its steps do, and as its points draw together.
    # Just off the exercise boundary, though, the price is curved on the scale of its time value.
    curved = xp.abs(excess - outcome.excess) / (prices - problem.floor)
    shrinking = xp.maximum(4 * xp.abs(step / apart), xp.maximum(10 * xp.abs(apart) / tried, curved))
    expected = xp.abs(excess) * shrinking
    lands = (slope > 0) & (xp.abs(step) <= _CLOSE * tried) & (expected <= allowed) & ~flat
    stays = (xp.abs(excess) <= allowed) & (after.high - after.low <= _CLOSE * tried)
    ends = search.unsolved & (lands | stays)
    unsolved = after.unsolved & ~ends
    found = xp.where(ends, xp.where(lands, tried + step, tried), after.found)
    after = after._replace(
        unsolved=unsolved,
        expiry=xp.where(unsolved, after.expiry, 0.0),
        guess=xp.where(unsolved, after.guess, 0.0),
        found=found,
        status=xp.where(ends, search.status, after.status),
    )
    error = price_error + xp.where(lands, expected, xp.abs(excess))
    solved = search.unsolved & (found >= 0)
    return [*after, xp.where(flat, outcome.excess, excess), xp.where(solved, error, outcome.error)]


def _advance_roughly(
    xp: Any,
    prices: Array,
    price_error: Array,
    quotes: Array,
    allowed: Array,
    most: Array,
    problem: Problem,
    search: Search,
    outcome: _Outcome,
) -> list[Array]:
    """Take a step that cannot end the search, or none if the price may be on the wrong side."""
    after = advance_search(xp, prices, most, most, _CLOSED, *problem, *search)
    clear = (xp.abs(prices - quotes) > 2 * price_error) & after.unsolved
    return [*(xp.where(clear, *pair) for pair in zip(after, search, strict=True)), *outcome]


def _unless_formula(xp: Any, method: Array, quotes: Array) -> list[Array]:
    """Blank the quotes that are already solved, so that the search skips them."""
    return [xp.where(method == _CLOSED_FORM, math.nan, quotes)]
