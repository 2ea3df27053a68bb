"""Seconds in the iterative solves over the first steps of the awkward tutorials, against their own
solvers: `python -m benchmarks.short_runs [NAME ...]`. The goal is at most 1.05 times as long, plus
0.1 s.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.prepare import prepare
from tests.support import trials


def measure(foam: Installation, meshed: Path) -> tuple[float, float, str]:
    with tempfile.TemporaryDirectory() as name:
        own = trials.run(foam, trials.copy(meshed, Path(name, "own"), switch="none"))
        ours = trials.run(foam, trials.copy(meshed, Path(name, "ours"), switch="all"))
        sides = [own.audit, ours.audit]
    before, after = (sum(each.seconds for each in side) for side in sides)
    return before, after, " / ".join(str(sum(each.missed for each in side)) for side in sides)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(trials.AWKWARD))
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    foam = ensure_installed()
    print("| Tutorial | Own, s | PCGBandit, s | Goal met | Missed tolerances, own / PCGBandit |")
    print("|---|---|---|---|---|")
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            tutorial = trials.AWKWARD.get(name, name)
            meshed = prepare(foam, tutorial, Path(folder), steps=options.steps, enabled=False)
            runs = [measure(foam, meshed) for _ in range(options.repeats)]
        own, ours = (statistics.median(run[side] for run in runs) for side in (0, 1))
        met = "yes" if ours <= 1.05 * own + 0.1 else "no"
        print(f"| {name} | {own:.3f} | {ours:.3f} | {met} | {runs[-1][2]} |", flush=True)


if __name__ == "__main__":
    main()
