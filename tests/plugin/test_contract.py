"""What an entry asks for is what it gets, and what cannot be had is reported."""

import re

import pytest

from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.store.records import Status
from tests.support import trials


@pytest.mark.parametrize("tolerance", ["0", "1e-30"])
def test_an_entry_that_relies_on_maxiter_gets_about_that_much_work(probe, tolerance):
    keys = f"tolerance {tolerance}; smoother GaussSeidel; maxIter 3;"
    entries = {"default": keys + "deterministic yes;", "amg": keys + "arm amg;"}
    trial = probe(entries | {"stock": keys + "solver GAMG;"}, "16 14 12", steps=4)
    for name in entries:
        for ours, stock in zip(trial.results[name], trial.results["stock"], strict=True):
            assert 1 <= ours.iterations <= 2 * stock.iterations
            assert ours.final < 2 * stock.final
    assert "finished by another arm" not in trial.log and not trial.warnings


@pytest.mark.parametrize("keys", ["arm amg;", "arm ICT-1e-2;", "arm own;", "probe { drift 1; }"])
@pytest.mark.com_only
def test_log_2_prints_the_iterations(probe, keys):
    assert "Iteration 1" not in probe({"x": keys}).log
    trial = probe({"x": keys + "log 2;"})
    lines = re.findall(r"Iteration (\d+) residual = (\S+)", trial.log)
    numbers, (result,) = [int(number) for number, _ in lines], trial.results["x"]
    assert len(set(numbers)) > 2 and numbers == sorted(numbers)
    assert numbers[-1] == result.iterations
    assert float(lines[0][1]) == pytest.approx(result.initial)
    assert float(lines[-1][1]) < 1e-9 * result.initial


@pytest.mark.parametrize(
    ("method", "key", "value"),
    [("amg", "droptol", "1e-3"), ("cholesky", "smoother", "DIC"), ("ict", "nVcycles", "2")],
)
def test_a_key_of_another_method_stops_the_run(probe, method, key, value):
    trial = probe({"x": f"arm {{ method {method}; {key} {value}; }}"}, "2 2 1", check=False)
    message = trial.log.partition("FOAM FATAL")[2]
    assert trial.outcome.returncode == 1 and key in message and method in message


def test_a_misspelt_instruction_set_is_reported(probe):
    entries = {"x": "arm amg;"}
    assert not probe(entries, PCGBANDIT_ISA="portable").warnings
    trial = probe(entries, steps=2, PCGBANDIT_ISA="portible")
    trial.assert_right(entries)
    (warning,) = trial.warnings
    assert "PCGBANDIT_ISA" in warning and "portible" in warning and "portable" in warning


def test_the_logged_iterations_count_every_arm_that_ran(probe):
    entries = {"x": "arm amg;", "stock": "solver PCG; preconditioner DIC;"}
    trial = probe(entries, PCGBANDIT_FAULT="stall")
    (wasted,) = trial.records["iterations"]
    assert wasted > 0
    logged = dict(re.findall(r"Solving for (\w+),.*No Iterations (\d+)", trial.log))
    assert int(logged["x"]) == wasted + int(logged["stock"])


def test_a_direct_coarsest_solve_is_refused_where_openfoam_would_abort(foam, tmp_path):
    meshed = prepare(
        foam, "mixerVesselAMI", tmp_path / "meshed", steps=2, resolution=0.5, enabled=False
    )
    arm = "{ method foam; preconditioner GAMG; smoother DIC; directSolveCoarsest yes; }"
    trial = trials.run(foam, trials.copy(meshed, tmp_path / "run", {"arm": arm}, ["p"]))
    assert set(trial.records["status"]) == {Status.REFUSED} and trial.warnings
