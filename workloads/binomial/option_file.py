"""Prices the plain option file, whose header has the argument names of `ek.price`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from equikern.core.binomial import MAX_STEPS
from equikern.core.errors import InputError, nearest
from equikern.core.residence import Residence
from equikern.core.shards import Progress
from equikern.tables.table import Sheet, append_columns, parse_numbers
from equikern.workloads.binomial.batch import NUMBERS, check_batch
from equikern.workloads.binomial.pricing import DEFAULT_STEPS, Method, check_method, price_batch
from equikern.workloads.binomial.trees import TREES

_DEFAULTS = {"dividend_yield": 0, "exercise": "american", "steps": DEFAULT_STEPS, "tree": "crr"}
"""For a column that is missing, or a cell of it that is empty."""
_CONTRACT = ("right", "exercise", *NUMBERS)
_SIGNS = {"1": "call", "+1": "call", "-1": "put"}
_NO_FLAG = ("right", "strike", "expiry")
_NOT_PRICED = ("dividends", "exercise_times", "refine")
"""Terms that change a price, so that a row which has one must not be priced without it."""
_READ = (*_CONTRACT, "steps", "tree", *_NOT_PRICED)


@dataclass(frozen=True)
class PricedSheet:
    table: pa.Table
    """The input, with `price` and `status`."""
    failed: int
    devices: list[str]
    warnings: list[str]


def price_sheet(
    sheet: Sheet, flags: Mapping[str, Any], dtype: str, backend: str | None, progress: Progress
) -> PricedSheet:
    """Price each row that is valid. `flags` replace the columns of the same names."""
    count = sheet.table.num_rows
    cells = _find_columns(sheet, flags)
    columns = {
        name: np.asarray(flags[name]) if name in flags else _parse(name, cells.get(name))
        for name in (*_CONTRACT, "steps", "tree")
    }
    status = _Statuses(sheet)
    for name in _NOT_PRICED:
        if name in cells:
            status.refuse(pc.not_equal(cells[name], "").to_numpy(), name, "empty (not supported)")

    prices = np.full(count, np.nan)
    devices, warnings, done = {}, list(_unused_columns(sheet, cells, flags)), 0

    def report(part: int, _of_group: int) -> None:
        progress(done + part, count)

    for method, rows in _by_method(columns, status, dtype):
        arguments = {n: columns[n][rows] if columns[n].ndim else columns[n] for n in _CONTRACT}
        priced = price_batch(arguments, method, errors="nan", backend=backend, progress=report)
        done += len(rows)
        prices[rows] = priced.prices
        devices[priced.device.name] = priced.device.description
        for fault in priced.faults:
            mask = np.zeros(count, bool)
            mask[rows] = fault.mask
            status.refuse(mask, fault.argument, fault.requirement)
        if priced.coarse.count:
            labels = [str(rows[row] + 1) for row in priced.coarse.first]
            warnings.append(priced.coarse.message(labels, method.steps))

    added = {
        "price": pa.array(prices, from_pandas=True),
        "status": pa.array(status.texts, pa.string()),
    }
    return PricedSheet(
        table=append_columns(sheet.table, added),
        failed=count - int(status.valid.sum()),
        devices=[f"{name}: {text}" if text else name for name, text in devices.items()],
        warnings=warnings,
    )


def check_flags(flags: Mapping[str, Any], dtype: str) -> None:
    """Refuse a bad flag outright: it would fail every row."""
    method = check_method(flags.get("steps", DEFAULT_STEPS), flags.get("tree", "crr"), dtype)
    sample = dict.fromkeys(NUMBERS, 0.0) | {"right": "put", "exercise": "american"}
    arguments = {name: flags.get(name, sample[name]) for name in _CONTRACT}
    for fault in check_batch(arguments, Residence(), method.dtype).faults:
        raise InputError(
            f"{_flag(fault.argument)} is {flags[fault.argument]!r}",
            f"It must be {fault.requirement}.",
        )


class _Statuses:
    """Each row's status: "ok", or the first thing found wrong with it."""

    def __init__(self, sheet: Sheet) -> None:
        self.texts = np.empty(sheet.table.num_rows, object)
        self.texts.fill("ok")
        self.valid = np.ones(sheet.table.num_rows, bool)
        for row, found in sheet.ragged.items():
            self.texts[row] = f"invalid: {found} cells under a header of {sheet.table.num_columns}"
            self.valid[row] = False

    def refuse(self, mask: np.ndarray, name: str, requirement: str) -> None:
        self.texts[mask & self.valid] = f"invalid: {name} must be {requirement}"
        self.valid &= ~mask


