"""Lays out the nodes of finite differences, and moves values between nodes and curves."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from equikern.conformance.binomial.model.option import Option

Curve = Callable[[np.ndarray], np.ndarray]

_DEVIATIONS = 6.5
WIDEST = 20.0
"""The spot is a martingale, so it rises by this many e-folds with a chance of at most 2e-9."""
_SAMPLES = 16
"""A kink is located to this fraction of a cell, which divides its error by the square."""
_KINK_WEIGHT = 0.25
"""How many nodes a kink draws, as a share of those that the centre does."""


class Grid(NamedTuple):
    """Nodes that crowd around a centre, and perhaps a kink. Distances are logs, from the centre."""

    centre: float
    core: float
    """The spacing is even within this distance, and grows in proportion beyond it."""
    down: float
    up: float
    kink: float = 0.0
    kink_core: float = math.inf

    def places(self, logs: np.ndarray) -> np.ndarray:
        """Return the coordinate in which the nodes are evenly spaced. It is 0 at the centre."""
        drawn = np.arcsinh((logs - self.kink) / self.kink_core)
        drawn += math.asinh(self.kink / self.kink_core)
        return np.asarray(np.arcsinh(logs / self.core) + _KINK_WEIGHT * drawn)

    def logs(self, places: np.ndarray) -> np.ndarray:
        """Invert `places`, by Newton's method from a table."""
        if self.kink_core == math.inf:
            return np.asarray(self.core * np.sinh(places))
        steps = np.sinh(np.linspace(-12, 12, 2001))
        table = np.union1d(self.core * steps, self.kink + self.kink_core * steps)
        logs = np.interp(places, self.places(table), table)
        for _ in range(2):
            drawn = _KINK_WEIGHT / np.sqrt((logs - self.kink) ** 2 + self.kink_core**2)
            logs -= (self.places(logs) - places) / (1 / np.sqrt(logs**2 + self.core**2) + drawn)
        return np.asarray(logs)

    def sample(self, curve: Curve, spacing: float, growing: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes, and a curve's values there under a filter that keeps cubics."""
        down, up = np.ceil(np.abs(self.places(np.array([-self.down, self.up]))) / spacing)
        offsets = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        places = np.arange(-down, up + 1), np.add.outer(np.arange(-down - 2, up + 2), offsets)
        nodes, spots = (self.centre * np.exp(self.logs(spacing * each)) for each in places)
        # A call grows as the spot does, which is far from a cubic, so that is divided out first.
        growth = growing / self.centre
        samples = curve(spots) / (1 + growth * spots)
        weights = _lagrange([-1.0, 0.0, 1.0, 2.0], offsets)
        parts = (samples[3 - k : len(samples) - k] @ weights[k] for k in range(4))
        return nodes, sum(parts) / _SAMPLES * (1 + growth * nodes)


def grids(option: Option, stretches: list[tuple[float, float]]) -> list[Grid]:
    """Follow the middle of the spot's distribution forward, with its deviation and its extremes."""
    centre, deviation, down, up, grids = option.spot - option.escrow(0.0), 0.0, 0.0, 0.0, []
    for start, end in stretches:
        added = option.volatility * math.sqrt(end - start)
        earlier, deviation = deviation, math.hypot(deviation, added)
        down, up = (
            min(math.hypot(each, _DEVIATIONS * added) + added**2 / 2, WIDEST) for each in (down, up)
        )
        core = deviation / 2
        if option.exercisable:
            # A strong drift confines the effect of a nearby boundary to a thin layer.
            drift = abs(option.rate - option.dividend_yield) * end / deviation
            core = max(earlier, deviation / (2 + drift)) / 2
        grids.append(Grid(centre, min(core, WIDEST / 6), down, up))
        if drop := option.drop(end):
            lowest, highest = centre * math.exp(-down) - drop, centre * math.exp(up) - drop
            moved = max(centre - drop, centre * min(deviation, 1) / 2)
            deviation = max(deviation, min(deviation * centre / moved, 1.5))
            down = math.log(moved / lowest) if lowest > 0 else WIDEST
            centre, up = moved, math.log(max(highest / moved, 1 + deviation))
    return grids


def interpolant(nodes: np.ndarray, values: np.ndarray) -> Curve:
    """Return the curve that is cubic between the nodes, straight above them, and level below.

    Wherever a dividend may take all of the spot, the lowest node is as good as 0.
    """
    slope = (values[-1] - values[-2]) / (nodes[-1] - nodes[-2])

    def curve(spots: np.ndarray) -> np.ndarray:
        inside = np.clip(spots, nodes[0], nodes[-1])
        first = np.clip(np.searchsorted(nodes, inside) - 2, 0, len(nodes) - 4)
        weights = _lagrange([nodes[first + k] for k in range(4)], inside)
        beyond = np.maximum(spots - inside, 0) * slope
        return np.asarray(beyond + sum(weights[k] * values[first + k] for k in range(4)))

    return curve


def _lagrange(knots: list[np.ndarray] | list[float], at: np.ndarray) -> list[np.ndarray]:
    gaps, numbers = [at - knot for knot in knots], range(len(knots))
    return [
        np.asarray(math.prod(gaps[j] / (knots[i] - knots[j]) for j in numbers if j != i))
        for i in numbers
    ]
