"""Counts the installed tutorials on which `pcgbandit compare --steps 5` works.

python -m benchmarks.compare_tutorials results.json [--minutes 20] [--again failed]

A tutorial is a folder with an Allrun. Cheap ones come first, one at a time, and the results file
lets a later call go on where this one stopped. All limits are in CPU time, so that a busy machine
gives the same counts.
"""

import argparse
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.tutorial_sweep.candidates import guess_cells
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.logs import end_of
from pcgbandit_server.foam.running.parallel import mpi_environment
from pcgbandit_server.report.comparison import COMPARISON_FILE
from tests.support.yielding import yielding

STEPS, SCRIPT_SECONDS = 5, 20
# A step of an optimisation is a whole cycle, of two steady solutions with thousands of iterations.
CYCLE_ITERATIONS = 5
WORKS, FAILED = "works", "failed"
BROKEN = "its own Allrun fails here too"
SLOW_SCRIPT, SLOW_SOLVER = "does not reach its solver in time", "cut off while solving"
# Refusals that name a cause in the case itself
CAUSES = {
    "nothing to switch": r"Nothing was written\. (Choose with|No fvSolution)|no iterative linear",
    "needs --fields": r"solved none of the switched fields",
    "starts no solver": r"ended without starting",
    "several coupled solvers": r"couples several solvers",
    "compiles code, as root may not": r"administrator rights",
}


def tutorials(foam: Installation) -> list[str]:
    """Less the scripts that only run whole families of other tutorials, and templates."""
    folders = [
        script.parent
        for script in foam.tutorials.rglob("Allrun")
        if Case.all_in(script.parent)
        and "foamRunTutorials" not in script.read_text()
        and "setups.orig" not in script.parts
    ]
    folders.sort(key=lambda path: (guess_cells(path) * len(Case.all_in(path)), path))
    folders.sort(key=lambda path: (path / "system/optimisationDict").exists())  # Many, and alike
    return [str(folder.relative_to(foam.tutorials)) for folder in folders]


def with_short_cycles(tutorial: Path, folder: Path) -> Path:
    """The tutorial itself, or a copy of an optimisation whose cycles have few iterations."""
    settings = tutorial / "system/optimisationDict"
    if not settings.exists() or "steadyOptimisation" not in settings.read_text():
        return tutorial
    copy = shutil.copytree(tutorial, folder / "short" / tutorial.name)
    for file in copy.glob("system/optimisationDict*"):
        short = re.sub(r"(n(Initial)?Iters\s+)\d+", rf"\g<1>{CYCLE_ITERATIONS}", file.read_text())
        file.write_text(short)
    return copy


