"""Refines each option's tree, a level at a time, until its estimated error meets the tolerance.

A level has twice the steps of the one before, and about a quarter of its error. The result is
extrapolated from the last two. The estimate uses the last three, because beside an exercise
boundary some of the error is irregular, and two levels may agree by chance.

This is the host version of backends/kernels/binomial/trinomial/refine.cl. Change the two together.
"""

import itertools
from typing import Any

import numpy as np

from equikern.core.binomial import ToleranceRequest, ToleranceResult
from equikern.core.devices import Array
from equikern.workloads.binomial.device import DevicePricer
from equikern.workloads.binomial.tolerance.trees.grids import BASE_NODES
from equikern.workloads.binomial.tolerance.trees.rollback import LEAST_SPOT, roll_back
from equikern.workloads.binomial.tolerance.trees.stretches import BASE_STEPS, plan_stretches
from equikern.workloads.binomial.tolerance.trees.terms import Terms, column_of, take, terms_of

_LAST_LEVEL = 12
_MAX_WORK = 1e8
"""No tree follows one of this many steps of a node. The next would take a core 0.1 s or more."""
_BUMP = 5e-8
"""The rise in the volatility and the rate. It is so small that it seldom moves the boundary past
the spot, and large enough that rounding costs vega and rho under 1e-4 of the strike."""
_ROUNDING = 2e-13
"""The rounding error of a tree, as a share of the larger of the spot and the strike."""
_LATEST_SHARE, _EARLIER_SHARE = 1.0, 0.25
"""The estimate is the larger of these shares of the last change and of the one before it."""

_PART_STRETCHES = 2**15
"""The options that are planned together have about this many stretches in all."""
_PART_NODES = 2**20
"""The trees that are rolled back together have at most this many nodes, and usually a twentieth."""


def value_on_trees(pricer: DevicePricer, request: ToleranceRequest) -> ToleranceResult:
    if (found := pricer.price_to_tolerance(request)) is not None:
        return found
    xp = pricer.xp
    results = xp.zeros((7 if request.greeks else 2, request.count))
    live = xp.flatnonzero(xp.broadcast_to(xp.asarray(request.expiry) > 0, (request.count,)))
    size = _PART_STRETCHES // (16 + (request.events.table.shape[1] if request.events else 0))
    for first in range(0, len(live), size):
        rows = live[first : first + size]
        results[:, rows] = _Refinement(xp, request, rows).results()
    return ToleranceResult(results[0], results[1], tuple(results[2:]))


