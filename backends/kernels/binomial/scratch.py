"""Sizes the memory in which a kernel works, for the options that it has in hand at once."""

import math

from equikern.backends.kernels.device import Kernel
from equikern.backends.kernels.launch import Launcher

UNLIMITED = 2**62
"""For `Pace.run`. Given a small job's own count as the most, it would take that for the pace."""


def share_scratch(
    launcher: Launcher, kernel: Kernel, count: int, per_group: int, fitting: int
) -> tuple[int, int]:
    """How many of `count` options need scratch at once, and the most that one launch may take.

    A work group has `per_group` options in hand, and there is room for the scratch of `fitting`.
    """
    grid = launcher.geometry(kernel, -(-count // per_group)).grid
    at_once = min(count, math.prod(grid) * per_group)
    return (fitting, fitting) if fitting < at_once else (at_once, UNLIMITED)
