"""Spells out a column's cells, for CSV and JSON. Floats read back to the same bits."""

import json
import math
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from equikern.tables.numbers import ANY_NUMBER
from equikern.tables.table import is_text, joined, matches

_FORMULA = r"^([\t\r]|\s*[-+=@])"
_FORMULA_STARTS = np.isin(np.arange(256), list(b"\t\r\n -+=@"))
_HARMLESS = f"^-$|{ANY_NUMBER}"
_QUOTED_IN_CSV = ',"\r\n;\t'
"""Some spreadsheets split at the last two as well."""
_ESCAPED_IN_JSON = np.isin(np.arange(256), [*range(32), *b'"\\'])


def for_csv(cells: pa.Array) -> pa.Array:
    """Text that a spreadsheet would take for a formula gets an apostrophe."""
    texts = _texts(cells).fill_null("")
    if _holds_numbers(cells.type):
        return texts
    content, starts = _content(texts)
    if _FORMULA_STARTS[content[starts[starts < len(content)]]].any():
        texts = _mended(texts, matches(texts, _FORMULA), _defused)
    raw = content.tobytes()
    if any(mark.encode() in raw for mark in _QUOTED_IN_CSV):
        special = pc.match_substring_regex(texts, f"[{_QUOTED_IN_CSV}]")
        texts = pc.if_else(special, joined('"', pc.replace_substring(texts, '"', '""'), '"'), texts)
    return texts


def for_json(cells: pa.Array) -> pa.Array:
    """JSON has no NaN or infinity, so they are text; and null stands for an empty cell."""
    kind = cells.type
    if pa.types.is_nested(kind) or pa.types.is_boolean(kind):
        return pa.array([json_of(cell) for cell in cells.to_pylist()], pa.string())
    texts = _texts(cells)
    if pa.types.is_floating(kind):
        texts = pc.if_else(pc.match_substring(texts, "n"), joined('"', texts, '"'), texts)
    elif not _holds_numbers(kind):
        if _ESCAPED_IN_JSON[_content(texts)[0]].any():
            texts = _mended(texts, matches(texts, r'[\x00-\x1f"\\]'), _escaped)
        texts = joined('"', texts, '"')
    return texts.fill_null("null")


def json_of(cell: Any) -> str:
    return json.dumps(_finite(cell), ensure_ascii=False, default=str)


def as_bytes(texts: pa.Array) -> memoryview:
    """One after the other."""
    return _content(texts)[0].data


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a terminal does not obey them."""
    if text.isprintable():
        return text
    return "".join(
        c
        if c.isprintable() or unicodedata.category(c) == "Zs"
        else c.encode("unicode_escape").decode()
        for c in text
    )


def _texts(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if pa.types.is_floating(kind):
        # Arrow drops the point of a whole number, and has other limits for exponents than Python.
        cells = cells.cast(pa.float32()) if pa.types.is_float16(kind) else cells
        with np.errstate(invalid="ignore"):
            size = np.abs(np.asarray(cells))
            odd = (size < 1e-4) | (size >= 1e9) | (size == np.floor(size))
        return _mended(cells.cast(pa.string()), odd, lambda few: _each(few, _as_python_has_it))
    if not (pa.types.is_nested(kind) or pa.types.is_boolean(kind)):
        try:
            return cells.cast(pa.string())
        except pa.ArrowException:  # bytes that are no text, and types of other programs
            pass
    return pa.array(
        [None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string()
    )


def _holds_numbers(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    if pa.types.is_union(kind):
        return not any(is_text(part.type) for part in kind)
    return any(test(kind) for test in tests)


def _content(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all the cells, and where each starts."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return np.zeros(0, np.uint8), np.zeros(0, np.int32)
    edges = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(data, np.uint8)[edges[0] : edges[-1]], edges[:-1] - edges[0]


def _mended(texts: pa.Array, which: np.ndarray, mend: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`mend` sees each distinct cell of those chosen once."""
    if not which.any():
        return texts
    coded = texts.filter(which).dictionary_encode()
    return pc.replace_with_mask(texts, which, mend(coded.dictionary).take(coded.indices))


def _each(texts: pa.Array, change: Callable[[str], str]) -> pa.Array:
    return pa.array(map(change, texts.to_pylist()), pa.string())


def _as_python_has_it(number: str) -> str:
    return repr(float(number))


def _defused(texts: pa.Array) -> pa.Array:
    harmless = pc.match_substring_regex(pc.utf8_trim(texts, " "), _HARMLESS)
    return pc.if_else(harmless, texts, joined("'", texts))


def _escaped(texts: pa.Array) -> pa.Array:
    return _each(texts, lambda text: json_of(text)[1:-1])


def _finite(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {key: _finite(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_finite, cell))
    return str(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell
