"""The join's tasks, and the choice among the methods."""

import itertools
import math

import numpy as np
import pytest

import equikern as ek
from equikern.backends.numpy.queens import NumpyCounter
from equikern.core.context import current_context
from equikern.plugin import Estimate
from equikern.workloads.queens.join.partitions import partitions_of
from equikern.workloads.queens.methods import METHODS, quickest_method
from equikern.workloads.queens.planning import WHOLE, plain_job
from equikern.workloads.queens.puzzle import check_puzzle
from tests.executors import Shuffling
from tests.workloads.queens.known import FUNDAMENTAL, SOLUTIONS


def plain(size, blocked=None):
    return check_puzzle(size, None, blocked, False)


@pytest.mark.parametrize("size", [2, 3, 8, 9, 20, 21])
def test_the_partitions_stand_for_every_way_to_share_the_columns(size):
    (halves, weights), half = partitions_of(plain(size)), size // 2
    assert weights.sum(dtype=int) == math.comb(size, half) * math.comb(size - half, half)
    assert not (halves.upper & halves.lower).any()
    assert set(np.bitwise_count([halves.upper, halves.lower]).flat) == {half}


@pytest.mark.parametrize("size", [16, 19, 22])
def test_a_plain_board_s_work_is_known_without_its_tasks(size):
    search, join = (METHODS[name](plain(size), None, True).job for name in ("search", "join"))
    assert plain_job(size).placements == pytest.approx(search.placements, rel=0.25)
    assert plain_job(size).pairs == pytest.approx(join.pairs, rel=0.03)


def test_any_cuts_of_the_positions_add_up():
    plan, context = METHODS["join"](plain(9), None, False), current_context("numpy")
    engine = context.engine("queens", context.registry.devices("numpy")[0])
    first = WHOLE // len(plan.halves)
    cuts = [0, 1, first - 1, first, first + 1, *range(10**17, WHOLE, 10**17), WHOLE - 1, WHOLE]
    parts = (plan.count_positions(engine, range(*ends)) for ends in itertools.pairwise(cuts))
    assert sum(found for part in parts for _, found in part) == SOLUTIONS[9]


@pytest.mark.parametrize("executor", [None, Shuffling], ids=["here", "at workers"])
def test_a_plain_board_takes_the_quickest_method_that_it_can(executor, monkeypatch):
    def chosen(*board):
        return quickest_method(plain(*board), current_context("numpy", executor and executor()))

    assert [chosen(size) for size in (12, 18, 30, 31)] == ["search", "colour", "colour", "search"]
    assert chosen(18, [(0, 0)]) == "search"
    monkeypatch.delattr(NumpyCounter, "count_colourings")
    assert [chosen(size) for size in (18, 24)] == ["join", "search"]
    monkeypatch.delattr(NumpyCounter, "join")
    assert chosen(18) == "search"


def test_every_built_in_device_takes_the_colour_method_on_large_boards(device):
    chosen = {quickest_method(plain(size), current_context(device)) for size in range(16, 31)}
    assert chosen == {"colour"}


def test_numpy_takes_the_join_on_no_board_unasked():
    chosen = {quickest_method(plain(size), current_context("numpy")) for size in range(24)}
    assert chosen == {"search", "colour"}


@pytest.fixture
def cramped(kernel_device, monkeypatch):
    """Return a device that has the colour method, and declines it for every board."""

    def decline(device, variant, size):
        raise ek.Unsupported("it has too little memory", "Use another.")

    monkeypatch.setattr("equikern.backends.kernels.queens.counter.require_room", decline)
    return kernel_device


@pytest.mark.parametrize("size", [23, 24, 30])
def test_a_device_that_declines_the_colour_method_takes_another(cramped, size):
    assert quickest_method(plain(size), current_context(cramped)) in ("search", "join")


