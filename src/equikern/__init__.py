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
from equikern.workloads.binomial.greeks import Greeks, greeks
from equikern.workloads.binomial.implied import ImpliedVolatility, implied_volatility
from equikern.workloads.binomial.pricing import price
from equikern.workloads.binomial.solver import Status

__all__ = [
    "AccuracyWarning",
    "BackendUnavailable",
    "BackendWarning",
    "DeviceError",
    "EquikernError",
    "Greeks",
    "ImpliedVolatility",
    "InputError",
    "Status",
    "Unsupported",
    "devices",
    "greeks",
    "implied_volatility",
    "price",
    "use",
]
