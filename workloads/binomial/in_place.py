"""Prices arrays that lie on a device with no namespace for them, without a trip through the host.

Only a sound batch of one shard, with no events, goes this way. For any other the answer is None.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from equikern.core import selection
from equikern.core.context import Setting
from equikern.core.engines import Engine, working_on
from equikern.core.errors import OutOfMemory
from equikern.core.residence import Residence
from equikern.workloads.binomial.batch import NUMBERS, SCHEDULES, check_batch
from equikern.workloads.binomial.coarseness import CoarseRows, might_be_coarse
from equikern.workloads.binomial.method import Method
from equikern.workloads.binomial.running import Outcome
from equikern.workloads.binomial.shards import rows_in_a_shard


def price_in_place(
    arguments: Mapping[str, Any], method: Method, residence: Residence, setting: Setting
) -> Outcome | None:
    if residence.xp is not np or method.refine == "richardson":
        return None
    columns = {name: arguments[name] for name in NUMBERS if name in residence.resident}
    others = {name: each for name, each in arguments.items() if name not in columns}
    if any(others.pop(name, None) is not None for name in SCHEDULES):
        return None
    if not all(isinstance(each, int | float | str) for each in others.values()):
        return None
    job = method.job(math.prod(getattr(next(iter(columns.values())), "shape", (0,))))

    def run_on(engine: Engine) -> Outcome | None:
        borrow = getattr(engine.implementation, "borrow_columns", None)
        if borrow is None or engine.device is not residence.device:
            return None
        if not 0 < job.count <= rows_in_a_shard(engine, job, 0):
            return None
        with working_on(engine.device):
            borrowed = borrow(columns)
        if borrowed is None:
            return None
        # If every combination of the extremes is valid, so is all that lies between them.
        corners = dict(zip(columns, np.ix_(*borrowed.extremes), strict=True))
        batch = check_batch(others | corners, Residence(), method, bool(method.refine))
        if batch.faults or might_be_coarse(batch.extremes, method.tree, method.steps):
            return None
        given = dict.fromkeys(columns) | batch.scalars(engine.device) | {"events": None}
        with working_on(engine.device):
            prices = borrowed.price(method.contracts(given, job.count, batch.european))
        return Outcome((prices,), engine.used, (), CoarseRows(method.tree, method.steps))

    def try_on(engine: Engine) -> Outcome | None:
        with suppress(OutOfMemory):  # the usual way can take fewer rows at a time
            return run_on(engine)
        return None

    return selection.dispatch(job, try_on, setting, residence.device)
