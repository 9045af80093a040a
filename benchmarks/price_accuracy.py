"""Measures error against CPU time for our tolerances and trees, QuantLib's trees and QdFp.

    python benchmarks/price_accuracy.py [--plot docs/accuracy.png]

The options are American puts, and the error is the RMS distance from QdFp's high-precision scheme.
"""

import argparse
import time
import warnings

import numpy as np
import peers
from price import race
from standard_batch import convert_arrays, tolerance_batch

import equikern as ek

COUNT = 100
COPIES = 40
"""Our calls price this many copies of the options, since equikern is for batches."""
OURS = [("crr", None), ("leisen-reimer", None), ("crr", "richardson")]
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
STEPS = (64, 128, 256, 512, 768, 1024, 2048, 4096)
QUANTLIB_STEPS = (65, 129, 257, 513, 1025)
SCHEMES = {"fast": "fastScheme", "accurate": "accurateScheme"}


def paths(batch, device, most_steps):
    """Return the function to time for each point, by its curve and its steps or scheme."""
    copies = convert_arrays(batch, lambda array: np.tile(array, COPIES))

    def ours(batch, **method):
        return lambda: ek.price(**batch, **method)

    found = {("QuantLib QdFp", name): peers.quantlib_qdfp(batch, s) for name, s in SCHEMES.items()}
    for tolerance in TOLERANCES:
        for backend in filter(None, (device, "numpy")):
            run = ours(copies, tolerance=tolerance, backend=backend)
            found[f"{backend}, tolerance", f"{tolerance:.0e}"] = run
    for steps in (steps for steps in QUANTLIB_STEPS if steps <= most_steps):
        for tree in ("crr", "lr"):
            found[f"QuantLib {tree}", steps] = peers.quantlib(batch, steps, tree)
    for steps in (steps for steps in STEPS if steps <= most_steps):
        for tree, refine in OURS if device else ():
            curve = ", ".join(filter(None, (device, tree, refine)))
            found[curve, steps] = ours(
                copies, steps=steps, tree=tree, refine=refine, backend=device
            )
    return found


def draw(points, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for curve in dict.fromkeys(curve for curve, _ in points):
        own = {setting: point for (name, setting), point in points.items() if name == curve}
        style = "k*" if "QdFp" in curve else "s--" if "QuantLib" in curve else "o-"
        axes.loglog(
            *zip(*own.values(), strict=True), style, label=curve, ms=12 if "*" in style else 4
        )
        for setting, point in own.items() if "QdFp" in curve or "tolerance" in curve else ():
            axes.annotate(
                setting, point, xytext=(8, 2), textcoords="offset points", fontsize="small"
            )
    axes.set(xlabel="CPU µs an option", ylabel="RMS error, with a strike of 100")
    axes.set_title("American puts: lower and further left is better")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    figure.savefig(file, dpi=110, metadata={"Software": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", help="write the picture to this file; it needs matplotlib")
    parser.add_argument("--count", type=int, default=COUNT, help="with fewer, only small trees run")
    settings = parser.parse_args()
    warnings.simplefilter("ignore", ek.AccuracyWarning)

    batch = tolerance_batch(settings.count)
    truth = peers.quantlib_qdfp(batch, "highPrecisionScheme")()
    device = next((d.name for d in ek.devices() if d.available and d.name == "opencl:cpu"), None)
    raced = race(
        paths(batch, device, STEPS[-1] if settings.count >= COUNT else 65), time.process_time, 5
    )
    points = {
        name: (1e6 * seconds / len(prices), np.sqrt(np.mean((prices[: len(truth)] - truth) ** 2)))
        for name, (seconds, prices) in raced.items()
    }
    print("| path | setting | CPU µs an option | RMS error |\n| --- | --- | --- | --- |")
    for (curve, setting), (micros, error) in sorted(points.items(), key=lambda item: item[0][0]):
        print(f"| {curve} | {setting} | {micros:,.1f} | {error:.1e} |")
    if settings.plot:
        draw(points, settings.plot)


if __name__ == "__main__":
    main()
