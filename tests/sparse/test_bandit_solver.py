import json
import subprocess
import sys
import time

import msgpack
import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, splu
from typer.testing import CliRunner

from pcgbandit_server import BanditSolver, RelaxedSolver
from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.arms import ARMS
from pcgbandit_server.sparse.grids import diffusion_matrix, laplacian
from pcgbandit_server.store.records import TOPOLOGY_SETUP
from pcgbandit_server.store.runs import read_runs, store_folder


def system(n=20, seed=0):
    rng = np.random.default_rng(seed)
    return diffusion_matrix(np.exp(rng.normal(size=(n + 2, n + 2)))), rng.normal(size=n * n)


A, B = system()


def assert_solves(solver, matrix, rhs, rtol=1e-8, **options):
    x, info = solver.solve(matrix, rhs, rtol=rtol, **options)
    assert info == 0
    assert np.linalg.norm(rhs - matrix @ x) <= rtol * np.linalg.norm(rhs)


def exact(matrix):
    return LinearOperator(matrix.shape, splu(matrix.tocsc()).solve, dtype=float)


@pytest.fixture(params=[BanditSolver, RelaxedSolver, lambda: RelaxedSolver("sor")])
def any_solver(request):
    return request.param()


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("scale", [1, -1e-60, 1e60])
def test_every_arm_solves_changing_systems_of_either_sign_and_any_scale(arm, scale):
    solver = BanditSolver([arm])
    for seed, n in enumerate([20, 20, 20, 3, 14]):
        matrix, rhs = system(n, seed)
        assert_solves(solver, scale * matrix, rhs, 1e-10)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_any_sparse_format(kind, family, any_solver):
    assert_solves(any_solver, getattr(sp, f"{kind}_{family}")(A), B)


def test_other_types_and_untidy_storage_are_taken_and_left_as_they_are(any_solver):
    halves = np.repeat(A.data / 2, 2), np.repeat(A.indices, 2).astype("i8"), 2 * A.indptr
    untidy, guess = sp.csr_array(halves), np.ones(400)
    for matrix in (untidy, A.astype("f4"), laplacian(20).astype(int), A.toarray()):
        assert_solves(any_solver, matrix, B, x0=guess)
    assert untidy.nnz == 2 * A.nnz and (guess == 1).all()
    x, info = any_solver.solve(A, B[:, None].tolist())
    assert (x.shape, info) == ((400,), 0)


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.filterwarnings("ignore:A is singular")
def test_unsorted_rows_wide_indices_and_read_only_arrays_are_read_in_place(arm):
    neumann = sp.csr_array(A - sp.diags_array(A.sum(axis=1)))
    for tidy in (A, neumann):
        order = np.lexsort((-tidy.indices, sp.coo_array(tidy).row))
        matrix, rhs = tidy.copy(), B.copy()
        matrix.data, matrix.indices = tidy.data[order], tidy.indices[order].astype("i8")
        matrix.indptr, matrix.has_canonical_format = tidy.indptr.astype("i8"), False
        matrix.has_sorted_indices = False
        for array in (matrix.data, matrix.indices, matrix.indptr, rhs):
            array.flags.writeable = False
        x, info = BanditSolver(arm).solve(matrix, rhs, rtol=1e-8)
        assert (info == 0) == np.allclose(tidy @ x, B) == (tidy is A)


def test_a_set_up_that_a_new_mesh_forces_is_recorded_as_that(tmp_path):
    solver = BanditSolver("amg")
    for n in (20, 20, 21, 21):
        assert_solves(solver, *system(n))
    solver.save(tmp_path)
    (run,) = read_runs(tmp_path)
    assert np.flatnonzero(run.solves["flags"] & TOPOLOGY_SETUP).tolist() == [2]


def test_scipys_conventions(any_solver):
    x, info = any_solver.solve(A, 0 * B, x0=B)
    assert info == 0 and not x.any()
    x, info = any_solver.solve(A, B, rtol=0, atol=1e-3)
    assert info == 0 and 1e-14 < np.linalg.norm(B - A @ x) <= 1e-3
    again, info = any_solver.solve(A, B, x, atol=1e-3)
    assert info == 0 and (again == x).all()
    assert any_solver.solve(A, B, rtol=1e-30, maxiter=1)[1] == 1
    assert any_solver.solve(A, B, rtol=1e-30, maxiter=2000)[1] != 0
    assert_solves(any_solver, A, B)


def with_entry(row, column, value):
    matrix = A.tolil()
    matrix[row, column] = value
    return matrix


