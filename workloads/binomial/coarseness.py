"""Finds the rows whose tree is too coarse to stand for their volatility.

The crr tree always matches the forward. The variance of its log return is 4p(1 - p) of the true
one, so it falls short by (2p - 1)^2, and collapses as p nears 0 or 1.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from equikern.core.binomial import MAX_STEPS, Contracts
from equikern.core.devices import Array, Device
from equikern.workloads.binomial.trees import crr_step

MAX_MISS = 0.01
_MAX_TILT = math.sqrt(MAX_MISS)
_ROWS_NAMED = 5


def might_be_coarse(extremes: Mapping[str, tuple[float, float]], steps: int) -> bool:
    """False if the extremes of a batch alone show that no row is too coarse."""
    (low_rate, high_rate), (low_yield, high_yield) = extremes["rate"], extremes["dividend_yield"]
    calmest, wildest = extremes["volatility"]
    dt = np.float64(extremes["expiry"][1]) / steps
    with np.errstate(all="ignore"):
        carry = np.maximum(high_rate - low_yield, high_yield - low_rate)
        tilt = np.sqrt(dt) * (carry * np.exp(carry * dt) / abs(calmest) + wildest / 2)
    return not (calmest > 0 and tilt <= _MAX_TILT)


@dataclass
class CoarseRows:
    """A tally over the shards of one call, of constant size."""

    count: int = 0
    first: list[int] = field(default_factory=list)
    """The first few, as flat indices."""
    steps_needed: int = 0
    """Enough for them all, or more than MAX_STEPS if no tree is."""

    def add(self, contracts: Contracts, start: int, device: Device) -> None:
        xp = device.xp
        growth = contracts.rate * contracts.expiry - contracts.dividend_yield * contracts.expiry
        deviation = contracts.volatility * xp.sqrt(contracts.expiry)
        coarse = _misses(xp, growth, deviation, contracts.steps)
        rows = xp.flatnonzero(xp.broadcast_to(coarse, (contracts.count,)))
        if not rows.size:
            return
        self.count += rows.size
        self.first += (start + device.to_host(rows[: _ROWS_NAMED - len(self.first)])).tolist()
        growth, deviation = (
            device.to_host(xp.broadcast_to(column, (contracts.count,))[rows])
            for column in (growth, deviation)
        )
        least = max(self.steps_needed, contracts.steps + 1)
        self.steps_needed = _steps_needed(growth, deviation, least)

    def message(self, labels: list[str], steps: int) -> str:
        """The warning, with `labels` for the rows in `first`."""
        more = f" and {self.count - len(labels):,} more" if self.count > len(labels) else ""
        rows = f" for row{'s' * (self.count > 1)} {', '.join(labels)}{more}" if labels else ""
        remedy = (
            f"Use at least {self.steps_needed} steps."
            if self.steps_needed <= MAX_STEPS
            else f"It would take more than the limit of {MAX_STEPS:,} steps to mend that."
        )
        return (
            f"with {steps} step{'s' * (steps > 1)} the tree misses the variance by over "
            f"{MAX_MISS:.0%}{rows}, so the price may be well off. {remedy}"
        )


def _misses(xp: Any, growth: Array, deviation: Array, steps: int) -> Array:
    _, _, up_probability = crr_step(xp, growth / steps, deviation / math.sqrt(steps))
    return (xp.abs(2 * up_probability - 1) > _MAX_TILT) & (deviation > 0)


def _steps_needed(growth: np.ndarray, deviation: np.ndarray, least: int) -> int:
    # To first order 2p - 1 is (growth / deviation - deviation / 2) / sqrt(steps).
    first_order = float(np.max((growth / deviation - deviation / 2) ** 2)) / MAX_MISS
    steps = max(least, math.ceil(min(first_order, MAX_STEPS + 1)))
    while steps <= MAX_STEPS and _misses(np, growth, deviation, steps).any():
        steps += 1 + steps // 100
    return steps
