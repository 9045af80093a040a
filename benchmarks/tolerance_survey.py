"""Checks the promise of `tolerance=` on wide random contracts, against an independent oracle.

    python benchmarks/tolerance_survey.py [--backend opencl] [--cache truth.npz] [--list 10]

The promise holds if 99.9% of the rows are within the tolerance with no warning, and no row without
a warning is off by over twice the tolerance. The true values need Numba, and about 20 minutes of a
core, so `--cache` keeps them.
"""

import argparse
import math
import warnings
from typing import NamedTuple

import numpy as np
from wide_contracts import MOST_DEVIATION
from wide_truth import GREEKS_ACCURACY, TERMS, contract_in, oracle, select, survey_table

import equikern as ek
from equikern.conformance.binomial.model.option import Option
from equikern.conformance.binomial.model.truth import ALLOWANCES, FIELDS

COUNT = 20_000
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
FINEST_FOR_TREES = 1e-4
FOR_GREEKS = 1e-5
"""Greeks and implied volatilities are judged at this tolerance, and on trees at their finest."""
LEAST_SHARE = 0.999
MOST_MISS = 2.0
MOST_DOUBT = 0.25
"""The oracle settles a row if its own estimate of its error is at most this share of the limit."""
LINEAR_MOVE = 2e-5
"""Within this share of a volatility, vega gives the true price to about 1e-7."""
HEADINGS = (
    "backend | tolerance | method | rows | unsettled | warned | within, unwarned | worst unwarned"
)


class Outcome(NamedTuple):
    """How each row fared. `miss`, `doubt` and `estimate` are in units of the error allowed."""

    miss: np.ndarray
    doubt: np.ndarray
    warned: np.ndarray
    method: np.ndarray
    estimate: np.ndarray | None = None


def batches(table):
    """Yield the rows that one call can take, and its arguments. Empty schedules are left out."""
    paying, dated = table["dividends"][..., 1].any(axis=1), table["exercise"] == "bermudan"
    kinds = np.array([paying, dated, table["dividend_model"] == "escrowed"]).T
    for kind in np.unique(kinds, axis=0):
        rows = np.flatnonzero((kinds == kind).all(axis=1))
        names = [*TERMS, *["dividends"] * int(kind[0]), *["exercise_times"] * int(kind[1])]
        model = "escrowed" if kind[2] else "spot"
        yield rows, {name: table[name][rows] for name in names}, {"dividend_model": model}


def call(function, terms, settings):
    """Return a function's results as columns, and whether it gave a warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = np.column_stack(function(**terms, **settings))
    return found, any(issubclass(each.category, ek.AccuracyWarning) for each in caught)


def warned_rows(function, terms, settings):
    """Find the rows that draw a warning, by halving a batch that does."""
    count = len(terms["spot"])
    if count == 1:
        return np.ones(1, bool)
    parts = [select(terms, rows) for rows in np.array_split(np.arange(count), 2)]
    return np.concatenate(
        [
            warned_rows(function, part, settings)
            if call(function, part, settings)[1]
            else np.zeros(len(part["spot"]), bool)
            for part in parts
        ]
    )


def run(function, table, settings):
    """Return a function's results for every row of a table, and the rows that draw a warning."""
    parts = []
    for rows, terms, model in batches(table):
        if function is ek.implied_volatility:
            del terms["volatility"]
            terms["price"] = table["values"][rows, 0]
        found, warns = call(function, terms, settings | model)
        doubted = np.zeros(len(rows), bool)
        if function is ek.price_with_error:
            doubted = found[:, 1] > settings["tolerance"]
            assert warns == doubted.any(), "a warning must come exactly with too large an error"
        elif warns:
            doubted = warned_rows(function, terms, settings | model)
        parts.append((rows, found, doubted))
    order, found, warned = map(np.concatenate, zip(*parts, strict=True))
    return found[order.argsort()], warned[order.argsort()]


def prices(table, settings):
    found, warned = run(ek.price_with_error, table, settings)
    (price, error, method), tolerance = found.T, settings["tolerance"]
    miss, doubt = np.abs(price - table["values"][:, 0]), table["errors"][:, 0]
    return Outcome(miss / tolerance, doubt / tolerance, warned, method, error / tolerance)


def greeks(table, settings):
    """Judge each row by the worst of its price and its Greeks."""
    found, warned = run(ek.greeks, table, settings)
    allowed = settings["tolerance"] * ALLOWANCES
    miss, doubt = np.abs(found - table["values"]) / allowed, table["errors"] / allowed
    return Outcome(miss.max(axis=1), doubt.max(axis=1), warned, prices(table, settings).method)