def test_a_list_of_devices_searches_if_one_declines_the_colour_method(cramped, monkeypatch):
    monkeypatch.setattr("equikern.workloads.queens.api.quickest_method", lambda *_: "colour")
    with pytest.warns(ek.BackendWarning, match="searching.*too little memory"):
        assert ek.count_queens(10, backend=["numpy", cramped]) == SOLUTIONS[10]
    with pytest.raises(ek.Unsupported, match="too little memory"):
        ek.count_queens(10, backend=["numpy", cramped], method="colour")


def test_a_released_plugin_is_asked_only_for_estimates_that_it_knows(monkeypatch):
    def estimate(self, job):
        assert job.size <= 23 or job.method == "search"
        return Estimate({"search": 2.0, "join": 1.0, None: 1.0}[job.method])

    monkeypatch.setattr(NumpyCounter, "estimate", estimate)
    monkeypatch.delattr(NumpyCounter, "count_colourings")
    chosen = [quickest_method(plain(size), current_context("numpy")) for size in (18, 26)]
    assert chosen == ["join", "search"]
    with pytest.raises(ek.Unsupported, match="numpy lacks the colour method"):
        ek.count_queens(8, method="colour", backend="numpy")


@pytest.mark.parametrize(
    ("method", "needed"), [("search", "count"), ("join", "join"), ("colour", "count_colourings")]
)
def test_the_methods_share_no_counting(monkeypatch, method, needed):
    for other in {"count", "join", "count_colourings"} - {needed}:
        monkeypatch.setattr(NumpyCounter, other, lambda *_: pytest.fail("it was called"))
    assert ek.count_queens(10, method=method, fundamental=True, backend="numpy") == FUNDAMENTAL[10]


@pytest.mark.parametrize("method", ["join", "colour"])
def test_a_count_is_shared(all_devices, method):
    with ek.use(chunk=50):
        assert ek.count_queens(12, method=method, backend=all_devices) == SOLUTIONS[12]
        assert ek.count_queens(11, method=method, executor=Shuffling(3)) == SOLUTIONS[11]


@pytest.mark.parametrize(("method", "name"), [("join", "join"), ("colour", "count_colourings")])
def test_a_method_that_fails_gives_way_unless_it_was_asked_for(monkeypatch, tmp_path, method, name):
    def crash(self, tasks):
        raise RuntimeError("the compiler has crashed")

    monkeypatch.setattr(NumpyCounter, name, crash)
    monkeypatch.setattr("equikern.workloads.queens.api.quickest_method", lambda *_: method)
    with pytest.warns(ek.BackendWarning, match="searching.*has crashed") as caught:
        assert ek.count_queens(10, backend="numpy", checkpoint=tmp_path / "ten") == SOLUTIONS[10]
    assert len(caught) == 1
    assert ek.count_queens(10, checkpoint=tmp_path / "ten") == SOLUTIONS[10]
    with pytest.raises(ek.DeviceError, match="has crashed"):
        ek.count_queens(10, backend="numpy", method=method)


@pytest.mark.parametrize(
    ("size", "method", "complaint"),
    [
        (24, "join", "up to 23"),
        (31, "colour", "up to 30"),
        (8, "color", "colour"),
        (8, "joins", "unknown method 'joins'"),
        (8, 1, "unknown method 1"),
    ],
)
def test_a_method_that_cannot_be_is_refused(equikern, size, method, complaint):
    with pytest.raises(ek.InputError, match=complaint):
        ek.count_queens(size, method=method)
    assert equikern("queens", size, "--method", method)[0] == 2


@pytest.mark.parametrize("squares", ["placed", "blocked"])
def test_the_colour_method_refuses_placed_and_blocked_squares(squares):
    with pytest.raises(ek.InputError, match=r"plain boards only.*Leave out the method"):
        ek.count_queens(8, method="colour", **{squares: [(0, 1)]})
    assert ek.count_queens(8, method="colour", **{squares: []}) == 92


@pytest.mark.parametrize("method", ["join", "colour"])
def test_the_command_says_which_it_used(equikern, method):
    status, output, errors = equikern("queens", 8, "--method", method, "--backend", "numpy")
    assert (status, output, errors) == (0, "92\n", f"counted 92 solutions on numpy, by {method}\n")
