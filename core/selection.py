"""Chooses the device for a job, and runs the job there."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from equikern.core.context import Setting, current_setting
from equikern.core.devices import Device
from equikern.core.engines import Engine, working_on
from equikern.core.errors import (
    BackendUnavailable,
    BackendWarning,
    DeviceError,
    EquikernError,
    UnfitGeometry,
    Unsupported,
    suggest,
    warn,
)
from equikern.core.jobs import Job
from equikern.core.loader import PLUGIN_FAULTS

T = TypeVar("T")

_warned: set[str] = set()


def run(job: Job, task: Callable[[Engine], T], backend: str | None = None) -> T:
    """Choose a device for `job` as `ek.price` does, and return `task(engine)` run with it current.

    Under "auto", a device that fails or declines midway hands the whole job on, so `task` must be
    able to start again. Whatever it raises that is no `EquikernError` becomes a `DeviceError`.
    """

    def guarded(engine: Engine) -> T:
        with working_on(engine.device):
            return task(engine)

    return dispatch(job, guarded, current_setting(backend))


def dispatch(
    job: Job, task: Callable[[Engine], T], setting: Setting, home: Device | None = None
) -> T:
    """Call `task` with the right engine for `job`, whose data lies on `home` or on the host.

    Unlike `run`, it leaves `task` to enter `working_on`, so a user's callback can stay outside.
    """
    registry = setting.registry
    if job.workload not in registry.workloads:
        raise registry.failures.get(job.workload) or Unsupported(
            f"no plugin registers the workload {job.workload!r}", "Install or enable its plugin."
        )
    if setting.backend != "auto":
        return task(_named(job, setting, home))
    refusals: dict[str, EquikernError] = {}
    while True:
        engine = _likely_fastest(job, setting, home, refusals)
        try:
            return task(engine)
        except (BackendUnavailable, DeviceError, Unsupported) as error:
            _pass_over(engine.device.name, error, refusals)


def _named(job: Job, setting: Setting, home: Device | None) -> Engine:
    refusals: list[EquikernError] = []
    for device in sorted(matching_devices(setting), key=lambda device: device is not home):
        try:
            engine = setting.engine(job.workload, device)
            engine.assess(job)
            return engine
        except EquikernError as error:
            refusals.append(error)
    raise refusals[0]


def matching_devices(setting: Setting) -> Sequence[Device]:
    """The devices that a name stands for: all of a backend's, or by name, kind or position."""
    name = setting.backend
    backend, colon, label = name.partition(":")
    try:
        devices = setting.registry.devices(backend)
    except DeviceError as error:
        raise BackendUnavailable(error.reason, error.remedy) from None
    if colon:
        matches = [device for device in devices if device.name == name] or [
            device for place, device in enumerate(devices) if label in (device.kind, str(place))
        ]
        if not matches:
            raise BackendUnavailable(
                f"there is no device {name!r}", suggest(name, (device.name for device in devices))
            )
        devices = matches
    failures = [device.failure for device in devices if device.failure]
    if len(failures) == len(devices):
        raise BackendUnavailable(failures[0].reason, failures[0].remedy)
    return [device for device in devices if not device.failure]


def _likely_fastest(
    job: Job, setting: Setting, home: Device | None, refusals: dict[str, EquikernError]
) -> Engine:
    """The device that holds the data, else the one likely to finish first."""

    def consider(device: Device) -> tuple[Engine, float | None] | None:
        if device.name in refusals:
            return None
        try:
            engine = setting.engine(job.workload, device)
            estimate = engine.assess(job)
        except EquikernError as error:
            _pass_over(device.name, error, refusals)
            return None
        return engine, estimate.seconds + estimate.setup_seconds if estimate else None

    if home and (found := consider(home)):
        return found[0]

    order = setting.backends()
    startup = {name: _startup_seconds(setting, name) for name in order}
    candidates: list[tuple[Engine, float | None]] = []
    best = math.inf
    for name in sorted(order, key=startup.__getitem__):
        if startup[name] > best:
            break
        try:
            devices = setting.registry.devices(name)
        except EquikernError as error:
            _pass_over(name, error, refusals)
            continue
        candidates += filter(None, map(consider, devices))
        best = min((time for _, time in candidates if time is not None), default=math.inf)
    # An implementation that gives no estimate ties with the best, so that the order places it.
    fastest = [engine for engine, time in candidates if time is None or time == best]
    if not fastest:
        raise _nothing_can_run(job, setting.registry.failures | refusals)
    return min(fastest, key=lambda engine: order.index(engine.device.backend))


def _startup_seconds(setting: Setting, backend: str) -> float:
    if setting.registry.started(backend):
        return 0.0
    try:
        return float(setting.registry.backends[backend].startup_seconds())
    except PLUGIN_FAULTS:
        return math.inf  # a last resort


def _pass_over(name: str, error: EquikernError, refusals: dict[str, EquikernError]) -> None:
    """Note why `name` is not used, and say so, once, if the user would have expected it to be."""
    refusals[name] = error
    message = f"not using {name}: {error}"
    if isinstance(error, DeviceError | UnfitGeometry) and message not in _warned:
        _warned.add(message)
        warn(BackendWarning(message))


def _nothing_can_run(job: Job, refusals: dict[str, EquikernError]) -> EquikernError:
    reasons = "".join(f"\n  {name}: {error}" for name, error in sorted(refusals.items()))
    declined = any(isinstance(error, Unsupported) for error in refusals.values())
    kind = Unsupported if declined else BackendUnavailable
    return kind(f"no device can run this {job.workload} job:{reasons}")
