"""The factorisations of libraries, as preconditioners. Each is imported when it is first used."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse.fcg import Preconditioner

HAS_CHOLMOD = find_spec("sksparse") is not None
# A diagonal entry stays the pivot down to this share of its column, which keeps the fill low.
PIVOT_THRESHOLD = 0.01
SINGULAR_SHIFT = 1e-13  # Of each row's size: enough that no pivot is exactly zero


def _ordering(matrix: sp.csr_array, symmetric: bool) -> dict[str, Any]:
    if not matrix.diagonal().all():
        return {}
    threshold = 0 if symmetric else PIVOT_THRESHOLD
    options = {"SymmetricMode": True}
    return {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": threshold, "options": options}


def complete(matrix: sp.csr_array, symmetric: bool = True) -> Preconditioner:
    """SuperLU. `symmetric` also means a diagonal of one sign, and then there is no pivoting."""
    from scipy.sparse.linalg import splu

    ordering = _ordering(matrix, symmetric)
    try:
        return splu(matrix.tocsc(), **ordering).solve
    except RuntimeError:  # Exactly singular. The system may have solutions all the same.
        sizes = np.ravel(abs(matrix).sum(axis=1))
        shift = sp.diags_array(SINGULAR_SHIFT * np.where(sizes > 0, sizes, sizes.max()))
        return splu((matrix + shift).tocsc(), **ordering).solve


def incomplete(matrix: sp.csr_array, symmetric: bool = True) -> Preconditioner:
    from scipy.sparse.linalg import spilu

    return spilu(matrix.tocsc(), drop_tol=1e-3, **_ordering(matrix, symmetric)).solve


class Cholmod:
    """CHOLMOD, for sorted rows. It takes over the ordering of a `former` on the same pattern."""

    factor: Any
    pattern: tuple[np.ndarray, np.ndarray]

    def __init__(self, matrix: sp.csr_array, former: "Cholmod | None" = None) -> None:
        from sksparse import cholmod

        self.sign = np.sign(matrix.diagonal()[0])
        self.pattern = matrix.indices, matrix.indptr
        columns = sp.csc_matrix((self.sign * matrix.data, *self.pattern), matrix.shape)
        current = hasattr(cholmod, "cho_factor")  # scikit-sparse 0.5 renamed everything.
        if former and all(map(np.array_equal, former.pattern, self.pattern)):
            self.factor = former.factor
            (self.factor.factorize if current else self.factor.cholesky_inplace)(columns)
        else:
            self.factor = (cholmod.cho_factor if current else cholmod.cholesky)(columns)
        self.solve = self.factor.solve if current else self.factor.solve_A

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        return self.sign * self.solve(residual)
