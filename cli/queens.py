"""The `equikern queens` command."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from equikern.cli.clashes import check_clashes
from equikern.cli.cluster import where_to_run
from equikern.cli.flags import BackendOption, FormatOption, SchedulerOption
from equikern.cli.output import Output
from equikern.cli.progress import Forecaster, run_with_progress
from equikern.cli.signals import cleanup_on_signals
from equikern.cli.terminal import note
from equikern.core.context import current_context
from equikern.core.errors import InputError
from equikern.core.options import parse_options
from equikern.workloads.queens.api import Request, count_solutions
from equikern.workloads.queens.checkpoint.file import check_path
from equikern.workloads.queens.methods import check_method
from equikern.workloads.queens.puzzle import Square, check_puzzle

_NUMBER = r"\s*([+-]?\d{1,18})\s*"

app = typer.Typer(add_completion=False, rich_markup_mode="markdown")


# This setting has a negative size refused as a size, and not as an unknown flag.
@app.command(context_settings={"ignore_unknown_options": True})
def queens(
    size: Annotated[int, typer.Argument(metavar="N", help="The board's size, from 0 to 32.")],
    place: Annotated[
        list[str] | None,
        typer.Option(metavar="ROW,COL", help="A square that must hold a queen. Repeatable."),
    ] = None,
    block: Annotated[
        list[str] | None,
        typer.Option(metavar="ROW,COL", help="A square that must not. Repeatable."),
    ] = None,
    fundamental: Annotated[
        bool, typer.Option("--fundamental", help="Count rotations and reflections as one.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(metavar="search|colour|join", help="By default, the quickest.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record the work here, and resume from it.")
    ] = None,
    backend: BackendOption = None,
    scheduler: SchedulerOption = None,
    no_atomics: Annotated[
        bool, typer.Option("--no-atomics", help="Assign the tasks round-robin.")
    ] = False,
    no_local_memory: Annotated[
        bool, typer.Option("--no-local-memory", help="Keep the stacks in private memory.")
    ] = False,
    threads: Annotated[int | None, typer.Option(help="Threads that search.")] = None,
    work_group: Annotated[
        str | None, typer.Option(metavar="X[,Y[,Z]]", help="Threads in a group.")
    ] = None,
    form: FormatOption = None,
) -> None:
    """Count the ways to put N queens on an N by N board so that no two attack.

    Rows and columns count from 0.
    """
    path = check_path(checkpoint)
    check_clashes(path)
    puzzle = check_puzzle(size, _squares("--place", place), _squares("--block", block), fundamental)
    options = {
        "atomics": False if no_atomics else None,
        "local_memory": False if no_local_memory else None,
        "threads": threads,
        "work_group": None if work_group is None else _group(work_group),
    }
    overrides = parse_options(options, "the command line")
    request = Request(puzzle, path, check_method(method, puzzle))
    with where_to_run(backend, scheduler) as where:
        context = replace(current_context(*where), overrides=overrides)
        with cleanup_on_signals():
            counted = run_with_progress(
                lambda progress: count_solutions(request, context, progress), Forecaster("counting")
            )
        solutions = f"{counted.count:,} solution{'s' * (counted.count != 1)}"
        # The note comes first, so that days of counting survive a failure of standard output.
        if counted.devices:
            note(f"counted {solutions} on {' and '.join(counted.devices)}, by {counted.method}")
        else:
            note(f"read {solutions} from {checkpoint}")
        Output(form).emit(counted.count)


def _squares(flag: str, texts: list[str] | None) -> list[Square]:
    squares = []
    for text in texts or ():
        if not (found := re.fullmatch(f"{_NUMBER},{_NUMBER}", text)):
            raise InputError(f"{flag} is {text!r}", f"Give ROW,COL from 0, as in {flag} 0,3.")
        squares.append((int(found[1]), int(found[2])))
    return squares


def _group(text: str) -> list[int]:
    sizes = re.split("[,x]", text)
    if not all(re.fullmatch(_NUMBER, size) for size in sizes):
        raise InputError(f"--work-group is {text!r}", "Give one to three sizes, as in 64 or 8,8.")
    return list(map(int, sizes))
