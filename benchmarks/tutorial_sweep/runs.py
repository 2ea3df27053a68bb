"""Runs one case to its end within a limit on CPU time, and sums up what it did."""

import json
import re
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.entries import Symmetry, name_of, symmetry_of
from benchmarks.tutorial_sweep.candidates import may_converge
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.comparing.summary import IDLE_CORE_SHARE
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case, time_folders
from pcgbandit_server.foam.running.logs import end_of, tail
from pcgbandit_server.store.files import write_whole
from pcgbandit_server.store.runs import store_folder
from tests.support.trials import STOCK_SOLVERS

# The log is read ever more seldom, since that costs CPU time too.
POLL_SECONDS, POLL_SHARE = 0.1, 0.1
# What is spent is spent, so a run goes on while the rest fits the limit, up to this many limits.
OVERRUN = 1.5
# A projection is made over at least this much CPU time, and over the later half of the run.
PROJECTION_SECONDS = 0.3
# Steps get longer and solves shorter as a run starts, so the first projections are too high.
EARLY_SLACK_SECONDS = 1.0
# While each time step is this much longer than the last, nothing can be projected.
GROWING_STEP = 1.1
# A steady case usually converges long before its end time.
CONVERGENCE_SLACK = 6
TIME = re.compile(r"\n(?:Time|Iteration) ?[=:] ([-+.\de]+)\n")
CPU_TIME = re.compile(r"\nExecutionTime = ([.\de+]+) s")


@dataclass
class Run:
    """`seconds` went into iterative solves: by the clock, or CPU time if the machine was busy."""

    failure: str  # empty if it reached its end
    projected: float  # CPU seconds, if it was stopped for its cost
    cpu: float
    seconds: float
    steps: int
    solves: int
    bounding: int
    missed: dict[str, int]  # solves that missed their tolerance, by "region/entry"
    symmetric: Symmetry
    warnings: list[str]

    def save(self, case: Path) -> None:
        write_whole(case / "run.json", json.dumps(asdict(self), indent=1).encode())

    @classmethod
    def load(cls, case: Path) -> "Run | None":
        file = case / "run.json"
        return cls(**json.loads(file.read_text())) if file.exists() else None


class Forecast:
    """Projects a run's CPU time from the simulated and the CPU times in its log."""

    def __init__(self, case: Path, limit: float) -> None:
        self.end = Case(case).end_time
        self.limit = limit
        self.slack = CONVERGENCE_SLACK if may_converge(case) else 1
        self.seen: list[tuple[float, float]] = []

    def excess(self, log: Path) -> float:
        """The projected seconds if they are clearly over the limit, and otherwise 0."""
        finished, mark, rest = end_of(log).rpartition("\nExecutionTime")
        times, spent = TIME.findall(finished), CPU_TIME.match(mark + rest)
        if not times or not spent or self.end is None:
            return 0
        steps = np.diff(np.array(times[-3:], float))
        if len(steps) == 2 and steps[1] > GROWING_STEP * steps[0]:
            self.seen.clear()
            return 0
        now, cpu = float(times[-1]), float(spent[1])
        self.seen.append((now, cpu))
        earlier = [each for each in self.seen if each[1] <= min(cpu / 2, cpu - PROJECTION_SECONDS)]
        if not earlier or now <= earlier[-1][0]:
            return 0
        rate = (cpu - earlier[-1][1]) / (now - earlier[-1][0])
        projected = cpu + rate * (self.end - now) / self.slack
        allowed = self.limit * (1 + (EARLY_SLACK_SECONDS / cpu) ** 2) + cpu
        return projected if projected > allowed else 0


def run(foam: Installation, case: Path, limit: float, *, forecast: bool = False) -> Run:
    """Solve `case` and leave only its settings, last fields, log's end and records in it.

    `limit` is in seconds of CPU time on each rank. With `forecast`, a run that is heading
    past them is stopped early.
    """
    name, ranks = Case(case).application, len(Case(case).processors)
    environment = parallel.mpi_environment(foam) if ranks else foam.environment
    environment["PCGBANDIT_AUDIT"] = STOCK_SOLVERS + ",PCGBandit"
    command = [*parallel.mpirun(environment, ranks), name, "-parallel"] if ranks else [name]
    watch, log, projected = Forecast(case, limit), case / "log", 0.0
    before, start = children_cpu(), time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(
            [
                "sh",
                "-c",
                f'ulimit -c 0; ulimit -S -t {OVERRUN * limit:.0f}; exec "$@"',
                "sh",
                *command,
            ],
            cwd=case,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            while not projected:
                try:
                    process.wait(POLL_SECONDS + POLL_SHARE * (time.perf_counter() - start))
                    break
                except subprocess.TimeoutExpired:
                    projected = watch.excess(log) if forecast else 0
        finally:
            process.terminate()
            process.wait()
    wall, cpu = time.perf_counter() - start, (children_cpu() - before) / (ranks or 1)
    failure = tail(log) if process.returncode else ""
    if failure and (cpu >= limit or process.returncode == -signal.SIGXCPU):
        failure, projected = f"stopped after {cpu:.0f} s of CPU time", projected or 1.5 * cpu
    result = _sum_up(case, failure, projected, cpu, min(1, cpu / wall))
    _tidy(case)
    result.save(case)
    return result


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _sum_up(case: Path, failure: str, projected: float, cpu: float, share_of_core: float) -> Run:
    """On a busy machine, other processes get the core mostly inside solves, at system calls."""
    idle = share_of_core >= IDLE_CORE_SHARE
    solves, log = read_audit(case), (case / "log").read_text(errors="replace")
    return Run(
        failure,
        projected,
        cpu,
        seconds=sum(each.seconds if idle else each.cpu for each in solves),
        steps=len({each.step for each in solves}),
        solves=len(solves),
        bounding=len(re.findall(r"^bounding ", log, re.MULTILINE)),
        missed=dict(Counter(name_of(each) for each in solves if each.missed)),
        symmetric=symmetry_of(solves),
        warnings=re.findall(r"Warning : PCGBandit: (.*)", log),
    )


def _tidy(case: Path) -> None:
    for part in [case, *Case(case).processors]:
        for folder in (*time_folders(part)[:-1], part / "constant", part / "dynamicCode"):
            shutil.rmtree(folder, ignore_errors=True)
    (store_folder(case) / "audit.csv").unlink(missing_ok=True)
    (case / "log").write_text(end_of(case / "log"))
