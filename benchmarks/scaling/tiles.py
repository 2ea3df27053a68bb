"""Decomposed systems for job.hpp, which mirrors them in the sides of their box for more ranks."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy.sparse as sp

CUBE_PART = (20, 20, 25)
PARTS = 8
REDUCTION = 1e-6


@dataclass(frozen=True)
class Tile:
    """`cuts` are the parts' first rows, and the end. With no `rhs`, the job invents one."""

    matrix: sp.csr_array
    cuts: np.ndarray
    reduction: float = REDUCTION
    sides: list[np.ndarray] = field(default_factory=list)  # the row behind each face
    rhs: np.ndarray = field(default_factory=lambda: np.empty(0))
    guess: np.ndarray = field(default_factory=lambda: np.empty(0))

    def write(self, path: Path) -> None:
        arrays = [[len(self.cuts) - 1, self.reduction]]
        for first, end in pairwise(self.cuts):
            inner = sp.triu(self.matrix[first:end, first:end], 1, format="csr").tocoo()
            patches = self._patches(first, end)
            arrays += [inner.row, inner.col, inner.data, self.matrix.diagonal()[first:end]]
            arrays += [self.rhs[first:end], self.guess[first:end], list(patches)]
            arrays += [array for patch in patches.values() for array in patch]
        np.concatenate([np.r_[len(array), array] for array in arrays], dtype=float).tofile(path)

    def _patches(self, first: int, end: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        own, patches = self.matrix[first:end].tocoo(), {}
        row, part = own.row + first, np.searchsorted(self.cuts, own.col, "right") - 1
        # Both sides of a patch list its faces in the same order.
        order = np.lexsort((np.maximum(row, own.col), np.minimum(row, own.col)))
        for across in np.unique(part[(own.col < first) | (own.col >= end)]):
            faces = order[part[order] == across]
            patches[across] = own.row[faces], -own.data[faces]
        # A cell is coupled to its mirror image as it is to its neighbours, on average.
        mean = self.matrix.diagonal() / (np.diff(self.matrix.indptr) - 1)
        for side, rows in enumerate(self.sides):
            if len(mine := rows[(first <= rows) & (rows < end)]):
                patches[-1 - side] = mine - first, mean[mine]
        return patches


def closed(couplings: sp.csr_array) -> sp.csr_array:
    """The Laplacian with these couplings' sizes, and no fixed value."""
    sizes = abs(couplings - sp.diags_array(couplings.diagonal()))
    return sp.csr_array(sp.diags_array(sizes.sum(axis=1)) - sizes)


def cube() -> Tile:
    """Equal cells in 2 x 2 x 2 parts."""
    shape = tuple(2 * side for side in CUBE_PART)
    at, size = np.indices(shape), np.prod(CUBE_PART)
    blocks, within = zip(*(divmod(at[d], CUBE_PART[d]) for d in range(3)), strict=True)
    number = size * np.ravel_multi_index(blocks, (2, 2, 2), order="F")
    number += np.ravel_multi_index(within, CUBE_PART, order="F")
    low, high = (
        np.concatenate([np.delete(number, end, d).ravel() for d in range(3)]) for end in (-1, 0)
    )
    faces = sp.csr_array((np.ones(len(low)), (low, high)), (number.size,) * 2)
    sides = [np.sort(number.take(end, d), None) for d in range(3) for end in (0, -1)]
    return Tile(closed(faces + faces.T), size * np.arange(PARTS + 1), sides=sides)


def write_pair(tile: Tile, folder: Path) -> None:
    """The first solve stops soon after its set-up. The second has a matrix with other values."""
    replace(tile, reduction=0.9).write(folder / "first.tile")
    replace(tile, matrix=tile.matrix * 1.001).write(folder / "second.tile")
