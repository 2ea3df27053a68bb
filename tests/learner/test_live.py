"""Resuming, warm starts, repeatable runs and published files, in OpenFOAM itself."""

import shutil

import msgpack
import numpy as np
import pytest

from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.comparing.fields import differences
from pcgbandit_server.foam.editing import enable, set_entries
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.parallel import decompose
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.service import memory
from pcgbandit_server.store.runs import read_runs, store_folder
from pcgbandit_server.tuning.catalogue import DEFAULT_ARMS
from tests.support.refining import refine_from

# Counted operations make the winner certain, and the server answers from the first step on.
LEARN = {"deterministic": "yes", "arms": "(GAMG-GaussSeidel-10-1 amg)"}


@pytest.fixture(scope="module")
def cavity(foam, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cavity") / "case"
    tutorial = "incompressible/icoFoam/cavity/cavity"
    case = prepare(foam, tutorial, folder, resolution=3, enabled=False)
    entries = {"writeFormat": "binary", "startFrom": "latestTime", "endTime": "100"}
    set_entries(case / "system/controlDict", entries | {"randomSeed": "3"})
    return case


@pytest.fixture
def run(foam, cavity, tmp_path):
    """Run a new copy of the cavity, or go on with one. Returns the case and its log."""

    def run(name, keys=None, steps=100, ranks=1, fields=("p",)):
        case, meshed = tmp_path / name, tmp_path / "meshed"
        if not meshed.exists():
            shutil.copytree(cavity, meshed)
            if ranks > 1:  # once, because scotch does not repeat itself
                decompose(foam, meshed, ranks)
        if not case.exists():
            shutil.copytree(meshed, case)
            enable(case, fields, keys)
        Case(case).end_after(steps)
        log = solve(foam, case, {"PCGBANDIT_AUDIT": "PCGBandit"}, limit=200).log.read_text()
        assert not any(audited.missed for audited in read_audit(case))
        return case, log

    return run


def events(case, key):
    return [item for event in read_runs(case)[-1].events for item in event.get(key, ())]


def played(case):
    """The arm of each solve of the last run."""
    names = {arm["id"]: arm["name"] for arm in events(case, "arms")}
    return [names[id] for id in read_runs(case)[-1].solves["arm"]]


@pytest.mark.parametrize(
    ("keys", "steps", "ranks"), [({"deterministic": "yes"}, 100, 1), (LEARN, 25, 2)]
)
def test_deterministic_runs_give_identical_fields(run, keys, steps, ranks):
    first, second = (run(name, keys, steps, ranks)[0] for name in "ab")
    assert played(first) == played(second) and len(set(played(first))) > 1
    assert {difference.largest for difference in differences(first, second)} == {0}


def test_a_deterministic_rerun_in_the_same_folder_repeats(run):
    case, _ = run("a", LEARN)
    before = played(case)
    shutil.rmtree(max(case.glob("0.*")))
    assert played(run("a")[0]) == before and len(set(before)) == 2


def test_a_warm_start_takes_the_other_cases_leader(run):
    cold, _ = run("cold", LEARN)
    warm, log = run("warm", LEARN | {"warmStart": '"../cold"'}, steps=10)
    assert len(set(played(cold)[2:])) == 2 and set(played(warm)[2:]) == {"amg"}
    assert "starts from what another case learned" in log


def test_a_restart_resumes_and_damaged_state_is_set_aside(run):
    case, _ = run("a", steps=400)
    last = events(case, "bandits")[-1]
    stored = msgpack.unpackb((store_folder(case) / "state.msgpack").read_bytes())
    (bandit,) = memory.opened(stored["learner"]).values()
    solves = read_runs(case)[0].solves  # Reports sum most steps, and each may split one.
    assert len({*solves["step"][solves["status"] == 0]}) <= bandit["learner"]["steps"] <= 420
    _, log = run("a", steps=400)
    assert played(case)[0] == last["leader"] and "starts from what this case learned" in log

    state = store_folder(case) / "state.msgpack"
    damaged = state.read_bytes().replace(b"setting", b"sitting")
    state.write_bytes(damaged)
    _, log = run("a", steps=400)
    assert state.with_name("state.damaged-1.msgpack").read_bytes() == damaged
    assert "state.damaged-1.msgpack" in log and b"setting" in state.read_bytes()


def test_a_quick_set_up_leads_soon_after_the_mesh_starts_to_refine(foam, tmp_path):
    keys = {"deterministic": "yes", "arms": "(amg-history amg-plain)"}
    case = prepare(
        foam, "damBreak3D", tmp_path / "case", steps=60, fields=["p_rgh", "pcorr"], keys=keys
    )
    refine_from(case, 40)
    solve(foam, case, limit=200)
    (run,), arms = read_runs(case), np.array(played(case))
    ids = [stream["id"] for stream in events(case, "streams") if stream["field"] == "pcorr"]
    flux, steps = np.isin(run.solves["stream"], ids), run.solves["step"]
    assert set(arms[(steps == 40) & (run.solves["ticket"] == 0)]) == {"amg-history"}
    assert arms[flux & (run.solves["ticket"] == 0)][-1] == "amg-plain" and (steps > 40).sum() < 300


def test_a_file_for_the_published_solver_runs_with_its_meaning(run):
    keys = {"preconditioner": "separate", "numDroptols": "2", "smootherTune": "(DIC GaussSeidel)"}
    keys |= {"mergeLevelsTune": "yes", "directSolveCoarsestTune": "(no)", "DICTune": "yes"}
    keys |= {"residualContext": "yes", "banditAlgorithm": "ThompsonSampling", "backstop": "-1"}
    keys |= {"lossEstimator": "RV", "cacheAgglomeration": "yes", "deterministic": "yes"}
    keys |= {"lenHistory": "4", "numProbes": "4", "decayRate": "0.9"}
    case, log = run("a", keys, steps=30)
    assert {(b["name"], len(b["arms"])) for b in events(case, "bandits")} == {
        ("p", 7),
        ("p (relTol 0)", 7),
    }
    assert len(set(played(case)) - {"DIC"}) == 7 and "Warning" not in log


def test_the_published_solvers_newer_keywords_run(run):
    keys = {"smootherTune": "(ICTC ICTCGaussSeidel SOR DICSOR)", "banditAlgorithm": "SpectralINF"}
    keys |= {"numSmootherDroptols": "1", "minSmootherLogDroptol": "m2p5", "numSmootherOmegas": "1"}
    keys |= {"projection": "galerkin", "truncTol": "1e-8", "persistState": "no", "DICTune": "no"}
    case, log = run("a", keys | {"deterministic": "yes"}, steps=20)
    assert len(set(played(case)) - {"DIC"}) == 4 and "Warning" not in log
    assert not read_runs(case)[-1].solves["status"].any()


def test_a_deterministic_entry_draws_at_every_step_beside_one_that_is_not(foam, cavity, tmp_path):
    case = shutil.copytree(cavity, tmp_path / "case")
    enable(case, ["p"], LEARN | {"banditAlgorithm": "Uniform"})
    enable(case, ["U"])
    Case(case).end_after(12)
    solve(foam, case)
    solves = read_runs(case)[0].solves
    ids = [stream["id"] for stream in events(case, "streams") if stream["field"] == "p"]
    assert solves["ticket"][np.isin(solves["stream"], ids) & (solves["step"] > 3)].all()


def test_static_fixes_an_arm_from_the_first_solve(run):
    assert set(played(run("a", {"numDroptols": "8", "static": "2"}, steps=3)[0])) == {"ICT-1e-3"}


def test_ictc_preconditions_stock_pcg(foam, cavity, tmp_path):
    iterations = []
    for index, preconditioner in enumerate(["DIC", "{ preconditioner ICTC; droptol 1e-3; }"]):
        case = shutil.copytree(cavity, tmp_path / str(index))
        enable(case, ["p"], {"solver": "PCG", "preconditioner": preconditioner})
        Case(case).end_after(2)
        solve(foam, case, {"PCGBANDIT_AUDIT": "PCG"})
        iterations.append(np.sum([audited.iterations for audited in read_audit(case)]))
    assert 0 < iterations[1] < iterations[0] / 2


def test_every_asymmetric_arm_solves_the_momentum_equation(run):
    keys = {"deterministic": "yes", "banditAlgorithm": "UCB1", "ownSolver": "PBiCGStab"}
    keys["preconditioner"] = "DILU"
    case, _ = run("a", keys, steps=25, fields=["U"])
    assert set(played(case)) == {arm.name for arm in DEFAULT_ARMS[False]} - {"amg-bicgstab"}
