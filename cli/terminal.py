"""What a command says on standard error."""

import os
import sys
from typing import IO, Any

from equikern.tables.texts import printable


def note(message: str) -> None:
    """A result must not be lost because standard error is closed or full."""
    if sys.stderr is None:
        return
    try:
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def silence(stream: IO[Any]) -> None:
    """For a stream that has failed: Python flushes again at exit, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
