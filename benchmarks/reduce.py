"""Times the reductions on every device here, beside their peers.

    python benchmarks/reduce.py [--only gpu]

Each figure is the median wall time of warm, synchronised calls on normally distributed data.
"""

import argparse
import importlib
import statistics
import time
import timeit
from functools import partial
from importlib.util import find_spec

import numpy as np
from opencl_arrays import to_opencl
from price import race

import equikern as ek

GPU_BYTES, CPU_BYTES = 2**31, 2**28
ROWS = (4, 5, 16, 33, 65, 129, 1000, 32_768)
STATISTICS = ("sum", "max", "argmax", "var", "describe")
SMALL, FEW = 1000, 10
WARM_UP = 15
"""A GPU compiles its fast path for a small array only after ten calls."""


def table(title, rows):
    """Print a Markdown table. `rows` maps each label to its cells, by column."""
    columns = list(dict.fromkeys(name for cells in rows.values() for name in cells))
    print(f"\n| {title} |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for label, cells in rows.items():
        print(f"| {label} |", " | ".join(cells.get(name, "") for name in columns), "|", flush=True)


def seconds(run, rounds=15):
    """Return the median time of warm calls of `run`. A slow call gets fewer rounds."""
    run()
    for most in (WARM_UP, rounds):
        times = []
        while len(times) < most and sum(times) < 0.1:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def hardest(random, count):
    """Return values that have exponents over the whole range, and that cancel totally."""
    half = np.ldexp(random.standard_normal(count // 2), random.integers(-1070, 1020, count // 2))
    return np.concatenate([half, -half])


class Gpu:
    """Gives each library and device the same data, and makes calls that wait for the GPU."""

    def __init__(self, devices):
        self.cupy = importlib.import_module("cupy")
        self.torch = importlib.import_module("torch") if find_spec("torch") else None
        self.devices = devices

    def waited(self, function, *arguments, **options):
        def run():
            function(*arguments, **options)
            self.cupy.cuda.Stream.null.synchronize()

        return run

    def copies(self, array):
        found = {"CuPy": array} | ({"PyTorch": self.torch.from_dlpack(array)} if self.torch else {})
        for device in self.devices:
            found[f"`{device}`"] = array if device.startswith("cuda") else to_opencl(array.get())
        return found

    def call(self, library, statistic, array, **options):
        """Return a call of the library's `statistic`, or None if it has no such function."""
        if library == "PyTorch":
            function = getattr(self.torch, {"max": "amax"}.get(statistic, statistic), None)
        else:
            function = getattr(self.cupy if library == "CuPy" else ek, statistic, None)
        return function and self.waited(function, array, **options)


def bandwidths(gpu, size, lengths=ROWS):
    cupy, whole, along = gpu.cupy, {}, {}
    for dtype in map(np.dtype, ("float32", "float64")):
        array = cupy.random.default_rng(0).standard_normal(size // dtype.itemsize, dtype)
        bandwidth = 2 * size / seconds(gpu.waited(cupy.copyto, cupy.empty_like(array), array))
        print(f"\nA copy of {dtype} reads and writes {bandwidth / 1e9:,.0f} GB/s.")
        copies = gpu.copies(array)

        def shares(statistic, arrays, rounds=15, bandwidth=bandwidth, **options):
            runs = {name: gpu.call(name, statistic, a, **options) for name, a in arrays.items()}
            read = arrays["CuPy"].nbytes / bandwidth
            return {name: read / seconds(run, rounds) for name, run in runs.items() if run}

        for statistic in STATISTICS:
            whole[f"{statistic}, {dtype}"] = {
                n: f"{s:.0%}" for n, s in shares(statistic, copies, rounds=101).items()
            }
        for statistic, axis in ((s, a) for s in ("sum", "max") for a in (0, 1)):
            found = {}
            for row in (row for row in lengths if row <= array.size):
                rows = {n: a[: array.size // row * row].reshape(-1, row) for n, a in copies.items()}
                for name, share in shares(statistic, rows, axis=axis).items():
                    found.setdefault(name, []).append((share, row))
            along[f"{statistic}, axis {axis}, {dtype}"] = {
                name: "{:.0%} at {}".format(*min(each)) + f"; best {max(each)[0]:.0%}"
                for name, each in found.items()
            }
    table("share of copy bandwidth", whole)
    table("the worst length of row", along)


def other_cases(gpu, size):
    cupy = gpu.cupy
    random, count, others = np.random.default_rng(0), size // 32, {}
    hard = hardest(random, count)
    for label, statistic, values in (
        (f"sum of {SMALL:,}", "sum", random.standard_normal(SMALL)),
        (f"hardest sum of {count:,}", "sum", hard),
        (f"hardest var of {count:,}", "var", hard),
    ):
        runs = {n: gpu.call(n, statistic, a) for n, a in gpu.copies(cupy.asarray(values)).items()}
        others[label] = {name: f"{seconds(run) * 1e3:.3g}" for name, run in runs.items()}
    table("float64, ms", others)


def on_cpu(devices, size):
    random, count = np.random.default_rng(0), size // 8
    normal, rows = random.standard_normal(count), {}

    def measure(label, peer, run, *arguments, rounds=15, **options):
        paths = {"peer": peer} | {
            device: lambda device=device: run(*arguments, backend=device, **options)
            for device in devices
        }
        times = {name: taken for name, (taken, _) in race(paths, time.perf_counter, rounds).items()}
        for name, taken in times.items():
            ratio = "" if name == "peer" else f" ({times['peer'] / taken:.2g}x)"
            rows.setdefault(name, {})[label] = f"{taken * 1e3:.3g}{ratio}"

    for name in STATISTICS[:-1]:
        measure(name, getattr(normal, name), getattr(ek, name), normal)
    hard, small = hardest(random, count // 8), random.standard_normal(SMALL)
    with np.errstate(all="ignore"):
        measure(f"hardest sum of {hard.size:,}", hard.sum, ek.sum, hard, rounds=3)
    measure(f"sum of {SMALL:,}", small.sum, ek.sum, small, rounds=101)
    table(f"ms for {count:,} float64 (speed against the peer)", rows)


def few_values(calls=1000, rounds=15):
    """Time calls in loops, since one takes little longer than reading the clock."""
    x, rows = np.random.default_rng(0).standard_normal(FEW), {}
    for name in ("sum", "mean", "std", "max", "vecdot"):
        arrays = (x, x[::-1].copy()) if name == "vecdot" else (x,)
        timers = [timeit.Timer(partial(getattr(each, name), *arrays)) for each in (np, ek)]
        times = [[timer.timeit(calls) / calls * 1e6 for timer in timers] for _ in range(rounds)]
        theirs, ours = np.median(times, axis=0)
        rows[name] = {"NumPy's": f"{theirs:.2f}", "auto": f"{ours:.1f} ({ours / theirs:.1f}x)"}
    table(f"microseconds for {FEW} float64 (time against NumPy's)", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--count", type=int, help="the number of float64 values to reduce")
    settings = parser.parse_args()
    names = [device.name for device in ek.devices() if device.available]
    gpus = [name for name in names if name in ("cuda:0", "opencl:gpu")]
    if settings.only != "gpu":
        on_cpu(
            [n for n in names if n in ("numpy", "opencl:cpu")],
            8 * (settings.count or 0) or CPU_BYTES,
        )
        few_values()
    if settings.only != "cpu" and "cuda:0" in gpus:
        gpu, size = Gpu(gpus), 8 * (settings.count or 0) or GPU_BYTES
        bandwidths(gpu, size)
        other_cases(gpu, size)


if __name__ == "__main__":
    main()
