"""Solves for the puts' exercise boundaries, by Newton's method on the smooth pasting condition.

At each node, 1 + delta must be 0 on the boundary. An array of depths has the shape (nodes, puts).
This is the array version of backends/kernels/binomial/integral/boundary.h. Change the two together.
"""

from typing import Any, NamedTuple

from equikern.core.devices import Array
from equikern.core.integral import (
    DEPTH_AT_EXPIRY,
    GREEKS_FACTOR,
    GREEKS_SQUARED_STEP,
    MAX_CHANGE,
    MAX_DEPTH,
    MAX_EARLY_RISE,
    MAX_NEWTON_STEPS,
    MIN_DEPTH,
    NEWTON_SHARE,
    REACH,
    UNCANCELLED,
    Scheme,
)
from equikern.workloads.binomial.tolerance.integral.puts import Puts
from equikern.workloads.binomial.tolerance.integral.tails import (
    density,
    probability,
    product,
    total,
)


class Boundary(NamedTuple):
    depths: Array
    error: Array
    """An estimate for the price at any spot. Most of it is the change since the previous scheme."""
    own_error: Array
    """What this scheme alone suggests, without the puts' fixed error."""
    shifts: Array
    """For Greeks, the depths' derivatives by the volatility and the rate: (nodes, 2, puts)."""


def first_guess(xp: Any, puts: Puts, times: Array) -> Array:
    """Blend the boundary near expiry with the perpetual put's. It is usually within 15%."""
    rate, volatility, drift, times = puts.rate, puts.volatility, puts.drift, times[:, None]
    root, speed = xp.sqrt(times), xp.sqrt(drift * drift + 2 * rate)
    exponent = xp.where(drift > 0, speed + drift, 2 * rate / (speed - drift)) / volatility
    limit = puts.log_limit / volatility
    perpetual = limit + xp.log(1 + 1 / xp.maximum(exponent, 1e-30)) / volatility
    income = 2.4 * xp.maximum(rate - puts.dividend_yield, 0.0) * root / volatility
    tail = xp.sqrt(1.8 * xp.log(1 + 1 / (income + 3.2 * rate * times + 1e-300)))
    early = xp.maximum(tail + 0.3 * volatility * root + limit / root, 0.0)
    early = xp.sqrt(xp.sqrt(early**4 + 0.2))
    return early / xp.sqrt(1 + times * (early / perpetual) ** 2)


