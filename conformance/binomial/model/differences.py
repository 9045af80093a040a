"""Values one option by finite differences, with every dividend and exercise date at its own time.

Each stretch between two dates has its own grid, which is finest where the spot is most likely to
be. Spots and values are discounted to today, as `stepping.py` describes.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from equikern.conformance.binomial.model.grids import Curve, Grid, grids, interpolant
from equikern.conformance.binomial.model.option import Option
from equikern.conformance.binomial.model.stepping import Exercise

RollBack = Callable[[np.ndarray, np.ndarray, np.ndarray, float, Exercise], np.ndarray]

_SPACING = 0.1
_STEPS = 32
"""These two are for level 0. Each level halves the spacing and doubles the steps."""
_KINK_CORE = 0.02
"""The nodes crowd within this share of a stretch's deviation around a kink."""
_KINK_SCAN = 256
"""Two scans of this many spots find a kink to well within that core."""


def solve(option: Option, level: int, roll_back: RollBack) -> tuple[float, float, float]:
    """Return the price, delta and gamma. No dividend or exercise date may be today."""
    dates = {0.0, option.expiry, *option.exercise_times, *(time for time, _ in option.dividends)}
    stretches = list(itertools.pairwise(sorted(dates)))
    value = _exercise_value(option, option.expiry, or_else=np.zeros_like)
    for (start, end), grid in reversed([*zip(stretches, grids(option, stretches), strict=True)]):
        value = _before(option, end, value)
        if option.exercisable:
            grid = _crowded_at_the_kink(option, start, end, value, grid)
        nodes, values = grid.sample(value, _SPACING / 2**level, growing=option.sign > 0)
        steps = math.ceil(_STEPS * max(math.sqrt(1 - start / end), 0.25)) * 2**level
        # The steps are short after a kink, and before the time at which values are read.
        times = end - (end - start) * np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2
        terms = Exercise(
            float(option.sign * option.exercisable),
            option.strike,
            option.escrow(start),
            option.rate,
            option.dividend_yield,
        )
        values = roll_back(nodes, values, times, option.volatility, terms)
        value = interpolant(nodes, values)
    return _read_off(option, nodes, values)


def _exercise_value(option: Option, time: float, or_else: Curve, due: float = 0.0) -> Curve:
    """Return the better of a curve and exercise. `due` is about to leave the escrow."""
    kept, bond = math.exp(-option.dividend_yield * time), math.exp(-option.rate * time)
    cash = (option.escrow(time) + due) * kept - option.strike * bond
    return lambda spots: np.maximum(or_else(spots), option.sign * (spots * kept + cash))


def _before(option: Option, time: float, after: Curve) -> Curve:
    """Return the value just before the events of one date."""
    held = _exercise_value(option, time, after) if time in option.exercise_times else after
    drop = option.drop(time)

    def dropped(spots: np.ndarray) -> np.ndarray:
        return held(np.maximum(spots - drop, 0))

    if option.american:
        return _exercise_value(option, time, dropped, due=option.paid(time) - drop)
    return dropped


def _crowded_at_the_kink(
    option: Option, start: float, end: float, value: Curve, grid: Grid
) -> Grid:
    """Refine a grid where the value leaves the payoff.

    A sampled kink ripples, and exercise would fill the troughs, at a cost of the spacing squared.
    """
    payoff = _exercise_value(option, end, np.zeros_like, option.escrow(start) - option.escrow(end))
    lowest, highest = grid.places(np.array([-grid.down, grid.up]))
    logs = grid.logs(np.linspace(lowest, highest, _KINK_SCAN))
    for _ in range(2):
        spots = grid.centre * np.exp(logs)
        edges = np.flatnonzero(np.diff(value(spots) < payoff(spots) * (1 + 1e-12)))
        if not len(edges):
            return grid
        nearest = edges[np.abs(logs[edges]).argmin()]
        logs = np.linspace(logs[nearest], logs[nearest + 1], _KINK_SCAN)
    core = _KINK_CORE * option.volatility * math.sqrt(end - start)
    return grid._replace(kink=logs.mean(), kink_core=core)


def _read_off(option: Option, nodes: np.ndarray, values: np.ndarray) -> tuple[float, float, float]:
    """Differentiate at today's spot, through the nearest nodes at which the option is held."""
    escrow = option.escrow(0.0)
    gains = values - option.sign * (nodes + escrow - option.strike)
    exercised = option.exercisable & (
        np.abs(gains) <= 4 * np.spacing(nodes + escrow + option.strike)
    )
    here = int(np.abs(nodes - (option.spot - escrow)).argmin())
    if exercised[here]:
        return option.payoff, option.sign, 0.0
    firsts = [here - back for back in (2, 1, 3, 0, 4)]
    first = next((each for each in firsts if not exercised[each : each + 5].any()), here - 2)
    cell, near = nodes[here + 1] - nodes[here], slice(first, first + 5)
    fit = np.polyfit((nodes[near] - nodes[here]) / cell, values[near] - values[here], 4)
    return values[here], fit[-2] / cell, 2 * fit[-3] / cell**2
