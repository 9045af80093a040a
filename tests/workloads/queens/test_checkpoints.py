"""A count resumes from its file, and never from a wrong one."""

import json
import random
import shutil
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

import equikern as ek
from equikern.backends.numpy.queens import NumpyCounter
from equikern.workloads.queens.checkpoint import file as checkpoints
from equikern.workloads.queens.checkpoint import format as checkpoint_format
from equikern.workloads.queens.planning import WHOLE
from equikern.workloads.queens.search import tasks
from tests.executors import Shuffling
from tests.processes import TIMEOUT, run_python, start_python
from tests.workloads.queens.known import FUNDAMENTAL, SOLUTIONS

RELEASED = {
    "v1-13.json": ({"n": 13}, SOLUTIONS[13]),
    "v1-12-fundamental.json": ({"n": 12, "fundamental": True}, FUNDAMENTAL[12]),
    "v1-13-join.json": ({"n": 13}, SOLUTIONS[13]),
    "v1-12-join-squares.json": ({"n": 12, "blocked": [(0, 1), (11, 10)]}, None),
    "v1-21-nearly-done.json": ({"n": 21}, 314_666_222_712),
    "v1-13-colour.json": ({"n": 13}, SOLUTIONS[13]),
    "v1-14-colour.json": ({"n": 14}, SOLUTIONS[14]),
    "v1-14-squares.json": ({"n": 14, "placed": [(0, 3)], "blocked": [(5, 5)]}, None),
}
"""Each was left unfinished by the release that brought its version. Never write them again."""


class Enough(Exception):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "count.json"


def interrupt(path, n=12, share=0.4, **keywords):
    def stop(done, total):
        if done > share * total:
            raise Enough

    with ek.use("numpy", chunk=20), pytest.raises(Enough):
        ek.count_queens(n, checkpoint=path, progress=stop, **keywords)
    return json.loads(path.read_text())


def positions_done(path):
    return checkpoint_format.decode(path.read_bytes())[0].positions_done if path.exists() else -1


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("name", RELEASED)
def test_the_checkpoints_of_earlier_releases_resume(name, path):
    shutil.copy(Path(__file__).with_name("checkpoints") / name, path)
    assert 0 < positions_done(path) < WHOLE
    job, count = RELEASED[name]
    assert ek.count_queens(**job, checkpoint=path) == (count or ek.count_queens(**job))


@pytest.mark.parametrize("method", ["search", "join", "colour"])
def test_it_resumes_on_any_backend_or_cluster(path, device, method):
    assert interrupt(path, share=0.2, method=method)["method"] == method
    assert len(interrupt(path, share=0.6, executor=Shuffling(3))["done"]) > 0
    reports = []
    count = ek.count_queens(
        12, checkpoint=path, backend=device, progress=lambda *r: reports.append(r)
    )
    assert count == SOLUTIONS[12]
    assert reports[0][0] > 0.6 * reports[0][1]


def test_it_resumes_with_its_own_split_after_the_usual_one_changes(path, monkeypatch):
    before = interrupt(path)["split"]
    monkeypatch.setattr(tasks, "_MIN_PLACED", 6)
    monkeypatch.setattr(tasks, "_TIGHTNESS", 0.5)
    assert interrupt(path.with_name("new"))["split"]["open_rows"] != before["open_rows"]
    assert ek.count_queens(12, checkpoint=path) == SOLUTIONS[12]


@pytest.mark.parametrize(
    ("job", "count"),
    [
        ({"n": 0}, 1),
        ({"n": 3}, 0),
        ({"n": 9, "fundamental": True}, 46),
        ({"n": 8, "placed": [(4, 3), (3, 1)]}, 2),
        ({"n": 32, "placed": [(0, 0), (0, 5)]}, 0),
    ],
)
def test_the_file_stays_and_holds_the_result(path, monkeypatch, job, count):
    assert ek.count_queens(**job, checkpoint=str(path)) == count
    assert json.loads(path.read_text())["result"] == count
    stamp = path.stat().st_mtime_ns
    monkeypatch.delattr(NumpyCounter, "count")
    assert ek.count_queens(**job, checkpoint=path, backend="numpy") == count
    assert path.stat().st_mtime_ns == stamp
    assert list(path.parent.iterdir()) == [path]