def _key(header: str) -> str:
    return header.strip().lower().replace(" ", "_").replace("-", "_")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _find_columns(sheet: Sheet, flags: Mapping[str, Any]) -> dict[str, pa.ChunkedArray]:
    cells = {}
    for header, column in zip(sheet.table.column_names, sheet.table.columns, strict=True):
        name = _key(header)
        if name in cells:
            raise InputError(f"{sheet.source} has two columns called {name}", "Rename one.")
        if name in _READ and name not in flags:
            cells[name] = pc.utf8_trim_whitespace(column)
    missing = [name for name in _CONTRACT if name not in (*cells, *flags, *_DEFAULTS)]
    if missing:
        switches = [_flag(name) for name in missing if name not in _NO_FLAG]
        raise InputError(
            f"{sheet.source} has no column {', '.join(missing)}; its first line, split at commas, "
            f"is {str(sheet.table.column_names)[:200]}",
            "Add what is missing" + (f", or give {', '.join(switches)}." if switches else "."),
        )
    return cells


def _unused_columns(
    sheet: Sheet, cells: Mapping[str, object], flags: Mapping[str, Any]
) -> Iterator[str]:
    """The columns that a reader of the output could wrongly take to be in the price."""
    absent = [name for name in _DEFAULTS if name not in cells and name not in flags]
    for header in sheet.table.column_names:
        name = _key(header)
        if name in flags:
            yield f"the column {header!r} is not used, since {_flag(name)} is {flags[name]}."
        elif name not in _READ and (meant := nearest(name, absent, 0.7)):
            yield f"the column {header!r} is not used. Did you mean {meant!r}?"


def _parse(name: str, cells: pa.ChunkedArray | None) -> np.ndarray:
    if cells is None:
        return np.asarray(_DEFAULTS[name])
    if name in _DEFAULTS:
        cells = pc.if_else(pc.equal(cells, ""), str(_DEFAULTS[name]), cells)
    if name in (*NUMBERS, "steps"):
        return parse_numbers(cells)
    # Each distinct word is looked at once. None of ours is long, so a stray essay can be cut.
    coded = pc.utf8_lower(cells).combine_chunks().dictionary_encode()
    words = [_SIGNS.get(word, word[:16]) for word in coded.dictionary.to_pylist()]
    parsed: np.ndarray = np.array(words, str)[coded.indices.to_numpy()]
    return parsed


def _by_method(
    columns: Mapping[str, np.ndarray], status: _Statuses, dtype: str
) -> Iterator[tuple[Method, np.ndarray]]:
    """The valid rows, grouped by their steps and tree."""
    steps, trees = (np.broadcast_to(columns[n], status.valid.shape) for n in ("steps", "tree"))
    whole = (steps >= 1) & (steps <= MAX_STEPS) & (steps == np.floor(steps))
    status.refuse(~whole, "steps", f"a whole number from 1 to {MAX_STEPS}")
    status.refuse(~np.isin(trees, TREES), "tree", " or ".join(TREES))
    for tree in TREES:
        chosen = status.valid & (trees == tree)
        for count in np.unique(steps[chosen]):
            yield check_method(int(count), tree, dtype), np.flatnonzero(chosen & (steps == count))
