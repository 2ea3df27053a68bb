"""Each way of writing a dictionary, with foamDictionary as the judge of what it means."""

import gzip
import random
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import disable, enable, read_dictionary
from tests.support.dictionaries import (
    SELECTIONS,
    check_case,
    check_solution,
    entry_for,
    expand,
    snapshot,
    stage,
)
from tests.support.random_dictionaries import (
    Generator,
    agrees_with_openfoam,
    damage,
    survives_editing,
)

FORMS = Path(__file__).parent / "forms"
SWITCHED = {
    "plain": 2,
    "macros": 7,
    "patterns": 4,
    "nested": 2,
    "old_form": 3,
    "repeats": 4,
    "repeated_copy": 2,
    "includes": 3,
    "expressions": 1,
}


@pytest.mark.parametrize("form", SWITCHED)
def test_enable_changes_only_solvers_and_disable_restores_the_bytes(form, tmp_path, stock):
    stage(FORMS / form / "fvSolution", tmp_path / "case")
    counts = check_case(tmp_path / "case", stock.environment, SELECTIONS)
    assert counts["entries switched"] == SWITCHED[form]


@pytest.mark.parametrize(
    "libs, expected",
    [
        ("libs ();", "libs (PCGBandit);"),
        ('libs ("liboverset.so");', 'libs ("liboverset.so" PCGBandit);'),
        ("libs 1(overset);", "libs 2(overset PCGBandit);"),
        ("libs (a); libs (overset);", "libs (a); libs (overset PCGBandit);"),
        ("libs\n(\n\toverset // (c)\n);", "libs\n(\n\toverset // (c)\n\tPCGBandit\n);"),
        ("mine (overset); libs $mine;", "mine (overset); libs (overset PCGBandit);"),
        ("a overset; libs ($a);", "a overset; libs ($a PCGBandit);"),
        ("f { libs (a); }", "libs (PCGBandit);\nf { libs (a); }"),
        ("// libs (PCGBandit);", "libs (PCGBandit);\n// libs (PCGBandit);"),
    ],
)
def test_libs_are_merged(libs, expected, make_case):
    case = make_case(control=libs)
    original = snapshot(case)
    enable(case)
    assert (case / "system/controlDict").read_text().endswith("pimpleFoam;\n" + expected)
    disable(case)
    assert snapshot(case) == original


@pytest.mark.parametrize("name", ["PCGBandit", '"libPCGBandit.so"', '"/opt/libPCGBandit.so"'])
def test_a_library_that_the_user_listed_is_left_alone(name, make_case):
    case = make_case(control=f"libs ({name});")
    assert enable(case).files == ["system/fvSolution"]
    assert disable(case).files == ["system/fvSolution"]


@pytest.mark.parametrize(
    "before, after",
    [
        (
            "p { solver PCG; relTol 1; }",
            "p { solver PCGBandit; /* was PCG */ relTol 1; ownSolver PCG; }",
        ),
        (
            "p\n{\n  solver     GAMG;\n}",
            "p\n{\n  solver     PCGBandit; // was GAMG\n  ownSolver  GAMG;\n}",
        ),
        (
            "p {\nsolver PCG; // slow\n}",
            "p {\nsolver PCGBandit; // was PCG // slow\nownSolver PCG;\n}",
        ),
    ],
)
def test_the_former_solver_is_named_once_and_inheritance_does_the_rest(before, after, make_case):
    case = make_case(solvers=f"{before}\npFinal {{ $p; }}")
    text = (case / "system/fvSolution").read_text()
    for _ in range(2):
        enable(case)
        assert (case / "system/fvSolution").read_text() == text.replace(before, after)
    disable(case)
    assert (case / "system/fvSolution").read_text() == text


@pytest.mark.parametrize(
    "control, names",
    [
        ('libs\n(\n    #include "one"\n);', "( overset PCGBandit )"),
        ('libs (#sinclude "absent" #include "./system/one");', "( overset PCGBandit )"),
        ('libs #include "list";', "( overset PCGBandit )"),
        ('#includeIfPresent "./system/entry"', "( overset PCGBandit )"),
        ('libs (#include "madeByAllrun");', '( #include "madeByAllrun" PCGBandit )'),
        ("libs ($FROM_THE_SHELL);", "( $FROM_THE_SHELL PCGBandit )"),
        ("/* libs (overset);", "( PCGBandit )"),
    ],
)
def test_libs_may_come_from_elsewhere(control, names, make_case):
    case = make_case(control=control)
    for name, text in {"one": "overset", "list": "(overset)", "entry": "libs (overset);"}.items():
        (case / "system" / name).write_text(text)
    original = snapshot(case)
    for _ in range(2):
        enable(case)
        assert read_dictionary(case / "system/controlDict").text("libs") == names
    disable(case)
    assert snapshot(case) == original


