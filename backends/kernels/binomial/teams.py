"""Sorts options by the size of team that they need, and finds how a device can run each size."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from equikern.backends.kernels.device import Kernel, Program
from equikern.backends.kernels.launch import Launcher
from equikern.core.devices import Capabilities

INDEX = np.dtype(np.int32)

_TEAM_SIZES = (4, 5, 6, 8, 10, 16, 32, 42, 64, 128, 256, 512, 2048)
"""Each is the largest that fits its number of teams into a warp or a usual group."""
_SOLO_SIZES = (32, 128, 512, 2048)
"""One thread an option takes any size in its stride, but all are given room for the largest."""
_SAMPLING = 61
"""Sizes are counted over every so many options: a prime, so that no period of a chain fools it."""
_TILES_PER_GROUP = {"cpu": 300, "gpu": 250_000}
"""Listing and running one more group costs as much as this many idle tiles, at the usual steps."""
_MAX_WARP_TEAM, _MIN_MAILBOX, _MAX_TEAM = 32, 256, 512


@dataclass(frozen=True)
class Teams:
    launcher: Launcher
    kernel: Kernel
    per_group: int


def sort_by_size(
    sizes: np.ndarray, capabilities: Capabilities, kind: str, skips: bool = False
) -> Iterator[tuple[int, np.ndarray | None]]:
    """Groups of options of like size: the largest of each, and a mask of it, or None for all.

    The widest come first. Each has all that are too wide for the next; those of size 0 are in none,
    unless the kernel `skips` them and that costs less than a list.
    """
    most, costly = int(sizes.max()), _TILES_PER_GROUP.get(kind, _TILES_PER_GROUP["gpu"])
    if not most:
        return
    if skips and most <= _MAX_WARP_TEAM and most * len(sizes) <= costly:
        yield most, None
        return
    usual = _SOLO_SIZES if capabilities.simd else _TEAM_SIZES
    ends = (0, *(end for end in usual if end < most), most)
    stride = min(_SAMPLING, 1 + len(sizes) // 1000)
    counts = stride * np.bincount(np.searchsorted(ends, sizes[::stride]), minlength=len(ends))
    # From the widest down, a group takes in the next sizes while that wastes less than a new one.
    tops, idle = [most], 0
    for end, count in zip(ends[-2:0:-1], counts[-2:0:-1].tolist(), strict=True):
        # A team takes the room of the next usual size: one of 17 has a warp to itself.
        room = tops[-1] if capabilities.simd else next((n for n in usual if n >= tops[-1]), most)
        idle += count * (room - end)
        slower_kind = tops[-1] > _MAX_WARP_TEAM and count
        if slower_kind or idle > costly:
            tops, idle = [*tops, end], 0
    if len(tops) == 1 and (idle + int(counts[0]) * most <= costly if skips else sizes.min()):
        yield most, None
        return
    for high, below in itertools.pairwise((*tops, 0)):
        if (chosen := (sizes > below) & (sizes <= high)).any():
            yield high, chosen


def list_rows(chosen: np.ndarray, capabilities: Capabilities) -> np.ndarray:
    if not capabilities.scatter:  # each option keeps its own slot
        return np.where(chosen, np.arange(len(chosen)), -1).astype(INDEX)
    return np.flatnonzero(chosen).astype(INDEX)


def mailbox_for(launcher: Launcher, size: int = _MAX_WARP_TEAM) -> int:
    """The slots of local memory through which teams of `size` trade; 0 if they can shuffle."""
    group_size, warp_size = launcher.group_size, launcher.device.hardware.warp_size
    if size <= warp_size and group_size % warp_size == 0:
        return 0
    return max(_MIN_MAILBOX, 1 << (group_size - 1).bit_length())


def find_teams(
    launcher: Launcher,
    capabilities: Capabilities,
    size: int,
    program: Callable[[np.dtype, int], Program],
    real: np.dtype,
    name: str,
) -> Teams | None:
    """How to run the kernel `name` in teams of `size`, if the device can."""
    if launcher.group_size < size <= _MAX_TEAM and not capabilities.simd:
        launcher = launcher.widened(1 << (size - 1).bit_length())
    group_size, warp_size = launcher.group_size, launcher.device.hardware.warp_size
    if capabilities.simd or size > group_size:
        return None
    mailbox = mailbox_for(launcher, size)
    # Some drivers take more local memory than they have, without an error.
    if 2 * mailbox * real.itemsize > capabilities.local_memory:
        return None
    teams = group_size // size if mailbox else group_size // warp_size * (warp_size // size)
    kernel = launcher.device.kernel(program(real, mailbox), name)
    return Teams(launcher, kernel, teams) if group_size <= kernel.max_work_group else None
