"""Times European implied volatility to a tolerance on every device here, beside its peers.

    python benchmarks/implied_european.py [--only gpu] [--count 1000000]

The options are the puts of the tolerance batch, and the quotes are their Black-Scholes prices.
Each figure is the median of warm calls. CPU paths are in CPU time, summed over the cores. The peers
are iv-engine and pyvolr, from PyPI, and each is timed on one thread if it is installed.
"""

import argparse
import os
import time
from contextlib import suppress

import numpy as np
from price import first, race, waited
from standard_batch import convert_arrays

import equikern as ek

CPU_COUNT, GPU_COUNT = 2**18, 2**24
CHECKED = 2**16
"""The number of volatilities that are compared with those that gave the quotes."""
MIN_VEGA = 0.01
"""With a smaller vega, the rounding of the quote is most of any solver's error."""
SETTINGS = {"right": "put", "exercise": "european", "strike": 100.0, "tolerance": 1e-4}
RANGES = {"spot": (70, 130), "expiry": (0.1, 3), "rate": (0.005, 0.1), "dividend_yield": (0, 0.1)}


def quoted_batch(count):
    """Return the columns for the solver, and a function that gives the worst error of a result."""
    uniform = np.random.default_rng(0).uniform
    batch = {name: uniform(*bounds, count) for name, bounds in RANGES.items()}
    terms = batch | {"volatility": uniform(0.1, 0.6, count)}
    checked = first(terms, CHECKED)
    telling = ek.greeks(**checked, **SETTINGS, backend="numpy").vega > MIN_VEGA

    def error_of(found):
        found = found[:CHECKED] if isinstance(found, np.ndarray) else found[:CHECKED].get()
        return f"{np.abs(found - checked['volatility'])[telling].max():.0e}"

    return batch | {"price": ek.price(**terms, **SETTINGS)}, error_of


def ours(batch, backend):
    return lambda: ek.implied_volatility(**batch, **SETTINGS, backend=backend).volatility


def peer_paths(batch):
    """Wrap each peer's batch interface. iv-engine's forwards and undiscounted quotes are free."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    spot, expiry, rate, dividend_yield, quotes = (batch[name] for name in (*RANGES, "price"))
    strike, paths = np.full(len(spot), SETTINGS["strike"]), {}
    with suppress(ImportError):
        import iv_engine

        forward = spot * np.exp((rate - dividend_yield) * expiry)
        grown = quotes * np.exp(rate * expiry)
        paths["iv-engine"] = lambda: iv_engine.implied_volatilities(
            grown, forward, strike, expiry, is_call=False, parallel=False
        )
    with suppress(ImportError):
        from pyvolr import bs

        paths["pyvolr"] = lambda: bs.implied_vol(
            quotes, "p", spot, strike, expiry, rate, dividend_yield, on_error="ignore"
        )
    return paths


def cpu_table(devices, count):
    batch, error_of = quoted_batch(count)
    peers = peer_paths(batch)
    results = race(peers | {name: ours(batch, name) for name in devices}, time.process_time, 9)
    baseline = min((results[name][0] for name in peers), default=None)
    print("\n| path | CPU ns an option | times the faster peer | worst error |")
    print("| --- | --- | --- | --- |")
    for name, (seconds, found) in results.items():
        ratio = f"{baseline / seconds:.1f}" if baseline else ""
        print(f"| {name} | {seconds / count * 1e9:,.0f} | {ratio} | {error_of(found)} |")


def gpu_table(devices, count):
    batch, error_of = quoted_batch(count)
    print("\n| path | inputs | ms | M options/s | worst error |\n| --- | --- | --- | --- | --- |")
    for device in devices:
        if device.startswith("cuda"):
            import cupy

            own = "CuPy", waited(ours(convert_arrays(batch, cupy.asarray), device), cupy)
        else:
            from opencl_arrays import to_opencl

            own = "pyopencl", ours(convert_arrays(batch, to_opencl), device)
        for place, run in (own, ("NumPy", ours(batch, device))):
            seconds, found = race({place: run}, time.perf_counter, 9)[place]
            speed = f"{seconds * 1e3:.2f} | {count / seconds / 1e6:,.0f}"
            print(f"| {device} | {place} | {speed} | {error_of(found)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--count", type=int, help="options in the batch")
    settings = parser.parse_args()

    available = [device for device in ek.devices() if device.available]
    for device in available:
        print(f"{device.name}: {device.description}")
    # The arrays are made on the first GPU of each backend.
    gpus = [device.name for device in available if device.name in ("cuda:0", "opencl:gpu")]
    if gpus and settings.only != "cpu":
        gpu_table(gpus, settings.count or GPU_COUNT)
    if settings.only != "gpu":
        cpus = [d.name for d in available if not d.name.startswith(("cuda", "opencl:gpu"))]
        cpu_table(cpus, settings.count or CPU_COUNT)


if __name__ == "__main__":
    main()
