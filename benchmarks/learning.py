"""Live: the learner against the best pinned arm, by the audit's clock.

    python -m benchmarks.learning FOLDER [CASE ...] [--arms NAME ...] [--learners 3] [--paper]
    python -m benchmarks.learning FOLDER interStefanProblem --overhead
    python -m benchmarks.learning FOLDER damBreak3D --refine-from 100 --steps 140

Each case runs once, and every system is solved by each contender (see replay/shadow.C): every arm,
pinned, and several default learners or `arms paper`. All see the same systems and the same machine.
A case that FOLDER already holds is not run again, and `benchmarks.replay` reads the same folder.
"""

import argparse
import compileall
import os
import shlex
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import numpy as np

import pcgbandit_server
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.editing import enable, set_entries
from pcgbandit_server.foam.install import plugin
from pcgbandit_server.foam.install.home import home
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.runs import read_runs, store_folder
from pcgbandit_server.tuning.catalogue import ARMS, SYMMETRIC_ARMS
from pcgbandit_server.tuning.priors import Statistics, usable

CASES = ["boxTurb32", "pitzDaily", "interStefanProblem", "porousDamBreak"]
AUDIT = {"PCGBANDIT_AUDIT": "PCGBandit"}


def shadow_library(foam: Installation) -> Path:
    """Build replay/shadow.C as the plugin is built."""
    folder = home() / "benchmarks" / f"shadow-{foam.folder.name}"
    files = {
        "shadow.C": (Path(__file__).parent / "replay/shadow.C").read_bytes(),
        "Make/files": b"shadow.C\nLIB = $(PCGBANDIT_LIBBIN)/libPCGBandit\n",
        "Make/options": b"EXE_INC = $(PCGBANDIT_CXXFLAGS)\nLIB_LIBS =\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    plugin.build(folder, files, foam.openfoam, foam.toolchain)
    return folder / "lib" / plugin.LIBRARY


def pilot(foam: Installation, case: Path) -> Statistics:
    """One step, to screen the arms: a pinned Cholesky in three dimensions can take hours."""
    enable(case)
    Case(case).end_after(1)
    solve(foam, case)
    found = next(
        event["statistics"][0] for event in read_runs(case)[0].events if "statistics" in event
    )
    return Statistics(*(found[key] for key in Statistics._fields))


def refine_from(case: Path, step: int) -> None:
    """Keep a `dynamicRefineFvMesh` as it is until this step, and then refine it at every one."""
    mesh, time_step = case / "constant/dynamicMeshDict", 0.001
    set_entries(mesh, {"maxRefinement": "1"})
    shutil.copy(mesh, mesh.with_suffix(".later"))
    set_entries(mesh, {"refineInterval": "0"})
    update = f"""{{ refine {{
        type timeActivatedFileUpdate; libs (utilityFunctionObjects);
        fileToUpdate "<constant>/{mesh.name}";
        timeVsFile (({(step - 0.5) * time_step} "<constant>/{mesh.name}.later")); }} }}"""
    entries = {"adjustTimeStep": "no", "deltaT": str(time_step), "functions": update}
    set_entries(case / "system/controlDict", entries)


def race(foam: Installation, name: str, kept: Path, options: argparse.Namespace) -> None:
    """Run the contenders side by side, and keep what PCGBandit stored."""
    contenders = [f"default{seed} {{}}" for seed in range(options.learners)]
    if options.paper:  # apart from the default, which its frequent reports would slow down
        contenders = ["default0 { arms paper; }"]
    with tempfile.TemporaryDirectory() as scratch:
        case = prepare(foam, name, Path(scratch, "case"), steps=options.steps, enabled=False)
        statistics = pilot(foam, shutil.copytree(case, Path(scratch, "pilot"), symlinks=True))
        if options.refine_from:
            refine_from(case, options.refine_from)
        arms = [arm for arm in options.arms if usable(ARMS[arm], statistics, 1)]
        contenders += [f"{arm} {{ arm {arm}; }}" for arm in arms]
        enable(case, keys={"solver": "Shadow", "contenders": f"{{ {' '.join(contenders)} }}"})
        library = shutil.copy(shadow_library(foam), Path(scratch, "libShadow.so"))
        with (case / "system/controlDict").open("a") as controls:
            controls.write(f'\nlibs (PCGBandit "{library}");\n')
        solve(foam, case, AUDIT)
        shutil.copytree(store_folder(case), store_folder(kept))


def ratios(case: Path) -> str:
    """A row of the table: over the best single arm, and over the best arm for each field."""
    audit, seconds, solves = read_audit(case), defaultdict(Counter), defaultdict(Counter)
    for audited in audit:
        field, contender = audited.field.rsplit(":", 1)
        seconds[audited.region, field][contender] += audited.seconds
        solves[audited.region, field][contender] += 1
    finishers = [
        {arm: seconds[key][arm] for arm in ARMS if counts[arm] == counts["default0"]}
        for key, counts in solves.items()
    ]
    whole = sum(seconds.values(), Counter())
    single = {arm: whole[arm] for arm in ARMS if all(arm in field for field in finishers)}
    best, by_field = min(single, key=single.get), sum(min(field.values()) for field in finishers)
    near = [arm for arm in single if arm != best and single[arm] < 1.03 * single[best]]
    each = [whole[name] / single[best] for name in whole if name.startswith("default")]
    cells = [case.name, sum(counts["default0"] for counts in solves.values()), best]
    cells += [" ".join(near), f"{single[best]:.2f}"]
    cells += [f"{mean(each):.3f} ({min(each):.3f} to {max(each):.3f})"]
    cells += [f"{mean(each) * single[best] / by_field:.3f}", sum(a.missed for a in audit)]
    return f"| {' | '.join(map(str, cells))} |"


def change(case: Path, step: int) -> str:
    """For each field, the pinned arms on each side of `step`, and how soon the learners follow.

    A learner has followed once the field is led, for good, by arms within 5 % of its best.
    """
    (run,) = read_runs(case)
    streams, arms = ([x for e in run.events for x in e.get(key, ())] for key in ("streams", "arms"))
    names = np.array([stream["field"].rsplit(".:", 1) for stream in streams])
    fields, solver = names[run.solves["stream"]].T
    rows = ["", "| Field | Contender | Over the best: before | After | Solves until it follows |"]
    rows.append("|---" * 5 + "|")
    for field in sorted({*fields}):
        sides = [(fields == field) & ((run.solves["step"] >= step) == late) for late in (0, 1)]
        if not sides[0].any() or not sides[1].any():
            continue
        early, late = (
            {name: run.solves["seconds"][side & (solver == name)].mean() for name in {*solver}}
            for side in sides
        )
        before, after = (min(side[arm] for arm in side.keys() & ARMS) for side in (early, late))
        good = [arm["id"] for arm in arms if late.get(arm["name"], np.inf) < 1.05 * after]
        for name in sorted(early):
            solves = run.solves[sides[1] & (solver == name)]
            wrong = np.flatnonzero((solves["ticket"] == 0) & ~np.isin(solves["arm"], good))
            wait = wrong.max(initial=-1) + 1
            shown = "" if name in ARMS else f"{wait}" if wait < len(solves) else f"over {wait}"
            ratios = f"{early[name] / before:.2f} | {late[name] / after:.2f}"
            rows.append(f"| {field} | {name} | {ratios} | {shown} |")
    return "\n".join(rows)


def overhead(foam: Installation, name: str, steps: int | None) -> str:
    """A row of the table: what is not solving, for the default alone with its server on its core.

    The plugin's part is by its clock, and the server's is CPU time. Start-up is both sides'.
    """
    compileall.compile_dir(pcgbandit_server.__path__[0], quiet=2)  # as an installation does
    with tempfile.TemporaryDirectory() as scratch:
        case = prepare(foam, name, Path(scratch, "case"), steps=steps)
        python, times = case / "timed-python", case / "server-seconds"
        command = [sys.executable, "-EP", Path(__file__).with_name("timed_server.py"), times]
        # It starts after the first solve, whose time then holds only the plugin's own start-up.
        python.write_text(f'#!/bin/sh\nsleep 0.05\nexec {shlex.join(map(str, command))} "$@"\n')
        python.chmod(0o755)
        solve(foam, case, AUDIT | {"PCGBANDIT_PYTHON": str(python)})
        ready, server, reports = map(float, times.read_text().split())
        solves, audit = read_runs(case)[0].solves, read_audit(case)
    start = ready + audit[0].seconds - solves[0]["setup"] - solves[0]["solve"]
    inside, answers = solves["overhead"][1:].sum(), server - ready
    total = sum(audited.seconds for audited in audit)
    parts = (inside, answers, inside + answers, start, inside + answers + start)
    shares = (f"{1e3 * seconds:.0f} ms, {100 * seconds / total:.1f} %" for seconds in parts)
    return f"| {name} | {total:.2f} s | {reports:.0f} | {' | '.join(shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    serial = [arm.name for arm in SYMMETRIC_ARMS if arm.config["method"] != "boomeramg"]
    parser.add_argument("--arms", nargs="+", default=["own", *serial])
    parser.add_argument("--learners", type=int, default=3, help="default learners in the race")
    parser.add_argument("--paper", action="store_true", help="race `arms paper` instead")
    parser.add_argument("--steps", type=int, help="stop early")
    parser.add_argument("--overhead", action="store_true", help="measure that instead")
    parser.add_argument("--refine-from", type=int, metavar="STEP", help="change the regime there")
    options = parser.parse_args()

    foam = ensure_installed()
    if options.overhead:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        print("| Case | Solves | Reports | Plugin | Answers | Both | Start-up | With start-up |")
        print("|---" * 8 + "|")
        for name in options.cases:
            print(overhead(foam, name, options.steps))
        return
    print("| Case | Solves | Best arm | Within 3 % | Seconds | Learner | By field | Missed |")
    print("|---" * 8 + "|")
    for name in options.cases:
        kept = options.folder / Path(name).name
        if not kept.exists():
            race(foam, name, kept, options)
        print(ratios(kept), flush=True)
        if options.refine_from:
            print(change(kept, options.refine_from))


if __name__ == "__main__":
    main()
