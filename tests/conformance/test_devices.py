"""Every device here passes the quick profile: the oracles, the laws, and the other devices."""

import itertools
from dataclasses import replace

import pytest

from equikern.conformance import assert_conforms, reproduce, suite
from equikern.conformance.methods.catalogue import built_in_methods
from equikern.conformance.methods.interception import handling, hiding
from equikern.conformance.methods.recording import recording
from equikern.conformance.methods.trials import failure_of
from equikern.conformance.reduce import placing

pytestmark = pytest.mark.long


@pytest.mark.parametrize("workload", ["binomial", "queens", "reduce"])
def test_the_device_conforms(device, workload, monkeypatch):
    """A CPU runs more without simd than a user's quick check does, since CI has no GPU."""
    every = [replace(each, without_simd=True) for each in suite._properties(workload, [])]
    monkeypatch.setattr(suite, "_properties", lambda workload, errors: every)
    assert_conforms(device, workload=workload)


def test_pyopencl_arrays_are_reduced_by_the_rule(opencl_device, monkeypatch):
    """The suite cannot make these itself: it touches no device library."""
    from pyopencl.array import to_device

    monkeypatch.setattr(placing, "to_device", lambda device, array: to_device(device.queue, array))
    own = [each for each in suite._properties("reduce", []) if "device's own" in each.name]
    monkeypatch.setattr(suite, "_properties", lambda workload, errors: own)
    assert_conforms(opencl_device, workload="reduce")


JUDGED = {
    "binomial": [
        "matches the full tree, with refinement, dividends and exercise dates",
        "has Greeks within a tolerance",
        "keeps remote payoffs",
    ],
    "queens": [
        "matches the plain search by any join",
        "counts any colourings of any board",
        "ignores the number of threads",
    ],
    "reduce": [
        "follows the rule on hard values of every dtype",
        "follows the rule on each hard lane alone",
        "follows the rule where no value is left",
        "refuses just the integers that do not fit",
        "follows the rule by key",
        "keeps the order of an operator's values",
    ],
}
HIDDEN = {
    "binomial": [[], ["price_contracts", "fuse", "fuse_in_vectors"]],
    "queens": [[]],
    "reduce": [[], ["summarise", "prepare"]],
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("workload", JUDGED)
def test_no_call_of_a_correct_device_is_judged_wrong(device, workload):
    """Otherwise a failure in one method could be held against another."""
    named = {each.name: each for each in suite._properties(workload, [])}
    methods, judged = built_in_methods(workload), set()
    for name, hidden in itertools.product(JUDGED[workload], HIDDEN[workload]):
        with recording() as seen, handling(hiding(hidden)):
            for case in named[name].examples[:10]:
                reproduce(workload, name, device=device, case=case)
        for call in seen.answered[:: len(seen.answered) // 15 + 1]:
            for judge in methods[call.method].judges:
                for trial in judge(*call.arguments):
                    assert failure_of(call, trial) is None, (name, call.method, trial.code)
                    judged.add(call.method)
    assert len(judged) >= 2
