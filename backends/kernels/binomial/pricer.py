"""The pricer of the OpenCL and CUDA backends: moves a shard to the device and back."""

import math

import numpy as np

from equikern.backends.kernels.binomial.programs import LATTICE_FIELDS, main_program
from equikern.backends.kernels.binomial.valuer import Valuer
from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.launch import Launcher
from equikern.core.binomial import Contracts, Lattices, PricingJob
from equikern.core.devices import Array, Capabilities
from equikern.core.jobs import Estimate
from equikern.core.options import Options

_CONTRACT_ARRAYS = (
    *("call", "american", "spot", "strike"),
    *("expiry", "rate", "dividend_yield", "volatility"),
)
"""In the order of CONTRACT_ARGUMENTS in contracts.cl."""

_COMPILE_SECONDS = 0.5
"""With the driver's cache warm, as it is on all but the first run."""
_CALL_SECONDS = 5e-4
_ROW_SECONDS = 1e-8
_NODES_PER_SECOND = {"cpu": 6e9, "gpu": 2e10}
"""For each compute unit. GPUs differ by a factor of 50 either way in float64."""
_WINDOW_NODES = 3.4
"""Times the root of the step count."""


class KernelPricer:
    def __init__(self, device: KernelDevice, capabilities: Capabilities, options: Options) -> None:
        self._device = device
        self._capabilities = capabilities
        self._launcher = Launcher(device, capabilities, options)
        self._valuers = {
            real: Valuer(self._launcher, capabilities, real)
            for real in (np.dtype(np.float64), np.dtype(np.float32))
        }

    def estimate(self, job: PricingJob) -> Estimate:
        device, capabilities = self._device, self._capabilities
        speed = _NODES_PER_SECOND.get(device.kind, _NODES_PER_SECOND["gpu"])
        units = max(1, min(job.count, device.hardware.compute_units))
        nodes = job.steps * _WINDOW_NODES * math.sqrt(job.steps)
        seconds = _CALL_SECONDS + job.count * (_ROW_SECONDS + nodes / speed / units)
        if job.count <= 1:  # even a warm device may have to compile for this option's route
            return Estimate(seconds, math.inf)
        real = np.dtype(np.float64 if job.float64 else np.float32)
        warm = device.has_compiled(main_program(real, capabilities.simd, capabilities.float64))
        return Estimate(seconds, 0.0 if warm else _COMPILE_SECONDS)

    def roll_back(self, lattices: Lattices) -> Array:
        device, real = self._device, lattices.dtype
        fields = [lattices.log_moneyness, lattices.drift, lattices.spread]
        fields += [lattices.up_probability - 0.5, lattices.rate, lattices.american]
        packed = device.xp.stack([field.astype(real) for field in fields], axis=1)
        values = self._valuers[real].value(device.upload(packed), len(packed), lattices.steps)
        return device.as_array(values)

    def price_contracts(self, contracts: Contracts) -> Array | None:
        if not self._capabilities.float64 or contracts.tree != "crr":
            return None
        device, launcher = self._device, self._launcher
        count, real, valuer = contracts.count, contracts.dtype, self._valuers[contracts.dtype]
        arrays = [getattr(contracts, name) for name in _CONTRACT_ARRAYS]
        varying = sum((array.size > 1) << position for position, array in enumerate(arrays))
        given = (*map(device.upload, arrays), varying, count)
        groups = launcher.groups_for(count)

        lattices = device.empty(count * LATTICE_FIELDS, real)
        launcher.launch(valuer.kernel("build_lattices"), groups, *given, contracts.steps, lattices)
        values = valuer.value(lattices, count, contracts.steps)
        launcher.launch(valuer.kernel("scale_to_prices"), groups, *given, values)
        return device.as_array(values)
