"""Race BanditSolver on sequences of systems, with set-ups and learning included.

    OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 python -m benchmarks.bandit_solver [RACE ...]

It needs scikit-fem, scikit-sparse and petsc4py with hypre. Each contender runs in a process of its
own, and is cut off once it can no longer matter. It exits with 1 if a goal is missed.
"""

import argparse
import multiprocessing
import signal
import sys
from collections import Counter
from functools import partial
from statistics import geometric_mean
from time import perf_counter

import numpy as np

from pcgbandit_server import BanditSolver
from pcgbandit_server.sparse.grids import laplacian

from . import peers
from .sequences import RACES

GOALS = {"drift": 2, "PyAMG": 8, "match": 1 / 1.15}  # Their time over ours
CALL_SECONDS = 30e-6
CUT_OFF = {"PyAMG": 10}  # Times ours
OTHERS_CUT_OFF = 3
FAIR_TRIAL = 3  # Solves


def play(make, sequence, limit, pipe):
    solve, x, times, played = make(), None, [], Counter()
    for matrix, rhs in sequence.systems:
        seconds, left = sum(times), len(sequence.systems) - len(times)
        # It is also cut off if it would be late with all the rest as quick as its quickest so far.
        if len(times) >= FAIR_TRIAL and seconds + left * min(times) > limit:
            return
        signal.setitimer(signal.ITIMER_REAL, max(limit - seconds, 1e-6))  # It ends this process.
        began = perf_counter()
        x = solve(matrix, rhs, x if sequence.warm else None)
        times.append(perf_counter() - began)
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert np.linalg.norm(rhs - matrix @ x) <= sequence.rtol * np.linalg.norm(rhs)
        if hasattr(solve, "solver"):
            played[solve.solver.last.arm] += 1
    pipe.send((sum(times), dict(played)))


def timed(make, sequence, limit):
    """The seconds and our arms, or None for a contender that was cut off."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=play, args=(make, sequence, limit, theirs))
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGALRM):
        sys.exit("A contender failed.")
    return ours.recv() if ours.poll() else None


def race(name, sequence):
    """Each peer's time over ours in its best use, which is a lower bound if it was cut off."""
    seconds, played = timed(partial(peers.ours, sequence), sequence, 1e3)
    ratios, cells = {}, []
    for peer, uses in peers.contenders(sequence).items():
        ratio = CUT_OFF.get(peer, min([OTHERS_CUT_OFF, *ratios.values()]))
        cell = f"{peer} over {ratio:.2f}"
        for use, make in uses.items():
            if result := timed(make, sequence, ratio * seconds):
                ratio = result[0] / seconds
                cell = f"{peer} {ratio:.2f} ({use})"
        ratios[peer] = ratio
        cells.append(cell)
    solves = len(sequence.systems)
    print(f"{name}: {solves} solves of {1e3 * seconds / solves:.1f} ms, {played}", flush=True)
    print("   ", "; ".join(cells), flush=True)
    return ratios


def call_seconds(calls=20_000):
    """The whole of a call with 9 unknowns, whose arithmetic is next to nothing."""
    solver, matrix = BanditSolver(seed=0), laplacian(3)
    sides = np.random.default_rng(0).normal(size=(calls, 9))
    began = perf_counter()
    for rhs in sides:
        solver.solve(matrix, rhs)
    return (perf_counter() - began) / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", help=f"parts of these names: {', '.join(RACES)}")
    wanted = parser.parse_args().races or [""]
    found = {goal: [] for goal in GOALS}
    for name, (goal, make) in RACES.items():
        if any(part in name for part in wanted):
            sequence = make()
            ratios = race(name, sequence)
            found[goal].append(min(ratios.values()))
            found["PyAMG"] += [ratios["PyAMG"]] * (goal == "drift" and sequence.symmetric)
    call = call_seconds()
    print(f"A call takes {1e6 * call:.1f} microseconds")
    met = call <= CALL_SECONDS
    for goal, ratios in found.items():
        if ratios:
            figure = (min if goal == "match" else geometric_mean)(ratios)
            print(f"{goal}: at least {figure:.2f}, and the goal is {GOALS[goal]:.2f}")
            met &= figure >= GOALS[goal]
    return met


if __name__ == "__main__":
    sys.exit(not main())
