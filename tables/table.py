"""A table in memory, and its cells as numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


@dataclass(frozen=True)
class Sheet:
    """A file's rows, with every cell as the text that the file had."""

    source: str
    table: pa.Table
    ragged: Mapping[int, int] = field(default_factory=dict)
    """For each row that does not fit the header, the number of cells that it had."""


def parse_numbers(cells: pa.ChunkedArray) -> np.ndarray:
    """Plain decimal numbers as float64, with NaN for any other text."""
    plain = pc.if_else(pc.match_substring_regex(cells, DECIMAL), cells, "nan")
    numbers: np.ndarray = plain.cast(pa.float64()).to_numpy()
    return numbers


def interleave(arrays: Sequence[pa.Array]) -> pa.Array:
    """The first entry of each, then the second, and so on. Each keeps its own type."""
    kinds = list(dict.fromkeys(array.type for array in arrays))
    codes = np.array([kinds.index(array.type) for array in arrays], np.int8)
    length = len(arrays[0])
    starts = [length * np.count_nonzero(codes[:place] == code) for place, code in enumerate(codes)]
    offsets = pa.array(np.add.outer(np.arange(length), starts).reshape(-1), pa.int32())
    children = [pa.concat_arrays([a for a in arrays if a.type == kind]) for kind in kinds]
    if len(kinds) == 1:
        return children[0].take(offsets)
    return pa.UnionArray.from_dense(pa.array(np.tile(codes, length)), offsets, children)


def append_columns(table: pa.Table, added: Mapping[str, pa.Array]) -> pa.Table:
    """Add columns on the right. A column that had one of their names is kept as `input_NAME`."""
    names = []
    for name in table.column_names:
        if name in added:
            while name in added or name in table.column_names:
                name = f"input_{name}"
        names.append(name)
    return pa.Table.from_arrays([*table.columns, *added.values()], names=[*names, *added])
