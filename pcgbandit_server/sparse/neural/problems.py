"""Random systems `-div(a grad u) = f` to train and test on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.grids import diffusion_matrix, nodes

GRIDS = range(4, 1025)


def random_field(n: int, rng: np.random.Generator) -> np.ndarray:
    """The paper's random trigonometric polynomial, on all (n + 2) x (n + 2) nodes."""
    k = np.arange(5)
    weights = (rng.normal(size=(5, 5)) + 1j * rng.normal(size=(5, 5))) / np.sqrt(2)
    waves = np.exp(2j * np.pi * np.outer(nodes(n), k))
    return (waves @ (weights / (1 + k + k[:, None]) ** 2) @ waves.T).real


def _two_materials(field: np.ndarray) -> np.ndarray:
    return np.where(field > np.median(field), 100.0, 1.0)


COEFFICIENTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "poisson": np.ones_like,
    "diffusion": lambda field: 10 + field,
    "contrast": _two_materials,
}


@dataclass(frozen=True)
class System:
    coefficient: np.ndarray
    matrix: sp.csr_array
    rhs: np.ndarray
    guess: np.ndarray


def check_problem(problem: str, grid: int) -> None:
    if problem not in COEFFICIENTS:
        raise UserError(f"There is no problem {problem!r}. Choose from {', '.join(COEFFICIENTS)}.")
    if grid not in GRIDS:
        raise UserError(f"A grid has {GRIDS[0]} to {GRIDS[-1]} nodes a side, not {grid}.")


def systems(problem: str, grid: int, count: int, seed: int, *, training: bool) -> Iterator[System]:
    """Training and test systems come from separate random streams, whatever their seeds."""
    check_problem(problem, grid)
    rng = np.random.default_rng([seed, training])
    for _ in range(count):
        coefficient = COEFFICIENTS[problem](random_field(grid, rng))
        rhs = random_field(grid, rng)[1:-1, 1:-1].ravel() / (grid + 1) ** 2
        yield System(coefficient, diffusion_matrix(coefficient), rhs, rng.normal(size=grid**2))
