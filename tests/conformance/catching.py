"""Gets to a planted fault's failure quickly."""

import dataclasses

from equikern.conformance import suite


def failure_in(report):
    (failure,) = [cell for cell in report["results"] if cell["status"] == "failed"]
    return failure


def try_first(name, monkeypatch):
    """Spares the long way to a property. Its cases do not depend on its place in the order."""
    find = suite._properties

    def reordered(workload, errors):
        named = {property_.name: property_ for property_ in find(workload, errors)}
        return [named.pop(name), *named.values()]

    monkeypatch.setattr(suite, "_properties", reordered)


def stop_shrinking(monkeypatch):
    unshrunk = dataclasses.replace(suite.PROFILES["quick"], shrink_seconds=0)
    monkeypatch.setitem(suite.PROFILES, "quick", unshrunk)
