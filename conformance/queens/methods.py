"""Says what one call of each of the counter's methods must return, and how to simplify it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from equikern.conformance.methods import shrinking
from equikern.conformance.methods.trials import Arguments, Judge, Method, Trial
from equikern.conformance.queens.oracles import completions, count_colouring
from equikern.core.queens import MAX_SIZE, MIN_OPEN_ROWS, Boards, Colourings, Halves

_LONGEST_SECONDS = 10
"""The plain search gives up on a call after this long. The largest ones would take it hours."""
_COLUMNS_TRIED = 3
"""Each try costs a plain search, so a row is dropped with only a few of its columns."""
_CHECK = """got = {call}
assert isinstance(got, int | np.integer) and got == expected, (
    f"the count is {got!r}, and must be {expected}"
)"""


def _columns(mask: int) -> list[int]:
    return [column for column in range(MAX_SIZE) if mask >> column & 1]


def _total(boards: Iterable[Iterable[tuple[int, int]]]) -> int:
    """Add up the completions of boards, each given as pairs of a row and its free squares."""
    return _sum_of(lambda board: completions({r: _columns(mask) for r, mask in board}), boards)


def _sum_of(counted: Callable[[Any], int], tasks: Iterable[Iterable[Any]]) -> int:
    total, deadline = 0, time.monotonic() + _LONGEST_SECONDS
    for task, times in Counter(map(tuple, tasks)).items():
        total += times * counted(task)
        if time.monotonic() > deadline:
            raise TimeoutError("the plain search is too slow for this call")
    return total


def _all_equal(boards: Boards) -> bool:
    return bool((boards.free == boards.free[0]).all() and (boards.rows == boards.rows[0]).all())


def count(boards: Boards) -> int:
    if len(boards) > 1 and _all_equal(boards):
        return len(boards) * count(boards[:1])
    return _total(map(zip, boards.rows.tolist(), boards.free.tolist()))


def join(halves: Halves) -> int:
    half, odd = divmod(halves.size, 2)
    return _total(
        enumerate(map(int.__and__, [up] * half + [~up & ~low] * odd + [low] * half, free))
        for free in [halves.free.tolist()]
        for up, low in zip(halves.upper.tolist(), halves.lower.tolist(), strict=True)
    )


def count_colourings(colourings: Colourings) -> int:
    free, sets = (
        list(map(_columns, each.tolist())) for each in (colourings.free, colourings.columns)
    )

    def counted(fields: tuple[int, ...]) -> int:
        rows, weight, *ends = fields
        odd, even = sets[slice(*ends[:2])], sets[slice(*ends[2:])]
        return count_colouring(free, _columns(rows), odd, even, weight)

    fields = colourings.rows, colourings.weights, colourings.odd, colourings.even
    return _sum_of(counted, np.column_stack(fields).tolist())


def _counts_like(reference: Callable[[Any], int]) -> Judge:
    return lambda tasks: [Trial(_CHECK, {"expected": reference(tasks)})]


def _fewer_tasks(tasks: Boards | Halves | Colourings) -> Iterator[Arguments]:
    for kept in shrinking.selections(len(tasks)):
        yield (tasks[kept],)


def _equal_boards(boards: Boards) -> Iterator[Arguments]:
    for kept in shrinking.repetitions([boards.rows, boards.free]):
        yield (boards[kept],)


def _fewer_open_rows(boards: Boards) -> Iterator[Arguments]:
    """Drop a row of equal boards, and a column too, so that no more columns than rows are free."""
    if boards.open_rows == MIN_OPEN_ROWS or not _all_equal(boards):
        return
    for place in range(boards.open_rows):
        rows, free = (np.delete(array, place, axis=1) for array in (boards.rows, boards.free))
        taken = int(boards.free[0, place]) or int(np.bitwise_or.reduce(boards.free[0]))
        for column in _columns(taken)[:_COLUMNS_TRIED]:
            left = free & ~np.uint32(1 << column)
            if int(np.bitwise_or.reduce(left[0])).bit_count() < boards.open_rows:
                yield (Boards(rows, left),)


def _equal_colourings(colourings: Colourings) -> Iterator[Arguments]:
    each = [colourings.rows, colourings.odd, colourings.even, colourings.weights]
    for kept in shrinking.repetitions(each):
        yield (colourings[kept],)


def _fewer_sets(colourings: Colourings) -> Iterator[Arguments]:
    """Keep only the sets of columns that a single colouring refers to, or some of those."""
    if len(colourings) > 1:
        return
    odd, even = (colourings.columns[slice(*ends[0])] for ends in (colourings.odd, colourings.even))
    for some_odd, some_even in [
        *((odd[kept], even) for kept in shrinking.selections(len(odd))),
        *((odd, even[kept]) for kept in shrinking.selections(len(even))),
        (odd, even),
    ]:
        if len(columns := np.append(some_odd, some_even)) < len(colourings.columns):
            ends = np.array([[0, len(some_odd)], [len(some_odd), len(columns)]], np.int32)
            yield (replace(colourings, columns=columns, odd=ends[:1], even=ends[1:]),)


METHODS = {
    "count": Method(
        judges=[_counts_like(count)],
        simplifiers=[_equal_boards, _fewer_tasks, _fewer_open_rows],
        stand_in=count,
    ),
    "join": Method(judges=[_counts_like(join)], simplifiers=[_fewer_tasks], stand_in=join),
    "count_colourings": Method(
        judges=[_counts_like(count_colourings)],
        simplifiers=[_equal_colourings, _fewer_tasks, _fewer_sets],
        stand_in=count_colourings,
    ),
}