def test_it_is_written_at_the_start_and_during_a_long_shard(path, monkeypatch):
    assert checkpoints.SAVE_SECONDS <= 5
    monkeypatch.setattr(checkpoints, "SAVE_SECONDS", 0.01)
    seen = []

    def count(self, boards, original=NumpyCounter.count):
        if not seen:
            seen.append(positions_done(path))
        elif len(seen) == 1:
            wait_until(lambda: positions_done(path) > 0)
            seen.append(positions_done(path))
        return original(self, boards)

    monkeypatch.setattr(NumpyCounter, "count", count)
    with ek.use("numpy", chunk=50):
        assert ek.count_queens(11, checkpoint=path) == SOLUTIONS[11]
    assert seen[0] == 0 < seen[1]
    assert "equikern checkpoint" not in [thread.name for thread in threading.enumerate()]


def assert_refused(path, complaint, **job):
    before = path.read_bytes()
    with pytest.raises(ek.InputError, match=f"the checkpoint {path} {complaint}"):
        ek.count_queens(**{"n": 12} | job, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "job", [{"n": 11}, {"fundamental": True}, {"placed": [(0, 1)]}, {"blocked": [(0, 1)]}], ids=str
)
def test_another_job_s_file_is_refused(path, job):
    interrupt(path)
    assert_refused(path, "is of another job: N = 12, and not N = 1", **job)


def test_one_method_does_not_pass_for_the_other(path):
    ek.count_queens(12, checkpoint=path, method="join")
    assert_refused(path, "is of the method 'join', and not 'search'", method="search")


@pytest.mark.parametrize("size", [10, 11])
@pytest.mark.parametrize(
    ("method", "name", "complaint"),
    [("join", "join", "cannot join"), ("colour", "count_colourings", "lacks the colour method")],
)
def test_a_device_that_lacks_the_method_finishes_the_count(
    path, monkeypatch, size, method, name, complaint
):
    interrupt(path, size, method=method)
    monkeypatch.delattr(NumpyCounter, name)
    with pytest.raises(ek.Unsupported, match=f"numpy {complaint}"):
        ek.count_queens(size, checkpoint=path, method=method, backend="numpy")
    with pytest.warns(ek.BackendWarning, match="searches its share"):
        assert ek.count_queens(size, checkpoint=path, backend="numpy") == SOLUTIONS[size]


def test_a_total_beyond_64_bits_is_kept_whole(path, monkeypatch):
    def count_colourings(self, colourings, original=NumpyCounter.count_colourings):
        return original(self, colourings) << 64

    monkeypatch.setattr(NumpyCounter, "count_colourings", count_colourings)
    assert interrupt(path, 10, method="colour")["solutions"] > 2**64
    assert ek.count_queens(10, checkpoint=path, backend="numpy") == SOLUTIONS[10] << 64


@pytest.mark.parametrize("method", ["search", "join", "colour"])
def test_no_damage_goes_unseen(path, method):
    interrupt(path, method=method)
    original = path.read_bytes()
    changed = [
        original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :]
        for at in range(len(original))
    ]
    others = [b"[]", b"null", b"{}", b"[" * 10**5, b"9" * 5000, bytes(len(original)), original * 2]
    for content in (*changed, *(original[:end] for end in range(0, len(original) - 2, 9)), *others):
        path.write_bytes(content)
        assert_refused(path, "is damaged")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 2}, "has version 2, and this equikern reads up to 1"),
        ({"version": 0}, "is damaged"),
        ({"method": "join"}, "is of the method 'join', split by 'crosses"),
        ({"method": "guess"}, "is of the method 'guess'"),
        ({"done": [[0, 9], [5, 20]]}, "is damaged"),
        ({"done": [[0, 10**19]]}, "is damaged"),
        ({"solutions": 1.5}, "is damaged"),
        ({"result": 5}, "is damaged"),
        ({"job": None}, "is damaged"),
    ],
    ids=str,
)
def test_a_whole_file_that_we_cannot_follow(path, change, complaint):
    content = interrupt(path) | change
    del content["sha256"]
    path.write_text(json.dumps(content | {"sha256": checkpoint_format._checksum(content)}))
    assert_refused(path, complaint)


