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
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.tutorial_sweep.candidates import guess_cells
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.report.comparison import COMPARISON_FILE
from tests.support.yielding import preload

STEPS, SCRIPT_SECONDS = 5, 20
WORKS, FAILED = "works", "failed"
SLOW_SCRIPT, SLOW_SOLVER = "does not reach its solver in time", "cut off while solving"
# Refusals that name a cause in the case itself
CAUSES = {
    "nothing to switch": r"Nothing was written\. (Choose with|No fvSolution)|no iterative linear",
    "starts no solver": r"ended without starting",
    "several coupled solvers": r"couples several solvers",
}


def tutorials(foam: Installation) -> list[str]:
    """Less the scripts that only run whole families of other tutorials."""
    folders = [
        script.parent
        for script in foam.tutorials.rglob("Allrun")
        if Case.all_in(script.parent) and "foamRunTutorials" not in script.read_text()
    ]
    # Each step of an optimisation is a whole steady solution or two.
    folders.sort(key=lambda path: (any(path.glob("system/optimisationDict")), guess_cells(path), path))
    return [str(folder.relative_to(foam.tutorials)) for folder in folders]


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


def judge(foam: Installation, name: str, folder: Path, most: float) -> dict[str, Any]:
    program, said = Path(sys.executable).with_name("pcgbandit"), folder / "said"
    command = [program, "compare", foam.tutorials / name, f"--steps={STEPS}", f"--output={folder}/out"]
    spent, verdict, started = 0.0, "", time.monotonic()
    with (
        said.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | preload(foam)) as job,
    ):
        while not (ended := os.wait4(job.pid, os.WNOHANG))[0]:
            time.sleep(0.5)
            spent = max(spent, cpu_seconds(job.pid))
            solving = re.search("^(Solving|Decomposing)", said.read_text(errors="replace"), re.M)
            waiting = time.monotonic() - started > 30 + 20 * spent  # For a companion process
            if not verdict and (waiting or spent > (most if solving else SCRIPT_SECONDS)):
                verdict = SLOW_SOLVER if solving else SLOW_SCRIPT
                job.send_signal(signal.SIGTERM)
    result: dict[str, Any] = {"cpu": round(max(spent, ended[2].ru_utime + ended[2].ru_stime), 1)}
    text = said.read_text(errors="replace")
    if verdict:
        return result | {"verdict": verdict}
    if not ended[1]:
        stored = json.loads(next(folder.rglob(COMPARISON_FILE)).read_text())
        beyond = [each for each in stored["differences"] if each["agreement"] == "beyond"]
        judged = any(each["agreement"] != "unknown" for each in stored["differences"])
        steps = list(stored["stepsTaken"].values())
        right = max(steps) <= STEPS  # A steady case may converge sooner.
        return result | {"verdict": WORKS if right else FAILED, "steps": steps, "judged": judged, "beyond": beyond}
    named = (cause for cause, pattern in CAUSES.items() if re.search(pattern, text))
    return result | {"verdict": next(named, FAILED), "detail": text[-1500:]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--minutes", type=float, default=20, help="of CPU, for this call")
    parser.add_argument("--seconds", type=float, default=40, help="of CPU, for one tutorial")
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
            print(f"{results[name]['verdict']:12} {results[name]['cpu']:5} s  {name}", flush=True)
            given.results.write_text(json.dumps(results, indent=1))
    verdicts = Counter(results.get(name, {}).get("verdict", "not tried") for name in names)
    for verdict, count in verdicts.most_common():
        print(f"{count:4} {verdict}")
    beyond = sum(bool(each.get("beyond")) for each in results.values())
    print(f"{beyond:4} of those that work have a field beyond the stock solvers' spread")


if __name__ == "__main__":
    main()
