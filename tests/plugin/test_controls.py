"""What users type, and the tools that read the log."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PyFoam.LogAnalysis.StandardLogAnalyzer import StandardLogAnalyzer

from pcgbandit_server import report
from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.process import execute
from tests.support import trials


def test_one_word_and_one_line_are_enough_and_nothing_is_left_behind(foam, tmp_path):
    case = shutil.copytree(foam.tutorials / trials.AWKWARD["cavity"], tmp_path / "cavity")
    solution, control = case / "system/fvSolution", case / "system/controlDict"
    solution.write_text(solution.read_text().replace("PCG;", "PCGBandit;"))
    control.write_text(control.read_text() + "libs (PCGBandit);\n")
    script = 'eval "$("$0" env)" && blockMesh > /dev/null && icoFoam'
    with tempfile.TemporaryDirectory() as sockets:
        done = subprocess.run(
            ["sh", "-c", script, Path(sys.executable).with_name("pcgbandit")],
            cwd=case,
            env=os.environ | {"TMPDIR": sockets},
            capture_output=True,
            text=True,
        )
        assert not os.listdir(sockets)
    listed = subprocess.run(["ps", "-ewwo", "args"], capture_output=True, text=True).stdout
    assert done.returncode == 0 and "icoFoam" not in done.stderr and sockets not in listed
    assert done.stdout.count("PCGBandit:  Solving for p,") == report.load(case).solves == 200
    assert "Warning" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ("arm cholesy;", "Did you mean 'cholesky'?"),
        ("arms (amg ICT-1e3);", "Did you mean 'ICT-1e-3'?"),
        ("arms papper;", "Did you mean 'paper'?"),
        ("arm { method ict; dropTol 1e-3; }", "Did you mean 'droptol'?"),
        ("banditAlgorithm TsallisInf;", "Did you mean 'TsallisINF'?"),
        ("ownSolver GAMGG;", "Did you mean 'GAMG'?"),
        ("numDroptols -1;", "Give a whole number"),
        ("deterministic yes static 1;", "missing ';'"),
    ],
)
def test_a_wrong_value_stops_the_run_and_says_what_to_write(probe, keys, advice):
    trial = probe({"x": keys}, "2 2 1", check=False)
    assert trial.outcome.returncode == 1 and advice in trial.log and "fvSolution" in trial.log


def test_an_unknown_key_is_reported_once_and_a_former_solvers_keys_are_not(probe):
    former = """smoother DICGaussSeidel; agglomerator faceAreaPair; cacheAgglomeration on;
        nCellsInCoarsestLevel 10; mergeLevels 1; nPreSweeps 0; nPostSweeps 2; nFinestSweeps 2;
        interpolateCorrection no; scaleCorrection yes; maxIter 50; minIter 1; log 1;"""
    entries = {"x": "determinstic yes;", "y": "determinstic yes;", "z": former}
    trial = probe(entries, steps=2, more="PCGBandit { sever none; group 12; }")
    trial.assert_right(entries)
    advice = [re.search("Did you mean '(.*)'", warning)[1] for warning in trial.warnings]
    assert advice == ["server", "deterministic"]


def test_an_edit_during_the_run_takes_effect_and_a_typo_in_it_is_survived(start):
    job = start({"arm": "amg"})

    def edit(entries):
        streams = len(job.trial.events("streams"))
        job.edit("fvSolution", {f"solvers/p/{key}": value for key, value in entries.items()})
        job.advance_until(lambda: len(job.trial.events("streams")) == streams + 2)

    job.advance_until(lambda: len(job.trial.events("streams")) == 2)
    edit({"arm": "own", "tolerance": "1e-9"})
    edit({"arm": "choleski", "ownSolver": "PGC"})
    trial = job.finish()
    assert [arm for _, arm, _ in trial.endings] == ["amg", "own"]
    assert (trial.audit[1].target, trial.ours[-1].target) == (1e-6, 1e-9)
    assert len(trial.warnings) == 1 and "stay in force" in trial.warnings[0]


def test_foamlog_pyfoam_and_solverinfo_read_the_run(foam, cavity, tmp_path):
    case = trials.copy(cavity, tmp_path / "case", fields=["p", "U"])
    info = "{ info { type solverInfo; libs (utilityFunctionObjects); fields (p U); "
    info += "writeResidualFields yes; } }"
    set_entries(case / "system/controlDict", {"functions": info})
    Case(case).end_after(20)
    trial = trials.run(foam, case, trials.STRICT)
    initial = [each.initial for each in trial.ours if each.field == "p"]
    expected = pytest.approx(initial[::2], rel=1e-5)

    execute(["foamLog", "-quiet", trial.outcome.log.name], case, foam.environment).check()
    assert np.loadtxt(case / "logs/p_0")[:, 1] == expected
    assert not list(case.glob("logs/p_2")) and len(np.loadtxt(case / "logs/UxIters_0")) == 20

    analyser = StandardLogAnalyzer(doTimelines=True, doFiles=False)
    with trial.outcome.log.open() as log:
        analyser.analyze(log)
    lines = analyser.getAnalyzer("Linear").lines
    assert set(lines.getValueNames()) >= {"p", "Ux", "Uy"} and lines.getValues("p") == expected

    table = (case / "postProcessing/info/0/solverInfo.dat").read_text().splitlines()
    rows = [dict(zip(table[1].split()[1:], row.split(), strict=True)) for row in table[2:]]
    assert [float(row["p_initial"]) for row in rows] == expected
    assert {(row["p_solver"], row["p_converged"]) for row in rows} == {("PCGBandit", "true")}
    assert "nonuniform" in (case / "0.1/initialResidual:p").read_text()
