"""Reads dates, and times of day, in their usual spellings."""

import datetime as dt
import functools
import math
import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.compute as pc

from equikern.tables.conventions import Clues, Convention
from equikern.tables.table import Column, Sheet, distinct

EPOCH = dt.date(1970, 1, 1)

_YEARS = range(1900, 2200)
_IN_FIGURES = r"(?P<a>[0-9]{1,2})[-/.] ?(?P<b>[0-9]{1,2})[-/.] ?(?:[0-9]{4}|[0-9]{2})\b"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *)?"
_TIME = re.compile(
    r"(?:,? +(?:at +|@ *)?|t)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"|(?= ?[ap]\.?m)) ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>[a-z]{1,4})?"
    r"(?:(?:(?<=gmt)|(?<=utc)|(?<![a-z])|(?<=[ap]m))(?P<offset>[-+]\d\d?(?::?\d\d)?))?$"
)
_MONTHS = "january february march april may june july august september october november december"
_NEW_YORK, _CHICAGO = "America/New_York", "America/Chicago"
_ZONES: dict[str, str | int] = {
    **{"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "jst": 9},
    **{"cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    # Exchanges' pages write EST all year round.
    **{"et": _NEW_YORK, "est": _NEW_YORK, "edt": _NEW_YORK, "ct": _CHICAGO},
}
"""By name, or hours ahead of UTC."""


@dataclass(frozen=True)
class Moments:
    """Arrays of float64, with NaN for a cell that is no date."""

    days: np.ndarray
    """Since EPOCH, to the date as it is written."""
    seconds: np.ndarray
    """Since the start of EPOCH in UTC; NaN too where there is no time of day."""


class Dates(Convention):
    flag = "--date-order"
    ways = {"dmy": "the day first", "mdy": "the month first"}  # noqa: RUF012

    def __init__(self, sheet: Sheet, given: str | None, zone: str) -> None:
        """A time of day is in `zone` unless it names another."""
        super().__init__(sheet, given)
        self._zone = zone
        self._timed: set[int] = set()
        """The indices of the columns that have shown a time of day."""

    def usual(self, cell: str) -> str | None:
        """Those who write 03.04.2027 put the day first."""
        return "dmy" if re.search(r"\d\. ?\d+\. ?\d", cell) else None

    def clues(self, column: Column) -> Clues:
        texts, which = distinct(column.cells)
        found = pc.extract_regex(texts, f"(?i)^{_WEEKDAY}{_IN_FIGURES}")
        a, b = (np.asarray(pc.struct_field(found, n).cast("int8").fill_null(0)) for n in "ab")
        only = {"dmy": (a > 12) & (a <= 31) & (b <= 12), "mdy": (b > 12) & (b <= 31) & (a <= 12)}
        either = (a != b) & (np.maximum(a, b) <= 12) & (np.minimum(a, b) > 0)
        pure = ((a > 0) | np.asarray(pc.equal(texts, ""))).all()
        return Clues({way: mask[which] for way, mask in only.items()}, either[which], bool(pure))

    def read(self, column: Column, expected: np.ndarray | None = None) -> Moments:
        """`expected` are days that the cells are known to stand for, or NaN.

        Programs write a plain date as midnight. So that is a time only in a column with others.
        """
        texts, which = distinct(column.cells)

        def read_as(order: str) -> np.ndarray:
            found = [parse_moment(text, order, self._zone) for text in texts.to_pylist()]
            each: np.ndarray = np.array(found, float).reshape(-1, 3).T.take(which, axis=1)
            return each

        clues = self.clues(column)
        if expected is not None and clues.either.any():
            proven = {way: clues.either & (read_as(way)[0] == expected) for way in self.ways}
            only = {way: clues.only[way] | proven[way] for way in self.ways}
            clues = Clues(only, clues.either, clues.pure)
        days, seconds, timed = read_as(self.way_of(column, clues) or "mdy")
        if timed.any():
            self._timed.add(column.index)
        return Moments(days, seconds if column.index in self._timed else np.full_like(days, np.nan))


@functools.lru_cache(2**14)
def parse_moment(text: str, order: str, zone: str) -> tuple[float, float, bool]:
    """As in `Moments`, but midnight is a time of day; and whether it has a time other than that."""
    text = " ".join(text[:80].lower().lstrip("'").split())
    time = _TIME.search(text)
    try:
        date = _date(text[: time.start()] if time else text, order)
        moment = _moment(date, time, zone) if time else None
    except (ValueError, KeyError):
        return math.nan, math.nan, False
    if moment is None:
        return (date - EPOCH).days, math.nan, False
    return (date - EPOCH).days, moment.timestamp(), moment.time() != dt.time()


def _date(text: str, order: str) -> dt.date:
    text = re.sub(rf"^{_WEEKDAY}|(?<=\d)(?:st|nd|rd|th)\b|\bof\b", "", text)
    if not re.fullmatch(r"[-/.,' a-z0-9]+", text):
        raise ValueError(text)
    parts = re.findall(r"[0-9]+|[a-z]+", text)
    if re.fullmatch(r"[0-9]{8}(\.0)?", text):
        parts = [text[:4], text[4:6], text[6:8]]
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and not second.isalpha()):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    if len(year) not in (2, 4):
        raise ValueError(text)
    if month.isalpha():
        names = enumerate(_MONTHS.split(), 1)
        (month,) = (str(n) for n, name in names if len(month) > 2 and name.startswith(month))
    number = int(year) if len(year) == 4 else 1970 + (int(year) - 70) % 100
    if number not in _YEARS:
        raise ValueError(text)
    return dt.date(number, int(month), int(day))


def _moment(date: dt.date, time: re.Match[str], zone: str) -> dt.datetime:
    hour, minute, second = int(time["hour"]), int(time["minute"] or 0), float(time["second"] or 0)
    if time["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (time["half"] == "p")
    clock = dt.time(hour, minute, int(second), int(second % 1 * 1e6))
    return dt.datetime.combine(date, clock, _zone(time["zone"], time["offset"], zone))


def _zone(name: str | None, offset: str | None, usual: str) -> dt.tzinfo:
    if offset:
        digits = offset[1:].replace(":", "")
        hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
        ahead = dt.timedelta(hours=int(hours), minutes=int(minutes))
        return dt.timezone(ahead if offset[0] == "+" else -ahead)
    zone = _ZONES[name] if name else usual
    return ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(hours=zone))
