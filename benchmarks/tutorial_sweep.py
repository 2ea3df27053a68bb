"""Run a few steps of every installed tutorial that meshes in time, and count those that fail with
PCGBandit but not with their own solvers: `python -m benchmarks.tutorial_sweep results.json`.

Every iterative entry is switched. Each tutorial runs with the defaults, and again with arms drawn
at random. Stock runs only if one of these fails or misses a tolerance. Cheap tutorials come first,
and the results file lets a later call go on where this one stopped.
"""

import argparse
import json
import math
import re
import shutil
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.logs import tail
from pcgbandit_server.store.records import Status
from tests.support import trials
from tests.support.yielding import yielding

VARIANTS = {"default": {}, "random": {"deterministic": "yes", "randomUniform": "yes"}}
PASSED, ONLY_WE, STOCK_TOO = "passed", "only we fail", "stock fails too"
BLOCK = re.compile(r"hex\s*\([^)]*\)\s*\w*\s*\(\s*(\S+)\s+(\S+)\s+([^\s)]+)\s*\)")


def guess_cells(case: Path) -> float:
    text = "".join(file.read_text(errors="replace") for file in case.rglob("blockMeshDict*"))
    blocks = ([int(n) if n.isdecimal() else 20 for n in found] for found in BLOCK.findall(text))
    refined = any(case.rglob("snappyHexMeshDict*")) or any(case.rglob("refineMeshDict*"))
    return (sum(map(math.prod, blocks)) or 20_000) + 150_000 * refined


def tutorials(foam: Installation) -> list[str]:
    cases = [file.parents[1] for file in foam.tutorials.rglob("system/controlDict")]
    solved = re.compile(r"^application\s+\w+Foam\s*;", re.MULTILINE)
    cases = [case for case in cases if solved.search((case / "system/controlDict").read_text())]
    return [str(case.relative_to(foam.tutorials)) for case in sorted(cases, key=guess_cells)]


def judge(foam: Installation, name: str, folder: Path, options: argparse.Namespace) -> dict:
    try:
        meshed = prepare(
            foam,
            name,
            folder / "meshed",
            steps=options.steps,
            ranks=options.ranks,
            enabled=False,
            limit=options.mesh_seconds,
        )
        set_entries(meshed / "system/controlDict", {"writeFormat": "binary", "functions": None})
        if not shutil.which(Case(meshed).application, path=foam.environment["PATH"]):
            return {"verdict": "solver not installed"}
        if not trials.iterative_entries(meshed):
            return {"verdict": "no iterative solver"}
    except (UserError, OSError) as error:
        verdict = "slow to mesh" if "was stopped after" in str(error) else "does not mesh"
        return {"verdict": verdict, "detail": str(error)[-600:]}

    def run(label: str, keys: dict[str, str] | None) -> trials.Trial:
        case = meshed.with_name(label)
        trials.copy(meshed, case, keys, switch="none" if keys is None else "all")
        return trials.run(foam, case, limit=options.run_seconds, check=False)

    stock, result = None, dict[str, Any](verdict=PASSED, solves=0, rescued=[])
    for label, keys in VARIANTS.items():
        try:
            ours = run(label, keys)
        except UserError as error:
            return {"verdict": "enable refuses", "detail": str(error)}
        result["solves"] += len(ours.ours)
        result["rescued"] += [
            [label, field, arm, status.name.lower(), count]
            for (field, arm, status), count in ours.endings.items()
            if status > Status.CAPPED and arm != "own"
        ]
        if ours.warnings:
            result["warnings"] = ours.warnings
        if ours.outcome.ok and not ours.missed:
            continue
        stock = stock or run("stock", None)
        if not stock.outcome.ok:
            verdict = "slow to solve" if stock.outcome.timed_out else STOCK_TOO
            return {"verdict": verdict, "detail": tail(stock.outcome.log)}
        if not ours.outcome.ok or ours.missed - stock.missed:
            missed = sorted(ours.missed - stock.missed)
            detail = f"{label}: missed {missed}" if ours.outcome.ok else tail(ours.outcome.log, 40)
            return result | {"verdict": ONLY_WE, "detail": detail}
    return result if result["solves"] else {"verdict": "no iterative solver"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--mesh-seconds", type=float, default=20)
    parser.add_argument("--run-seconds", type=float, default=60)
    parser.add_argument("--minutes", type=float, default=math.inf, help="start none after this")
    parser.add_argument("--only", default="", help="a pattern for the tutorials' paths")
    parser.add_argument("--again", nargs="*", default=[], help="verdicts to try again")
    options = parser.parse_args()

    foam, deadline = yielding(ensure_installed()), time.monotonic() + 60 * options.minutes
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    names = [name for name in tutorials(foam) if re.search(options.only, name)]
    lock = threading.Lock()

    def note(name: str, result: dict) -> None:
        with lock:
            results[name] = result
            draft = options.results.with_suffix(".part")
            draft.write_text(json.dumps(results, indent=1))
            draft.replace(options.results)

    def attempt(name: str) -> None:
        due = name not in results or results[name]["verdict"] in options.again
        if due and time.monotonic() < deadline:
            note(name, {"verdict": "interrupted"})
            with tempfile.TemporaryDirectory(prefix="pcgbandit-sweep-") as folder:
                note(name, judge(foam, name, Path(folder), options))
            print(f"{results[name]['verdict']:22}{name}", flush=True)

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(attempt, names))

    counts = Counter(results.get(name, {"verdict": "not tried"})["verdict"] for name in names)
    print(*(f"{count:5} {verdict}" for verdict, count in counts.most_common()), sep="\n")
    print(f"{sum(result.get('solves', 0) for result in results.values())} solves were audited")
    raise SystemExit(counts[ONLY_WE] > 0)


if __name__ == "__main__":
    main()
