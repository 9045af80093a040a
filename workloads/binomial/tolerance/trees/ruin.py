"""Corrects the nodes where a dividend takes nearly the whole spot.

Below the spot that equals the dividend, the value is flat. Just above it, all the low spots of the
later row are squeezed between a few nodes, which cannot stand for them. So the value is integrated
up to a nearby node by Gauss's rule, with its points crowded toward the kink, and each point's mass
is shared among the nodes. Gregory's weights then let the tree's plain sum start from that node.

This is the host version of backends/kernels/binomial/trinomial/ruin.h. Change the two together.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from equikern.core.devices import Array

_GREGORY = (0, 0, 0, 95 / 288, 317 / 240, 23 / 30, 793 / 720, 157 / 160)
"""Each node's weight, from the last one under the kink. All higher nodes have a weight of 1."""
RUIN_NODES = len(_GREGORY)
_JOINING_NODE = 3
"""At least two nodes from the kink, the value is smooth enough for Gregory's rule."""
_SHARING_NODES = 5
"""The nodes that share each point's mass, so that its first four moments are kept."""
_GAUSS_POINTS = 8


def ruin_corrections(xp: Any, kink: Array, value_at: Callable[[Array], Array]) -> list[Array]:
    """Return what to add to each of the `RUIN_NODES` nodes, for some rows.

    Places are counted in nodes from the first, and the spot equals the dividend at `kink`.
    `value_at` takes and returns an array with a line for each place, and a column for each row.
    """
    points, weights = np.polynomial.legendre.leggauss(_GAUSS_POINTS)
    points, weights = (xp.asarray(each)[:, None] for each in ((points + 1) / 2, weights / 2))
    places = kink + (_JOINING_NODE - kink) * points**2
    nodes = xp.arange(RUIN_NODES)[:, None] + xp.zeros_like(kink)
    values = value_at(xp.concatenate([nodes, places]))
    rises = values - values[0]
    masses = 2 * (_JOINING_NODE - kink) * points * weights * rises[RUIN_NODES:]

    amounts = [(weight - 1) * rises[node] for node, weight in enumerate(_GREGORY)]
    for node in range(_SHARING_NODES):
        shares = masses
        for other in range(_SHARING_NODES):
            if other != node:
                shares = shares * (places - other) / (node - other)
        amounts[node] += sum(shares)  # in order, so that the bits do not depend on the batch
    return amounts
