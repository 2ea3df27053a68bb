"""The vectors that a matrix nearly annihilates, and those that rule out any solution."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse.checks import InvalidSystem

LARGEST_BLOCK = 8  # As in python/block_matrix.hpp
SAMPLE = 200  # Nodes
SHORTEST_ROWS = 8  # Of a coupled system, on average
# Shares of the diagonal: what a translation may leave, and the least coupling between components
TRANSLATED, COUPLED = 0.05, 0.1
ROUNDING = 1e-14  # Of a sum, as a share of its terms' magnitudes


def detected_block_size(matrix: sp.csr_array) -> int:
    """2 or 3 if rows belong to so many coupled components in turn, and translations are free."""
    rows = matrix.shape[0]
    if matrix.nnz < SHORTEST_ROWS * rows or rows < SAMPLE:
        return 1
    for size in (size for size in (3, 2) if rows % size == 0):
        nodes = np.random.default_rng(0).integers(rows // size, size=SAMPLE)
        first, last = (sp.coo_array(matrix[size * nodes + k]) for k in (0, size - 1))
        diagonal, left, across = (
            abs(np.bincount(first.row, values, SAMPLE))
            for values in (
                first.data * (first.col == size * nodes[first.row]),
                first.data * (first.col % size == 0),
                abs(first.data) * (first.col % size != 0),
            )
        )
        # An anisotropic scalar equation passes those two tests, but its rows reach different nodes.
        reach = np.zeros((2, SAMPLE), int)
        for farthest, sample in zip(reach, (first, last), strict=True):
            np.maximum.at(farthest, sample.row, sample.col // size)
        fits = (left < TRANSLATED * diagonal) & (across > COUPLED * diagonal) & np.equal(*reach)
        if fits.mean() > 0.5:
            return size
    return 1


def near_null_space(matrix: sp.csr_array, vectors: Any, size: Any) -> tuple[int, np.ndarray | None]:
    """The block size and the vectors as columns, or None for the constants of a scalar equation."""
    rows = matrix.shape[0]
    if size is None:
        size = detected_block_size(matrix)
    if not (isinstance(size, Integral) and 1 <= int(size) <= LARGEST_BLOCK and rows % size == 0):
        raise InvalidSystem(
            f"block_size is {size!r}. Pass the unknowns of a node: a whole number up to "
            f"{LARGEST_BLOCK} that divides the {rows} rows."
        )
    if vectors is None:
        return int(size), np.tile(np.eye(int(size)), (rows // size, 1)) if size != 1 else None
    vectors = np.asarray(vectors)
    vectors = vectors[:, None] if vectors.ndim == 1 else vectors
    if vectors.ndim != 2 or len(vectors) != rows or not 1 <= vectors.shape[1] <= LARGEST_BLOCK:
        raise InvalidSystem(
            f"near_null_space has shape {vectors.shape}. "
            f"Pass {rows} rows and at most {LARGEST_BLOCK} columns."
        )
    if vectors.dtype.kind not in "fiub" or not np.isfinite(vectors).all():
        raise InvalidSystem("near_null_space holds other than finite real numbers. Check it.")
    return int(size), np.ascontiguousarray(vectors, float)


def inconsistency(
    matrix: sp.csr_array, rhs: np.ndarray, rtol: float, atol: float, vectors: np.ndarray | None
) -> str:
    """Why no `x` will do, if a `v` with `v @ A = 0` and `v @ b != 0` is easily found."""
    from scipy.sparse.csgraph import connected_components

    sizes = abs(matrix)
    sizes.eliminate_zeros()
    _, part = connected_components(sizes, directed=False)
    size = float(np.linalg.norm(rhs))
    target = max(rtol * size, atol, 100 * ROUNDING * size)
    for vector in (np.ones(len(rhs)), *(() if vectors is None else vectors.T)):
        left, terms = (np.bincount(part, abs(v)) for v in (vector @ matrix, abs(vector) @ sizes))
        sums = np.hypot(*(np.bincount(part, vector * v) for v in (rhs.real, rhs.imag)))
        lengths = np.sqrt(np.bincount(part, vector**2))
        least = np.where(left <= ROUNDING * terms, sums / np.where(lengths > 0, lengths, 1), 0)
        if np.linalg.norm(least) > target:
            rows = np.flatnonzero(part == least.argmax())
            return (
                f"A is singular on {len(rows)} rows, from row {rows[0]}, and b is not in its "
                f"range: no x leaves a residual below {np.linalg.norm(least):.3g}. A boundary "
                "condition is probably missing there. Fix a value, or balance the sources."
            )
    return ""
