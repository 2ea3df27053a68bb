"""Copying, scaling, meshing and cutting cases short, with stock OpenFOAM."""

import random
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.comparing import fields
from pcgbandit_server.foam.editing import read_dictionary, set_entries
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.parallel import decompose
from pcgbandit_server.foam.running.process import execute
from pcgbandit_server.foam.running.recipes import bundled_recipes, find_recipe
from pcgbandit_server.foam.running.resolution import scale_blocks
from pcgbandit_server.foam.solve import solve

SOLVER = "runApplication $(getApplication)"


def cells(case):
    return int(re.search(rb"nCells:\s*(\d+)", (case / "constant/polyMesh/owner").read_bytes())[1])


def solved_times(outcome):
    return [float(time) for time in re.findall(r"^Time = (\S+)$", outcome.log.read_text(), re.M)]


def block(*counts):
    return "hex (0 1 2 3 4 5 6 7) zone ({} {} {}) simpleGrading (1 2 3) ".format(*counts)


@pytest.mark.parametrize(
    ("name", "count"), [("boxTurb32", 32768), ("pitzDaily", 48900), ("interStefanProblem", 3200)]
)
def test_published_cases_have_the_published_cells(stock, tmp_path, name, count):
    case = prepare(stock, name, tmp_path, steps=1, enabled=False)
    assert cells(case) == count
    assert len(solved_times(solve(stock, case))) == 1


@pytest.mark.parametrize(
    ("name", "factor", "count"),
    [
        ("porousDamBreak", 0.25, (19 + 18 + 19) * (23 + 13)),
        ("cavity3D", 0.2, 1000),
        ("cavityTet", 0.5, 6 * 6**3),
        ("cavityPoly", 0.3, 7**3),
        ("mixerVesselAMI", 0.5, 768),  # Its Allrun writes blockMeshDict with m4.
    ],
)
def test_other_cases_run_at_a_low_resolution(stock, tmp_path, name, factor, count):
    case = prepare(stock, name, tmp_path, steps=2, resolution=factor, enabled=False)
    assert cells(case) == count
    assert len(solved_times(solve(stock, case))) == 2


def test_every_recipe_names_installed_tutorials(stock):
    recipes = [find_recipe(stock, name) for name in bundled_recipes()]
    assert len(recipes) >= 6
    assert all(0 < recipe.end_time <= recipe.full_end_time for recipe in recipes)


def test_box_says_when_pisofoam_stands_in(stock):
    recipe = find_recipe(stock, "boxTurb32")
    has_dns = shutil.which("dnsFoam", path=stock.environment["PATH"])
    assert ("pisoFoam" in recipe.note) == (not has_dns)
    assert recipe.edits["system/controlDict"]["deltaT"] == "0.005"


def test_every_block_is_scaled_and_a_thin_mesh_stays_thin():
    generator = random.Random(1)
    for _ in range(200):
        thin, factor = generator.randrange(3), generator.choice([2, 3, 5])
        blocks = [[1] * thin + generator.choices(range(2, 9), k=3 - thin) for _ in range(4)]
        for counts in blocks:
            generator.shuffle(counts)
        text, total = scale_blocks("".join(block(*counts) for counts in blocks), factor)
        assert total == sum(np.prod(counts) for counts in blocks) * factor ** (3 - thin)
        assert text.count("simpleGrading (1 2 3)") == 4


def test_a_narrow_block_of_a_thick_mesh_is_scaled_too():
    assert scale_blocks(block(4, 4, 4) + block(1, 4, 4), 2)[1] == 8 * (64 + 16)
    assert scale_blocks(block(4, 4, 1) + block(1, 4, 1), 2)[1] == 4 * (16 + 4)


@pytest.mark.parametrize(
    ("factor", "reason"),
    [(0.01, "no cells"), (1e6, "4e\\+14 cells"), (0, "positive"), (float("nan"), "positive")],
)
def test_an_impossible_resolution_is_refused(stock, cavity, tmp_path, factor, reason):
    with pytest.raises(UserError, match=reason):
        prepare(stock, cavity, tmp_path / "out", resolution=factor)


