"""BanditSolver's arms, and what the learner is told to expect of each."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from math import log2, sqrt
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse import factorisations
from pcgbandit_server.sparse.fcg import Preconditioner
from pcgbandit_server.tuning import arm as tuning
from pcgbandit_server.tuning.arm import Config, Counts
from pcgbandit_server.tuning.fast_arms import FAST_ARMS
from pcgbandit_server.tuning.statistics import Statistics

LARGEST_FACTOR = 3e8  # Entries, of which SuperLU holds two in 24 bytes
PLUGIN = {arm.name: arm for arm in FAST_ARMS}


class Structure(IntEnum):
    """As in python/csr_system.hpp. A complex matrix counts as indefinite."""

    SYMMETRIC = 0
    ASYMMETRIC = 1
    INDEFINITE = 2


class Shape(NamedTuple):
    """What the guesses rest on. The statistics' bandwidth is that of a breadth-first order."""

    statistics: Statistics
    structure: Structure
    vectors: int = 0  # In the near-null space, if it is more than the constants

    def factor(self) -> tuple[float, float]:
        """A Cholesky factor's entries and operations, for each entry of the matrix."""
        rows, entries, _, width, *_ = self.statistics
        # On a seven-point grid a breadth-first search runs diagonally, through narrower cuts.
        separator = width * (1.8 if entries < 8 * rows else 1)
        fill = 2.7 * log2(1 + width) + 8.6 * separator**2 / rows + entries / rows / 2
        return fill * rows / entries, max(27 * rows * width, 10 * separator**3) / entries


# From a tidy copy of the matrix, its structure, and any preconditioner that is replaced
Builder = Callable[[sp.csr_array, Structure, Any], Preconditioner]


class Arm(NamedTuple):
    """The core runs the `config`, unless there is a `build`. It takes matrices up to `reach`."""

    description: str
    config: Config
    counts: Callable[[Shape], Counts]
    reach: Structure = Structure.INDEFINITE
    build: Builder | None = None

    def for_learner(self, name: str, shape: Shape) -> tuning.Arm:
        return tuning.Arm(name, self.config, self.description, lambda *_: self.counts(shape))


def _plugin_counts(name: str, shape: Shape) -> Counts:
    counts = PLUGIN[name].counts(PLUGIN[name].config, shape.statistics, 1)
    if PLUGIN[name].config["method"] != "amg":
        return counts._replace(obstacle="its sweeps are for scalar equations" * bool(shape.vectors))
    if shape.vectors:
        return _aggregation_counts(shape)._replace(obstacle="it is amg-aggregation here")
    return counts._replace(per_decade=counts.per_decade * (1.5 if shape.structure else 1))


def _plugin(name: str, detail: str) -> Arm:
    config = {key: value for key, value in PLUGIN[name].config.items() if key != "history"}
    return Arm(detail, config, partial(_plugin_counts, name), Structure.ASYMMETRIC)


def _aggregation_counts(shape: Shape) -> Counts:
    per_decade = min(2.5, 0.4 * shape.statistics.reach())
    return Counts(3, per_decade, 80) if shape.vectors else Counts(7, per_decade, 120)


def _factor_counts(solving: float, storing: float, operation: float, shape: Shape) -> Counts:
    """From nanoseconds for a factor's entry in a solve and in a build, and for an operation."""
    entries, operations = shape.factor()
    too_large = entries * shape.statistics.nonzeros > LARGEST_FACTOR
    setup = 40 + storing * entries + operation * operations
    return Counts(
        2 + solving * entries, 1.2, setup, True, "its factor would be too large" * too_large
    )


