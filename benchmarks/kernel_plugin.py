"""Times a plugin that runs equikern's kernels, such as examples/equikern-cpp, beside NumPy.

    python benchmarks/kernel_plugin.py [--backend cpp] [--count 16384] [--size 15]

Each figure is the median of warm calls in CPU time, summed over the cores, so that using more cores
gains nothing. The first call is in wall time, and includes compiling unless the cache is warm.
"""

import argparse
import time
from functools import partial

import numpy as np
from price import first, race
from standard_batch import STEPS, standard_batch, tolerance_batch

import equikern as ek

TOLERANCE = 1e-4
SHARE_ON_TREES = 16
"""One in this many options is timed on binomial trees, and one in four times as many with cash."""
VALUES_PER_OPTION = 256


def jobs(count, size):
    """Return each job by name, as a function that takes `backend`."""
    batch, on_trees = tolerance_batch(count), max(count // SHARE_ON_TREES, 1)
    paying = first(batch, max(on_trees // 4, 1)) | {"dividends": [(0.05, 1.0), (0.08, 1.0)]}
    values = np.random.default_rng(0).normal(size=count * VALUES_PER_OPTION)

    return {
        f"trees of {STEPS:,} steps": partial(ek.price, **standard_batch(on_trees), steps=STEPS),
        "trees, two dividends": partial(ek.price, **paying, steps=STEPS),
        "`tolerance=1e-4`": partial(ek.price, **batch, tolerance=TOLERANCE),
        "`tolerance=1e-4`, Greeks": lambda **to: (
            ek.greeks(**batch, tolerance=TOLERANCE, **to).price
        ),
        "`tolerance=1e-4`, two dividends": partial(ek.price, **paying, tolerance=TOLERANCE),
        f"{size} queens, search": partial(ek.count_queens, size, method="search"),
        f"{size} queens, colour": partial(ek.count_queens, size, method="colour"),
        f"sum of {values.size:,} float64s": partial(ek.sum, values),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="cpp")
    parser.add_argument("--count", type=int, default=2**14, help="options priced to a tolerance")
    parser.add_argument("--size", type=int, default=15, help="the side of the queens' board")
    arguments = parser.parse_args()
    name = arguments.backend
    print(f"| job | numpy, ms | {name}, ms | times as fast | first call, s | largest difference |")
    print("| --- | --- | --- | --- | --- | --- |")
    for label, job in jobs(arguments.count, arguments.size).items():
        start = time.perf_counter()
        job(backend=name)
        cold = time.perf_counter() - start
        paths = {backend: partial(job, backend=backend) for backend in ("numpy", name)}
        (slow, expected), (fast, found) = race(paths, time.process_time, 3).values()
        difference = np.abs(np.subtract(found, expected)).max()
        times = f"{slow * 1e3:,.0f} | {fast * 1e3:,.0f} | {slow / fast:.1f} | {cold:.1f}"
        print(f"| {label} | {times} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
