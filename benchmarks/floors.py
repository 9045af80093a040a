"""Compares the pricer and the colour method with their floors, on every OpenCL and CUDA device.

    python benchmarks/floors.py

A floor is the time of the work that an algorithm cannot avoid, at the rate that the device reaches
on that work alone (floors.cl). The work is counted from the kernels' own windows, and from a
sample of the colour method's tasks.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from price import first, race, waited
from standard_batch import COUNT, STEPS, convert_arrays, standard_batch

import equikern as ek
from equikern.backends.kernels.binomial.lattices import LatticePricer
from equikern.backends.numpy import queens as on_numpy
from equikern.kernels import KernelRunner
from equikern.plugin import PricingJob, run
from equikern.workloads.queens.colour.tasks import Block

CHAINS = 12
"""The independent chains of operations in a thread. It must equal CHAINS in floors.cl."""
SAMPLE = 1024
"""The number of options, or of tasks, whose nodes are counted."""


def probe(device, name):
    """Return a function that runs a kernel of floors.cl, and the operations that it does."""

    def prepare(engine):
        runner = KernelRunner(engine.device, engine.capabilities, engine.options)
        lanes, threads, rounds = (8, 1024, 2**16) if engine.capabilities.simd else (1, 2**20, 2**14)
        source = Path(__file__).with_name("floors.cl")
        kernel = runner.compile(source, name, real="float64", defines={"LANES": lanes})
        arguments = np.int32(threads), np.int32(rounds), runner.empty(lanes * threads, "float64")

        def launch():
            with engine.device.active():
                runner.launch(kernel, threads, *arguments)
                engine.device.finish()

        width = lanes if name == "place_queens" else max(1, lanes // 2)
        return launch, threads * rounds * CHAINS * width

    return run(PricingJob(count=1, steps=1), prepare, device)


def nodes_needed(device, batch):
    """Return the mean number of nodes in an option's window at which it is not exercised."""
    original = LatticePricer._plan
    with mock.patch.object(LatticePricer, "_plan", autospec=True, side_effect=original) as plan:
        ek.price(**batch, steps=STEPS, backend=device)
    pricer, _, _, (windows, _) = plan.call_args.args
    bottom, top = pricer._device.download(windows).reshape(-1, 2).T
    dt = batch["expiry"] / STEPS
    up, discount = np.exp(batch["volatility"] * np.sqrt(dt)), np.exp(-batch["rate"] * dt)
    p = (1 / discount - 1 / up) / (up - 1 / up)
    levels = np.arange(-STEPS, STEPS + 1)[:, None]
    payoffs, inside = (
        batch["strike"] - batch["spot"] * up**levels,
        (bottom <= levels) & (levels <= top),
    )
    values, nodes = np.maximum(payoffs[::2], 0), 0
    for back in range(1, STEPS + 1):
        continued = discount * (p * values[1:] + (1 - p) * values[:-1])
        nodes += np.count_nonzero(inside[back:-back:2] & (continued > payoffs[back:-back:2]))
        values = np.maximum(continued, payoffs[back:-back:2])
    return nodes / len(dt)


def queens_placed(size):
    """Estimate the colour method's nodes, from those that NumPy makes in a sample of the tasks."""
    block = Block(size, range(min(2**size, 2**20)))
    tasks = np.random.default_rng(0).integers(len(block.tasks), size=SAMPLE).tolist()
    nodes, each_bit = 0, on_numpy.each_bit

    def counted(masks):
        nonlocal nodes
        nodes += int(np.bitwise_count(masks).sum())
        return each_bit(masks)

    with mock.patch.object(on_numpy, "each_bit", counted):
        for task in tasks:
            on_numpy.NumpyCounter().count_colourings(block.tasks[task : task + 1])
    return nodes / SAMPLE * len(block.tasks) * max(1, 2 ** (size - 20))


def report(device, job, call, work, kernel):
    floor, units = probe(device, kernel)
    clock = time.process_time if "cpu" in device else time.perf_counter
    raced = race({"call": call, "floor": floor}, clock, 7)
    seconds, rate = raced["call"][0], units / raced["floor"][0]
    cells = (f"{figure:.3g}" for figure in (work, rate, work / rate, seconds))
    print(
        f"| {device} | {job} |", " | ".join(cells), f"| {work / rate / seconds:.0%} |", flush=True
    )


def measure(device, count, sizes):
    xp, batch = np, standard_batch(count)
    if device.startswith("cuda"):
        import cupy as xp
    work = 2 * count * nodes_needed(device, first(batch, SAMPLE))
    placed = convert_arrays(batch, xp.asarray)
    call = waited(lambda: ek.price(**placed, steps=STEPS, backend=device), xp)
    report(device, f"{count:,} puts", call, work, "multiply_add")
    for size in sizes or ((18, 19) if "cpu" in device else (22,)):
        call = partial(ek.count_queens, size, method="colour", backend=device)
        report(device, f"{size} queens", call, queens_placed(size), "place_queens")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--count", type=int, default=COUNT, help="options in the batch")
    parser.add_argument("--size", type=int, action="append", help="replaces the default boards")
    settings = parser.parse_args()
    print("| device | job | work | a second | floor, s | call, s | share |\n|" + " --- |" * 7)
    for device in ek.devices():
        kind = "cpu" if "cpu" in device.name else "gpu"
        if device.name == "numpy":
            print("| numpy | runs no kernels | | | | | |")
        elif device.available and device.capabilities.float64 and settings.only in (None, kind):
            measure(device.name, settings.count, settings.size)


if __name__ == "__main__":
    main()
