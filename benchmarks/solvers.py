"""PCGBandit against the stock solvers, BoomerAMG and the published arms, on bundled cases.

python -m benchmarks.solvers pitzDaily boxTurb32 [--ranks 2] [--repeats 3] [--html suite.html]

Every contender runs a whole copy of the case under the audit, which times each solve from outside
and recomputes its residual. Run nothing else meanwhile.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pcgbandit_server import report
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.progress import Progress, Tick
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.runs import read_runs
from tests.support import trials
from tests.support.yielding import yielding

PUBLISHED = ["boxTurb32", "pitzDaily", "interStefanProblem", "porousDamBreak"]
SMOOTHER = "DICGaussSeidel"
STOCK = {
    "PCG+DIC": {"solver": "PCG", "preconditioner": "DIC", "maxIter": "5000"},
    "GAMG": {"solver": "GAMG", "smoother": SMOOTHER, "maxIter": "1000"},
    "PCG+GAMG": {
        "solver": "PCG",
        "preconditioner": f"{{ preconditioner GAMG; smoother {SMOOTHER}; }}",
        "maxIter": "1000",
    },
}
# Each has its keys and its environment.
OTHERS = {
    "BoomerAMG": ({"arm": "boomeramg"}, {}),
    "paper": ({"arms": "paper"}, {}),
    "AVX2": ({}, {"PCGBANDIT_ISA": "avx2"}),
}
# A contender is cut off when, at the same simulated time, it has spent this many times as long as
# the best stock solver so far.
MARGINS = dict.fromkeys(STOCK, 1.25) | {"paper": 5.0}
# BoomerAMG starts slowly, so it goes on until it has spent this many times our whole window's time.
BOOMERAMG_BOUND = 2.2
GRACE_SECONDS = 2.0


@dataclass
class Result:
    times: np.ndarray  # simulated
    spent: np.ndarray  # in the solves up to each
    missed: int
    steps: int
    whole: float | None = None  # None if it was cut off

    @classmethod
    def read(cls, case: Path, whole: float | None = None) -> "Result":
        solves = read_audit(case)
        return cls(
            np.array([each.time for each in solves]),
            np.cumsum([each.seconds for each in solves]),
            sum(each.missed for each in solves),
            len({each.step for each in solves}),
            whole and whole - sum(each.checking for each in solves),
        )

    @property
    def seconds(self) -> float:
        return float(self.spent[-1]) if len(self.spent) else 0.0

    def over(self, other: "Result") -> float:
        """The ratio of solve times, as far as this one ran."""
        if self.whole or not len(self.times):
            return self.seconds / other.seconds
        reached = np.searchsorted(other.times, self.times[-1], side="right")
        return self.seconds / float(other.spent[max(reached - 1, 0)])

    def by_step(self) -> np.ndarray:
        return np.diff(self.spent[np.append(np.diff(self.times) > 0, True)], prepend=0)


class CutOffError(Exception):
    pass


@dataclass
class Referee(Progress):
    beaten: Callable[[Result], bool]
    looked: float = field(default_factory=time.monotonic)

    @contextmanager
    def follow(self, title: str, folder: Path, solving: bool = False) -> Iterator[Tick | None]:
        def tick() -> None:
            if time.monotonic() < self.looked + 1:
                return
            self.looked = time.monotonic()
            if self.beaten(Result.read(folder)):
                raise CutOffError

        yield tick


def run(
    foam: Installation, meshed: Path, name: str, rival: Result | None = None, own: str = ""
) -> tuple[Result, str]:
    """One contender's result and, from our records, the name of the case's own solver.

    The stock solver that is named `own` runs with the tutorial's settings.
    """

    def beaten(so_far: Result) -> bool:
        if name == "BoomerAMG":
            return so_far.seconds > BOOMERAMG_BOUND * rival.seconds
        return so_far.seconds > GRACE_SECONDS and so_far.over(rival) > MARGINS[name]

    keys, environment = OTHERS.get(name, (STOCK.get(name), {}))
    switch = "none" if name == own else "usual"
    case = trials.copy(meshed, meshed.with_name("run"), keys, switch=switch)
    whole, referee = None, Referee(beaten) if rival else None
    with suppress(CutOffError):
        audited = environment | {"PCGBANDIT_AUDIT": "PCG,GAMG,PCGBandit"}
        outcome = solve(foam, case, audited, progress=referee, check=name not in STOCK)
        whole = outcome.seconds if outcome.ok else None
    result = Result.read(case, whole)
    events = [event for each in read_runs(case) for event in each.events]
    streams = [stream for event in events for stream in event.get("streams", ())]
    shutil.rmtree(case)
    ending = f"{result.whole:6.1f} s in all" if whole else f"cut off at step {result.steps}"
    print(f"  {name:10} {result.seconds:7.2f} s in solves, {ending}, {result.missed} missed")
    return result, streams[-1]["own"] if streams else ""


def race(foam: Installation, meshed: Path, options: argparse.Namespace) -> dict[str, list[Result]]:
    """Every contender once, then the default, the best stock solver and `others` in turn."""
    ours, own = run(foam, meshed, "PCGBandit")
    results, best = {"PCGBandit": [ours]}, ""
    for name in options.stock or dict.fromkeys([own, *STOCK]):
        result = run(foam, meshed, name, results[best][0] if best else None, own)[0]
        results[name] = [result]
        if not best or (result.whole and result.seconds < results[best][0].seconds):
            best = name
    rivals = {"BoomerAMG": ours, "paper": results[best][0]}
    again = ["PCGBandit", best, *options.others] * (options.repeats - 1)
    for name in [*options.others, *options.once, *again]:
        results.setdefault(name, []).append(run(foam, meshed, name, rivals.get(name), own)[0])
    return results


def summarise(results: dict[str, list[Result]]) -> dict:
    def median(name: str, what: str) -> float | None:
        runs = results[name]
        finished = all(each.whole for each in runs)
        return statistics.median(getattr(each, what) for each in runs) if finished else None

    ours = results["PCGBandit"]
    typical = sorted(ours, key=lambda result: result.seconds)[len(ours) // 2]
    table = {
        name: {
            "seconds": median(name, "seconds"),
            "whole": median(name, "whole"),
            "ratio": statistics.median(result.over(typical) for result in runs),
            "each": [result.seconds for result in runs],
            "missed": sum(result.missed for result in runs),
            "steps": runs[0].steps,
            "runs": len(runs),
        }
        for name, runs in results.items()
    }
    finished = [
        name for name in table if name not in (*OTHERS, "PCGBandit") and table[name]["whole"]
    ]
    return {"best": min(finished, key=lambda name: table[name]["seconds"]), "contenders": table}


def show(summaries: dict[str, dict]) -> None:
    print(f"\n{'case':26}{'contender':11}{'solves/s':>9}{'whole/s':>9}{'x ours':>8}{'missed':>7}")
    for case, summary in summaries.items():
        for name, row in summary["contenders"].items():
            seconds = f"{row['seconds']:9.2f}{row['whole']:9.1f}" if row["whole"] else "cut off"
            mark = "  best stock" * (name == summary["best"])
            print(f"{case:26}{name:11}{seconds:>18}{row['ratio']:8.2f}{row['missed']:7}{mark}")
    gains = [summary["contenders"][summary["best"]]["ratio"] for summary in summaries.values()]
    print(f"Geometric mean over the best stock solver: {statistics.geometric_mean(gains):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=PUBLISHED, help="NAME, or NAME:STEPS")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--end-time", type=float)
    parser.add_argument("--stock", nargs="+", choices=STOCK, help="these, in this order")
    parser.add_argument("--others", nargs="*", default=["BoomerAMG"], choices=OTHERS)
    parser.add_argument("--once", nargs="*", default=[], choices=OTHERS, help="others, unrepeated")
    parser.add_argument("--meshes", type=Path, help="a folder that keeps the meshed cases")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--html", type=Path, help="performance profiles and break-even curves")
    options = parser.parse_args()

    foam, summaries, curves, cut_off = yielding(ensure_installed()), {}, {}, []
    for case in options.cases:
        name, _, steps = case.partition(":")
        print(case)
        with tempfile.TemporaryDirectory() as scratch:
            kept = (options.meshes or Path(scratch)) / name
            if not kept.exists():
                prepare(foam, name, kept, enabled=False)
            meshed = Path(shutil.copytree(kept, Path(scratch, "meshed"), symlinks=True))
            Case(meshed).set_end(options.end_time, int(steps) if steps else None)
            if options.ranks > 1:
                parallel.decompose(foam, meshed, options.ranks, None)
            results = race(foam, meshed, options)
        summaries[case] = summarise(results)
        curves[case] = {name: runs[0].by_step() for name, runs in results.items() if runs[0].steps}
        cut_off += [(case, name) for name, runs in results.items() if not runs[0].whole]
        if options.json:
            options.json.write_text(json.dumps(summaries, indent=1))
    show(summaries)
    if options.html:
        report.write_suite_page(report.rank_contenders(curves, cut_off=cut_off), options.html)


if __name__ == "__main__":
    main()
