"""The kernels of the colour method agree with NumPy, on whole tasks of the largest boards too."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels.device import KernelDevice
from equikern.backends.kernels.queens.colour import launches, variants
from equikern.backends.kernels.queens.counter import KernelCounter
from equikern.backends.numpy.queens import NumpyCounter
from equikern.core.devices import Capabilities
from equikern.core.options import Options
from equikern.workloads.queens.colour.tasks import Block
from equikern.workloads.queens.planning import job_by, plain_job
from tests.backends.kernels.test_counter import counter
from tests.workloads.queens.known import SOLUTIONS

GPU = Capabilities(atomics=True, local_memory=48 * 1024, max_work_group=1024)
VARIANTS = [{}, {"simd": False}, {"simd": False, "atomics": False}]


@functools.cache
def some_tasks(size, count):
    """Return the first task of some colourings with many sets of even columns, and their count."""
    every = Block(size, range(999)).colourings
    middling = abs(np.bitwise_count(every.rows) - size / 2) < 2
    some = every[middling & (np.diff(every.even)[:, 0] > 20)][:count]
    some = replace(some, odd=some.odd[:, :1] + np.arange(2, dtype=np.int32))
    return some, NumpyCounter().count_colourings(some)


@pytest.mark.long
@pytest.mark.parametrize(("size", "count"), [(20, 40), (23, 20), (28, 3), (29, 2), (30, 1)])
def test_whole_tasks(kernel_device, size, count):
    colourings, wanted = some_tasks(size, count)
    assert wanted > 10_000
    for options in VARIANTS if size < 23 else VARIANTS[:2]:
        with ek.use(kernel_device, **options):
            assert counter().count_colourings(colourings) == wanted


@pytest.mark.long
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_any_geometry(kernel_device, options):
    for launch in ({}, {"threads": 1}, {"threads": 77}, {"grid": (2, 3)}, {"grid": (2**9, 2**9)}):
        with ek.use(kernel_device, **options, **launch, work_group=(7, 5)):
            assert ek.count_queens(12, method="colour") == SOLUTIONS[12]


@pytest.mark.long
def test_lists_and_queues_that_fill_at_once_lose_nothing(kernel_device, monkeypatch):
    monkeypatch.setattr(variants, "_LIST", 64)
    monkeypatch.setattr(variants, "_QUEUE_LIMITS", (1, 3))
    monkeypatch.setattr(variants, "variant_for", variants.variant_for.__wrapped__)
    monkeypatch.setattr(
        "equikern.backends.kernels.queens.counter.variant_for", variants.variant_for
    )
    with ek.use(kernel_device, simd=False, work_group=33):
        assert ek.count_queens(13, method="colour") == SOLUTIONS[13]


@pytest.mark.parametrize("options", [{}, pytest.param({"simd": False}, marks=pytest.mark.long)])
def test_a_total_carries_beyond_64_bits(kernel_device, options, monkeypatch):
    started = []

    def totals(workers):
        started.append(workers * (2**64 - 1))
        return np.tile(np.array([2**64 - 1, 0], np.uint64), workers)

    monkeypatch.setattr(launches, "_no_totals", totals)
    with ek.use(kernel_device, **options):
        assert ek.count_queens(10, method="colour") == SOLUTIONS[10] + sum(started)
    assert started


def test_with_little_memory_fewer_work_at_once(kernel_device, monkeypatch):
    with ek.use(kernel_device):
        each = variants.variant_for(11, counter()._capabilities).scratch_words

    def empty(device, count, dtype, plainly=KernelDevice.empty):
        if count > room:
            raise MemoryError
        return plainly(device, count, dtype)

    monkeypatch.setattr(KernelDevice, "empty", empty)
    room = each
    assert ek.count_queens(11, method="colour", backend=kernel_device) == SOLUTIONS[11]
    room = each - 1
    with pytest.raises(ek.DeviceError, match="out of memory"):
        ek.count_queens(11, method="colour", backend=kernel_device)


class Described(KernelDevice):
    def compile(self, source, name):
        raise AssertionError("an estimate compiles nothing")


@pytest.mark.parametrize(
    ("lack", "size", "complaint"),
    [
        ({"max_allocation": 2**16}, 20, r"needs [\d,]+ bytes for a board of 20"),
        ({"atomics": False}, 23, "boards of up to 22"),
        ({"local_memory": 2**14}, 29, "32 KiB of local memory"),
    ],
)
def test_a_device_with_too_little_declines_the_method_and_not_the_board(lack, size, complaint):
    capabilities = replace(GPU, **lack)
    device = Described("small", prelude="", kind="gpu", capabilities=capabilities)
    estimate, job = KernelCounter(device, capabilities, Options()).estimate, plain_job(size)
    with pytest.raises(ek.Unsupported, match=complaint):
        estimate(job_by("colour", job))
    assert estimate(job).seconds <= estimate(job_by("search", job)).seconds


@pytest.mark.parametrize("local_memory", [32 * 1024, 48 * 1024, 64 * 1024])
def test_every_board_fits_a_usual_gpu_in_under_a_mebibyte_a_group(local_memory):
    for size in range(2, 31):
        variant = variants.variant_for(size, replace(GPU, local_memory=local_memory))
        assert variant.cooperative
        assert 4 * variant.scratch_words < 2**20
