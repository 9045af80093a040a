"""The board that the user asked to count, and the checks of its arguments."""

import operator
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from equikern.core.errors import InputError
from equikern.core.queens import MAX_SIZE

Square = tuple[int, int]

_MAX_LISTED = 100_000
"""The most squares in a list: far more than a board has, but it stops an endless iterator."""


@dataclass(frozen=True)
class Puzzle:
    """A checked board. Its squares are (row, column) pairs, sorted, without repeats."""

    size: int
    placed: tuple[Square, ...]
    blocked: tuple[Square, ...]
    fundamental: bool

    def __str__(self) -> str:
        listed = (("placed", self.placed), ("blocked", self.blocked))
        parts = [f"{name} {str(list(squares))[:200]}" for name, squares in listed if squares]
        return " ".join([f"N = {self.size}", *parts, *["fundamental"] * self.fundamental])

    @property
    def is_plain(self) -> bool:
        return not (self.placed or self.blocked)

    def free_squares(self) -> np.ndarray:
        """Return bool (size, size): where a queen may stand. A placed one is alone in its row."""
        free = np.ones((self.size, self.size), bool)
        for square in self.blocked:
            free[square] = False
        for square in self.placed:
            free &= unattacked_by(square, self.size)
        return free


def unattacked_by(square: tuple[Any, Any], size: int) -> np.ndarray:
    """Return bool (..., size, size): the squares that a queen does not attack, its own too."""
    down = np.arange(size)[:, None] - np.asarray(square[0])[..., None, None]
    across = np.arange(size) - np.asarray(square[1])[..., None, None]
    safe: np.ndarray = ((down == 0) == (across == 0)) & ((abs(down) != abs(across)) | (down == 0))
    return safe


def as_masks(squares: np.ndarray) -> np.ndarray:
    """Pack bool (..., size) into uint32 (...), in which bit c is element c."""
    masks: np.ndarray = squares @ (np.uint32(1) << np.arange(squares.shape[-1], dtype=np.uint32))
    return masks


def mirrored(sets: np.ndarray, size: int) -> np.ndarray:
    """Reverse the order of the low `size` bits of each uint32."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    reversed_bytes = np.packbits(bits).take(sets.view(np.uint8)).view(np.uint32).byteswap()
    images: np.ndarray = reversed_bytes >> 32 - size
    return images


def has_room(masks: np.ndarray) -> np.ndarray:
    """Say if each row and column of a board has a free square. The last axis is the rows."""
    columns = np.bitwise_count(np.bitwise_or.reduce(masks, axis=-1))
    room: np.ndarray = masks.all(axis=-1) & (columns == masks.shape[-1])
    return room


def check_puzzle(size: object, placed: object, blocked: object, fundamental: object) -> Puzzle:
    number = _integer(size)
    if number is None or not 0 <= number <= MAX_SIZE:
        raise InputError(
            f"the board's size is {size!r}", f"Give a whole number from 0 to {MAX_SIZE}."
        )
    if not isinstance(fundamental, bool | np.bool_):
        raise InputError(f"fundamental is {fundamental!r}", "Give True or False.")
    queens, barred = _squares("placed", placed, number), _squares("blocked", blocked, number)
    if fundamental and (queens or barred):
        raise InputError(
            "solutions up to symmetry are counted on plain boards only",
            "Leave out either fundamental, or the placed and blocked squares.",
        )
    return Puzzle(number, queens, barred, bool(fundamental))


def _squares(name: str, given: object, size: int) -> tuple[Square, ...]:
    if given is None:
        return ()
    pairs = f"Give (row, column) pairs of whole numbers, such as {name}=[(0, 3)]."
    if not _is_listing(given):
        raise InputError(f"{name} is {given!r}", pairs)
    assert isinstance(given, Iterable)
    squares = set()
    for index, pair in enumerate(given):
        if index == _MAX_LISTED:
            raise InputError(f"{name} lists over {_MAX_LISTED:,} squares", "List each just once.")
        ordered = _is_listing(pair) and hasattr(pair, "__len__") and not isinstance(pair, Set)
        row, column = map(_integer, pair) if ordered and len(pair) == 2 else (None, None)
        if row is None or column is None:
            raise InputError(f"{name}[{index}] is {pair!r}", pairs)
        if not (0 <= row < size and 0 <= column < size):
            raise InputError(
                f"the {name} square ({row}, {column}) is off the board of size {size}",
                f"Rows and columns run from 0 to {size - 1}." if size else "It has no squares.",
            )
        squares.add((row, column))
    return tuple(sorted(squares))


def _is_listing(value: object) -> bool:
    """Accept iterables, but not a table or a mapping, which would yield column names or keys."""
    unfit = isinstance(value, str | bytes | Mapping) or hasattr(value, "columns")
    return isinstance(value, Iterable) and not unfit and getattr(value, "ndim", 1) > 0


def _integer(value: Any) -> int | None:
    try:
        return None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        return None
