"""What `ek.count_queens` accepts and refuses."""

import itertools

import numpy as np
import pandas as pd
import pytest

import equikern as ek
from tests.processes import run_python


@pytest.mark.parametrize("size", [-1, 33, 10**30, 8.0, "8", True, None, [8]])
def test_a_bad_size(size):
    with pytest.raises(ek.InputError, match=r"the board's size is .* from 0 to 32"):
        ek.count_queens(size)


@pytest.mark.parametrize("name", ["placed", "blocked"])
@pytest.mark.parametrize(
    ("squares", "complaint"),
    [
        ([(0, 8)], r"square \(0, 8\) is off the board of size 8"),
        ([(0, 0), (-1, 3)], r"square \(-1, 3\) is off the board"),
        ((0, 3), r"\[0\] is 0\. Give \(row, column\) pairs"),
        ([(0, 1), (0, 1, 2)], r"\[1\] is \(0, 1, 2\)"),
        ([(0.5, 1)], "whole numbers"),
        ([{0, 3}], "pairs"),
        (["03"], "pairs"),
        ("a1", "pairs"),
        (3, "pairs"),
        ({(0, 1): False}, "pairs"),
        (np.eye(2, dtype=bool), "pairs"),
        (pd.DataFrame({"row": [0], "column": [1]}), "pairs"),
        (itertools.repeat((0, 0)), "lists over 100,000 squares"),
    ],
)
def test_bad_squares(name, squares, complaint):
    with pytest.raises(ek.InputError, match=complaint) as caught:
        ek.count_queens(8, **{name: squares})
    assert name in str(caught.value)


@pytest.mark.parametrize(
    "placed",
    [
        [[3, 1], [4, 3]],
        {(4, 3), (3, 1)},
        [(3, 1), (4, 3), (3, 1)],
        np.array([(3, 1), (4, 3)], np.uint8),
        {3: 1, 4: 3}.items(),
    ],
)
def test_squares_in_any_listing(placed):
    assert ek.count_queens(np.int8(8), placed=placed) == 2


def test_fundamental_is_for_plain_boards():
    for name in ("placed", "blocked"):
        with pytest.raises(ek.InputError, match="plain boards only"):
            ek.count_queens(8, fundamental=True, **{name: [(0, 0)]})
    assert ek.count_queens(8, fundamental=True, placed=[], blocked=np.empty((0, 2), int)) == 12


@pytest.mark.parametrize("name", ["fundamental", "progress", "backend"])
def test_other_bad_arguments(name):
    with pytest.raises(ek.InputError, match=name):
        ek.count_queens(8, **{name: "no"})


def test_a_small_board_starts_no_driver():
    output, _ = run_python("print(ek.count_queens(8), {'pyopencl', 'cupy'} & set(sys.modules))")
    assert output == "92 set()\n"
