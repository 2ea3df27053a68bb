"""Times what a user waits for apart from the solves, and prints a Markdown table.

python -m benchmarks.waits [install] [editing] [results] [server] [scipy] [--repeats 3]

A figure is the median over whole processes, their start included. The plugin is built only once.
"""

import argparse
import compileall
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import pcgbandit_server
from benchmarks.shared_server import Slot, connect, default_trace, serving
from pcgbandit_server.foam import editing
from pcgbandit_server.foam.install import plugin
from pcgbandit_server.foam.install.installation import ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.copying import copy_case
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.sparse.grids import laplacian
from pcgbandit_server.store.records import Status
from pcgbandit_server.store.runs import SOLVE, RunWriter
from pcgbandit_server.tuning.catalogue import OWN, SYMMETRIC_ARMS

ARMS = [*SYMMETRIC_ARMS, OWN]
CAVITY = "incompressible/icoFoam/cavity/cavity"
FIRST_SOLVE = """
import sys
import numpy as np
import scipy.sparse as sp
from pcgbandit_server import BanditSolver

A = sp.load_npz(sys.argv[1])
sys.exit(BanditSolver().solve(A, np.ones(A.shape[0]), rtol=1e-8)[1])
"""


class Wait(NamedTuple):
    """`before` is run ahead of each repeat, and is not timed."""

    what: str
    input: str
    act: Callable[[], object]
    before: Callable[[], object] = lambda: None
    once: bool = False


def process(*words: str | Path) -> Callable[[], object]:
    return partial(subprocess.run, words, check=True, capture_output=True)


def command(*arguments: str | Path) -> Callable[[], object]:
    return process(Path(sys.executable).with_name("pcgbandit"), *arguments)


def install_waits(scratch: Path) -> Iterator[Wait]:
    foam = ensure_installed()
    yield Wait("`--help`", "", command("--help"))
    yield Wait("`install`", "nothing to do", command("install"))
    build = partial(
        plugin.build, scratch / "build", plugin.sources(), foam.openfoam, foam.toolchain
    )
    yield Wait("`install`", "building the whole plugin", build, once=True)
    yield Wait("`env`", "", command("env"))


def editing_waits(scratch: Path) -> Iterator[Wait]:
    small, large, regions, entries = scratch / "small", scratch / "large", 50, 200
    for case in (small, large):
        copy_case(ensure_installed().tutorials / CAVITY, case)
    write_regions(large, regions, entries)
    for case, size in [
        (small, "the cavity tutorial"),
        (large, f"{regions} regions, each including {entries} solver entries"),
    ]:
        yield Wait("`enable`", size, command("enable", case), partial(editing.disable, case))
        yield Wait("`disable`", size, command("disable", case), partial(editing.enable, case))


def results_waits(scratch: Path) -> Iterator[Wait]:
    foam, short, long = ensure_installed(), scratch / "short", scratch / "long"
    solve(foam, prepare(foam, CAVITY, short, steps=100))
    write_store(long, solves=1_000_000, bandits=5, snapshots=20_000)
    for case, size in [(short, "100 steps of the cavity"), (long, "a million solves, 5 bandits")]:
        yield Wait("`inspect`", size, command("inspect", case))
        yield Wait("`inspect --json`", size, command("inspect", case, "--json"))
        write_page = command("inspect", case, "--html", page := case / "page.html")
        write_page()  # Matplotlib's first use also lists the machine's fonts.
        yield Wait("`inspect --html`", f"{size}: {page.stat().st_size / 1e6:.1f} MB", write_page)


def server_waits(scratch: Path) -> Iterator[Wait]:
    trace = default_trace()

    def first_reply() -> None:
        with serving(f"--state={scratch}") as (_, address), connect(address) as socket:
            job = Slot(0, socket, trace)
            job.send()
            job.receive()

    yield Wait("`serve`", "until the first reply", first_reply)


def scipy_waits(scratch: Path) -> Iterator[Wait]:
    for side in (100, 1000):
        sp.save_npz(file := scratch / f"{side}.npz", laplacian(side), compressed=False)
        size = f"import, and a first solve of {side**2:,} unknowns"
        yield Wait("`BanditSolver`", size, process(sys.executable, "-c", FIRST_SOLVE, file))


GROUPS = {
    "install": install_waits,
    "editing": editing_waits,
    "results": results_waits,
    "server": server_waits,
    "scipy": scipy_waits,
}


def write_regions(case: Path, regions: int, entries: int) -> None:
    """Each region includes a file of its own, in which every second entry copies the one before."""
    settings = "    solver GAMG;\n    smoother DIC;\n    tolerance 1e-7;\n    relTol 0.01;\n"
    solvers = "".join(
        f"Y{i}\n{{\n{settings}}}\n\nY{i}Final\n{{\n    $Y{i};\n    relTol 0;\n}}\n\n"
        for i in range(entries // 2)
    )
    for region in range(regions):
        (folder := case / f"system/part{region}").mkdir()
        (folder / "solvers").write_text(solvers)
        (folder / "fvSolution").write_text('solvers\n{\n    #include "solvers"\n}\n')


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

    with closing(RunWriter(case, "synthetic")) as writer:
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


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(wait: Wait) -> tuple[float, float]:
    """Seconds by the clock, and of CPU."""
    wait.before()
    clock, cpu = time.perf_counter(), children_cpu()
    wait.act()
    return time.perf_counter() - clock, children_cpu() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if not set(given.groups) <= GROUPS.keys() or given.repeats < 1:
        parser.error(f"choose among {', '.join(GROUPS)}, with at least one repeat")
    # An installed package has its bytecode, so a checkout must not be compiled at every start.
    compileall.compile_dir(Path(pcgbandit_server.__file__).parent, quiet=1)
    print("| Wait | Input | Seconds | CPU seconds |\n|---|---|---|---|")
    for group in given.groups:
        with tempfile.TemporaryDirectory() as scratch:
            for wait in GROUPS[group](Path(scratch)):
                samples = [timed(wait) for _ in range(1 if wait.once else given.repeats)]
                clock, cpu = map(median, zip(*samples, strict=True))
                print(f"| {wait.what} | {wait.input} | {clock:.2f} | {cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
