"""Pricing to a tolerance as a `Method`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from equikern.core.binomial import PricingJob
from equikern.core.devices import Array
from equikern.workloads.binomial.device import DevicePricer
from equikern.workloads.binomial.inputs.batch import Batch, Extremes
from equikern.workloads.binomial.inputs.settings import Settings
from equikern.workloads.binomial.request import Task
from equikern.workloads.binomial.tolerance.misses import Misses
from equikern.workloads.binomial.tolerance.tasks import to_tolerance
from equikern.workloads.binomial.tolerance.valuation import ToleranceValuation

_INTEGRAL_STEPS, _TREE_STEPS = 250, 2500
"""At 1e-4, the integral method and the trees take as long as binomial trees of these steps."""
_GUESSED_SECONDS = 1e-4
"""The integral method's time for an option in array code, with some to spare."""


@dataclass(frozen=True)
class ToleranceMethod:
    tolerance: float
    dtype: np.dtype

    @classmethod
    def from_settings(cls, settings: Settings) -> "ToleranceMethod | None":
        return cls(settings.tolerance, settings.dtype) if settings.tolerance else None

    def task_for(self, task: Task) -> Task:
        return to_tolerance(task)

    def job(
        self, count: int, valuations: int, has_events: bool, extremes: Extremes | None
    ) -> PricingJob:
        # Two exercise boundaries, which need trees, arise only if both of these are negative.
        negative = extremes and max(extremes["rate"][0], extremes["dividend_yield"][0]) < 0
        effort = min(max(1e-4 / self.tolerance, 1.0), 1e3) ** 0.25
        return PricingJob(
            count=count,
            steps=int(effort * (_TREE_STEPS if has_events or negative else _INTEGRAL_STEPS)),
            float64=self.dtype == np.float64,
            rollbacks=valuations,
            plain=not has_events,
            tolerance=self.tolerance,
        )

    def guess_seconds(self, count: int) -> float:
        return count * _GUESSED_SECONDS

    def valuation(
        self, pricer: DevicePricer, columns: Mapping[str, Any], count: int, batch: Batch
    ) -> ToleranceValuation:
        return ToleranceValuation(pricer, columns, count, batch)

    def new_record(self) -> Misses:
        return Misses(self.tolerance)

    def check_accuracy(
        self,
        valuation: ToleranceValuation,
        batch: Batch,
        start: int,
        solved: Array | None,
        record: Misses,
    ) -> None:
        pricer, error = valuation.pricer, valuation.error
        if isinstance(error, float):
            return
        worst = float(pricer.device.extremes([error])[0, 1])
        if np.isnan(worst):
            raise ArithmeticError("its pricer returned NaN for a valid option")
        if worst > self.tolerance:
            rows = pricer.rows_where(error, valuation.count, above=self.tolerance)
            record.add(start + pricer.device.to_host(rows), worst, valuation.has_greeks)
