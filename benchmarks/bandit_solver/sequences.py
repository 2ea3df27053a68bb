"""The sequences of the race. Each is a list of matrices and right-hand sides."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import ddot, div, dot, grad, sym_grad

from pcgbandit_server import BanditSolver

TURN = 500  # Steps in which a drifting field turns into its opposite


class Sequence(NamedTuple):
    systems: list
    rtol: float = 1e-8
    symmetric: bool = True
    warm: bool = True  # Whether each solve starts from the last answer
    rigid: np.ndarray | None = None  # The rigid motions of an elastic body
    block_size: int = 1


def drifting(points, seed):
    """A smooth random field of unit variance at the points, as a function of the step."""
    rng = np.random.default_rng(seed)
    ends = [
        sum(
            np.cos(np.tensordot(rng.normal(0, 6, len(points)), points, 1) + rng.uniform(0, 7))
            for _ in range(8)
        )
        / 2
        for _ in range(2)
    ]
    return lambda step: (
        np.cos(np.pi * step / TURN) * ends[0] + np.sin(np.pi * step / TURN) * ends[1]
    )


class Grid:
    """Finite volumes on the unit square or cube, with zero beyond the boundary."""

    def __init__(self, n, dimensions):
        difference = sp.eye_array(n + 1, n) - sp.eye_array(n + 1, n, k=-1)
        along = [
            reduce(
                sp.kron,
                [difference if a == axis else sp.eye_array(n) for a in range(dimensions)],
                sp.eye_array(1),
            ).tocsr()
            for axis in range(dimensions)
        ]
        self.n, self.axis = n, np.repeat(np.arange(dimensions), along[0].shape[0])
        self.difference = sp.csr_array(sp.vstack(along))
        self.difference.eliminate_zeros()
        self.cells = (np.indices((n,) * dimensions).reshape(dimensions, -1) + 0.5) / n
        adjacent = abs(self.difference)
        self.faces = (adjacent @ self.cells.T).T / adjacent.sum(axis=1)
        self.divergence = sp.csr_array(self.difference.T)

    def matrix(self, conductance, flux=None):
        """Diffusion, and upwind convection."""
        across = sp.diags_array(conductance) @ self.difference
        if flux is not None:
            outflow = (sp.diags_array(-flux) @ self.difference).maximum(0)
            across -= sp.diags_array(np.sign(flux)) @ outflow
        return tidy(self.divergence @ across)


def tidy(matrix):
    matrix = sp.csr_array(matrix)
    matrix.sum_duplicates()
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    return matrix


def diffusion(n, dimensions, steps):
    grid = Grid(n, dimensions)
    exponent, source = drifting(grid.faces, 0), drifting(grid.cells, 1)
    return Sequence([(grid.matrix(np.exp(exponent(k))), source(k)) for k in range(steps)])


def convection(n, dimensions, steps, peclet=100):
    """A vortex that fills the box, at the given Peclet number, with a drifting diffusivity."""
    grid = Grid(n, dimensions)
    exponent, source = drifting(grid.faces, 0), drifting(grid.cells, 1)
    x, y = np.pi * grid.faces[:2]
    swirl = np.choose(grid.axis, [np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y), 0.3 + 0 * x])
    systems = [
        (grid.matrix(np.exp(exponent(k) / 2), peclet / n * swirl * (1 + k / TURN)), source(k))
        for k in range(steps)
    ]
    return Sequence(systems, symmetric=False)


def noisy(make, *arguments):
    """The same matrices with unrelated right-hand sides, so that earlier answers are no help."""
    sequence, rng = make(*arguments), np.random.default_rng(0)
    systems = [(matrix, rng.normal(size=len(rhs))) for matrix, rhs in sequence.systems]
    return sequence._replace(systems=systems, warm=False)


def constant(n, dimensions, steps):
    """One matrix, and right-hand sides that have nothing to do with one another."""
    grid, rng = Grid(n, dimensions), np.random.default_rng(0)
    matrix = grid.matrix(np.exp(drifting(grid.faces, 0)(0)))
    return Sequence([(matrix, rng.normal(size=matrix.shape[0])) for _ in range(steps)], warm=False)


def _free(basis):
    return basis.complement_dofs(basis.get_dofs())


def _mesh(n, dimensions):
    """Triangles or tetrahedra with jittered nodes."""
    mesh = (skfem.MeshTri, skfem.MeshTet)[dimensions - 2].init_tensor(
        *[np.linspace(0, 1, n)] * dimensions
    )
    shift = np.random.default_rng(0).uniform(-0.15, 0.15, mesh.p.shape) / n
    shift[:, mesh.boundary_nodes()] = 0
    return type(mesh)(mesh.p + shift, mesh.t)


def _scaled_elements(form, basis, free, steps):
    """The form with a drifting coefficient in each element, on the free unknowns."""
    parts = form.elemental(basis)
    exponent = drifting(basis.mesh.p[:, basis.mesh.t].mean(axis=1), 0)
    source = drifting(basis.doflocs[:, free], 1)
    for k in range(steps):
        values = (parts.data.reshape(-1, basis.nelems) * np.exp(exponent(k))).ravel()
        yield tidy(sp.csr_array((values, tuple(parts.indices)))[free][:, free]), source(k)


def elements(n, dimensions, steps):
    """Diffusion with scikit-fem's linear elements."""
    mesh = _mesh(n, dimensions)
    basis = skfem.Basis(mesh, mesh.elem(), intorder=1)
    form = skfem.BilinearForm(lambda u, v, _: dot(grad(u), grad(v)))
    return Sequence(list(_scaled_elements(form, basis, _free(basis), steps)))


