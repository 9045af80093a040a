"""Rolls a row of values back between two dates, by implicit finite differences of third order.

The nodes are forward prices, discounted to today, and so are the values. They obey
`dV/dt + (volatility * F)**2 / 2 * d2V/dF2 = 0`, which has no drift to resolve. Space is differenced
by Numerov's scheme and time by backward differences. Brennan and Schwartz's sweep finds where to
exercise, and places the boundary between two nodes, without which the order would be two.

These functions keep to what Numba can compile, because the survey needs finer grids than the suite.
"""

import math
from typing import NamedTuple

import numpy as np

_ORDER = 3


class Exercise(NamedTuple):
    """Exercise at t pays `sign * ((F + escrow) * exp(-yield * t) - strike * exp(-rate * t))`."""

    sign: float
    """+1 for a call, -1 for a put, and 0 where there is no exercise between dates."""
    strike: float
    escrow: float
    rate: float
    dividend_yield: float


def roll_back(
    nodes: np.ndarray, values: np.ndarray, times: np.ndarray, volatility: float, terms: Exercise
) -> np.ndarray:
    """Take values from the first of some falling times to the last. The two ends do not diffuse."""
    below, above = nodes[1:-1] - nodes[:-2], nodes[2:] - nodes[1:-1]
    span, diffusion = below + above, (volatility * nodes) ** 2 / 2
    stiffness, mass = np.zeros((3, len(nodes))), np.zeros((3, len(nodes)))
    stiffness[0, 1:-1], stiffness[2, 1:-1] = 2 / (below * span), 2 / (above * span)
    stiffness[1] = -stiffness[0] - stiffness[2]
    mass[0, 1:-1] = (below * span - above**2) / (6 * below * span)
    mass[2, 1:-1] = (above * span - below**2) / (6 * above * span)
    mass[1] = (1 - mass[0] - mass[2]) / diffusion
    mass[0, 1:] /= diffusion[:-1]
    mass[2, :-1] /= diffusion[1:]
    # Beside a boundary, the value exceeds the payoff by the income times this, one node away.
    bend = np.zeros(len(nodes))
    bend[1:-1] = below * above / (2 * diffusion[1:-1])
    bend[0], bend[-1] = bend[1], bend[-2]

    sign, strike, escrow, rate, dividend_yield = terms
    # With no negative rate, the region of exercise reaches one end, so one sweep finds it.
    both = sign != 0 and min(rate, dividend_yield) < 0
    newest, older, oldest = values, values, values
    for step in range(1, len(times)):
        weights = _backward_weights(times[max(step - _ORDER, 0) : step + 1][::-1])
        past = -(weights[1] * newest + weights[2] * older + weights[3] * oldest)
        known = mass[1] * past
        known[1:-1] += mass[0, 1:-1] * past[:-2] + mass[2, 1:-1] * past[2:]
        matrix = weights[0] * mass - stiffness
        stock = sign * math.exp(-dividend_yield * times[step]) * (nodes + escrow)
        bond = sign * math.exp(-rate * times[step]) * strike
        payoff, excess = stock - bond, (dividend_yield * stock - rate * bond) * bend
        solved = _sweep(matrix, known, payoff, excess, -1 if sign > 0 else 1)
        if both:
            solved = np.maximum(solved, _sweep(matrix, known, payoff, excess, int(sign)))
        newest, older, oldest = solved, newest, older
    return newest


def _backward_weights(times: np.ndarray) -> np.ndarray:
    """Return the weights of the values at some times, in minus the derivative at the first."""
    weights = np.zeros(_ORDER + 1)
    for i in range(1, len(times)):
        weights[i] = 1 / (times[0] - times[i])
        for j in range(1, len(times)):
            if j != i:
                weights[i] *= (times[0] - times[j]) / (times[i] - times[j])
    weights[0] = -weights.sum()
    return weights


def _sweep(
    matrix: np.ndarray, known: np.ndarray, payoff: np.ndarray, excess: np.ndarray, direction: int
) -> np.ndarray:
    """Solve a tridiagonal system, exactly beyond a region of exercise met in this direction."""
    behind, middle, ahead = matrix[1 - direction], matrix[1], matrix[1 + direction]
    first, last = (0, len(known) - 1) if direction > 0 else (len(known) - 1, 0)
    values, shares = np.empty(len(known)), np.empty(len(known))
    value = share = 0.0
    for node in range(last, first - direction, -direction):
        inverse = 1 / (middle[node] + ahead[node] * share)
        value, share = (known[node] - ahead[node] * value) * inverse, -behind[node] * inverse
        values[node], shares[node] = value, share

    exercised = False
    for node in range(first, last + direction, direction):
        share = shares[node]
        value = values[node] + share * value
        if payoff[node] > 0 and excess[node] > 0:
            # If the boundary is a fraction x of a cell behind, the gain over the payoff is x**2
            # here, in units of the excess, and would continue to (1 - x)**2 at the last node.
            gain = (value - payoff[node]) / excess[node]
            if exercised and share > 0 and -share < gain < 1:
                root = math.sqrt(share + gain * (1 - share))
                gain = ((gain + share) / (share + root)) ** 2
                value = payoff[node] + gain * excess[node]
            exercised = gain <= 0
            value = max(value, payoff[node])
        else:
            exercised = False
        values[node] = value
    return values


PARTS = (_backward_weights, _sweep)
"""The functions that a compiler of `roll_back` must also be given."""
