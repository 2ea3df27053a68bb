"""Operation counts of OpenFOAM's own solvers and preconditioners."""

from .arm import Config, Counts
from .statistics import Statistics

LEVELS_NEED = 3  # times the coarsest level's cells, below which GAMG has no level to work on


def stock_counts(config: Config, matrix: Statistics, ranks: int) -> Counts:
    """For a whole stock solver, or for its preconditioner in our conjugate gradients."""
    solver, preconditioner = str(config.get("solver", "PCG")), config.get("preconditioner")
    reach = matrix.reach()
    if "GAMG" in (solver, preconditioner):
        small = matrix.rows / ranks <= LEVELS_NEED * int(config.get("nCellsInCoarsestLevel", 10))
        obstacle = "the mesh has too few cells for its coarsest level" * small
        iteration, per_decade = (22, 3.0) if solver == "GAMG" else (37, 1.5)
        return Counts(iteration, per_decade * min(reach / 10, 1), 40, obstacle=obstacle)
    if solver == "smoothSolver":
        sweeps = 1 if config.get("smoother") == "GaussSeidel" else 2
        return Counts(1.5 + 1.5 * sweeps, 0.3 * reach**2 / sweeps)
    sides = 2 if solver.startswith("PBiCG") else 1
    rate = 0.4 * reach * (0.6 if solver == "PBiCGStab" else 1)
    if preconditioner in ("diagonal", "none"):
        return Counts(2.0 * sides, 2.5 * rate)
    return Counts(3.3 * sides, rate)
