"""Recomputes some of the partial sums that ColorSplit publishes, and fails if one differs.

    python benchmarks/queens_partial_sums.py [--backend cuda] [SIZE:PART ...]

Sergii Cherepanov's https://github.com/SergeyChere/colorsplit-nqueens divides the sets of white rows
of a board into 4,096 equal ranges, and has the sum of each in `results/`. Any other part can be
named too, to compare by hand.
"""

import argparse
import time

import numpy as np

from equikern.core.queens import MAX_BOARDS
from equikern.plugin import run
from equikern.workloads.queens.colour.tasks import symmetry_of
from equikern.workloads.queens.planning import job_by, part_of, plain_job

PART_BITS = 12
PUBLISHED = {
    "25:0": 960_862_448,
    "25:1": 6_539_455_696,
    "25:255": 1_261_645_651_000,
    "25:256": 5_053_153_024,
    "27:0": 260_013_399_880,
    "27:256": 1_041_015_413_848,
    "27:341": 6_409_181_587_912,
    "28:1983": 204_796_567_684,
    "28:2011": 260_495_021_184,
    "28:2045": 4_866_336,
    "28:2047": 1_968,
}


def partial_sum(size, part, backend):
    shift, symmetry = size - PART_BITS, symmetry_of(size)
    rows = np.arange(part << shift, part + 1 << shift, dtype=np.uint32)
    colourings, _ = symmetry.colourings(rows[symmetry.counted(rows)])
    calls = [colourings[at : at + MAX_BOARDS] for at in range(0, len(colourings), MAX_BOARDS)]
    job = part_of(job_by("colour", plain_job(size)), 2**-PART_BITS)

    def count(engine):
        return engine.device.name, sum(map(engine.implementation.count_colourings, calls))

    return run(job, count, backend)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PUBLISHED), metavar="SIZE:PART")
    parser.add_argument("--backend")
    settings = parser.parse_args()
    print("| device | N | part | sum | as published | seconds |\n|" + " --- |" * 6)
    for name in settings.parts:
        (size, part), start = map(int, name.split(":")), time.perf_counter()
        device, found = partial_sum(size, part, settings.backend)
        seconds = time.perf_counter() - start
        if found != PUBLISHED.get(name, found):
            raise SystemExit(f"part {name} is {found:,}, and ColorSplit has {PUBLISHED[name]:,}")
        agrees = "yes" if name in PUBLISHED else ""
        print(f"| {device} | {size} | {part} | {found:,} | {agrees} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
