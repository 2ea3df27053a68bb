import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from typer.testing import CliRunner

from pcgbandit_server import BanditSolver
from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.neural import evaluation, training
from pcgbandit_server.sparse.neural.model import Model, Recipe
from pcgbandit_server.sparse.neural.problems import systems

TINY = Recipe("diffusion", grid=16, systems=4, steps=200)


def neural(*arguments):
    return CliRunner().invoke(app, ["neural", *map(str, arguments)])


def unseen(grid=16, problem="diffusion"):
    return list(systems(problem, grid, 2, 0, training=False))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.npz"
    result = neural("train", path, "--problem=diffusion", "--grid=16", "--systems=4", "--steps=200")
    assert result.exit_code == 0 and "step 100: loss" in result.output, result.output
    return path


@pytest.mark.parametrize("grid", [16, 35])
def test_training_lowers_the_iteration_count_on_its_own_grid_and_others(path, grid):
    methods = evaluation.methods(Model.load(path))
    after, before = (evaluation.score(methods[m], unseen(grid)) for m in ("FCG-NO", "untrained"))
    assert 4 * after.worst[1] < before.mean[1]
    assert after.worst[2] <= 20


def test_test_systems_are_not_training_systems():
    (seen,) = systems("diffusion", 16, 1, 0, training=True)
    assert not np.allclose(seen.coefficient, unseen()[0].coefficient)


def test_the_operator_is_positive_definite_and_sees_the_coefficient(path):
    model = Model.load(path)
    first, second = (model(system.matrix) @ np.eye(64) for system in unseen(8))
    np.testing.assert_allclose(first, first.T, atol=1e-5 * first.max())
    assert np.linalg.eigvalsh(first).min() > 0
    assert abs(first - second).max() > 0.01 * first.max()


@pytest.mark.parametrize(("loss", "residuals"), [("notay", "krylov"), ("l2", "random")])
def test_the_losses_are_what_the_solving_code_would_measure(path, loss, residuals):
    recipe, model = replace(TINY, systems=1, residuals=residuals), Model.load(path)
    batch = training.examples(recipe)
    (system,) = systems("diffusion", 16, 1, 0, training=True)
    matrix = system.matrix / np.exp(np.log(system.matrix.diagonal()).mean())
    r = batch[0].reshape(-1, 256).T.astype(float)
    error = np.linalg.solve(matrix.toarray(), r)
    miss = model(matrix) @ r - error
    metric = matrix if loss == "notay" else np.eye(256)
    ratios = (miss * (metric @ miss)).sum(0) / (error * (metric @ error)).sum(0)
    ours = training.jax.jit(training.mean_loss, static_argnums=2)(model.weights, batch, loss)
    assert ours == pytest.approx(np.sqrt(ratios).mean(), rel=1e-2)


def test_an_interrupted_training_resumes_to_the_same_weights(path, tmp_path):
    def interrupt(step, loss):
        if step == 150:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(TINY, tmp_path / "m", progress=interrupt)
    assert Model.load(tmp_path / "m").steps_done == 100
    with pytest.raises(UserError, match="same options"):
        training.train(replace(TINY, grid=8), tmp_path / "m", resume=True)
    resumed = training.train(TINY, tmp_path / "m", resume=True)
    for name, weights in Model.load(path).weights.items():
        np.testing.assert_allclose(resumed.weights[name], weights, atol=1e-5)


def test_a_model_is_an_arm_and_needs_no_jax(path):
    (system, _), solver = unseen(24), BanditSolver([], factories={"neural": Model.load(path)})
    x, info = solver.solve(-system.matrix, system.rhs, rtol=1e-9)
    assert info == 0 and solver.last.iterations < 20
    assert np.linalg.norm(system.rhs + system.matrix @ x) <= 1e-9 * np.linalg.norm(system.rhs)
    code = "import sys, pcgbandit_server.sparse.neural.evaluation; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_evaluate_shows_the_baselines(path):
    output = neural("evaluate", path, "--systems=1", "--grid=8", "--classical").output
    assert all(name in output for name in ("FCG-NO", "untrained", "fast Poisson", "ILU(8)"))


def test_solve_reads_files_and_writes_only_a_converged_answer(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    system, _ = unseen(12, "contrast")  # Not what the model was trained on
    sp.save_npz("A.npz", system.matrix)
    scipy.io.mmwrite("A.mtx", system.matrix)
    np.save("b.npy", system.rhs)
    np.savetxt("b.txt", system.rhs, newline="\r\n", encoding="utf-8-sig")
    failed = neural("solve", path, "A.npz", "b.npy", "--maxiter=2")
    assert failed.exit_code == 1 and "Not converged" in failed.output
    assert not (tmp_path / "x.npy").exists()
    for files in (("A.npz", "b.npy"), ("A.mtx", "b.txt")):
        assert neural("solve", path, *files).exit_code == 0
        residual = system.rhs - system.matrix @ np.load("x.npy")
        assert np.linalg.norm(residual) <= 1e-6 * np.linalg.norm(system.rhs)

    sp.save_npz("line.npz", sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(144, 144)))
    np.save("pickled.npy", np.array([{}]))
    for arguments, message in [
        (("solve", path, "line.npz", "b.npy"), "five-point"),
        (("solve", path, "A.npz", "pickled.npy"), "Cannot read"),
        (("solve", path, "A.npz", "b.npy", "--output=b.npy"), "one of the inputs"),
        (("solve", "A.npz", "A.npz", "b.npy"), "as an FCG-NO model"),
        (("evaluate", "b.txt"), "as an FCG-NO model"),
        (("evaluate", path, "--problem=heat"), "Choose from poisson"),
        (("train", path), "exists"),
        (("train", "new", "--grid=100000"), "nodes a side"),
        (("train", "new", "--loss=l1"), "notay or l2"),
    ]:
        result = neural(*arguments)
        assert result.exit_code == 1 and message in result.output, result.output
