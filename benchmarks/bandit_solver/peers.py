"""The contenders. Each makes a function `solve(A, b, x0)` for one sequence."""

from functools import partial
from time import perf_counter

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg

from pcgbandit_server import BanditSolver
from pcgbandit_server.sparse.factorisations import Cholmod, complete


def ours(sequence, arms=None):
    solver = BanditSolver(arms, seed=0)

    def solve(A, b, x0):
        return solver.solve(A, b, x0, rtol=sequence.rtol, near_null_space=sequence.rigid)[0]

    solve.solver = solver
    return solve


def reused(set_up, iterate):
    """Sets up again once the time lost since the quickest solve has reached that of a set-up."""
    held, cost, lost, quickest = None, 0, 0, np.inf

    def solve(A, b, x0):
        nonlocal held, cost, lost, quickest
        if lost >= cost:
            began = perf_counter()
            held = set_up(A, held)
            cost, lost, quickest = perf_counter() - began, 0, np.inf
        began = perf_counter()
        x = iterate(held, A, b, x0)
        seconds = perf_counter() - began
        quickest = min(quickest, seconds)
        lost += seconds - quickest
        return x

    return solve


def krylov(sequence, precondition, A, b, x0):
    method = linalg.cg if sequence.symmetric else linalg.bicgstab
    operator = linalg.LinearOperator(A.shape, precondition, dtype=float)
    return method(A, b, x0, rtol=0.9 * sequence.rtol, M=operator)[0]


def direct(factorise, sequence, stale):
    """A factorisation of each new matrix, or else a `stale` one as a preconditioner."""
    if stale:
        return reused(factorise, partial(krylov, sequence))
    held = [None, None]

    def solve(A, b, x0):
        if A is not held[0]:
            held[:] = A, factorise(A, held[1])
        return held[1](b)

    return solve


def cholmod(sequence, stale):
    import sksparse.cholmod  # noqa: F401  (outside the timing)

    return direct(Cholmod, sequence, stale)


def superlu(sequence, stale):
    return direct(lambda A, _: complete(A, sequence.symmetric), sequence, stale)


def pyamg_reused(sequence, classical):
    import pyamg

    def set_up(A, _):
        A, size = sp.csr_matrix(A), sequence.block_size
        if classical:
            return pyamg.ruge_stuben_solver(A, max_coarse=200).aspreconditioner().matvec
        symmetry = "symmetric" if sequence.symmetric else "nonsymmetric"
        hierarchy = pyamg.smoothed_aggregation_solver(
            A.tobsr((size, size)) if size > 1 else A,
            sequence.rigid,
            symmetry=symmetry,
            max_coarse=100,
        )
        return hierarchy.aspreconditioner().matvec

    return reused(set_up, partial(krylov, sequence))


# hypre's defaults suit two dimensions. Its manual advises the second set for three.
HYPRE = {
    "classical": "",
    "HMIS": "coarsen_type HMIS, interp_type ext+i, P_max 4, relax_type_down l1-Gauss-Seidel, "
    "relax_type_up backward-l1-Gauss-Seidel, no_CF true",
}
HYPRE["aggressive"] = HYPRE["HMIS"] + ", agg_nl 1"
HYPRE["rigid motions"] = (
    HYPRE["HMIS"] + ", nodal_coarsen 1, vec_interp_variant 2, vec_interp_qmax 4"
)


def hypre(sequence, settings):
    from petsc4py import PETSc

    options, size = PETSc.Options(), sequence.block_size
    for setting in filter(None, HYPRE[settings].split(", ")):
        key, value = setting.split()
        options[f"pc_hypre_boomeramg_{key}"] = value
    ksp = PETSc.KSP().create(PETSc.COMM_SELF)
    ksp.setType("cg" if sequence.symmetric else "bcgs")
    ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    ksp.setTolerances(0.9 * sequence.rtol, 0, max_it=1000)
    ksp.setInitialGuessNonzero(sequence.warm)
    ksp.getPC().setType("hypre")
    ksp.setFromOptions()
    latest = [None]

    def hand_over(A):
        if A is not latest[0]:
            matrix = PETSc.Mat().createAIJWithArrays(
                A.shape, (A.indptr, A.indices, A.data), bsize=size
            )
            if settings == "rigid motions":
                turns = np.linalg.qr(sequence.rigid)[0].T[size:]
                vectors = [PETSc.Vec().createWithArray(turn.copy()) for turn in turns]
                matrix.setNearNullSpace(PETSc.NullSpace().create(vectors=vectors))
            ksp.setOperators(matrix)
            latest[0] = A

    def set_up(A, _):
        hand_over(A)
        ksp.getPC().setReusePreconditioner(False)
        ksp.setUp()
        ksp.getPC().setReusePreconditioner(True)

    def iterate(_, A, b, x0):
        hand_over(A)
        x = np.zeros(len(b)) if x0 is None else x0.copy()
        ksp.solve(PETSc.Vec().createWithArray(b), PETSc.Vec().createWithArray(x))
        return x

    return reused(set_up, iterate)


def contenders(sequence):
    """By peer, its uses that may be best for this sequence."""
    changing = sequence.systems[0][0] is not sequence.systems[-1][0]
    uses = {"stale": True, "fresh": False} if changing else {"once": False}
    found = {
        "hypre": {name: partial(hypre, sequence, name) for name in HYPRE},
        "CHOLMOD": {name: partial(cholmod, sequence, stale) for name, stale in uses.items()},
        "SuperLU": {name: partial(superlu, sequence, stale) for name, stale in uses.items()},
        "PyAMG": {
            "classical": partial(pyamg_reused, sequence, True),
            "aggregation": partial(pyamg_reused, sequence, False),
        },
    }
    if not sequence.symmetric:
        del found["CHOLMOD"]
    if sequence.rigid is not None:
        del found["PyAMG"]["classical"], found["hypre"]["classical"]
    else:
        del found["hypre"]["rigid motions"]
    return found
