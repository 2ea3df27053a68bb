"""Turning what a caller passes into the arrays that the solvers take, or a clear error."""

import math
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.fcg import norm

CSR = (sp.csr_array, sp.csr_matrix)  # Quicker to test for than any sparse matrix
BAD_MATRIX = "A holds a NaN or an infinity. Check how it was assembled."
BAD_INDICES = (
    "A has indices beyond its shape or its arrays, or 2^31 entries or more. "
    "A.check_format() tells more."
)
BAD_RHS = (
    "b holds a NaN or an infinity, or its norm is beyond 1e-140 to 1e140. "
    "Check how it was assembled, or rescale it."
)
BAD_GUESS = "x0 holds a NaN or an infinity, or A @ x0 overflows. Leave x0 out."


class InvalidSystem(UserError, ValueError):
    """Also a ValueError, which is what SciPy's solvers raise."""


def as_csr(matrix: Any, kinds: str = "fiub") -> sp.csr_array:
    """Square CSR in double precision, of one of NumPy's `kinds`. It may be the caller's own."""
    if not (type(matrix) in CSR or sp.issparse(matrix) or isinstance(matrix, np.ndarray)):
        raise InvalidSystem(
            f"A is a {type(matrix).__name__}. Preconditioners need its entries: "
            "pass a SciPy sparse matrix."
        )
    shape = matrix.shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InvalidSystem(f"A has shape {shape}. Pass a square matrix with at least one row.")
    held = matrix.dtype
    if held.kind not in kinds:
        raise InvalidSystem(f"A holds {held} values. Pass a real matrix.")
    wanted = complex if held.kind == "c" else float
    if getattr(matrix, "format", None) == "csr" and held == wanted:
        return matrix
    return sp.csr_array(matrix, dtype=wanted)


def as_matrix(matrix: Any) -> sp.csr_array:
    """Also with sorted 32-bit indices, for set-ups and sweeps. The caller's is never changed."""
    matrix = as_csr(matrix)
    if matrix.indices.dtype == np.int32 and matrix.has_canonical_format:
        return matrix
    return tidied(matrix)


def tidied(matrix: sp.csr_array) -> sp.csr_array:
    """A copy with sorted 32-bit indices and no entry stored twice."""
    matrix = matrix.copy()
    if max(matrix.nnz, matrix.shape[0]) >= 2**31:
        raise InvalidSystem("A has 2^31 entries or more, which cannot be indexed here. Split it.")
    matrix.sum_duplicates()
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    return matrix


def real_form(matrix: sp.csr_array) -> sp.csr_array:
    """What a complex matrix does to a vector's real and imaginary parts, taken in turn."""
    real, imaginary = matrix.data.real, matrix.data.imag
    blocks = np.stack([real, -imaginary, imaginary, real], axis=1).reshape(-1, 2, 2)
    size = 2 * matrix.shape[0]
    return sp.bsr_array((blocks, matrix.indices, matrix.indptr), (size, size)).tocsr()


def as_operator(operator: Any, rows: int) -> Any:
    if getattr(operator, "shape", None) != (rows, rows):
        raise InvalidSystem(f"M is no matrix or LinearOperator of shape {rows, rows}. Pass one.")
    return operator


def _as_numbers(name: str, values: Any, rows: int) -> np.ndarray:
    if type(values) is not np.ndarray:
        try:
            values = np.asarray(values.toarray() if sp.issparse(values) else values)
        except ValueError:
            raise InvalidSystem(f"{name} has rows of unequal length. Pass an array.") from None
    if values.dtype.kind not in "fiubc":
        raise InvalidSystem(f"{name} holds {values.dtype} values. Pass an array of numbers.")
    if values.shape in ((rows, 1), (1, rows)):
        return values.ravel()
    if not (0 < values.ndim <= 2 and len(values) == rows and values.size):
        turn = " Transpose it." * (values.ndim == 2 and values.shape[1] == rows)
        raise InvalidSystem(
            f"{name} has shape {values.shape}, but A needs ({rows},), or ({rows}, k) for k "
            f"systems.{turn}"
        )
    return values


def columns(b: Any, x0: Any, rows: int, kind: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """`b`, which may be the caller's own, and a copy of `x0`. Each system is a row, if several."""
    rhs = _as_numbers("b", b, rows)
    guess = rhs if x0 is None else _as_numbers("x0", x0, rows)
    if guess.shape != rhs.shape:
        raise InvalidSystem(f"x0 has shape {guess.shape}, but b has {rhs.shape}. Make them agree.")
    wanted = complex if "c" in (kind.kind, rhs.dtype.kind, guess.dtype.kind) else float
    rhs = np.ascontiguousarray(rhs.T, wanted)
    return rhs, np.zeros(rhs.shape, wanted) if x0 is None else np.array(guess.T, wanted, order="C")


def as_vector(name: str, values: Any, rows: int) -> np.ndarray:
    """A vector or a column as a float64 vector. It may be the caller's own."""
    vector = _as_numbers(name, values, rows)
    if vector.ndim > 1:
        raise InvalidSystem(f"{name} has shape {vector.shape}, but A needs ({rows},).")
    if vector.dtype.kind == "c":
        raise InvalidSystem(f"{name} holds {vector.dtype} values. Pass real numbers.")
    return vector.astype(float, copy=False).ravel()


def check_matrix(matrix: sp.csr_array) -> None:
    """Refuse what CG cannot solve, as far as a few passes over the entries can tell."""
    if not np.isfinite(matrix.data).all():
        raise InvalidSystem(BAD_MATRIX)
    diagonal = matrix.diagonal()
    if not (diagonal.min() > 0 or diagonal.max() < 0):
        raise InvalidSystem(
            "A is not definite: its diagonal has a zero, or both signs. Use BanditSolver."
        )
    # On the matrix scaled to a unit diagonal. The bound lets single-precision rounding pass.
    scale = abs(diagonal) ** -0.5
    probe = scale * np.random.default_rng(0).uniform(-1, 1, len(diagonal))
    if abs(scale * (matrix @ probe - probe @ matrix)).max() > 1e-5:
        raise InvalidSystem("A is not symmetric. Use BanditSolver.")


def check_tolerances(rtol: float, atol: float) -> None:
    if not (0 <= rtol < math.inf and 0 <= atol < math.inf):
        raise InvalidSystem(f"rtol is {rtol} and atol {atol}. Both must be finite, and 0 or more.")


def start(
    matrix: sp.csr_array, b: Any, x0: Any, rtol: float, atol: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The right-hand side, first guess, first residual and target, by SciPy's conventions."""
    check_tolerances(rtol, atol)
    rows = matrix.shape[0]
    rhs = as_vector("b", b, rows)
    x = np.zeros(rows) if x0 is None else as_vector("x0", x0, rows).copy()
    size = norm(rhs)
    if not 1e-140 < size < 1e140:
        if rhs.any():
            raise InvalidSystem(BAD_RHS)
        x[:] = 0
    residual = rhs - matrix @ x
    if not norm(residual) < math.inf:
        check_matrix(matrix)
        raise InvalidSystem(BAD_GUESS)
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
