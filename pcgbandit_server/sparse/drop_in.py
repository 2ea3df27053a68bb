"""A function that stands in for `scipy.sparse.linalg.cg`, and keeps a BanditSolver behind it."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse.solver import WARM_CONTEXTS, BanditSolver

_local = threading.local()


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[np.ndarray], object] | None = None,
) -> tuple[np.ndarray, int]:
    """As `BanditSolver.solve`, so `A` need not be symmetric or definite.

    Each place that calls it has a solver of its own in each thread, and the last few are kept. A
    `LinearOperator` has no entries to precondition with, and goes to SciPy's `cg`.
    """
    options: dict[str, Any] = {"rtol": rtol, "atol": atol, "maxiter": maxiter, "M": M}
    if not sp.issparse(A) and hasattr(A, "matvec"):
        from scipy.sparse import linalg

        return linalg.cg(A, b, x0, callback=callback, **options)
    caller, solvers = sys._getframe(1), vars(_local).setdefault("solvers", {})
    place = caller.f_code.co_filename, caller.f_lineno
    solver = solvers.pop(place, None) or BanditSolver()
    try:
        return solver.solve(A, b, x0, callback=callback, **options)
    finally:
        solvers[place] = solver
        if len(solvers) > WARM_CONTEXTS:
            del solvers[next(iter(solvers))]
