"""Turning what a caller passes into the arrays that the solvers take, or a clear error."""

import math
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.fcg import norm


class InvalidSystem(UserError, ValueError):
    """Also a ValueError, which is what SciPy's solvers raise."""


def as_csr(matrix: Any) -> sp.csr_array:
    """Square CSR in float64, which is all that products need. It may be the caller's own."""
    if not (sp.issparse(matrix) or isinstance(matrix, np.ndarray)):
        raise InvalidSystem(
            f"A is a {type(matrix).__name__}. Preconditioners need its entries: "
            "pass a SciPy sparse matrix."
        )
    shape = matrix.shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InvalidSystem(f"A has shape {shape}. Pass a square matrix with at least one row.")
    if matrix.dtype.kind not in "fiub":
        raise InvalidSystem(f"A holds {matrix.dtype} values. Pass a real matrix.")
    if getattr(matrix, "format", None) == "csr" and matrix.dtype == np.float64:
        return matrix
    return sp.csr_array(matrix, dtype=float)


def as_matrix(matrix: Any) -> sp.csr_array:
    """Also with sorted 32-bit indices, for set-ups and sweeps. The caller's is never changed."""
    matrix = as_csr(matrix)
    if matrix.indices.dtype == np.int32 and matrix.has_canonical_format:
        return matrix
    matrix = matrix.copy()
    if max(matrix.nnz, matrix.shape[0]) >= 2**31:
        raise InvalidSystem("A has 2^31 entries or more, which PyAMG and SuperLU cannot index.")
    matrix.sum_duplicates()
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    return matrix


def as_vector(name: str, values: Any, rows: int) -> np.ndarray:
    """A vector or a column as a float64 vector. It may be the caller's own."""
    vector = np.asarray(values)
    if vector.shape not in ((rows,), (rows, 1)):
        raise InvalidSystem(f"{name} has shape {vector.shape}, but A needs ({rows},).")
    if vector.dtype.kind not in "fiub":
        raise InvalidSystem(f"{name} holds {vector.dtype} values. Pass real numbers.")
    return vector.astype(float, copy=False).ravel()


def check_matrix(matrix: sp.csr_array) -> None:
    """Refuse what CG cannot solve, as far as a few passes over the entries can tell."""
    if not np.isfinite(matrix.data).all():
        raise InvalidSystem("A holds a NaN or an infinity. Check how it was assembled.")
    diagonal = matrix.diagonal()
    if not (diagonal.min() > 0 or diagonal.max() < 0):
        raise InvalidSystem(
            "A is not definite: its diagonal has a zero, or both signs. "
            "Use scipy.sparse.linalg.minres or spsolve."
        )
    # On the matrix scaled to a unit diagonal. The bound lets single-precision rounding pass.
    scale = abs(diagonal) ** -0.5
    probe = scale * np.random.default_rng(0).uniform(-1, 1, len(diagonal))
    if abs(scale * (matrix @ probe - probe @ matrix)).max() > 1e-5:
        raise InvalidSystem("A is not symmetric. Use scipy.sparse.linalg.bicgstab or gmres.")


def start(
    matrix: sp.csr_array, b: Any, x0: Any, rtol: float, atol: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The right-hand side, first guess, first residual and target, by SciPy's conventions."""
    if not (0 <= rtol < math.inf and 0 <= atol < math.inf):
        raise InvalidSystem(f"rtol is {rtol} and atol {atol}. Both must be finite, and 0 or more.")
    rows = matrix.shape[0]
    rhs = as_vector("b", b, rows)
    x = np.zeros(rows) if x0 is None else as_vector("x0", x0, rows).copy()
    size = norm(rhs)
    if not 1e-140 < size < 1e140:
        if rhs.any():
            raise InvalidSystem(
                "b holds a NaN or an infinity, or its norm is beyond 1e-140 to 1e140. "
                "Check how it was assembled, or rescale it."
            )
        x[:] = 0
    residual = rhs - matrix @ x
    if not norm(residual) < math.inf:
        check_matrix(matrix)
        raise InvalidSystem("x0 holds a NaN or an infinity, or A @ x0 overflows. Leave x0 out.")
    return rhs, x, residual, max(rtol * size, atol)


def iteration_limit(maxiter: int | None, default: int) -> int:
    if maxiter is not None and not maxiter >= 1:
        raise InvalidSystem(f"maxiter is {maxiter}. Pass 1 or more, or leave it out.")
    return default if maxiter is None else maxiter


def unit_context(context: float, bounds: tuple[float, float]) -> float:
    """A context's place between its bounds, from 0 to 1. One beyond them counts as at the end."""
    low, high = bounds
    if not -math.inf < low < high < math.inf:
        raise InvalidSystem(f"context_range is {bounds}. Pass two finite numbers, lowest first.")
    if not (isinstance(context, Real) and math.isfinite(context)):
        raise InvalidSystem(f"context is {context!r}. Pass one finite number.")
    return min(max((float(context) - low) / (high - low), 0.0), 1.0)
