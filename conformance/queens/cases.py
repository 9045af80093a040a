"""Boards that are hard for a counter, and yet quick for the plain search."""

import functools
import itertools
import random
from collections.abc import Iterable

from hypothesis import strategies as st

from equikern.conformance.queens.oracles import OpenRows, Square, image, solutions
from equikern.conformance.queens.pictures import picture

LARGEST = 32

SUBGROUPS = [
    (0,),
    *((0, each) for each in (2, 4, 5, 6, 7)),
    (0, 1, 2, 3),
    (0, 2, 4, 6),
    (0, 2, 5, 7),
    tuple(range(8)),
]
"""Every set of symmetries that a board can keep, numbered as `image` does."""

_SOLUTIONS_EACH = 4
"""The solutions used for each size. They take some milliseconds to find, so they are cached."""
_CHOICES_ON_LARGE_BOARDS = 5
"""The free squares in an open row. Fewer mostly leave one solution; more make a long search."""
_seeds = st.integers(0, 2**16)


def orbits(squares: Iterable[Square], group: Iterable[int], size: int) -> set[Square]:
    return {image(square, each, size) for square, each in itertools.product(squares, group)}


def squares(size: int) -> st.SearchStrategy[Square]:
    return st.tuples(st.integers(0, size - 1), st.integers(0, size - 1))


