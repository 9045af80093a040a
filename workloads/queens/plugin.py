"""Registers the queens workload."""

from equikern.plugin import Counter, QueensJob, Workload, hookimpl

EQUIKERN_API = 1


@hookimpl
def equikern_workloads() -> list[Workload]:
    return [Workload(QueensJob.workload, Counter)]
