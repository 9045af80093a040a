"""equikern: one call, any device, the same answer."""

from equikern.core.context import use
from equikern.core.errors import (
    AccuracyWarning,
    BackendUnavailable,
    BackendWarning,
    DeviceError,
    EquikernError,
    InputError,
    Unsupported,
)
from equikern.core.inventory import devices
from equikern.workloads.binomial.pricing import price

__all__ = [
    "AccuracyWarning",
    "BackendUnavailable",
    "BackendWarning",
    "DeviceError",
    "EquikernError",
    "InputError",
    "Unsupported",
    "devices",
    "price",
    "use",
]
