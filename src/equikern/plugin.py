"""All that a plugin needs, under names that stay put."""

from equikern.core.binomial import ContractPricer, Contracts, Lattices, Pricer, PricingJob
from equikern.core.devices import Backend, Capabilities, Device
from equikern.core.hookspecs import hookimpl
from equikern.core.jobs import Estimate, Job, Workload
from equikern.core.options import Options

__all__ = [
    "Backend",
    "Capabilities",
    "ContractPricer",
    "Contracts",
    "Device",
    "Estimate",
    "Job",
    "Lattices",
    "Options",
    "Pricer",
    "PricingJob",
    "Workload",
    "hookimpl",
]
