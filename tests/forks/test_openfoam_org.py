"""How the commands read and write openfoam.org's cases. The meanings are its foamDictionary's."""

import pytest

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import disable, enable, read_dictionary
from pcgbandit_server.foam.install.openfoam import find_openfoam
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.pyfoam import latest_time
from tests.support.dictionaries import snapshot

SOLUTION = "solvers { p { solver GAMG; smoother DIC; } pFinal { $p; relTol 0; } }\n"
MEANINGS = [
    ("a 1; b { a 2; x $!a; } x $b/x;", "1"),
    ("U.air 3; U { air 4; } x $U.air;", "3"),
    ("a { v 5; } b { c { x $a/v; } } x $b/c/x;", "5"),
    ("a { v 6; } b { v 7; $a; } x $b/v;", "7"),
    ("a { v 8; b { x ${../v}; } } x $a/b/x;", "8"),
    ("x $other!a/v;", "9"),
    ("b { ${${FOAM_CASE}/system/other!a}; } x $b/v;", "9"),
]


@pytest.fixture(autouse=True)
def release(monkeypatch, tmp_path):
    def activate(version, **more):
        variables = {"WM_PROJECT_DIR": str(tmp_path), "WM_PROJECT_VERSION": version, **more}
        for name, value in ({"WM_OPTIONS": "linux64GccDPInt64Opt"} | variables).items():
            monkeypatch.setenv(name, value)

    (tmp_path / "src/OpenFOAM").mkdir(parents=True)
    monkeypatch.delenv("FOAM_API", raising=False)
    activate("13")
    return activate


@pytest.fixture
def make_case(tmp_path):
    def make(files):
        for name, text in files.items():
            (file := tmp_path / "case/system" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return tmp_path / "case"

    return make


@pytest.mark.parametrize(("version", "known"), [("11", True), ("14", False), ("dev", False)])
def test_its_releases_are_accepted(release, version, known):
    release(version)
    found = find_openfoam()
    assert (found.org, found.version, found.known) == (True, version, known)


@pytest.mark.parametrize(
    ("version", "more", "message"),
    [
        ("10", {}, "OpenFOAM 10 is too old"),
        ("2.4.0", {}, "OpenFOAM 2.4.0 is too old"),
        ("5.0", {"WM_FORK": "extend"}, "foam-extend is not supported"),
        ("13", {"WM_PRECISION_OPTION": "SP"}, "double precision"),
    ],
)
def test_the_others_are_refused_by_name(release, version, more, message):
    release(version, **more)
    with pytest.raises(UserError, match=message):
        find_openfoam()


@pytest.mark.parametrize(("text", "meaning"), MEANINGS)
def test_macros(make_case, text, meaning):
    case = make_case({"controlDict": text, "other": "a { v 9; }"})
    assert read_dictionary(case / "system/controlDict").text("x") == meaning


def test_files_that_name_each_other_end(make_case):
    case = make_case({"controlDict": "x $other!x;", "other": "x $controlDict!x;"})
    assert read_dictionary(case / "system/controlDict").get("x").unknown


@pytest.mark.parametrize(
    ("controls", "application"),
    [
        ("solver fluid;", "foamRun"),
        ("regionSolvers { air fluid; }", "foamMultiRun"),
        ("application mine; solver fluid;", "mine"),
    ],
)
def test_the_application_follows_from_the_modules(make_case, controls, application):
    assert Case(make_case({"controlDict": controls})).application == application


@pytest.mark.parametrize("libs", ["", 'libs ("liba.so");', "libs (PCGBandit);"])
@pytest.mark.parametrize("end", ["", ".orig"])
def test_enable_names_the_librarys_file_and_switches_each_region(make_case, libs, end):
    files = {f"controlDict{end}": "regionSolvers { air fluid; }\n" + libs}
    case = make_case(files | {f"air/fvSolution{end}": SOLUTION, "draft/fvSolution": SOLUTION})
    before = snapshot(case)
    plan = enable(case)
    assert [(each.region, each.key) for each in plan.entries] == [("air", "p"), ("air", "pFinal")]
    assert '"libPCGBandit.so"' in read_dictionary(case / "system/controlDict").text("libs")
    disable(case)
    assert snapshot(case) == before


def test_its_times_have_a_unit():
    assert latest_time("Time = 0.25s\n\nsmoothSolver") == 0.25
