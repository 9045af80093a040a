"""A kernel may allow smaller work groups than its device. The default size then has to shrink."""

import itertools

import numpy as np
import pytest

import equikern as ek
from equikern.backends.kernels.program import KernelCache
from equikern.core.context import current_context
from equikern.core.selection import matching_devices
from tests.backends.kernels.test_runner import with_runner
from tests.samples import assert_close, eventful_batch, full_trees, mixed_batch, refined_trees

UNUSED_CHUNKS = itertools.count(2**21)
"""Each set of options has implementations of its own, so a new chunk size gives fresh ones."""
LIMIT = 40
SIZES = "KERNEL sizes(GLOBAL int *x, int count) { FOR_EACH_ITEM(i, count) x[i] = GROUP_SIZE; }"


@pytest.fixture
def launched(kernel_device, monkeypatch):
    """Make every kernel refuse groups of over LIMIT threads, and record the names of those run."""
    (device,) = matching_devices(current_context(kernel_device))
    names = set()

    def compile_limited(source, name, original=device.compile):
        kernel = original(source, name)

        def launch(grid, group, arguments, original=kernel.launch):
            assert np.prod(group) <= LIMIT
            names.add(name)
            original(grid, group, arguments)

        kernel.max_work_group, kernel.launch = LIMIT, launch
        return kernel

    monkeypatch.setattr(device, "compile", compile_limited)
    monkeypatch.setattr(device, "_kernel_cache", KernelCache())
    with ek.use(kernel_device, simd=False, chunk=next(UNUSED_CHUNKS)):
        yield names


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::equikern.AccuracyWarning")
@pytest.mark.parametrize("local_memory", [True, False])
def test_prices(launched, local_memory):
    batch, eventful = mixed_batch(150) | {"steps": 41}, eventful_batch(50) | {"steps": 20}
    batch["volatility"][::3] = 12  # so wide a tree that it takes drifting.cl
    with ek.use(local_memory=local_memory):
        assert_close(ek.price(**batch), full_trees(**batch), batch)
        assert_close(ek.price(**eventful), refined_trees(eventful), eventful)
    assert {"value_drifting", "fill_rows"} <= launched


@pytest.mark.long
@pytest.mark.parametrize("geometry", [{}, {"grid": 3}, {"threads": 100}], ids=str)
@pytest.mark.parametrize("atomics", [True, False])
def test_counts(launched, atomics, geometry):
    """Without atomics, a thread that was counted on and not started would lose its tasks."""
    with ek.use(atomics=atomics, **geometry):
        assert {ek.count_queens(11, method=way) for way in ("search", "join", "colour")} == {2680}
    assert {"search", "match", "count_colourings"} <= launched


@pytest.mark.long
def test_reductions(launched):
    x = np.arange(2**16)
    assert (ek.sum(x), ek.sum(x[:1000])) == (x.sum(), 499_500)
    assert ek.reduce(x, ek.Operator(np.add, 0)) == x.sum()
    assert ek.reduce_by_key(x, x % 2).values.tolist() == [x[::2].sum(), x[1::2].sum()]
    assert {"fast_contiguous", "reduce_exactly", "fold_runs", "finish_groups"} <= launched


def test_a_plugins_kernel_unless_the_size_was_set_or_promised(launched, kernel_device, tmp_path):
    (tmp_path / "sizes.cl").write_text(SIZES)

    def sizes(runner):
        found = runner.empty(200, np.int32)
        runner.launch(runner.compile(tmp_path / "sizes.cl", "sizes"), 200, found, np.int32(200))
        return set(runner.download(found).tolist())

    assert with_runner(kernel_device, sizes) == {32}
    with pytest.raises(ek.Unsupported, match=r"in work groups of 64 .* Set work_group to 40"):
        with_runner(kernel_device, sizes, work_group=64)
    with pytest.raises(ek.Unsupported, match="in its default work groups of 128"):
        with_runner(kernel_device, lambda runner: runner.group_size and sizes(runner))