def cpu_seconds(root: int) -> float:
    """Of a process and all below it, with those that have ended."""
    children, ticks = defaultdict(list), {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            words = file.read_text().rpartition(")")[2].split()
            children[int(words[1])].append(pid := int(file.parent.name))
            ticks[pid] = sum(map(int, words[11:15]))
    family = [root]
    for pid in family:
        family += children[pid]
    return sum(ticks.get(pid, 0) for pid in family) / os.sysconf("SC_CLK_TCK")


def watched(
    foam: Installation, command: list, folder: Path, stop: Callable[[float], bool]
) -> tuple[int | None, float]:
    """Its exit status, or None if `stop` ended it by its CPU seconds, and those seconds."""
    spent, stopped, started = 0.0, False, time.monotonic()
    environment = mpi_environment(yielding(foam))
    with (
        (folder / "said").open("w") as said,
        subprocess.Popen(
            command, stdout=said, stderr=said, env=environment, start_new_session=True
        ) as job,
    ):
        while not (ended := os.wait4(job.pid, os.WNOHANG))[0]:
            with suppress(OSError), open(os.pidfd_open(job.pid)) as end:
                select.select([end], [], [], 1)
            spent = max(spent, cpu_seconds(job.pid))
            waiting = time.monotonic() - started > 60 + 30 * spent  # For a companion process
            if not stopped and (stopped := waiting or stop(spent)):
                os.killpg(job.pid, signal.SIGTERM)
    return None if stopped else ended[1], max(spent, ended[2].ru_utime + ended[2].ru_stime)


def solves_by_itself(foam: Installation, name: str, folder: Path) -> tuple[bool, float]:
    """Whether the tutorial's Allrun gets through its steps and one time step without us."""
    tutorial = foam.tutorials / name
    top = tutorial.parent if (tutorial.parent / "Allrun").exists() else tutorial
    copy = shutil.copytree(top, folder / "plain", symlinks=True) / tutorial.relative_to(top)

    def solved() -> bool:
        logs = filter(Path.is_file, copy.rglob("log.*Foam*"))
        return any(re.search("Solving for(.|\n)*ExecutionTime", end_of(log)) for log in logs)

    spent = watched(foam, [copy / "Allrun"], folder, lambda t: t > SCRIPT_SECONDS or solved())[1]
    fatal = any("FOAM FATAL" in end_of(log) for log in copy.rglob("log.*") if log.is_file())
    return solved() and not fatal, spent


def judge(foam: Installation, name: str, folder: Path, most: float) -> dict[str, Any]:
    def said() -> str:
        return (folder / "said").read_text(errors="replace")

    def solving() -> bool:
        return bool(re.search("^(Solving|Decomposing|Reconstructing)", said(), re.MULTILINE))

    command = [Path(sys.executable).with_name("pcgbandit"), "compare", f"--steps={STEPS}"]
    command += [with_short_cycles(foam.tutorials / name, folder), f"--output={folder}/out"]
    status, cpu = watched(
        foam, command, folder, lambda t: t > (most if solving() else SCRIPT_SECONDS)
    )
    if status is None:
        return {"cpu": cpu, "verdict": SLOW_SOLVER if solving() else SLOW_SCRIPT}
    if status == 0:
        stored = json.loads(next(folder.rglob(COMPARISON_FILE)).read_text())
        steps = list(stored["stepsTaken"].values())
        return {
            "cpu": cpu,
            "verdict": WORKS if max(steps) <= STEPS else FAILED,  # A steady case may end sooner.
            "steps": steps,
            "judged": any(each["agreement"] != "unknown" for each in stored["differences"]),
            "beyond": [each for each in stored["differences"] if each["agreement"] == "beyond"],
        }
    detail = said()[-1500:]
    if cause := next((cause for cause, text in CAUSES.items() if re.search(text, detail)), ""):
        return {"cpu": cpu, "verdict": cause, "detail": detail}
    solves, more = solves_by_itself(foam, name, folder)
    return {"cpu": cpu + more, "verdict": FAILED if solves else BROKEN, "detail": detail}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--minutes", type=float, default=20, help="of CPU, for this call")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, for one tutorial")
    parser.add_argument("--again", action="append", default=[], help="repeat those with a verdict")
    given = parser.parse_args()
    foam, left = ensure_installed(), 60 * given.minutes
    results = json.loads(given.results.read_text()) if given.results.exists() else {}
    names = tutorials(foam)
    for name in names:
        if left > 0 and (name not in results or results[name]["verdict"] in given.again):
            with tempfile.TemporaryDirectory() as folder:
                results[name] = judge(foam, name, Path(folder), given.seconds)
            left -= results[name]["cpu"]
            print(
                f"{results[name]['verdict']:12} {results[name]['cpu']:5.1f} s  {name}", flush=True
            )
            given.results.write_text(json.dumps(results, indent=1))
    verdicts = Counter(results.get(name, {}).get("verdict", "not tried") for name in names)
    for verdict, count in verdicts.most_common():
        print(f"{count:4} {verdict}")
    beyond = sum(bool(each.get("beyond")) for each in results.values())
    print(f"{beyond:4} of those that work have a field beyond the stock solvers' spread")


if __name__ == "__main__":
    main()
