"""Registers the workload, its implementations for the built-in devices, and its properties."""

from collections.abc import Sequence

from equikern.kernels import KernelRunner
from equikern.plugin import Capabilities, Device, Options, Workload, hookimpl
from equikern_collatz import CollatzJob, Counter
from equikern_collatz.counters import KernelCounter, NumpyCounter

EQUIKERN_API = 1


@hookimpl
def equikern_workloads() -> list[Workload]:
    return [Workload(CollatzJob.workload, Counter)]


@hookimpl
def equikern_implementation(
    workload: str, device: Device, capabilities: Capabilities, options: Options
) -> Counter | None:
    if workload != CollatzJob.workload:
        return None
    if KernelRunner.supports(device):
        return KernelCounter(KernelRunner(device, capabilities, options))
    return NumpyCounter() if device.backend == "numpy" else None


@hookimpl
def equikern_properties(workload: str) -> Sequence[object] | None:
    if workload != CollatzJob.workload:
        return None
    from equikern_collatz.properties import PROPERTIES

    return PROPERTIES
