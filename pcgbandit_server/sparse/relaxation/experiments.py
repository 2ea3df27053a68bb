"""The paper's two experiments. A cost is a count of iterations."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse.fcg import norm
from pcgbandit_server.sparse.grids import laplacian, nodes
from pcgbandit_server.sparse.relaxation.solver import FACTORS, RelaxedSolver, sor, ssor_cg
from pcgbandit_server.sparse.smoothers import sweep

LEARNERS = {"Tsallis-INF": "TsallisINF", "Tsallis-INF-CB": "TsallisINFCB", "ChebCB": "ChebCB"}
OPTIMUM = "per-system optimum"
TOLERANCE = 1e-8
LIMIT = 100_000

SIDE = 10
SHIFTS = (-0.15, 0.45)
VARIANCES = {"high": (0.5, 1.5), "low": (2, 6)}  # The shifts' Beta distributions
STACK = 50

TIME_STEP = 1e-3
DIFFUSIVITIES = (0, 10)


@dataclass(frozen=True)
class Costs:
    """Of the systems numbered `systems`: by learner or OPTIMUM, and a row for each of FACTORS."""

    systems: np.ndarray
    adaptive: dict[str, np.ndarray]
    fixed: np.ndarray

    @staticmethod
    def mean(trials: list["Costs"]) -> "Costs":
        first = trials[0]
        adaptive = {k: np.mean([t.adaptive[k] for t in trials], axis=0) for k in first.adaptive}
        return Costs(first.systems, adaptive, np.mean([t.fixed for t in trials], axis=0))

    @property
    def last(self) -> slice:
        return slice(len(self.systems) * 4 // 5, None)

    def summary(self) -> dict[str, float]:
        """Mean costs over the last fifth of the sequence, with the best fixed factor's."""
        fixed = self.fixed[:, self.last].mean(axis=1)
        means = {name: float(costs[self.last].mean()) for name, costs in self.adaptive.items()}
        return means | {
            "factor 1": float(fixed[0]),
            "best fixed": float(fixed.min()),
            "best factor": FACTORS[fixed.argmin()],
        }


def _solvers(method: str, bounds: tuple[float, float], seed: int) -> dict[str, RelaxedSolver]:
    return {
        name: RelaxedSolver(method, learner, context_range=bounds, seed=seed)
        for name, learner in LEARNERS.items()
    }


def optimal_factor(shift: float) -> float:
    """Young's formula, from the spectral radius of the shifted Laplacian's Jacobi iteration."""
    radius = 4 * np.cos(np.pi / (SIDE + 1)) / (4 + shift)
    return 1 + (radius / (1 + np.sqrt(1 - radius**2))) ** 2


def fixed_factor_costs(shifts: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """What `sor` would count for each factor and shifted Laplacian, about ten times sooner.

    Systems of like shift, which take about as many sweeps, are interleaved in one matrix.
    """
    costs = np.zeros((len(FACTORS), len(shifts)))
    for group in np.array_split(np.argsort(shifts), -(-len(shifts) // STACK)):
        matrix = sp.kron(laplacian(SIDE), sp.eye_array(len(group)), format="csr")
        matrix.setdiag(4 + np.tile(shifts[group], SIDE**2))
        rhs = sources[group].T.ravel()
        squared_targets = TOLERANCE**2 * (sources[group] ** 2).sum(axis=1)
        for row, omega in enumerate(FACTORS):
            x, unsolved = np.zeros(len(rhs)), np.ones(len(group), bool)
            while unsolved.any():
                sweep(matrix, x, rhs, omega)
                costs[row, group] += unsolved
                residuals = (rhs - matrix @ x).reshape(SIDE**2, -1)
                unsolved &= np.einsum("ij,ij->j", residuals, residuals) > squared_targets
    return costs


def shifted_laplacian(variance: str, count: int, seed: int) -> Costs:
    """One trial: SOR from zero on `A + c I`, with the random shift `c` as context."""
    rng = np.random.default_rng(seed)
    shifts = SHIFTS[0] + (SHIFTS[1] - SHIFTS[0]) * rng.beta(*VARIANCES[variance], count)
    sources = rng.normal(size=(count, SIDE**2))
    while (long := np.linalg.norm(sources, axis=1) > SIDE).any():
        sources[long] = rng.normal(size=(long.sum(), SIDE**2))
    matrix, solvers = laplacian(SIDE), _solvers("sor", SHIFTS, seed)
    costs = {name: np.zeros(count) for name in (*solvers, OPTIMUM)}
    for index, (shift, rhs) in enumerate(zip(shifts, sources, strict=True)):
        matrix.data[matrix.data > 0] = 4 + shift
        for name, solver in solvers.items():
            solver.solve(matrix, rhs, rtol=TOLERANCE, maxiter=LIMIT, context=shift)
            costs[name][index] = solver.iterations
        best = sor(matrix, rhs, 0 * rhs, optimal_factor(shift), TOLERANCE * norm(rhs), LIMIT)
        costs[OPTIMUM][index] = best.iterations
    return Costs(np.arange(count), costs, fixed_factor_costs(shifts, sources))


def bump(side: np.ndarray, centre: tuple[float, float], radius: float) -> np.ndarray:
    depth = 1 - ((side[:, None] - centre[0]) ** 2 + (side - centre[1]) ** 2).ravel() / radius**2
    values = np.zeros(len(depth))
    values[depth > 0] = np.exp(1 - 1 / depth[depth > 0])
    return values


def heat_equation(grid: int, steps: int, every: int, seed: int) -> Costs:
    """Crank-Nicolson on `grid` cells a side by SSOR-CG, with the diffusivity as context.

    The learners solve every step. Costs are kept, and all the fixed factors tried, at every
    `every`-th. SSOR-CG has no formula for its optimum, so that is the best factor for each system.
    """
    side, stiffness = nodes(grid - 1)[1:-1], laplacian(grid - 1)
    matrix, on_diagonal = stiffness.copy(), stiffness.data > 0
    solvers = _solvers("ssor-cg", DIFFUSIVITIES, seed)
    u = bump(side, (0.5, 0.5), 0.25)
    learned, fixed = [], []
    for step in range(steps):
        time = (step + 0.5) * TIME_STEP
        wave, angle = np.sin(2 * np.pi * time), 16 * np.pi * time
        diffusivity = max(0.1 * wave, -10 * wave)
        matrix.data = on_diagonal + diffusivity * TIME_STEP * grid**2 / 2 * stiffness.data
        force = 32 * bump(side, (0.5 + np.cos(angle) / 4, 0.5 + np.sin(angle) / 4), 0.125)
        rhs = 2 * u - matrix @ u + TIME_STEP * force
        for solver in solvers.values():
            after, _ = solver.solve(matrix, rhs, u, rtol=TOLERANCE, context=diffusivity)
        if step % every == 0:
            target = TOLERANCE * norm(rhs)
            learned.append([solver.iterations for solver in solvers.values()])
            fixed.append(
                [ssor_cg(matrix, rhs, u.copy(), w, target, LIMIT).iterations for w in FACTORS]
            )
        u = after
    costs = dict(zip(solvers, np.transpose(learned), strict=True))
    costs[OPTIMUM] = np.min(fixed, axis=1)
    return Costs(np.arange(0, steps, every), costs, np.transpose(fixed))
