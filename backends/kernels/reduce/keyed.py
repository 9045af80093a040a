"""Tallies values in groups on a device: by scattering them, or by gathering each group's."""

import math
from typing import Any

import numpy as np

from equikern.backends.kernels.reduce import plans, programs
from equikern.backends.kernels.reduce.plans import FORMAT, Placed, Planner
from equikern.backends.kernels.reduce.reports import limb_terms, values_of
from equikern.core.reduce import Keyed, Tally, needs_of

GROUPING = np.dtype(
    [(name, "i8") for name in ("offset", "stride", "key_offset", "key_stride")]
    + [("first", "u8")]
    + [(name, "i4") for name in ("length", "groups", "words", "tables", "walkers")]
    + [(name, "i4") for name in ("jump", "step", "reach", "wanted", "skipna")]
    + [("given", FORMAT), ("key", FORMAT)]
)
"""As in keyed.cl."""

_LEADING_WORDS = 4
"""GROUP_SUM in keyed.cl."""
_WORD = np.dtype(np.int64)
_WALKERS_PER_UNIT = {"cpu": 2, "gpu": 2048}
_COLUMNS_SHARED = 2**15
"""Over all tables: enough that a GPU's atomic additions seldom wait for each other."""
_MOST_TABLES = 1024
_LEAST_RUN = 64


def tally_groups(
    planner: Planner, keyed: Keyed, values: Placed, keys: Placed, atomics: bool
) -> Tally:
    launcher, capabilities, groups = planner.launcher, planner.capabilities, keyed.groups
    device, dtype, needs = launcher.device, values.shape.dtype, needs_of((keyed.statistic,))
    (length,), words = values.shape.sizes, _LEADING_WORDS + needs.total * plans.limbs_of(dtype)
    walkers = _WALKERS_PER_UNIT[planner.kind] * device.hardware.compute_units
    walkers = max(1, min(walkers, length // _LEAST_RUN))
    room = min(plans.MOST_SCRATCH_BYTES, capabilities.max_allocation) // (8 * words * groups)
    # A CPU's few threads are quicker with a table each. A GPU needs atomics, or very few groups.
    shares = capabilities.scatter and atomics and not capabilities.simd
    tables = -(-_COLUMNS_SHARED // groups) if shares else walkers
    tables = max(1, min(tables, walkers, room, _MOST_TABLES))
    scatters = shares or (capabilities.scatter and (capabilities.simd or tables == walkers))
    dealt = plans.deal(length, walkers if shares else tables, capabilities.simd)
    plan = np.zeros(1, GROUPING)
    plan[0] = (
        *(values.shape.offset, *values.shape.strides, keys.shape.offset, *keys.shape.strides),
        *(keyed.first % 2**64, length, groups, words, tables, *dealt[:4]),
        *(programs.bits_of(keyed.statistic), keyed.skipna),
        *map(programs.format_of, (dtype, keys.shape.dtype)),
    )

    def launch(name: str, threads: int, *arguments: object) -> None:
        kernel = device.kernel(programs.keyed_program(shares), name)
        launcher.launch(kernel, launcher.groups_for(threads), plan, *arguments)

    table, merged = (device.empty(count * words * groups, _WORD) for count in (tables, 1))
    launch("clear_tables", table.size, table)
    if scatters:
        launch("scatter_values", dealt.splits, values.buffer, keys.buffer, table)
    else:
        order, bounds = map(device.upload, _sorted_by_key(device.xp, keyed))
        launch("gather_values", tables * groups, values.buffer, order, bounds, table)
    launch("merge_tables", merged.size, table, merged)

    rows = device.download(merged).reshape(words, groups)
    count, rising, falling, extreme = rows[:_LEADING_WORDS]
    fields: dict[str, Any] = {name: values_of(extreme, dtype) for name in needs.extremes}
    if needs.total:
        fields["total"] = limb_terms(rows[_LEADING_WORDS:], dtype, 1)
        fields["nonfinite"] = np.where(rising, math.inf, 0.0) - np.where(falling, math.inf, 0.0)
    return Tally(count=count, **fields)


def _sorted_by_key(xp: Any, keyed: Keyed) -> tuple[Any, Any]:
    """The values' places in order of group, and where each group starts among them."""
    codes = xp.asarray(keyed.keys).astype(np.uint64) - np.uint64(keyed.first % 2**64)
    order = xp.argsort(codes)
    bounds = xp.searchsorted(codes[order], xp.arange(keyed.groups + 1, dtype=np.uint64))
    return order.astype(np.int32), bounds.astype(np.int32)
