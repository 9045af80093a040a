"""Published counts, on every device."""

import pytest

import equikern as ek
from equikern.conformance.queens import oracles
from equikern.core.context import current_context
from equikern.workloads.queens.api import Request, count_solutions
from equikern.workloads.queens.puzzle import check_puzzle
from equikern.workloads.queens.rotations import classes_among
from tests.workloads.queens.known import EIGHT_BY_FIRST_COLUMN, FUNDAMENTAL, SOLUTIONS


def largest_for(device):
    """A GPU goes on past 2**32 solutions."""
    return {"numpy": 14, "opencl:cpu": 16}.get(device, 20)


@pytest.mark.parametrize("method", ["search", "join", "colour"])
def test_every_size(device, method):
    sizes = range(largest_for(device) + 1)
    counts = [ek.count_queens(n, method=method, backend=device) for n in sizes]
    assert counts == SOLUTIONS[: len(sizes)]
    assert {type(count) for count in counts} == {int}


@pytest.mark.long
def test_a_board_that_takes_the_colour_method_unasked(device):
    size = {"numpy": 16, "opencl:cpu": 18}.get(device, 20)
    request = Request(check_puzzle(size, None, None, False))
    counted = count_solutions(request, current_context(device), None)
    assert (counted.count, counted.method) == (SOLUTIONS[size], "colour")


def test_up_to_symmetry(device):
    counts = [ek.count_queens(n, fundamental=True, backend=device) for n in range(14)]
    assert counts == FUNDAMENTAL[:14]


def test_the_classes_of_larger_boards():
    assert [classes_among(total, n) for n, total in enumerate(SOLUTIONS)] == FUNDAMENTAL


def test_the_oracle_has_the_published_counts_by_the_first_queen():
    """The property `splits_by_the_first_row` holds each device to the oracle on these boards."""
    assert [oracles.count(8, [(0, column)]) for column in range(8)] == EIGHT_BY_FIRST_COLUMN


@pytest.mark.long
@pytest.mark.parametrize(
    "squares",
    [
        {"placed": [(0, 0), (0, 5)]},
        {"placed": [(2, 3), (31, 3)]},
        {"placed": [(0, 0), (31, 31)]},
        {"placed": [(0, 31), (31, 0)]},
        {"placed": [(4, 4)], "blocked": [(4, 4)]},
        {"blocked": [(9, column) for column in range(32)]},
        {"blocked": [(row, 9) for row in range(32)]},
    ],
)
def test_a_hopeless_board_is_not_searched(device, squares):
    """A search of the largest board would never end."""
    assert ek.count_queens(32, **squares, backend=device) == 0


def test_a_finished_board_has_one_completion(device):
    columns = [*range(1, 32, 2), 2, 0, *range(6, 32, 2), 4]
    assert ek.count_queens(32, placed=enumerate(columns), backend=device) == 1
