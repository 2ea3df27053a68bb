"""The clock and the residual check that judge stock solvers and ours alike."""

import json
import subprocess
from pathlib import Path

import pytest

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.foam.audit import AuditedSolve, read_audit
from pcgbandit_server.foam.editing import enable, set_entries
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.runs import store_folder

FLOOR = """
#include <iostream>
#include "audit/ledger.cpp"
int main() {
    for (double initial, guess, solution; std::cin >> initial >> guess >> solution;)
        std::cout << pcgbandit::roundingFloor(2.2e-16, initial, guess, solution) << '\\n';
}
"""
# The initial and the final residual, the sizes of the guess and the solution, and the verdict
SOLVES = [
    (1, 7e13, 10, 1e36, "missed"),
    (1, 0.1, 0, 1e15, "missed"),
    (1e-9, 2e-9, 1e3, 1e12, "missed"),
    (1, 1e-8, 0, 1e8, "met"),  # An ill-conditioned system, solved from zero
    (1e-9, 2e-9, 1e7, 1e7, "met"),  # One that starts at its floor
]


def test_a_solver_cannot_raise_its_own_rounding_floor(stock, tmp_path):
    command = [stock.toolchain.compiler, "-std=c++17", f"-I{bundled('openfoam_plugin')}", "-xc++"]
    subprocess.run([*command, "-", "-o", tmp_path / "floor"], input=FLOOR, text=True, check=True)
    lines = "\n".join(f"{initial} {guess} {size}" for initial, _, guess, size, _ in SOLVES)
    floors = subprocess.check_output(tmp_path / "floor", input=lines, text=True).split()
    for (initial, final, *_, verdict), floor in zip(SOLVES, floors, strict=True):
        row = AuditedSolve(0, 1, "", "p", "", 1, 0, 0, initial, 0, final, 1e-12, float(floor))
        assert row.missed == (verdict == "missed")


def test_every_field_is_timed_without_being_asked(foam, cavity, tmp_path):
    case = prepare(foam, cavity, tmp_path / "out", steps=3, enabled=False)
    enable(case, ["p"])
    solve(foam, case)
    shares = json.loads((store_folder(case) / "run-0001/shares.json").read_text())
    switched = {each["field"]: each["switched"] for each in shares["fields"]}
    assert switched == {"Ux": False, "Uy": False, "p": True}
    solves = sum(each["seconds"] for each in shares["fields"])
    assert 0 < solves < shares["loopSeconds"] < shares["seconds"]
    assert not read_audit(case)


def test_sub_cycles_count_as_their_time_step(foam, tmp_path):
    case = prepare(foam, "multiphase/interFoam/laminar/damBreak/damBreak", tmp_path, steps=3)
    set_entries(case / "system/fvSolution", {'solvers/"alpha.water.*"/nAlphaSubCycles': "3"})
    solve(foam, case, {"PCGBANDIT_AUDIT": "all"})
    steps = [each.step for each in read_audit(case) if each.field == "alpha.water"]
    assert steps == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    kinds = {(each.entry, each.symmetric) for each in read_audit(case)}
    assert kinds >= {("alpha.water.*", 0), ("p_rgh", 1), ("p_rghFinal", 1)}


def test_the_released_file_opens(tmp_path):
    store_folder(tmp_path).mkdir(parents=True)
    released = Path(__file__).with_name("released") / "audit.csv"
    (store_folder(tmp_path) / "audit.csv").write_bytes(released.read_bytes())
    first, second = read_audit(tmp_path)
    assert (first.field, first.iterations, first.missed) == ("p", 2, False)
    assert second.true == pytest.approx(1.192108528e-08)
