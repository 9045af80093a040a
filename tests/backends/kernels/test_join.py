"""The variants of the join agree with NumPy's, on whole lists of the largest boards too."""

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.queens.join import launches as join
from equikern.backends.kernels.queens.join.diagonals import crossing_diagonals, diagonal_masks
from equikern.backends.numpy import halves as on_numpy
from equikern.core.queens import MAX_JOINED_SIZE, Halves
from tests.backends.kernels.test_counter import UNUSED_CHUNKS, counter
from tests.workloads.queens.known import SOLUTIONS

VARIANTS = [{"atomics": False}, {"simd": False}]


def some_halves(size, count, density):
    random, half = np.random.default_rng(size), size // 2
    bits = np.uint32(1) << np.array([random.permutation(size) for _ in range(count)], np.uint32)
    free = (random.random((size, size)) < density) @ (1 << np.arange(size))
    free[half] = 2**size - 1
    sets = (part.sum(axis=1, dtype=np.uint32) for part in (bits[:, :half], bits[:, -half:]))
    return Halves(free.astype(np.uint32), *sets)


@pytest.mark.long
@pytest.mark.parametrize(
    ("size", "count", "density"), [(17, 9, 1), (18, 5, 1), (20, 2, 0.9), (23, 2, 0.7)]
)
def test_long_lists(kernel_device, size, count, density):
    halves = some_halves(size, count, density)
    wanted = on_numpy.join(halves)
    assert wanted > 100
    for options in VARIANTS:
        with ek.use(kernel_device, **options):
            assert counter().join(halves) == wanted


@pytest.mark.long
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_any_geometry(kernel_device, options):
    halves = some_halves(18, 3, 0.9)
    for launch in ({"threads": 1}, {"threads": 77}, {"grid": (2, 3)}):
        with ek.use(kernel_device, **options, **launch, work_group=(7, 5)):
            assert counter().join(halves) == on_numpy.join(halves)


def test_with_little_memory_it_lists_fewer_at_once(kernel_device, monkeypatch):
    def empty(device, count, dtype, plainly=KernelDevice.empty):
        if count * dtype.itemsize > 2**19 and dtype == np.uint32:
            raise MemoryError
        return plainly(device, count, dtype)

    monkeypatch.setattr(KernelDevice, "empty", empty)
    with ek.use(kernel_device, chunk=next(UNUSED_CHUNKS)):
        assert ek.count_queens(14, method="join") == SOLUTIONS[14]


def test_batches_hold_whole_pairs_and_at_least_one():
    starts = np.cumsum([0, 1, 2, 3, 0, 50, 60, 0, 0, 4, 4, 1, 1])
    batches = list(join._batches(starts, 10))
    assert [first for first, _ in batches] + [12] == [0] + [end for _, end in batches]
    assert all(starts[b] - starts[a] <= 10 or b - a == 2 for a, b in batches)


@pytest.mark.parametrize("size", range(2, MAX_JOINED_SIZE + 1))
def test_the_diagonal_masks_fit_below_the_top_bit(size):
    masks = diagonal_masks(np.full(size, 2**size - 1), (size // 2 + 1) // 2)
    assert masks.words.max() < 2**63
    assert len(masks.free_columns) == crossing_diagonals(size)


def test_numpy_lists_as_many_sets_at_once_as_their_free_squares_allow(monkeypatch):
    halves = some_halves(13, 400, 0.7)
    one_by_one = sum(on_numpy.join(halves[each : each + 1]) for each in range(len(halves)))
    listed, half_boards = [], on_numpy._half_boards

    def noted(some, *rest):
        listed.append(len(some))
        return half_boards(some, *rest)

    monkeypatch.setattr(on_numpy, "_half_boards", noted)
    monkeypatch.setattr(on_numpy, "_ARRANGEMENTS", 2**16)
    assert on_numpy.join(halves) == one_by_one > 0
    assert sum(listed) == 2 * len(halves) > 2 * max(listed)
    listed.clear()
    on_numpy.join(some_halves(23, 400, 0.05))
    assert max(listed) > 50
