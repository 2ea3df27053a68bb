"""Live: the learner against the best pinned arm, by the audit's clock.

    python -m benchmarks.learning FOLDER [CASE ...] [--repeats 3] [--finalists 3]

Every fast arm is pinned for one run, and the best few are then repeated beside the default learner.
The slow arms are sampled in one short run. Finished runs are kept in FOLDER and not repeated, so
the command can be stopped and given again; `benchmarks.replay` reads the same folder.
"""

import argparse
import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.controls import end_after
from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install import Installation, ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.service.store import read_runs, store_folder
from pcgbandit_server.tuning import priors
from pcgbandit_server.tuning.catalogue import ARMS, FAST_ARMS, PAPER_ARMS

CASES = ["boxTurb32", "pitzDaily", "interStefanProblem", "porousDamBreak"]
SAMPLE = "sample"  # the run that draws the slow arms uniformly
SAMPLE_STEPS = 70
CUT_OFF = 1.5  # times the built-in arm's whole run, for a pinned arm


def solve_seconds(run: Path) -> float:
    """By the audit, or infinity for a run that was cut off."""
    return float("inf") if (run / "cut").exists() else sum(s.seconds for s in read_audit(run))


def statistics_of(run: Path) -> dict[int, dict]:
    """The matrix statistics of a run's busiest stream, by the number of solves before them."""
    (stored,) = read_runs(run)
    streams = stored.solves["stream"].tolist()
    busiest = max(set(streams), key=streams.count)
    return {
        event["solves"]: {key: item[key] for key in priors.Statistics._fields}
        for event in stored.events
        for item in event.get("statistics", ())
        if item["stream"] == busiest
    }


class Series:
    """The runs of one case."""

    def __init__(self, foam: Installation, name: str, folder: Path) -> None:
        self.foam, self.name, self.folder = foam, name, folder

    def run(self, label: str, keys: dict[str, str], limit: float | None = None) -> None:
        """Keep only what PCGBandit stored, and the server's CPU time."""
        mesh, work = self.folder / "mesh", self.folder / "work"
        shutil.rmtree(work, ignore_errors=True)
        if not mesh.exists():
            prepare(self.foam, self.name, work, enabled=False).rename(mesh)
        shutil.copytree(mesh, work, symlinks=True, dirs_exist_ok=True)
        enable(work, keys=keys)
        if label == SAMPLE:
            end_after(work, SAMPLE_STEPS)
        kept = self.folder / "unfinished"
        shutil.rmtree(kept, ignore_errors=True)
        store_folder(kept).parent.mkdir(parents=True)
        timer = work / "timed-python"
        timer.write_text(
            f'#!/bin/bash\nTIMEFORMAT="%3U %3S"\n{{ time {shlex.quote(sys.executable)} "$@"; }}'
            f" 2>{shlex.quote(str(self.folder / f'{label}.server'))}\n"
        )
        timer.chmod(0o755)
        environment = {"PCGBANDIT_AUDIT": "PCGBandit", "PCGBANDIT_PYTHON": str(timer)}
        outcome = solve(self.foam, work, environment, limit=limit, check=limit is None)
        store_folder(work).rename(store_folder(kept))
        (kept / ("wall" if outcome.ok else "cut")).write_text(str(outcome.seconds))
        kept.rename(self.folder / label)
        shutil.rmtree(work)

    def schedule(self, options: argparse.Namespace) -> Iterator[tuple]:
        """The arguments of each `run`. Later ones depend on the results of earlier ones."""
        builtin = FAST_ARMS[0].name
        yield "default.0", {}
        yield f"{builtin}.0", {"arm": builtin}
        limit = CUT_OFF * float((self.folder / f"{builtin}.0/wall").read_text()) + 1
        statistics = priors.Statistics(
            **next(iter(statistics_of(self.folder / "default.0").values()))
        )
        for name in options.arms or [arm.name for arm in FAST_ARMS] + ["own"]:
            if priors.usable(ARMS[name], statistics, 1):
                yield f"{name}.0", {"arm": name}, limit
        finalists = sorted(self.pinned(), key=lambda a: solve_seconds(self.folder / f"{a}.0"))
        for repeat in range(1, options.repeats):
            yield f"default.{repeat}", {}
            for name in finalists[: options.finalists]:
                yield f"{name}.{repeat}", {"arm": name}
        if options.slow:
            slow = " ".join([*(arm.name for arm in PAPER_ARMS), "own"])
            yield SAMPLE, {"arms": f"({slow})", "randomUniform": "yes"}
            yield "paper.0", {"arms": "paper"}

    def pinned(self) -> list[str]:
        """The arms that have a run."""
        return [name for name in ARMS if (self.folder / f"{name}.0").exists()]

    def runs(self, label: str) -> list[Path]:
        """The repeats of one contender."""
        return [path for path in sorted(self.folder.glob(f"{label}.[0-9]")) if path.is_dir()]

    def seconds(self, label: str) -> float:
        """The median over the repeats."""
        return median(map(solve_seconds, self.runs(label) or [None])) if self.runs(label) else 0

    def row(self) -> str:
        """A line of the table."""
        most = max(len(self.runs(name)) for name in self.pinned())
        best = min((a for a in self.pinned() if len(self.runs(a)) == most), key=self.seconds)
        shares = []
        for run in self.runs("default"):
            server = sum(map(float, Path(f"{run}.server").read_text().split()[-2:]))
            plugin = float(read_runs(run)[0].solves["overhead"].sum())
            shares.append((plugin / solve_seconds(run), server / solve_seconds(run)))
        audits = [read_audit(run) for run in self.runs("default")]
        cells = [self.name, len(audits[0]), best, f"{self.seconds(best):.2f}"]
        cells += [f"{self.seconds(x) / self.seconds(best):.3f}" for x in ("default", "paper")]
        cells += [f"{100 * median(column):.2f} %" for column in zip(*shares, strict=True)]
        cells.append(sum(solve.missed for audit in audits for solve in audit))
        return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--arms", nargs="+", help="pin these, not every fast arm and own")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--finalists", type=int, default=2, help="pinned arms that are repeated")
    parser.add_argument(
        "--no-slow", dest="slow", action="store_false", help="skip the paper's arms"
    )
    parser.add_argument("--seconds", type=float, default=1e9, help="start no run after this long")
    options = parser.parse_args()

    foam, start = ensure_installed(), time.monotonic()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # the server shares the solver's core
    rows = []
    for name in options.cases:
        series = Series(foam, name, options.folder.resolve() / Path(name).name)
        for label, *arguments in series.schedule(options):
            if (series.folder / label).exists():
                continue
            if time.monotonic() - start > options.seconds:
                sys.exit("Stopped early. Give the same command again to go on.")
            series.run(label, *arguments)
            print(f"{name} {label}: {solve_seconds(series.folder / label):.3f} s", flush=True)
        rows.append(series.row())
    print("| Case | Solves | Best arm | Its seconds | Default | Paper | Plugin | Server | Missed |")
    print("|---" * 9 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
