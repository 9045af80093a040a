"""Rows of nodes, and how to read them between nodes.

A node holds its time value: the option's value less `sign * (spot - strike)`, whatever the sign of
that. So an exercised node holds exactly 0. Polynomials are in the spot and not in its log, so that
they are exact far from the strike, where the value is a straight line.

This is the host version of backends/kernels/binomial/trinomial/rows.h. Change the two together.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from equikern.core.devices import Array

_STENCIL = range(-2, 4)
"""The nodes that are read, counted from the one below the spot. Six give gamma to fourth order."""
_BOUNDARY_STENCIL = range(1, 6)
"""The nodes that are read beside the boundary. Node 0 is the first that is not exercised, and the
square root of its tiny time value would magnify its error."""


class Rows(NamedTuple):
    """Rows of any widths, joined end to end in `values`. The others have an entry for each row."""

    values: Array
    first: Array
    """The index of the row's lowest node."""
    nodes: Array
    lowest: Array
    """The log of that node's spot."""
    gap: Array


def interpolate(xp: Any, rows: Rows, row: Array, spot: Array, steepest: Array) -> Array:
    """Return the value of each `row` at each `spot`.

    Beyond its ends a row is a straight line, whose slope is kept within `steepest`, because among
    tiny spots it may be all rounding error.
    """
    first, nodes, lowest, gap = (column[row] for column in rows[1:])
    position = (xp.log(xp.maximum(spot, 1e-300)) - lowest) / gap
    inside = xp.clip(position, 0, nodes - 1)
    below = xp.clip(xp.floor(inside), 2, nodes - 4)
    at = first + below.astype(int)
    value, _, _ = _polynomial(
        [xp.expm1(k * rows.gap)[row] for k in _STENCIL],
        [rows.values[at + k] for k in _STENCIL],
        xp.expm1((inside - below) * gap),
    )
    inward = xp.where(position < 0, 1, -1)
    edge, edge_spot = first + inside.astype(int), xp.exp(lowest + inside * gap)
    slope = (rows.values[edge + inward] - rows.values[edge]) / (edge_spot * xp.expm1(inward * gap))
    beyond = rows.values[edge] + xp.clip(slope, -steepest, steepest) * (spot - edge_spot)
    return xp.where(position == inside, value, beyond)


def read_root(xp: Any, rows: Rows, spot: Array, has_boundary: Array) -> tuple[Array, Array, Array]:
    """Return each row's time value at its `spot`, and the first two derivatives of that.

    Gamma jumps at the boundary, so no polynomial can span it. But the time value starts as a
    parabola there, so its square root is smooth, and crosses 0 at the boundary.
    """
    position = xp.clip((xp.log(spot) - rows.lowest) / rows.gap, 2, rows.nodes - 4)
    below = xp.floor(position).astype(int)

    def node(index: Array) -> Array:
        return rows.values[rows.first + xp.clip(index, 0, rows.nodes - 1)]

    def fit(indices: Sequence[Array], values: Sequence[Array]) -> tuple[Array, Array, Array]:
        offsets = [xp.expm1((index - position) * rows.gap) for index in indices]
        value, slope, curvature = _polynomial(offsets, values, 0.0)
        return value, slope / spot, curvature / spot**2

    indices = [below + k for k in _STENCIL]
    plain = fit(indices, [node(index) for index in indices])

    away = xp.where(node(below + 1) > node(below), 1, -1)
    nearest = below + (away > 0)
    held = node(nearest) > 0
    for _ in range(3):  # to the last node before the boundary, if that is within the stencil
        nearest = nearest - away * (node(nearest - away) > 0)
    beside = has_boundary & ~(held & (abs(nearest - below - 0.5) == 2.5))
    indices = [nearest + k * away for k in _BOUNDARY_STENCIL]
    root, slope, curvature = fit(indices, [xp.sqrt(abs(node(index))) for index in indices])
    squared = (root**2, 2 * root * slope, 2 * (slope**2 + root * curvature))
    value, slope, curvature = (
        xp.where(beside, xp.where(held & (root > 0), near, 0.0), far)
        for near, far in zip(squared, plain, strict=True)
    )
    return value, slope, curvature


def _polynomial(
    points: Sequence[Array], values: Sequence[Array], at: Array
) -> tuple[Array, Array, Array]:
    """Return the value and two derivatives of the polynomial through the points, by Newton."""
    differences = list(values)
    for order in range(1, len(points)):
        for k in reversed(range(order, len(points))):
            differences[k] = (differences[k] - differences[k - 1]) / (points[k] - points[k - order])
    value, slope, curvature = differences[-1], 0.0, 0.0
    for point, difference in zip(points[-2::-1], differences[-2::-1], strict=True):
        offset = at - point
        curvature, slope = curvature * offset + 2 * slope, slope * offset + value
        value = value * offset + difference
    return value, slope, curvature
