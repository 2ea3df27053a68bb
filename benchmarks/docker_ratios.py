"""Compares the speed-up over each case's own solver in the Docker image with the native one.

python -m benchmarks.docker_ratios [CASE=END_TIME ...] [--repeats 2]

Each figure is one `pcgbandit compare`, which runs the own solver and PCGBandit in turn.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from pcgbandit_server.report.comparison import COMPARISON_FILE, OURS, OWN

# Short, so that the four take minutes. Learning is a larger share here than in a whole run.
WINDOWS = ("boxTurb32=0.15", "pitzDaily=0.001", "interStefanProblem=1.4", "porousDamBreak=0.003")


def solve_seconds(case: str, end_time: str, docker: bool) -> tuple[float, float, int]:
    """In the own solver and in PCGBandit, and the number of steps."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(Path(sys.executable).with_name("pcgbandit")), "compare", case]
        command += ["--end-time", end_time, "--output", folder, *["--docker"] * docker]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        result = json.loads(next(Path(folder).rglob(COMPARISON_FILE)).read_text())
    if result["missed"][OURS]:
        sys.exit(f"{case}: {result['missed'][OURS]} solves missed their tolerance")
    steps = result["steps"]
    return sum(steps[OWN]), sum(steps[OURS]), len(steps[OURS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("windows", nargs="*", metavar="CASE=END_TIME", default=WINDOWS)
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    print(f"{'case':20}{'to':>7}{'steps':>7}{'where':>8}{'own s':>9}{'ours s':>9}{'ratio':>7}")
    for case, _, end_time in (window.partition("=") for window in given.windows):
        for docker in (False, True) * given.repeats:
            own, ours, steps = solve_seconds(case, end_time, docker)
            row = f"{case:20}{end_time:>7}{steps:7}{'Docker' if docker else 'native':>8}"
            print(f"{row}{own:9.3f}{ours:9.3f}{own / ours:7.2f}", flush=True)


if __name__ == "__main__":
    main()
