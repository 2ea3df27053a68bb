"""Five-point matrices on the n x n interior nodes of the unit square, with a zero boundary."""

import numpy as np
import scipy.sparse as sp


def nodes(n: int) -> np.ndarray:
    """The n + 2 coordinates along one side, the boundary's included."""
    return np.linspace(0, 1, n + 2)


def faces(coefficient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means of a nodal (n + 2) x (n + 2) coefficient on the faces across each axis."""
    return (
        (coefficient[1:, 1:-1] + coefficient[:-1, 1:-1]) / 2,
        (coefficient[1:-1, 1:] + coefficient[1:-1, :-1]) / 2,
    )


def diffusion_matrix(coefficient: np.ndarray) -> sp.csr_array:
    """`-h^2 div(a grad u)`, for `a` on all (n + 2) x (n + 2) nodes. Rows are in C order."""
    n = len(coefficient) - 2
    across, along = faces(coefficient)
    diagonal = across[1:] + across[:-1] + along[:, 1:] + along[:, :-1]
    far = -across[1:-1].ravel()
    near = np.pad(-along[:, 1:-1], ((0, 0), (0, 1))).ravel()[:-1]
    bands = [far, near, diagonal.ravel(), near, far]
    return sp.diags_array(bands, offsets=[-n, -1, 0, 1, n], format="csr")


def laplacian(n: int) -> sp.csr_array:
    """The matrix with 4 on the diagonal."""
    return diffusion_matrix(np.ones((n + 2, n + 2)))
