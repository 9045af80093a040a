"""Each call reaches its backend through the few files that docs/architecture.md lists."""

import itertools
import sys

import numpy as np
import pytest

import equikern as ek
from tests.samples import PUT

PATHS = {
    "price": (lambda: ek.price(**PUT, steps=50), "binomial", "tree.method"),
    "sum": (lambda: ek.sum(np.arange(77.0)), "reduce", "statistics.reduction"),
    "search": (lambda: ek.count_queens(9, method="search"), "queens", "search.plan"),
    "join": (lambda: ek.count_queens(9, method="join"), "queens", "join.plan"),
    "colour": (lambda: ek.count_queens(9, method="colour"), "queens", "colour.plan"),
}


def paths_to_the_backend(call):
    """The modules on the stack, outermost first, each time that a workload calls a backend."""
    paths = set()

    def module(frame):
        return frame.f_globals.get("__name__", "")

    def record(frame, event, _):
        if event == "call" and module(frame).startswith("equikern.backends."):
            stack = []
            while frame := frame.f_back:
                stack.insert(0, module(frame))
            ours = [name.removeprefix("equikern.") for name in stack if "equikern." in name]
            if ours[-1].startswith("workloads."):
                paths.add(tuple(name for name, _ in itertools.groupby(ours)))

    sys.setprofile(record)
    try:
        call()
    finally:
        sys.setprofile(None)
    return paths


@pytest.mark.parametrize("name", PATHS)
def test_a_call_crosses_five_files_and_never_doubles_back(device, name):
    call, workload, method = PATHS[name]
    api, *rest = (f"workloads.{workload}.{file}" for file in ("api", "work", method, "device"))
    with ek.use(device):
        paths = paths_to_the_backend(call)
    assert (api, "core.running", *rest) in paths
    assert [path for path in paths if len(set(path)) < len(path)] == []