def test_a_resolution_that_would_apply_in_part_is_refused(stock, cavity, tmp_path, allrun):
    with pytest.raises(UserError, match="does not make its mesh with blockMesh"):
        prepare(stock, "incompressible/icoFoam/elbow", tmp_path / "1", resolution=2)
    values = f"nonuniform List<scalar> 400 ({' 0' * 400})"
    set_entries(cavity / "0/p", {"internalField": values})
    with pytest.raises(UserError, match="0/p has a value for each old cell"):
        prepare(stock, cavity, tmp_path / "2", resolution=2)
    allrun(cavity, "runApplication blockMesh", "runApplication extrudeMesh", SOLVER)
    with pytest.raises(UserError, match="extrudeMesh also makes cells"):
        prepare(stock, cavity, tmp_path / "3", resolution=2)


def test_a_meshed_case_is_scaled_only_if_blockmesh_made_that_mesh(stock, cavity, tmp_path):
    execute(["blockMesh"], cavity, stock.environment).check()
    assert cells(prepare(stock, cavity, tmp_path / "1", resolution=0.5, enabled=False)) == 100
    execute(["transformPoints", "-scale", "2"], cavity, stock.environment).check()
    with pytest.raises(UserError, match="not the one that blockMesh makes"):
        prepare(stock, cavity, tmp_path / "2", resolution=0.5)


def test_a_finer_mesh_keeps_its_courant_number_and_follows_macros(stock, cavity, tmp_path):
    dictionary = cavity / "system/blockMeshDict"
    text = dictionary.read_text().replace("(20 20 1)", "($n $n 1)")
    dictionary.write_text(text.replace("\nblocks", "\nn #eval{ 4 * 5 };\nblocks"))
    case = prepare(stock, cavity, tmp_path / "out", resolution=2, enabled=False)
    assert cells(case) == 1600
    assert Case(case).number("deltaT") == 0.0025
    assert Case(case).number("writeInterval") == 40


@pytest.mark.parametrize("end", [0.035, 0.1, 0.135])
def test_the_fields_are_written_at_the_end_time(stock, cavity, tmp_path, end):
    case = prepare(stock, cavity, tmp_path / "out", end_time=end, enabled=False)
    assert solved_times(solve(stock, case))[-1] == end == float(Case(case).times[-1].name)


def test_a_parallel_allrun_is_prepared_for_other_ranks(stock, cavity, tmp_path, allrun):
    (cavity / "0").rename(cavity / "0.orig")
    steps = ["runApplication blockMesh", "runApplication decomposePar", "runParallel checkMesh"]
    allrun(cavity, *steps, "restore0Dir -processor", "runParallel $(getApplication)", "touch late")
    set_entries(cavity / "system/decomposeParDict", {"numberOfSubdomains": "2", "method": "scotch"})
    for field in (cavity / "0.orig").iterdir():
        field.write_text(field.read_text() + 'boundaryField { "proc.*" { type processor; } }\n')
    case = prepare(stock, cavity, tmp_path / "out", steps=2, ranks=3, enabled=False)
    assert len(Case(case).processors) == 3
    assert not (case / "late").exists()
    assert "nProcs : 3" in solve(stock, case).log.read_text()


def test_regions_without_a_decomposition_of_their_own_get_one(stock, tmp_path):
    tutorial = "basic/chtMultiRegionFoam/2DImplicitCyclic"
    case = prepare(stock, tutorial, tmp_path, ranks=2, enabled=False)
    assert (case / "processor1/constant/rightFluid/polyMesh").is_dir()


