"""The variants of the search, and which of them a device can run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from equikern.backends.kernels.program import Program
from equikern.core.devices import Capabilities
from equikern.core.queens import MAX_OPEN_ROWS

BOARD = np.dtype([("free", np.uint32, MAX_OPEN_ROWS), ("rows", np.uint8, MAX_OPEN_ROWS)])
"""The layout of `Board` in board.h."""
RUN = 16
"""The parents whose children one thread counts. The host sums one count for each such run."""

_STACK_DEPTH = 11
"""The open rows in a task of stacks.cl, at most 12. Branching once more saves an eighth of the
placements, but makes four times the tasks."""
_STACK_BYTES = 24 * _STACK_DEPTH + 4 * (_STACK_DEPTH + 1)
_STEPS = 16
"""The queens that a thread of stacks.cl places between its checks for a new task."""
_LEAST_SLOTS = 128
_VECTOR_DEPTH = 13
"""The open rows in a task of vectors.cl, at most 15. Fewer would not repay filling its table."""
_VECTOR_BATCH = 64
_VECTOR_STACK = _VECTOR_BATCH * (_VECTOR_DEPTH + 2)
_WORKSPACE_BYTES = 32 * (16 * _VECTOR_DEPTH + _VECTOR_BATCH) + 36 * _VECTOR_STACK
"""The size of `Workspace` in vectors.cl."""
MOST_THREADS, _MOST_SCRATCH_BYTES = 2**20, 2**27


@dataclass(frozen=True)
class Variant:
    description: str
    program: Program
    open_rows: int
    """The most open rows that a task may have."""
    tasks_each: int
    """The tasks for each thread in a launch of some 20 ms: enough that few idle at its end."""
    scratch_bytes_each: int = 0


def most_threads(variant: Variant, room: int) -> int:
    """Limit the threads that start, so that their scratch fits in a buffer of `room` bytes."""
    return min(MOST_THREADS, min(_MOST_SCRATCH_BYTES, room) // max(variant.scratch_bytes_each, 8))


def branch_program() -> Program:
    return program_of(["branch.cl"], RUN=RUN)


def variants(capabilities: Capabilities, group_size: int) -> Iterator[Variant]:
    """Yield the variants of the search that use nothing beyond `capabilities`, best first."""
    slots = max(_LEAST_SLOTS, 1 << (group_size - 1).bit_length())
    while slots * _STACK_BYTES > capabilities.local_memory and slots >= 2 * group_size:
        slots //= 2
    sharing = [(1, "an atomic task counter")] * capabilities.atomics + [(0, "round-robin tasks")]
    stacks = [(slots, "local")] * (slots * _STACK_BYTES <= capabilities.local_memory)
    if capabilities.simd:
        for atomics, how in sharing:
            sizes = {"ATOMICS": atomics, "DEPTH": _VECTOR_DEPTH, "BATCH": _VECTOR_BATCH}
            program = program_of(["tasks.h", "vectors.cl"], SCRATCH_BYTES=_WORKSPACE_BYTES, **sizes)
            yield Variant(f"SIMD vectors and {how}", program, _VECTOR_DEPTH, 256, _WORKSPACE_BYTES)
    for slots, where in [*stacks, (0, "private")]:
        for atomics, how in sharing:
            sizes = {"ATOMICS": atomics, "DEPTH": _STACK_DEPTH, "SLOTS": slots, "STEPS": _STEPS}
            program = program_of(["tasks.h", "stacks.cl"], **sizes)
            yield Variant(f"stacks in {where} memory and {how}", program, _STACK_DEPTH, 48)


def can_cooperate(capabilities: Capabilities) -> bool:
    """Whether a work group can share a task, given enough local memory. With SIMD none does."""
    return capabilities.atomics and capabilities.scatter and not capabilities.simd


def program_of(files: list[str], **defines: int) -> Program:
    """Make a program of these files, whose paths are from this folder."""
    here = Path(__file__).parent
    paths = (here.parent / "numbers.h", here / "board.h", *(here / name for name in files))
    return Program(paths, np.dtype(np.float32), tuple(defines.items()))
