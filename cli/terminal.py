"""Where a command's output goes: results to standard output or a file, the rest to stderr."""

import os
import sys
from pathlib import Path
from typing import Annotated, TextIO

import pyarrow as pa
import typer

from equikern.core.errors import InputError
from equikern.tables.writing import Format, printable, whole_file, write_cell, write_table

FormatOption = Annotated[
    Format | None,
    typer.Option("--format", help="By default a table on a terminal, and CSV in a pipe."),
]
BackendOption = Annotated[
    str | None, typer.Option(help="A backend or device, as `equikern devices` lists them.")
]
OutOption = Annotated[Path | None, typer.Option(help="Write to this .csv or .json file.")]

_SUFFIXES = {".csv": Format.CSV, ".json": Format.JSON, "": Format.CSV}


def note(message: str) -> None:
    """A result must not be lost because standard error is closed or full."""
    if sys.stderr is None:
        return
    try:
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)
    except OSError:
        _silence(sys.stderr)


def choose_format(form: Format | None, out: Path | None = None) -> Format:
    """Also checks `out`, so that a long job does not end with nowhere to go."""
    if out is None:
        return form or (Format.TABLE if sys.stdout.isatty() else Format.CSV)
    if out.is_dir() or not os.access(out if out.exists() else out.parent, os.W_OK):
        raise InputError(f"cannot write {out}", "Name a file in a folder that you can write to.")
    if form is None and out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot tell the format of {out}", "Use .csv or .json, or give --format.")
    return form or _SUFFIXES[out.suffix.lower()]


def emit(
    result: pa.Table | pa.Scalar | int, form: Format, out: Path | None = None, exact: bool = False
) -> None:
    def write(stream: TextIO) -> None:
        if isinstance(result, pa.Table):
            write_table(result, stream, form, exact)
        else:
            write_cell(result, stream, form)

    if out is not None:
        with whole_file(out) as stream:
            write(stream)
        return
    try:
        write(sys.stdout)
        sys.stdout.flush()
    except (OSError, UnicodeEncodeError) as error:
        _silence(sys.stdout)
        if not isinstance(error, BrokenPipeError):  # the reader has had enough
            raise InputError(
                f"cannot write the result: {error}", "Send it to another file."
            ) from None


def _silence(stream: TextIO) -> None:
    """Python flushes again at exit, and would complain of the same thing."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
