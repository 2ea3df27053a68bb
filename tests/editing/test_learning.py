"""Putting what a run learned to use: `pin`, `--warm-start` and `--keep-learning`."""

import shutil
import subprocess

import msgpack
import pytest
from typer.testing import CliRunner

from pcgbandit_server import report
from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import disable, enable, read_dictionary, set_entries
from pcgbandit_server.foam.editing.learning import KEPT_STATE
from pcgbandit_server.foam.editing.pinning import Winner, pin_winners
from pcgbandit_server.store.state import state_file
from tests.support.dictionaries import snapshot

REPEATABLE = {"deterministic": "yes"}  # A short run then waits for its server.
SOLVERS = """{
    "p.*" { solver PCG; preconditioner DIC; tolerance 1e-6; relTol 0.05; }
    pFinal { $p; relTol 0; }
    U { solver smoothSolver; smoother symGaussSeidel; }
}"""


def pcgbandit(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return result.output


def run(foam, case, *command):
    environment = foam.environment | {"PWD": str(case)}
    return subprocess.check_output(command, cwd=case, env=environment, text=True)


def arms(case, region=""):
    solvers = read_dictionary(case / "system" / region / "fvSolution").plain()["solvers"]
    return {key: entry["arm"] for key, entry in solvers.items() if "arm" in entry}


@pytest.fixture(scope="module")
def meshed(foam, tmp_path_factory):
    case = tmp_path_factory.mktemp("meshed") / "case"
    shutil.copytree(foam.tutorials / "incompressible/icoFoam/cavity/cavity", case)
    set_entries(case / "system/controlDict", {"endTime": "0.1"})
    set_entries(case / "system/fvSolution", {"solvers": SOLVERS})
    run(foam, case, "blockMesh")
    return case


@pytest.fixture(scope="module")
def learned(foam, meshed):
    case = shutil.copytree(meshed, meshed.with_name("learned"))
    enable(case, ["p.*", "pFinal"], REPEATABLE)
    run(foam, case, "icoFoam")
    return case


@pytest.fixture
def case(meshed, tmp_path):
    return shutil.copytree(meshed, tmp_path / "case")


def test_pinned_winners_run_and_disable_takes_them_out(foam, case, learned):
    original = snapshot(case / "system")
    assert "enable` first" in pcgbandit("pin", case, "--from", learned, status=1)
    enable(case)
    assert "has no results" in pcgbandit("pin", case, status=1)
    leader = report.load(learned).bandit("p").leader.name
    assert f"arm {leader};" in pcgbandit("pin", case, "--from", learned, "--dry-run")
    assert arms(case) == {}
    pcgbandit("pin", case, "--from", learned)
    assert arms(case) == {"p.*": leader, "pFinal": leader}
    assert "pinned already" in pcgbandit("pin", case, "--from", learned)

    run(foam, case, "icoFoam")
    played = report.load(case).bandit("p")
    assert not played.learning and [arm.name for arm in played.arms] == [leader]
    disable(case)
    assert snapshot(case / "system") == original


def test_each_field_of_a_pattern_gets_its_own_winner(make_case):
    case = make_case(solvers='"(p|h|e).*" { solver PCG; } T { $h; } U { $h; solver PBiCG; }')
    original = snapshot(case)
    enable(case, ["(p|h|e).*", "T"])
    custom = "{ method ict; droptol 0.003; }"
    winners = [("p", "amg"), ("h", custom), ("e", "amg"), ("p", "DIC"), ("U", "own")]
    plan = pin_winners(case, [Winner("region0", f, "(p|h|e).*", arm) for f, arm in winners])
    settings = {"method": "ict", "droptol": "0.003"}
    assert arms(case) == {"(p|h|e).*": "amg", "h": settings, "hFinal": settings}
    assert plan.notes == ["U is not pinned: no switched entry serves it."]
    disable(case)
    assert snapshot(case) == original


def test_the_components_of_a_field_share_the_first_winner(make_case):
    case = make_case(solvers='"(U|R).*" { solver PBiCG; } D { $U; } flux { $U; }')
    enable(case, ["U", "R", "D", "flux"])
    winners = [("Ux", "amg"), ("Uy", "DIC"), ("Rxy", "amg"), ("Dz", "own"), ("flux", "DIC")]
    pin_winners(case, [Winner("region0", field, "", arm) for field, arm in winners])
    assert arms(case) == {"(U|R).*": "amg", "D": "own", "flux": "DIC"}


def test_regions_that_share_a_file_share_the_first_winner(make_case):
    case = make_case(solvers="h { solver PCG; }")
    for region in ("heater", "wall"):
        (case / "constant" / region).mkdir(parents=True)
        (case / "system" / region).mkdir()
    shutil.copy(case / "system/fvSolution", case / "system/heater")
    (case / "system/wall/fvSolution").symlink_to("../heater/fvSolution")
    enable(case)
    pin_winners(case, [Winner("wall", "h", "h", "amg"), Winner("heater", "h", "h", "DIC")])
    assert [arms(case, name) for name in ("", "heater", "wall")] == [{}, *[{"h": "amg"}] * 2]


def test_a_pin_is_taken_out_of_an_entry_that_was_switched_by_hand(make_case):
    case = make_case(solvers="p { solver PCGBandit; arm DIC; }", control="libs (PCGBandit);")
    original = snapshot(case)
    for arm in ("amg", "cholesky"):
        pin_winners(case, [Winner("region0", "p", "p", arm)])
        assert arms(case) == {"p": arm}
    disable(case)
    assert snapshot(case) == original
    with pytest.raises(UserError, match="still switched"):
        disable(case, check=True)


def test_a_warm_start_is_written_relative_to_the_case(foam, case, learned, monkeypatch):
    shutil.copytree(learned, case.with_name("first run"))
    monkeypatch.chdir(case.parent)
    original = snapshot(case / "system")
    pcgbandit("enable", "case", "--warm-start", "first run")
    assert read_dictionary(case / "system/fvSolution").text("solvers/p/warmStart") == "../first run"
    enable(case, keys=REPEATABLE)
    assert "p starts from what another case learned" in run(foam, case, "icoFoam")
    disable(case)
    assert snapshot(case / "system") == original


def test_a_warm_start_that_cannot_work_is_refused(case, learned):
    dollar = shutil.copytree(learned, case.with_name("a$b"))
    original = snapshot(case)
    for source, message in [
        (case, "--keep-learning"),
        (learned.parent, f"such as {learned}"),
        (dollar, "would not read the '$'"),
    ]:
        assert message in pcgbandit("enable", case, "--warm-start", source, status=1)
    assert snapshot(case) == original


def test_keeping_starts_from_the_present_state_and_disable_loses_none(case, learned):
    original = snapshot(case)
    pcgbandit("enable", case, "--keep-learning")
    pcgbandit("disable", case)
    assert snapshot(case) == original
    shutil.copytree(learned / "postProcessing", case / "postProcessing")
    pcgbandit("enable", case, "--keep-learning")
    assert "still holds what was learned" in pcgbandit("disable", case)
    assert (case / KEPT_STATE).read_bytes() == state_file(learned).read_bytes()


def test_what_was_learned_is_kept_through_a_cleaning(foam, case):
    enable(case, keys=REPEATABLE)
    pcgbandit("enable", case, "--keep-learning")
    run(foam, case, "icoFoam")
    learned = state_file(case).read_bytes()
    leader = report.load(case).bandit("p").leader.name
    run(foam, case, "foamCleanTutorials", "-no-auto")
    assert not state_file(case).exists() and (case / KEPT_STATE).read_bytes() == learned

    # With no server, a run plays the saved leader. Without a state it would play the built-in arm.
    disable(case)
    enable(case)
    saved = msgpack.unpackb(learned)
    choices = [choice for choice in saved["choices"].values() if choice["name"] == leader]
    assert choices
    for choice in choices:
        choice |= {"name": "cholesky", "config": {"method": "cholesky"}}
    (case / KEPT_STATE).write_bytes(msgpack.packb(saved))
    run(foam, case, "blockMesh")
    run(foam, case, "env", "PCGBANDIT_SERVER=none", "icoFoam")
    assert report.load(case).bandit("p").leader.name == "cholesky"
