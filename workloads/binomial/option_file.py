"""Works out prices, Greeks or implied volatilities for the rows of the plain option file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from equikern.core.binomial import MAX_STEPS, TREES
from equikern.core.errors import InputError
from equikern.core.residence import Residence
from equikern.core.shards import Progress
from equikern.tables.table import Sheet, append_columns
from equikern.workloads.binomial import option_columns
from equikern.workloads.binomial.batch import NUMBERS, SCHEDULES, check_batch
from equikern.workloads.binomial.greeks import GREEKS, Greeks
from equikern.workloads.binomial.implied import IMPLIED
from equikern.workloads.binomial.method import DIVIDEND_MODELS, REFINEMENTS, Method, check_method
from equikern.workloads.binomial.option_columns import DEFAULTS, SCHEDULE_FORMS, Schedules, flag_for
from equikern.workloads.binomial.pricing import PRICE
from equikern.workloads.binomial.running import run_batch
from equikern.workloads.binomial.schedules import MAX_EVENTS
from equikern.workloads.binomial.solver import Status

Wanted = Literal["price", "greeks", "implied"]

_TASKS = {
    "price": (PRICE, ("price",)),
    "greeks": (GREEKS, Greeks._fields),
    "implied": (IMPLIED, ("implied_volatility",)),
}
_CONTRACT = ("right", "exercise", *NUMBERS)
_CHOICES = {"tree": TREES, "refine": ("none", *REFINEMENTS), "dividend_model": DIVIDEND_MODELS}
_UNSOLVED = {
    Status.BELOW_INTRINSIC: "below intrinsic",
    Status.ABOVE_MAXIMUM: "above the maximum",
    Status.NO_TIME_VALUE: "no time value",
    Status.INVALID: "invalid: market_price, or else bid and ask in that order, must be 0 or more",
}


@dataclass(frozen=True)
class WorkedSheet:
    table: pa.Table
    """The input, with the results and `status`."""
    failed: int
    devices: list[str]
    warnings: list[str]


def work_sheet(
    sheet: Sheet,
    wanted: Wanted,
    flags: Mapping[str, Any],
    dtype: str,
    backend: str | None,
    progress: Progress,
) -> WorkedSheet:
    """Work on each row that is valid. `flags` replace the columns of the same names."""
    count, (task, names), status = sheet.table.num_rows, _TASKS[wanted], _Statuses(sheet)
    terms = tuple(name for name in _CONTRACT if (name, wanted) != ("volatility", "implied"))
    required = tuple(name for name in terms if name not in DEFAULTS)
    optional = (*DEFAULTS, *(option_columns.QUOTES if wanted == "implied" else ()))
    cells = option_columns.find_columns(sheet, required, optional, flags)
    columns = {
        name: np.asarray(flags[name])
        if name in flags
        else option_columns.parse_column(name, cells.get(name))
        for name in (*terms, "steps", *_CHOICES)
    }
    given = {name: columns[name] for name in terms}
    if wanted == "implied":
        given |= {"price": option_columns.parse_quotes(sheet, cells), "volatility": np.asarray(0.0)}
    schedules = _read_schedules(cells, flags, columns["exercise"], status)

    results = np.full((len(names), count), np.nan)
    devices, warnings, done = {}, list(option_columns.unused_columns(sheet, cells, flags)), 0

    if "dividends" in schedules and schedules["dividends"].entries.size:
        first = np.fmin.reduce(schedules["dividends"].entries[:, 0])
        if count and first > np.fmax.reduce(columns["expiry"]):
            warnings.append("every dividend is after every expiry. Their times are in years.")

    def report(part: int, _of_group: int) -> None:
        progress(done + part, count)

    for method, rows in _by_method(columns, schedules, status, dtype):
        arguments = {
            name: column[rows] if column.ndim else column for name, column in given.items()
        }
        arguments |= {n: each.table(rows) for n, each in schedules.items() if each.lengths[rows[0]]}
        outcome = run_batch(task, arguments, method, errors="nan", backend=backend, progress=report)
        done += len(rows)
        results[:, rows] = outcome.results[: len(names)]
        devices[outcome.device.name] = outcome.device.description
        for fault in outcome.faults:
            status.refuse(status.among(rows, fault.options), fault.argument, fault.requirement)
        for code, text in _UNSOLVED.items() if wanted == "implied" else ():
            status.fail(status.among(rows, outcome.results[1] == code), text)
        if outcome.coarse.count:
            warnings.append(
                outcome.coarse.message([str(rows[r] + 1) for r in outcome.coarse.first])
            )

    added = {
        name: pa.array(row, from_pandas=True) for name, row in zip(names, results, strict=True)
    }
    return WorkedSheet(
        table=append_columns(sheet.table, added | {"status": pa.array(status.texts, pa.string())}),
        failed=count - int(status.valid.sum()),
        devices=[f"{name}: {text}" if text else name for name, text in devices.items()],
        warnings=warnings,
    )


def check_flags(flags: Mapping[str, Any], dtype: str) -> None:
    """Refuse a bad flag outright: it would fail every row."""
    method = _method(
        {name: flags.get(name, DEFAULTS[name]) for name in ("steps", *_CHOICES)}, dtype
    )
    sample = dict.fromkeys(NUMBERS, 0.0) | {"right": "put", "exercise": ["american"]}
    arguments = {name: flags.get(name, sample[name]) for name in _CONTRACT}
    arguments["exercise"], arguments["exercise_times"] = np.ravel(arguments["exercise"]), []
    for name in flags.keys() & SCHEDULES:
        schedule = option_columns.parse_schedules(name, flags[name], 1)
        if schedule.malformed[0] or not schedule.lengths[0]:
            raise InputError(
                f"{flag_for(name)} is {flags[name]!r}",
                f"Give {SCHEDULE_FORMS[name]}, with the time in years.",
            )
        arguments[name] = schedule.table(np.zeros(1, int))
    for fault in check_batch(arguments, Residence(), method, False).faults:
        raise InputError(
            f"{flag_for(fault.argument)} is {flags[fault.argument]!r}",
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

    def among(self, rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Those of `rows` where `mask`, which broadcasts with them, is set."""
        chosen: np.ndarray = rows[np.broadcast_to(mask, rows.shape)]
        return chosen

    def fail(self, rows: np.ndarray, text: str) -> None:
        """`rows` are indices."""
        rows = rows[self.valid[rows]]
        self.texts[rows], self.valid[rows] = text, False

    def refuse(self, rows: np.ndarray, name: str, requirement: str) -> None:
        """`rows` are indices, or a mask that broadcasts with the file's."""
        if rows.dtype == bool:
            rows = np.flatnonzero(np.broadcast_to(rows, self.valid.shape))
        self.fail(rows, f"invalid: {name} must be {requirement}")