def test_gzipped_files_stay_gzipped_and_get_their_bytes_back(tmp_path, stock):
    case = tmp_path / "case"
    stage(FORMS / "includes/fvSolution", case)
    subprocess.run(["gzip", "-r", case / "system"], check=True)
    assert check_case(case, stock.environment, [[]])["entries switched"] == SWITCHED["includes"]
    enable(case)
    subprocess.run(["gunzip", "-r", case / "system"], check=True)
    disable(case)
    assert (case / "system/fvSolution").read_text() == (FORMS / "includes/fvSolution").read_text()


@pytest.mark.parametrize(
    "content, message",
    [(gzip.compress(b" " * (17 << 20), 1), "larger than 16 MB"), (b"solvers {}", "Cannot unpack")],
    ids=["too large", "not gzipped"],
)
def test_a_bad_archive_is_refused(content, message, make_case):
    file = make_case() / "system/fvSolution"
    file.rename(f"{file}.gz").write_bytes(content)
    with pytest.raises(UserError, match=message):
        enable(file.parents[1])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"solvers", b"// d\xe9bit, 20 \xb0C\nsolvers"),
        lambda text: text.replace(b"    ", b"\t").rstrip(),
    ],
    ids=["crlf", "bom", "latin-1", "tabs"],
)
def test_the_way_a_file_was_saved_is_kept(save, make_case):
    case = make_case("macros")
    file = case / "system/fvSolution"
    clean = file.read_bytes()
    enable(case)
    expected = save(file.read_bytes())
    disable(case)
    file.write_bytes(save(clean))
    enable(case)
    assert file.read_bytes().replace(b"\t", b"").replace(b" ", b"") == expected.replace(
        b"\t", b""
    ).replace(b" ", b"")
    disable(case)
    assert file.read_bytes() == save(clean)


def test_a_field_is_split_from_a_pattern_even_with_a_dot_in_its_name(tmp_path, stock):
    case = tmp_path / "case"
    stage(FORMS / "patterns/fvSolution", case)
    file = case / "system/fvSolution"
    before = expand(case, file, stock.environment)
    enable(case, ["T.air"])
    after = expand(case, file, stock.environment)
    assert check_solution(before, after, ["T.air"]) == 2
    assert entry_for(after["solvers"], "T.water")["solver"] == "PBiCGStab"


def test_another_stock_solver_takes_exactly_the_same_entries(tmp_path, stock):
    case = tmp_path / "case"
    stage(FORMS / "macros/fvSolution", case)
    file = case / "system/fvSolution"
    before, original = expand(case, file, stock.environment)["solvers"], snapshot(case)
    preconditioner = "{ preconditioner GAMG; smoother DIC; }"
    enable(case, keys={"solver": "PCG", "preconditioner": preconditioner, "maxIter": "5000"})
    settings = {
        "solver": "PCG",
        "preconditioner": {"preconditioner": "GAMG", "smoother": "DIC"},
        "maxIter": "5000",
    }
    assert expand(case, file, stock.environment)["solvers"] == {
        key: entry | settings for key, entry in before.items()
    }
    disable(case)
    assert snapshot(case) == original


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_generated_dictionaries_are_read_as_openfoam_reads_them(first, tmp_path, stock):
    counts = Counter()
    for seed in range(first, first + 10):
        file = Generator(tmp_path / str(seed) / "case", seed).write()
        if agrees_with_openfoam(file, stock.environment):
            counts["valid"] += 1
            with suppress(UserError):  # Many copy a solver to where it must not change.
                fields = random.Random(seed).choice([[], [], ["p"]])
                counts += check_case(file.parents[1], stock.environment, [fields])
    assert counts["valid"] >= 8 and counts["round trips"] >= 5


def test_damaged_text_is_edited_or_refused_but_never_lost(make_case):
    case = make_case("macros")
    file = case / "system/fvSolution"
    clean, rng, outcomes = file.read_text(), random.Random(0), set()
    for _ in range(100):
        file.write_text(damage(clean, rng))
        outcomes.add(survives_editing(case))
    assert outcomes == {True, False}


@pytest.mark.parametrize(("gap", "refused"), [(" ", True), ("\n", False)])
def test_a_directive_that_takes_a_brace_of_an_ignored_block_is_refused(tmp_path, gap, refused):
    file = tmp_path / "dictionary"
    file.write_text(f"U {{ a 1; }}\n#default U {{ #overwrite a 2;{gap}}} b {{ c 3;\n}}\n")
    assert ("takes a brace" in read_dictionary(file).unknown) == refused
