import numpy as np
import pytest
from scipy.sparse.linalg import cg

from pcgbandit_server.sparse.fcg import directions_kept, flexible_cg, norm
from pcgbandit_server.sparse.grids import diffusion_matrix, laplacian, nodes
from pcgbandit_server.sparse.smoothers import jacobi, ssor

A = diffusion_matrix(np.random.default_rng(0).uniform(1, 5, (10, 10)))
B = np.random.default_rng(1).normal(size=64)


def test_the_truncation_rule_is_the_published_one():
    assert [directions_kept(i, 3) for i in range(10)] == [0, 1, 2, 3, 1, 1, 2, 3, 1, 1]


@pytest.mark.parametrize("memory", [1, 20])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_fixed_preconditioner_gives_scipys_iterates(memory, sign):
    x = np.zeros(64)
    outcome = flexible_cg(sign * A, B, x, jacobi(A), 0, 12, memory=memory)
    expected, _ = cg(A, B, rtol=0, maxiter=12, M=np.diag(1 / A.diagonal()))
    assert (outcome.status, outcome.info) == ("stalled", 12)
    np.testing.assert_allclose(sign * x, expected, atol=1e-10)


def test_a_preconditioner_that_changes_still_converges():
    rng, x = np.random.default_rng(2), np.zeros(64)
    outcome = flexible_cg(A, B, x, lambda r: r * rng.uniform(0.5, 2, 64), 1e-9, 500, memory=20)
    assert outcome.info == 0
    assert outcome.norms[-1] == norm(B - A @ x) <= 1e-9


def test_a_target_below_rounding_is_not_called_met():
    outcome = flexible_cg(A, B, np.zeros(64), np.copy, 1e-25, 10_000)
    assert outcome.status == "stalled" and outcome.iterations < 1000


def test_a_breakdown_leaves_x_alone():
    x = np.zeros(64)
    assert flexible_cg(A, B, x, lambda r: r * np.nan, 1e-9, 99).info == -1
    assert not x.any()


@pytest.mark.parametrize("omega", [1, 1.6])
def test_ssor_is_the_textbook_matrix(omega):
    dense = A.toarray()
    diagonal = np.diag(A.diagonal())
    lower = diagonal / omega + np.tril(dense, -1)
    matrix = omega / (2 - omega) * lower @ np.linalg.inv(diagonal) @ lower.T
    np.testing.assert_allclose(matrix @ ssor(A, omega)(B), B, atol=1e-12)


def test_the_stencil_is_of_second_order():
    def error(n):
        x, y = np.meshgrid(np.pi * nodes(n), np.pi * nodes(n), indexing="ij")
        u = np.sin(x) * np.sin(y)
        f = np.pi**2 * (2 * (1 + x) * u - np.cos(x) * np.sin(y))
        ours = diffusion_matrix(1 + x) @ u[1:-1, 1:-1].ravel() * (n + 1) ** 2
        return abs(ours - f[1:-1, 1:-1].ravel()).max()

    assert error(15) / error(31) == pytest.approx(4, rel=0.05)
    assert (laplacian(5).diagonal() == 4).all()
