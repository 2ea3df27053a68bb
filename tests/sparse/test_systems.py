"""The systems that people bring, each compared with a direct solve."""

import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
import skfem
from scipy.sparse.linalg import spsolve
from skfem.helpers import curl, dot
from skfem.models import laplace, linear_elasticity, unit_load

from pcgbandit_server import BanditSolver
from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.arms import ARMS, Structure
from pcgbandit_server.sparse.grids import diffusion_matrix, laplacian
from pcgbandit_server.sparse.null_spaces import detected_block_size

RNG = np.random.default_rng
N = 48
ROWS = N * N
LOAD = RNG(0).normal(size=ROWS) + 1
SMOOTH = diffusion_matrix(np.exp(2 * np.sin(np.indices((N + 2, N + 2)).prod(axis=0) / 400)))


def solved(solver, matrix, rhs, error=1e-6, rtol=1e-10, exact=None, **options):
    """Returns the iterations."""
    x, info = solver.solve(matrix, rhs, rtol=rtol, **options)
    exact = spsolve(sp.csc_array(matrix, dtype=x.dtype), rhs) if exact is None else exact
    assert info == 0 and x.shape == exact.shape
    assert np.linalg.norm(rhs - matrix @ x) <= rtol * np.linalg.norm(rhs)
    assert abs(x - exact).max() <= error * abs(exact).max()
    return solver.last.iterations


def convection(peclet, upwind=True):
    """A shear flow. `peclet` is that of a cell."""
    step = sp.eye_array(N) - sp.eye_array(N, k=-1)
    along = step if upwind else (step - step.T) / 2
    return sp.csr_array(SMOOTH + peclet * sp.kron(sp.diags_array(np.linspace(0, 1, N)), along))


def scales(decades, seed=1):
    return sp.diags_array(10 ** RNG(seed).uniform(0, decades, ROWS))


@pytest.mark.parametrize("arm", [name for name, arm in ARMS.items() if arm.reach])
def test_each_arm_for_asymmetric_matrices(arm):
    solver = BanditSolver([arm])
    for peclet in (0.5, 0.55):
        solved(solver, convection(peclet), LOAD)


@pytest.mark.parametrize("peclet", [0.1, 10, 1000])
@pytest.mark.parametrize("upwind", [True, False])
def test_convection_of_any_strength(peclet, upwind):
    solver = BanditSolver(seed=0)
    for step in range(6):
        solved(solver, convection(peclet * (1 + step / 50), upwind), LOAD)


@pytest.mark.parametrize("element", [skfem.ElementTriP1, skfem.ElementTriP2])
@pytest.mark.parametrize("impose", [skfem.enforce, skfem.penalize])
@pytest.mark.parametrize("conductivity", [1e-12, 1, -1, 1e4])
def test_dirichlet_rows_cost_no_iterations_and_hide_no_error(element, impose, conductivity):
    basis = skfem.Basis(skfem.MeshTri.init_circle(4), element())
    matrix, load = (conductivity * form.assemble(basis) for form in (laplace, unit_load))
    fixed = {"x": 1 + basis.doflocs[0] ** 2, "D": basis.get_dofs()}
    exact = skfem.solve(*skfem.condense(matrix, load, **fixed))
    usual = solved(BanditSolver("amg"), *skfem.condense(matrix, load, **fixed, expand=False))
    counted = solved(BanditSolver("amg"), *impose(matrix, load, **fixed), exact=exact)
    assert counted <= usual + 4


@pytest.mark.parametrize("penalty", [1e4, 1e7, 1e10, 1e30])
@pytest.mark.parametrize("value", [0, 300])
@pytest.mark.parametrize("arm", ["amg", "cholesky", "lu"])
def test_penalty_rows(penalty, value, arm):
    held = penalty * (np.arange(ROWS) % N == 0)
    matrix, rhs = SMOOTH + sp.diags_array(held), LOAD + value * held
    assert solved(BanditSolver(arm), matrix, rhs, error=1e-6 if penalty > 1e7 else 1e-4) < 35


@pytest.mark.parametrize("decades", [2, 6, 12])
@pytest.mark.parametrize("signs", [False, True])
def test_scaled_rows_cost_few_iterations_more(decades, signs):
    scale = scales(decades) @ sp.diags_array(RNG(2).choice([1.0, -1.0 if signs else 1.0], ROWS))
    for matrix in (SMOOTH, convection(0.3)):
        usual = solved(BanditSolver("amg"), matrix, LOAD)
        exact = spsolve(matrix.tocsc(), LOAD)
        assert solved(BanditSolver("amg"), scale @ matrix, scale @ LOAD, exact=exact) <= usual + 10


