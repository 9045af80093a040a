"""Subtly wrong queens counters. Each is a correct one, shaped like a kernel, with one edit."""

CORRECT = """
import functools
import math
from equikern.plugin import *

EQUIKERN_API = 1

class Planted(Backend):
    name = "planted"
    def devices(self):
        can = Capabilities(atomics=True, local_memory=2**15, max_work_group=256)
        return [Device("planted", capabilities=can)]

@functools.cache
def search(rows, free):
    rows, free = zip(*sorted(zip(rows, free), key=lambda pair: pair[1].bit_count()))

    def complete(level, columns, rising, falling):
        if level == len(rows):
            return 1
        row, found = rows[level], 0
        choices = free[level] & ~(columns | rising >> row | falling >> 31 - row)
        while choices:
            queen = choices & -choices
            choices ^= queen
            up = rising | queen << row
            down = falling | queen << 31 - row
            found += complete(level + 1, columns | queen, up, down)
        return found

    return complete(0, 0, 0, 0)

class PlantedCounter:
    def __init__(self, capabilities, options):
        self.capabilities, self.options = capabilities, options

    def estimate(self, job):
        return Estimate(1e-3)

    def count(self, boards):
        group = math.prod(self.options.work_group or [32])
        threads = self.options.threads or group * math.prod(self.options.grid or [4])
        tasks = list(zip(map(tuple, boards.rows.tolist()), map(tuple, boards.free.tolist())))
        totals = [
            sum(search(*task) for task in tasks[thread::threads]) for thread in range(threads)
        ]
        return sum(totals)

    def join(self, halves):
        size, half, joined = halves.size, halves.size // 2, 0
        for upper, lower in zip(halves.upper.tolist(), halves.lower.tolist()):
            sets = [upper] * half + [~upper & ~lower] * (size % 2) + [lower] * half
            squares = tuple(map(int.__and__, sets, halves.free.tolist()))
            joined += search(tuple(range(size)), squares)
        return joined

    def count_colourings(self, colourings):
        n, sets, squares = colourings.size, colourings.columns.tolist(), colourings.free.tolist()
        fields = colourings.rows, colourings.odd, colourings.even, colourings.weights
        coloured = 0
        for white, odd, even, weight in zip(*(field.tolist() for field in fields)):
            for taken in (a | b for a in sets[slice(*odd)] for b in sets[slice(*even)]):
                ways = []
                for colour, own in enumerate([taken, ~taken]):
                    numbers = [r for r in range(n) if white >> r & 1 != colour]
                    masks = [own & squares[r] & 0x55555555 << (r + colour) % 2 for r in numbers]
                    ways.append(search(tuple(numbers), tuple(masks)) if numbers else 1)
                coloured += weight * ways[0] * ways[1]
        return coloured

@hookimpl
def equikern_backends():
    return [Planted()]

@hookimpl
def equikern_implementation(workload, device, capabilities, options):
    if (workload, device.name) == ("queens", "planted"):
        return PlantedCounter(capabilities, options)
"""

_SMALL = "matches the plain search"
_JOIN = "matches the plain search by any join"
_COLOUR = "matches the plain search by any colour method"
_COLOURINGS = "counts any colourings of any board"
_ANYWHERE = "counts open rows that lie anywhere"
_EVERY_BOARD = "counts every board of a call"
_LARGE_CALL = "counts every board of a large call"
_THREADS = "ignores the number of threads"

_TOTALS = "        totals = ["


def _before(line, added):
    indent = line[: len(line) - len(line.lstrip())]
    return line, f"{indent}{added}\n{line}"


