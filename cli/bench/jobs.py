"""Defines the jobs that are timed: a ladder of sizes for each workload, from tiny to large."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from equikern.cli.bench import baselines
from equikern.core.context import current_context
from equikern.workloads.binomial.api import price, run_request
from equikern.workloads.binomial.inputs.settings import check_settings
from equikern.workloads.binomial.request import Request
from equikern.workloads.binomial.work import PRICE
from equikern.workloads.queens import api as queens
from equikern.workloads.queens.puzzle import check_puzzle
from equikern.workloads.reduce.api import run_statistics
from equikern.workloads.reduce.api import sum as exact_sum

STEPS = 1024
_BASELINE_OPTIONS = 64
_LARGEST_BASELINE_BOARD = 13


class Job(NamedTuple):
    run: Callable[[str], object]
    """Makes the public call on the given backend."""
    devices: Callable[[], dict[str, str]]
    """Runs the job under `auto`, and returns the devices that it used."""
    baseline: Callable[[], object] | None
    baseline_share: float = 1.0
    """The fraction of the job that the baseline does."""


@dataclass(frozen=True)
class Ladder:
    unit: str
    sizes: tuple[int, ...]
    job: Callable[[int], Job]
    work: Callable[[int], float] = float
    """A function of the size that is roughly proportional to the time."""


def standard_puts(count: int) -> dict[str, Any]:
    """Return the numbers of the standard batch, as keywords of `ek.price`."""
    random = np.random.default_rng(0)
    ranges = {"strike": (70, 130), "expiry": (0.05, 2), "rate": (0.01, 0.08)}
    ranges["volatility"] = (0.1, 0.6)
    return {"spot": 100.0} | {name: random.uniform(*ends, count) for name, ends in ranges.items()}


def _pricing(count: int) -> Job:
    puts, few = standard_puts(count), standard_puts(min(count, _BASELINE_OPTIONS))
    terms: dict[str, Any] = {"right": "put", "exercise": "american", "dividend_yield": 0.0, **puts}
    settings = check_settings(STEPS, "crr", None, "spot", float)
    return Job(
        lambda backend: price(**terms, steps=STEPS, backend=backend),
        lambda: run_request(Request(PRICE, terms, settings, "raise", "auto")).devices,
        lambda: baselines.american_puts(**few, steps=STEPS),
        len(few["strike"]) / count,
    )


def _summing(count: int) -> Job:
    values = np.random.default_rng(0).standard_normal(count)
    return Job(
        lambda backend: exact_sum(values, backend=backend),
        lambda: run_statistics(values, ("sum",), backend="auto").devices,
        values.sum,
    )


def _counting(size: int) -> Job:
    request = queens.Request(check_puzzle(size, None, None, False))
    return Job(
        lambda backend: queens.count_queens(size, backend=backend),
        lambda: queens.count_solutions(request, current_context("auto"), None).devices,
        (lambda: baselines.queens(size)) if size <= _LARGEST_BASELINE_BOARD else None,
    )


LADDERS = {
    "binomial": Ladder("American puts", (1, 8, 64, 512, 4096, 2**15, 2**17), _pricing),
    "reduce": Ladder("float64s summed", (2**4, 2**12, 2**16, 2**19, 2**22, 2**25), _summing),
    "queens": Ladder("queens", (8, 10, *range(12, 21)), _counting, lambda n: 6.0**n),
}