@pytest.mark.parametrize("decades", [1, 3, 6, 12])
@pytest.mark.parametrize("arm", ["amg", "lu"])
def test_scaled_rows_and_columns(decades, arm):
    scale, solver = scales(decades), BanditSolver(arm)
    exact = spsolve(SMOOTH.tocsc(), LOAD) / scale.diagonal()
    assert solved(solver, scale @ SMOOTH @ scale, scale @ LOAD, exact=exact) < 50


def elastic_block(dimensions):
    axes = [np.linspace(0, 1, (40, 11)[dimensions - 2])] * dimensions
    mesh = (skfem.MeshTri, skfem.MeshHex)[dimensions - 2].init_tensor(*axes)
    basis = skfem.Basis(mesh, skfem.ElementVector(mesh.elem()), intorder=2)
    units, points = np.eye(dimensions)[np.arange(basis.N) % dimensions].T, basis.doflocs
    turns = [
        units[i] * points[j] - units[j] * points[i] for i in range(dimensions) for j in range(i)
    ]
    matrix = linear_elasticity(1.2e11, 8e10).assemble(basis)
    system = skfem.enforce(matrix, 1e6 * units[1], D=basis.get_dofs(lambda x: x[0] == 0))
    return *system, np.column_stack([*units, *turns])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_elasticity_gains_from_a_block_size_and_more_from_rigid_motions(dimensions):
    matrix, rhs, rigid = elastic_block(dimensions)
    exact = spsolve(
        sp.csc_array(sp.diags_array(1 / matrix.diagonal()) @ matrix), rhs / matrix.diagonal()
    )

    def iterations(matrix=matrix, **options):
        return solved(BanditSolver("amg-aggregation"), matrix, rhs, 1e-6, 1e-8, exact, **options)

    blocked = iterations(block_size=dimensions)
    assert iterations(near_null_space=rigid) < min(blocked, 25)
    assert blocked < iterations(block_size=1) / 1.5
    assert blocked == iterations() == iterations(matrix.tobsr((dimensions, dimensions)))
    solved(BanditSolver(), matrix, rhs, 1e-6, 1e-8, exact, near_null_space=rigid)


def test_scalar_matrices_are_not_taken_for_blocks():
    stencils = [
        pyamg.gallery.diffusion_stencil_2d(epsilon, theta, "FE")
        for epsilon in (1, 1e-3)
        for theta in (0, 0.7, np.pi / 2)
    ]
    for stencil in stencils:
        assert detected_block_size(pyamg.gallery.stencil_grid(stencil, (48, 48), format="csr")) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"block_size": 5},
        {"block_size": 2.0},
        {"near_null_space": np.ones((3, ROWS))},
        {"near_null_space": np.full(ROWS, np.nan)},
    ],
)
def test_a_wrong_near_null_space_is_named(options):
    with pytest.raises(UserError, match=next(iter(options))):
        BanditSolver().solve(SMOOTH, LOAD, **options)


def test_several_right_hand_sides():
    solver, sides = BanditSolver(seed=0), RNG(0).normal(size=(ROWS, 3)) * [1e-9, 1, 0]
    for rhs in (sides, sp.csc_array(sides), np.asfortranarray(sides)):
        x, info = solver.solve(SMOOTH, rhs, rtol=1e-9)
        assert info == 0 and x.shape == sides.shape
        left = np.linalg.norm(sides - SMOOTH @ x, axis=0)
        assert (left <= 1e-9 * np.linalg.norm(sides, axis=0)).all()
    solver.solve(SMOOTH, sides, x, rtol=1e-8)
    assert solver.last.iterations == 0
    assert solver.solve(SMOOTH, sides, rtol=1e-30, maxiter=1)[1] == 1


def saddle_point():
    constraints = sp.eye_array(N, ROWS) - sp.eye_array(N, ROWS, k=N)
    return sp.block_array([[SMOOTH, constraints.T], [constraints, None]], format="csr")


