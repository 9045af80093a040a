"""Projects the time of large boards on one device, from shards at random task positions.

    python benchmarks/queens_projection.py [--backend cuda] [--method search] [SIZE ...]

The same shards give an estimate of the count, to compare with the published one.
"""

import argparse
import random
import time

import numpy as np

from equikern.core.context import current_context
from equikern.core.running import dispatch
from equikern.workloads.queens.methods import METHODS
from equikern.workloads.queens.planning import WHOLE
from equikern.workloads.queens.puzzle import check_puzzle

SHARD_SECONDS = 0.25
"""The time that each sampled shard should take, which is long enough to fill a GPU."""


def project(size, method, backend, samples):
    puzzle, generator = check_puzzle(size, None, None, False), random.Random(size)
    plan = METHODS[method](puzzle, None, required=True)
    job = plan.job
    engine = dispatch(job, lambda engine: engine, current_context(backend))

    def shard(stratum, width):
        """Run a random shard of `stratum`, and scale its seconds and solutions to the whole job."""
        first = generator.randrange(WHOLE // samples - width + 1) + stratum * (WHOLE // samples)
        start = time.perf_counter()
        steps = plan.count_positions(engine, range(first, first + width))
        solutions = sum(found for _, found in steps)
        return np.array([time.perf_counter() - start, solutions]) * (WHOLE / width)

    def width_for(seconds):
        return min(WHOLE // samples, int(WHOLE * SHARD_SECONDS / seconds))

    trial = width_for(engine.assess(job).seconds)
    width = width_for(np.median([shard(each % samples, trial)[0] for each in range(0, 15, 3)]))
    found = np.array([shard(stratum, width) for stratum in range(samples)])
    (seconds, count), (error, _) = found.mean(axis=0), found.std(axis=0, ddof=1) / np.sqrt(samples)
    return (
        f"| {engine.device.name} | {size} | {seconds:.3g} | {error / seconds:.1%} | {count:.3g} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[25, 26, 27, 28, 29])
    parser.add_argument("--method", choices=METHODS, default="colour")
    parser.add_argument("--backend")
    parser.add_argument("--samples", type=int, default=40)
    settings = parser.parse_args()
    print("| device | N | projected seconds | standard error | estimated count |")
    print("| --- | --- | --- | --- | --- |")
    for size in settings.sizes:
        print(project(size, settings.method, settings.backend, settings.samples), flush=True)


if __name__ == "__main__":
    main()
