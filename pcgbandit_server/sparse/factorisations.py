"""SuperLU's factorisations, set for symmetric definite matrices."""

import scipy.sparse as sp
from scipy.sparse.linalg import spilu, splu

from pcgbandit_server.sparse.fcg import Preconditioner

_SYMMETRIC = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0,
    "options": {"SymmetricMode": True},
}


def complete(matrix: sp.csr_array) -> Preconditioner:
    return splu(matrix.tocsc(), **_SYMMETRIC).solve


def incomplete(matrix: sp.csr_array, droptol: float, fill: float = 10) -> Preconditioner:
    return spilu(matrix.tocsc(), drop_tol=droptol, fill_factor=fill, **_SYMMETRIC).solve
