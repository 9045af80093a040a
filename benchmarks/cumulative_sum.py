"""Times `ek.cumulative_sum` on every device here, beside NumPy's and CuPy's `cumsum`.

    python benchmarks/cumulative_sum.py [--only gpu]

Each figure is the median wall time of warm, synchronised calls.
"""

import argparse
import functools
import time

import numpy as np
from price import race
from reduce import Gpu, hardest, seconds, table

import equikern as ek

GPU_COUNT, CPU_COUNT = 2**26, 2**24
SHORT_ROW, SMALL, PERIOD = 8, 1000, 100


def cases(count):
    """Yield a label, an array and an axis. Floats are normal, unless the label says otherwise."""
    random, side = np.random.default_rng(0), 1 << count.bit_length() // 2
    for dtype in ("float32", "float64", "int64"):
        if dtype == "int64":
            values = random.integers(-(2**30), 2**30, count)
        else:
            values = random.standard_normal(count, dtype)
        yield f"{dtype}, flat", values, 0
        for row in (side, SHORT_ROW):
            matrix = values[: count // row * row].reshape(-1, row)
            for axis in (0, 1):
                yield f"{dtype}, {len(matrix):,} by {row:,}, axis {axis}", matrix, axis
    yield "float64, flat, Cauchy", random.standard_cauchy(count), 0
    yield "float64, flat, a sine wave", np.sin(np.arange(count) * (2 * np.pi / PERIOD)), 0
    values = random.standard_normal(count)
    yield f"float64, {min(SMALL, count):,} values", values[:SMALL], 0
    values[[count // 3, count // 3 + 2]] = 1e100, -1e100
    yield "float64, flat, with 1e100 and -1e100", values, 0
    hard = hardest(random, max(2, count // 64))
    yield f"float64, the hardest {hard.size:,}", hard, 0


def compared(times):
    """Give each time, and its ratio to the first."""
    peer = next(iter(times.values()))
    return {name: f"{1e3 * each:,.3g} ({each / peer:.2f}x)" for name, each in times.items()}


def dropped(function, *arguments, **options):
    """Return a call that keeps no result, since each is as large as its input."""
    return lambda: function(*arguments, **options) is None


def on_cpu(devices, count):
    rows = {}
    for label, array, axis in cases(count):
        ours = functools.partial(dropped, ek.cumulative_sum, array, axis)
        runs = {f"`{device}`": ours(backend=device) for device in devices}
        runs = {"numpy.cumsum": dropped(np.cumsum, array, axis)} | runs
        with np.errstate(all="ignore"):
            raced = race(runs, time.perf_counter, 3)
        rows[label] = compared({name: each for name, (each, _) in raced.items()})
    table(f"ms for {count:,} values (time against the peer)", rows)


def on_gpu(gpu, count):
    rows = {}
    for label, array, axis in cases(count):
        copies = gpu.copies(gpu.cupy.asarray(array))
        runs = {"cupy.cumsum": gpu.waited(gpu.cupy.cumsum, copies["CuPy"], axis)}
        for name in (f"`{device}`" for device in gpu.devices):
            runs[name] = gpu.waited(ek.cumulative_sum, copies[name], axis)
        # They do not take turns, or each would pay for a switch between CUDA and OpenCL.
        rows[label] = compared({name: seconds(run) for name, run in runs.items()})
    table(f"ms for {count:,} values on the GPU (time against the peer)", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--count", type=int, help="the number of values, at least 16")
    settings = parser.parse_args()
    names = [device.name for device in ek.devices() if device.available]
    if settings.only != "gpu":
        on_cpu([n for n in names if n in ("numpy", "opencl:cpu")], settings.count or CPU_COUNT)
    if settings.only != "cpu" and "cuda:0" in names:
        gpus = [name for name in names if name in ("cuda:0", "opencl:gpu")]
        on_gpu(Gpu(gpus), settings.count or GPU_COUNT)


if __name__ == "__main__":
    main()
