"""A trained operator: its file, and its use as a preconditioner. This needs no JAX."""

import io
import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.fcg import Outcome, Preconditioner, flexible_cg, norm
from pcgbandit_server.sparse.neural import linear, nonlinear
from pcgbandit_server.store.files import write_whole

MAX_BYTES = 2**24  # The widest network, with its optimiser's state, takes 12 MiB
MEMORY = 20  # The paper's m_max


@dataclass(frozen=True)
class Recipe:
    """What a model of our linear variant is trained on, and how."""

    FORMAT: ClassVar[str] = "pcgbandit-fcg-no-1"
    NAME: ClassVar[str] = "linear variant"

    problem: str = "poisson"
    grid: int = 32
    loss: str = "notay"
    residuals: str = "krylov"
    systems: int = 32
    steps: int = 1500
    seed: int = 0

    def initial_weights(self) -> linear.Weights:
        return linear.initial_weights(self.seed)


@dataclass(frozen=True)
class NonlinearRecipe(Recipe):
    """Likewise for the published network, which has far more weights to fit."""

    FORMAT: ClassVar[str] = "pcgbandit-fcg-no-2"
    NAME: ClassVar[str] = "nonlinear network"

    systems: int = 128
    steps: int = 4000
    width: int = 12  # What one core trains in about a minute, on grids up to 64

    def initial_weights(self) -> linear.Weights:
        widths = nonlinear.WIDTHS
        if self.width not in widths:
            raise UserError(f"Choose a width of {widths[0]} to {widths[-1]}, not {self.width}.")
        return nonlinear.initial_weights(self.seed, self.width)


NETWORKS: dict[str, type[Recipe]] = {"linear": Recipe, "nonlinear": NonlinearRecipe}


class Model:
    """Calling a model on a matrix gives a `LinearOperator`, so it can be a BanditSolver's arm.

    That of the nonlinear network is linear only in name, and needs a flexible Krylov method.
    """

    def __init__(self, recipe: Recipe, weights: linear.Weights, steps_done: int) -> None:
        self.recipe, self.weights, self.steps_done = recipe, weights, steps_done
        self._filters: dict[int, np.ndarray] = {}

    @classmethod
    def untrained(cls, recipe: Recipe) -> "Model":
        return cls(recipe, recipe.initial_weights(), 0)

    def __call__(self, matrix: Any) -> LinearOperator:
        matrix = five_point(matrix)
        apply = self.preconditioner(matrix)
        transpose = None if isinstance(self.recipe, NonlinearRecipe) else apply
        return LinearOperator(matrix.shape, matvec=apply, rmatvec=transpose, dtype=float)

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
        network = self._network(matrix.diagonal().reshape(n, n))

        def apply(residual: np.ndarray) -> np.ndarray:
            size = norm(residual.ravel())  # The networks are trained on unit residuals
            unit = (residual / (size or 1)).astype(np.float32).reshape(n, n)
            return np.multiply(network(unit).ravel(), size, dtype=float)

        return apply

    def _network(self, diagonal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        if isinstance(self.recipe, NonlinearRecipe):
            return partial(nonlinear.apply, np, self.weights)
        n = len(diagonal)
        if n not in self._filters:
            self._filters = {n: linear.filters(np, self.weights, n)}
        gates = linear.gates(np, self.weights, linear.coefficient_features(diagonal))
        return partial(linear.apply, self._filters[n], gates)

    def save(self, path: str | Path, **extra: Any) -> None:
        recipe = self.recipe
        header = {"format": recipe.FORMAT, "recipe": asdict(recipe), "steps": self.steps_done}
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
        formats = {kind.FORMAT: kind for kind in NETWORKS.values()}
        if header["format"] not in formats:
            raise ValueError(f"its format is {header['format']!r}, not {' or '.join(formats)}")
        recipe = formats[header["format"]](**header["recipe"])
        weights = {}
        for name, expected in recipe.initial_weights().items():
            weights[name] = arrays.pop(name).astype(np.float32)
            if weights[name].shape != expected.shape or not np.isfinite(weights[name]).all():
                raise ValueError(f"{name} is damaged")
        return Model(recipe, weights, int(header["steps"])), arrays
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
