"""Calls the counter's methods on several threads at once."""

import functools
from typing import Literal

import equikern as ek
from equikern.conformance.methods import races
from equikern.conformance.properties import Property, Target
from equikern.core.context import current_context

_BLOCKED = [[(0, 0)], [(0, 1), (1, 3)], [(0, 3), (2, 1)], [(0, 2), (0, 4), (3, 0)]]
"""The blocked squares of each thread's board, which give each another count."""


def is_safe_on_threads(
    target: Target, size: int, method: Literal["search", "join", "colour"]
) -> None:
    counter = current_context().engine("queens", target.device).implementation
    if method == "colour":  # it takes plain boards only, so each thread has another size
        if hasattr(counter, "count_colourings"):
            by_colour = functools.partial(ek.count_queens, method=method)
            races.require_no_race([functools.partial(by_colour, size - less) for less in range(4)])
    elif method == "search" or hasattr(counter, "join"):
        count = functools.partial(ek.count_queens, size, method=method)
        races.require_no_race([functools.partial(count, blocked=each) for each in _BLOCKED])


PROPERTIES = [
    Property(
        races.NAME,
        is_safe_on_threads,
        examples=[
            {"size": 9, "method": "search"},
            {"size": 8, "method": "join"},
            {"size": 8, "method": "colour"},
        ],
        every_mode=False,
    )
]
