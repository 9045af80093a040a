"""A table in memory, and its cells as numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


@dataclass(frozen=True)
class Sheet:
    """A file's rows, with every cell as the text that the file had."""

    source: str
    table: pa.Table
    ragged: Mapping[int, int] = field(default_factory=dict)
    """For each row that does not fit the header, the number of cells that it had."""


def parse_numbers(cells: pa.ChunkedArray) -> np.ndarray:
    """Plain decimal numbers as float64, with NaN for any other text."""
    plain = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, "nan")
    numbers: np.ndarray = plain.cast(pa.float64()).to_numpy()
    return numbers


def append_columns(table: pa.Table, added: Mapping[str, pa.Array]) -> pa.Table:
    """Add columns on the right. A column that had one of their names is kept as `input_NAME`."""
    names = []
    for name in table.column_names:
        if name in added:
            while name in added or name in table.column_names:
                name = f"input_{name}"
        names.append(name)
    return pa.Table.from_arrays([*table.columns, *added.values()], names=[*names, *added])
