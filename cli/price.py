"""`equikern price`."""

from typing import Annotated

import typer

from equikern.cli import option_flags as flags
from equikern.cli.terminal import BackendOption, FormatOption, OutOption


def price(
    file: flags.File,
    spot: flags.Spot = None,
    rate: flags.Rate = None,
    volatility: Annotated[float | None, typer.Option(help="0.2 is 20% a year.")] = None,
    dividend_yield: flags.DividendYield = None,
    dividends: flags.Dividends = None,
    dividend_model: flags.DividendModel = None,
    exercise: flags.Exercise = None,
    exercise_times: flags.ExerciseTimes = None,
    steps: flags.Steps = None,
    tree: flags.Tree = None,
    refine: flags.Refine = None,
    greeks: Annotated[bool, typer.Option("--greeks", help="Add the five Greeks.")] = False,
    dtype: flags.Dtype = "float64",
    backend: BackendOption = None,
    form: FormatOption = None,
    out: OutOption = None,
) -> None:
    """Price a file of options.

    The header names the columns: right, spot, strike, expiry (in years), rate and volatility, and
    optionally any other flag's. A flag replaces its column. The output is the input, with each
    row's price and status.
    """
    given = {
        "spot": spot,
        "rate": rate,
        "volatility": volatility,
        "dividend_yield": dividend_yield,
        "dividends": dividends,
        "dividend_model": dividend_model,
        "exercise": exercise,
        "exercise_times": exercise_times,
        "steps": steps,
        "tree": tree,
        "refine": refine,
    }
    flags.run_file(file, "greeks" if greeks else "price", given, dtype, backend, form, out)
