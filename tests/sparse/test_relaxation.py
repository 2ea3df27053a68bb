import json

import numpy as np
import pytest
import scipy.sparse as sp
from typer.testing import CliRunner

from pcgbandit_server import RelaxedSolver
from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.grids import laplacian
from pcgbandit_server.sparse.relaxation import experiments
from pcgbandit_server.sparse.relaxation.solver import FACTORS, sor


def shifted(shift):
    return sp.csr_array(laplacian(10) + shift * sp.eye_array(100))


def test_stacked_counts_are_those_of_single_solves_and_youngs_factor_is_best():
    shifts, sources = np.array([0.3, -0.1, 0.0]), np.random.default_rng(0).normal(size=(3, 100))
    stacked = experiments.fixed_factor_costs(shifts, sources)
    for shift, rhs, counts in zip(shifts, sources, stacked.T, strict=True):
        matrix, target = shifted(shift), 1e-8 * np.linalg.norm(rhs)
        single = [sor(matrix, rhs, 0 * rhs, w, target, 9999).iterations for w in FACTORS]
        assert counts.tolist() == single
        assert FACTORS[counts.argmin()] == pytest.approx(
            experiments.optimal_factor(shift), abs=0.06
        )


def play(learner, contexts):
    """The factors chosen in the last 100 solves. Shift -0.14 wants 1.85, and shift 3 wants 1.1."""
    solver = RelaxedSolver("sor", learner, factors=[1.1, 1.5, 1.85], context_range=(-1, 3), seed=0)
    matrices, rng, chosen = {c: shifted(c) for c in contexts}, np.random.default_rng(0), []
    for context in contexts:
        _, info = solver.solve(matrices[context], rng.normal(size=100), context=context)
        assert info == 0
        chosen.append(solver.omega)
    return np.array(chosen[-100:])


def test_tsallis_inf_finds_the_best_factor():
    assert (play("TsallisINF", [-0.14] * 300) == 1.85).mean() > 0.85


@pytest.mark.parametrize("learner", ["TsallisINFCB", "ChebCB"])
def test_contextual_learners_find_each_contexts_factor(learner):
    chosen = play(learner, [-0.14, 3.0] * 300)
    assert (chosen[::2] == 1.85).mean() > 0.8 and (chosen[1::2] == 1.85).mean() < 0.2


def test_bad_options():
    for options in ({"method": "gmres"}, {"learner": "best"}, {"factors": [1, 2]}):
        with pytest.raises(UserError):
            RelaxedSolver(**options)
    with pytest.raises(UserError, match="needs a context"):
        RelaxedSolver(learner="ChebCB").solve(laplacian(3), np.ones(9))


def test_the_command_runs_both_experiments(tmp_path):
    options = ["--systems", "30", "--trials", "1", "--grid", "12", "--every", "3"]
    result = CliRunner().invoke(app, ["relax", "--output", str(tmp_path), *options])
    assert result.exit_code == 0, result.output
    means = json.loads((tmp_path / "summary.json").read_text())["means"]
    assert list(means) == ["high variance", "low variance", "heat 12"]
    for summary in means.values():
        assert 0 < summary["best fixed"] <= summary["factor 1"]
    for name in ("shifted-laplacian.png", "heat-equation.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