def test_a_case_resumes_from_its_latest_time_unless_it_has_finished(stock, cavity, tmp_path):
    set_entries(cavity / "system/controlDict", {"startFrom": "latestTime"})
    done = prepare(stock, cavity, tmp_path / "done", end_time=0.02, enabled=False)
    solve(stock, done)
    again = prepare(stock, done, tmp_path / "again", enabled=False)
    assert [folder.name for folder in Case(again).times] == ["0"]
    assert not list(again.glob("log.*"))
    further = prepare(stock, done, tmp_path / "further", end_time=0.03, enabled=False)
    assert solved_times(solve(stock, further)) == [0.025, 0.03]
    Case(further).end_after(2)
    assert solved_times(solve(stock, further)) == [0.035, 0.04]


def test_no_link_in_the_copy_leads_to_the_original(stock, cavity, tmp_path):
    shared = shutil.move(cavity / "system/fvSolution", tmp_path / "fvSolution")
    (cavity / "system/fvSolution").symlink_to(shared)
    shutil.move(cavity / "system/controlDict", cavity / "system/controlDict.real")
    (cavity / "system/controlDict").symlink_to(cavity / "system/controlDict.real")
    before = shared.read_bytes(), (cavity / "system/controlDict").read_bytes()
    case = prepare(stock, cavity, tmp_path / "out", end_time=0.01)
    assert read_dictionary(case / "system/fvSolution").text("solvers/p/solver") == "PCGBandit"
    assert (case / "system/controlDict").resolve() == case / "system/controlDict.real"
    assert before == (shared.read_bytes(), (cavity / "system/controlDict").read_bytes())


def test_a_time_limit_stops_children_too(stock, tmp_path):
    script = "(while :; do printf '\\377'; echo . >> beat; sleep 0.02; done) & wait"
    outcome = execute(["sh", "-c", script], tmp_path, stock.environment, limit=0.5)
    assert outcome.timed_out
    size = (tmp_path / "beat").stat().st_size
    time.sleep(0.2)
    assert (tmp_path / "beat").stat().st_size == size
    with pytest.raises(UserError, match="sh was stopped after"):
        outcome.check()


def test_a_command_ends_when_its_caller_is_killed(tmp_path):
    script = "exec >&- 2>&-; trap 'touch ended' TERM; kill -KILL $PPID; sleep 20 & wait"
    code = "import os, pathlib; from pcgbandit_server.foam.running.process import execute; "
    code += f"execute(['sh', '-c', {script!r}], pathlib.Path(), os.environ)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    deadline = time.monotonic() + 10
    while not (tmp_path / "ended").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_fields_read_alike_in_every_format(stock, cavity, tmp_path):
    forms = {
        "binary": {"writeFormat": "binary"},
        "zipped": {"writeCompression": "on", "writePrecision": "12"},
        "other": {"writeFormat": "binary", "deltaT": "0.004"},
    }
    for name, entries in forms.items():
        case = prepare(stock, cavity, tmp_path / name, steps=2, enabled=False)
        set_entries(case / "system/controlDict", entries)
        solve(stock, case)
    assert fields.read_field(tmp_path / "binary/0.01/U").shape == (400, 3)
    same = fields.differences(tmp_path / "binary", tmp_path / "zipped")
    assert [each.field for each in same] == ["U", "p"]
    assert all(0 < each.relative < 1e-10 for each in same)
    for name, entries in forms.items():
        case = prepare(stock, cavity, tmp_path / f"{name}2", steps=2, enabled=False)
        handler = {} if name == "other" else {"OptimisationSwitches/fileHandler": "collated"}
        Case(case).set_controls({**entries, "deltaT": "0.005", **handler})
        decompose(stock, case, 2)
        solve(stock, case)
    for name in ("binary2", "zipped2"):
        assert Case(tmp_path / name).collated
        same = fields.differences(tmp_path / name, tmp_path / "other2")
        assert [(each.field, each.relative < 1e-10) for each in same] == [("U", True), ("p", True)]
    changed = fields.differences(tmp_path / "binary", tmp_path / "other")
    assert all(each.relative > 1e-3 for each in changed)
