"""Times `ek.count_queens` on every device here, beside a plain C search or a peer.

    python benchmarks/queens.py [--only gpu] [--peer "PROGRAM {n} ..."]

Each figure is the median of warm calls, task generation included. The baseline needs `cc`.
"""

import argparse
import ctypes
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from price import race
from reduce import table

import equikern as ek

CPU_SIZES, GPU_SIZES, PEER_SIZES = range(14, 18), range(16, 22), (19, 20)
LARGEST = {"numpy": 15, "no local memory": 19, "neither": 19}
"""For the slow paths."""
VARIANTS = {
    "no atomics": {"atomics": False},
    "no local memory": {"local_memory": False},
    "neither": {"atomics": False, "local_memory": False},
}


def baseline():
    """None if there is no C compiler."""
    if not shutil.which("cc"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("bitmask.c"), Path(folder, "bitmask.so")
        flags = ["-O3", "-march=native", "-shared", "-fPIC", "-fno-semantic-interposition"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        count = ctypes.CDLL(str(library)).count_queens
    count.restype = ctypes.c_uint64
    return count


def ours(device, size, **options):
    def run():
        with ek.use(device, **options):
            return ek.count_queens(size)

    return run


def on_cpu(devices, sizes):
    plain, rows = baseline(), {}
    for size in sizes:
        paths = {"plain C": lambda size=size: plain(size)} if plain else {}
        paths |= {name: ours(name, size) for name in devices if size <= LARGEST.get(name, size)}
        raced = race(paths, time.process_time, 3)
        assert len({count for _, count in raced.values()}) == 1
        for name, (seconds, _) in raced.items():
            gain = f" ({raced['plain C'][0] / seconds:.3g}x)" if plain and name in devices else ""
            rows.setdefault(name, {})[f"N = {size}"] = f"{seconds:.3g}{gain}"
    table("CPU seconds, over all cores", rows)


def time_peer(command, size, count):
    """The milliseconds that it reports, as seconds."""
    output = subprocess.check_output(shlex.split(command.format(n=size)), text=True)
    assert str(count) in output
    return float(re.findall(r"([\d.]+) ?ms", output)[-1]) / 1000


def on_gpu(devices, sizes, peer):
    rows, counts = {}, {}
    variants = [(device, "", {}) for device in devices]
    variants += [(devices[0], *variant) for variant in VARIANTS.items()]
    for device, name, options in variants:
        for size in (size for size in sizes if size <= LARGEST.get(name, size)):
            path = {"": ours(device, size, **options)}
            ((seconds, count),) = race(
                path, time.perf_counter, 1 if size > 20 or name else 5
            ).values()
            assert counts.setdefault(size, count) == count
            label = f"`{device}`, {name}" if name else f"`{device}`"
            rows.setdefault(label, {})[f"N = {size}"] = f"{seconds:.3g}"
    table("seconds", rows)
    if peer:
        start_up = min(time_peer(peer, 10, ek.count_queens(10)) for _ in range(2))
        times = {n: time_peer(peer, n, counts[n]) - start_up for n in PEER_SIZES if n in counts}
        cells = {f"N = {n}": f"{seconds:.3g}" for n, seconds in times.items()}
        table("seconds", {f"the peer, less {start_up:.2f} of start-up": cells})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--size", type=int, action="append", help="in place of the usual ones")
    parser.add_argument("--peer", help="a GPU solver's command. It prints its count, and its ms")
    settings = parser.parse_args()
    names = [device.name for device in ek.devices() if device.available]
    gpus = [name for name in names if name in ("cuda:0", "opencl:gpu")]
    if settings.only != "gpu":
        on_cpu([n for n in names if n in ("numpy", "opencl:cpu")], settings.size or CPU_SIZES)
    if settings.only != "cpu" and gpus:
        on_gpu(gpus, settings.size or GPU_SIZES, settings.peer)


if __name__ == "__main__":
    main()
