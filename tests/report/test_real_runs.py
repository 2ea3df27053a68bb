"""Stores that the plugin wrote: now, and when format 1 was new."""

import json
import re
from pathlib import Path

import pytest

from pcgbandit_server import report
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.solve import solve
from tests.report.stores import command

# Never regenerate this: users' stored runs must open in every later release.
FORMAT_1 = Path(__file__).parent / "format-1"
CAVITY = "incompressible/icoFoam/cavity/cavity"


def test_a_format_1_store_still_opens(tmp_path):
    found = json.loads(command("inspect", FORMAT_1, "--json").stdout)
    assert [(run["solves"], run["ended"]) for run in found["runs"]] == [(16, True), (4, True)]
    assert found["saving"]["own_seconds"] == pytest.approx(0.02057, rel=1e-3)
    [bandit] = found["bandits"]
    assert [(arm["name"], arm["probability"], arm["solves"]) for arm in bandit["arms"]] == [
        ("custom-ict", 1, 4),
        ("DIC", 0, 7),
        ("ICT-1e-0.5", 0, 5),
        ("ICT-1e-4", 0, 4),
    ]
    assert bandit["seconds"] == pytest.approx(0.632, rel=2e-3)
    assert "arm { method ict; droptol 0.003;" in bandit["pin"]
    learned = report.load(FORMAT_1).bandit("p").history[-2]
    assert max(learned.probabilities) == pytest.approx(0.738, abs=1e-3)
    command("inspect", FORMAT_1, "--html", tmp_path / "page.html")
    assert "measured" in (tmp_path / "page.html").read_text()


def test_a_run_agrees_with_its_log_and_its_pin_lines_work(foam, tmp_path):
    keys = {"arms": "paper", "deterministic": "yes"}
    case = prepare(foam, CAVITY, tmp_path / "cavity", steps=20, fields=["p"], keys=keys)
    logged = re.findall(r"Solving for p,.*No Iterations (\d+)", solve(foam, case).log.read_text())
    [bandit] = report.load(case).bandits
    assert (bandit.name, bandit.learning) == ("p", True)
    assert len(bandit.arms) == 33 - 8  # 400 cells allow no coarsest level of 1,000
    assert sum(arm.solves for arm in bandit.arms) == len(logged) == 40
    assert sum(arm.iterations for arm in bandit.arms) == sum(map(int, logged))
    assert sum(arm.probability for arm in bandit.arms) == pytest.approx(1)

    solution = case / "system/fvSolution"
    solution.write_text(solution.read_text().replace("PCGBandit;", f"PCGBandit;\n{bandit.pin}"))
    solve(foam, case)
    [pinned] = report.load(case).bandits
    assert (pinned.learning, pinned.solves) == (False, 80)
    assert {pinned.arms[i].name for i in pinned.records["arm"][40:]} == {bandit.leader.name}


def test_an_arm_outside_the_catalogue_is_pinned_by_its_configuration(foam, tmp_path):
    keys = {"arm": "{ method ict; droptol 3e-3; }"}
    first = prepare(foam, CAVITY, tmp_path / "first", steps=2, fields=["p"], keys=keys)
    solve(foam, first)
    [bandit] = report.load(first).bandits
    setting = bandit.pin.splitlines()[-1].removeprefix("arm ")
    second = prepare(
        foam, CAVITY, tmp_path / "second", steps=2, fields=["p"], keys={"arm": setting}
    )
    solve(foam, second)
    [again] = report.load(second).bandits
    assert "droptol 0.003;" in setting
    assert again.leader.config == bandit.leader.config
    assert again.leader.iterations == bandit.leader.iterations