def elasticity(n, dimensions, steps):
    """A block that is clamped on one side, with Poisson's ratio 0.3."""
    mesh = _mesh(n, dimensions)
    basis = skfem.Basis(mesh, skfem.ElementVector(mesh.elem()), intorder=1)
    form = skfem.BilinearForm(
        lambda u, v, _: 2 * ddot(sym_grad(u), sym_grad(v)) + 1.5 * div(u) * div(v)
    )
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    axes, points = np.eye(dimensions)[free % dimensions].T, basis.doflocs[:, free]
    turns = [axes[i] * points[j] - axes[j] * points[i] for i in range(dimensions) for j in range(i)]
    systems = list(_scaled_elements(form, basis, free, steps))
    return Sequence(systems, rigid=np.column_stack([*axes, *turns]), block_size=dimensions)


def newton(n, dimensions, steps):
    """The corrections of `-div((1 + |grad u|^2) grad u) = f`, face by face, as the load grows."""
    grid, systems, solver = Grid(n, dimensions), [], BanditSolver()
    load, u = 4 * (2 + drifting(grid.cells, 1)(0)) / n**2, np.zeros(n**dimensions)
    factor = 1
    while len(systems) < steps:
        slope = n * (grid.difference @ u)
        residual = factor * load - grid.divergence @ ((1 + slope**2) * slope) / n
        if np.linalg.norm(residual) < 1e-7 * np.linalg.norm(factor * load):
            factor *= 2
            continue
        systems.append((grid.matrix(1 + 3 * slope**2), residual))
        u += solver.solve(*systems[-1], rtol=1e-8)[0]
    return Sequence(systems, rtol=1e-6, warm=False)


# By name: the kind of goal, and the sequence
RACES = {
    "diffusion-2d-20k": ("drift", partial(diffusion, 142, 2, 200)),
    "diffusion-2d-1m": ("drift", partial(diffusion, 1000, 2, 10)),
    "diffusion-3d-27k": ("drift", partial(diffusion, 30, 3, 100)),
    "diffusion-3d-1m": ("drift", partial(diffusion, 100, 3, 8)),
    "noisy-2d-90k": ("drift", partial(noisy, diffusion, 300, 2, 30)),
    "noisy-3d-125k": ("drift", partial(noisy, diffusion, 50, 3, 20)),
    "triangles-60k": ("drift", partial(elements, 247, 2, 50)),
    "tetrahedra-50k": ("drift", partial(elements, 39, 3, 30)),
    "convection-2d-20k": ("drift", partial(convection, 142, 2, 100)),
    "convection-2d-250k": ("drift", partial(convection, 500, 2, 20)),
    "convection-3d-216k": ("drift", partial(convection, 60, 3, 20)),
    "convection-noisy-90k": ("drift", partial(noisy, convection, 300, 2, 20)),
    "elasticity-2d-45k": ("match", partial(elasticity, 150, 2, 40)),
    "elasticity-3d-30k": ("match", partial(elasticity, 22, 3, 20)),
    "newton-2d-90k": ("match", partial(newton, 300, 2, 30)),
    "constant-2d-20k": ("match", partial(constant, 142, 2, 300)),
    "constant-2d-250k": ("match", partial(constant, 500, 2, 60)),
    "constant-3d-27k": ("match", partial(constant, 30, 3, 200)),
}
