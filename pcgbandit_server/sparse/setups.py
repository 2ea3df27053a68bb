"""An arm's preconditioner across solves, and the rule for rebuilding it."""

import math
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.arms import Arm
from pcgbandit_server.sparse.fcg import Outcome, Preconditioner, flexible_cg


class Task(NamedTuple):
    matrix: sp.csr_array
    rhs: np.ndarray
    target: float
    limit: int


@dataclass(slots=True)
class Attempt:
    """What one arm did for one solve. `error` is what its set-up or its application raised."""

    outcome: Outcome
    setup: float = 0.0
    solve: float = 0.0
    error: Exception | None = None


def _decades(initial: float, final: float) -> float:
    return min(max(math.log10(initial) - math.log10(max(final, 1e-300)), 0.01), 16)


class Setup:
    """Rebuilt once the time lost to slower convergence has reached the cost of a rebuild."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.apply: Preconditioner | None = None
        self.cost = 0.0  # Seconds of the last build
        self.rate = math.inf  # Iterations for each decade, when it was new
        self.pace = math.inf  # Seconds for each iteration, at best
        self.lost = 0.0  # Seconds

    def solve(
        self, task: Task, x: np.ndarray, residual: np.ndarray, initial: float, cap: float
    ) -> Attempt:
        """Improve `x`, iterating for `cap` seconds at most. This overwrites `residual`."""
        attempt = Attempt(Outcome("stalled", [initial]))
        try:
            if self.apply and self.lost < self.cost and self.rate < math.inf:
                # After a sudden change the loss can reach a rebuild's cost within one solve.
                expected = self.rate * _decades(initial, task.target)
                patience = min(int(2 * expected + self.cost / self.pace) + 2, task.limit)
                self._iterate(attempt, task, x, residual, patience, cap)
                if attempt.outcome.status in ("converged", "capped"):
                    return attempt
                residual = task.rhs - task.matrix @ x
            self._build(attempt, task.matrix)
            self._iterate(attempt, task, x, residual, task.limit, cap)
        except checks.InvalidSystem:
            raise
        except Exception as error:  # Of a library or the user's factory: another arm takes over
            self.apply, attempt.error, attempt.outcome.status = None, error, "breakdown"
        return attempt

    @np.errstate(all="ignore")  # A failing arm is told by its status
    def _build(self, attempt: Attempt, matrix: sp.csr_array) -> None:
        began = perf_counter()
        self.apply = None  # Free the old one first
        matrix = checks.as_matrix(matrix)
        checks.check_matrix(matrix)
        self.apply = self.arm.build(matrix)
        self.cost = attempt.setup = perf_counter() - began
        self.rate, self.pace, self.lost = math.inf, math.inf, 0.0

    def _iterate(
        self,
        attempt: Attempt,
        task: Task,
        x: np.ndarray,
        residual: np.ndarray,
        limit: int,
        cap: float,
    ) -> None:
        assert self.apply
        began = perf_counter()
        matrix, rhs, target, _ = task
        with np.errstate(all="ignore"):
            outcome = flexible_cg(
                matrix, rhs, x, self.apply, target, limit, deadline=began + cap, residual=residual
            )
        seconds = perf_counter() - began
        norms, iterations = outcome.norms, outcome.iterations
        attempt.solve += seconds
        attempt.outcome = Outcome(outcome.status, attempt.outcome.norms + norms[1:])
        if outcome.status != "converged":
            self.lost = math.inf
        elif iterations:
            decades = _decades(norms[0], norms[-1])
            self.pace = min(self.pace, seconds / iterations)
            if self.rate == math.inf:
                self.rate = iterations / decades
            excess = iterations - max(self.rate * decades, 1)
            self.lost = max(self.lost + excess * self.pace, 0)
