"""A Numba backend for equikern, built on the public plugin interface alone."""

import os

import equikern as ek
from equikern.plugin import Backend, Counter, Device, Options, Pricer, Reducer, hookimpl

EQUIKERN_API = 1


class NumbaBackend(Backend):
    name = "numba"

    def startup_seconds(self) -> float:
        return 0.5

    def devices(self) -> list[Device]:
        try:
            import numba
        except ImportError as error:
            raise ek.BackendUnavailable(
                f"Numba does not import: {error}", "Run `pip install --upgrade numba`."
            ) from error
        return [Device(self.name, description=f"Numba {numba.__version__}")]


@hookimpl
def equikern_backends() -> list[Backend]:
    return [NumbaBackend()]


@hookimpl
def equikern_implementation(
    workload: str, device: Device, options: Options
) -> Pricer | Reducer | Counter | None:
    if (workload, device.backend) == ("binomial", "numba"):
        from equikern_numba.pricer import NumbaPricer

        cores = os.cpu_count() or 1
        return NumbaPricer(threads=min(options.threads or cores, cores))
    if (workload, device.backend) == ("reduce", "numba"):
        from equikern_numba.reducer import NumbaReducer

        return NumbaReducer()
    if (workload, device.backend) == ("queens", "numba"):
        from equikern_numba.counter import NumbaCounter

        return NumbaCounter()
    return None
