"""Each way of writing a dictionary, with foamDictionary as the judge of what it means."""

import random
from pathlib import Path

import pytest

from benchmarks.enable_disable import (
    SELECTIONS,
    check_case,
    check_solution,
    entry_for,
    expand,
    snapshot,
    stage,
)
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import disable, enable, read_dictionary

FORMS = Path(__file__).parent / "forms"
SWITCHED = {
    "plain": 1,
    "macros": 6,
    "patterns": 2,
    "nested": 2,
    "old_form": 2,
    "repeats": 3,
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


def test_one_word_changes_when_inheritance_does_the_rest(make_case):
    case = make_case(solvers="p { solver  PCG; preconditioner DIC; }\npFinal { $p; }")
    text = (case / "system/fvSolution").read_text()
    enable(case)
    assert (case / "system/fvSolution").read_text() == text.replace("PCG", "PCGBandit")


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
        key: entry if key == "U" else entry | settings for key, entry in before.items()
    }
    disable(case)
    assert snapshot(case) == original


def random_solvers(rng):
    def gap():
        return rng.choice([" ", " ", "\n", "\r\n\t", " /* } */ ", " // solver PCG;\n  "])

    names = ["p", "pFinal", "U", "p_rgh", "k", '"(p|U)"', '"p.*"', '"(U|k)Final"']
    lines = ["solver PCG;", "solver GAMG;", "solver smoothSolver;", "preconditioner DIC;"]
    lines += ["smoother DIC;", "smoother symGaussSeidel;", "nSweeps 2;", "relTol 0;"]
    lines += ["$p;", "$U", "$p_rgh;", "${k};"]
    entries = []
    for name in rng.sample(names, rng.randint(2, 6)):
        body = "".join(gap() + line for line in rng.choices(lines, k=rng.randint(0, 5)))
        entries.append(f"{name}{gap()}{{{body}{gap()}}}{rng.choice(['', '', ';'])}{gap()}")
    return "".join(entries)


@pytest.mark.parametrize("seed", range(25))
def test_random_dictionaries(seed, tmp_path, stock):
    rng = random.Random(seed)
    case = tmp_path / "case"
    stage(FORMS / "plain/fvSolution", case)
    (case / "system/fvSolution").write_text(f"solvers {{ {random_solvers(rng)}}}", newline="")
    assert read_dictionary(case / "system/fvSolution").plain()["solvers"] == {
        key.strip('"'): entry
        for key, entry in expand(case, case / "system/fvSolution", stock.environment)[
            "solvers"
        ].items()
    }
    check_case(case, stock.environment, [[], rng.choice(SELECTIONS[1:])])


def test_damaged_text_is_edited_or_refused_but_never_lost(make_case):
    case = make_case("macros")
    file = case / "system/fvSolution"
    clean, rng, outcomes = file.read_text(), random.Random(0), set()
    for _ in range(60):
        cut = rng.randrange(len(clean))
        scrap = rng.choice([*'{}();"$#/', "", "/*", "#{", "${", "#include", "#remove"])
        file.write_text(clean[:cut] + scrap + clean[cut + rng.randrange(4) :])
        original = snapshot(case)
        try:
            enable(case)
            disable(case)
            outcomes.add("edited")
        except UserError:
            outcomes.add("refused")
        assert snapshot(case) == original
    assert outcomes == {"edited", "refused"}
