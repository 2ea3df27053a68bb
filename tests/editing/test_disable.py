"""Disable, after the things that users do in between."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import disable, enable, read_dictionary, set_entries
from tests.support.dictionaries import expand, snapshot, stage


def edit(file, old, new):
    text = file.read_bytes()
    assert old.encode() in text
    file.write_bytes(text.replace(old.encode(), new.encode()))


@pytest.mark.parametrize(
    "old, new",
    [
        ("1e-7", "1e-9"),
        ("\n", "\r\n"),
        ("solvers\n{", "// PCGBandit is on\nsolvers\n{\n    k { solver PBiCG; }"),
        ("    Phi {", "    // moved down\n\n    Phi {"),
    ],
)
def test_edits_made_in_between_are_kept(old, new, make_case):
    case = make_case("macros")
    file = case / "system/fvSolution"
    expected = file.read_bytes().replace(old.encode(), new.encode())
    enable(case)
    edit(file, old, new)
    disable(case)
    assert file.read_bytes() == expected


@pytest.mark.parametrize("libs, left", [("", "libs (mine);"), ("libs (a);", "libs (a mine);")])
@pytest.mark.parametrize("order", ["PCGBandit mine", "mine PCGBandit"])
def test_a_library_added_in_between_is_kept(libs, left, order, make_case):
    case = make_case(control=libs)
    enable(case)
    edit(case / "system/controlDict", "PCGBandit", order)
    disable(case)
    assert (case / "system/controlDict").read_text().rstrip().endswith(left)


def test_a_solver_chosen_in_between_is_kept(make_case):
    case = make_case()
    enable(case, ["p"])
    edit(case / "system/fvSolution", "PCGBandit", "PBiCGStab")
    disable(case)
    clean = (Path(__file__).parent / "forms/plain/fvSolution").read_text()
    assert (case / "system/fvSolution").read_text() == clean.replace("GAMG", "PBiCGStab")


def test_a_comment_that_was_written_on_stays_a_comment(make_case):
    case = make_case(solvers="p\n{\nsolver PCG;\n}")
    enable(case)
    edit(case / "system/fvSolution", "was PCG", "was PCG, and slow")
    disable(case)
    assert "{\nsolver PCG; // was PCG, and slow\n}" in (case / "system/fvSolution").read_text()


def test_a_record_of_format_1_is_added_to_and_undone(tmp_path):
    samples = Path(__file__).parents[1] / "released/7de759b"
    shutil.copytree(samples / "case/system", tmp_path / "system")
    assert enable(tmp_path, ["U"]).files == ["system/fvSolution"]
    disable(tmp_path, check=True)
    assert snapshot(tmp_path / "system") == snapshot(samples / "before-enable")


def test_without_its_record_it_says_that_the_case_is_still_switched(make_case):
    case = make_case()
    assert CliRunner().invoke(app, ["disable", str(case)]).exit_code == 0
    enable(case)
    (case / "system/PCGBandit.undo.json").unlink()
    before = snapshot(case)
    result = CliRunner().invoke(app, ["disable", str(case)])
    assert result.exit_code == 1 and snapshot(case) == before
    assert "still switched" in result.output and "fvSolution: p had GAMG" in result.output


def test_an_entry_switched_by_hand_keeps_the_library_until_it_goes(make_case):
    case = make_case()
    original = snapshot(case)
    enable(case, ["p"])
    edit(case / "system/fvSolution", "smoothSolver", "PCGBandit")
    for _ in range(2):
        assert "U was not switched by enable" in disable(case).notes[0]
        assert "PCGBandit" in (case / "system/controlDict").read_text()
    edit(case / "system/fvSolution", "PCGBandit", "smoothSolver")
    disable(case)
    assert snapshot(case) == original


def test_an_entry_switched_by_hand_beforehand_is_restored_as_it_was(make_case):
    case = make_case(solvers="p { solver PCGBandit; } k { solver PCG; preconditioner DIC; }")
    original = snapshot(case)
    enable(case)
    disable(case)
    assert snapshot(case) == original


def test_a_key_that_the_former_solver_needs_is_missed(make_case):
    case = make_case()
    enable(case)
    set_entries(case / "system/fvSolution", {"solvers/p/smoother": None})
    assert "p has no smoother" in disable(case).notes[0]


def test_several_enables_are_undone_at_once_and_again_does_nothing(make_case):
    case = make_case("macros")
    original = snapshot(case)
    for fields in (["p_rgh"], ["U", "p"], None):
        enable(case, fields)
    enabled = snapshot(case)
    assert "-libs (PCGBandit);" in disable(case, dry_run=True).diff
    assert snapshot(case) == enabled
    disable(case)
    assert disable(case).files == []
    assert snapshot(case) == original


@pytest.mark.parametrize("fields", [None, ["p_rgh"], ["Phi"]])
def test_files_rewritten_by_foamdictionary_get_their_meaning_back(
    fields, make_case, stock, tmp_path
):
    case = tmp_path / "case"
    stage(make_case("macros"), case)
    files = [case / "system/fvSolution", case / "system/controlDict"]
    before = [expand(case, file, stock.environment) | {"added": "1"} for file in files]
    enable(case, fields)
    enable(case, fields, {"arm": "amg"})
    for file in files:
        command = ["foamDictionary", file, "-entry", "added", "-set", "1"]
        subprocess.run(command, env=stock.environment, cwd=case, check=True, capture_output=True)
    disable(case)
    assert [expand(case, file, stock.environment) for file in files] == before


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda record: "{", "damaged"),
        (lambda record: json.dumps(record | {"changes": [{"file": 1}]}), "damaged"),
        (lambda record: json.dumps(record | {"format": 3}), "has format 3"),
        (lambda record: json.dumps(record | {"comments": [{"file": 1}]}), "damaged"),
        (lambda record: json.dumps(record | {"archives": {"a.gz": 1}}), "damaged"),
        (lambda record: json.dumps(record).replace("system/fvSolution", "../twin"), "outside"),
    ],
)
def test_a_bad_record_changes_nothing(damage, message, make_case):
    case = make_case()
    enable(case)
    (case.parent / "twin").write_bytes((case / "system/fvSolution").read_bytes())
    record = case / "system/PCGBandit.undo.json"
    record.write_text(damage(json.loads(record.read_text())))
    before = snapshot(case.parent)
    with pytest.raises(UserError, match=message):
        disable(case)
    assert snapshot(case.parent) == before


def test_set_entries_replaces_adds_and_removes(make_case):
    file = make_case("repeats") / "system/fvSolution"
    settings = {"p/tolerance": "1", "pFinal/preconditioner": None, "U": "{ a b; }", "q/r/s": "2"}
    set_entries(file, {f"solvers/{path}": text for path, text in (settings | {"k": None}).items()})
    assert read_dictionary(file).plain()["solvers"] == {
        "p": {"solver": "PCG", "preconditioner": "DIC", "tolerance": "1"},
        "pFinal": {"solver": "PCG", "relTol": "0"},
        "U": {"a": "b"},
        "q": {"r": {"s": "2"}},
    }