UNUSUAL = {
    "helmholtz": lambda k: laplacian(N) - (0.3 + k / 1e4) * sp.eye_array(ROWS),
    "damped helmholtz": lambda k: laplacian(N) - (0.3 + k / 1e4 + 0.01j) * sp.eye_array(ROWS),
    "hermitian": lambda k: (
        SMOOTH + 1e-2j * (1 + k) * (sp.eye_array(ROWS, k=1) - sp.eye_array(ROWS, k=-1))
    ),
    "imaginary": lambda k: 1j * (1 + k) * SMOOTH,
    "complex with fixed rows": lambda k: sp.block_diag([(1 + 1j * k) * SMOOTH, sp.eye_array(9)]),
    "saddle point": lambda k: (1 + k) * saddle_point(),
    "permutation": lambda k: sp.eye_array(300, format="csr")[RNG(k).permutation(300)],
    "triangular": lambda k: sp.tril(convection(1 + k)),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_complex_indefinite_and_other_unusual_matrices(name):
    solver = BanditSolver(seed=0)
    for step in range(5):
        matrix = UNUSUAL[name](step)
        solved(solver, matrix, RNG(step).normal(size=matrix.shape[0]), rtol=1e-9)


def test_an_arm_that_fails_on_an_indefinite_matrix_loses_the_lead():
    solver, matrix = (
        BanditSolver(["amg", "lu"], seed=0),
        laplacian(100) - 0.05 * sp.eye_array(10**4),
    )
    for step in range(6):
        assert solver.solve(matrix, RNG(step).normal(size=10**4))[1] == 0
    assert solver.probabilities()["lu"] > 0.5


@pytest.mark.parametrize("arm", ["amg", "amg-light", "amg-aggregation"])
def test_a_multigrid_alone_still_solves_what_does_not_suit_it(arm):
    basis = skfem.Basis(skfem.MeshTet().refined(2), skfem.ElementTetN0())
    maxwell = skfem.BilinearForm(lambda u, v, _: dot(curl(u), curl(v)) + dot(u, v)).assemble(basis)
    for matrix in (maxwell, laplacian(30) @ laplacian(30), elastic_block(2)[0]):
        exact = np.cos(np.arange(matrix.shape[0]) / 50)
        solved(BanditSolver(arm), matrix, matrix @ exact, 1e-3, exact=exact)


def test_a_real_matrix_with_a_complex_right_hand_side_keeps_the_real_arms():
    solved(BanditSolver("amg"), SMOOTH, LOAD + 1j * LOAD[::-1])


def test_arms_that_cannot_take_a_matrix_say_so():
    with pytest.raises(UserError, match="Add 'lu'"):
        BanditSolver("cholesky").solve(convection(1), LOAD)


def test_kinds_of_matrix_that_take_turns_have_a_learner_each():
    solver = BanditSolver(seed=0)
    for _ in range(3):
        for matrix in (SMOOTH, convection(1), UNUSUAL["imaginary"](0)):
            solved(solver, matrix, LOAD)
    assert {stream.structure for stream in solver._streams.values()} == set(Structure)


def neumann(n):
    matrix = laplacian(n)
    return sp.csr_array(matrix - sp.diags_array(matrix.sum(axis=1)))


@pytest.mark.parametrize("arms", [None, "amg", "jacobi", "lu", "cholesky"])
def test_a_singular_system_is_solved_or_stops_soon_with_the_cause(arms):
    matrix, solver = sp.block_diag([SMOOTH, neumann(N)], format="csr"), BanditSolver(arms)
    with pytest.warns(RuntimeWarning, match=f"singular on {ROWS} rows, from row {ROWS}"):
        x, info = solver.solve(matrix, np.tile(LOAD, 2))
    assert info != 0 and solver.last.iterations <= 100 and abs(x).max() < 1e8
    rhs = np.tile(LOAD - LOAD.mean(), 2)
    x, info = solver.solve(matrix, rhs, rtol=1e-8)
    assert info == 0 and abs(x).max() < 1e4


def test_an_inconsistent_system_with_an_unknown_null_space_stops_too():
    scale, solver = scales(2), BanditSolver(seed=0)
    with pytest.warns(RuntimeWarning, match="singular"):
        assert solver.solve(scale @ neumann(N) @ scale, scale @ LOAD)[1] != 0
    assert solver.last.iterations < 1000


@pytest.mark.parametrize("seed", range(12))
def test_random_matrices_in_random_orders_with_changing_patterns(seed):
    rng, solver = RNG(seed), BanditSolver(seed=0)
    rows = int(rng.choice([2, 17, 70, 900]))
    edges = sp.random(rows, rows, min(1, 3 / rows), random_state=seed, format="csr")
    for _ in range(6):
        kept = edges.multiply(rng.random(edges.shape) < 0.97)
        kept = kept + kept.T if seed % 2 else kept
        sums = np.ravel(kept.sum(axis=1))
        matrix = sp.lil_array(sp.diags_array(sums + 10 ** rng.uniform(-3, 0, rows)) - kept)
        for row in rng.integers(rows, size=seed % 3):
            matrix[[row], :], matrix[row, row] = 0, rng.choice([1, -5e8])
        solved(solver, matrix.tocsr(), rng.normal(size=rows), x0=rng.normal(size=rows), rtol=1e-9)
