"""Reads numbers as people write them: 1,204 and 7,80 and $5.20 and 20% and (3)."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from equikern.tables.conventions import Clues, Convention
from equikern.tables.table import Column, Sheet, distinct, is_text, joined, matches

DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
DASHES = "^[-\u2013\u2014]{1,2}$"

_MINUS = "-\u2212\u2013"
_SPACE = " \u00a0\u202f\u2009"
_CURRENCY = "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|HKD|SEK|NOK|DKK)"


def _grammar(mark: str, group: str) -> str:
    """In the syntax that Python and Arrow share."""
    grouped = f"[1-9][0-9]{{0,2}}(?:[{group}'\u2019{_SPACE}][0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (group == ",")
    bare = f"(?:[0-9]+(?:[{mark}][0-9]+)?|[{mark}][0-9]+{'|[0-9]+[.]' * (mark == '.')})"
    body, gap, sign = f"(?:{bare}|(?:{grouped}{lakhs})(?:[{mark}][0-9]+)?)", f"[{_SPACE}]*", _MINUS
    core = f"(?:{_CURRENCY}{gap}{body}|{body}(?:{gap}(?:%|{_CURRENCY}))?)"
    forms = (
        f"[{sign}+]?{core}",
        f"[{sign}+]?{bare}[eE][-+]?[0-9]+",
        f"{_CURRENCY}{gap}(?:[{sign}+]{body}|[(]{body}[)])",
        f"[(]{core}[)]",
        f"{core}-",
    )
    return f"^'?(?:{'|'.join(forms)})$"


_MARKS = {"point": ".", "comma": ","}
_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
ANY_NUMBER = "|".join(_GRAMMARS.values())
_ANY_NUMBER = re.compile(ANY_NUMBER)


def looks_like_number(text: str) -> bool:
    return len(text) < 400 and bool(_ANY_NUMBER.match(text.strip()))


@dataclass(frozen=True)
class Parsed:
    values: np.ndarray
    """float64, with NaN for a cell that is no finite number."""
    empty: np.ndarray
    """A cell with nothing in it, or only a dash."""
    percent: np.ndarray
    """A cell with that sign, whose value has been divided by 100."""


class Numbers(Convention):
    flag = "--decimal"
    ways = {"point": "a decimal point", "comma": "a decimal comma"}  # noqa: RUF012

    def __init__(self, sheet: Sheet, given: str | None) -> None:
        super().__init__(sheet, given or sheet.decimal)
        self._of_workbook = bool(sheet.decimal and not given)
        """Then the mark is sure for its numbers, but not for what was typed as text."""
        self._told_of_misfits = False

    def usual(self, cell: str) -> str | None:
        """Where decimal commas are written, cells are separated by semicolons or tabs."""
        separator = self.sheet.separator
        return "point" if separator == "," or (separator != ";" and "," not in cell) else None

    def is_noteworthy(self, way: str, cell: str) -> bool:
        return way == "comma" or "," in cell or self.sheet.separator not in (",", None)

    def clues(self, column: Column) -> Clues:
        texts, which = distinct(column.cells)
        return self._clues(texts, which, self._fits(texts))

    def plain(self, column: Column) -> Column:
        """With each number written as -1234.5, exactly; any other cell stays as it is."""
        if bare := self._bare(column):
            return replace(column, cells=bare[0])
        texts, which, _ = self._rewritten(column)
        return replace(
            column, cells=pa.chunked_array([texts.take(pa.array(which, mask=column.empty))])
        )

    def read(self, column: Column) -> Parsed:
        empty, percent = column.empty, np.zeros(len(column.cells), bool)
        if not is_text(column.cells.type):
            values = _widened(column.cells)
            empty = empty | np.isnan(values)
        elif bare := self._bare(column):
            _, values = bare
        else:
            texts, which, signed = self._rewritten(column)
            values, percent = _parse_plain(texts)[which], signed[which]
            empty = empty | matches(texts, DASHES)[which]
        return Parsed(np.where(np.isfinite(values), values, np.nan), empty, percent)

    def _bare(self, column: Column) -> tuple[pa.ChunkedArray, np.ndarray] | None:
        """Once the mark is known, bare numbers need no pattern: their plain text, and values."""
        cells, way = column.cells, self.settled(column)
        if way != "point" and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        bare = pc.replace_substring(cells, ",", ".") if way == "comma" else cells
        values = _cast(bare)
        return None if values is None else (bare, values)

    def _rewritten(self, column: Column) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """The distinct cells made plain; which of them each cell is; and which had a %."""
        texts, which = distinct(column.cells)
        fits = self._fits(texts)
        way = self.way_of(column, self._clues(texts, which, fits)) or "point"
        (other,) = fits.keys() - {way}
        if self._of_workbook and (typed := fits[way] & fits[other] & matches(texts, ",")).any():
            self.tell(column, way, texts[int(typed.argmax())].as_py())
        if (misfits := fits[other] & ~fits[way]).any() and not self._told_of_misfits:
            self._told_of_misfits = True
            self.notes.append(
                f"{column.describe(int(misfits[which].argmax()))}, which is no number with "
                f"{self.ways[way]}. If the file has {self.ways[other]}, give --decimal {other}"
            )
        percent = fits[way] & matches(texts, "%")
        # What is plain, but in the other way, must not pass for plain.
        kept = pc.if_else(misfits & matches(texts, DECIMAL), joined(texts, "?"), texts)
        written = pc.if_else(fits[way], _undressed(texts, _MARKS[way], percent), kept)
        return written, which, percent

    @staticmethod
    def _fits(texts: pa.Array) -> dict[str, np.ndarray]:
        return {way: matches(texts, grammar) for way, grammar in _GRAMMARS.items()}

    @staticmethod
    def _clues(texts: pa.Array, which: np.ndarray, fits: dict[str, np.ndarray]) -> Clues:
        point, comma = fits["point"], fits["comma"]
        either = point & comma & matches(texts, "[.,]")
        pure = (point | comma | matches(texts, f"^$|{DASHES}")).all()
        only = {"point": (point & ~comma)[which], "comma": (comma & ~point)[which]}
        return Clues(only, either[which], bool(pure))


def currencies(column: Column) -> list[str]:
    """The distinct signs of money in a column of text."""
    found = pc.extract_regex(pc.unique(column.cells), f"(?P<sign>{_CURRENCY})")
    return list(pc.unique(pc.struct_field(found, "sign")).drop_null().to_pylist())


def _parse_plain(texts: pa.Array) -> np.ndarray:
    """Plain decimal numbers as float64, with NaN for any other text."""
    plain = pc.if_else(pc.match_substring_regex(texts, DECIMAL), texts, "nan")
    return np.asarray(plain.cast(pa.float64()))


def _undressed(texts: pa.Array, mark: str, percent: np.ndarray) -> pa.Array:
    scientific = pc.match_substring_regex(texts, "[0-9.][eE][-+]?[0-9]")
    digits = pc.if_else(
        scientific,
        pc.utf8_ltrim(texts, f"'+{_MINUS}"),
        pc.replace_substring_regex(texts, f"[^0-9{mark}]+", ""),
    )
    negative = pc.match_substring_regex(texts, f"^[^0-9]*[{_MINUS}(]|-$")
    sign, scale = pc.if_else(negative, "-", ""), pc.if_else(percent, "e-2", "")
    return joined(sign, pc.replace_substring(digits, ",", "."), scale)


def _widened(cells: pa.ChunkedArray) -> np.ndarray:
    """A float32's 0.05 is meant as 0.05."""
    narrow = pa.types.is_float32(cells.type)
    return np.asarray((cells.cast(pa.string()) if narrow else cells).cast(pa.float64(), safe=False))


def _cast(cells: pa.ChunkedArray) -> np.ndarray | None:
    try:
        cells.slice(0, 64).cast(pa.float64())  # failing is slow
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
