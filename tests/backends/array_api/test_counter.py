"""Batches that fill and carry over, which small boards do not reach."""

import pytest

import equikern as ek
from equikern.backends.array_api import queens
from tests.workloads.queens.known import SOLUTIONS


def test_a_count_does_not_depend_on_the_size_of_a_batch(library_devices, monkeypatch):
    monkeypatch.setattr(queens, "_FEW_NODES", 37)
    for device in library_devices:
        assert ek.count_queens(9, backend=device) == SOLUTIONS[9]


@pytest.mark.long
@pytest.mark.parametrize("method", ["search", "colour"])
def test_a_board_that_fills_the_largest_batches(library_devices, method):
    for device in library_devices:
        assert ek.count_queens(14, method=method, backend=device) == SOLUTIONS[14]


def test_the_join_is_declined(strict):
    with pytest.raises(ek.Unsupported, match="join"):
        ek.count_queens(8, method="join", backend="strict")


def test_the_colour_method_does_not_depend_on_the_size_of_a_batch(library_devices, monkeypatch):
    monkeypatch.setattr(queens, "_FEW_NODES", 37)
    for device in library_devices:
        assert ek.count_queens(9, method="colour", backend=device) == SOLUTIONS[9]
