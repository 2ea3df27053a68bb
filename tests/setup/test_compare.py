"""The figures and the verdicts of `compare`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pcgbandit_server import report
from pcgbandit_server.foam.comparing.compare import compare
from pcgbandit_server.foam.editing import enable, set_entries
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.options import Options
from pcgbandit_server.foam.running.progress import Progress
from pcgbandit_server.foam.running.recipes import find_recipe
from pcgbandit_server.report import findings, speedup
from pcgbandit_server.report.comparison import read_comparison
from pcgbandit_server.store.runs import store_folder
from tests.report.stores import command


@pytest.fixture
def compared(foam, tmp_path):
    def call(case, **given):
        options = Options(**{"steps": 5, "second_solver": False, **given})
        return compare(foam, find_recipe(foam, case), tmp_path / "out", options, Progress())

    return call


def swap_during_run(case, name, time):
    """Has a function object replace system/NAME with system/NAME.later."""
    shutil.copy(case / "system" / name, later := case / "system" / f"{name}.later")
    update = (
        "type timeActivatedFileUpdate; libs (utilityFunctionObjects); "
        f'fileToUpdate "<system>/{name}"; timeVsFile (({time} "<system>/{name}.later"));'
    )
    entries = {
        "OptimisationSwitches/fileModificationSkew": "0",
        "functions": f"{{ swap {{ {update} }} }}",
    }
    Case(case).set_controls(entries)
    return later


def spoil(case, viscosity):
    """Only in the copy that PCGBandit solves."""
    with (case / "constant/transportProperties").open("a") as file:
        file.write('#sinclude "<constant>/fault.$FOAM_CASENAME"\n')
    (case / "constant/fault.PCGBandit").write_text(f"nu {viscosity};\n")


def test_each_component_of_a_vector_counts(compared, cavity):
    comparison = compared(cavity, fields=["p", "U"]).comparison
    assert [field for _, field in comparison.fields] == ["Ux", "Uy", "p"]
    assert comparison.solves == {"own": 20, "PCGBandit": 20}


def test_a_solve_before_the_first_step_adds_no_step(compared):
    comparison, ours = compared("multiphase/interFoam/laminar/damBreak/damBreak", steps=3)
    assert ours.timed.audit[0].step == 0
    assert [len(steps) for steps in comparison.steps.values()] == [3, 3]
    assert comparison.steps_taken == {"own": 3, "PCGBandit": 3}


def test_only_the_same_solves_are_compared(compared, cavity):
    swap_during_run(cavity, "fvSolution", 0.0125)
    comparison, ours = compared(cavity, steps=20, fields=["p"])
    made = ours.outcome.log.read_text().count("PCGBandit:  Solving for p")
    assert 0 < made < 40 and comparison.solves == {"own": made, "PCGBandit": made}
    assert f"only {made} of 40" in comparison.warnings[0]
    assert sum(comparison.steps["own"][made // 2 :]) == 0


def test_the_steps_hold_when_the_case_replaces_its_controls(compared, cavity):
    swap_during_run(cavity, "controlDict", 0.0075)
    comparison, ours = compared(cavity, steps=10)
    assert comparison.steps_taken == {"own": 10, "PCGBandit": 10}
    assert report.load(ours.case.path).ended


def test_runs_of_unequal_length_are_compared_over_the_shorter(compared, cavity):
    with (cavity / "system/controlDict").open("a") as file:
        file.write('#sinclude "<system>/step.$FOAM_CASENAME"\n')
    (cavity / "system/step.PCGBandit").write_text("deltaT 0.004;\n")
    comparison = compared(cavity, steps=None, end_time=0.02, fields=["p"]).comparison
    assert comparison.steps_taken == {"own": 4, "PCGBandit": 5}
    assert comparison.solves == {"own": 8, "PCGBandit": 8}


def test_the_same_solver_on_a_busy_machine_shows_no_gain(compared, cavity):
    enable(cavity, ["p"], {"arm": "own"})
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
            try:
                comparison = compared(
                    cavity, steps=8, resolution=3, fields=["p"], repeats=2
                ).comparison
            finally:
                hog.kill()
    finally:
        os.sched_setaffinity(0, cores)
    ratio = speedup.of_solves(comparison)
    assert comparison.busy and len(comparison.samples["own"]) == 2
    assert not (ratio.clear and ratio.own > ratio.ours)


def test_a_spoiled_answer_is_said(pcgbandit, cavity, tmp_path):
    spoil(cavity, 0.002)
    said = pcgbandit("compare", cavity, "--steps", 5, "--output", "out").stdout
    assert "The answer differs: in U, p," in said
    command("inspect", tmp_path / "out/PCGBandit", "--html", page := tmp_path / "page.html")
    assert re.search('<section class="alarm"><h2>The answer differs', page.read_text())


def test_a_copy_that_crashed_is_the_headline(pcgbandit, cavity):
    spoil(cavity, -0.0004)
    done = pcgbandit("compare", cavity, "--steps", 200, status=1)
    assert done.stdout.startswith("The copy with PCGBandit diverged or failed in step")
    assert "log.icoFoam" in done.stderr and "±" not in done.stdout


def test_a_copy_that_diverged_quietly_is_the_headline(pcgbandit, stock, tmp_path):
    case = shutil.copytree(stock.tutorials / "basic/scalarTransportFoam/pitzDaily", tmp_path / "c")
    with next(case.glob("0*/T")).open("a") as file:
        file.write('#sinclude "<constant>/fault.$FOAM_CASENAME"\n')
    (case / "constant/fault.PCGBandit").write_text("internalField uniform 1e12;\n")
    words = ["--steps", 1, "--fields", "T", "--no-second-solver"]
    said = pcgbandit("compare", case, *words, status=1).stdout
    assert said.startswith("The copy with PCGBandit diverged: T reached") and "±" not in said


def test_a_crash_after_the_last_step_is_only_noted(compared, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")  # Shows its double free.
    comparison = compared("multiphase/twoPhaseEulerFoam/laminar/bubbleColumn", steps=1).comparison
    assert "twoPhaseEulerFoam crashed as it exited" in " ".join(comparison.notes)
    assert comparison.differences and not comparison.failure


def test_start_fields_are_not_taken_for_results(compared):
    comparison = compared("basic/potentialFoam/pitzDaily", second_solver=True).comparison
    assert comparison.solves["PCGBandit"] and not comparison.differences


def test_the_histories_and_the_shares_reach_the_page(compared, cavity, tmp_path):
    probes = "type probes; libs (sampling); fields (U p); probeLocations ((0.05 0.09 0.005));"
    forces = "type forces; libs (forces); patches (movingWall); rho rhoInf; rhoInf 1; CofR (0 0 0);"
    set_entries(
        cavity / "system/controlDict", {"functions": f"{{ at {{ {probes} }} lid {{ {forces} }} }}"}
    )
    comparison, ours = compared(cavity, second_solver=True, fields=["p"])
    curves = {each.name: each.curves for each in comparison.histories}
    assert {"Ux", "p", "sum local", "at/U: |0|", "at/p: 0", "lid/force: total_x"} <= curves.keys()
    written = np.loadtxt(ours.case.path / "postProcessing/at/0/p")
    assert np.array_equal(curves["at/p: 0"]["PCGBandit"], written.T)
    assert list(curves["at/p: 0"]) == ["own", "PCGBandit", "second"]
    rows = findings.share_rows(comparison.shares)
    kinds = {name: kind for name, kind, _ in rows}
    assert (kinds["Solves of p"], kinds["Solves of Ux"]) == ("switched", "not switched")
    assert sum(seconds[0] for *_, seconds in rows) == pytest.approx(comparison.run_seconds["own"])
    command("inspect", ours.case.path, "--html", page := tmp_path / "page.html")
    assert all(text in page.read_text() for text in ("lid/force: total_x", "no solver can gain"))


def test_the_released_comparison_opens(tmp_path):
    shutil.copytree(Path(__file__).with_name("released"), store_folder(tmp_path))
    comparison = read_comparison(tmp_path)
    assert (comparison.case, len(comparison.steps["own"])) == ("rel", 60)
    assert comparison.fields["region0", "p"] == pytest.approx((0.004207805, 0.011315278))
    assert findings.differences(comparison).rows[1] == ["p", "5.2e-07", "9.6e-07", "-", "-"]
    assert findings.times(comparison).rows[0][:3] == ["Solves of p", "4.21 ms", "11.3 ms"]
