import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.ndimage import correlate
from scipy.sparse.linalg import spsolve
from scipy.special import ndtr
from typer.testing import CliRunner

from pcgbandit_server import BanditSolver
from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.neural import evaluation, nonlinear, training
from pcgbandit_server.sparse.neural.model import Model, NonlinearRecipe, Recipe
from pcgbandit_server.sparse.neural.problems import systems

TINY = Recipe("diffusion", grid=16, systems=4, steps=200)
NARROW = NonlinearRecipe("diffusion", grid=24, systems=8, steps=250, width=6)
RELEASED = Path(__file__).parents[1] / "released/7de759b/neural.npz"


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


@pytest.fixture(scope="module")
def nonlinear_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "narrow.npz"
    sizes = ["--grid=24", "--systems=8", "--steps=250", "--width=6"]
    result = neural("train", path, "--network=nonlinear", "--problem=diffusion", *sizes)
    assert result.exit_code == 0, result.output
    return path


@pytest.mark.parametrize("grid", [16, 35])
def test_training_lowers_the_iteration_count_on_its_own_grid_and_others(path, grid):
    methods = evaluation.methods(Model.load(path))
    after, before = (evaluation.score(methods[m], unseen(grid)) for m in (TINY.NAME, "untrained"))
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


@pytest.mark.parametrize(
    ("file", "loss", "residuals"),
    [("path", "notay", "krylov"), ("path", "l2", "random"), ("nonlinear_path", "notay", "krylov")],
)
def test_the_losses_are_what_the_solving_code_would_measure(request, file, loss, residuals):
    model = Model.load(request.getfixturevalue(file))
    recipe = replace(model.recipe, grid=16, systems=1, loss=loss, residuals=residuals)
    batch = training.examples(recipe)
    (system,) = systems("diffusion", 16, 1, 0, training=True)
    matrix = system.matrix / np.exp(np.log(system.matrix.diagonal()).mean())
    r = batch[0].reshape(-1, 256).T.astype(float)
    error = np.linalg.solve(matrix.toarray(), r)
    miss = model(matrix) @ r - error
    metric = matrix if loss == "notay" else np.eye(256)
    ratios = (miss * (metric @ miss)).sum(0) / (error * (metric @ error)).sum(0)
    ours = training.jax.jit(training.mean_loss, static_argnums=2)(model.weights, batch, recipe)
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
    assert all(
        name in output
        for name in ("FCG-NO", "linear variant", "untrained", "fast Poisson", "ILU(8)")
    )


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
        (("train", "new", "--network=unet"), "linear or nonlinear"),
        (("train", "new", "--width=8"), "Add --network nonlinear"),
        (("train", "new", "--network=nonlinear", "--width=0"), "width of 1 to 96"),
        (("train", "new", "--network=nonlinear", "--grid=1024", "--systems=1"), "at most 4"),
        (("train", path, "--network=nonlinear", "--resume"), "same options"),
    ]:
        result = neural(*arguments)
        assert result.exit_code == 1 and message in result.output, result.output


def obvious_network(weights, residual):
    """The nonlinear network by other means: FFTs over a period, SciPy's correlation, exact GELU."""
    n, modes = len(residual), min(len(residual), 20)
    waves = np.fft.rfft(np.eye(n + 1)[:, 1:], axis=0)
    pairs = np.stack([waves.real, -waves.imag], axis=1)[1:].reshape(-1, n)
    basis = np.zeros((20, n))
    basis[:modes] = np.vstack([np.ones(n), np.sqrt(2) * pairs])[:modes]

    def pointwise(name, fields):
        return np.tensordot(weights[f"{name}_weight"], fields, 1) + weights[f"{name}_bias"][:, None]

    def convolve(name, spectra):
        kernels = weights[f"{name}_weight"].reshape(len(spectra), 3, 3, -1)
        return [
            bias + sum(map(partial(correlate, mode="constant"), spectra, np.moveaxis(kernel, 2, 0)))
            for kernel, bias in zip(kernels, weights[f"{name}_bias"], strict=True)
        ]

    size = np.sqrt(np.mean(residual**2))
    fields = pointwise("lift", residual[None] / size)
    for layer in range(4):
        spectra = basis @ fields @ basis.T / (n + 1) ** 2
        for stage in range(3):
            spectra = convolve(f"convolution{layer}{stage}", spectra)
        fields = pointwise(f"pointwise{layer}", fields) + basis.T @ spectra @ basis
        fields = fields * ndtr(fields) if layer < 3 else fields
    return size * pointwise("project", fields)[0]


