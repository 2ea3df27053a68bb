"""Loads a real `pcgbandit serve` on loopback with simulated jobs, and reports latency and memory.

python -m benchmarks.shared_server [--jobs 200] [--rate 5000] [--seconds 45] [--keys]
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import quantiles

from pcgbandit_server.service.keys import admit
from tests.support.serving import (
    Slot,
    connect,
    cpu_seconds,
    default_trace,
    load,
    resident_megabytes,
    serving,
)

WINDOWS = 10


def _row(title: str, latencies: list[float], seconds: float, cpu: float, megabytes: float) -> None:
    cuts = quantiles(latencies, n=100)
    times = "".join(f"{1e3 * each:9.2f}" for each in (cuts[49], cuts[98], max(latencies)))
    print(f"{title:>7}{len(latencies) / seconds:11.0f}{times}{cpu / seconds:8.0%}{megabytes:7.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--rate", type=float, default=4500, help="reports a second, in all")
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--keys", action="store_true", help="with CURVE")
    given = parser.parse_args()

    trace, window = default_trace(), given.seconds / WINDOWS
    with tempfile.TemporaryDirectory() as folder:
        keys = admit(Path(folder), "load") if given.keys else None
        options = ["--address=tcp://127.0.0.1:*", f"--state={folder}"]
        with serving(*options, *[f"--keys={folder}"] * given.keys) as (server, address):
            slots = [Slot(n, connect(address, keys), trace) for n in range(given.jobs)]
            print("  until  replies/s   median     99 %  most ms     CPU     MB")
            latencies: list[float] = []
            first, start = cpu_seconds(server.pid), time.perf_counter()
            for number in range(1, WINDOWS + 1):
                before, begun = cpu_seconds(server.pid), time.perf_counter()
                latest = load(slots, given.rate, window)
                latencies += latest
                used = cpu_seconds(server.pid) - before, resident_megabytes(server.pid)
                _row(f"{number * window:g} s", latest, time.perf_counter() - begun, *used)
            used = cpu_seconds(server.pid) - first, resident_megabytes(server.pid)
            _row("all", latencies, time.perf_counter() - start, *used)
            print(f"{sum(slot.started for slot in slots)} jobs, {given.jobs} at a time")


if __name__ == "__main__":
    main()
