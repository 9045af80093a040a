"""Tells what kind of file a path names."""

from pathlib import Path
from typing import Literal, TypeAlias

from equikern.core.errors import InputError

Kind: TypeAlias = Literal["npy", "parquet", "csv"]

_SIGNATURES: dict[bytes, Kind] = {b"\x93NUMPY": "npy", b"PAR1\x15": "parquet"}
_SUFFIXES: dict[str, Kind] = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet"}
_REFUSED = {
    b"PK\x03\x04": "a zip archive, such as .npz or .xlsx",
    b"\xd0\xcf\x11\xe0": "an .xls workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"\x80": "a pickle",
}


def kind_of(path: Path) -> Kind:
    """By its first bytes, else by its suffix; and CSV if neither tells."""
    named = _SUFFIXES.get(path.suffix.lower(), "csv")
    try:
        if path.is_fifo() or path.is_char_device():  # a look would use its bytes up
            if named != "csv":
                raise InputError(f"{path} is a pipe, which only CSV can be", "Save it to a file.")
            return named
        with path.open("rb") as file:
            opening = file.read(8)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if not opening:
        raise InputError(f"{path} is empty", "Check that it was written or copied whole.")
    for signature, what in _REFUSED.items():
        if opening.startswith(signature):
            raise InputError(f"{path} is {what}", "Give a plain .npy, CSV or Parquet file.")
    return next((kind for start, kind in _SIGNATURES.items() if opening.startswith(start)), named)
