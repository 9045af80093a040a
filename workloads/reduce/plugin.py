"""Registers the reduce workload."""

from equikern.plugin import Reducer, ReductionJob, Workload, hookimpl

EQUIKERN_API = 1


@hookimpl
def equikern_workloads() -> list[Workload]:
    return [Workload(ReductionJob.workload, Reducer)]
