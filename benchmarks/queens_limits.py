"""Measures `equikern queens 27`: how soon it reports, its memory, and how soon Ctrl-C stops it.

    python benchmarks/queens_limits.py [BACKEND ...]

Memory is read from /proc, so it needs Linux.
"""

import argparse
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import equikern as ek


def measure(backend, seconds):
    command = [sys.executable, "-m", "equikern", "queens", "27", "--backend", backend]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        line = next(line for line in process.stderr if "left" in line)
        first = time.perf_counter() - start
        time.sleep(seconds)
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        if process.wait() != 130:
            raise RuntimeError(process.stderr.read())
        stop = time.perf_counter() - start
        *_, line, _ = [line, *process.stderr]
    estimate = re.search("about (.*) left", line)[1]
    return f"{first:.1f} | {int(peak[1]) / 1024:.0f} | {stop:.2f} | {estimate}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backends", nargs="*")
    parser.add_argument("--seconds", type=float, default=10, help="how long to let it count")
    settings = parser.parse_args()
    print("| device | seconds to an estimate | peak MiB | seconds to stop | its estimate |")
    print("| --- | --- | --- | --- | --- |")
    for backend in settings.backends or [d.name for d in ek.devices() if d.available]:
        print(f"| {backend} | {measure(backend, settings.seconds)} |", flush=True)


if __name__ == "__main__":
    main()
