"""Registers the properties of the built-in workloads, the way any plugin registers its own."""

from equikern.conformance import Property
from equikern.plugin import hookimpl

EQUIKERN_API = 1


@hookimpl
def equikern_properties(workload: str) -> list[Property] | None:
    if workload != "binomial":
        return None
    from equikern.conformance.binomial import agreement, laws

    return [*agreement.PROPERTIES, *laws.PROPERTIES]