BAD = {
    "square": {"A": A[:, :-1]},
    "A holds a NaN": {"A": with_entry(3, 4, np.nan)},
    "needs? its entries": {"A": aslinearoperator(A)},
    "b has shape": {"b": B[1:]},
    "b has shape .2, 400": {"b": np.ones((2, 400))},
    "b has rows of unequal": {"b": [[1], [1, 2]]},
    "b holds object": {"b": None},
    "b holds a NaN": {"b": B * np.nan},
    "rescale": {"b": B * 1e-200},
    "x0 has shape": {"x0": np.ones((400, 2))},
    "x0 holds a NaN": {"x0": B * np.nan},
    "rtol": {"rtol": np.nan},
    "maxiter": {"maxiter": 0},
    "context": {"context": np.nan},
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_the_solver_goes_on(message, any_solver):
    with pytest.raises(UserError, match=message) as raised:
        any_solver.solve(**{"A": A, "b": B} | BAD[message])
    assert isinstance(raised.value, ValueError)
    assert_solves(any_solver, A, B)


@pytest.mark.parametrize(
    ("message", "matrix"),
    [
        ("not symmetric", with_entry(0, 1, 0.5)),
        ("not definite", with_entry(5, 5, -1)),
        ("real matrix", A * 1j),
    ],
)
def test_relaxation_refuses_what_only_the_bandit_solver_takes(message, matrix):
    with pytest.raises(UserError, match=message):
        RelaxedSolver().solve(matrix, B)
    assert_solves(BanditSolver(), matrix, B)


@pytest.mark.parametrize("form", [sp.csr_array, sp.coo_matrix, np.matrix])
@pytest.mark.parametrize("shape", [(400, 1), (1, 400)])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_sparse_or_upright_b_is_converted(form, shape, any_solver):
    x, info = any_solver.solve(A, form(B.reshape(shape)), rtol=1e-8)
    assert info == 0 and np.allclose(A @ x, B)


@pytest.mark.parametrize(("array", "value"), [("indices", 400), ("indices", -1), ("indptr", 10**6)])
def test_indices_beyond_the_matrix_are_refused(array, value):
    solver, broken = BanditSolver(), A.copy()
    assert_solves(solver, broken, B)
    getattr(broken, array)[7] = value
    with pytest.raises(UserError, match="indices beyond"):
        solver.solve(broken, B)
    assert_solves(solver, A, B)


def test_a_matrix_that_is_changed_in_place_is_seen_to_be_new():
    solver, matrix = BanditSolver(), A.copy()
    for _ in range(3):
        matrix.data *= -2
        assert_solves(solver, matrix, B)


@pytest.mark.filterwarnings("ignore:A is singular")
def test_a_matrix_that_goes_bad_later_never_gets_a_false_success(any_solver):
    neumann = A - sp.diags_array(A.sum(axis=1))
    for matrix in (laplacian(20) - 1.7 * sp.eye_array(400), neumann, A + sp.triu(A, 1)):
        for _ in range(3):
            assert_solves(any_solver, A, B)
        try:
            x, info = any_solver.solve(matrix, B, rtol=1e-8, maxiter=500)
        except UserError as error:
            assert "not symmetric" in str(error)
        else:
            assert (info == 0) == (np.linalg.norm(B - matrix @ x) <= 1e-8 * np.linalg.norm(B))


def test_singular_diagonal_tiny_and_vector_problems():
    neumann = A - sp.diags_array(A.sum(axis=1))
    elastic, _ = pyamg.gallery.linear_elasticity((12, 12))
    for matrix in (neumann, sp.diags_array(np.arange(1.0, 2000)), sp.eye_array(1), elastic):
        solver, rng = BanditSolver(seed=0), np.random.default_rng(0)
        for _ in range(20):
            assert_solves(solver, matrix, matrix @ rng.normal(size=matrix.shape[0]))


def test_a_set_up_is_reused_until_the_matrix_changes_enough():
    built = []
    solver = BanditSolver([], factories={"mine": lambda m: built.append(m) or exact(m)})
    for _ in range(10):
        assert_solves(solver, A, B)
    assert len(built) == 1
    other, _ = system(seed=1)
    for _ in range(3000):  # The rule goes by the clock, so a stalled machine only delays it
        assert_solves(solver, other, B)
        if solver.last.iterations == 1:
            break
    assert len(built) == 2


def test_a_set_up_outlives_untidy_storage_dropped_zeros_and_refused_input():
    built = []
    solver = BanditSolver([], factories={"mine": lambda m: built.append(m) or exact(m)})
    halves = sp.csr_array((np.repeat(A.data / 2, 2), np.repeat(A.indices, 2), 2 * A.indptr))
    faint = sp.csr_array(([1e-30, 1e-30], ([0, 9], [9, 0])), A.shape)
    for matrix in (A + faint, halves, A, halves):
        assert_solves(solver, matrix, B)
        with pytest.raises(UserError):
            solver.solve(A * np.nan, B)
    assert len(built) == 1


def sleepy(matrix):
    return LinearOperator(matrix.shape, lambda r: time.sleep(2e-4) or r, dtype=float)


def trained(factories):
    solver = BanditSolver([], factories=factories, seed=0)
    for _ in range(40):
        assert_solves(solver, A, B)
    return solver


def test_it_learns_is_saved_restored_and_inspected(tmp_path):
    factories = {"slow": sleepy, "fast": exact}
    solver = trained(factories)
    assert solver.probabilities()["fast"] > 0.9
    solver.save(tmp_path)
    assert_solves(solver, A, B)
    solver.save(tmp_path)

    restored = BanditSolver.load(tmp_path, [], factories=factories)
    assert_solves(restored, A, B)
    assert restored.last.arm == "fast"
    restored.save(tmp_path)
    assert [len(run.solves) for run in read_runs(tmp_path)] == [41, 1]
    (bandit,) = json.loads(CliRunner().invoke(app, ["inspect", str(tmp_path), "--json"]).stdout)[
        "bandits"
    ]
    assert bandit["arms"][0]["name"] == "fast"
    assert sum(arm["solves"] for arm in bandit["arms"]) == 42
    assert_solves(BanditSolver.load(tmp_path), A, B)  # Without the factories


def test_a_failing_factory_warns_and_another_arm_takes_over():
    with pytest.warns(RuntimeWarning, match="'broken' failed: ZeroDivisionError"):
        solver = BanditSolver(["jacobi"], factories={"broken": lambda matrix: 1 / 0})
        matrix, rhs = system(60)
        assert_solves(solver, matrix, rhs)
    assert_solves(solver, matrix, rhs)
    assert solver.last.arm == "jacobi"


def test_contexts_and_sizes_keep_their_own_set_ups_and_bandits(tmp_path):
    built = []
    solver = BanditSolver([], factories={"mine": lambda m: built.append(m) or exact(m)})
    for step in range(5):
        assert_solves(solver, A, B, context="pressure")
        assert_solves(solver, *system(9), context=0.9 + step / 20)
        assert_solves(solver, *system(4), context=1.0)
    assert len(built) == 3
    solver.save(tmp_path)
    shown = json.loads(CliRunner().invoke(app, ["inspect", str(tmp_path), "--json"]).stdout)
    assert {bandit["name"] for bandit in shown["bandits"]} == {"pressure", "near 1", "near 1 (2)"}
    with pytest.raises(UserError, match="over 256 contexts"):
        for label in range(300):
            solver.solve(sp.eye_array(1), [0], context=label)


def test_a_foreign_or_damaged_state_is_refused_and_kept(tmp_path):
    with pytest.raises(UserError, match="not a saved BanditSolver"):
        BanditSolver.load(tmp_path)
    BanditSolver().save(tmp_path)
    state = store_folder(tmp_path) / "state.msgpack"
    for content in (state.read_bytes()[:-3], msgpack.packb({"format": 1, "learner": b""})):
        state.write_bytes(content)
        for action in (BanditSolver.load, BanditSolver().save):
            with pytest.raises(UserError, match="not a saved BanditSolver"):
                action(tmp_path)
        assert state.read_bytes() == content


def test_a_factorisation_is_foreseen_to_be_dear_in_three_dimensions():
    def operations(grid):
        matrix, solver = pyamg.gallery.poisson(grid, format="csr"), BanditSolver()
        order = np.random.default_rng(0).permutation(matrix.shape[0])
        solver.solve(matrix[order][:, order], np.zeros(len(order)))
        return solver._streams["default"].shape.factor()[1]

    assert operations((30, 30, 30)) > 10 * operations((160, 160))


def test_wrong_arms_list_the_right_ones():
    with pytest.raises(UserError, match="amg, amg-light"):
        BanditSolver(["multigrid"])


def test_importing_the_package_is_light():
    code = "import sys, pcgbandit_server; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_factory_may_have_the_name_of_a_newer_arm():
    solver = BanditSolver([], factories={"cholmod": exact, "cholesky": exact})
    assert_solves(solver, A, B)
    with pytest.raises(UserError, match="a name of its own"):
        BanditSolver(factories={"lu": exact})
