"""What users of SciPy's solvers expect, and the examples of the manual."""

import copy
import gc
import pickle
import re
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, splu, spsolve

from pcgbandit_server import BanditSolver, cg
from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.arms import ARMS
from pcgbandit_server.sparse.grids import laplacian
from pcgbandit_server.store.runs import read_runs

A, B = laplacian(40), np.random.default_rng(0).normal(size=1600)
EXACT = spsolve(A.tocsc(), B)
# Its first rows fix values, and the others are scaled.
SCALE = sp.diags_array(np.r_[np.zeros(40), 10 ** np.random.default_rng(0).uniform(0, 3, 1560)])
ENFORCED = sp.csr_array(SCALE @ A + sp.diags_array(1.0 * (np.arange(1600) < 40)))


@pytest.mark.parametrize("matrix", [A, ENFORCED, (1 + 1j) * A])
def test_a_callback_sees_every_iterate(matrix):
    solver = BanditSolver(seed=0)
    for _ in range(30):
        seen = []
        x, info = solver.solve(matrix, B, rtol=1e-9, callback=seen.append)
        assert info == 0 and len(seen) == solver.last.iterations
        assert np.array_equal(seen[-1], x)
        assert len(seen) == 1 or not np.array_equal(seen[0], x)


def test_a_callback_can_stop_a_solve_but_not_begin_one():
    solver = BanditSolver()
    with pytest.raises(ZeroDivisionError):
        solver.solve(A, B, callback=lambda x: 1 / 0)
    with pytest.raises(UserError, match="cannot use the solver that calls it"):
        solver.solve(A, B, callback=lambda x: solver.solve(A, B))
    assert solver.solve(A, B, callback=len)[1] == 0


@pytest.mark.parametrize("matrix", [A, -A, ENFORCED, (1 + 1j) * A])
def test_m_plays_first_and_is_the_callers_latest(matrix):
    solver = BanditSolver("lu" if matrix.dtype == complex else "jacobi")
    for factor in (1, 3):
        used, inverse = [], splu(sp.csc_array(factor * matrix)).solve
        given = LinearOperator(A.shape, lambda r: used.append(r) or inverse(r), dtype=matrix.dtype)  # noqa: B023
        _, info = solver.solve(factor * matrix, B**factor, rtol=1e-9, M=given)
        assert (info, solver.last.arm) == (0, "M") and 1 <= len(used) <= 2
        if matrix.dtype == complex:
            break
    assert solver.solve(A, B, M=sp.eye_array(1600))[1] == 0
    with pytest.raises(UserError, match="M is no matrix"):
        solver.solve(A, B, M=sp.eye_array(3))


def test_the_last_arm_is_the_one_that_finished():
    solver = BanditSolver("amg")
    with pytest.warns(RuntimeWarning, match="'M' failed"):
        _, info = solver.solve(A, B, M=LinearOperator(A.shape, lambda r: r[1:], dtype=float))
    assert (info, solver.last.arm) == (0, "amg")


@pytest.mark.parametrize("arm", [None, *ARMS])
def test_no_tolerance_means_down_to_rounding_or_exactly_maxiter(arm, recwarn):
    solver = BanditSolver(arm)
    x, info = solver.solve(A, B, rtol=0)
    assert 0 < info < 500 and abs(x - EXACT).max() < 1e-12 * abs(EXACT).max()
    assert solver.solve(A, B[::-1], rtol=0, maxiter=1)[1] == solver.last.iterations == 1
    assert not recwarn


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_keeps_what_was_learned_and_recorded(duplicate, tmp_path):
    solver = BanditSolver(factories={"identity": aslinearoperator}, seed=0)
    for step in range(30):
        solver.solve(A, np.roll(B, step), M=sp.eye_array(1600) if step == 3 else None)
    twin = duplicate(solver)
    assert twin.probabilities() == solver.probabilities() and twin.last == solver.last
    assert twin.solve(A, B)[1] == solver.solve(A, B)[1] == 0
    twin.save(tmp_path)
    assert [len(run.solves) for run in read_runs(tmp_path)] == [31]


def test_a_solver_is_freed_even_if_its_factory_holds_it():
    class Owner:
        def factory(self, matrix):
            return sp.eye_array(1600)

    owner = Owner()
    owner.solver = BanditSolver([], factories={"mine": owner.factory})
    owner.solver.solve(A, B)
    gone = weakref.ref(owner)
    del owner
    gc.collect()
    assert gone() is None


def test_the_drop_in_keeps_its_set_up_from_call_to_call():
    counts = []
    for _ in range(2):
        seen = []
        x, info = cg(A, B, rtol=1e-10, callback=seen.append)
        assert info == 0 and np.allclose(x, EXACT)
        counts.append(len(seen))
    assert counts[1] < counts[0] or counts == [1, 1]
    x, info = cg(aslinearoperator(A), B, rtol=1e-10)
    assert info == 0 and np.allclose(x, EXACT)


def test_threads_may_share_a_solver_or_the_drop_in():
    solver = BanditSolver()

    def error(factor):
        x, _ = (cg if factor % 2 else solver.solve)(factor * A, B, rtol=1e-10)
        return abs(factor * x - EXACT).max()

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error, range(1, 60))) < 1e-6


def test_another_thread_runs_during_a_solve_and_can_interrupt_it():
    rows = 300_000  # Without coarse levels, this would take minutes.
    line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(rows, rows), format="csr")
    solver = BanditSolver("bicgstab")
    solver.solve(line, np.zeros(rows))
    timer = threading.Timer(0.02, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as raised:
        timer.start()
        solver.solve(line, np.ones(rows))
    assert raised.traceback[-1].path.name == "stream.py"
    assert solver.solve(A, B)[1] == 0


@pytest.mark.parametrize("library", ["skfem", "fipy"])
def test_the_manuals_example(library, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/scipy.md").read_text()
    (code,) = [each for each in re.findall("```python(.*?)```", manual, re.S) if library in each]
    names = {}
    exec(code, names)
    if library == "skfem":
        found, exact = names["u"], spsolve(names["A"].tocsc(), names["b"])
    else:
        found = names["phi"].value.copy()
        names["phi"].value = names["phi"].old.value
        names["equation"].solve(names["phi"], dt=1, solver=names["fipy"].LinearLUSolver(1e-12))
        exact = names["phi"].value
    assert abs(found - exact).max() < 1e-6 * abs(exact).max()
