"""BanditSolver against its own arms, SciPy's CG with Jacobi, and PyAMG set up for each system.

    python benchmarks/bandit_solver.py 142     # a drifting coefficient on 142 x 142 nodes
    python benchmarks/bandit_solver.py CASE    # the systems that a case dumped for p

If the folder CASE does not exist, pitzDaily is first run in it, which dumps 1.6 GB.

All contenders take turns at each system, so a change in the machine's speed hits them alike.
It exits with 1 if a goal is missed.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import pyamg
import scipy.sparse as sp
from scipy.sparse.linalg import cg

from pcgbandit_server import BanditSolver, read_systems
from pcgbandit_server.foam.install.installation import ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.sparse import fcg, setups, solver
from pcgbandit_server.sparse.arms import ARMS
from pcgbandit_server.sparse.grids import diffusion_matrix
from pcgbandit_server.sparse.neural.problems import random_field

OURS = "BanditSolver"


def drifting(n):
    """A coefficient of contrast about 50 and a source, which turn into their opposites in 500."""
    rng = np.random.default_rng(0)
    fields = np.array([random_field(n, rng) for _ in range(4)])
    for step in range(10**6):
        angle = np.pi * step / 500
        exponent, source = np.cos(angle) * fields[::2] + np.sin(angle) * fields[1::2]
        rhs = source[1:-1, 1:-1].ravel()
        yield diffusion_matrix(np.exp(3 * exponent)), rhs, None, 1e-8 * np.linalg.norm(rhs)


def dumped(case, count):
    """The 2-norm must fall by as much as OpenFOAM asked of its own norm."""
    if not case.exists():
        foam = ensure_installed()
        case.mkdir(parents=True)
        solve(
            foam,
            prepare(
                foam, "pitzDaily", case, steps=count // 2, fields=["p"], keys={"dump": str(count)}
            ),
        )
    for system in read_systems(case, "p"):
        matrix, rhs, guess = system
        level, residual = matrix @ np.full(len(rhs), guess.mean()), rhs - matrix @ guess
        initial = abs(residual).sum() / (abs(matrix @ guess - level) + abs(rhs - level)).sum()
        fall = max(system.rel_tol, system.tolerance / initial)
        yield matrix, rhs, guess, fall * np.linalg.norm(residual)


def jacobi_cg(matrix, rhs, guess, rtol, atol):
    return cg(matrix, rhs, guess, rtol=rtol, atol=atol, M=sp.diags_array(1 / matrix.diagonal()))


def set_up_each_time(coarsen):
    def run(matrix, rhs, guess, rtol, atol):
        sign = np.sign(matrix.diagonal()[0])
        tolerance = atol / np.linalg.norm(rhs)
        return coarsen(sign * matrix).solve(
            sign * rhs, guess, tolerance, maxiter=1000, accel="cg", return_info=True
        )

    return run


BASELINES = {  # With how many times slower each should be
    "SciPy CG, Jacobi": (jacobi_cg, 3),
    "PyAMG classical": (set_up_each_time(pyamg.ruge_stuben_solver), 2),
    "PyAMG aggregation": (set_up_each_time(pyamg.smoothed_aggregation_solver), 2),
}


def measure(systems, options, clock):
    learner = BanditSolver(seed=0)
    every_solve = {OURS: learner.solve} | {a: BanditSolver(a).solve for a in options.arms}
    sampled = {name: run for name, (run, _) in BASELINES.items()}
    seconds, overheads, played, previous = defaultdict(list), [], Counter(), None
    for step, (matrix, rhs, guess, target) in enumerate(islice(systems, options.solves)):
        guess = previous if guess is None else guess
        turns = list(every_solve.items())
        turns = turns[step % len(turns) :] + turns[: step % len(turns)]
        if step % options.every == options.every // 2:
            turns += sampled.items()
            # An arm at its best: set up for this very system, and not charged for that.
            for arm in [arm for arm in options.sampled if arm not in options.arms]:
                fresh = BanditSolver(arm)
                fresh.solve(matrix, rhs, guess, rtol=0, atol=target)
                (stream,) = fresh._streams.values()
                spent = fresh.last.seconds - fresh.last.overhead - stream.setups[arm].cost
                seconds[f"{arm}, without set-ups"].append(spent)
        for name, run in turns:
            began = clock()
            x, info = run(matrix, rhs, guess, rtol=0, atol=target)
            seconds[name].append(clock() - began)
            if name in every_solve:
                assert info == 0 and np.linalg.norm(rhs - matrix @ x) <= target, (name, step)
            if name == OURS:
                previous = x
        overheads.append(learner.last.overhead)
        played[learner.last.arm] += 1
    print(f"{len(rhs)} unknowns, {step + 1} solves; played {dict(played)}")
    if options.save:
        learner.save(options.save)
    return seconds, overheads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", help="nodes a side, or a case with dumped systems")
    parser.add_argument("--solves", type=int, default=500)
    parser.add_argument("--arms", nargs="*", default=list(ARMS)[:4], help="run on every system")
    parser.add_argument("--sampled", nargs="*", default=list(ARMS), help="run on the sample")
    parser.add_argument("--every", type=int, default=49, help="the sample, also for baselines")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a shared machine")
    parser.add_argument("--save", help="a folder for `pcgbandit inspect`")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    solver.perf_counter = setups.perf_counter = fcg.perf_counter = clock
    problem = options.problem
    systems = (
        drifting(int(problem))
        if problem.isdecimal()
        else dumped(Path(problem).resolve(), options.solves)
    )
    seconds, overheads = measure(systems, options, clock)

    ratios = {name: np.mean(times) / np.mean(seconds[OURS]) for name, times in seconds.items()}
    print("| Solver | Systems timed | ms a solve | Over BanditSolver |")
    for name, times in seconds.items():
        print(f"| {name} | {len(times)} | {1e3 * np.mean(times):.1f} | {ratios[name]:.2f} |")
    regret = 1 / min((ratios[arm] for arm in options.arms), default=1)
    first, later = overheads[0], np.mean(overheads[1:])
    print(f"{regret:.2f} times the best arm")
    print(f"Overhead: {1e3 * first:.1f} ms in the first call, then a mean of {1e6 * later:.0f} us")
    print(f"Its median: {1e6 * np.median(overheads):.0f} us")
    faster = all(ratios.get(name, goal) >= goal for name, (_, goal) in BASELINES.items())
    return faster and regret <= 1.15 and later < 1e-4


if __name__ == "__main__":
    sys.exit(not main())
