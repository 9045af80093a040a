"""Converts a progress record to and from JSON. Every later release must read this version."""

import hashlib
import itertools
import json
from typing import Any

from equikern.core.errors import InputError
from equikern.core.queens import MAX_OPEN_ROWS, MIN_OPEN_ROWS
from equikern.workloads.queens.checkpoint.record import ProgressRecord
from equikern.workloads.queens.methods import METHODS, takes
from equikern.workloads.queens.planning import WHOLE, Split
from equikern.workloads.queens.puzzle import check_puzzle

FORMAT, VERSION = "equikern queens checkpoint", 1
_SCHEMES = {method: plan.scheme for method, plan in METHODS.items()}


class Unreadable(Exception):
    """A file is no usable checkpoint. The message continues the words "the checkpoint PATH"."""


def encode(record: ProgressRecord, fingerprint: str) -> bytes:
    puzzle, split = record.puzzle, record.split
    content = {
        "format": FORMAT,
        "version": VERSION,
        "job": {
            "n": puzzle.size,
            "placed": puzzle.placed,
            "blocked": puzzle.blocked,
            "fundamental": puzzle.fundamental,
        },
        "method": record.method,
        "split": {
            "scheme": _SCHEMES[record.method],
            **({"open_rows": split.open_rows, "edges": split.edges} if split else {}),
            "fingerprint": fingerprint,
        },
        "done": [(each.start, each.stop) for each in record.done],
        "solutions": record.solutions,
        "result": record.result,
    }
    content["sha256"] = _checksum(content)
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def decode(text: bytes) -> tuple[ProgressRecord, str]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise Unreadable("is damaged, or is no checkpoint: it is not whole JSON") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise Unreadable(f'is damaged, or is no checkpoint: its format is not "{FORMAT}"')
    if type(version := content.get("version")) is int and version > VERSION:
        raise Unreadable(f"has version {version}, and this equikern reads up to {VERSION}")
    if content.pop("sha256", None) != _checksum(content):
        raise Unreadable("is damaged: its checksum does not match")
    try:
        return _parse(content), content["split"]["fingerprint"]
    except (KeyError, TypeError, ValueError, InputError) as error:
        raise Unreadable(f"is damaged: its entries make no sense ({error!r:.80})") from None


def _parse(content: dict[str, Any]) -> ProgressRecord:
    job, split = content["job"], content["split"]
    if (content["method"], split["scheme"]) not in _SCHEMES.items():
        raise Unreadable(
            f"is of the method {content['method']!r}, split by {split['scheme']!r}, which this "
            "equikern lacks"
        )
    record = ProgressRecord(
        check_puzzle(job["n"], job["placed"], job["blocked"], job["fundamental"]),
        content["method"],
        Split(split["open_rows"], tuple(split["edges"])) if content["method"] == "search" else None,
        tuple(range(start, stop) for start, stop in content["done"]),
        content["solutions"],
        content["result"],
    )
    cut = record.split or Split(MIN_OPEN_ROWS, (0, WHOLE))
    edges, ends = cut.edges, [end for pair in content["done"] for end in pair]
    numbers = [cut.open_rows, record.solutions, record.result or 0, *edges, *ends]
    if not (
        content["version"] == VERSION
        and all(type(number) is int and number >= 0 for number in numbers)
        and MIN_OPEN_ROWS <= cut.open_rows <= MAX_OPEN_ROWS
        and (edges == (0,) or (edges[:1], edges[-1:]) == ((0,), (WHOLE,)))
        and all(a < b for rising in (edges, ends) for a, b in itertools.pairwise(rising))
        and takes(record.method, record.puzzle)
        and max(ends, default=0) <= edges[-1]
        and (record.result is None or not record.gaps())
    ):
        raise ValueError("a number is out of range or of order")
    return record


def _checksum(content: dict[str, Any]) -> str:
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()
