"""The options that the properties try: generated ones, and fixed hard ones.

A row is a dict of `ek.price`'s arguments for one option.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from hypothesis import strategies as st

from equikern.conformance.sizes import edges

Row: TypeAlias = Mapping[str, Any]

PUT: Row = {
    "right": "put",
    "exercise": "american",
    "spot": 100.0,
    "strike": 100.0,
    "expiry": 1.0,
    "rate": 0.05,
    "dividend_yield": 0.0,
    "volatility": 0.2,
}

_MAX_LOG_SPAN = 600
"""The most volatility * sqrt(expiry * steps), which keeps the oracle's tree finite in float64."""


def log_uniform(low: float, high: float) -> st.SearchStrategy[float]:
    """Draw evenly over the orders of magnitude, with three digits so that a case is readable."""
    exponents = st.integers(round(100 * math.log10(low)), round(100 * math.log10(high)))
    return exponents.map(lambda exponent: float(f"{10 ** (exponent / 100):.3g}"))


def between(low: float, high: float, usual: float) -> st.SearchStrategy[float]:
    """Draw multiples of 0.001, which shrink towards `usual`."""
    offsets = st.integers(round(1000 * (low - usual)), round(1000 * (high - usual)))
    return offsets.map(lambda offset: round(usual + offset / 1000, 3))


def steps_up_to(largest: int) -> st.SearchStrategy[int]:
    return st.integers(1, min(largest, 64)) | counts_up_to(largest)


def counts_up_to(largest: int) -> st.SearchStrategy[int]:
    return st.sampled_from(edges(largest)) | st.integers(1, largest)


standard_rows = st.builds(
    lambda **terms: {**PUT, **terms},
    strike=between(70, 130, 100),
    expiry=between(0.05, 2, 1),
    rate=between(0.01, 0.08, 0.05),
    volatility=between(0.1, 0.6, 0.2),
)

_rights, _exercises = st.sampled_from(["put", "call"]), st.sampled_from(["american", "european"])
_ordinary_rows = st.builds(
    lambda row, **terms: {**row, **terms},
    standard_rows,
    right=_rights,
    exercise=_exercises,
    dividend_yield=st.just(0.0) | between(0, 0.12, 0),
)
_prices = between(50, 150, 100) | log_uniform(1e-3, 1e6) | st.just(0.0)
_rates = between(-0.1, 0.3, 0) | st.just(0.0) | log_uniform(1e-8, 3)
_hard_rows = st.fixed_dictionaries(
    {
        "right": _rights,
        "exercise": _exercises,
        "spot": _prices,
        "strike": _prices,
        "expiry": between(0.001, 3, 1) | log_uniform(1e-9, 30) | st.just(0.0),
        "rate": _rates,
        "dividend_yield": _rates,
        "volatility": between(0.01, 1, 0.2) | log_uniform(1e-9, 100) | st.just(0.0),
    }
)


def for_oracle(row: Row, steps: int) -> Row:
    """Move the volatility away from where the oracle overflows, or the choice of tree is a tie."""
    if row["expiry"] == 0:
        return row
    volatility = min(row["volatility"], _MAX_LOG_SPAN / math.sqrt(row["expiry"] * steps))
    # Within rounding of the point where the tree changes, either tree is a right answer.
    if volatility and math.isclose(volatility, _degenerate_volatility(row, steps), rel_tol=1e-6):
        volatility *= 0.999
    return {**row, "volatility": volatility}


def _degenerate_volatility(row: Row, steps: int) -> float:
    """Return the volatility at which the up probability reaches 0 or 1."""
    return float(abs(row["rate"] - row["dividend_yield"]) * math.sqrt(row["expiry"] / steps))


@st.composite
def _rows(draw: st.DrawFn, steps: int) -> Row:
    row = draw(_ordinary_rows | _hard_rows)
    factor = draw(st.sampled_from([None] * 12 + [1.001, 0.999, 1.5, 4]))
    if factor:
        row = {**row, "volatility": factor * _degenerate_volatility(row, steps)}
    return for_oracle(row, steps)


@st.composite
def batches(
    draw: st.DrawFn, /, max_steps: int, max_rows: int, **extras: st.SearchStrategy[Any]
) -> dict[str, Any]:
    """Draw a case with `rows`, `steps`, and a value from each of `extras`."""
    steps = draw(steps_up_to(max_steps))
    rows = draw(st.lists(_rows(steps), min_size=1, max_size=max_rows))
    return {"rows": rows, "steps": steps, **{name: draw(each) for name, each in extras.items()}}


