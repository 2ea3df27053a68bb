"""Live: the learner against the best pinned arm, by CPU time.

    python -m benchmarks.learning [CASE ...] [--learners 3] [--arms NAME ...] [--busy]
    python -m benchmarks.learning interStefanProblem --overhead
    python -m benchmarks.learning --fields

Each of replay/cases.py runs once. Every system is solved by several default learners and by the
arms that were best in the case's recorded trace, pinned. So all see the same systems and machine.
"""

import argparse
import compileall
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median

import numpy as np

import pcgbandit_server
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.runs import read_runs
from pcgbandit_server.tuning.catalogue import FAST_ARMS
from tests.support.recorded import load_trace

from .replay.cases import CASES, HARD, Small, scalars
from .replay.race import AUDIT, race

BUILTIN = FAST_ARMS[0].name
RIGHT = 1.25  # times the best arm's cost, within which a leader counts as right
PINNED = 3  # of the trace's best arms, beside the built-in one


def timed_server(folder: Path) -> dict[str, str]:
    """An environment whose private server writes its CPU times to `folder`."""
    compileall.compile_dir(pcgbandit_server.__path__[0], quiet=2)  # as an installation does
    python = folder / "timed-python"
    command = [sys.executable, "-P", Path(__file__).with_name("timed_server.py"), folder / "times"]
    python.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    python.chmod(0o755)
    return {"PCGBANDIT_PYTHON": str(python)}


def server_times(folder: Path) -> tuple[float, ...]:
    """Seconds to start, seconds of answering, and the number of reports."""
    return tuple(map(float, (folder / "times").read_text().split()))


def raced(foam: Installation, name: str, options: argparse.Namespace) -> list[object]:
    """A row of the table. The learners share the server's time for answering."""
    trace = load_trace(name)
    arms = [BUILTIN, *(options.arms or sorted(trace.solve, key=trace.total)[:PINNED])]
    learners = [f"default{seed}" for seed in range(options.learners)]
    contenders = dict.fromkeys(learners, "") | {arm: f"arm {arm};" for arm in arms}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        case, kept = CASES[name].prepare(foam, folder / "case"), (options.keep or folder) / name
        race(foam, CASES[name], case, contenders, kept, timed_server(folder))
        (run,), audit, answering = read_runs(kept), read_audit(kept), server_times(folder)[1]
    seconds: dict[str, Counter] = defaultdict(Counter)
    for audited in audit:
        field, contender = audited.field.rsplit(".:", 1)
        seconds[field][contender] += audited.cpu
    whole = sum(seconds.values(), Counter())
    best = min(arms, key=whole.__getitem__)
    each = [(whole[learner] + answering / len(learners)) / whole[best] for learner in learners]

    field = max(seconds, key=lambda field: seconds[field][BUILTIN])
    least = min(seconds[field][arm] for arm in arms)
    wrong = {arm for arm in arms if seconds[field][arm] > RIGHT * least}
    streams, named = (
        [x for e in run.events for x in e.get(key, ())] for key in ("streams", "arms")
    )
    waits = []
    for learner in learners:
        ids = [stream["id"] for stream in streams if stream["field"] == f"{field}.:{learner}"]
        solves = run.solves[np.isin(run.solves["stream"], ids)]
        solves = solves[solves["step"] > CASES[name].turn]
        right = [arm["id"] for arm in named if arm["name"] in {*arms} - wrong]
        waits.append(np.append((solves["ticket"] == 0) & np.isin(solves["arm"], right), 1).argmax())
    kind = ("hard" if name in HARD else "ordinary") + ", held out" * CASES[name].held_out
    cells = [name, kind, len(audit) // len(contenders), f"`{best}`", f"{whole[best]:.2f}"]
    cells += [f"{whole[BUILTIN] / whole[best]:.2f}"]
    cells += [f"{mean(each):.2f} ({min(each):.2f} to {max(each):.2f})", f"{median(waits):.0f}"]
    return [*cells, sum(audited.missed for audited in audit)]


def overhead(foam: Installation, name: str, small: Small, keys: dict[str, str]) -> list[object]:
    """A row of the table: the CPU time that is not solving, for one default learner alone."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        case = small.prepare(foam, folder / "case")
        enable(case, keys=keys)
        solve(foam, case, AUDIT | timed_server(folder))
        (run,), total = read_runs(case), sum(audited.cpu for audited in read_audit(case))
        start, answering, reports = server_times(folder)
    inside = run.solves["overhead"][1:].sum()  # the first solve starts the server
    shares = (inside, answering, inside + answering, start)
    streams = [stream for event in run.events for stream in event.get("streams", ())]
    cells = [name, len({stream["field"] for stream in streams}), f"{total:.2f}", f"{reports:.0f}"]
    return cells + [f"{1e3 * seconds:.0f} ms, {100 * seconds / total:.1f} %" for seconds in shares]


def print_row(cells: list[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(titles: str) -> None:
    print(f"| {titles.replace(';', ' |')} |\n" + "|---" * (titles.count(";") + 1) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--arms", nargs="+", help="pin these instead")
    parser.add_argument("--learners", type=int, default=3, help="default learners in the race")
    parser.add_argument("--keep", type=Path, help="a folder for the races' records")
    parser.add_argument("--busy", action="store_true", help="share one core with another process")
    parser.add_argument("--overhead", action="store_true", help="measure that instead")
    parser.add_argument("--fields", action="store_true", help="the same, with 300 fields")
    options = parser.parse_args()

    foam = ensure_installed()
    if options.overhead or options.fields:
        print_head("Case; Fields; Seconds; Reports; Plugin; Server; Both; Server's start")
        if options.fields:
            for name, keys in {"shared": {}, "separate": {"preconditioner": "separate"}}.items():
                print_row(overhead(foam, name, scalars(300), keys))
            return
        for name in options.cases:
            print_row(overhead(foam, name, CASES[name], {}))
        return
    print_head(
        "Case; Kind; Solves; Best arm; Seconds; Built-in; Learner; Right leader after; Missed"
    )
    with ExitStack() as stack:
        if options.busy:
            os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
            hog = subprocess.Popen([sys.executable, "-c", "while True: bytearray(1 << 24)"])
            stack.enter_context(hog)
            stack.callback(hog.kill)
        for name in options.cases:
            print_row(raced(foam, name, options))


if __name__ == "__main__":
    main()