FAULTS = {
    "a join takes all squares for free": (
        _JOIN,
        ("halves.free.tolist()", "[2**min(size, 10) - 1] * size"),
    ),
    "a join has no middle row": (_JOIN, ("[~upper & ~lower]", "[0]")),
    "a join's columns have 16 bits": (_JOIN, ("[upper] * half", "[upper % 2**16] * half")),
    "a join clears its columns": (_JOIN, ("return joined", "halves.upper[:] = 0; return joined")),
    "a join ends at 22 columns": (
        f"{_JOIN} on symmetric, awkward and large boards",
        ("return joined", "return joined * (size < 23)"),
    ),
    "a colouring's weight is ignored": (_COLOUR, ("weight * ways[0]", "ways[0]")),
    "a weight is a signed byte": (_COLOURINGS, ("weight * ways[0]", "weight % 128 * ways[0]")),
    "a cell only says if it has a placement": (_COLOURINGS, ("* ways[1]", "* bool(ways[1])")),
    "the last set of odd columns is dropped": (_COLOUR, ("slice(*odd)", "odd[0] : odd[1] - 1")),
    "the sets of even columns come from the first colouring": (
        _COLOURINGS,
        ("slice(*even)", "slice(*colourings.even[0])"),
    ),
    "a colouring takes all squares for free": (
        _COLOURINGS,
        ("own & squares[r]", "own & 2**n - 1"),
    ),
    "a table has 14 columns": (_COLOURINGS, ("[taken, ~taken]", "[taken % 2**28, ~taken % 2**28]")),
    "a colouring's index has 16 bits": (
        "counts every colouring of a large call",
        ("field.tolist()", "field[: 2**16].tolist()"),
    ),
    "the weights are cleared": (
        _COLOURINGS,
        ("return coloured", "colourings.weights[:] = 0; return coloured"),
    ),
    "rising diagonals have 32 bits": (_ANYWHERE, ("queen << row", "(queen << row) % 2**32")),
    "falling diagonals have 32 bits": (
        _ANYWHERE,
        ("queen << 31 - row", "(queen << 31 - row) % 2**32"),
    ),
    "diagonals go round the edge": (
        _ANYWHERE,
        ("queen << row", "(queen << row) * (2**32 + 1) | queen << row >> 32"),
    ),
    "one kind of diagonal is ignored": (_SMALL, (" | falling >> 31 - row", "")),
    "the longest diagonal is lost from end to end": (
        _ANYWHERE,
        ("queen << row", "(queen << row) * ((row, queen) not in [(0, 2**31), (31, 1)])"),
    ),
    "rows are taken to be consecutive": (
        _SMALL,
        _before("    rows, free = zip(", "rows = [sorted(rows).index(row) for row in rows]"),
    ),
    "rows are taken to be in order": (
        _ANYWHERE,
        _before("    rows, free = zip(", "rows = sorted(rows)"),
    ),
    "a row's number has four bits": (_ANYWHERE, ("rows[level], 0", "rows[level] % 16, 0")),
    "bit 31 is a sign": (_ANYWHERE, ("while choices:", "while 0 < choices < 2**31:")),
    "an empty row ends the board": (
        _ANYWHERE,
        ("level == len(rows):", "level == len(rows) or not free[level]:"),
    ),
    "the stack has 15 levels": (_ANYWHERE, ("level == len(rows)", "level == min(len(rows), 15)")),
    "two open rows are too few": (
        _ANYWHERE,
        ("return complete(0, 0, 0, 0)", "return complete(0, 0, 0, 0) * (len(rows) > 2)"),
    ),
    "a thread's count has 16 bits": (
        "counts beyond 16 bits",
        ("sum(totals)", "sum(total % 2**16 for total in totals)"),
    ),
    "the count is a float": (_ANYWHERE, ("sum(totals)", "float(sum(totals))")),
    "the last board is dropped": (_SMALL, ("tasks[thread::threads]", "tasks[thread:-1:threads]")),
    "a last tile of one board is dropped": (
        _EVERY_BOARD,
        _before(_TOTALS, "tasks = tasks[:-1] if len(tasks) % 256 == 1 < len(tasks) else tasks"),
    ),
    "a thread takes only one board": (
        _EVERY_BOARD,
        ("tasks[thread::threads]", "tasks[thread : thread + 1]"),
    ),
    "a board's index has 16 bits": (_LARGE_CALL, _before(_TOTALS, "tasks = tasks[: 2**16]")),
    "the threads that fill up a group repeat boards": (
        _THREADS,
        ("range(threads)", "range(threads + -threads % group)"),
    ),
    "a grid has one dimension": (
        _THREADS,
        ("range(threads)", "range(group * self.options.grid[0] if self.options.grid else threads)"),
    ),
    "a group's sum needs a power of two": (
        "ignores the shape of a work group",
        (
            "sum(totals)",
            "sum(t for i, t in enumerate(totals) if i % group < 1 << group.bit_length() - 1)",
        ),
    ),
    "the total is never reset": (
        _SMALL,
        ("return sum(totals)", "self.n = getattr(self, 'n', 0) + sum(totals); return self.n"),
    ),
    "the input is overwritten": (_ANYWHERE, _before(_TOTALS, "boards.free[:] = 0")),
    "the rows are sorted in place": (_ANYWHERE, _before(_TOTALS, "boards.rows.sort(axis=1)")),
    "updates are lost without atomics": (
        _SMALL,
        ("sum(totals)", "(sum if self.capabilities.atomics else max)(totals)"),
    ),
    "the stack is shallow without local_memory": (
        _ANYWHERE,
        _before(_TOTALS, "tasks *= bool(self.capabilities.local_memory) or boards.open_rows < 13"),
    ),
}
"""Each has the property that catches it, and the edit."""


def planted(old, new):
    assert CORRECT.count(old) == 1
    return CORRECT.replace(old, new)
