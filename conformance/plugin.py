"""Registers the properties of the built-in workloads, the way any plugin registers its own."""

from equikern.conformance import Property
from equikern.plugin import hookimpl

EQUIKERN_API = 1


@hookimpl
def equikern_properties(workload: str) -> list[Property] | None:
    if workload != "binomial":
        return None
    from equikern.conformance.binomial import agreement, derived, features, laws

    found = [each for part in (agreement, features, derived, laws) for each in part.PROPERTIES]
    # Those that run in one mode alone are the slow ones, so a fault shows sooner with them last.
    return sorted(found, key=lambda each: not each.every_mode)
