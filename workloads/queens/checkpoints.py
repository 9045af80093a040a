"""Resumes a count from its checkpoint, and keeps that file up to date while the count runs."""

import os
import stat
import threading
from collections.abc import Callable
from pathlib import Path

from equikern.core.errors import CheckpointWarning, InputError, warn
from equikern.core.files import whole_file
from equikern.workloads.queens.checkpoint_format import Stored, Unreadable, decode, encode
from equikern.workloads.queens.ledger import Ledger
from equikern.workloads.queens.plans import Plan, plan_of
from equikern.workloads.queens.puzzle import Puzzle

SAVE_SECONDS = 2.0
MAX_BYTES = 2**24


def check_path(checkpoint: object) -> Path | None:
    """Absolute, so that a change of folder does not move it."""
    if checkpoint is None:
        return None
    name = os.fspath(checkpoint) if isinstance(checkpoint, str | os.PathLike) else None
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"checkpoint is {checkpoint!r}", "Give the name of a file.")
    return Path(os.path.expanduser(name)).absolute()


def resume(path: Path, puzzle: Puzzle, method: str | None) -> tuple[Ledger, Plan] | None:
    """None if there is no such file."""
    if (stored := _load(path, puzzle)) is None:
        return None
    ledger = stored.ledger
    if method not in (None, ledger.method):
        raise _refusal(path, f"is of the method {ledger.method!r}, and not {method!r}")
    plan = plan_of(puzzle, ledger.method, ledger.split, insists=bool(method))
    if not plan.fingerprint or plan.fingerprint != stored.fingerprint:
        raise _refusal(path, "splits the puzzle otherwise than this equikern does")
    return ledger, plan


class Keeper:
    """Writes the ledger on entry, on exit, and in between from a thread, which no shard delays.

    Only the first write raises. After that the count is worth more than its record.
    """

    def __init__(self, path: Path, fingerprint: str, ledger: Callable[[], Ledger]) -> None:
        self._path, self._fingerprint, self._ledger = path, fingerprint, ledger
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="equikern checkpoint", daemon=True)
        self._trouble: InputError | None = None
        self._told = False

    def __enter__(self) -> None:
        self._save()
        self._thread.start()

    def __exit__(self, raised: object, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        self._try_to_save()
        if raised is None:
            self._told = False
            self.warn_of_trouble("So it lacks the result.")

    def warn_of_trouble(self, outlook: str = "The count goes on, and will try again.") -> None:
        """Once for each spell of it, on the caller's thread."""
        trouble = self._trouble
        told, self._told = self._told, trouble is not None
        if trouble and not told:
            warn(CheckpointWarning(f"the checkpoint is out of date: {trouble.reason}. {outlook}"))

    def _keep(self) -> None:
        while not self._ended.wait(SAVE_SECONDS):
            self._try_to_save()

    def _try_to_save(self) -> None:
        try:
            self._save()
            self._trouble = None
        except InputError as error:
            self._trouble = error

    def _save(self) -> None:
        """What another process wrote to the same file stays, unless ours is further on."""
        ledger = self._ledger()
        there = _load(self._path, ledger.puzzle)
        if there is None or _advance(there.ledger) <= _advance(ledger):
            with whole_file(self._path) as stream:
                stream.write(encode(Stored(ledger, self._fingerprint)))


def _advance(ledger: Ledger) -> tuple[int, bool]:
    return ledger.places_done, ledger.result is not None


def _load(path: Path, puzzle: Puzzle) -> Stored | None:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("is not a plain file")
        if status.st_size > MAX_BYTES:
            raise Unreadable(f"is damaged, or is no checkpoint: it has over {MAX_BYTES:,} bytes")
        stored = decode(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _refusal(path, f"cannot be read: {error.strerror}") from None
    except Unreadable as error:
        raise _refusal(path, str(error)) from None
    if stored.ledger.puzzle != puzzle:
        raise _refusal(path, f"is of another job: {stored.ledger.puzzle}, and not {puzzle}")
    return stored


def _refusal(path: Path, complaint: str) -> InputError:
    return InputError(
        f"the checkpoint {path} {complaint}", "It is left as it is. Name another to start afresh."
    )
