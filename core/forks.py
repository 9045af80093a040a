"""Keeps a forked child away from the drivers and locks that it inherited."""

import os
import sys
import threading
import weakref

from equikern.core.errors import BackendUnavailable

_inherited_modules: set[str] = set()


class Lock:
    """A re-entrant lock that is free again in a forked child, where its holder is gone."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def refuse_if_inherited(library: str) -> None:
    """Raise if this process was forked after `library` was imported, by us or by the user."""
    if library in _inherited_modules:
        raise BackendUnavailable(
            f"this process was forked after {library} was loaded, which breaks its driver",
            'Start workers with the "spawn" or "forkserver" method, or use the numpy backend.',
        )


def _after_fork() -> None:
    _inherited_modules.update(sys.modules)
    for lock in _locks:
        lock._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
