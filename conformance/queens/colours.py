"""Checks the colour method, if a device has it, through `ek.count_queens` and by direct calls."""

import functools
import itertools
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from hypothesis import strategies as st

import equikern as ek
from equikern.conformance.properties import Property, Target
from equikern.conformance.queens import cases, oracles
from equikern.conformance.queens.counts import require
from equikern.core.context import current_context
from equikern.core.queens import (
    MAX_BOARDS,
    MAX_COLOURED_SIZE,
    MIN_COLOURED_SIZE,
    ColourCounting,
    Colourings,
    QueensJob,
)
from equikern.core.running import run

Numbers: TypeAlias = Sequence[int]
Colouring: TypeAlias = tuple[Numbers, Sequence[Numbers], Sequence[Numbers], int]
"""The white rows, the sets of white odd columns, the sets of white even columns, and the weight."""
Call: TypeAlias = tuple[list[Numbers], list[Colouring]]
"""The free columns of each row, and the colourings."""

_OPEN_ROWS = 20
"""The most rows of a board that are wholly free. With more, the plain search would be slow."""
_SOLUTIONS_USED = 4


def has_the_method(target: Target) -> bool:
    counter = current_context().engine("queens", target.device).implementation
    return isinstance(counter, ColourCounting)


def counts_by_colour(target: Target, size: int, options: Mapping[str, Any] | None = None) -> None:
    with ek.use(**(options or {})):
        if has_the_method(target):
            require(ek.count_queens(size, method="colour"), oracles.count(size), "the plain search")


