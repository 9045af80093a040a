"""Times a count on one and two one-core Dask workers, and with and without a checkpoint.

    python benchmarks/clusters.py [--backend numpy] [--size 17]

Each figure is the median wall time of warm calls, which take turns.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster
from price import race

import equikern as ek
from equikern.cli.cluster import ONE_CORE


def cluster_of(workers):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, threads_per_worker=1, env=ONE_CORE, **addresses)


def with_checkpoint(size, backend):
    with tempfile.TemporaryDirectory(dir=os.curdir) as folder:
        return ek.count_queens(size, backend=backend, checkpoint=Path(folder, "count.json"))


def measure(backend, size, rounds):
    def count(executor=None):
        return lambda: ek.count_queens(size, backend=backend, executor=executor)

    with cluster_of(1) as one, cluster_of(2) as two, Client(one) as lone, Client(two) as pair:
        shared = race({"one": count(lone), "two": count(pair)}, time.perf_counter, rounds)
    paths = {"without": count(), "with": lambda: with_checkpoint(size, backend)}
    found = shared | race(paths, time.perf_counter, rounds)
    if len({total for _, total in found.values()}) > 1:
        raise ArithmeticError(f"the counts differ: {found}")
    one, two, plain, kept = (seconds for seconds, _ in found.values())
    cells = [f"{one:.1f}", f"{two:.1f} ({two / one:.0%})", f"{plain:.1f}"]
    return " | ".join([*cells, f"{kept:.1f} ({kept / plain - 1:+.1%})", f"{one_write() * 1e3:.1f}"])


def one_write():
    """A tiny count writes twice. This is steadier than the difference of two long times."""
    paths = {"with": lambda: with_checkpoint(4, "numpy"), "without": lambda: ek.count_queens(4)}
    kept, plain = (seconds for seconds, _ in race(paths, time.perf_counter, 21).values())
    return (kept - plain) / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--size", type=int, default=17)
    parser.add_argument("--rounds", type=int, default=3)
    settings = parser.parse_args()
    print(
        "| backend | one worker, s | two workers | no cluster | with a checkpoint | a write, ms |"
    )
    print("|" + " --- |" * 6)
    print(f"| {settings.backend} | {measure(settings.backend, settings.size, settings.rounds)} |")


if __name__ == "__main__":
    main()