def _incomplete_counts(shape: Shape) -> Counts:
    per_decade = (1 + 0.05 * shape.statistics.reach()) * (1 + shape.structure // 2 * 10)
    return Counts(15, per_decade, 300 + sqrt(300 * shape.factor()[1]))


def _one_level_counts(iteration: float, per_cell: float, shape: Shape) -> Counts:
    return Counts(iteration, 0.5 + per_cell * shape.statistics.reach(), 2)


def _unknown_counts(shape: Shape) -> Counts:
    return Counts(6, 1.5, 150)


def _config(method: str, **settings: float) -> Config:
    return {"method": method, "reuse": 1, **settings}


def _lu(matrix: sp.csr_array, structure: Structure, former: Any) -> Preconditioner:
    return factorisations.complete(matrix, structure == Structure.SYMMETRIC)


def _ilu(matrix: sp.csr_array, structure: Structure, former: Any) -> Preconditioner:
    return factorisations.incomplete(matrix, structure == Structure.SYMMETRIC)


def _cholmod(matrix: sp.csr_array, structure: Structure, former: Any) -> Preconditioner:
    return factorisations.Cholmod(matrix, former)


def _jacobi(matrix: sp.csr_array, structure: Structure, former: Any) -> Preconditioner:
    return partial(np.multiply, 1 / matrix.diagonal())


def _ssor(omega: float, matrix: sp.csr_array, structure: Structure, former: Any) -> Preconditioner:
    from pcgbandit_server.sparse import smoothers  # PyAMG is slow to import.

    return smoothers.ssor(matrix, omega)


def _ssor_arm(omega: float) -> Arm:
    counts, config = partial(_one_level_counts, 5, 0.17), _config("ssor", omega=omega)
    build = partial(_ssor, omega)
    return Arm(f"SSOR with factor {omega}", config, counts, Structure.ASYMMETRIC, build)


ARMS = {
    "amg": _plugin("amg", "single-precision algebraic multigrid"),
    "amg-light": _plugin("amg-light-history", "that multigrid with less smoothing"),
    "amg-heavy": _plugin("amg-heavy", "that multigrid with more smoothing"),
    "amg-plain": _plugin("amg-plain", "that multigrid with a quick set-up"),
    "amg-aggregation": Arm(
        "smoothed aggregation on the near-null space, with block Gauss-Seidel",
        _config("aggregation"),
        _aggregation_counts,
        Structure.ASYMMETRIC,
    ),
    "bicgstab": _plugin("bicgstab", "BiCGStab over vectorised symmetric Gauss-Seidel"),
    "cholesky": Arm(
        "Eigen's sparse Cholesky",
        _config("cholesky"),
        partial(_factor_counts, 0.65, 10, 0.2),
        Structure.SYMMETRIC,
    ),
    "cholmod": Arm(
        "CHOLMOD's supernodal Cholesky",
        _config("cholmod"),
        partial(_factor_counts, 1.35, 12, 0.015),
        Structure.SYMMETRIC,
        _cholmod,
    ),
    "lu": Arm(
        "SuperLU's complete factorisation",
        _config("lu"),
        partial(_factor_counts, 1.1, 40, 0.15),
        build=_lu,
    ),
    "ilu": Arm(
        "SuperLU's incomplete factorisation, drop tolerance 1e-3",
        _config("ilu"),
        _incomplete_counts,
        build=_ilu,
    ),
    "ssor": _ssor_arm(1.0),
    "ssor-1.7": _ssor_arm(1.7),
    "jacobi": Arm(
        "the diagonal",
        _config("jacobi"),
        partial(_one_level_counts, 1.8, 0.5),
        Structure.ASYMMETRIC,
        _jacobi,
    ),
}
if not factorisations.HAS_CHOLMOD:
    del ARMS["cholmod"]

GIVEN = "M"  # The arm of a call's `M`


def as_function(operator: Any) -> Preconditioner:
    from scipy.sparse.linalg import aslinearoperator

    return aslinearoperator(operator).matvec


def _from_factory(factory: Callable[[Any], Any], matrix: sp.csr_array, *_: Any) -> Preconditioner:
    return as_function(factory(matrix))


def own_arm(name: str, factory: Callable[[Any], Any] | None = None) -> Arm:
    """From a function of the matrix that returns an approximate inverse, or else for `M`."""
    build = partial(_from_factory, factory) if factory else None
    return Arm(
        "a preconditioner of your own", _config(f"your {name}"), _unknown_counts, build=build
    )
