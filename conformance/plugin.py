"""Registers the properties of the built-in workloads, the way any plugin registers its own."""

from dataclasses import replace

from equikern.conformance import Property
from equikern.conformance.geometry import flat_if_declined
from equikern.plugin import hookimpl

EQUIKERN_API = 1

_COSTLY_WITHOUT_SIMD = {
    "matches the plain search by any join",
    "counts open rows that lie anywhere",
    "ignores the number of threads",
    "sums large arrays",
    "follows the rule by key",
}
"""Each of these would have a CPU compile for about a second more, in the shape meant for a GPU."""


@hookimpl
def equikern_properties(workload: str) -> list[Property] | None:
    return [replace(each, check=flat_if_declined(each.check)) for each in _of(workload)] or None


def _of(workload: str) -> list[Property]:
    if workload == "binomial":
        return _of_the_pricer()
    if workload == "queens":
        from equikern.conformance.queens import calls, colours, counts, identities, usage

        parts = [counts, calls, colours, identities, usage]
    elif workload == "reduce":
        from equikern.conformance.reduce import dtypes, keyed, operators, statistics
        from equikern.conformance.reduce import usage as reducer_usage
        from equikern.conformance.reduce.groups import properties as groups
        from equikern.conformance.reduce.products import properties as products
        from equikern.conformance.reduce.scans import properties as scans

        parts = [statistics, dtypes, operators, keyed, groups, products, scans, reducer_usage]
    else:
        return []
    found = _slow_ones_last([each for part in parts for each in part.PROPERTIES])
    return [
        replace(each, without_simd=False) if each.name in _COSTLY_WITHOUT_SIMD else each
        for each in found
    ]


def _of_the_pricer() -> list[Property]:
    from equikern.conformance.binomial import (
        agreement,
        derivatives,
        derived,
        features,
        laws,
        scans,
        smiles,
        tolerance,
        usage,
    )

    # The two groups need different kernels, so two processes that take one each share no work.
    parts = (agreement, features, derived, laws, scans, usage)
    on_trees = _slow_ones_last([each for part in parts for each in part.PROPERTIES])
    to_tolerance = [
        *tolerance.PROPERTIES,
        *derivatives.PROPERTIES,
        *smiles.PROPERTIES,
        usage.WITH_A_TOLERANCE,
    ]
    # Almost every property would compile something more without simd, so one stands for all.
    return [
        replace(each, without_simd=each.name == usage.ON_FEW_KERNELS)
        for each in on_trees + to_tolerance
    ]


def _slow_ones_last(properties: list[Property]) -> list[Property]:
    """Those that run in only one mode are the slow ones. With them last, a fault shows sooner."""
    return sorted(properties, key=lambda each: not each.every_mode)
