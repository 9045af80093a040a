"""Reads the contracts of a file of options, a batch of rows at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from equikern.tables.dates import Dates, Moments
from equikern.tables.numbers import Numbers
from equikern.tables.opening import Source
from equikern.tables.table import Column, Rows
from equikern.workloads.binomial.batch import SCHEDULES
from equikern.workloads.binomial.files import times
from equikern.workloads.binomial.files.contents import DEFAULTS, IN_SYMBOL, Contents
from equikern.workloads.binomial.files.given import FRACTIONS, Given
from equikern.workloads.binomial.files.headings import is_header
from equikern.workloads.binomial.files.layouts import recognise
from equikern.workloads.binomial.files.schedules import FORMS, Schedules, read_schedules
from equikern.workloads.binomial.files.statuses import Statuses
from equikern.workloads.binomial.files.words import Symbols, read_symbols, words_of
from equikern.workloads.binomial.schedules import MAX_EVENTS

MEASURES = ("volatility", "market_price")

_UNITS = {"days": times.DAYS_IN_A_YEAR, "months": 12}
_LONGEST_USUAL_EXPIRY = 15
_FARTHEST_USUAL_STRIKE = 50


@dataclass
class Terms:
    """Those of some rows. An array has an entry for each, or none of its axes."""

    rows: Rows
    status: Statuses
    values: dict[str, np.ndarray] = field(default_factory=dict)
    """By the names of the arguments of `ek.price`, and `market_price`."""
    schedules: dict[str, Schedules] = field(default_factory=dict)
    expiry_days: np.ndarray = field(init=False)
    """NaN where the expiry is no date."""
    valuation: Moments = field(init=False)


class OptionReader:
    """Each row needs `measure`, one of MEASURES. With None, each that the file has is read."""

    def __init__(self, source: Source, given: Given, measure: str | None) -> None:
        sheet, sought = source.sheet(is_header), [measure] if measure else MEASURES
        layout = recognise(sheet)
        self.sheet, self._width = layout.unfolded(sheet), len(sheet.names)
        rows = self.sheet.batches()
        first = next(rows)
        self.contents = contents = Contents(first, layout, given, source.saved, sought)
        self._roles, self._constants = contents.roles, contents.constants
        self._measures, self._needs_measure = list(filter(contents.has, sought)), bool(measure)
        self._numbers = Numbers(self.sheet, source.saved.decimal)
        self._dates = Dates(self.sheet, source.saved.date_order, times.ZONE)
        self._warnings: dict[str, str] = {}
        """The first of each kind."""
        self.dated = not contents.has("date") and self._has_dates(first)
        """Whether any row so far has needed the date of valuation."""
        contents.require(*["date"] * self.dated, *sought * self._needs_measure)
        self.batches: Iterator[Terms] = map(self._terms, itertools.chain([first], rows))

    @property
    def notes(self) -> list[str]:
        """How the file was read, so far."""
        titled = self.contents.layout.spot or self.contents.layout.date
        own = [note for note in self.sheet.notes if not (titled and note.startswith("passed over"))]
        return [*own, *self.guesses]

    @property
    def guesses(self) -> list[str]:
        """Of the notes, those on cells that could have been meant otherwise."""
        return [*self._numbers.notes, *self._dates.notes]

    @property
    def warnings(self) -> list[str]:
        """What may be a mistake, so far."""
        contents = self.contents
        return [*contents.given.warnings, *contents.unused_columns(), *self._warnings.values()]

    def _has_dates(self, rows: Rows) -> bool:
        _, days = self._expiries(rows, self._symbols(rows), Statuses(rows.table.num_rows))
        return not np.isnan(days).all()

    def _terms(self, rows: Rows) -> Terms:
        terms = Terms(rows, Statuses(rows.table.num_rows))
        status, values, symbols = terms.status, terms.values, self._symbols(rows)
        for row, found in rows.ragged.items():
            status.fail(np.array([row]), f"invalid: {found} cells under a header of {self._width}")
        for name in ("right", "exercise", "tree", "refine", "dividend_model"):
            values[name] = self._words(rows, name)
        for name in ("spot", "strike", "rate", "dividend_yield", "steps"):
            values[name] = self._number(rows, name)[0]
        values["strike"] = values["strike"] / self.contents.layout.strike_scale
        if "symbol" in self._roles:
            self._complete_from(symbols, terms)
        years, terms.expiry_days = self._expiries(rows, symbols, status)
        self._read_schedules(terms)
        self._count_years(terms, years)
        if "volatility" in self._measures:
            values["volatility"] = self._volatility(terms)
        if "market_price" in self._measures:
            values["market_price"] = self._quotes(terms)
        self._doubt_strikes(terms)
        return terms

    def _column(self, rows: Rows, name: str) -> Column:
        return rows.column(self._roles[name])

    def _words(self, rows: Rows, name: str) -> np.ndarray:
        if name in self._roles:
            return words_of(name, self._column(rows, name), DEFAULTS.get(name, ""))
        return np.asarray(self._constants.get(name, DEFAULTS.get(name, "")))

    def _number(
        self, rows: Rows, name: str, unit: str | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values, and where the cells are empty. `unit` is that of bare numbers, if known."""
        if name not in self._roles:
            value = self._constants.get(name, DEFAULTS.get(name, np.nan))
            return np.asarray(value), np.asarray(name not in self._constants)
        column = self._column(rows, name)
        parsed = self._numbers.read(column)
        values = parsed.values
        if name not in FRACTIONS:
            values = np.where(parsed.percent, np.nan, values)
        elif (unit := unit or self.contents.unit(name)) == "percent":
            values = np.where(parsed.percent, values, values / 100)
        elif not unit:
            remedy = (
                "give --volatility-unit percent"
                if name == "volatility"
                else "head the column with (%)"
            )
            self._warn_of(
                column,
                (np.abs(values) > FRACTIONS[name]) & ~parsed.percent,
                f"which looks like a percentage, but is read as a fraction. If it is one, {remedy}",
            )
        return np.where(parsed.empty, DEFAULTS.get(name, np.nan), values), parsed.empty

    def _symbols(self, rows: Rows) -> Symbols:
        if "symbol" in self._roles:
            return read_symbols(self._column(rows, "symbol"))
        nothing = np.full(rows.table.num_rows, np.nan)
        return Symbols(np.asarray(""), nothing, nothing)

    def _complete_from(self, symbols: Symbols, terms: Terms) -> None:
        """A cell of its own comes first, and must agree with the symbol."""
        values, status, known = terms.values, terms.status, ~np.isnan(symbols.day)
        if not all(name in self._roles for name in IN_SYMBOL):
            status.refuse(~known, "the symbol", "an OCC symbol, such as XYZ261218C00077500")
        right = np.where(values["right"] == "", symbols.right, values["right"])
        strike = np.where(self._number(terms.rows, "strike")[1], symbols.strike, values["strike"])
        status.refuse(known & (right != symbols.right), "right", "that of the symbol")
        # A page may round the strike to cents.
        status.refuse(
            known & ~(np.abs(strike - symbols.strike) < 0.0051), "strike", "that of the symbol"
        )
        values["right"], values["strike"] = right, np.where(known, symbols.strike, strike)

    def _expiries(
        self, rows: Rows, symbols: Symbols, status: Statuses
    ) -> tuple[np.ndarray, np.ndarray]:
        """Years, or else days."""
        if "expiry" not in self._roles:
            return np.full(len(symbols.day), np.nan), symbols.day
        column, unit = self._column(rows, "expiry"), self.contents.unit("expiry")
        years, days = times.years_or_days(column, self._numbers, self._dates, symbols.day)
        if not unit:
            self._warn_of(
                column,
                years > _LONGEST_USUAL_EXPIRY,
                "which is read as years. If it is days, head the column with (days)",
            )
        days = np.where(column.empty, symbols.day, days)
        status.refuse(np.isnan(years) & np.isnan(days), "expiry", "a date, or years")
        status.refuse(np.abs(days - symbols.day) > 0, "expiry", "that of the symbol")
        return years / _UNITS.get(unit, 1), days

    def _read_schedules(self, terms: Terms) -> None:
        status, count = terms.status, terms.rows.table.num_rows
        for name in SCHEDULES:
            if name in self._constants:
                terms.schedules[name] = self._constants[name].for_all(count)
            elif name in self._roles:
                terms.schedules[name] = read_schedules(
                    name,
                    self._column(terms.rows, name),
                    lambda cells: times.years_or_days(cells, self._numbers, self._dates),
                    lambda cells: self._numbers.read(cells).values,
                )
        for name, schedule in terms.schedules.items():
            status.refuse(schedule.malformed, name, f"{FORMS[name]};... in years or dates")
            status.refuse(schedule.lengths > MAX_EVENTS, name, f"{MAX_EVENTS} or fewer")
        if "exercise_times" in self._roles:
            dated, bermudan = (
                terms.schedules["exercise_times"].lengths > 0,
                terms.values["exercise"] == "bermudan",
            )
            status.refuse(
                dated & ~bermudan, "exercise", "'bermudan', where there are exercise_times"
            )
            status.refuse(
                bermudan & ~dated,
                "exercise",
                "'american' or 'european', unless exercise_times are given",
            )

    def _count_years(self, terms: Terms, years: np.ndarray) -> None:
        needs = ~np.isnan(terms.expiry_days)
        for schedule in terms.schedules.values():
            needs |= schedule.dated & (schedule.lengths > 0)
        self.dated |= bool(needs.any())
        if needs.any():
            self.contents.require("date")
        now = self._constants.get("date", Moments(np.array([np.nan]), np.array([np.nan])))
        if needs.any() and "date" in self._roles:
            column = self._column(terms.rows, "date")
            now = times.read_days(column, self._numbers.read(column).values, self._dates)
        terms.valuation = now = Moments(
            *(np.broadcast_to(a, needs.shape) for a in vars(now).values())
        )
        terms.status.refuse(needs & np.isnan(now.days), "date", "a date")
        counted = times.years_until(terms.expiry_days, times.CLOSE, now)
        terms.status.fail(counted < 0, "expired")
        terms.values["expiry"] = np.where(np.isnan(years), counted, years)
        if ((counted == 0) & np.isnan(now.seconds)).any():
            self._warnings.setdefault(
                "today",
                "some contracts expire on the date of valuation, and so have no time left. To "
                "count the hours, give --date with a time of day",
            )

    def _volatility(self, terms: Terms) -> np.ndarray:
        if "volatility" not in self._roles:
            return np.asarray(self._constants["volatility"])
        stated = self.contents.given.volatility_unit or self.contents.unit("volatility")
        unit = stated or self.contents.layout.volatility_unit
        values, empty = self._number(terms.rows, "volatility", unit)
        missing = empty | ((values >= 0) & (values <= self.contents.layout.no_volatility))
        if unit == "percent" and not stated and (values[~missing] <= 0.025).all():
            self._warn_of(
                self._column(terms.rows, "volatility"),
                ~missing,
                "which is read as a percentage, as this layout has them. If it is a fraction, give "
                "--volatility-unit fraction",
            )
        if self._needs_measure:
            terms.status.fail(missing, "no volatility")
        return np.where(missing, np.nan, values)

    def _quotes(self, terms: Terms) -> np.ndarray:
        """`market_price`, or where that is empty, the middle of `bid` and `ask`. NaN if unsound."""
        (price, unpriced), (bid, no_bid), (ask, no_ask) = (
            self._number(terms.rows, name) for name in ("market_price", "bid", "ask")
        )
        middle = np.where((bid >= 0) & (bid <= ask), bid / 2 + ask / 2, np.nan)
        missing = unpriced & (no_bid | no_ask | (middle == 0))
        if self._needs_measure:
            terms.status.fail(missing, "no quote")
        return np.where(missing, np.nan, np.where(unpriced, middle, price))

    def _doubt_strikes(self, terms: Terms) -> None:
        with np.errstate(all="ignore"):
            distances = np.abs(np.log(terms.values["strike"] / terms.values["spot"]))
        known = distances[np.isfinite(distances)]
        if terms.rows.first == 0 and known.size and (known > np.log(_FARTHEST_USUAL_STRIKE)).all():
            self._warnings["strikes"] = (
                f"the strikes are all over {_FARTHEST_USUAL_STRIKE} times above or below the spot. "
                "Check their units"
            )

    def _warn_of(self, column: Column, cells: np.ndarray, doubt: str) -> None:
        if cells.any():
            self._warnings.setdefault(
                column.name, f"{column.describe(int(cells.argmax()))}, {doubt}"
            )