def volatilities(table, settings):
    """Price each implied volatility with the oracle. A refused quote must be beyond a limit."""
    found, warned = run(ek.implied_volatility, table, settings)
    (volatility, status), quotes = found.T, table["values"][:, 0]
    above = status == ek.Status.ABOVE_MAXIMUM
    volatility = np.where(above, MOST_DEVIATION / np.sqrt(table["expiry"]), volatility)
    rows = [contract_in(table, i) | {"volatility": each} for i, each in enumerate(volatility)]
    move, vega = volatility - table["volatility"], FIELDS.index("vega")
    true = quotes + move * table["values"][:, vega]
    doubt = table["errors"][:, 0] + np.abs(move) * table["errors"][:, vega]
    for row in np.flatnonzero(~(volatility > 0)):
        true[row], doubt[row] = without_volatility(rows[row]), 0
    solved = np.flatnonzero((volatility > 0) & (np.abs(move) > LINEAR_MOVE * volatility))
    true[solved], doubt[solved] = oracle([rows[i] for i in solved], GREEKS_ACCURACY)[..., 0]
    misses = [np.abs(true - quotes), true - quotes]
    miss = np.select([status == ek.Status.OK, above], misses, quotes - true).clip(0)
    tolerance = settings["tolerance"]
    return Outcome(miss / tolerance, doubt / tolerance, warned, prices(table, settings).method)


def without_volatility(row):
    """Return the most that exercise pays along the forward's path."""
    option = Option.of(row)
    times = np.array([option.expiry, *option.exercise_times])
    ex_dates = sorted({time for time, _ in option.dividends})
    if option.american:
        either_side = [*ex_dates, *(math.nextafter(time, -1) for time in ex_dates)]
        times = np.append(np.linspace(0, option.expiry, 2**15), either_side)
    left = np.maximum(option.spot - sum(option.paid(t) * (times >= t) for t in ex_dates), 0)
    stock, bond = np.exp(-option.dividend_yield * times), np.exp(-option.rate * times)
    return max((option.sign * (left * stock - option.strike * bond)).max(), 0)


def summary(outcome, rows):
    """Return the cells of one line of a table, the last of which says if the promise holds."""
    settled = rows & (outcome.doubt <= MOST_DOUBT)
    quiet = settled & ~outcome.warned
    share = (quiet & (outcome.miss <= 1)).sum() / max(settled.sum(), 1)
    worst = outcome.miss[quiet].max(initial=0)
    cells = [rows.sum(), (rows & ~settled).sum(), (rows & outcome.warned).sum()]
    cells += [f"{share:.3%}", f"{worst:.2f}"]
    if outcome.estimate is not None:
        cells.append((settled & (outcome.estimate < outcome.miss - outcome.doubt)).sum())
    verdict = "holds" if share >= LEAST_SHARE and worst <= MOST_MISS else "BROKEN"
    return [*cells, verdict if settled.any() else "unknown"]


def report(title, judge, passes, backend, listed):
    """Print a table with a line for each tolerance and method, and then the worst rows."""
    headings = HEADINGS + " | `.error` too small" * (judge is prices) + " | promise"
    print(f"\n{title}\n\n| {headings} |\n|{' --- |' * (headings.count('|') + 1)}")
    worst = []
    for tolerance, table in (each for each in passes if len(each[1]["spot"])):
        outcome = judge(table, {"tolerance": tolerance, "backend": backend})
        groups = {each.name.lower(): outcome.method == each for each in ek.PricingMethod}
        beyond = groups["tree"] & (tolerance < FINEST_FOR_TREES)
        for name, rows in (groups | {"all": ~beyond}).items():
            *cells, verdict = summary(outcome, rows)
            verdict = "none made" if (rows & beyond).any() else verdict
            if rows.any():
                print(f"| {backend} | {tolerance:.0e} | {name}", *cells, f"{verdict} |", sep=" | ")
        failed = (outcome.doubt <= MOST_DOUBT) & ~(outcome.miss <= 1) | outcome.warned
        badness = np.where(outcome.warned, 0, outcome.miss)
        for row in sorted(np.flatnonzero(failed), key=lambda row: -badness[row])[:listed]:
            true = dict(zip(FIELDS, table["values"][row].tolist(), strict=True))
            worst.append(
                f"- Contract {table['number'][row]} at {tolerance:.0e}, by "
                f"{ek.PricingMethod(outcome.method[row]).name}: {outcome.miss[row]:.2f} of the "
                f"limit{', warned' * bool(outcome.warned[row])}. {contract_in(table, row)} is "
                f"worth {true if judge is greeks else true['price']}."
            )
    print("", *worst, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=COUNT)
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", help="a .npz file of true values, which is made or extended")
    parser.add_argument("--only", choices=["prices", "greeks", "implied"])
    parser.add_argument("--list", type=int, default=0, help="list this many failures of each pass")
    settings = parser.parse_args()

    table = survey_table(settings.count, settings.seed, settings.cache)
    for_tree = (table["exercise"] == "bermudan") | (table["solver"] == "differences")
    sampled = ~np.isnan(table["values"][:, 1])
    every = [(each, select(table, ~for_tree | (each >= FINEST_FOR_TREES))) for each in TOLERANCES]
    some = [
        (FOR_GREEKS, select(table, sampled & ~for_tree)),
        (FINEST_FOR_TREES, select(table, sampled & for_tree)),
    ]
    print(f"{settings.count:,} contracts. An error is given as a multiple of the one allowed.")
    for name, title, judge, passes in [
        ("prices", "Prices", prices, every),
        ("greeks", "Greeks, by the worst of each row", greeks, some),
        ("implied", "Implied volatilities, by their true prices", volatilities, some),
    ]:
        if settings.only in (None, name):
            report(title, judge, passes, settings.backend, settings.list)


if __name__ == "__main__":
    main()