def counts_the_colourings(
    target: Target,
    size: int,
    seed: int | None = None,
    count: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Check one call, whose colourings are repeated until there are `count` of them.

    With a `seed` they are those near a solution, and without one all that the board has.
    """
    with ek.use(**(options or {})):
        if has_the_method(target):
            _check(every_colouring(size) if seed is None else near_a_solution(size, seed), count)


def counts_beyond(target: Target, size: int, bits: int) -> None:
    """Check a total of over 2**bits, from the white rows and columns of one solution."""
    if has_the_method(target):
        rows, odd, even = _white(cases.solution_of(size, 0).items())
        free = [list(each) for each in oracles.agreeing(size, rows, [*odd, *even]).values()]
        colouring = rows, [odd], [even], 255
        each = oracles.count_colouring(free, *colouring)
        _check((list(free), [colouring]), 2**bits // each + 1)


def _check(call: Call, count: int | None) -> None:
    free, colourings = call
    order = np.arange(count or len(colourings)) % len(colourings)
    counts = np.array([oracles.count_colouring(free, *each) for each in colourings], object)
    given = _request(free, colourings)[order]
    job = QueensJob(size=len(free), placements=0, colour_nodes=len(given))
    got = run(job, lambda engine: engine.implementation.count_colourings(given))
    if not isinstance(got, int | np.integer):
        raise AssertionError(f"count_colourings() returned {got!r}, which is no integer")
    what = f"count_colourings() of {len(given):,} colourings"
    require(int(got), counts[order].sum(), "the plain search", what)


def _request(free: Sequence[Numbers], colourings: Sequence[Colouring]) -> Colourings:
    rows, odd, even, weights = zip(*colourings, strict=True)
    slices = [*even, *odd]
    stops = np.cumsum([len(sets) for sets in slices], dtype=np.int32)
    ends = np.stack([np.insert(stops[:-1], 0, 0), stops], axis=1)
    columns = _masks(itertools.chain(*slices))
    sets = ends[len(rows) :], ends[: len(rows)]
    return Colourings(_masks(free), columns, _masks(rows), *sets, np.array(weights, np.uint8))


def _masks(sets: Iterable[Numbers]) -> np.ndarray:
    return np.array([sum(1 << member for member in each) for each in sets], np.uint32)


def _white(queens: Iterable[oracles.Square]) -> tuple[Numbers, Numbers, Numbers]:
    """Return the rows, the odd columns and the even columns of the queens on white squares."""
    white = [(row, column) for row, column in queens if (row + column) % 2 == 0]
    odd, even = (tuple(sorted(c for _, c in white if c % 2 == parity)) for parity in (1, 0))
    return sorted(row for row, _ in white), odd, even


def every_colouring(size: int) -> Call:
    """Make all those of a plain board, down to the ones with no queen on a colour."""
    colourings: list[Colouring] = []
    for members in range(size // 2 + 1):
        odd = list(itertools.combinations(range(1, size, 2), members))
        even = list(itertools.combinations(range(0, size, 2), members + size % 2))
        colourings += [(one + other, odd, even, 1) for one, other in itertools.product(odd, even)]
    return [range(size)] * size, colourings


@functools.lru_cache(maxsize=64)
def near_a_solution(size: int, seed: int) -> Call:
    """Free some rows of a solution, and make colourings of the solutions with its white rows.

    Each colouring also has a set of each kind that is drawn at random, and some lack one that has
    solutions.
    """
    chance, solution = random.Random(seed), cases.solution_of(size, seed)
    opened = chance.sample(range(size), min(size - 2, _OPEN_ROWS))
    free: list[Numbers] = [range(size) if r in opened else [c] for r, c in solution.items()]
    rows = _white(solution.items())[0]
    alike = {r: [c for c in free[r] if (c - column) % 2 == 0] for r, column in solution.items()}
    found = list(map(_white, itertools.islice(oracles.solutions(alike), _SOLUTIONS_USED)))
    odd, even = (list(dict.fromkeys(each[part] for each in found)) for part in (1, 2))
    for sets, first in ((odd, 1), (even, 0)):
        drawn = tuple(sorted(chance.sample(range(first, size, 2), len(sets[0]))))
        sets += [drawn] * (drawn not in sets)
    parts = (odd, even), (odd[::-1], even[1:] or even), (odd[:1], even[:1])
    return free, [(rows, *part, weight) for part, weight in zip(parts, (1, 255, 6), strict=True)]


_LAUNCHES = ({"threads": 1}, {"threads": 7}, {"threads": 131}, {"grid": [2, 1, 2]})
_NEAR = {"size": st.integers(4, MAX_COLOURED_SIZE), "seed": st.integers(0, 2**16)}

PROPERTIES = [
    Property(
        "matches the plain search by any colour method",
        counts_by_colour,
        examples=[
            *({"size": size} for size in range(11)),
            {"size": 8, "options": {"chunk": 3}},
            *({"size": 9, "options": launch} for launch in _LAUNCHES),
        ],
        without_simd=False,
    ),
    Property(
        "counts any colourings of any board",
        counts_the_colourings,
        st.fixed_dictionaries(_NEAR),
        examples=[
            *({"size": size} for size in range(MIN_COLOURED_SIZE, 8)),
            *({"size": size, "seed": 0} for size in (12, 13, 17, 24, 27, 28, 29, 30)),
        ],
        effort=0.05,
        without_simd=False,
    ),
    Property(
        "counts every colouring of a large call",
        counts_the_colourings,
        examples=[
            {"size": 10, "seed": 0, "count": 257},
            {"size": 4, "seed": 0, "count": 2**16 + 3},
        ],
        every_mode=False,
    ),
    Property(
        "counts colourings in any launch geometry",
        counts_the_colourings,
        st.fixed_dictionaries(_NEAR | {"count": st.integers(1, 40), "options": cases.any_options}),
        examples=[{"size": 4, "seed": 0, "count": MAX_BOARDS}],
        effort=0.05,
        thorough_only=True,
    ),
    Property(
        "counts colourings beyond 32 bits",
        counts_beyond,
        examples=[{"size": MAX_COLOURED_SIZE, "bits": 32}],
        thorough_only=True,
    ),
]
