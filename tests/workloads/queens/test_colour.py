"""The colour method's tasks: their symmetry, their positions, and ColorSplit's partial sums."""

import collections
import itertools
import tracemalloc

import numpy as np
import pytest

import equikern as ek
from equikern.backends.numpy import queens as on_numpy
from equikern.conformance.queens import cases, oracles
from equikern.core import colour_tables
from equikern.core.context import current_context
from equikern.core.queens import Colourings
from equikern.core.running import run
from equikern.workloads.queens.colour import tasks
from equikern.workloads.queens.colour.plan import ColourPlan
from equikern.workloads.queens.planning import WHOLE, plain_job
from equikern.workloads.queens.puzzle import check_puzzle
from tests.workloads.queens.known import SOLUTIONS


def count_positions(size, positions, required=True):
    plan = ColourPlan(check_puzzle(size, None, None, False), None, required)
    context = current_context("numpy")
    engine = context.engine("queens", context.registry.devices("numpy")[0])
    return list(plan.count_positions(engine, positions))


def weight_of(size, queens):
    """Add up the weights of the colourings that hold a solution."""
    white = [square for square in queens if sum(square) % 2 == 0]
    return weight_of_sets(size, *(sum(1 << square[axis] for square in white) for axis in (0, 1)))


def weight_of_sets(size, rows, columns):
    symmetry, rows = tasks.symmetry_of(size), np.array([rows], np.uint32)
    found, _ = symmetry.colourings(rows[symmetry.counted(rows)])
    return sum(
        int(weight)
        for odd, even, weight in zip(found.odd, found.even, found.weights, strict=True)
        if columns & 0xAAAAAAAA in found.columns[slice(*odd)]
        and columns & 0x55555555 in found.columns[slice(*even)]
    )


@pytest.mark.parametrize("size", range(4, 31))
def test_the_images_of_a_solution_count_eight_times_in_all(size):
    for seed in range(2):
        queens = cases.solution_of(size, seed).items()
        images = ([oracles.image(queen, each, size) for queen in queens] for each in range(8))
        assert sum(weight_of(size, image) for image in images) == 8


@pytest.mark.parametrize("size", range(25, 31))
def test_rows_and_columns_whose_keys_tie_count_eight_times_in_all(size):
    def turned(members):
        return int(f"{members:0{size}b}"[::-1], 2)

    swapped = 0 if size % 2 else 2**size - 1  # a mirror swaps an even board's colours
    rows = sum(
        1 << row for row, column in cases.solution_of(size, 0).items() if (row + column) % 2 < 1
    )
    parts = itertools.product([rows, turned(rows)], repeat=2)
    for columns in {odd & 0xAAAAAAAA | even & 0x55555555 for odd, even in parts}:
        total = 0
        for first, second in ((rows, columns), (columns, rows)):
            total += weight_of_sets(size, first, second)
            total += weight_of_sets(size, turned(first), turned(second))
            total += weight_of_sets(size, turned(first) ^ swapped, second ^ swapped)
            total += weight_of_sets(size, first ^ swapped, turned(second) ^ swapped)
        assert total == 8


@pytest.mark.parametrize("size", [18, 19])
def test_a_device_that_lacks_the_method_finds_the_same_in_a_range(size, monkeypatch):
    block = tasks.Block(size, range(2000))
    positions = range(*(block.position_of(len(block.tasks) // 2 + task) for task in (0, 9)))
    wanted = sum(found for _, found in count_positions(size, positions))
    monkeypatch.delattr(on_numpy.NumpyCounter, "count_colourings")
    with pytest.warns(ek.BackendWarning, match="searches its share"):
        steps = count_positions(size, positions, required=False)
    assert sum(found for _, found in steps) == wanted > 0


@pytest.mark.parametrize(
    ("size", "part", "published"),
    [
        (28, 2047, 1968),
        (28, 2045, 4_866_336),
        pytest.param(25, 256, 5_053_153_024, marks=pytest.mark.long),
    ],
)
def test_a_range_of_row_sets_has_colorsplit_s_partial_sum(kernel_device, size, part, published):
    rows = np.arange(part << size - 12, part + 1 << size - 12, dtype=np.uint32)
    symmetry = tasks.symmetry_of(size)
    colourings, _ = symmetry.colourings(rows[symmetry.counted(rows)])
    job = ColourPlan(check_puzzle(size, None, None, False), None, True).job
    assert (
        run(job, lambda e: e.implementation.count_colourings(colourings), kernel_device)
        == published
    )


@pytest.mark.parametrize("size", [0, 1, 2, 9, 10])
def test_any_cuts_of_the_positions_add_up(size, monkeypatch):
    monkeypatch.setattr(tasks, "_FIRST_SLOTS", 3)
    random, slot = np.random.default_rng(size), WHOLE >> size
    cuts = {0, 1, slot - 1, slot, WHOLE - 1, WHOLE, *random.integers(WHOLE, size=30).tolist()}
    if size > 2:
        block = tasks.Block(size, range(2**size))
        cuts |= {block.position_of(task) + step for task in range(9) for step in (0, 1)}
    total = 0
    for start, stop in itertools.pairwise(sorted(cuts)):
        reached, found = zip(*count_positions(size, range(start, stop)), strict=True)
        assert list(reached) == sorted({start, *reached})[1:]
        assert reached[-1] == stop
        total += sum(found)
    assert total == SOLUTIONS[size]


@pytest.mark.parametrize("size", [29, 30])
def test_each_task_of_the_largest_boards_has_a_position_of_its_own(size):
    block = tasks.Block(size, range(2**size - 200, 2**size))
    for task in range(0, len(block.tasks), 97):
        position = block.position_of(task)
        assert position < WHOLE
        assert (block.first_from(position), block.first_from(position + 1)) == (task, task + 1)


@pytest.mark.parametrize("size", [20, 21])
def test_progress_is_in_proportion_to_the_tasks(size):
    block = tasks.Block(size, range(2**size))
    edges = [block.first_from(WHOLE // 20 * part) for part in range(21)]
    assert np.diff(edges) == pytest.approx(len(block.tasks) / 20, rel=0.1)


def test_the_work_is_known_without_its_tasks(monkeypatch):
    counted = collections.Counter()

    def each_bit(masks, original=on_numpy.each_bit):
        counted["nodes"] += int(np.bitwise_count(masks).sum())
        return original(masks)

    monkeypatch.setattr(on_numpy, "each_bit", each_bit)
    for size in (18, 19):
        counted.clear()
        count_positions(size, range(WHOLE // 500))
        assert 500 * counted["nodes"] == pytest.approx(plain_job(size).colour_nodes, rel=0.3)


@pytest.mark.long
def test_the_largest_board_starts_at_once_in_little_memory(device):
    class Enough(Exception):
        pass

    def stop(done, total):
        assert 0 < done < total
        raise Enough

    tracemalloc.start()
    try:
        with pytest.raises(Enough):
            ek.count_queens(30, backend=device, progress=stop)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_tables_on_the_host_multiply_beyond_64_bits(monkeypatch):
    monkeypatch.setattr(colour_tables, "_table", lambda *_: np.full(8, 2**31 + 1))
    sets, ends = np.array([2, 8, 1, 4], np.uint32), np.array([[0, 1], [2, 4]], np.int32)
    rows, weights = np.array([3], np.uint32), np.array([255], np.uint8)
    colourings = Colourings(np.full(4, 15, np.uint32), sets, rows, ends[:1], ends[1:], weights)
    assert colour_tables.count_by_tables(colourings, None) == 2 * 255 * (2**31 + 1) ** 2
