"""The interface of a pricing method, and the table of methods."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from equikern.core.binomial import PricingJob
from equikern.core.devices import Array
from equikern.workloads.binomial.device import DevicePricer
from equikern.workloads.binomial.inputs.batch import Batch, Extremes
from equikern.workloads.binomial.inputs.settings import Settings
from equikern.workloads.binomial.request import Task
from equikern.workloads.binomial.tolerance.method import ToleranceMethod
from equikern.workloads.binomial.tree.method import TreeMethod
from equikern.workloads.binomial.valuation import InaccurateRows


class Method(Protocol):
    """A way to price contracts. It is plain data, so that it can be sent to a worker."""

    def task_for(self, task: Task) -> Task:
        """Return `task`, or one with the same results that suits this method's valuations."""

    def job(
        self, count: int, valuations: int, has_events: bool, extremes: Extremes | None
    ) -> PricingJob:
        """Describe the work, for choosing a device. `extremes` is None if they are not known."""

    def guess_seconds(self, count: int) -> float:
        """Guess the time to price `count` options on a device that gives no estimate."""

    def valuation(
        self, pricer: DevicePricer, columns: Mapping[str, Any], count: int, batch: Batch
    ) -> Any:
        """Prepare the columns that `Batch.on_device` gave. The usual tasks take a `Valuation`."""

    def new_record(self) -> InaccurateRows: ...

    def check_accuracy(
        self, valuation: Any, batch: Batch, start: int, solved: Array | None, record: Any
    ) -> None:
        """Add to its own `record` the inaccurate rows of its own `valuation`.

        `start` is the index of the valuation's first row in the call. `solved` holds the implied
        volatilities, if those are what the call found.
        """


_METHODS: tuple[Callable[[Settings], Method | None], ...] = (
    ToleranceMethod.from_settings,
    TreeMethod.from_settings,
)
"""Each returns its method, or None if the settings ask for another. The tree takes any."""


def choose_method(settings: Settings) -> Method:
    return next(method for make in _METHODS if (method := make(settings)))