ANY_GEOMETRY = st.fixed_dictionaries(
    {"work_group": st.lists(st.integers(1, 6), min_size=1, max_size=3)},
    optional={"threads": st.integers(1, 3000)},
)

_HARD_TERMS: tuple[Row, ...] = (
    {"expiry": 0.0, "strike": 110.0},
    {"expiry": 1e-300, "strike": 90.0},
    {"volatility": 0.0, "dividend_yield": 0.02},
    {"volatility": 0.0, "dividend_yield": 0.05},
    {"volatility": 0.0, "dividend_yield": 0.15, "expiry": 40.0},  # best exercised in year 11
    {"volatility": 1e-300, "strike": 102.0},
    {"volatility": 0.004999},  # at 100 steps the tree changes at 0.005
    {"volatility": 0.005001},
    {"volatility": 0.007, "dividend_yield": 0.1},
    {"rate": -0.05, "strike": 80.0, "expiry": 3.0, "volatility": 0.03},
    {"rate": -0.3, "strike": 110.0, "expiry": 3.0},
    {"rate": -0.005, "dividend_yield": -0.05, "spot": 80.0},  # two exercise boundaries
    {"rate": -0.005, "dividend_yield": -0.05, "spot": 10.0, "expiry": 5.0},
    {"rate": 0.01, "dividend_yield": 0.09, "spot": 30.0, "expiry": 5.0},
    {"volatility": 3.0, "expiry": 10.0, "dividend_yield": 0.03},
    {"volatility": 18.0, "expiry": 10.0, "dividend_yield": 0.03},
    {"rate": 300.0, "dividend_yield": 7.0, "volatility": 2.0},
    {"spot": 0.0, "dividend_yield": 0.03},
    {"strike": 0.0, "dividend_yield": 0.03},
    {"spot": 0.0, "strike": 0.0},
    {"strike": 1e-6, "dividend_yield": 0.03},
    {"strike": 300.0, "dividend_yield": 0.03},
    {"strike": 1e9, "dividend_yield": 0.03},
)


def hard_batches(steps: int) -> list[dict[str, Any]]:
    """Make a case for each hard contract, as a call and a put, American and European."""
    kinds = [
        {"right": right, "exercise": exercise}
        for right in ("put", "call")
        for exercise in ("american", "european")
    ]
    return [
        {"rows": [for_oracle({**PUT, **terms, **kind}, steps) for kind in kinds], "steps": steps}
        for terms in _HARD_TERMS
    ]


VARIED: list[Row] = [
    PUT,
    {**PUT, "right": "call", "dividend_yield": 0.08, "strike": 95.0},
    {**PUT, "exercise": "european", "strike": 105.0},
    {**PUT, "rate": -0.005, "dividend_yield": -0.05, "volatility": 0.45},
    {**PUT, "volatility": 0.001, "dividend_yield": 0.3, "expiry": 9.0},
    {**PUT, "right": "call", "spot": 90.0, "volatility": 0.6},
    {**PUT, "strike": 120.0, "expiry": 0.25, "rate": 0.01},
]
"""One option of each kind that an implementation may handle separately. No likely tile size is a
multiple of seven, so a price that is written to the wrong row shows."""

_MIXED_TERMS: dict[str, Any] = {
    "right": ("call", "put"),
    "exercise": ("american", "european"),
    "rate": (-0.03, 0.04, 0.1),
    "dividend_yield": (0.0, 0.02, 0.09, -0.04),
    "volatility": (0.0, 0.002, 0.01, 0.2, 0.3, 0.5, 0.9),
}
MIXED: list[Row] = [
    {**PUT, "strike": 70.0 + i % 61, "expiry": (1 + i % 40) / 20}
    | dict(zip(_MIXED_TERMS, terms, strict=True))
    for i, terms in enumerate(itertools.product(*_MIXED_TERMS.values()))
]
"""Distinct options for every kernel: European, narrow and wide windows, and trees that drift."""

MAGNIFIED: list[Row] = [
    {**PUT, "exercise": exercise, "spot": spot, "rate": rate, "dividend_yield": dividend_yield}
    for exercise in ("american", "european")
    for spot, rate, dividend_yield in [(500.0, -49.0, -49.2), (350.0, -20.0, -20.0)]
]
"""Puts far out of the money, whose tiny payoffs a very negative rate makes ordinary in size."""
