"""Settles which of two ways a column is written in, where some of its cells could be either."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from equikern.core.errors import InputError
from equikern.tables.table import Column, Sheet, is_text


@dataclass(frozen=True)
class Clues:
    """Masks of a column's cells."""

    only: Mapping[str, np.ndarray]
    """For each way, the cells that can be read in no other."""
    either: np.ndarray
    """Those that have a different meaning in each."""
    pure: bool
    """Whether the column holds nothing else, so that it can speak for other columns."""


class Convention(ABC):
    """A column's own cells decide; else the other columns, if they agree; else the user must."""

    flag: str
    ways: Mapping[str, str]
    """Each value of the flag, and how to say that a cell is written so."""

    def __init__(self, sheet: Sheet, given: str | None) -> None:
        self.sheet, self.given = sheet, given
        self.notes: list[str] = []
        self._told: set[int] = set()
        self._settled: dict[int, tuple[str, str]] = {}
        """By the column's index: the way, and the cell that settled it."""

    @abstractmethod
    def clues(self, column: Column) -> Clues: ...

    @abstractmethod
    def usual(self, cell: str) -> str | None:
        """The way that such a cell is nearly always meant in, if there is one."""

    def is_noteworthy(self, way: str, cell: str) -> bool:
        """Whether to tell the user that a cell is read so, with no proof from its own column."""
        return True

    def settled(self, column: Column) -> str | None:
        return self.given or self._settled.get(column.index, (None,))[0]

    def way_of(self, column: Column, clues: Clues) -> str | None:
        """None while it makes no difference."""
        if self.given:
            return self.given
        self._learn(column, clues)
        if column.index not in self._settled and clues.either.any():
            row = int(clues.either.argmax())
            cell, borrowed = str(column.cells[row].as_py()), self._look_round(column.index)
            if column.index not in self._settled:
                if not (way := borrowed or self.usual(cell)):
                    raise InputError(
                        f"{column.describe(row)}, which may have {' or '.join(self.ways.values())}"
                        ", and nothing settles which",
                        f"Give {self._choices}.",
                    )
                self._settled[column.index] = way, f"{column.describe(row)}, and was taken to have"
                if self.is_noteworthy(way, cell):
                    self.tell(column, way, cell)
        return self.settled(column)

    def tell(self, column: Column, way: str, cell: str) -> None:
        """Once for each column."""
        if column.index not in self._told:
            self._told.add(column.index)
            (other,) = self.ways.keys() - {way}
            self.notes.append(
                f"took {cell!r} in the column {column.name!r} to have {self.ways[way]}. "
                f"If it has not, give {self.flag} {other}"
            )

    @property
    def _choices(self) -> str:
        return " or ".join(f"{self.flag} {way}" for way in self.ways)

    def _learn(self, column: Column, clues: Clues) -> None:
        firsts = sorted((int(mask.argmax()), way) for way, mask in clues.only.items() if mask.any())
        for row, way in firsts:
            proof = f"{column.describe(row)}, with"
            earlier, its_proof = self._settled.setdefault(column.index, (way, proof))
            if earlier != way:
                raise InputError(
                    f"{its_proof} {self.ways[earlier]}; but {proof} {self.ways[way]}",
                    f"Mend one of them, or give {self._choices}.",
                )

    def _look_round(self, index: int) -> str | None:
        """Reads on until this column settles itself, or the others show one way."""
        shown: set[str] = set()
        for rows in self.sheet.batches():
            if index >= 0:
                own = rows.column(index)
                self._learn(own, self.clues(own))
            if index in self._settled:
                return None
            for other, kind in enumerate(rows.table.schema.types):
                if other != index and len(shown) < 2 and is_text(kind):
                    clues = self.clues(rows.column(other))
                    shown |= {way for way, mask in clues.only.items() if clues.pure and mask.any()}
            if len(shown) == 1:
                return shown.pop()
        return None
