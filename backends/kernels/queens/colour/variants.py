"""The two kernels of the colour method, and which of them a device runs for a size of board."""

import functools
import math
from dataclasses import dataclass

from equikern.backends.kernels.program import Program
from equikern.backends.kernels.queens.variants import can_cooperate, program_of
from equikern.core.devices import Capabilities

_MOST_LEVELS = 32
"""MOST_LEVELS in items.h."""

_STAGES, _SUBTREE_BYTES = 4, 12
"""The rows of a subtree in subtrees.h, and its size in the queue."""
_MOST_SHARED_CELLS = 2**13
"""The cells in a group's tables, which then take two thirds of NVIDIA's 48 KiB."""
_OTHER_LOCAL_BYTES = 2048
"""The size of `Shared` in subtrees.h, without its table and its queue, rounded up."""
_QUEUE_LIMITS = 256, 2048
"""A shorter queue would leave a group's threads idle, and a longer one gains nothing."""
_LIST = 2048
"""The nodes in each level's list: enough for several in each thread."""
_MOST_TASKS = 64
"""The tasks in a group's item, whose first nodes must fit in a list."""

_BATCH = {1: 16, 8: 256}
"""The nodes in a step of per_thread.cl, by its lanes. Lists of twice as many stay in cache."""
_CELLS_IN_CACHE = 2**13
"""The cells in the tables of a CPU thread's item, unless one task needs more."""


@dataclass(frozen=True)
class Variant:
    program: Program
    cooperative: bool
    """Whether a work group shares each item. Otherwise one thread has it."""
    tasks: int
    """The most tasks in an item."""
    scratch_words: int
    """The scratch of each such group or thread."""


@functools.lru_cache(maxsize=64)
def variant_for(size: int, capabilities: Capabilities) -> Variant:
    if can_cooperate(capabilities) and (variant := _cooperative(size, capabilities.local_memory)):
        return variant
    return _per_thread(size, capabilities)


def _cooperative(size: int, local_memory: int) -> Variant | None:
    """Return None if a table and a short queue do not fit in local memory."""
    columns = (size + 1) // 2
    # A table with gaps is quicker to index. If none fits, the sets are ranked.
    cells = min(_MOST_SHARED_CELLS, 1 << (local_memory // 12).bit_length())
    tasks = min(_MOST_TASKS, cells >> columns - 1)
    if not tasks:
        cells = math.comb(columns, columns // 2)
    queue = (local_memory - _OTHER_LOCAL_BYTES - 4 * cells) // _SUBTREE_BYTES
    if queue < _QUEUE_LIMITS[0]:
        return None
    program = program_of(
        ["colour/items.h", "colour/subtrees.h", "colour/cooperative.cl"],
        LOCAL_BYTES=local_memory,
        CELLS=cells,
        RANKED=int(not tasks),
        QUEUE=min(queue, _QUEUE_LIMITS[1]),
        LIST=_LIST,
    )
    return Variant(program, True, max(tasks, 1), 4 * _LIST * max(size - _STAGES, _STAGES))


def _per_thread(size: int, capabilities: Capabilities) -> Variant:
    lanes, cells_each = 8 if capabilities.simd else 1, 1 << (size + 1) // 2 - 1
    batch = _BATCH[lanes]
    words = _MOST_LEVELS * (4 * (2 * batch + lanes) + 8) + batch + 8
    program = program_of(
        ["tasks.h", "colour/items.h", "colour/lanes.h", "colour/per_thread.cl"],
        ATOMICS=int(capabilities.atomics),
        LANES=lanes,
        BATCH=batch,
        WORKSPACE_WORDS=words,
    )
    tasks = min(batch, max(1, _CELLS_IN_CACHE // cells_each)) if capabilities.simd else 1
    return Variant(program, False, tasks, words + max(tasks * cells_each, 16))
