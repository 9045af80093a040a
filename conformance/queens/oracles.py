"""A plain search on lists of squares: no bitmasks, no symmetry, and no code of equikern's."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

Square: TypeAlias = tuple[int, int]
OpenRows: TypeAlias = Mapping[int, Sequence[int]]
"""For each row that needs a queen, the columns that are free."""


def solutions(rows: OpenRows, queens: tuple[Square, ...] = ()) -> Iterator[tuple[Square, ...]]:
    """Yield every way to add a queen in each of `rows` so that no two attack."""
    if not rows:
        yield queens
        return
    row = min(rows, key=lambda each: len(rows[each]))
    for column in rows[row]:
        left = {
            other: [c for c in free if c != column and abs(c - column) != abs(other - row)]
            for other, free in rows.items()
            if other != row
        }
        if all(left.values()):
            yield from solutions(left, (*queens, (row, column)))


def completions(rows: OpenRows) -> int:
    return _completions(tuple((row, tuple(free)) for row, free in rows.items()))


@functools.lru_cache(maxsize=1024)
def _completions(rows: tuple[tuple[int, tuple[int, ...]], ...]) -> int:
    """Count with a cache, since every mode and device meets the same boards."""
    return _count(rows)


def _count(rows: Sequence[tuple[int, Sequence[int]]]) -> int:
    """Count as `solutions` would, without listing them: each square of a last row is one."""
    if len(rows) < 2:
        return len(rows[0][1]) if rows else 1
    (row, columns), *others = sorted(rows, key=lambda pair: len(pair[1]))
    total = 0
    for column in columns:
        left = []
        for other, free in others:
            attacked = column, column + other - row, column - other + row
            if not (kept := [each for each in free if each not in attacked]):
                break
            left.append((other, kept))
        else:
            total += _count(left)
    return total


def count(n: int, placed: Sequence[Square] = (), blocked: Sequence[Square] = ()) -> int:
    rows = {row: list(range(n)) for row in range(n)}
    for row, column in placed:
        rows[row] = [each for each in rows[row] if each == column]
    for row, column in blocked:
        rows[row] = [each for each in rows[row] if each != column]
    return completions(rows)


def agreeing(size: int, white_rows: Sequence[int], white_columns: Sequence[int]) -> OpenRows:
    """Return the squares whose row and whose column are both of the square's own colour."""
    return {
        r: [c for c in range(size) if (r in white_rows) == (c in white_columns) != (r + c) % 2]
        for r in range(size)
    }


def count_colouring(
    free: Sequence[Sequence[int]],
    rows: Sequence[int],
    odd_sets: Sequence[Sequence[int]],
    even_sets: Sequence[Sequence[int]],
    weight: int,
) -> int:
    """Count for each set of white columns in turn. Queens of different colours then never meet."""
    total = 0
    for odd, even in itertools.product(odd_sets, even_sets):
        squares = agreeing(len(free), rows, [*odd, *even])
        left = {row: [c for c in columns if c in free[row]] for row, columns in squares.items()}
        white, black = ({r: left[r] for r in left if (r in rows) == is_in} for is_in in (1, 0))
        total += completions(white) * completions(black)
    return weight * total


def image(square: Square, symmetry: int, size: int) -> Square:
    """Map a square. Symmetries 0 to 3 are quarter turns, and 4 to 7 transpose it first."""
    row, column = square[::-1] if symmetry >= 4 else square
    for _ in range(symmetry % 4):
        row, column = column, size - 1 - row
    return row, column


@functools.cache
def classes(size: int) -> int:
    """Count the solutions up to symmetry, identifying each by the least of its eight images."""
    return len(
        {
            min(tuple(sorted(image(queen, each, size) for queen in queens)) for each in range(8))
            for queens in solutions({row: range(size) for row in range(size)})
        }
    )
