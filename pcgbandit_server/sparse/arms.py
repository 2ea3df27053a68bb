"""BanditSolver's arms, and what the learner is told to expect of each."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf, log2, sqrt
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import aslinearoperator

from pcgbandit_server.sparse.factorisations import complete, incomplete
from pcgbandit_server.sparse.fcg import Preconditioner
from pcgbandit_server.sparse.multigrid import aggregation, classical, v_cycle
from pcgbandit_server.sparse.smoothers import jacobi, ssor

SAMPLE = 512  # Rows
PLATEAU = 1000  # Iterations without progress. Only weak preconditioners recover from more


class Shape(NamedTuple):
    """What the guesses rest on."""

    rows: int
    nonzeros: int
    width: float  # Of a cut through the matrix's graph, in rows
    dominance: float  # A typical row's: 0 for a Laplacian, 1 for a diagonal matrix

    @classmethod
    def of(cls, matrix: sp.csr_array) -> "Shape":
        rows = matrix.shape[0]
        chosen = np.random.default_rng(0).integers(rows, size=SAMPLE)
        sample = sp.coo_array(matrix[chosen])
        place = np.empty(rows, int)
        place[reverse_cuthill_mckee(matrix, symmetric_mode=True)] = np.arange(rows)
        width = 1.25 * abs(place[chosen[sample.row]] - place[sample.col]).mean()
        sums = np.bincount(sample.row, abs(sample.data), SAMPLE)
        dominance = np.median(2 - sums / abs(sample.data[chosen[sample.row] == sample.col]))
        return cls(rows, matrix.nnz, max(float(width), 1), max(float(dominance), 1e-12))

    def krylov(self) -> float:
        """Jacobi-CG's iterations for a decade, from the graph's length or the dominance."""
        return 0.5 + min(0.4 * self.rows / self.width, 1.2 / sqrt(self.dominance))

    def factor(self) -> tuple[float, float]:
        """A complete factorisation's costs, by the counts of nested dissection."""
        fill = 6 * log2(1 + self.width) + 45 * self.width**2 / self.rows
        setup = 15 * self.rows + 0.15 * self.width**3
        return 0.1 * fill * self.rows / self.nonzeros, setup / self.nonzeros


class Arm(NamedTuple):
    """`guess` gives the costs of a solve and of a set-up, as multiples of `amg`'s."""

    description: str
    build: Callable[[sp.csr_array], Preconditioner]
    guess: Callable[[Shape], tuple[float, float]] = lambda shape: (1, 1)
    traits: Mapping[str, float] = {}
    plateau: float = inf


def _multigrid(
    detail: str, coarsen: Callable[[sp.csr_array], Any], degree: int, cost: float
) -> Arm:
    traits = {"multigrid": 0.5, coarsen.__name__: 0.3, f"degree {degree}": 0.15}
    build = partial(v_cycle, coarsen=coarsen, degree=degree)
    return Arm(f"PyAMG's {detail}", build, lambda shape: (cost, 1), traits, PLATEAU)


def _ssor(omega: float) -> Arm:
    return Arm(
        f"SSOR with factor {omega}",
        lambda matrix: ssor(matrix.copy(), omega),
        lambda shape: (0.3 + 0.12 * shape.krylov(), 0.02),
        {"one level": 0.5, "ssor": 0.3, f"factor {omega}": 0.2},
    )


SAFE = "jacobi"
ARMS = {
    "amg": _multigrid("classical multigrid", classical, 2, 1),
    "amg-light": _multigrid("classical multigrid with less smoothing", classical, 1, 1.05),
    "amg-aggregation": _multigrid("smoothed-aggregation multigrid", aggregation, 2, 1.15),
    "lu": Arm("SuperLU's complete factorisation", complete, Shape.factor, {"lu": 0.6}, PLATEAU),
    "ilu": Arm(
        "SuperLU's incomplete factorisation, drop tolerance 1e-3",
        partial(incomplete, droptol=1e-3),
        lambda shape: (1 + 0.04 * shape.krylov(), max(4, sqrt(shape.factor()[1]))),
        {"ilu": 0.6},
        PLATEAU,
    ),
    "ssor": _ssor(1.0),
    "ssor-1.7": _ssor(1.7),
    SAFE: Arm(
        "the diagonal",
        jacobi,
        lambda shape: (0.1 + 0.13 * shape.krylov(), 0.02),
        {"one level": 0.5, "jacobi": 0.3},
    ),
}


def from_factory(factory: Callable[[Any], Any]) -> Arm:
    """An arm from a function of the matrix that returns an approximate inverse."""

    def build(matrix: sp.csr_array) -> Preconditioner:
        operator = aslinearoperator(factory(matrix.copy()))
        # Copies, because an operator may work in place or hand back its own buffer.
        return lambda residual: np.array(operator.matvec(residual.copy()), float)

    return Arm("a preconditioner of your own", build)
