"""Time `pcgbandit --help`, and `inspect` on a synthetic store of a million solves.

python benchmarks/large_store.py [--solves N] [--bandits N] [--snapshots N] [--keep FOLDER]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pcgbandit_server.service.records import Status
from pcgbandit_server.service.store import SOLVE, RunWriter
from pcgbandit_server.tuning.catalogue import OWN, SYMMETRIC_ARMS

ARMS = [*SYMMETRIC_ARMS, OWN]


def write_store(case: Path, solves: int, bandits: int, snapshots: int) -> None:
    """Two streams a bandit, every catalogue arm played, and `snapshots` distributions in all."""
    random = np.random.default_rng(0)
    names, streams = [arm.name for arm in ARMS], 2 * bandits
    records = np.zeros(solves, SOLVE)
    records["step"], records["stream"] = np.divmod(np.arange(solves), streams)
    records["time"] = 1e-4 * (records["step"] + 1)
    trial = random.random(solves) < 0.03
    records["arm"] = np.where(trial, random.integers(0, len(ARMS), solves), 0)
    records["status"] = np.where(trial, Status.CAPPED, Status.CONVERGED)
    records["initial"], records["target"], records["final"] = 1, 1e-4, 8e-5
    records["reached"] = np.where(trial, 0.05, 8e-5)
    records["iterations"] = random.poisson(9, solves) + 1
    records["solve"] = 4e-4 * records["iterations"] * random.lognormal(0, 0.2, solves)
    records["seconds"] = records["solve"] * (1 + trial)

    with RunWriter(case, "synthetic") as writer:
        entries = [(f"region{i // 2 + 1}", "pFinal" if i % 2 else "p") for i in range(streams)]
        writer.add_event(
            0.0,
            streams=[
                {"id": i, "region": region, "field": "p", "entry": entry, "own": "GAMG"}
                for i, (region, entry) in enumerate(entries)
            ],
            arms=[{"id": i, "name": arm.name, "config": arm.config} for i, arm in enumerate(ARMS)],
        )
        for done, part in enumerate(np.array_split(records, snapshots // bandits)):
            weights = 1 / (1 + np.arange(len(ARMS)) * (0.3 + done / 100)) ** 2
            shared = {"leader": names[0], "arms": names, "probabilities": weights / weights.sum()}
            distributions = [
                {"name": f"region{i + 1}/p", "streams": [2 * i, 2 * i + 1], **shared}
                for i in range(bandits)
            ]
            writer.add_solves(part)
            writer.add_event(float(part["time"][-1]), bandits=distributions)


def median_seconds(arguments: list[str | Path], repeats: int) -> float:
    command = [Path(sys.executable).with_name("pcgbandit"), *arguments]
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solves", type=int, default=1_000_000)
    parser.add_argument("--bandits", type=int, default=5)
    parser.add_argument("--snapshots", type=int, default=20_000, help="distributions recorded")
    parser.add_argument("--keep", type=Path, help="write the store here, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        case = options.keep or Path(scratch)
        write_store(case, options.solves, options.bandits, options.snapshots)
        page = case / "results.html"
        rows = [
            ("--help", median_seconds(["--help"], 7), 0.3, "s"),
            ("inspect", median_seconds(["inspect", case], 3), 2, "s"),
            ("inspect --json", median_seconds(["inspect", case, "--json"], 3), 2, "s"),
            ("inspect --html", median_seconds(["inspect", case, "--html", page], 3), 10, "s"),
            ("the page", page.stat().st_size / 1e6, 5, "MB"),
        ]
    for name, value, goal, unit in rows:
        verdict = "meets" if value < goal else "MISSES"
        print(f"{name:16}{value:6.2f} {unit:3} {verdict} the goal of {goal} {unit}")


if __name__ == "__main__":
    main()