@st.composite
def small_boards(draw: st.DrawFn, least: int, most: int) -> list[str]:
    """Draw a few placed and blocked squares, often with their images under some symmetries."""
    size = draw(st.integers(least, most))
    group = draw(st.just(SUBGROUPS[0]) | st.sampled_from(SUBGROUPS))
    blocked = draw(st.lists(squares(size), max_size=max(1, 2 * size // len(group))))
    placed = draw(st.lists(st.just((size // 2, size // 2)) | squares(size), max_size=2))
    # A queen attacks its mirror image, so reflecting it would only give counts of 0.
    turns = [each for each in group if each < 4]
    return picture(size, orbits(placed, turns, size), orbits(blocked, group, size))


def symmetric_boards(size: int) -> list[list[str]]:
    """Make a board for each of SUBGROUPS, which keeps those symmetries and no others."""
    return [picture(size, (), orbits([(0, 1)], group, size)) for group in SUBGROUPS]


AWKWARD_BOARDS = [
    *(picture(6, [(1, 2), other]) for other in [(1, 5), (4, 2), (4, 5), (3, 0)]),  # they attack
    picture(8, [(0, 3)], [(0, 3)]),
    picture(1, [(0, 0)]),
    picture(1, (), [(0, 0)]),
    picture(7, (), [(2, column) for column in range(7)]),
    picture(7, (), [(row, 6) for row in range(7)]),
    *(picture(size, [(size // 2, size // 2)]) for size in (3, 5, 7, 9)),
    *(picture(size, (), [(size // 2, size // 2)]) for size in (5, 9)),
    picture(9, [(4, 4)], orbits([(0, 1)], SUBGROUPS[6], 9)),
    picture(9, orbits([(0, 2)], (0, 2), 9)),
    picture(12, orbits([(0, 4)], SUBGROUPS[6], 12)),
    *(picture(8, list(enumerate([0, 4, 7, 5, 2, 6, 1, 3]))[:queens]) for queens in (6, 7, 8)),
]


def solution_of(size: int, seed: int) -> dict[int, int]:
    """Return one of a few solutions, as the column of each row's queen."""
    return _solution(size, seed % _SOLUTIONS_EACH)


@functools.cache
def _solution(size: int, which: int) -> dict[int, int]:
    chance = random.Random(which)
    rows = {row: chance.sample(range(size), size) for row in range(size)}
    return dict(sorted(next(solutions(rows))))


def _rows_to_open(solution: dict[int, int], count: int, chance: random.Random) -> list[int]:
    """Pick rows in random order. Any four or more hold the queens on the board's edges."""
    ends = (0, len(solution) - 1)
    rows = chance.sample(list(solution), len(solution))
    rows.sort(key=lambda row: row not in ends and solution[row] not in ends)
    return chance.sample(rows[:count], count)


def _thinned(free: list[int], keep: int, choices: int, chance: random.Random) -> list[int]:
    others = [column for column in free if column != keep]
    return sorted([keep, *chance.sample(others, min(choices - 1, len(others)))])


def large_board(size: int, open_rows: int, seed: int, by_blocking: bool) -> list[str]:
    """Take some queens off a solution. The others are placed, or have no other free square."""
    chance, solution = random.Random(seed), solution_of(size, seed)
    opened = _rows_to_open(solution, open_rows, chance)
    fixed = [queen for queen in solution.items() if queen[0] not in opened]
    blocked = [(r, c) for r, kept in fixed for c in range(size) if by_blocking and c != kept]
    for row in opened:
        free = [
            column
            for column in range(size)
            if all(abs(column - c) not in (0, abs(row - r)) for r, c in fixed)
        ]
        kept = _thinned(free, solution[row], _CHOICES_ON_LARGE_BOARDS, chance)
        blocked += [(row, column) for column in free if column not in kept]
    return picture(size, [] if by_blocking else fixed, blocked)


def woven_board(size: int, group: Iterable[int], seed: int) -> list[str]:
    """Free only the squares of a solution and of its images, so that `group` keeps the board."""
    free = orbits(solution_of(size, seed).items(), group, size)
    return picture(size, (), set(itertools.product(range(size), range(size))) - free)


_large_sizes = st.integers(17, LARGEST)
large_boards = st.one_of(
    st.builds(large_board, _large_sizes, st.integers(2, 16), _seeds, st.booleans()),
    # Eight images would leave too many squares for the plain search.
    st.builds(woven_board, _large_sizes, st.sampled_from(SUBGROUPS[:-1]), _seeds),
)


def partial_board(open_rows: int, seed: int, choices: int | None = None) -> dict[int, list[int]]:
    """Make open rows of the largest board, as a counter gets them, with a completion."""
    chance, solution = random.Random(seed), solution_of(LARGEST, seed)
    rows = _rows_to_open(solution, open_rows, chance)
    columns = [solution[row] for row in rows]
    # This many free squares in a row keep a search to some thousands of placements.
    most = choices or (open_rows if open_rows <= 6 else 5 if open_rows <= 11 else 4)
    return {row: _thinned(columns, solution[row], most, chance) for row in rows}


def partial_boards(open_rows: int, count: int, choices: int | None = None) -> list[OpenRows]:
    return [partial_board(open_rows, seed, choices) for seed in range(count)]


@st.composite
def calls(draw: st.DrawFn) -> list[dict[int, list[int]]]:
    """Draw the boards for one call of a counter."""
    open_rows, seeds = draw(st.integers(2, 16)), draw(st.lists(_seeds, min_size=1, max_size=3))
    return [partial_board(open_rows, seed) for seed in seeds]


AWKWARD_CALLS = [
    [{0: [0, 31], 31: [0, 31]}, {31: [0, 30], 0: [0, 30]}, {0: [1, 31], 30: [1, 31]}],
    [dict.fromkeys([31, 9, 0], (0, 20, 31))],  # the longest diagonals
    [{0: [0], 1: [31]}, {0: [31], 1: [0]}, {0: [0], 16: [31]}],  # none goes round the edge
    [{3: [], 9: [4, 5]}, {3: [4, 5], 9: []}, {3: [4], 9: [4]}, {3: [4], 9: [5]}],
    # Dead ends among boards that are deep enough to branch: an empty row, and too few columns.
    [
        {row: free * (row != 0) for row, free in partial_board(14, 0).items()},
        partial_board(14, 1),
        {row: [c for c in free if c != 31] for row, free in partial_board(14, 2, 3).items()},
    ],
]

ROOMY = dict.fromkeys([0, 1, 2, 3, 4, 28, 29, 30, 31], (0, 5, 8, 10, 15, 16, 21, 26, 31))
"""A board with over 2**16 completions at few placements each, as few squares share a diagonal."""

any_options = st.builds(
    lambda launch, others: launch | others,
    st.fixed_dictionaries({}, optional={"threads": st.integers(1, 300)})
    | st.fixed_dictionaries({"grid": st.lists(st.integers(1, 3), min_size=1, max_size=3)}),
    st.fixed_dictionaries(
        {},
        optional={
            "work_group": st.sampled_from([[1], [3], [64], [5, 3], [4, 4, 2]]),
            **dict.fromkeys(["atomics", "local_memory", "simd"], st.just(False)),
        },
    ),
)
