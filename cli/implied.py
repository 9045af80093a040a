"""`equikern implied`."""

from equikern.cli import option_flags as flags
from equikern.cli.terminal import BackendOption, FormatOption, OutOption


def implied(
    file: flags.File,
    spot: flags.Spot = None,
    rate: flags.Rate = None,
    dividend_yield: flags.DividendYield = None,
    dividends: flags.Dividends = None,
    dividend_model: flags.DividendModel = None,
    exercise: flags.Exercise = None,
    exercise_times: flags.ExerciseTimes = None,
    steps: flags.Steps = None,
    tree: flags.Tree = None,
    refine: flags.Refine = None,
    dtype: flags.Dtype = "float64",
    backend: BackendOption = None,
    form: FormatOption = None,
    out: OutOption = None,
) -> None:
    """Find the implied volatilities of a file of options.

    The columns are those of `equikern price`, with market_price, or bid and ask, in place of
    volatility. The output is the input, with each row's implied volatility and status.
    """
    given = {
        "spot": spot,
        "rate": rate,
        "dividend_yield": dividend_yield,
        "dividends": dividends,
        "dividend_model": dividend_model,
        "exercise": exercise,
        "exercise_times": exercise_times,
        "steps": steps,
        "tree": tree,
        "refine": refine,
    }
    flags.run_file(file, "implied", given, dtype, backend, form, out)
