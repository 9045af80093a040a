"""`ek.count_queens`."""

from collections.abc import Iterable, Sequence

from equikern.core.context import current_setting
from equikern.core.shards import Progress, check_progress
from equikern.workloads.queens.puzzle import check_puzzle
from equikern.workloads.queens.running import count_solutions


def count_queens(
    n: int,
    *,
    placed: Iterable[Sequence[int]] | None = None,
    blocked: Iterable[Sequence[int]] | None = None,
    fundamental: bool = False,
    backend: str | None = None,
    progress: Progress | None = None,
) -> int:
    """The ways to put `n` queens on a board of `n` by `n` squares so that no two attack.

    Args:
        n: from 0 to 32. Each size takes about seven times as long as the one before.
        placed: (row, column) squares, counted from 0, that must hold a queen. If two attack each
            other, or one is blocked, the count is 0.
        blocked: squares that must not hold a queen. Queens attack across them.
        fundamental: count solutions that differ by a rotation or reflection as one. Only for a
            board with no placed or blocked squares.
        backend: a backend or device; see `ek.use`.
        progress: called with (done, total) as the work goes on. Their ratio is the estimated
            share of the work that is done.

    Raises:
        InputError: for a size beyond these limits, or a square off the board.

    >>> import equikern as ek
    >>> ek.count_queens(8), ek.count_queens(8, fundamental=True)
    (92, 12)
    >>> ek.count_queens(8, placed=[(3, 1), (4, 3)])
    2
    """
    puzzle = check_puzzle(n, placed, blocked, fundamental)
    check_progress(progress)
    return count_solutions(puzzle, current_setting(backend), progress).count
