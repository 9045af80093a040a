"""The flags that `equikern price` and `equikern implied` share, and the running of either."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from equikern.cli.progress import Tracker, run_with_progress
from equikern.cli.terminal import choose_format, emit, note
from equikern.core.binomial import TREES
from equikern.core.context import current_setting
from equikern.tables.reading import read_csv
from equikern.tables.writing import Format
from equikern.workloads.binomial.option_file import Wanted, check_flags, work_sheet

File = Annotated[Path, typer.Argument(help="A CSV file of options.")]
Spot = Annotated[float | None, typer.Option(help="The price of the underlying.")]
Rate = Annotated[float | None, typer.Option(help="Continuous; 0.05 is 5%.")]
DividendYield = Annotated[float | None, typer.Option(help="Continuous; by default 0.")]
Dividends = Annotated[
    list[str] | None,
    typer.Option("--dividend", metavar="WHEN:AMOUNT", help="Cash, in WHEN years. Repeat for each."),
]
DividendModel = Annotated[str | None, typer.Option(help="spot (default) or escrowed.")]
Exercise = Annotated[str | None, typer.Option(help="american (default), european or bermudan.")]
ExerciseTimes = Annotated[
    list[str] | None,
    typer.Option("--exercise-time", metavar="WHEN", help="Bermudan, in years. Repeat for each."),
]
Steps = Annotated[int | None, typer.Option(help="1 to 100000; by default 1000.")]
Tree = Annotated[str | None, typer.Option(help=f"crr (default), {', '.join(TREES[1:])}.")]
Refine = Annotated[str | None, typer.Option(help="none (default), smooth or richardson.")]
Dtype = Annotated[str, typer.Option(help="float64 or float32.")]


def run_file(
    file: Path,
    wanted: Wanted,
    given: Mapping[str, Any],
    dtype: str,
    backend: str | None,
    form: Format | None,
    out: Path | None,
) -> None:
    """`given` has the flags that stand for columns, by the columns' names."""
    flags = {name: _as_a_cell(value) for name, value in given.items() if value not in (None, [])}
    check_flags(flags, dtype)
    current_setting(backend)
    form = choose_format(form, out)
    sheet = read_csv(file)
    count = sheet.table.num_rows
    doing, did = ("solving", "solved") if wanted == "implied" else ("pricing", "priced")
    worked = run_with_progress(
        lambda progress: work_sheet(sheet, wanted, flags, dtype, backend, progress),
        Tracker(doing, count),
    )
    emit(worked.table, form, out)
    for warning in worked.warnings:
        note(f"warning: {warning}")
    where = f" on {' and '.join(worked.devices)}" if worked.devices else ""
    note(f"{did} {count - worked.failed:,} of {count:,} rows{where}")
    if worked.failed:
        raise typer.Exit(1)


def _as_a_cell(value: Any) -> Any:
    if isinstance(value, list):
        return ";".join(value)
    return value.strip().lower() if isinstance(value, str) else value
