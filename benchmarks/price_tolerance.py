"""Times pricing to a tolerance on every device here, beside QuantLib's QdFp engine.

    python benchmarks/price_tolerance.py [--only gpu] [--count 1000000]

Each figure is the median of warm public calls on the tolerance batch, at 1e-4 unless it says
otherwise. On a CPU the jobs take turns with QdFp's accurate scheme, and batches are in CPU time.
"""

import argparse
import time
import tracemalloc

import numpy as np
import peers
from price import first, race, waited
from standard_batch import convert_arrays, tolerance_batch

import equikern as ek

TOLERANCE = 1e-4
GPU_COUNT = 2**22
COUNT_ON = {"numpy": 2**12, "opencl:cpu": 2**16}
SHARE_WITH_DIVIDENDS = 64
"""One in this many options is timed with dividends."""
PEER_COUNT = 256


def jobs(batch, send, backend):
    """Return each job's function and its number of options. `send` puts an array on the device."""
    count = len(batch["expiry"])
    few = first(batch, max(count // SHARE_WITH_DIVIDENDS, 1))
    dividends = np.ones((len(few["expiry"]), 4, 2))
    dividends[..., 0] = few["expiry"][:, None] * [0.15, 0.4, 0.65, 0.9]
    settings = {"tolerance": TOLERANCE, "backend": backend}
    finer = convert_arrays(first(batch, count // 4), send) | settings | {"tolerance": 1e-6}
    batch, few = (convert_arrays(each, send) | settings for each in (batch, few))
    quoted = {n: v for n, v in batch.items() if n != "volatility"} | {"price": ek.price(**batch)}
    paying = few | {"dividends": send(dividends)}
    return {
        "a price": (lambda: ek.price(**batch), count),
        "all Greeks": (lambda: ek.greeks(**batch).price, count),
        "implied volatility": (lambda: ek.implied_volatility(**quoted).volatility, count),
        "a price at 1e-2": (lambda: ek.price(**batch | {"tolerance": 1e-2}), count),
        "a price at 1e-6": (lambda: ek.price(**finer), len(finer["expiry"])),
        "four cash dividends": (lambda: ek.price(**paying), len(dividends)),
    }


def one_at_a_time(batch, backend):
    rows = [
        convert_arrays(batch, lambda array, i=i: float(array[i]))
        for i in range(len(batch["expiry"]))
    ]
    return lambda: [ek.price(**row, tolerance=TOLERANCE, backend=backend) for row in rows]


def cpu_table(device, count):
    batch = tolerance_batch(count)
    some = first(batch, PEER_COUNT)
    peer = peers.quantlib_qdfp(some, "accurateScheme"), len(some["expiry"])
    paths = {"QdFp, accurate": peer} | jobs(batch, np.asarray, device)
    raced = race({name: run for name, (run, _) in paths.items()}, time.process_time, 7)
    each = {name: raced[name][0] / size for name, (_, size) in paths.items()}
    print(f"\n| job | {device}, CPU µs an option | times QdFp's speed | times a price's time |")
    print("| --- | --- | --- | --- |")
    for name, seconds in each.items():
        ratios = f"{each['QdFp, accurate'] / seconds:.1f} | {seconds / each['a price']:.2f}"
        print(f"| {name} | {seconds * 1e6:.1f} | {ratios} |")
    alone = {
        "ours": one_at_a_time(some, device),
        "QdFp, recalculated": peer[0],
        "QdFp, from new terms": lambda: peers.quantlib_qdfp(some, "accurateScheme")(),
    }
    times = race(alone, time.perf_counter, 7).items()
    print("one option, µs:", "; ".join(f"{n} {t / peer[1] * 1e6:.0f}" for n, (t, _) in times))
    print("MiB on the host beyond the result:", *(extra_memory(n * count, device) for n in (8, 32)))


def extra_memory(count, device):
    batch = tolerance_batch(count)
    tracemalloc.start()
    prices = ek.price(**batch, tolerance=1e-2, backend=device)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{(peak - prices.nbytes) / 2**20:.0f} for {count:,}."


def gpu_table(device, count):
    if device.startswith("cuda"):
        import cupy as xp

        send = xp.asarray
    else:
        from opencl_arrays import to_opencl as send

        xp = np
    batch = tolerance_batch(count)
    paths = jobs(batch, send, device)
    from_host = lambda: ek.price(**batch, tolerance=TOLERANCE, backend=device)  # noqa: E731
    paths["a price from NumPy arrays"] = from_host, count
    print(f"\n| job | {device}, M options/s | times a price's time |\n| --- | --- | --- |")
    each = {}
    for name, (run, size) in paths.items():
        each[name] = race({name: waited(run, xp)}, time.perf_counter, 7)[name][0] / size
        print(
            f"| {name} | {1e-6 / each[name]:.3g} | {each[name] / each['a price']:.2f} |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--count", type=int, help="options in the batch")
    settings = parser.parse_args()
    for device in (device.name for device in ek.devices() if device.available):
        if device in ("cuda:0", "opencl:gpu") and settings.only != "cpu":
            gpu_table(device, settings.count or GPU_COUNT)
        elif device in COUNT_ON and settings.only != "gpu":
            cpu_table(device, settings.count or COUNT_ON[device])


if __name__ == "__main__":
    main()
