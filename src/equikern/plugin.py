"""All that a plugin needs, under names that stay put."""

from equikern.core.binomial import (
    ContractPricer,
    Contracts,
    Events,
    Fusing,
    Lattices,
    Pricer,
    PricingJob,
    Stretches,
    Sweeping,
)
from equikern.core.devices import Backend, Capabilities, Device
from equikern.core.engines import Engine
from equikern.core.hookspecs import hookimpl
from equikern.core.jobs import Estimate, Job, Workload
from equikern.core.options import Options
from equikern.core.selection import run

__all__ = [
    "Backend",
    "Capabilities",
    "ContractPricer",
    "Contracts",
    "Device",
    "Engine",
    "Estimate",
    "Events",
    "Fusing",
    "Job",
    "Lattices",
    "Options",
    "Pricer",
    "PricingJob",
    "Stretches",
    "Sweeping",
    "Workload",
    "hookimpl",
    "run",
]
