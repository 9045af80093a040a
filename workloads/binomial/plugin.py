"""Registers the binomial workload."""

from equikern.plugin import Pricer, PricingJob, Workload, hookimpl

EQUIKERN_API = 1


@hookimpl
def equikern_workloads() -> list[Workload]:
    return [Workload(PricingJob.workload, Pricer)]
