"""`equikern price`."""

from pathlib import Path
from typing import Annotated

import typer

from equikern.cli.progress import run_with_progress
from equikern.cli.terminal import BackendOption, FormatOption, choose_format, emit, note
from equikern.core.context import current_setting
from equikern.tables.reading import read_csv
from equikern.workloads.binomial.option_file import check_flags, price_sheet


def price(
    file: Annotated[Path, typer.Argument(help="A CSV file of options.")],
    spot: Annotated[float | None, typer.Option(help="The price of the underlying.")] = None,
    rate: Annotated[float | None, typer.Option(help="Continuous; 0.05 is 5%.")] = None,
    volatility: Annotated[float | None, typer.Option(help="0.2 is 20% a year.")] = None,
    dividend_yield: Annotated[float | None, typer.Option(help="Continuous; by default 0.")] = None,
    exercise: Annotated[str | None, typer.Option(help="american (default) or european.")] = None,
    steps: Annotated[int | None, typer.Option(help="1 to 100000; by default 1000.")] = None,
    tree: Annotated[str | None, typer.Option(help="crr.")] = None,
    dtype: Annotated[str, typer.Option(help="float64 or float32.")] = "float64",
    backend: BackendOption = None,
    form: FormatOption = None,
    out: Annotated[Path | None, typer.Option(help="Write to this .csv or .json file.")] = None,
) -> None:
    """Price a file of options.

    The header names the columns: right, spot, strike, expiry (in years), rate and volatility, and
    optionally dividend_yield, exercise, steps and tree. A flag replaces the column of its name.
    The output is the input, with each row's price and status.
    """
    given = {
        "spot": spot,
        "rate": rate,
        "volatility": volatility,
        "dividend_yield": dividend_yield,
        "exercise": exercise,
        "steps": steps,
        "tree": tree,
    }
    flags = {name: value for name, value in given.items() if value is not None}
    check_flags(flags, dtype)
    current_setting(backend)
    form = choose_format(form, out)
    sheet = read_csv(file)
    count = sheet.table.num_rows
    priced = run_with_progress(
        lambda progress: price_sheet(sheet, flags, dtype, backend, progress), count, "pricing"
    )
    emit(priced.table, form, out)
    for warning in priced.warnings:
        note(f"warning: {warning}")
    where = f" on {' and '.join(priced.devices)}" if priced.devices else ""
    note(f"priced {count - priced.failed:,} of {count:,} rows{where}")
    if priced.failed:
        raise typer.Exit(1)
