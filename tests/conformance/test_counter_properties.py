"""The queens counter's properties catch faults, and their oracle and boards are right."""

import itertools
import re

import pytest
from hypothesis import given

import equikern as ek
from equikern.conformance import reproduce
from equikern.conformance.queens import cases, oracles
from equikern.conformance.queens.pictures import arguments, picture
from equikern.workloads.queens import api
from equikern.workloads.queens.device import DeviceCounter
from equikern.workloads.queens.search import symmetry
from tests.conformance.catching import failure_in, keep_only, stop_shrinking
from tests.conformance.planted_counters import planted

pytestmark = pytest.mark.usefixtures("no_drivers")

COUNTER = ("--workload", "queens")


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("sum(totals)", "sum(totals) % 2**32", AssertionError, "gives 4,29"),
        ("Estimate(1e-3)", "Estimate(1e3)", ek.Unsupported, "in 30 seconds"),
    ],
)
def test_a_32_bit_total_fails_unless_the_device_is_too_slow(install, old, new, error, message):
    install("planted", planted(old, new))
    with pytest.raises(error, match=message):
        reproduce("queens", "counts beyond 32 bits", device="planted", case={"bits": 32})


@pytest.mark.long
@pytest.mark.parametrize(
    "edit", [("return coloured", "return coloured % 2**32"), ("* ways[1]", "* (ways[1] % 2**6)")]
)
def test_a_narrow_total_or_cell_of_the_colour_method_fails(install, edit):
    install("planted", planted(*edit))
    name, case = "counts colourings beyond 32 bits", {"size": 30, "bits": 32}
    with pytest.raises(AssertionError, match="gives 4,"):
        reproduce("queens", name, device="planted", case=case)


@pytest.mark.long
@pytest.mark.parametrize(
    ("catcher", "module", "name", "fault"),
    [
        (
            "matches the plain search on symmetric and awkward boards",
            symmetry,
            "symmetries",
            lambda original: lambda free: original(free | free.T),
        ),
        (
            "a square placed and blocked adds up to the whole",
            api,
            "check_puzzle",
            lambda original: (
                lambda n, placed, blocked, fundamental: original(n, placed, (), fundamental)
            ),
        ),
        (
            "counts solutions up to symmetry",
            api,
            "classes_among",
            lambda original: lambda solutions, size: -(-solutions // 8),
        ),
        (
            "progress rises to its total",
            api,
            "count_solutions",
            lambda sound: lambda request, context, _: sound(request, context, None),
        ),
    ],
    ids=["false symmetry", "nothing blocked", "classes of eight", "no progress"],
)
def test_a_fault_above_the_device_is_caught(check, monkeypatch, catcher, module, name, fault):
    stop_shrinking(monkeypatch)
    keep_only(catcher, monkeypatch)
    monkeypatch.setattr(module, name, fault(getattr(module, name)))
    assert re.search(" gives |must rise", failure_in(check("numpy", *COUNTER))["reason"])


@pytest.mark.long
def test_the_oracle_settles_a_dispute_between_devices(install, check, monkeypatch):
    stop_shrinking(monkeypatch)
    keep_only("agrees with other devices", monkeypatch)
    install("planted", planted("sum(totals)", "sum(totals) + 1"))
    report = check(*COUNTER)
    assert "planted disagrees with numpy" in report["notes"][0]
    assert failure_in(report)["device"] == "planted"


def test_the_oracle_finds_the_known_counts():
    """OEIS A000170 and A002562, and Nauck's problem of 1850."""
    assert [oracles.count(n) for n in range(10)] == [1, 1, 0, 0, 2, 10, 4, 40, 92, 352]
    assert [oracles.classes(n) for n in range(10)] == [1, 1, 0, 0, 1, 2, 1, 6, 12, 46]
    assert oracles.count(8, placed=[(3, 1), (4, 3)]) == 2


@given(cases.small_boards(4, 6))
def test_the_oracle_agrees_with_trying_every_permutation(board):
    n, placed, blocked = arguments(board).values()
    found = 0
    for columns in itertools.permutations(range(n)):
        queens = set(enumerate(columns))
        peaceful = len({r + c for r, c in queens}) == len({r - c for r, c in queens}) == n
        found += peaceful and queens.issuperset(placed) and queens.isdisjoint(blocked)
    assert oracles.count(n, placed, blocked) == found


def test_a_picture_keeps_its_squares():
    board = picture(3, [(0, 1), (2, 2)], [(1, 0), (2, 2)])
    assert board == [".Q.", "#..", "..X"]
    assert arguments(board) == {"n": 3, "placed": [(0, 1), (2, 2)], "blocked": [(1, 0), (2, 2)]}


@pytest.mark.parametrize("size", [8, 9])
def test_each_of_the_ten_subgroups_has_a_board_with_solutions(size):
    groups = set()
    for board in map(arguments, cases.symmetric_boards(size)):
        blocked = set(board["blocked"])
        groups.add(tuple(s for s in range(8) if cases.orbits(blocked, [s], size) == blocked))
        assert oracles.count(**board) > 0
    assert groups == set(cases.SUBGROUPS)
    assert len(groups) == 10


def test_large_boards_reach_the_device_with_12_to_16_open_rows(check, monkeypatch):
    keep_only("matches the plain search on large boards", monkeypatch)
    sound, solved = DeviceCounter.count, set()

    def recording(counter, boards):
        if count := sound(counter, boards):
            solved.add(boards.open_rows)
        return count

    monkeypatch.setattr(DeviceCounter, "count", recording)
    assert check("numpy", *COUNTER)["passed"]
    assert solved >= set(range(12, 17))


@given(cases.calls())
def test_a_call_keeps_to_the_interface(boards):
    assert len({len(board) for board in boards}) == 1
    for board in boards:
        assert len(set().union(*board.values())) <= len(board)
        assert next(oracles.solutions(board), None)