class _Refinement:
    """Some options of a request. Their measures are the time value, and any Greeks."""

    def __init__(self, xp: Any, request: ToleranceRequest, rows: Array) -> None:
        self._xp, self._request = xp, request
        self._terms = terms_of(xp, request, rows)
        self._stretches, self._today = plan_stretches(xp, self._terms, request.events, rows)
        self._payout = _payout(xp, request, rows)

    def results(self) -> Array:
        """Return the price, the error and any Greeks, with a column for each option."""
        xp, terms, count = self._xp, self._terms, len(self._payout)
        tolerance = self._request.tolerance / terms.unit
        level = first_level(xp, terms, self._stretches.steps.sum(axis=1), tolerance) + 2
        rows = xp.arange(count)
        first, work = self._measure(xp.tile(rows, 3), xp.concatenate([level - 2, level - 1, level]))
        (earlier, previous, latest), work = xp.split(first, 3, axis=1), work[-count:]

        best, error = xp.zeros((2, *latest.shape))
        priced, weights = xp.zeros(count, bool), _weights(xp, terms)[: len(latest)]
        while True:
            change = latest - previous
            estimate = xp.maximum(
                _LATEST_SHARE * abs(change), _EARLIER_SHARE * abs(previous - earlier)
            )
            estimate = xp.where(estimate >= 0, estimate * weights[:, rows] + _ROUNDING, xp.inf)
            kept = best[0, rows], error[0, rows]  # the price must not depend on the Greeks' needs
            best[:, rows], error[:, rows] = latest + change / 3, estimate
            best[0, rows] = xp.where(priced[rows], kept[0], best[0, rows])
            error[0, rows] = xp.where(priced[rows], kept[1], error[0, rows])
            met = error[:, rows] <= tolerance[rows]
            priced[rows] = met[0]
            more = ~met.all(axis=0) & (level < _LAST_LEVEL) & (work < _MAX_WORK)
            if not more.any():
                return self._in_money(best, error.max(axis=0))
            rows, level = rows[more], level[more] + 1
            earlier, previous = previous[:, more], latest[:, more]
            latest, work = self._measure(rows, level)

    def _measure(self, rows: Array, level: Array) -> tuple[Array, Array]:
        """Return the measures of these rows on trees of these levels, and each tree's work."""
        if not self._request.greeks:
            time_value, *_, work = self._roll_back(rows, level, self._xp.zeros_like(rows))
            return time_value[None], work
        xp = self._xp
        bumped = xp.arange(3 * len(rows)) // len(rows)
        found = self._roll_back(xp.tile(rows, 3), xp.tile(level, 3), bumped).reshape(5, 3, -1)
        vega_and_rho = (found[0, 1:] - found[0, 0]) / _BUMP
        return xp.concatenate([found[:4, 0], vega_and_rho]), found[4, 0]

    def _roll_back(self, rows: Array, level: Array, bumped: Array) -> Array:
        """Return the fields of `Outcome`. `bumped` is 1 for the volatility, and 2 for the rate."""
        xp, events = self._xp, self._request.events
        outcomes, order = xp.empty((5, len(rows))), xp.argsort(level)
        sizes = BASE_NODES * xp.exp2(level[order] / 2) + 16 * self._stretches.steps.shape[1]
        cuts = xp.flatnonzero(xp.diff(xp.cumsum(sizes) // _PART_NODES)) + 1
        for first, last in itertools.pairwise([0, *cuts.tolist(), len(rows)]):
            part = order[first:last]
            terms = take(self._terms, rows[part])
            terms = terms._replace(
                volatility=terms.volatility + _BUMP * (bumped[part] == 1),
                rate=terms.rate + _BUMP * (bumped[part] == 2),
            )
            plan = take(self._stretches, rows[part]), take(self._today, rows[part])
            with np.errstate(under="ignore"):
                found = roll_back(xp, terms, *plan, level[part], bool(events and events.escrowed))
            outcomes[:, part] = xp.stack(found)
        return outcomes

    def _in_money(self, best: Array, error: Array) -> Array:
        xp, terms, unit = self._xp, self._terms, self._terms.unit
        least = xp.where(terms.american, xp.maximum(self._payout, 0.0), 0.0)
        price = xp.fmax(self._payout + unit * best[0], least)
        columns = [price, unit * (error + LEAST_SPOT * (terms.spot < LEAST_SPOT))]
        if self._request.greeks:
            columns += [best[1], best[2] / unit, *(best[3:] * unit)]
        return xp.stack(columns)


def first_level(xp: Any, terms: Terms, steps: Array, tolerance: Array) -> Array:
    """Return the level to start from, so that the third tree usually meets the tolerance.

    `steps` are those of level 0.
    """
    strike, expiry = terms.strike, terms.expiry
    deviation = terms.volatility * xp.sqrt(expiry)
    rates = (abs(terms.rate) + abs(terms.dividend_yield)) * expiry * terms.has_boundary
    smooth = 0.1 * deviation + rates * abs(terms.carry) * expiry
    needed = xp.maximum(xp.sqrt(smooth * strike / tolerance), 100 * deviation**2)
    needed = xp.maximum(needed, (0.1 * rates * strike / tolerance) ** (2 / 3))
    level = xp.ceil(xp.log2(xp.maximum(needed / BASE_STEPS, 1.0))) - 2
    return xp.maximum(xp.minimum(level, 12 - xp.ceil(xp.log2(steps))), 2).astype(int)


def _payout(xp: Any, request: ToleranceRequest, rows: Array) -> Array:
    call, spot, strike = (
        column_of(xp, c, rows) for c in (request.call, request.spot, request.strike)
    )
    return xp.where(call, spot - strike, strike - spot)


def _weights(xp: Any, terms: Terms) -> Array:
    """Return what turns each measure's error into the price's unit, as `ToleranceResult` says."""
    one, strike = xp.ones(len(terms.strike)), terms.strike
    return xp.stack([one, 1e-3 * strike, 1e-5 * strike**2, 1e-3 * one, 1e-3 * one, 1e-3 * one])
