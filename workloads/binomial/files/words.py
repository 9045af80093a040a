"""Reads the cells that are words, and OCC symbols."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from equikern.tables.table import Column, distinct

WORDS = {
    "right": {
        **dict.fromkeys(("call", "calls", "c", "ce", "1", "+1", "1.0"), "call"),
        **dict.fromkeys(("put", "puts", "p", "pe", "-1", "-1.0"), "put"),
    },
    "exercise": {
        **dict.fromkeys(("american", "a", "amer"), "american"),
        **dict.fromkeys(("european", "e", "euro"), "european"),
        "bermudan": "bermudan",
    },
}
OCC_SYMBOL = r"(?i)(?:^|[a-z0-9 :._-])(?P<day>[0-9]{6})(?P<right>[cp])(?P<strike>[0-9]{8})$"
"""From the right, since the root may be padded, end in a figure or have a prefix."""


def words_of(role: str, column: Column, default: str = "") -> np.ndarray:
    """In lower case, and in our spelling where they have another."""
    texts, which = distinct(column.cells)
    known, words = WORDS.get(role, {}), []
    for text in texts.to_pylist():
        # None of ours is long, so a stray essay can be cut.
        word = unicodedata.normalize("NFKC", text[:16]).lower().replace("\0", "?")
        words.append(known.get(word, word) or default)
    spelt: np.ndarray = np.array(words, str)[which]
    return spelt


@dataclass(frozen=True)
class Symbols:
    """With nothing, or NaN, for a cell that is no OCC symbol."""

    right: np.ndarray
    strike: np.ndarray
    day: np.ndarray
    """Of the expiry, since 1970."""


def read_symbols(column: Column) -> Symbols:
    texts, which = distinct(column.cells)
    found = pc.extract_regex(texts, OCC_SYMBOL)
    figures, strike = (
        np.asarray(pc.struct_field(found, part).cast(pa.int64()).fill_null(0))
        for part in ("day", "strike")
    )
    year, month, day = figures // 10_000, figures // 100 % 100, figures % 100
    months = (12 * (30 + year) + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    put = np.asarray(pc.equal(pc.utf8_lower(pc.struct_field(found, "right")), "p").fill_null(False))
    return Symbols(
        right=np.where(valid, np.where(put, "put", "call"), "")[which],
        strike=np.where(valid, strike / 1000, np.nan)[which],
        day=np.where(valid, dates.astype(int), np.nan)[which],
    )
