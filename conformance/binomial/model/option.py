"""One option, with its dates read as docs/pricing.md defines them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple


class Option(NamedTuple):
    sign: int
    """+1 for a call and -1 for a put."""
    american: bool
    spot: float
    strike: float
    expiry: float
    rate: float
    dividend_yield: float
    volatility: float
    dividends: tuple[tuple[float, float], ...]
    escrowed: bool
    exercise_times: tuple[float, ...]

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Option":
        """Read the arguments of `ek.price`, and leave out the dates that do not count."""
        exercise, expiry = row.get("exercise", "american"), float(row["expiry"])
        dates = row.get("exercise_times", ()) if exercise == "bermudan" else ()
        return cls(
            1 if row["right"] in ("call", 1) else -1,
            exercise == "american",
            float(row["spot"]),
            float(row["strike"]),
            expiry,
            float(row["rate"]),
            float(row.get("dividend_yield", 0)),
            float(row["volatility"]),
            tuple(
                (time, cash) for time, cash in row.get("dividends", ()) if cash and time <= expiry
            ),
            row.get("dividend_model") == "escrowed",
            tuple(time for time in dates if time <= expiry),
        )

    @property
    def payoff(self) -> float:
        """What exercise pays today, which is negative out of the money."""
        return self.sign * (self.spot - self.strike)

    @property
    def put_rates(self) -> tuple[float, float]:
        """The rate and the yield of the put that is worth the same, if there are no dividends."""
        rates = self.rate, self.dividend_yield
        return rates if self.sign < 0 else (rates[1], rates[0])

    @property
    def exercisable(self) -> bool:
        """Whether exercise can pay at a time that is neither an ex-date nor an exercise date."""
        rate, dividend_yield = self.put_rates
        return self.american and rate > min(dividend_yield, 0)

    def paid(self, time: float) -> float:
        """Return the present value of the dividends of one date."""
        cash = sum(amount for each, amount in self.dividends if each == time)
        return cash * math.exp((self.dividend_yield - self.rate) * time)

    def drop(self, time: float) -> float:
        """Return the present value of the fall in the risky part of the spot on one date."""
        return 0.0 if self.escrowed else self.paid(time)

    def escrow(self, time: float) -> float:
        """Return the present value of the dividends that are in escrow just after a time."""
        carry = self.rate - self.dividend_yield
        due = (amount * math.exp(-carry * each) for each, amount in self.dividends if each > time)
        return float(sum(due)) if self.escrowed else 0.0
