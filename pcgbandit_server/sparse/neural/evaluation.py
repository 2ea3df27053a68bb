"""Iterations and times of FCG-NO and of the classical preconditioners, on unseen systems."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import perf_counter

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spilu

from pcgbandit_server.sparse.fcg import Outcome, Preconditioner, flexible_cg, norm
from pcgbandit_server.sparse.neural import linear
from pcgbandit_server.sparse.neural.model import MEMORY, Model
from pcgbandit_server.sparse.neural.problems import System
from pcgbandit_server.sparse.smoothers import jacobi, ssor

TOLERANCES = (1e-3, 1e-6, 1e-12)
TIMED_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Method:
    build: Callable[[sp.csr_array], Preconditioner]
    memory: int = MEMORY


@dataclass(frozen=True)
class Score:
    """Over the systems, for each of TOLERANCES. Infinite where a system did not get there."""

    mean: list[float]
    worst: list[float]
    seconds: float  # Mean, to TIMED_TOLERANCE, with the set-up


def fast_poisson(matrix: sp.csr_array, scaled: bool = False) -> Preconditioner:
    """The inverse Laplacian; if `scaled`, between inverse square roots of the diagonal."""
    n = math.isqrt(matrix.shape[0])
    inverse = (1 / linear.squared_wavenumbers(n)).astype(np.float32)
    scale = abs(matrix.diagonal()) ** -0.5 if scaled else 1

    def apply(residual: np.ndarray) -> np.ndarray:
        field = (scale * residual).astype(np.float32).reshape(n, n)
        return scale * linear.convolve(inverse, field).astype(float).ravel()

    return apply


def methods(model: Model, classical: bool = False) -> dict[str, Method]:
    table = {
        model.recipe.NAME: Method(model.preconditioner),
        "untrained": Method(Model.untrained(model.recipe).preconditioner),
        "fast Poisson": Method(fast_poisson, 1),
        "scaled fast Poisson": Method(lambda matrix: fast_poisson(matrix, scaled=True), 1),
        "CG": Method(lambda matrix: np.copy, 1),
    }
    if classical:
        table |= {
            "Jacobi(4)": Method(lambda matrix: jacobi(matrix, 4), 1),
            "GS(1)": Method(ssor, 1),
            "GS(4)": Method(lambda matrix: ssor(matrix, sweeps=4), 1),
            "ILU(1)": Method(lambda matrix: spilu(matrix.tocsc(), fill_factor=1).solve),
            "ILU(8)": Method(lambda matrix: spilu(matrix.tocsc(), fill_factor=8).solve),
        }
    return table


def run(method: Method, system: System, tolerance: float, max_iterations: int) -> Outcome:
    """As in the paper, the tolerance is relative to the first residual."""
    matrix, x = system.matrix, system.guess.copy()
    residual = system.rhs - matrix @ x
    return flexible_cg(
        matrix,
        system.rhs,
        x,
        method.build(matrix),
        tolerance * norm(residual),
        max_iterations,
        memory=method.memory,
        residual=residual,
    )


def iterations(method: Method, system: System, max_iterations: int = 1000) -> list[float]:
    """To each of TOLERANCES, or infinity."""
    norms = np.array(run(method, system, min(TOLERANCES), max_iterations).norms)
    met = [np.flatnonzero(norms <= tolerance * norms[0]) for tolerance in TOLERANCES]
    return [found[0] if len(found) else math.inf for found in met]


def score(method: Method, systems: Iterable[System], max_iterations: int = 1000) -> Score:
    counts, seconds = [], []
    for system in systems:
        counts.append(iterations(method, system, max_iterations))
        began = perf_counter()
        status = run(method, system, TIMED_TOLERANCE, max_iterations).status
        seconds.append(perf_counter() - began if status == "converged" else math.inf)
    return Score(
        np.mean(counts, axis=0).tolist(), np.max(counts, axis=0).tolist(), float(np.mean(seconds))
    )