@pytest.mark.parametrize("grid", [5, 20, 33])
def test_the_nonlinear_network_matches_an_obvious_one(nonlinear_path, grid):
    model, (system, _) = Model.load(nonlinear_path), unseen(grid)
    expected = obvious_network(model.weights, system.guess.reshape(grid, grid)).ravel()
    ours = model(system.matrix) @ system.guess
    assert np.linalg.norm(ours - expected) < 0.005 * np.linalg.norm(expected)


def test_the_nonlinear_network_is_homogeneous_but_not_additive_and_blind_to_the_matrix(
    nonlinear_path,
):
    model, (first, second) = Model.load(nonlinear_path), unseen()
    operator, r, s = model(first.matrix), first.guess, second.guess
    size = np.linalg.norm(operator @ r)
    assert np.linalg.norm(operator @ (r + s) - operator @ r - operator @ s) > 0.02 * size
    assert np.linalg.norm(1e60 * (operator @ (1e-60 * r)) - operator @ r) < 1e-5 * size
    assert not (operator @ np.zeros(256)).any()
    np.testing.assert_array_equal(model(second.matrix) @ r, operator @ r)


def test_a_brief_training_helps_the_nonlinear_network_and_carries_to_a_finer_grid(nonlinear_path):
    methods = evaluation.methods(Model.load(nonlinear_path))

    def count(name, grid):
        return evaluation.iterations(methods[name], unseen(grid)[0], max_iterations=200)[1]

    assert count(NARROW.NAME, 24) < 100 < count("untrained", 24)
    assert count(NARROW.NAME, 40) < 0.85 * count("CG", 40)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_nonlinear_model_gives_the_direct_answer_alone_and_as_an_arm(nonlinear_path, sign):
    model, (system, _) = Model.load(nonlinear_path), unseen()
    matrix, solver = sign * system.matrix, BanditSolver([], factories={"neural": model})
    exact = spsolve(matrix.tocsc(), system.rhs)
    alone, outcome = model.solve(matrix, system.rhs, rtol=1e-10)
    as_arm, info = solver.solve(matrix, system.rhs, rtol=1e-10)
    assert outcome.info == info == 0 and solver.last.arm == "neural"
    for x in (alone, as_arm):
        np.testing.assert_allclose(x, exact, atol=1e-8 * abs(exact).max())


def test_evaluate_names_the_nonlinear_network(nonlinear_path):
    output = neural("evaluate", nonlinear_path, "--systems=1", "--grid=4").output
    assert "nonlinear network" in output and "variant" not in output


def test_checkpoints_of_both_formats_resume_and_the_widest_opens(nonlinear_path, tmp_path):
    for file, recipe in ((RELEASED, Recipe(grid=16, steps=300)), (nonlinear_path, NARROW)):
        copy = Path(shutil.copy(file, tmp_path))
        assert training.train(recipe, copy, resume=True).steps_done == recipe.steps

    widest = Model.untrained(NonlinearRecipe(width=max(nonlinear.WIDTHS)))
    count = sum(array.size for array in widest.weights.values())
    widest.save(tmp_path / "widest", optimiser=np.zeros(2 * count + 2, np.float32))
    assert Model.load(tmp_path / "widest").recipe == widest.recipe

    Model(replace(NARROW, width=10**6), {}, 0).save(tmp_path / "huge")
    with pytest.raises(UserError, match=r"Cannot read .* width of 1 to 96"):
        Model.load(tmp_path / "huge")
