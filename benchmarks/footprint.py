"""The memory that a run holds at its peak, and the bytes that its solves move to and from it.

python -m benchmarks.footprint peak cavity3D --steps 10
python -m benchmarks.footprint traffic cavity3D --resolution 0.92 --steps 10

`traffic` needs valgrind, and is some fifty times as slow as the run itself.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.solvers import rivals
from benchmarks.solvers.timing import Result, time_run
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.case import Case
from tests.support import trials

OURS = "PCGBandit"
# A core's share of a full node
CACHE_BYTES, BYTES_PER_SECOND, LINE_BYTES = 4 << 20, 4e9, 64
CALLGRIND = ["valgrind", "--tool=callgrind", "--cache-sim=yes", "--simulate-wb=yes"]
CALLGRIND += [f"--LL={CACHE_BYTES},16,{LINE_BYTES}", "--callgrind-out-file=callgrind.out"]
CALLGRIND += ["--compress-strings=no", "--compress-pos=no"]
# Misses of the last level, and the lines that they write back
TRAFFIC = ("ILmr", "DLmr", "DLmw", "ILdmr", "DLdmr", "DLdmw")
# An equation's calls that make its solver, or run it
EQUATION = re.compile(r"Foam::fvMatrix<(\w+)")
SOLVER = re.compile(r"lduMatrix::solver::New|::solve\(Foam::Field<double>&")


def contenders(
    foam: Installation, meshed: Path, stock: list[str], keys: dict[str, str]
) -> Iterator[tuple[str, Callable[[], Path]]]:
    """Each one's name, and what makes a copy of the case for it."""
    yield OURS, lambda: trials.copy(meshed, meshed.with_name("run"), keys, switch="all")
    own = time_run(foam, trials.copy(meshed, meshed.with_name("run"), switch="none"))
    for pair in stock:
        by_kind = {name in rivals.SYMMETRIC: name for name in pair.split(",")}

        def copy(by_kind: dict[bool, str] = by_kind) -> Path:
            return rivals.stock_copy(meshed, own, lambda e: by_kind.get(e.symmetric, rivals.OWN))[0]

        yield pair, copy


def run(foam: Installation, case: Path, wrapper: list[str]) -> int:
    """Returns the largest resident size of the solver's process, in bytes."""
    with (case / "log").open("w") as log:
        process = subprocess.Popen(
            [*wrapper, Case(case).application],
            cwd=case,
            env=foam.environment,
            stdout=log,
            stderr=log,
        )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit((case / "log").read_text()[-2000:])
    return 1024 * usage.ru_maxrss


def traffic_of(profile: Path) -> dict[str, int]:
    """The bytes of the solves of scalar equations, and of the others."""
    moved, events, caller, callee = {"scalar": 0, "vector": 0}, [], "", ""
    with profile.open() as lines:
        for line in lines:
            key, _, value = line.partition("=")
            if line.startswith("events:"):
                events = line.split()[1:]
            caller, callee = value if key == "fn" else caller, value if key == "cfn" else callee
            if key == "calls" and (equation := EQUATION.search(caller)) and SOLVER.search(callee):
                inclusive = dict(zip(events, map(int, next(lines).split()[1:]), strict=False))
                kind = "scalar" if equation[1] == "double" else "vector"
                moved[kind] += LINE_BYTES * sum(inclusive.get(event, 0) for event in TRAFFIC)
    return moved


def describe_traffic(moved: dict[str, int], alone: Result) -> str:
    """On a full node, solves take the longer of their time alone and that of their bytes."""
    total = sum(moved.values())
    seconds = sum(each.cpu for each in alone.solves)
    return (
        f"{total / 1e9:.2f} GB ({', '.join(f'{k} {n / 1e9:.2f}' for k, n in moved.items())}), "
        f"{seconds:.2f} s alone, {max(seconds, total / BYTES_PER_SECOND):.2f} s on a full node"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("measure", choices=["peak", "traffic"])
    add("case", help="a bundled case, or the folder of a meshed one")
    add("--steps", type=int, default=10)
    add("--resolution", type=float)
    add("--stock", nargs="*", default=["GAMG"], help="solvers, as SYMMETRIC[,ASYMMETRIC]")
    options, foam = parser.parse_args(), ensure_installed()
    # The learner must not see valgrind's clock.
    keys = {"deterministic": "yes"} if options.measure == "traffic" else {}
    with tempfile.TemporaryDirectory() as scratch:
        meshed = Path(scratch, "meshed")
        if Path(options.case).is_dir():
            Case(Path(options.case)).clone(meshed).end_after(options.steps)
        else:
            size = {"steps": options.steps, "resolution": options.resolution}
            prepare(foam, options.case, meshed, enabled=False, **size)
        for name, copy in contenders(foam, meshed, options.stock, keys):
            case = copy()
            if options.measure == "peak":
                result = f"{run(foam, case, []) / 2**20:.0f} MiB"
            else:
                run(foam, case, CALLGRIND)
                moved = traffic_of(case / "callgrind.out")
                shutil.rmtree(case)
                result = describe_traffic(moved, time_run(foam, copy()))
            shutil.rmtree(case, ignore_errors=True)
            print(f"{name:28} {result}", flush=True)


if __name__ == "__main__":
    main()
