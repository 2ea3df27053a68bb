"""What enable selects, reports and refuses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import (
    disable,
    enable,
    files,
    read_dictionary,
    set_entries,
    syntax,
)
from pcgbandit_server.foam.editing.library import NAME
from pcgbandit_server.foam.editing.loadable import load_failure
from pcgbandit_server.foam.install import installation
from tests.support.dictionaries import snapshot

PCG = "p { solver PCG; preconditioner DIC; }"


def solver(case, name, region=""):
    return read_dictionary(case / "system" / region / "fvSolution").text(f"solvers/{name}/solver")


def refused(case, message, **options):
    before = snapshot(case.parent)
    with pytest.raises(UserError, match=message):
        enable(case, **options)
    assert snapshot(case.parent) == before


def test_every_field_reached_is_listed(make_case):
    case = make_case(solvers='"p.*" { solver GAMG; smoother DIC; } "(Phi|psi)Final" { $p; }')
    (case / "0").mkdir()
    for name in ("p_rgh.gz", "U"):
        (case / "0" / name).touch()
    plan = enable(case)
    assert {entry.key: set(entry.fields) for entry in plan.entries} == {
        "p.*": {"p", "p_rgh", "psi"},
        "(Phi|psi)Final": {"Phi", "psi"},
    }
    assert plan.selects("region0", "pcorr") and not plan.selects("region0", "U")


def test_every_iterative_entry_is_switched_unless_it_would_break(make_case):
    names = ["PCG", "FPCG", "PPCG", "PPCR", "PBiCG", "PBiCGStab", "GAMG", "smoothSolver"]
    entries = "".join(f"by{name} {{ solver {name}; }}\n" for name in names)
    entries += """U { $bysmoothSolver; type coupled; }
        V { solver smoothSolver; type $FROM_THE_SHELL; }
        swept { solver smoothSolver; nSweeps -2; }
        rho { solver diagonal; } gpu { solver petsc; } alpha { nAlphaCorr 1; }"""
    case = make_case(solvers=entries)
    assert [entry.former for entry in enable(case).entries] == names
    assert solver(case, "U") == "smoothSolver"
    disable(case)
    assert [entry.key for entry in enable(case, ["gpu", "swept"]).entries] == ["swept", "gpu"]


def test_an_heir_that_was_not_chosen_keeps_its_solver(make_case):
    case = make_case(solvers=PCG + " pFinal { $p; } pB { $p; } pBFinal { $pB; }")
    plan = enable(case, ["p"])
    names = ("p", "pFinal", "pB", "pBFinal")
    assert [solver(case, name) for name in names] == ["PCGBandit", "PCGBandit", "PCG", "PCG"]
    assert "pB copies from a switched entry" in plan.notes[0]


def test_a_pattern_can_be_named_as_it_is_written(make_case):
    plan = enable(make_case("patterns"), ["(T|k).*"])
    assert [(entry.key, entry.fields) for entry in plan.entries] == [("(T|k).*", ("T", "k"))]


def test_keys_are_added_and_can_be_changed(make_case):
    case = make_case("macros")
    original = snapshot(case)
    for arms in ("paper", "(DIC own)"):
        enable(case, ["p.*", "p_rgh"], {"arms": arms})
    solvers = read_dictionary(case / "system/fvSolution").get("solvers")
    assert solvers.text("p_rghFinal/arms") == "( DIC own )"
    assert solvers.get("U/arms") is None
    disable(case)
    assert snapshot(case) == original


def test_regions_that_share_a_file_keep_their_link(make_case):
    case = make_case(solvers="")
    for region in ("air", "heater", "wall"):
        (case / "system" / region).mkdir()
        (case / "constant" / region).mkdir(parents=True)
    for region in ("air", "heater"):
        (case / "system" / region / "fvSolution").write_text(f"solvers {{ {PCG} }}")
    (case / "system/wall/fvSolution").symlink_to("../heater/fvSolution")
    (case / "system/air/fvSolution").chmod(0o440)
    original = snapshot(case)
    assert [entry.region for entry in enable(case).entries] == ["air", "heater", "wall"]
    assert solver(case, "p", "wall") == "PCGBandit"
    assert (case / "system/wall/fvSolution").is_symlink()

    copy = shutil.copytree(case, case.with_name("links followed"))
    disable(copy)
    assert solver(copy, "p", "wall") == "PCG"
    disable(case)
    assert snapshot(case) == original


@pytest.mark.parametrize(
    "file, text",
    [
        ("constant/film/polyMesh/boundary", ""),
        ("0.orig/film/U", ""),
        ("processor0/constant/film/polyMesh/boundary", ""),
        ("constant/regionProperties", "regions (fluid (film) solid ());"),
        ("Allrun.pre", "blockMesh -region film"),
        ("Allrun", "# old meshes go first\ncp -r system/film system/layer"),
    ],
)
def test_a_region_is_switched_and_a_draft_is_not_even_read(file, text, make_case):
    case = make_case()
    texts = {"film": f"solvers {{ {PCG} }}", "draft": "solvers { p { TO_DO"}
    texts |= {"old": texts["film"], "old/film": texts["film"]}
    for folder, content in texts.items():
        (case / "system" / folder).mkdir()
        (case / "system" / folder / "fvSolution").write_text(content)
    (case / file).parent.mkdir(parents=True, exist_ok=True)
    (case / file).write_text(text)
    original = snapshot(case / "system")
    plan = enable(case)
    assert plan.files == ["system/controlDict", "system/fvSolution", "system/film/fvSolution"]
    assert "system/draft/fvSolution is left alone" in plan.notes[0]
    top = case / Path(file).parts[0]  # As Allclean may.
    shutil.rmtree(top) if top.is_dir() else top.unlink()
    disable(case)
    assert snapshot(case / "system") == original


def test_only_the_selected_dictionary_is_switched(make_case):
    file = make_case() / "system/fvSolution"
    file.write_text(f"select b; a {{ solvers {{ {PCG} }} }} b {{ solvers {{ {PCG} }} }}")
    enable(file.parents[1])
    solvers = [read_dictionary(file).text(f"{name}/solvers/p/solver") for name in "ab"]
    assert solvers == ["PCG", NAME]


def test_the_shell_completes_commands_and_options():
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        environment = words | {"_PCGBANDIT_COMPLETE": "complete_bash"}
        return CliRunner().invoke(app, env=environment, prog_name="pcgbandit").output.split()

    assert complete("pcgbandit pi") == ["pin"]
    assert complete("pcgbandit enable --w") == ["--warm-start"]
    assert "--install-completion" in complete("pcgbandit --")


@pytest.mark.parametrize("folder", ["finite-area", ""])
def test_finite_area_entries_are_switched_and_restored(make_case, folder):
    case = make_case(solvers=PCG)
    file = case / "system" / folder / "faSolution"
    file.parent.mkdir(exist_ok=True)
    file.write_text("solvers { Ts { solver PCG; preconditioner DIC; } hf { solver PBiCGStab; } }")
    original = snapshot(case)
    plan = enable(case, ["p", "Ts"])
    assert [(e.region, e.key) for e in plan.entries] == [("region0", "p"), ("finite-area", "Ts")]
    assert plan.selects("region0", "Ts") and not plan.selects("region0", "hf")
    enable(case)
    assert {read_dictionary(file).text(f"solvers/{k}/solver") for k in ("Ts", "hf")} == {NAME}
    disable(case)
    assert snapshot(case) == original


def test_the_library_stays_for_a_finite_area_entry_switched_by_hand(make_case):
    case = make_case(solvers=PCG)
    enable(case)
    (case / "system/finite-area").mkdir()
    (case / "system/finite-area/faSolution").write_text("solvers { Ts { solver PCGBandit; } }")
    assert "Ts was not switched by enable" in disable(case).notes[0]
    assert NAME in read_dictionary(case / "system/controlDict").text("libs")


def test_a_long_included_file_is_not_parsed_again_for_each_entry(make_case, monkeypatch):
    case = make_case(solvers='#include "species"')
    entries = "".join(f"Y{i} {{ solver GAMG; }}\n" for i in range(100))
    (case / "system/species").write_text(entries)
    original, parsed = snapshot(case), []
    monkeypatch.setattr(files, "parse", lambda *text: parsed.append(text) or syntax.parse(*text))
    assert len(enable(case).entries) == len(disable(case).entries) == 100
    assert len(parsed) < 20 and snapshot(case) == original


@pytest.mark.parametrize("name", ["system/fvSolution", "system/controlDict", "system"])
def test_a_link_out_of_the_case_is_refused(name, make_case):
    case = make_case()
    (case / name).rename(case.parent / "common")
    (case / name).symlink_to(case.parent / "common")
    refused(case, "outside the case")


def test_a_hard_link_is_not_written_through(make_case):
    case = make_case()
    os.link(case / "system/fvSolution", case.parent / "twin")
    enable(case)
    assert "PCGBandit" not in (case.parent / "twin").read_text()


def test_an_include_from_outside_is_overridden_within_the_case(make_case):
    case = make_case(solvers='#include "../../common"', control='#include "../../libs"\n')
    (case.parent / "common").write_text('"p.*" { solver GAMG; smoother DIC; } Phi { $p; }')
    (case.parent / "libs").write_text("libs (overset);")
    original = snapshot(case.parent)
    enable(case)
    assert solver(case, "p") == solver(case, "Phi") == "PCGBandit"
    assert read_dictionary(case / "system/controlDict").text("libs") == "( overset PCGBandit )"
    assert all(snapshot(case.parent)[name] == original[name] for name in ("common", "libs"))
    disable(case)
    assert snapshot(case.parent) == original


@pytest.mark.parametrize(
    "solvers, message",
    [
        ('p { solver #calc "x"; }', "line 3 depends on #calc"),
        (PCG + " #codeStream { code #{ os << 1; #}; };", "depends on #codeStream"),
        ("p { solver $FROM_THE_SHELL; }", r"depends on \$FROM_THE_SHELL"),
        (f"#if $x\n{PCG}\n#endif", "depends on #if"),
        (PCG + ' #include "absent"', "includes absent, which cannot be found"),
        ('#include "fvSolution"', "refers to itself"),
        ("a0 1;" + "".join(f"a{i + 1} $a{i} $a{i};" for i in range(40)), "expand past"),
        ("a {" * 200 + "}" * 200, "nested more than"),
        (PCG + " } PISO { $:solvers.p;", "would also alter PISO/solver"),
        (
            "t { solver PCG; } #inputMode protect\np { $t; } U { $t; solver x; } #remove t",
            "protects",
        ),
        (PCG + " #warn p { relTol 0; }", "repeats p, at which OpenFOAM leaves"),
        ("p PCG { $q; }; #include", "#include lacks its argument"),
        ('"' + "a/" * 200 + 'b" 1;', "expand past"),
        ("p { solver -2; }", "names an iterative solver"),
        ("p { solver PCG }", "line 3: the entry solver lacks its ;"),
        ("p { solver PCG;", "line 2: this { is never closed"),
        ("p\0 {\0 }\0", "NUL bytes"),
        ('"(p" { solver PCG; }', "no valid pattern"),
        ("U { solver petsc; }", r"no entry to switch by default.*among: U \(petsc\)"),
    ],
)
def test_where_unsure_it_says_why_and_writes_nothing(solvers, message, make_case):
    refused(make_case(solvers=solvers), message)


def test_a_pattern_that_would_backtrack_for_hours_is_matched(make_case):
    case = make_case(solvers=f'{PCG} "(a*)*b" {{ $p; }} {"a" * 60} {{ $p; }}')
    assert len(enable(case).entries) == 3


def test_bad_fields_and_folders_are_refused(make_case):
    case = make_case()
    refused(case, r"no solver to switch for q.*p \(GAMG\)", fields=["p", "q"])
    refused(case / "system", "not an OpenFOAM case")
    (case / "system/controlDict").write_text("application a; #ifeq a b libs (a); #endif\n")
    refused(case, "controlDict, line 1 depends on #ifeq")


def test_a_failed_write_is_rolled_back(make_case, monkeypatch):
    real = os.replace

    def replace(source, target):
        if target.name == "fvSolution":
            raise OSError(28, "No space left on device")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    refused(make_case(), "No space left on device. Nothing was changed")


def test_a_template_that_allrun_copies_is_pointed_out(make_case):
    case = make_case()
    (case / "system/controlDict.fine").touch()
    (case / "Allrun").write_text("cp system/controlDict.fine system/controlDict\n")
    assert "controlDict.fine" in enable(case).notes[0]


def test_the_dry_run_prints_a_patch_of_the_real_edit(make_case):
    case = make_case("macros")
    original = snapshot(case)
    result = CliRunner().invoke(app, ["enable", str(case), "--dry-run", "--fields", "p, Phi"])
    assert result.exit_code == 0 and snapshot(case) == original
    copy = shutil.copytree(case, case.with_name("copy"))
    subprocess.run(["git", "apply"], input=result.stdout_bytes, cwd=copy, check=True)
    enable(case, ["p", "Phi"])
    (case / "system/PCGBandit.undo.json").unlink()
    assert snapshot(copy) == snapshot(case)


def test_a_library_that_does_not_load_stops_enable(make_case, stock, tmp_path, monkeypatch):
    broken = installation.Installation(stock.openfoam, stock.toolchain, tmp_path / "broken")
    broken.library.parent.mkdir(parents=True)
    # It loads lazily without complaint, and would crash the first solve.
    subprocess.run(
        [
            stock.toolchain.compiler,
            "-shared",
            "-fPIC",
            "-Wl,-z,lazy",
            "-xc++",
            "-o",
            broken.library,
            "-",
        ],
        input=b"void absent(); void solve() { absent(); }",
        env=stock.environment,
        check=True,
    )
    monkeypatch.setattr(installation, "ensure_installed", lambda: broken)
    refused(make_case(), "(?s)cannot load.*undefined symbol", check=True)
    broken.library.write_text("not a library")
    assert "libPCGBandit.so" in load_failure(broken.environment)


def test_the_commands_switch_a_tutorial_that_then_runs(foam, tmp_path):
    case = tmp_path / "cavité à moi"
    shutil.copytree(foam.tutorials / "incompressible/icoFoam/cavity/cavity", case)
    set_entries(case / "system/controlDict", {"endTime": "0.01"})
    original = snapshot(case / "system")

    def run(*command):
        environment = foam.environment | {"PWD": str(case)}
        return subprocess.check_output(command, cwd=case, env=environment, text=True)

    command = (sys.executable, "-c", "from pcgbandit_server.cli.main import app; app()")
    assert "region0  U       smoothSolver  U" in run(*command, "enable")
    case = case.rename(tmp_path / "cavity")  # OpenFOAM itself takes no space in a case's path.
    run("blockMesh")
    solves = [line for line in run("icoFoam").splitlines() if "Solving for" in line]
    assert solves and all(line.startswith("PCGBandit") for line in solves)
    run("foamCleanTutorials", "-no-auto")
    run(*command, "disable")
    assert snapshot(case / "system") == original


def test_no_code_in_the_case_is_run(make_case, foam, tmp_path):
    code = f'#codeStream {{ code #{{ system("touch {tmp_path}/ran"); os << 1; #}}; }};'
    case = make_case(solvers=f"p {{ solver PCG; tolerance {code} }}", control=f"endTime {code}")
    before = snapshot(tmp_path)
    enable(case, check=True)
    assert solver(case, "p") == "PCGBandit"
    assert snapshot(tmp_path).keys() - before.keys() == {f"{case.name}/system/PCGBandit.undo.json"}
