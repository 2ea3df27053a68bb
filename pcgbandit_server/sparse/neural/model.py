"""A trained operator: its file, and its use as a preconditioner. This needs no JAX."""

import io
import json
import math
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.fcg import Outcome, Preconditioner, flexible_cg, norm
from pcgbandit_server.sparse.neural import network
from pcgbandit_server.store.files import write_whole

FORMAT = "pcgbandit-fcg-no-1"
MAX_BYTES = 2**20
MEMORY = 20  # The paper's m_max


@dataclass(frozen=True)
class Recipe:
    """What a model is trained on, and how."""

    problem: str = "poisson"
    grid: int = 32
    loss: str = "notay"
    residuals: str = "krylov"
    systems: int = 32
    steps: int = 1500
    seed: int = 0


class Model:
    """Calling a model on a matrix gives a `LinearOperator`, so it can be a BanditSolver's arm."""

    def __init__(self, recipe: Recipe, weights: network.Weights, steps_done: int) -> None:
        self.recipe, self.weights, self.steps_done = recipe, weights, steps_done
        self._filters: dict[int, np.ndarray] = {}

    @classmethod
    def untrained(cls, recipe: Recipe) -> "Model":
        return cls(recipe, network.initial_weights(recipe.seed), 0)

    def __call__(self, matrix: Any) -> LinearOperator:
        matrix = five_point(matrix)
        apply = self.preconditioner(matrix)
        return LinearOperator(matrix.shape, matvec=apply, rmatvec=apply, dtype=float)

    def solve(
        self, A: Any, b: Any, x0: Any = None, *, rtol: float = 1e-5, maxiter: int = 1000
    ) -> tuple[np.ndarray, Outcome]:
        matrix = five_point(A)
        rhs, x, _, target = checks.start(matrix, b, x0, rtol, 0)
        apply = self.preconditioner(matrix)
        return x, flexible_cg(matrix, rhs, x, apply, target, maxiter, memory=MEMORY)

    def preconditioner(self, matrix: sp.csr_array) -> Preconditioner:
        """For a matrix that `five_point` accepts."""
        n = math.isqrt(matrix.shape[0])
        if n not in self._filters:
            self._filters = {n: network.filters(np, self.weights, n)}
        filters = self._filters[n]
        features = network.coefficient_features(matrix.diagonal().reshape(n, n))
        gates = network.gates(np, self.weights, features)

        def apply(residual: np.ndarray) -> np.ndarray:
            size = norm(residual.ravel()) or 1  # Keeps single precision in range
            unit = (residual / size).astype(np.float32).reshape(n, n)
            return np.multiply(network.apply(filters, gates, unit).ravel(), size, dtype=float)

        return apply

    def save(self, path: str | Path, **extra: Any) -> None:
        header = {"format": FORMAT, "recipe": asdict(self.recipe), "steps": self.steps_done}
        np.savez(content := io.BytesIO(), header=json.dumps(header), **self.weights, **extra)
        write_whole(Path(path), content.getvalue())

    @classmethod
    def load(cls, path: str | Path) -> "Model":
        return read_checkpoint(Path(path))[0]


def read_checkpoint(path: Path) -> tuple[Model, dict[str, np.ndarray]]:
    """A model, and whatever other arrays were saved with it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds over {MAX_BYTES} bytes")
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}, not {FORMAT!r}")
        weights = {}
        for name, expected in network.initial_weights(0).items():
            weights[name] = arrays.pop(name).astype(np.float32)
            if weights[name].shape != expected.shape or not np.isfinite(weights[name]).all():
                raise ValueError(f"{name} is damaged")
        return Model(Recipe(**header["recipe"]), weights, int(header["steps"])), arrays
    except Exception as error:  # zipfile, zlib, NumPy and json each have their own
        raise UserError(
            f"Cannot read {path} as an FCG-NO model ({error}). "
            "Make one with `pcgbandit neural train`."
        ) from error


def five_point(A: Any) -> sp.csr_array:
    """`A` as CSR, if it is of the kind that the network can be applied to."""
    matrix = checks.as_matrix(A)
    checks.check_matrix(matrix)
    rows = matrix.shape[0]
    n = math.isqrt(rows)
    row, column = matrix.nonzero()
    if n * n != rows or (abs(row // n - column // n) + abs(row % n - column % n) > 1).any():
        raise UserError(
            "An FCG-NO model is for five-point matrices on an n x n grid, numbered line by line, "
            f"and this {rows} x {rows} matrix is not one. Solve it with BanditSolver."
        )
    return matrix
