"""Every file that a release stored still opens. Never regenerate these samples."""

import json
import shutil
from pathlib import Path

import msgpack
import numpy as np
import pytest

from pcgbandit_server import BanditSolver, read_systems, report
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.service import memory
from pcgbandit_server.sparse.grids import laplacian
from pcgbandit_server.sparse.neural.model import Model
from pcgbandit_server.store.runs import read_runs, store_folder
from pcgbandit_server.store.state import read_learner, state_file
from tests.report.stores import command
from tests.support import trials

RELEASED = Path(__file__).parent / "7de759b"


def assert_holds(found, printed, where=""):
    """All that was printed is still there. Keys may have been added."""
    if isinstance(printed, dict):
        for key, value in printed.items():
            # A catalogue's arm is described as today's catalogue has it.
            if key != "description":
                assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(printed, list):
        for index, pair in enumerate(zip(found, printed, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    else:
        assert found == (pytest.approx(printed) if isinstance(printed, float) else printed), where


@pytest.mark.parametrize("name", ["case", "compared", "scipy"])
def test_inspect_prints_what_it_printed(name, monkeypatch, tmp_path):
    monkeypatch.chdir(RELEASED / name)
    printed = json.loads((RELEASED / f"{name}.json").read_text())
    assert_holds(json.loads(command("inspect", "--json").stdout), printed)
    assert len(command("inspect", "--rows", "solves").stdout.splitlines()) == 1 + printed["solves"]
    command("inspect", "--html", tmp_path / "page.html")
    assert printed["bandits"][0]["leader"] in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("name", ["case", "compared"])
def test_a_state_opens(name):
    assert memory.checked(memory.opened(read_learner(RELEASED / name)))


def test_a_bandit_solver_resumes_and_adds_a_run(tmp_path):
    folder, matrix = shutil.copytree(RELEASED / "scipy", tmp_path / "scipy"), laplacian(40)
    solver = BanditSolver.load(folder)
    solver.solve(matrix, np.ones(1600))
    solver.save(folder)
    results = report.load(folder)
    assert [(run.solves, run.end_time) for run in results.runs] == [(60, 60), (1, 61)]


def test_dumped_systems_open():
    systems = list(read_systems(RELEASED / "case"))
    assert [(system.field, system.number) for system in systems] == [("p", 0), ("p", 1)]
    for matrix, rhs, guess in systems:
        assert matrix.shape == (len(rhs), len(guess)) and not (matrix != matrix.T).nnz


def test_an_audit_opens():
    audit = read_audit(RELEASED / "compared")
    assert (
        sum(each.solver == "PCGBandit" for each in audit)
        == report.load(RELEASED / "compared").solves
    )
    assert not any(each.missed for each in audit)


def test_an_undo_record_restores_the_case(tmp_path):
    case = shutil.copytree(RELEASED / "case", tmp_path / "case")
    command("disable", case)
    for file in (RELEASED / "before-enable").iterdir():
        assert (case / "system" / file.name).read_bytes() == file.read_bytes()


def test_a_neural_model_opens_and_solves():
    model = Model.load(RELEASED / "neural.npz")
    matrix, rhs = laplacian(15), np.ones(225)
    x, _ = model.solve(matrix, rhs, rtol=1e-8, maxiter=2000)
    assert np.linalg.norm(rhs - matrix @ x) < 1e-7 * np.linalg.norm(rhs)


def test_a_case_resumes_from_its_state_and_adds_a_run_of_the_new_format(foam, tmp_path):
    case = prepare(
        foam, "incompressible/icoFoam/cavity/cavity", tmp_path / "case", steps=5, fields=["p"]
    )
    shutil.copytree(store_folder(RELEASED / "case"), store_folder(case))
    saved = msgpack.unpackb(state_file(case).read_bytes())["choices"]["region0/p/p"]["name"]
    assert not trials.run(foam, case).warnings
    assert [run.header["format"] for run in read_runs(case)] == [1, 2]
    earlier, found = report.load(RELEASED / "case").solves, report.load(case).bandit("p")
    assert found.solves == earlier + 10
    assert found.arms[found.records["arm"][earlier]].name == saved
