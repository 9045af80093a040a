"""The pricer of the OpenCL and CUDA backends: moves a shard to the device and back."""

import functools
import math
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from equikern.backends.kernels import elementwise
from equikern.backends.kernels.binomial.programs import (
    LATTICE_FIELDS,
    grid_program,
    main_program,
    team_program,
)
from equikern.backends.kernels.binomial.sweeper import Sweeper
from equikern.backends.kernels.binomial.teams import mailbox_for
from equikern.backends.kernels.binomial.valuer import Valuer
from equikern.backends.kernels.device import Buffer, KernelDevice
from equikern.backends.kernels.launch import Launcher
from equikern.core.binomial import (
    GREEKS_TREE,
    TREES,
    Contracts,
    Events,
    Lattices,
    PricingJob,
    Stretches,
)
from equikern.core.devices import Array, Capabilities
from equikern.core.jobs import Estimate
from equikern.core.options import Options

_CONTRACT_ARRAYS = (
    *("call", "american", "spot", "strike"),
    *("expiry", "rate", "dividend_yield", "volatility"),
)
"""In the order of CONTRACT_ARGUMENTS in contracts.h."""

_CONSTANTS_KEPT = 64
"""Columns of one entry, each of which takes as long to copy as many thousands do."""
_COMPILE_SECONDS = 0.1
"""With the driver's cache warm, as it is on all but the first run."""
_CALL_SECONDS = 5e-4
_ROW_SECONDS = 1e-8
_NODES_PER_SECOND = {"cpu": 6e9, "gpu": 2e10}
"""For each compute unit. GPUs differ by a factor of 50 either way in float64."""
_WINDOW_NODES = 3.4
"""Times the root of the step count."""
_WARP_TEAM_STEPS = 2000
"""Up to this many, the widest window fits a team of one warp."""


class KernelPricer:
    def __init__(self, device: KernelDevice, capabilities: Capabilities, options: Options) -> None:
        self._device = device
        self._capabilities = capabilities
        self.launcher = Launcher(device, capabilities, options)
        reals = (np.dtype(np.float64), np.dtype(np.float32))
        self._valuers = {real: Valuer(self.launcher, capabilities, real) for real in reals}
        self._sweepers = {real: Sweeper(self.launcher, capabilities, real) for real in reals}
        self._uploaded: WeakKeyDictionary[Events, list[Buffer]] = WeakKeyDictionary()
        """Greeks and the solver price one shard's events many times."""
        self._constant = functools.lru_cache(_CONSTANTS_KEPT)(
            lambda content, dtype: device.upload(np.frombuffer(content, dtype))
        )

    def estimate(self, job: PricingJob) -> Estimate:
        device, capabilities = self._device, self._capabilities
        speed = _NODES_PER_SECOND.get(device.kind, _NODES_PER_SECOND["gpu"])
        units = max(1, min(job.count, device.hardware.compute_units))
        nodes = job.steps * _WINDOW_NODES * math.sqrt(job.steps) * (1 if job.plain else 2)
        seconds = job.rollbacks * (
            _CALL_SECONDS + job.count * (_ROW_SECONDS + nodes / speed / units)
        )
        real = np.dtype(np.float64 if job.float64 else np.float32)
        warm = device.has_compiled(main_program(real, capabilities.simd, capabilities.float64))
        warm &= (
            job.plain
            or not capabilities.float64
            or device.has_compiled(grid_program(real, capabilities.simd))
        )
        if job.count <= 1:  # it must wait for no kernels of teams, sweeps or fused arithmetic
            teams = team_program(real, mailbox_for(self.launcher))
            warm &= capabilities.simd or (
                job.steps <= _WARP_TEAM_STEPS and device.has_compiled(teams)
            )
            return Estimate(seconds, 0.0 if warm and job.plain and job.rollbacks == 1 else math.inf)
        return Estimate(seconds, 0.0 if warm else _COMPILE_SECONDS)

    def roll_back(self, lattices: Lattices) -> Array:
        device, real = self._device, lattices.dtype
        fields = [lattices.log_moneyness, lattices.drift, lattices.spread]
        fields += [lattices.up_probability - 0.5, lattices.rate, lattices.american]
        fields += [device.xp.zeros_like(lattices.rate)] * (LATTICE_FIELDS - len(fields))
        packed = device.xp.stack([field.astype(real) for field in fields], axis=1)
        steps, valuer = lattices.steps, self._valuers[real]
        valued = valuer.value("choose_routes", (steps,), device.upload(packed), steps, False)
        return device.as_array(valued.values)

    def sweep(self, stretches: Stretches) -> Array:
        return self._sweepers[stretches.dtype].sweep(stretches)

    def price_contracts(self, contracts: Contracts) -> Array | None:
        if not self._capabilities.float64:
            return None
        device, launcher, given = self._device, self.launcher, self._upload(contracts)
        count, real, valuer = contracts.count, contracts.dtype, self._valuers[contracts.dtype]
        lattices = device.empty(count * LATTICE_FIELDS, real)
        european = contracts.european and not contracts.events
        valued = valuer.value(
            "build_lattices", given, lattices, contracts.steps, contracts.smooth, european
        )
        if valued.any_rolled_back:
            arguments = (*given, count, valued.routes, valued.values)
            launcher.launch(
                valuer.kernel("scale_to_prices"), launcher.groups_for(count), *arguments
            )
        if valued.any_on_grids:
            self._sweepers[real].price(contracts, given, valued)
        return valued.values

    def fuse(
        self, function: Callable[..., Sequence[Array]], *arguments: Array
    ) -> Sequence[Array] | None:
        # Beside a CPU's rollbacks, NumPy's passes cost less than compiling would.
        if self._capabilities.simd or not self._capabilities.float64:
            return None
        return elementwise.apply(self.launcher, function, arguments)

    def _upload(self, contracts: Contracts) -> tuple[object, ...]:
        """The CONTRACT_ARGUMENTS."""
        events = contracts.events
        buffers = [self._upload_column(getattr(contracts, name)) for name in _CONTRACT_ARRAYS]
        sizes = [1] * len(buffers)  # of one option's part
        if events:
            each = events.table.shape[1]
            buffers += self._upload_events(events)
            sizes += [1, 2 * each, each]
        varying = sum((buffers[place].size > size) << place for place, size in enumerate(sizes))
        # With no events the kernels never read those arrays, so any buffer will do.
        buffers += [] if events else buffers[:1] * 3
        schedule = (events.table.shape[1], int(events.escrowed)) if events else (0, 0)
        method = (
            contracts.steps,
            (*TREES, GREEKS_TREE).index(contracts.tree),
            int(contracts.smooth),
        )
        return (*buffers, varying, *schedule, *method)

    def _upload_column(self, column: Array) -> Buffer:
        if isinstance(column, np.ndarray) and column.size == 1:
            return self._constant(column.tobytes(), column.dtype)
        return self._device.upload(column)

    def _upload_events(self, events: Events) -> list[Buffer]:
        if events not in self._uploaded:
            dates = events.exercise_dates
            arrays = (events.bermudan, events.table, dates if dates.strides[0] else dates[:1])
            self._uploaded[events] = [self._device.upload(array) for array in arrays]
        return self._uploaded[events]
