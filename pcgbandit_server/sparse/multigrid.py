"""PyAMG's hierarchies, cycled in single precision with Chebyshev smoothing.

PyAMG's own cycle sweeps Gauss-Seidel in double precision and measures the residual twice. As a
preconditioner this one is faster, because SciPy's products have no chain from row to row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyamg
import scipy.sparse as sp
from scipy.linalg import pinvh

from pcgbandit_server.sparse.fcg import Preconditioner, norm

COARSEST = 150  # Rows
LARGEST_DENSE = 600  # Where coarsening stops above this, the last level is only smoothed


def classical(matrix: sp.csr_array) -> Any:
    return pyamg.ruge_stuben_solver(matrix, max_coarse=COARSEST)


def aggregation(matrix: sp.csr_array) -> Any:
    # Local weights need no estimate of a spectral radius, which draws from NumPy's global state.
    return pyamg.smoothed_aggregation_solver(
        matrix,
        strength=("symmetric", {"theta": 0.05}),
        smooth=("jacobi", {"weighting": "local"}),
        improve_candidates=None,
        max_coarse=COARSEST,
    )


def _single(matrix: Any) -> sp.csr_array:
    return sp.csr_array(matrix, dtype=np.float32)


def _smoothing_weights(matrix: sp.csr_array, degree: int) -> list[np.ndarray]:
    """l1-Jacobi steps whose product is the fourth-kind Chebyshev smoother."""
    sums = abs(matrix).sum(axis=1)
    sums[sums == 0] = 1
    roots = np.sin(np.pi * np.arange(degree, 0, -1) / (2 * degree + 1)) ** 2
    return [(1 / (root * sums)).astype(np.float32) for root in roots]


def _coarsest_inverse(matrix: sp.csr_array) -> Any:
    (weights,) = _smoothing_weights(matrix, 1)
    if len(weights) > LARGEST_DENSE:
        return sp.diags_array(weights)
    scale = np.sqrt(np.outer(weights, weights), dtype=float)
    return (scale * pinvh(scale * matrix.toarray(), rtol=1e-11)).astype(np.float32)


def _cycle(levels: list[tuple], inverse: Any, b: np.ndarray) -> np.ndarray:
    if not levels:
        return inverse @ b
    a, restrict, prolong, weights = levels[0]
    x = weights[0] * b
    for weight in weights[1:]:
        x += weight * (b - a @ x)
    x += prolong @ _cycle(levels[1:], inverse, restrict @ (b - a @ x))
    for weight in weights:
        x += weight * (b - a @ x)
    return x


def v_cycle(
    matrix: sp.csr_array, coarsen: Callable[[sp.csr_array], Any], degree: int
) -> Preconditioner:
    diagonal = matrix.diagonal()
    scale = diagonal[abs(diagonal).argmax()]  # Signed, so the scaled matrix is positive definite
    *fine, coarsest = coarsen(sp.csr_array(matrix / scale)).levels
    inverse = _coarsest_inverse(sp.csr_array(coarsest.A))
    levels = []
    for level in fine:
        a = _single(level.A)
        levels.append((a, _single(level.R), _single(level.P), _smoothing_weights(a, degree)))

    def apply(residual: np.ndarray) -> np.ndarray:
        size = norm(residual)
        unit = (residual * (1 / size)).astype(np.float32)
        return np.multiply(_cycle(levels, inverse, unit), size / scale, dtype=float)

    return apply
