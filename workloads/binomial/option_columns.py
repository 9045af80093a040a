"""Reads the columns of the plain option file, whose header has the argument names of `ek.price`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from equikern.core.errors import InputError, nearest
from equikern.tables.table import Sheet, parse_numbers
from equikern.workloads.binomial.batch import NUMBERS, SCHEDULES
from equikern.workloads.binomial.method import DEFAULT_STEPS

DEFAULTS: dict[str, Any] = {
    "dividend_yield": 0,
    "exercise": "american",
    "steps": DEFAULT_STEPS,
    "tree": "crr",
    "refine": "none",
    "dividend_model": "spot",
    **dict.fromkeys(SCHEDULES, ""),
}
"""For a column that is missing, or a cell of it that is empty."""
QUOTES = ("market_price", "bid", "ask")
SCHEDULE_FORMS = {"dividends": "TIME:AMOUNT", "exercise_times": "TIME"}

_SIGNS = {"1": "call", "+1": "call", "-1": "put"}
_NO_FLAG = ("right", "strike", "expiry")


@dataclass(frozen=True)
class Schedules:
    """A column of schedules. Each distinct one is a run of `entries`."""

    entries: np.ndarray
    """Times, with or without amounts, as rows. NaN where the text is no such thing."""
    starts: np.ndarray
    lengths: np.ndarray
    malformed: np.ndarray
    """These three have an entry for each row of the file."""

    def table(self, rows: np.ndarray) -> np.ndarray:
        """As an argument of `ek.price`: one schedule if these rows share it, else one each."""
        shared = (self.starts[rows] == self.starts[rows[0]]).all()
        starts, lengths = (
            part[rows[:1] if shared else rows, None] for part in (self.starts, self.lengths)
        )
        places = np.arange(lengths.max())
        # A short schedule repeats its last time, with nothing paid.
        table: np.ndarray = self.entries[starts + np.minimum(places, lengths - 1)]
        table[places >= lengths, 1:] = 0
        table = table if table.shape[-1] > 1 else table[..., 0]
        return table[0] if shared else table


def flag_for(name: str) -> str:
    return f"--{name.replace('_', '-').removesuffix('s' * (name in SCHEDULES))}"


def find_columns(
    sheet: Sheet, required: tuple[str, ...], optional: tuple[str, ...], flags: Mapping[str, Any]
) -> dict[str, pa.ChunkedArray]:
    cells = {}
    for header, column in zip(sheet.table.column_names, sheet.table.columns, strict=True):
        name = _key(header)
        if name in cells:
            raise InputError(f"{sheet.source} has two columns called {name}", "Rename one.")
        if name in required + optional and name not in flags:
            cells[name] = pc.utf8_trim_whitespace(column)
    missing = [name for name in required if name not in (*cells, *flags)]
    if missing:
        switches = [flag_for(name) for name in missing if name not in _NO_FLAG]
        raise InputError(
            f"{sheet.source} has no column {', '.join(missing)}; its first line, split at commas, "
            f"is {str(sheet.table.column_names)[:200]}",
            "Add what is missing" + (f", or give {', '.join(switches)}." if switches else "."),
        )
    return cells


def unused_columns(
    sheet: Sheet, cells: Mapping[str, object], flags: Mapping[str, Any]
) -> Iterator[str]:
    """The columns that a reader of the output could wrongly take to be in the result."""
    absent = [name for name in DEFAULTS if name not in cells and name not in flags]
    for header in sheet.table.column_names:
        name = _key(header)
        if name in flags:
            yield f"the column {header!r} is not used, since {flag_for(name)} is {flags[name]}."
        elif name not in cells and (meant := nearest(name, absent, 0.7)):
            yield f"the column {header!r} is not used. Did you mean {meant!r}?"


def parse_column(name: str, cells: pa.ChunkedArray | None) -> np.ndarray:
    if cells is None:
        return np.asarray(DEFAULTS[name])
    if name in DEFAULTS:
        cells = pc.if_else(pc.equal(cells, ""), str(DEFAULTS[name]), cells)
    if name in (*NUMBERS, "steps"):
        return parse_numbers(cells)
    # Each distinct word is looked at once. None of ours is long, so a stray essay can be cut.
    coded = pc.utf8_lower(cells).combine_chunks().dictionary_encode()
    words = [_SIGNS.get(word, word[:16]) for word in coded.dictionary.to_pylist()]
    parsed: np.ndarray = np.array(words, str)[coded.indices.to_numpy()]
    return parsed


def parse_schedules(name: str, cells: pa.ChunkedArray | str, count: int) -> Schedules:
    """Cells such as "0.25:1.5;0.75:1.5", or one such text for all `count` rows."""
    if isinstance(cells, str):
        texts, which = pa.array([cells]), np.zeros(count, int)
    else:
        coded = cells.combine_chunks().dictionary_encode()
        texts, which = coded.dictionary, coded.indices.to_numpy()
    lists = pc.split_pattern(texts, ";")
    items, owners = (
        pc.utf8_trim_whitespace(lists.flatten()),
        lists.value_parent_indices().to_numpy(),
    )
    filled = pc.not_equal(items, "")
    items, owners = items.filter(filled), owners[filled.to_numpy(zero_copy_only=False)]

    width = SCHEDULE_FORMS[name].count(":") + 1
    fields = pc.split_pattern(items, ":")
    fitting = pc.list_value_length(fields).to_numpy() == width
    entries = np.full((len(items), width), np.nan)
    numbers = pc.utf8_trim_whitespace(fields.filter(fitting).flatten())
    entries[fitting] = parse_numbers(pa.chunked_array([numbers])).reshape(-1, width)
    lengths = np.bincount(owners, minlength=len(texts))
    malformed = np.bincount(owners, np.isnan(entries).any(axis=1), len(texts)) > 0
    return Schedules(entries, (lengths.cumsum() - lengths)[which], lengths[which], malformed[which])


def parse_quotes(sheet: Sheet, cells: Mapping[str, pa.ChunkedArray]) -> np.ndarray:
    """`market_price`, or where that is empty, the middle of `bid` and `ask`. NaN if unsound."""
    quoted = "bid" in cells and "ask" in cells
    if not quoted and "market_price" not in cells:
        raise InputError(
            f"{sheet.source} has no column market_price, nor both bid and ask",
            "Give the column of prices one of those names.",
        )
    middle = np.asarray(np.nan)
    if quoted:
        bid, ask = parse_numbers(cells["bid"]), parse_numbers(cells["ask"])
        middle = np.where((bid >= 0) & (bid <= ask), bid / 2 + ask / 2, np.nan)
    if "market_price" not in cells:
        return middle
    given = cells["market_price"]
    return np.where(pc.equal(given, "").to_numpy(), middle, parse_numbers(given))


def _key(header: str) -> str:
    return header.strip().lower().replace(" ", "_").replace("-", "_")
