"""The quick profile catches every planted fault, and passes the same backends with none."""

import re

import pytest

from tests.conformance import planted_counters, planted_pricers, planted_reducers
from tests.conformance.catching import failure_in, keep_only, stop_shrinking, try_first

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("no_drivers")]

PLANTED = {"binomial": planted_pricers, "queens": planted_counters, "reduce": planted_reducers}
MESSAGES = {
    "binomial": r"off by|overwritten",
    "queens": r" gives |no integer|overwritten",
    "reduce": r" gives |must raise|overwritten|has the (keys|mask)",
}


@pytest.mark.parametrize(
    ("workload", "fault"), [(name, fault) for name in PLANTED for fault in PLANTED[name].FAULTS]
)
def test_the_quick_profile_catches(install, check, workload, fault, monkeypatch):
    catcher, edit = PLANTED[workload].FAULTS[fault]
    stop_shrinking(monkeypatch)
    # Some faults name the property that must catch them. The others name a likely one.
    certain = workload == "queens" or catcher in planted_pricers.TO_TOLERANCE
    (keep_only if certain else try_first)(catcher, monkeypatch)
    install("planted", PLANTED[workload].planted(*edit))
    failure = failure_in(check("planted", "--workload", workload))
    assert failure["switched_off"] == re.findall(r"without (\w+)", fault)
    with pytest.raises(AssertionError, match=MESSAGES[workload]):
        exec(failure["snippet"], {})


@pytest.mark.parametrize("catcher", planted_pricers.TO_TOLERANCE)
def test_a_correct_pricer_to_a_tolerance_passes(install, check, catcher, monkeypatch):
    keep_only(catcher, monkeypatch)
    install("planted", planted_pricers.CORRECT)
    as_is, *_ = check("planted", "--workload", "binomial")["results"]
    assert (as_is["status"], as_is["reason"]) == ("passed", "")


@pytest.mark.parametrize("workload", ["queens", "reduce"])
def test_the_quick_profile_passes_the_correct_backend(install, check, workload):
    """The pricer's last fault shows this too, since it lies in the last mode to run."""
    install("planted", PLANTED[workload].CORRECT)
    cells = check("planted", "--workload", workload)["results"]
    assert {(cell["status"], cell["reason"]) for cell in cells} == {("passed", "")}
