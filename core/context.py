"""`ek.use`, and the backend name and options that are in force for a call."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from equikern.core.config import Config
from equikern.core.devices import Device
from equikern.core.engines import Engine
from equikern.core.errors import InputError
from equikern.core.options import Options, parse_options
from equikern.core.registry import Registry, current

_NOTHING_SET = (None, Options())
_in_use: ContextVar[tuple[str | None, Options]] = ContextVar("equikern", default=_NOTHING_SET)


@dataclass(frozen=True)
class Setting:
    """All that decides where one call runs."""

    backend: str
    config: Config
    registry: Registry
    overrides: Options

    def options(self, device: Device) -> Options:
        return self.config.options_for(device.backend).overridden_by(self.overrides)

    def engine(self, workload: str, device: Device) -> Engine:
        if device.failure:
            raise device.failure.with_traceback(None)
        return self.registry.engine(workload, device, self.options(device))

    def backends(self) -> list[str]:
        """The names of the backends that loaded, in order of preference."""
        loaded = self.registry.backends
        return [n for n in dict.fromkeys([*self.config.order, *sorted(loaded)]) if n in loaded]


def current_setting(backend: str | None = None) -> Setting:
    """The setting for a call that was given `backend`."""
    config, registry = current()
    used, overrides = _in_use.get()
    sources = (
        (backend, "the backend argument"),
        (used, "ek.use"),
        (os.environ.get("EQUIKERN_BACKEND") or None, "EQUIKERN_BACKEND"),
        (config.backend, config.source),
    )
    name, place = next(source for source in sources if source[0] is not None)
    if not isinstance(name, str):
        raise InputError(f"backend is {name!r}", 'Give a name, such as "opencl" or "cuda:0".')
    registry.check_name(name, place)
    return Setting(name, config, registry, overrides)


@contextmanager
def use(backend: str | None = None, **options: object) -> Iterator[None]:
    """Run the calls in a `with` block on `backend`, with these options.

    It holds for this thread or asyncio task alone. Blocks nest: an inner one keeps what it does
    not set. A call's own `backend=` still comes first.

    Args:
        backend: "auto", a backend such as "opencl", or a device such as "opencl:cpu".
        **options: `work_group` (threads in a group) and `grid` (groups in a launch), each one to
            three sizes; `threads`, instead of `grid`; `chunk`, the most items that the device is
            given at once; and `float64`, `atomics`, `scatter`, `local_memory` and `simd`, where
            False switches that capability off.

    Raises:
        InputError: for an unknown backend or option, or a malformed value.

    >>> import equikern as ek
    >>> with ek.use("numpy"):
    ...     value = ek.price(right="put", spot=100, strike=100, expiry=1, rate=0.05, volatility=0.2)
    >>> print(f"{value:.4f}")
    6.0896
    """
    if backend is not None:
        current_setting(backend)
    outer_backend, outer_options = _in_use.get()
    merged = outer_options.overridden_by(parse_options(options, "ek.use"))
    token = _in_use.set((backend or outer_backend, merged))
    try:
        yield
    finally:
        _in_use.reset(token)
