"""Refines each option's tree, a level at a time, until its estimated error meets the tolerance.

This is the host version of backends/kernels/binomial/trinomial/refine.cl. Change the two together.
"""

import itertools
from typing import Any

import numpy as np

from equikern.core.binomial import ToleranceRequest, ToleranceResult
from equikern.core.devices import Array
from equikern.workloads.binomial.device import DevicePricer
from equikern.workloads.binomial.tolerance.trees import estimates
from equikern.workloads.binomial.tolerance.trees.grids import BASE_NODES
from equikern.workloads.binomial.tolerance.trees.rollback import LEAST_SPOT, roll_back
from equikern.workloads.binomial.tolerance.trees.stretches import plan_stretches
from equikern.workloads.binomial.tolerance.trees.terms import Terms, fits_a_tree, take, terms_of

_LAST_LEVEL = 12
_MAX_WORK = 3e8
"""No tree follows one of this many steps of a node. The next would take a core 0.3 s or more."""
_FASTEST_FALL = 8.0
"""The Greeks are refined no further if their error must fall by more than this at each level."""
_BUMP = 5e-8
"""The rise in the volatility and the rate. It is so small that it seldom moves the boundary past
the spot, and large enough that rounding costs vega and rho under 1e-4 of the strike."""

_PART_STRETCHES = 2**15
"""The options that are planned together have about this many stretches in all."""
_PART_NODES = 2**20
"""The trees that are rolled back together have at most this many nodes, and usually a twentieth."""


def value_on_trees(pricer: DevicePricer, request: ToleranceRequest) -> ToleranceResult:
    """Return the plugin's results if it has kernels for the trees, or else use its namespace."""
    if (found := pricer.price_to_tolerance(request)) is not None:
        return found
    xp = pricer.xp
    results = xp.zeros((7 if request.greeks else 2, request.count))
    size = _PART_STRETCHES // (16 + (request.events.table.shape[1] if request.events else 0))
    # Terms such as a strike of 1e-300 overflow in products that are then clipped or unused.
    with np.errstate(all="ignore"):
        terms = terms_of(xp, request, xp.arange(request.count))
        # An option that no tree can hold keeps its payoff, and an unknown error.
        results[0], results[1] = xp.maximum(terms.payout, 0.0), xp.inf
        live = xp.flatnonzero(fits_a_tree(xp, terms))
        for first in range(0, len(live), size):
            rows = live[first : first + size]
            results[:, rows] = _Refinement(xp, request, take(terms, rows), rows).results()
    results[1] = xp.where(terms.expiry > 0, results[1], 0.0)
    return ToleranceResult(results[0], results[1], tuple(results[2:]))


class _Refinement:
    """Some options of a request. Their measures are the time value, and any Greeks."""

    def __init__(self, xp: Any, request: ToleranceRequest, terms: Terms, rows: Array) -> None:
        self._xp, self._request, self._terms = xp, request, terms
        self._escrowed = bool(request.events and request.events.escrowed)
        self._stretches, self._today = plan_stretches(xp, terms, request.events, rows)

    def results(self) -> Array:
        """Return the price, the error and any Greeks, with a column for each option."""
        xp, terms, count = self._xp, self._terms, len(self._terms.unit)
        tolerance = self._request.tolerance / terms.unit
        caution = estimates.caution_of(xp, terms, self._stretches, self._escrowed)
        rows, level = xp.arange(count), estimates.third_level(xp, terms, self._stretches)
        first, work = self._measure(xp.tile(rows, 3), xp.concatenate([level - 2, level - 1, level]))
        trees, work = xp.split(first, 3, axis=1), work[-count:]

        best, error = xp.zeros((len(first), count)), xp.full((len(first), count), xp.inf)
        while True:
            found, doubt = estimates.extrapolate(
                xp, take(terms, rows), take(caution, rows), level, trees
            )
            found[0], doubt[0] = estimates.blend(
                xp, (best[0, rows], error[0, rows]), (found[0], doubt[0]), tolerance[rows]
            )
            best[:, rows], error[:, rows] = found, doubt
            more = doubt[0] > tolerance[rows]
            if self._request.greeks:
                excess = doubt[1:].max(axis=0) / tolerance[rows]
                more |= (excess > 1) & (excess < _FASTEST_FALL ** (_LAST_LEVEL - level))
            more &= (level < _LAST_LEVEL) & (work < _MAX_WORK)
            if not more.any():
                return self._in_money(best, error.max(axis=0))
            rows, level = rows[more], level[more] + 1
            latest, work = self._measure(rows, level)
            trees = [trees[1][:, more], trees[2][:, more], latest]

    def _measure(self, rows: Array, level: Array) -> tuple[Array, Array]:
        """Return the measures of these rows on trees of these levels, and each tree's work."""
        xp = self._xp
        if not self._request.greeks:
            time_value, *_, work = self._roll_back(rows, level, xp.zeros_like(rows))
            return time_value[None], work
        bumped = xp.arange(3 * len(rows)) // len(rows)
        found = self._roll_back(xp.tile(rows, 3), xp.tile(level, 3), bumped).reshape(5, 3, -1)
        vega_and_rho = (found[0, 1:] - found[0, 0]) / _BUMP
        return xp.concatenate([found[:4, 0], vega_and_rho]), found[4, 0]

    def _roll_back(self, rows: Array, level: Array, bumped: Array) -> Array:
        """Return the fields of `Outcome`. `bumped` is 1 for the volatility, and 2 for the rate."""
        xp = self._xp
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
            outcomes[:, part] = xp.stack(roll_back(xp, terms, *plan, level[part], self._escrowed))
        return outcomes

    def _in_money(self, best: Array, error: Array) -> Array:
        xp, terms, unit = self._xp, self._terms, self._terms.unit
        least = xp.where(terms.american, xp.maximum(terms.payout, 0.0), 0.0)
        columns = [xp.fmax(terms.payout + unit * best[0], least)]
        columns += [unit * (error + LEAST_SPOT * (terms.spot < LEAST_SPOT))]
        if self._request.greeks:
            columns += [best[1], best[2] / unit, *(best[3:] * unit)]
        return xp.stack(columns)
