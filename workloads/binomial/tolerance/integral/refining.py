"""Takes each option through ever finer schemes, until two in a row agree to within the tolerance.

This is the array version of backends/kernels/binomial/integral/refine.cl. Change the two together.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from equikern.core.binomial import ToleranceRequest, ToleranceResult
from equikern.core.devices import Array
from equikern.core.integral import NODES, Quadrature, Scheme, scheme
from equikern.workloads.binomial.device import DevicePricer
from equikern.workloads.binomial.payoffs import COLUMNS
from equikern.workloads.binomial.tolerance.integral.boundary import first_guess, solve_boundary
from equikern.workloads.binomial.tolerance.integral.premium import value_puts
from equikern.workloads.binomial.tolerance.integral.puts import (
    as_puts,
    option_greeks,
    option_price,
)

_POINTS_IN_CACHE, _POINTS_ON_A_DEVICE = 2**14, 2**21
"""How many points of the integrals are computed at once. About 25 arrays of this size are live."""


def value_by_integral(pricer: DevicePricer, request: ToleranceRequest) -> ToleranceResult:
    if (found := pricer.price_to_tolerance(request)) is not None:
        return found
    xp, count, greeks = pricer.xp, request.count, request.greeks
    columns = {n: xp.broadcast_to(xp.asarray(getattr(request, n)), (count,)) for n in COLUMNS}
    rows = xp.flatnonzero(columns["expiry"] > 0)
    puts = as_puts(xp, replace(request, **{name: each[rows] for name, each in columns.items()}))
    strike, results = columns["strike"][rows], xp.zeros((7 if greeks else 2, count))
    depths, errors = first_guess(xp, puts, xp.asarray(scheme(0).times)), xp.zeros(rows.size)
    most_points = _POINTS_IN_CACHE if xp is np else _POINTS_ON_A_DEVICE
    for level in range(len(NODES)):
        if not rows.size:
            break
        points, finer = _on_device(xp, scheme(level)), xp.empty((NODES[level], rows.size))
        pending, size = xp.ones(rows.size, dtype=bool), most_points // points.equation.wait.size
        for start in range(0, rows.size, size):
            part = slice(start, start + size)
            some, at = puts.take(part), rows[part]
            boundary = solve_boundary(xp, some, points, depths[:, part], errors[part], greeks)
            finer[:, part], error, errors[part], _ = boundary
            if level or greeks:
                value = value_puts(xp, some, points, boundary, greeks)
                if greeks:
                    found = xp.stack(option_greeks(xp, some, value))
                    moved = _greeks_error(xp, found - results[2:, at], strike[part])
                    results[2:, at], error = found, xp.maximum(error, moved / some.scale)
                results[0, at], results[1, at] = option_price(xp, some, value), error * some.scale
                pending[part] = ~(error <= some.tolerance) | (level == 0)
        rows, puts, strike = rows[pending], puts.take(pending), strike[pending]
        depths, errors = finer[:, pending], errors[pending]
    sound = xp.isfinite(results).all(axis=0)
    price, error, *found = xp.where(sound, results, 0.0)
    return ToleranceResult(price, xp.where(sound, error, math.inf), found)


def _greeks_error(xp: Any, changes: Array, strike: Array) -> Array:
    """Put the changes in the five Greeks in the price's unit, as `ToleranceResult.error` does."""
    delta, gamma, *others = xp.abs(changes)
    return xp.stack([delta * strike, gamma * strike * strike / 100, *others]).max(axis=0) / 1000


def _on_device(xp: Any, points: Scheme) -> Scheme:
    arrays = {n: xp.asarray(v) for n, v in vars(points).items() if isinstance(v, np.ndarray)}
    equation, premium = (Quadrature(*map(xp.asarray, q)) for q in (points.equation, points.premium))
    return replace(points, **arrays, equation=equation, premium=premium)
