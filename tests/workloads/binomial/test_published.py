"""Published prices, and inputs on which other pricers fail. Each row credits its source."""

import csv
from pathlib import Path

import numpy as np
import pytest

import equikern as ek

pytestmark = pytest.mark.filterwarnings("ignore::equikern.AccuracyWarning")

CONVERGED = {"steps": 4000, "refine": "richardson"}
"""For a row with no steps of its own."""
MORE_STEPS = 50_000
"""For one whose tolerance is below 1e-6."""


def rows_of(name):
    with Path(__file__).with_name(name).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [
        pytest.param(row, id=f"{n} {next(iter(row.values()))}") for n, row in enumerate(rows, 1)
    ]


def terms_of(row):
    numbers = ("spot", "strike", "expiry", "rate", "dividend_yield", "volatility")
    terms = {name: float(row[name]) for name in numbers}
    terms |= {
        name: row[name] for name in ("right", "exercise", "tree", "dividend_model") if row.get(name)
    }
    if row["dividends"]:
        terms["dividends"] = [
            tuple(map(float, each.split(":"))) for each in row["dividends"].split(";")
        ]
    if dates := row.get("exercise_dates_a_year"):
        terms["exercise_times"] = np.arange(1, int(dates) * terms["expiry"] + 1) / int(dates)
    if row["steps"]:
        return terms | {"steps": int(row["steps"])}
    return terms | CONVERGED | ({"steps": MORE_STEPS} if float(row["tolerance"]) < 1e-6 else {})


@pytest.mark.parametrize("row", rows_of("published-values.csv") + rows_of("edge-cases.csv"))
def test_row(device, row):
    assert abs(ek.price(**terms_of(row), backend=device) - float(row["value"])) <= float(
        row["tolerance"]
    )