def test_a_change_to_the_tasks_is_noticed(path, monkeypatch):
    interrupt(path)

    def branch(boards, original=tasks.branch):
        children, parents = original(boards)
        return replace(children, rows=children.rows[:, ::-1], free=children.free[:, ::-1]), parents

    monkeypatch.setattr(tasks, "branch", branch)
    assert_refused(path, "splits the puzzle otherwise")


def test_an_editor_s_spacing_and_byte_order_mark_do_no_harm(path):
    text = json.dumps(interrupt(path), indent=4, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert ek.count_queens(12, checkpoint=path) == SOLUTIONS[12]


def test_paths_that_cannot_hold_one(path):
    for given, complaint in (
        (path.parent, "is not a plain file"),
        (path / "below", "cannot write .*No such file"),
        ("", "checkpoint is ''"),
        (True, "checkpoint is True"),
    ):
        with pytest.raises(ek.InputError, match=complaint):
            ek.count_queens(24, checkpoint=given)
    with path.open("wb") as file:
        file.truncate(checkpoints.MAX_BYTES + 1)
    assert_refused(path, "is damaged, or is no checkpoint: it has over")


def test_a_file_that_another_job_takes_over_is_left_to_it(path):
    def take_over(*_):
        if b'"n": 12' in path.read_bytes():
            path.unlink()
            ek.count_queens(8, checkpoint=path)

    with pytest.warns(ek.CheckpointWarning, match="another job.*lacks the result"):
        assert ek.count_queens(12, checkpoint=path, progress=take_over) == SOLUTIONS[12]
    assert json.loads(path.read_text())["result"] == 92


@pytest.mark.long
@pytest.mark.parametrize("method", ["search", "colour"])
def test_a_client_killed_at_random_moments_loses_nothing_that_it_wrote(path, method):
    code = f"""
        from concurrent.futures import ThreadPoolExecutor
        from equikern.workloads.queens.checkpoint import file as checkpoints
        from equikern.core.distributed import worker
        checkpoints.SAVE_SECONDS = worker.TURN_SECONDS = 0
        with ek.use("numpy", chunk=10):
            ek.count_queens(15, method={method!r}, checkpoint={str(path)!r}, executor=%s)
    """
    chance, done = random.Random(), 0
    for executor in ("None", "ThreadPoolExecutor(2)") * 3:
        with start_python(code % executor) as process:
            wait_until(lambda done=done: positions_done(path) > done or process.poll() is not None)
            time.sleep(chance.uniform(0, 0.05))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert positions_done(path) > done
        done = positions_done(path)
    assert ek.count_queens(15, checkpoint=path) == SOLUTIONS[15]


def test_a_disk_that_fills_stops_no_count_and_spoils_no_file(path):
    """A limit on the size of files cuts each write short, as a full disk does."""
    code = f"""
        import json, os, pytest, resource, time
        from equikern.workloads.queens.checkpoint import file as checkpoints
        checkpoints.SAVE_SECONDS, path = 0.01, {str(path)!r}
        def fill(*_):
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, -1))
            time.sleep(0 if caught else 0.02)
        with ek.use("numpy", chunk=20), pytest.warns(ek.CheckpointWarning) as caught:
            print(ek.count_queens(12, checkpoint=path, progress=fill))
        assert ["will try again" in str(each.message) for each in caught] == [True, False]
        with pytest.raises(ek.InputError, match="cannot write .*File too large"):
            ek.count_queens(12, checkpoint=path)
    """
    assert int(run_python(code)[0]) == SOLUTIONS[12]
    assert list(path.parent.iterdir()) == [path]
    assert positions_done(path) < WHOLE
    assert ek.count_queens(12, checkpoint=path) == SOLUTIONS[12]


def test_the_command(equikern, path):
    interrupt(path)
    assert equikern("queens", 12, "--checkpoint", path)[:2] == (0, "14200\n")
    assert equikern("queens", 12, "--checkpoint", path) == (
        0,
        "14200\n",
        f"read 14,200 solutions from {path}\n",
    )
    status, _, errors = equikern("queens", 13, "--checkpoint", path)
    assert (status, "is of another job" in errors) == (2, True)
