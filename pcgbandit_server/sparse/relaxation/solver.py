"""SOR and SSOR-preconditioned CG, and the solver that learns their relaxation factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.bandits.algorithms import ALGORITHMS, make_bandit
from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.fcg import Outcome, flexible_cg, norm
from pcgbandit_server.sparse.smoothers import ssor, sweep

FACTORS = tuple(round(1 + step / 20, 2) for step in range(20))
CONTEXTUAL = ("TsallisINFCB", "ChebCB")
DIVERGED = 1e12  # Growth of the residual that no definite matrix causes


def sor(
    matrix: sp.csr_array, rhs: np.ndarray, x: np.ndarray, omega: float, target: float, limit: int
) -> Outcome:
    norms = [norm(rhs - matrix @ x)]
    while not norms[-1] <= target:
        if not norms[-1] < DIVERGED * norms[0]:
            return Outcome("breakdown", norms)
        if len(norms) > limit:
            return Outcome("stalled", norms)
        sweep(matrix, x, rhs, omega)
        norms.append(norm(rhs - matrix @ x))
    return Outcome("converged", norms)


def ssor_cg(
    matrix: sp.csr_array, rhs: np.ndarray, x: np.ndarray, omega: float, target: float, limit: int
) -> Outcome:
    return flexible_cg(matrix, rhs, x, ssor(matrix, omega), target, limit)


METHODS = {"sor": sor, "ssor-cg": ssor_cg}


class RelaxedSolver:
    """Solves a sequence of symmetric definite systems, drawing each one's relaxation factor.

    After a solve, `omega` and `iterations` tell how it went.
    """

    def __init__(
        self,
        method: str = "ssor-cg",
        learner: str = "TsallisINF",
        *,
        factors: Sequence[float] = FACTORS,
        context_range: tuple[float, float] = (0, 1),
        seed: int | None = None,
    ) -> None:
        for word, table in ((method, METHODS), (learner, ALGORITHMS)):
            if word not in table:
                raise UserError(f"There is no option {word!r}. Choose from {', '.join(table)}.")
        if not (len(factors) and all(0 < factor < 2 for factor in factors)):
            raise UserError("Relaxation converges only with factors between 0 and 2. Pass such.")
        self.method, self.learner, self.context_range = method, learner, context_range
        self.factors = tuple(factors)
        self.bandit = make_bandit(learner, len(factors), seed)
        self.omega, self.iterations = 1.0, 0
        self._total = 0
        self._checked = (0, 0)

    def solve(
        self,
        A: Any,
        b: Any,
        x0: Any = None,
        *,
        rtol: float = 1e-5,
        atol: float = 0.0,
        maxiter: int | None = None,
        context: float | None = None,
    ) -> tuple[np.ndarray, int]:
        """Returns `(x, info)`, as `scipy.sparse.linalg.cg` does."""
        if context is None and self.learner in CONTEXTUAL:
            raise UserError(f"{self.learner} needs a context. Pass one, or use TsallisINF.")
        place = 0.0 if context is None else checks.unit_context(context, self.context_range)
        matrix = checks.as_matrix(A)
        if self._checked != (matrix.shape[0], matrix.nnz):
            checks.check_matrix(matrix)
            self._checked = (matrix.shape[0], matrix.nnz)
        rhs, x, _, target = checks.start(matrix, b, x0, rtol, atol)
        limit = checks.iteration_limit(maxiter, max(10 * len(x), 10_000))
        arm, probability = self.bandit.choose(place)
        self.omega = self.factors[arm]
        outcome = METHODS[self.method](matrix, rhs, x, self.omega, target, limit)
        self.iterations = outcome.iterations
        if outcome.info:
            checks.check_matrix(matrix)
        if self.iterations and outcome.info >= 0:
            # An average solve costs 1/2, the baseline of Tsallis-INF's estimator.
            self._total += self.iterations
            mean = self._total / (self.bandit.rounds + 1)
            self.bandit.update(arm, self.iterations / (2 * mean), probability, place)
        return x, outcome.info
