"""Relaxation sweeps, compiled by PyAMG, and the preconditioners made of them."""

import numpy as np
import scipy.sparse as sp
from pyamg import amg_core

from pcgbandit_server.sparse.fcg import Preconditioner


def sweep(
    matrix: sp.csr_array, x: np.ndarray, rhs: np.ndarray, omega: float = 1, backward: bool = False
) -> None:
    """One SOR sweep in place, on contiguous arrays of one type and 32-bit indices.

    This calls the kernels because `pyamg.relaxation.relaxation.sor` ignores `omega` in symmetric
    sweeps, and its checks cost more than a small sweep.
    """
    rows = (len(x) - 1, -1, -1) if backward else (0, len(x), 1)
    if omega == 1:
        amg_core.gauss_seidel(matrix.indptr, matrix.indices, matrix.data, x, rhs, *rows)
    else:
        amg_core.sor_gauss_seidel(matrix.indptr, matrix.indices, matrix.data, x, rhs, *rows, omega)


def ssor(matrix: sp.csr_array, omega: float = 1, sweeps: int = 1) -> Preconditioner:
    def apply(residual: np.ndarray) -> np.ndarray:
        x = np.zeros(len(residual))
        for _ in range(sweeps):
            sweep(matrix, x, residual, omega)
            sweep(matrix, x, residual, omega, backward=True)
        return x

    return apply


def jacobi(matrix: sp.csr_array, sweeps: int = 1) -> Preconditioner:
    inverse = 1 / matrix.diagonal()

    def apply(residual: np.ndarray) -> np.ndarray:
        x = inverse * residual
        for _ in range(sweeps - 1):
            x += inverse * (residual - matrix @ x)
        return x

    return apply