def solve_boundary(
    xp: Any, puts: Puts, scheme: Scheme, previous: Array, previous_error: Array, greeks: bool
) -> Boundary:
    """Solve on `scheme`, starting from the depths and the `own_error` of the one before it."""
    start, shares = product(scheme.from_previous, previous), scheme.shares[:, None]
    depths = xp.clip(start, MIN_DEPTH, MAX_DEPTH)
    least, most = xp.minimum(previous[0], DEPTH_AT_EXPIRY), MAX_EARLY_RISE * previous[0]
    depths[: scheme.earlier] = xp.clip(start[: scheme.earlier], least, most)
    shifts = xp.zeros((len(start), 2 * greeks, start.shape[1]))
    incomes = xp.empty_like(depths)
    left, rows = xp.zeros(start.shape[1]), xp.arange(start.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        some, old = puts.take(rows), depths[:, rows]
        solved = _eliminate(_linearise(xp, some, scheme, old, greeks))
        step, shifts[..., rows] = solved[:, 0], solved[:, 1:]
        depths[:, rows] = new = old + xp.clip(step, -MAX_CHANGE * old, MAX_CHANGE * old)
        squares = shares * step * step
        incomes[:, rows] = income = _income(xp, some, scheme, old)
        left[rows] = total(income * squares * xp.maximum(new, 1.0))
        going = left[rows] > some.tolerance * NEWTON_SHARE
        if greeks:
            going |= total(squares) > GREEKS_SQUARED_STEP
        if not (rows := rows[going]).size:
            break
    changes = incomes * (depths - start)
    moved = xp.abs(product(scheme.probes, changes)).max(axis=0)
    moved += UNCANCELLED / len(depths) * total(shares * xp.abs(changes))
    quadrature = scheme.premium_error * (puts.rate + xp.abs(puts.dividend_yield))
    own, credible = moved + left + quadrature, scheme.least_ratio * previous_error
    error = xp.where(credible > own, credible, own)
    if greeks:
        error *= _magnification(xp, puts, depths[-1])
    return Boundary(depths, error + puts.fixed_error, own, shifts)


def _magnification(xp: Any, puts: Puts, depth: Array) -> Array:
    """Return the Greeks' errors over the price's, in case two schemes' Greeks agree by chance."""
    per_rate = puts.years / (puts.rate + xp.abs(puts.dividend_yield))
    near = xp.abs((puts.log_spot - puts.log_limit) / puts.volatility + depth) < REACH
    per_time = xp.where(near, 1 / xp.minimum(puts.years, 100 * puts.volatility**2), 0.0)
    return xp.maximum(GREEKS_FACTOR * xp.maximum(per_rate, per_time), 1.0)


def _income(xp: Any, puts: Puts, scheme: Scheme, depths: Array) -> Array:
    """Return what exercise earns on the boundary in a unit of time."""
    spot = xp.exp(puts.log_limit - puts.volatility * xp.sqrt(scheme.times)[:, None] * depths)
    return xp.abs(puts.rate - puts.dividend_yield * spot)


def _linearise(xp: Any, puts: Puts, scheme: Scheme, depths: Array, greeks: bool) -> Array:
    """Return a row for each node: the Jacobian, minus the residual, and minus its derivatives."""
    rate, dividend_yield, volatility = puts.rate, puts.dividend_yield, puts.volatility
    times, (wait, weight, basis) = scheme.times[:, None], scheme.equation
    wait, weight, root_time = wait[..., None], weight[..., None], xp.sqrt(times)
    root, drift, own = xp.sqrt(wait), puts.drift, root_time * depths
    log_spot = puts.log_limit - volatility * own

    european_d1 = log_spot / (volatility * root_time) + (drift + volatility) * root_time
    european_density = density(xp, european_d1, -dividend_yield * times)
    european = probability(xp, european_d1, -dividend_yield * times, european_density)

    deviation, kept = volatility * root, -dividend_yield * wait
    d2 = (product(basis, depths) - own) / root + drift * root
    d1, per_deviation = d2 + deviation, weight / deviation
    stock_density = density(xp, d1, kept)
    stock = weight * probability(xp, d1, kept, stock_density) + per_deviation * stock_density
    bond = per_deviation * density(xp, d2, -rate * wait - log_spot)
    by_d1 = dividend_yield * stock_density * (weight - per_deviation * d1)
    by_d2 = rate * bond * d2
    by_point = (by_d1 + by_d2) / root
    stocks, bonds = total(stock), total(bond)
    by_level = rate * bonds + european_density / (volatility * root_time)

    matrix = total(each[:, None] * at[..., None] for each, at in zip(by_point, basis, strict=True))
    nodes = xp.arange(len(depths))
    matrix[nodes, nodes] -= (total(by_point) + volatility * by_level) * root_time
    sides = [european + dividend_yield * stocks - rate * bonds]
    if greeks:
        european_d2 = european_d1 - volatility * root_time
        flux = rate * bond - dividend_yield * per_deviation * stock_density
        by_volatility = total(flux - by_d1 * d2 - by_d2 * d1) - european_density * european_d2
        by_carry = (total(by_point * wait) + european_density * root_time) / volatility
        by_rate = by_carry - bonds + rate * total(bond * wait)
        by_yield = stocks - by_carry - dividend_yield * total(stock * wait) - european * times
        by_rate = xp.where(puts.call, by_yield, by_rate) + by_level * limit_shift(xp, puts)
        sides += [by_volatility / volatility, by_rate]
    return xp.concatenate([matrix, -xp.stack(sides, axis=1)], axis=1)


def limit_shift(xp: Any, puts: Puts) -> Array:
    """Return the derivative of `log_limit` by the option's rate."""
    shift = xp.where(puts.call, -1 / puts.dividend_yield, 1 / puts.rate)
    return xp.where(puts.dividend_yield > puts.rate, shift, 0.0)


def _eliminate(system: Array) -> Array:
    """Solve in place. The matrix is nearly triangular, as time runs one way, so needs no pivots."""
    count = len(system)
    for i in range(count):
        system[i, i + 1 :] /= system[i, i]
        system[i + 1 :, i + 1 :] -= system[i + 1 :, i, None] * system[i, i + 1 :]
    for i in reversed(range(1, count)):
        system[:i, count:] -= system[:i, i, None] * system[i, count:]
    return system[:, count:]
