"""The interface of the binomial workload: the least that a device must do to price options.

A device sees no calls, no tree formulas and no bad input. Every option reaches it as a put with
strike 1 on a recombining lattice, which describes any tree with constant moves.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from equikern.core.devices import Array
from equikern.core.jobs import Job

MAX_STEPS = 100_000

MIN_SPREAD = 1e-30
"""Stands in for a volatility of zero, and is still a normal float32."""
MAX_SPREAD = 4000.0
"""One step down from any finite spot reaches zero, so a larger spread changes nothing."""
MAX_LOG_MONEYNESS = 1e9
"""Stands in for a spot or strike of zero: no lattice can travel this far."""
EXERCISE_ULPS = 2
"""An American price this close to the exercise value, in ulps of the strike, is that value."""


@dataclass(frozen=True, kw_only=True)
class PricingJob(Job):
    workload: ClassVar[str] = "binomial"
    count: int
    steps: int


@dataclass(frozen=True, kw_only=True)
class Lattices:
    """Puts with strike 1. The arrays are of the device's namespace: 1-D, contiguous and finite.

    After `t` steps, of which `j` went up, the log of the spot is
    `log_moneyness + t * drift + (2 * j - t) * spread`, and exercise pays 1 minus the spot. One
    step back, a node is worth `exp(-rate) * (p * up + (1 - p) * down)` with `p = up_probability`;
    where `american` is set, at least what exercise pays. The spot may overflow or underflow.
    """

    log_moneyness: Array
    drift: Array
    spread: Array
    up_probability: Array
    rate: Array
    """Interest over one step."""
    american: Array
    """bool. The other arrays are float64, whatever `dtype` is."""
    steps: int
    dtype: np.dtype
    """The least precision to work in: float64 or float32."""


@runtime_checkable
class Pricer(Protocol):
    def roll_back(self, lattices: Lattices) -> Array:
        """The value of each put at the root."""


@dataclass(frozen=True, kw_only=True)
class Contracts:
    """Valid options. Each array is of the device's namespace, 1-D, and `count` long or 1 long.

    `call` and `american` are bool, and the others float64, in the units of `ek.price`. They may be
    the user's own arrays, with any strides, and must be left as they are.
    """

    call: Array
    american: Array
    spot: Array
    strike: Array
    expiry: Array
    rate: Array
    dividend_yield: Array
    volatility: Array
    count: int
    steps: int
    tree: str
    dtype: np.dtype


@runtime_checkable
class ContractPricer(Protocol):
    """An optional method, for a device that can build the lattices faster than its namespace."""

    def price_contracts(self, contracts: Contracts) -> Array | None:
        """The prices, or None to be given `Lattices` instead (for an unknown tree, say)."""
