"""An arm's preconditioner across solves, and the rule for rebuilding it."""

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.arms import Arm
from pcgbandit_server.sparse.fcg import Outcome, Preconditioner, flexible_cg

Task = tuple[sp.csr_array, np.ndarray, float, int]  # Matrix, right side, target, most iterations


@dataclass(slots=True)
class Attempt:
    """What one arm did for one solve. `error` is what its set-up or its application raised."""

    outcome: Outcome
    setup: float = 0.0
    solve: float = 0.0
    first: bool = False  # The set-up was not a rebuild
    error: Exception | None = None


class Setup:
    """Rebuilt once the time lost to slower convergence has reached the cost of a rebuild."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.apply: Preconditioner | None = None
        self.cost = 0.0  # Seconds of the last build
        self.rate = 0.0  # Iterations for each decade, when it was new
        self.lost = 0.0  # Seconds
        # After a sudden change the loss can reach a rebuild's cost within one solve.
        self.patience = 0  # Iterations after which it has; 0 for a set-up that has not worked

    def solve(
        self, task: Task, x: np.ndarray, residual: np.ndarray, initial: float, cap: float
    ) -> Attempt:
        """Improve `x`, iterating for `cap` seconds at most. This overwrites `residual`."""
        matrix, rhs, _, limit = task
        attempt = Attempt(Outcome("stalled", [initial]))
        try:
            if self.patience and self.lost < self.cost:
                self._iterate(attempt, task, x, residual, min(self.patience, limit), cap)
                if attempt.outcome.status in ("converged", "capped"):
                    return attempt
                residual = rhs - matrix @ x
            self._build(attempt, matrix)
            self._iterate(attempt, task, x, residual, limit, cap)
        except checks.InvalidSystem:
            raise
        except Exception as error:  # Of a library or the user's factory: another arm takes over
            self.patience, attempt.error, attempt.outcome.status = 0, error, "breakdown"
        return attempt

    @np.errstate(all="ignore")  # A failing arm is told by its status
    def _build(self, attempt: Attempt, matrix: sp.csr_array) -> None:
        began = perf_counter()
        self.apply, self.patience, self.lost = None, 0, 0.0  # Free the old one first
        matrix = checks.as_matrix(matrix)
        checks.check_matrix(matrix)
        self.apply = self.arm.build(matrix)
        attempt.first = not self.cost
        self.cost = attempt.setup = perf_counter() - began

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
                matrix,
                rhs,
                x,
                self.apply,
                target,
                limit,
                deadline=began + cap,
                plateau=self.arm.plateau,
                residual=residual,
            )
        seconds = perf_counter() - began
        norms, iterations = outcome.norms, len(outcome.norms) - 1
        attempt.solve += seconds
        attempt.outcome.status = outcome.status
        attempt.outcome.norms += norms[1:]
        if outcome.status != "converged":
            self.lost = math.inf
        elif iterations:
            decades = min(math.log10(norms[0] / (norms[-1] or 1e-16 * norms[0])), 16)
            if not self.patience:
                self.rate = iterations / max(decades, 0.1)
                self.patience = int(2 * iterations + self.cost * iterations / seconds) + 2
            excess = iterations - max(self.rate * decades, 1)
            self.lost = max(self.lost + excess * seconds / iterations, 0)
