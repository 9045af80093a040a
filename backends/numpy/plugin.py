"""Registers the NumPy backend."""

import numpy as np

from equikern.backends.numpy.binomial import NumpyPricer
from equikern.backends.numpy.queens import NumpyCounter
from equikern.backends.numpy.reduce import NumpyReducer
from equikern.plugin import Backend, Device, hookimpl

EQUIKERN_API = 1


class NumpyBackend(Backend):
    name = "numpy"

    def devices(self) -> list[Device]:
        return [Device(self.name, description=f"NumPy {np.__version__}, one core")]


@hookimpl
def equikern_backends() -> list[Backend]:
    return [NumpyBackend()]


@hookimpl
def equikern_implementation(workload: str, device: Device) -> object | None:
    make = {"binomial": NumpyPricer, "queens": NumpyCounter, "reduce": NumpyReducer}.get(workload)
    return make() if make and device.backend == "numpy" else None
