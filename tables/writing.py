"""Writes a table as CSV, JSON or aligned text."""

import csv
import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from equikern.core.errors import InputError

_BATCH_ROWS = 10_000


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def write_table(table: pa.Table, stream: TextIO, form: Format, exact: bool = False) -> None:
    """Floats read back to the same bits; but aligned ones have six decimals, unless `exact`."""
    if form is Format.CSV:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(table.column_names)
        writer.writerows(_rows(table))
    elif form is Format.JSON:
        _write_json(table, stream)
    else:
        _write_aligned(table, stream, "" if exact else ".6f")


def write_cell(cell: pa.Scalar | int, stream: TextIO, form: Format) -> None:
    """One number, exactly, on a line of its own."""
    value = cell if isinstance(cell, int) else cell.as_py()
    if form is Format.JSON:
        stream.write(f"{json.dumps(_for_json(value))}\n")
    else:
        stream.write(f"{'' if value is None else value}\n")


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a terminal does not obey them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@contextmanager
def whole_file(path: Path) -> Iterator[TextIO]:
    """A stream that replaces `path` if the block ends well, and else leaves it as it was."""
    target = Path(os.path.realpath(path))
    in_place = path.exists() and not path.is_file()  # a pipe or device must not be replaced
    draft = path if in_place else target.with_name(f".equikern-{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        if not in_place:
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}", "Name another file.") from None
    finally:
        if not in_place and draft.exists():
            draft.unlink()


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(_BATCH_ROWS):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _write_json(table: pa.Table, stream: TextIO) -> None:
    keys: list[str] = []
    for name in table.column_names:
        while name in keys:  # an object cannot hold a key twice
            name += "_"
        keys.append(name)
    stream.write("[")
    for place, row in enumerate(_rows(table)):
        record = json.dumps(dict(zip(keys, map(_for_json, row), strict=True)), ensure_ascii=False)
        stream.write(f"{',' * (place > 0)}\n{record}")
    stream.write("\n]\n")


def _for_json(cell: Any) -> Any:
    """JSON has no NaN or infinity, and null stands for an empty cell."""
    return str(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell


def _write_aligned(table: pa.Table, stream: TextIO, floats: str) -> None:
    """Columns are never cut or wrapped, since half a number is a wrong number."""

    def lines() -> Iterator[list[str]]:
        yield [printable(name) for name in table.column_names]
        for row in _rows(table):
            yield [
                format(c, floats)
                if isinstance(c, float)
                else ""
                if c is None
                else printable(str(c))
                for c in row
            ]

    widths = [0] * table.num_columns
    for line in lines():
        widths = list(map(max, widths, map(len, line)))
    numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_union)
    aligners = [
        str.rjust if any(test(kind) for test in numeric) else str.ljust
        for kind in table.schema.types
    ]
    for line in lines():
        cells = (fit(cell, width) for fit, cell, width in zip(aligners, line, widths, strict=True))
        stream.write("  ".join(cells).rstrip() + "\n")