def _read_schedules(
    cells: Mapping[str, pa.ChunkedArray],
    flags: Mapping[str, Any],
    exercise: np.ndarray,
    status: _Statuses,
) -> dict[str, Schedules]:
    sources = {name: flags.get(name, cells.get(name)) for name in SCHEDULES}
    schedules = {
        name: option_columns.parse_schedules(name, source, len(status.valid))
        for name, source in sources.items()
        if source is not None
    }
    for name, schedule in schedules.items():
        status.refuse(schedule.malformed, name, f"{SCHEDULE_FORMS[name]};... in plain numbers")
        status.refuse(schedule.lengths > MAX_EVENTS, name, f"{MAX_EVENTS} or fewer")
    if "exercise_times" not in schedules:
        if flags.get("exercise") == "bermudan":
            raise InputError(
                "--exercise is bermudan, but there are no dates",
                "Give --exercise-time, or a column exercise_times.",
            )
        return schedules
    bermudan = exercise == "bermudan"
    if "exercise_times" in cells:
        dated = schedules["exercise_times"].lengths > 0
        status.refuse(dated & ~bermudan, "exercise", "'bermudan', where there are exercise_times")
    elif len(status.valid) and not bermudan.any():
        raise InputError(
            "--exercise-time is given, but no row is Bermudan", "Add --exercise bermudan."
        )
    return schedules


def _method(settings: Mapping[str, Any], dtype: str) -> Method:
    refine = None if settings["refine"] == "none" else settings["refine"]
    return check_method(
        settings["steps"], settings["tree"], refine, settings["dividend_model"], dtype
    )


def _by_method(
    columns: Mapping[str, np.ndarray],
    schedules: Mapping[str, Schedules],
    status: _Statuses,
    dtype: str,
) -> Iterator[tuple[Method, np.ndarray]]:
    """The valid rows, grouped by their method, and by about how long their schedules are."""
    steps = columns["steps"]
    whole = (steps >= 1) & (steps <= MAX_STEPS) & (steps == np.floor(steps))
    status.refuse(~whole, "steps", f"a whole number from 1 to {MAX_STEPS}")
    keys = np.where(whole, steps, 0).astype(np.int64)
    for name, known in _CHOICES.items():
        codes = np.select([columns[name] == word for word in known], range(len(known)), -1)
        status.refuse(codes < 0, name, f"one of {', '.join(known)}")
        keys = keys * len(known) + codes
    for schedule in schedules.values():
        keys = keys * 64 + np.frexp(schedule.lengths)[1]

    rows = np.flatnonzero(status.valid)
    keys = np.broadcast_to(keys, status.valid.shape)[rows]
    order = np.argsort(keys, kind="stable")
    for group in (
        np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1) if rows.size else ()
    ):
        settings = {
            n: columns[n][group[0] if columns[n].ndim else ()] for n in ("steps", *_CHOICES)
        }
        yield _method(settings | {"steps": int(settings["steps"])}, dtype), group
