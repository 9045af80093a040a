"""Corrects the nodes beside a kink, so that it costs the tree none of its order.

A tree sums its nodes against a smooth density. Where the summand has a kink, that sum misses the
integral by the terms of the Euler-Maclaurin formula, which swing as the kink moves between nodes.
Small amounts added to three nodes cancel the first three terms. They go on the side where the
option is held, since a test for exercise would undo them on the other.

This is the host version of backends/kernels/binomial/trinomial/kinks.h. Change the two together.
"""

from collections.abc import Sequence
from typing import Any

from equikern.core.devices import Array

CLEARANCE = 4
"""A kink within this many nodes of a row's end is left alone. The window makes it negligible."""
_NEWTON_STEPS = 3
_LEAST_SLOPE_SHARE = 1 / 16
"""Among sharp values, the correction fades if the rise to the last exercised node is under this
share of that over the next two. The kink is then a later date's, and is already corrected."""


def positive_part(xp: Any, values: Array, clear: Array, sharp: Array) -> Array:
    """Return max(values, 0), corrected at each change of sign whose positive node is `clear`.

    `sharp` marks the nodes whose later stretch was too short to smooth a kink over a node.
    """
    positive, result = values > 0, xp.maximum(values, 0.0)
    for away in (1, -1):
        at = xp.flatnonzero(clear & positive & ~xp.roll(positive, away))
        near = [values[at + k * away] for k in range(-1, 3)]
        cubic, distance = _cubic(near), near[1] / (near[1] - near[0])
        for _ in range(_NEWTON_STEPS):
            value, slope, _ = _derivatives(cubic, -distance)
            distance = xp.clip(distance + value / xp.maximum(slope, 1e-200), 0.0, 1.0)
        share = (near[0] - values[at - 2 * away]) / xp.maximum(near[2] - near[0], 1e-200)
        strength = xp.where(sharp[at], xp.clip(share / _LEAST_SLOPE_SHARE, 0.0, 1.0), 1.0)
        for k, amount in enumerate(_corrections(cubic, distance)):
            result[at + k * away] += strength * amount
    return result


def _cubic(values: Sequence[Array]) -> tuple[Array, Array, Array, Array]:
    """Return the value and derivatives at node 0 of the cubic through nodes -1 to 2."""
    before, value, after, beyond = values
    third = (beyond - before) - 3 * (after - value)
    return value, (after - before) / 2 - third / 6, (after + before) - 2 * value, third


def _derivatives(cubic: Sequence[Array], at: Array) -> tuple[Array, Array, Array]:
    value, slope, curvature, third = cubic
    return (
        value + at * (slope + at * (curvature / 2 + at * third / 6)),
        slope + at * (curvature + at * third / 2),
        curvature + at * third,
    )


def _corrections(cubic: Sequence[Array], distance: Array) -> tuple[Array, Array, Array]:
    """Return what to add to nodes 0 to 2, if the cubic starts from 0 at `distance` before them."""
    _, slope, curvature = _derivatives(cubic, -distance)
    product = distance * (distance - 1)
    b2, b3, b4 = product + 1 / 6, product * (distance - 0.5), product**2 - 1 / 30  # Bernoulli's
    # The sum lacks these moments about the kink.
    mass = slope * b2 / 2 + curvature * b3 / 6 + cubic[3] * b4 / 24
    first, second = slope * b3 / 3 + curvature * b4 / 8, slope * b4 / 4
    # Move them to node 0, and share them out.
    second, first = second - distance * (2 * first - distance * mass), first - distance * mass
    last, middle = (second - first) / 2, 2 * first - second
    return mass - middle - last, middle, last
