"""Reads a comma-separated file in UTF-8, losing nothing."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from equikern.core.errors import InputError
from equikern.tables.table import Sheet

MAX_FILE_BYTES = 2**30
"""The whole file is held in memory."""
MAX_COLUMNS = 1024

_OTHER_SEPARATORS = {b";": "semicolons", b"\t": "tabs", b"|": "bars"}
_OPENING_BYTES = 2**16
"""Enough of a file to see its separator in."""


def read_csv(path: Path) -> Sheet:
    """The first line is the header. Empty lines are passed over; ragged rows are kept."""
    content = _read_utf8(path)
    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number - 2] = row.text
        return "skip"

    sheet = _with_ragged_rows(str(path), _below_header(_parse(path, content, set_aside)), ragged)
    if b'"' in content:
        _check_quotes(sheet, content)
    return sheet


def read_grid(path: Path, header: bool = True) -> Sheet:
    """Like `read_csv`, but it refuses ragged rows. With no header, columns are named 1, 2, 3..."""
    content = _read_utf8(path)
    _check_separator(path, content)
    ragged: list[arrow_csv.InvalidRow] = []

    def stop(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = _parse(path, content, stop)
    except InputError:
        if not ragged:
            raise
        row = ragged[0]
        cells, width = row.actual_columns, row.expected_columns
        raise InputError(
            f"row {row.number - header:,} of {path} ends at column {cells}, and the first line at "
            f"column {width}: {row.text[:80]!r}",
            "Look for a title above the header, a comma or an open quote in a cell, or a file that "
            "was cut short.",
        ) from None
    if table.num_columns == 1:  # where a spreadsheet writes an empty cell as an empty line
        table = _parse(path, content.strip(b"\r\n") + b"\n", stop, empty_lines=True)
    numbered = [str(place + 1) for place in range(table.num_columns)]
    sheet = Sheet(str(path), _below_header(table) if header else table.rename_columns(numbered))
    if b'"' in content:
        _check_quotes(sheet, content)
    return sheet


def _check_separator(path: Path, content: bytes) -> None:
    """Split at its decimal commas, such a file could pass for a table of other numbers."""
    unquoted = re.sub(rb'"[^"]*"', b"text", content[:_OPENING_BYTES])
    lines = (
        re.sub(rb",\t+", b",", unquoted).strip(b"\r\n").splitlines()[:2]
    )  # those tabs are padding
    for separator, name in _OTHER_SEPARATORS.items():
        if lines and all(separator in line.rstrip() for line in lines):
            raise InputError(
                f"{path} is separated by {name}",
                "Save it with commas between cells, and with decimal points.",
            )


def _below_header(table: pa.Table) -> pa.Table:
    return table.slice(1).rename_columns([column[0].as_py() for column in table.columns])


def _parse(
    path: Path,
    content: bytes,
    on_ragged: Callable[[arrow_csv.InvalidRow], str],
    empty_lines: bool = False,
) -> pa.Table:
    """Every line, the first too, as text."""
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            # One thread, or pyarrow cannot number the rows.
            arrow_csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            arrow_csv.ParseOptions(
                newlines_in_values=True,
                ignore_empty_lines=not empty_lines,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(
                column_types={f"f{place}": pa.string() for place in range(MAX_COLUMNS)}
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(
            f"cannot read {path} as CSV: {error}",
            "It needs a header line, and a closing quote for each opening one.",
        ) from None
    if table.num_columns > MAX_COLUMNS:
        raise InputError(
            f"{path} has {table.num_columns:,} columns", f"The limit is {MAX_COLUMNS}."
        )
    return table


def _check_quotes(sheet: Sheet, content: bytes) -> None:
    """pyarrow lets a quote that is not closed take the following rows into its cell.

    So a cell of several lines must stand in the file just as a CSV writer would have put it.
    """
    for column in sheet.table.columns:
        position = 0
        for row in np.flatnonzero(pc.match_substring_regex(column, "[\r\n]").to_numpy()).tolist():
            quoted = b'"%s"' % column[row].as_py().replace('"', '""').encode()
            position = content.find(quoted, position)
            if position < 0:
                raise InputError(
                    f"row {row + 1} of {sheet.source} has a stray or unclosed quote",
                    "Close the quote, and double any quote inside a quoted cell.",
                )


def _read_utf8(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_FILE_BYTES
            content = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
        if too_large or len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than 1 GiB", "Split it into smaller files.")
        content.decode("utf-8")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} of {path} is not UTF-8", "Save it as CSV in UTF-8."
        ) from None
    # pyarrow takes a lone header with no line end for an empty file.
    return content if content.endswith(b"\n") else content + b"\n"


def _with_ragged_rows(source: str, table: pa.Table, ragged: dict[int, str]) -> Sheet:
    """Put them back in place: short ones padded, long ones with the surplus in the last cell."""
    if not ragged:
        return Sheet(source, table)
    width = table.num_columns
    counts, rows = {}, []
    for place, text in ragged.items():
        try:
            cells = next(csv.reader(io.StringIO(text)))
        except csv.Error as error:
            raise InputError(
                f"cannot read row {place + 1} of {source}: {error}", "Look for an unclosed quote."
            ) from None
        counts[place] = len(cells)
        cells += [""] * (width - len(cells))
        rows.append([*cells[: width - 1], ",".join(cells[width - 1 :])])
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    both = pa.concat_tables([table, pa.Table.from_arrays(columns, names=table.column_names)])
    is_ragged = np.zeros(both.num_rows, bool)
    is_ragged[list(ragged)] = True
    places = np.argsort(is_ragged, kind="stable")
    return Sheet(source, both.take(np.argsort(places)), counts)
