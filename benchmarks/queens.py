"""Times `ek.count_queens` on every device here, by each method, beside its peers.

    python benchmarks/queens.py [--only gpu] [--cpu-peer "PROGRAM{n} 1"] [--gpu-peer "PROGRAM {n}"]

Each figure is the median of warm calls, task generation included. The baseline needs `cc`.
A peer must print its count, and the last time that it prints, in s or ms, must be its own.
"""

import argparse
import ctypes
import itertools
import math
import re
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from price import race
from reduce import table

import equikern as ek

CPU_SIZES, GPU_SIZES = range(15, 20), range(16, 24)
CPU_PEER_SIZES, GPU_PEER_SIZES = (16, 17, 18), (19, 20)
METHODS = ("colour", "search", "join")
LARGEST = {"plain C": 17, "numpy": 16, "search": 21, "join": 21}
LARGEST |= dict.fromkeys(["no atomics", "no local memory", "neither"], 19)
"""The largest board that each of the slow paths is timed on."""
LARGEST_CPU_JOIN = 17
VARIANTS = {
    "no atomics": {"atomics": False},
    "no local memory": {"local_memory": False},
    "neither": {"atomics": False, "local_memory": False},
}


def baseline():
    """Compile bitmask.c and return its counting function, or None if there is no C compiler."""
    if not shutil.which("cc"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("bitmask.c"), Path(folder, "bitmask.so")
        flags = ["-O3", "-march=native", "-shared", "-fPIC", "-fno-semantic-interposition"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        count = ctypes.CDLL(str(library)).count_queens
    count.restype = ctypes.c_uint64
    return count


def ours(device, size, method, **options):
    def run():
        with ek.use(device, **options):
            return ek.count_queens(size, method=method)

    return run


def time_peer(command, size):
    """Run a peer, and return the seconds that it reports and its whole output."""
    output = subprocess.check_output(shlex.split(command.format(n=size)), text=True)
    figure, milli = re.findall(r"([\d.]+) ?(m?)s\b", output)[-1]
    return float(figure) / (1000 if milli else 1), output


def on_cpu(devices, sizes, peer):
    plain, rows = baseline(), {}
    for size in sizes:
        paths, reports = {}, []
        if plain and size <= LARGEST["plain C"]:
            paths["plain C"] = lambda size=size: plain(size)
        for device in (device for device in devices if size <= LARGEST.get(device, size)):
            methods = METHODS if size <= LARGEST_CPU_JOIN else METHODS[:2]
            paths |= {f"{device}, {method}": ours(device, size, method) for method in methods}
        if peer and size in CPU_PEER_SIZES:
            paths["the peer"] = lambda size=size, to=reports: to.append(time_peer(peer, size))
        raced = race(paths, time.process_time, 1 if size > 18 else 3 if size > 16 else 5)
        (count,) = {count for name, (_, count) in raced.items() if name != "the peer"}
        times = {name: seconds for name, (seconds, _) in raced.items()}
        if reports:
            assert all(str(count) in output for _, output in reports)
            times["the peer"] = statistics.median(seconds for seconds, _ in reports[1:])
        for name, seconds in times.items():
            gain = f" ({times['plain C'] / seconds:.3g}x)" if "plain C" in times else ""
            rows.setdefault(name, {})[f"N = {size}"] = f"{seconds:.3g}{gain}"
    table("CPU seconds, over all cores", rows)


def on_gpu(devices, sizes, peer):
    rows, counts = {}, {}
    variants = [(device, "", {}) for device in devices]
    variants += [(devices[0], *variant) for variant in VARIANTS.items()]
    for (device, name, options), method in itertools.product(variants, METHODS):
        largest = min(LARGEST.get(each, math.inf) for each in (name, method))
        for size in (size for size in sizes if size <= largest):
            path = {"": ours(device, size, method, **options)}
            rounds = 1 if size > 20 or name else 5
            ((seconds, count),) = race(path, time.perf_counter, rounds).values()
            assert counts.setdefault(size, count) == count
            label = ", ".join(filter(None, (f"`{device}`", method, name)))
            rows.setdefault(label, {})[f"N = {size}"] = f"{seconds:.3g}"
    table("seconds", rows)
    if peer:
        start_up, cells = min(time_peer(peer, 10)[0] for _ in range(2)), {}
        for size in (size for size in GPU_PEER_SIZES if size in counts):
            seconds, output = time_peer(peer, size)
            assert str(counts[size]) in output
            cells[f"N = {size}"] = f"{seconds - start_up:.3g}"
        table("seconds", {f"the peer, less {start_up:.2f} of start-up": cells})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--size", type=int, action="append", help="replaces the default boards")
    parser.add_argument("--cpu-peer", help="a solver's command, for one thread")
    parser.add_argument("--gpu-peer", help="a GPU solver's command")
    settings = parser.parse_args()
    names = [device.name for device in ek.devices() if device.available]
    gpus = [name for name in names if name in ("cuda:0", "opencl:gpu")]
    if settings.only != "gpu":
        cpus = [name for name in names if name in ("numpy", "opencl:cpu")]
        on_cpu(cpus, settings.size or CPU_SIZES, settings.cpu_peer)
    if settings.only != "cpu" and gpus:
        on_gpu(gpus, settings.size or GPU_SIZES, settings.gpu_peer)


if __name__ == "__main__":
    main()
