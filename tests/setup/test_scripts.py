"""Cases as people have them: their scripts, their neighbours and their earlier runs."""

import re
import shutil

import pytest

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import enable, read_dictionary, set_entries
from pcgbandit_server.foam.prepare import prepare_in
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.options import Options
from pcgbandit_server.foam.running.process import execute
from pcgbandit_server.foam.running.progress import Progress
from pcgbandit_server.foam.running.recipes import find_recipe
from pcgbandit_server.foam.running.run import run
from pcgbandit_server.foam.running.workspace import make_workspace
from pcgbandit_server.foam.solve import solve

MESH, SOLVER = "runApplication blockMesh", "runApplication $(getApplication)"
TWO_PARTS = {"numberOfSubdomains": "2", "method": "scotch"}


@pytest.fixture
def ready(stock, cavity, tmp_path, snapshot, monkeypatch):
    """Prepares the cavity as `compare` does, and checks that nothing else has changed."""
    monkeypatch.setattr(parallel, "local_cores", lambda: 2)
    set_entries(cavity / "system/decomposeParDict", TWO_PARTS)
    Case(cavity).end_at(0.02)

    def call(**given):
        shutil.rmtree(output := tmp_path / "out", ignore_errors=True)
        before = snapshot(tmp_path)
        recipe, options = find_recipe(stock, cavity), Options(**{"steps": 2, **given})
        try:
            workspace = make_workspace(stock, recipe, output, options)
            prepared = prepare_in(stock, recipe, workspace, options, Progress())
        finally:
            assert {
                p: b for p, b in snapshot(tmp_path).items() if output not in (p, *p.parents)
            } == before
        return prepared, " ".join(workspace.notes)

    return call


def solved_times(stock, prepared):
    log = solve(stock, prepared.case.path, prepared.variables, command=prepared.command).log
    return re.findall(r"^Time = (\S+)$", log.read_text(), re.M)


def width(case):
    points = (case / "constant/polyMesh/points").read_text()
    return max(map(float, re.findall(r"^\((\S+) ", points, re.M)))


def by_hand(stock, case, line):
    execute(
        ["sh", "-ec", line], case, parallel.mpi_environment(stock), name="hand"
    ).check().log.unlink()


@pytest.mark.parametrize(
    ("lines", "ranks"),
    [
        ([". $WM_PROJECT_DIR/bin/tools/CleanFunctions", "cleanCase", MESH, SOLVER], 1),
        (
            ["PATH=$FOAM_APPBIN:/usr/bin:/bin", MESH, 'cd system; "$FOAM_APPBIN"/icoFoam -case ..'],
            1,
        ),
        (['cd "$SLURM_SUBMIT_DIR"', MESH, SOLVER], 1),
        (["trap 'rm -r constant' EXIT TERM", MESH, "icoFoam | tee log.icoFoam"], 1),
        (["sed -i s/ico/piso/ system/controlDict", MESH, "icoFoam > log"], 1),
        ([MESH, "decomposePar", "mpirun -np 2 -genv A b -bind-to none icoFoam -parallel"], 2),
        (["export FOAM_FILEHANDLER=collated", MESH, "decomposePar", "runParallel icoFoam"], 2),
    ],
    ids=["cleans", "full path", "batch", "traps", "another solver", "mpirun's options", "collated"],
)
def test_a_script_is_stopped_at_its_solver(stock, cavity, allrun, ready, lines, ranks):
    allrun(cavity, *lines, "touch late")
    prepared, notes = ready()
    assert re.search("Allrun ran blockMesh.* stopped where it starts icoFoam", notes)
    assert not list(prepared.root.rglob("late")) and prepared.case.ranks == ranks
    assert solved_times(stock, prepared) == ["0.005", "0.01"]


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_work_done_in_the_processor_folders_is_kept(stock, cavity, allrun, ready, ranks):
    moving = "sed -i 's/uniform (1 0 0)/uniform (7 0 0)/' processor*/0/U"
    scaling = "runParallel transformPoints -scale 2"
    allrun(cavity, MESH, "decomposePar", scaling, moving, "runParallel icoFoam")
    case = ready(ranks=ranks)[0].case
    assert case.ranks == ranks
    assert max(map(width, case.parts)) == pytest.approx(0.2)
    assert any("(7 0 0)" in (part / "0/U").read_text() for part in case.parts)


def test_more_ranks_than_cores_are_reduced_unless_asked_for(cavity, allrun, ready):
    set_entries(cavity / "system/decomposeParDict", {"numberOfSubdomains": "3"})
    allrun(cavity, MESH, "decomposePar", "runParallel icoFoam")
    prepared, notes = ready()
    assert prepared.case.ranks == 2 and "decomposed for 3 ranks" in notes


def test_the_solver_gets_the_variables_and_options_of_its_script(stock, cavity, allrun, ready):
    set_entries(cavity / "constant/transportProperties", {"nu": "$VISCOSITY"})
    allrun(cavity, MESH, "VISCOSITY=0.01 icoFoam -noFunctionObjects")
    prepared = ready()[0]
    assert prepared.command[1:] == ["-noFunctionObjects"]
    assert len(solved_times(stock, prepared)) == 2


def test_neighbours_are_copied_and_never_changed(stock, cavity, tmp_path, allrun, ready):
    shutil.copytree(cavity, tmp_path / "coarse")
    for unrelated in ("bin", "dev", "system"):
        (tmp_path / unrelated).mkdir()
    shutil.move(cavity / "constant/transportProperties", tmp_path / "water")
    header = "FoamFile { format ascii; class dictionary; object transportProperties; }"
    (cavity / "constant/transportProperties").write_text(f'{header}\n#include "../../water"\n')
    borrow = "cp -r ../$mesh/constant/polyMesh constant/"
    allrun(
        cavity,
        "mesh=coarse",
        "ls system > /dev/null",
        "(cd ../$mesh && blockMesh > log.blockMesh)",
        borrow,
        SOLVER,
    )
    prepared, notes = ready()
    assert ": ../coarse, ../water." in notes
    assert len(solved_times(stock, prepared.clone(tmp_path / "clone"))) == 2


@pytest.mark.parametrize("guard", ["runApplication", ""])
def test_a_case_that_has_run_keeps_its_mesh(foam, stock, cavity, tmp_path, allrun, ready, guard):
    allrun(cavity, f"{guard} transformPoints -scale 2", SOLVER)
    by_hand(stock, cavity, "blockMesh; ./Allrun")
    prepared, notes = ready()
    assert width(prepared.case.path) == pytest.approx(0.2) and "Allrun was left out" in notes
    assert solved_times(stock, prepared) == ["0.005", "0.01"]
    [case] = run(foam, find_recipe(foam, cavity), tmp_path / "run", Options(steps=1), Progress())
    assert width(case) == pytest.approx(0.2)


def test_a_partly_prepared_case_goes_on_where_it_is(stock, cavity, allrun, ready):
    allrun(cavity, MESH, "runApplication transformPoints -scale 2", SOLVER)
    by_hand(stock, cavity, "blockMesh > log.blockMesh; transformPoints -scale 3")
    assert width(ready()[0].case.path) == pytest.approx(0.6)


def test_a_script_of_another_name_is_found_or_asked_for(cavity, allrun, ready):
    (cavity / "0").rename(cavity / "start")
    allrun(cavity, MESH, "cp -r start 0", SOLVER)
    (cavity / "Allrun").rename(cavity / "go.sh")
    assert "go.sh ran blockMesh" in ready()[1]
    shutil.copy(cavity / "go.sh", cavity / "job")
    with pytest.raises(UserError, match=r"go\.sh and job with --script"):
        ready()
    assert "job ran blockMesh" in ready(script="job")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cd PARENT/cavity; rm -r 0", "by its full path"),
        ("cd $(printf PARENT/%s cavity); rm -r 0", "would change the original"),
        ("blockMesh -case $(printf PARENT/%s cavity)", "outside its copy"),
        ("export LD_PRELOAD=libm.so.6", "would hide its solver"),
        ("echo 'functions { a { type externalCoupled; } }' >> system/controlDict", "couples"),
        ("exit 0", "ended without starting"),
        ("windows", "dos2unix"),
    ],
)
def test_a_script_that_cannot_be_followed_is_refused(cavity, allrun, ready, line, cause):
    allrun(cavity, line.replace("PARENT", str(cavity.parent)), MESH, SOLVER)
    if line == "windows":
        (cavity / "Allrun").write_bytes((cavity / "Allrun").read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(UserError, match=cause):
        ready()


@pytest.mark.parametrize("layout", ["serial", "uncollated", "collated"])
def test_a_developed_flow_needs_no_script_and_no_reconstruction(
    stock, cavity, allrun, ready, layout
):
    Case(cavity).set_controls({"writeControl": "timeStep", "writeInterval": "1"})
    handler = f"-fileHandler {layout}"
    ranks = f"decomposePar {handler}; rm -r 0 constant/polyMesh; "
    ranks += f"mpirun -n 2 icoFoam -parallel {handler}"
    by_hand(stock, cavity, "blockMesh; " + ("icoFoam" if layout == "serial" else ranks))
    allrun(cavity, "exit 1")
    set_entries(cavity / "system/decomposeParDict", {"numberOfSubdomains": "64"})
    for start, times in {"latestTime": ["0.025", "0.03"], "0.01": ["0.015", "0.02"]}.items():
        prepared = ready(start=start)[0]
        assert prepared.case.ranks == (1 if layout == "serial" else 2)
        assert len(prepared.case.times) == 2 and not list(prepared.root.glob("log.*"))
        assert solved_times(stock, prepared) == times
    other = ready(start="latestTime", ranks=2 if layout == "serial" else 1)[0]
    assert solved_times(stock, other) == ["0.025", "0.03"]
    with pytest.raises(UserError, match=r"no time 0\.3.* 0, 0\.005, 0\.01"):
        ready(start="0.3")


def test_a_relative_warm_start_names_the_same_folder(cavity, tmp_path, ready):
    enable(cavity, ["p"], {"warmStart": '"../earlier"'})
    solution = read_dictionary(ready()[0].case.path / "system/fvSolution")
    assert solution.text("solvers/pFinal/warmStart") == str(tmp_path / "earlier")


def test_run_switches_and_limits_each_stage_after_its_templates(foam, cavity, tmp_path, allrun):
    for name in ("controlDict", "fvSolution"):
        shutil.copy(cavity / "system" / name, cavity / "system" / f"{name}.first")
    templates = "for f in controlDict fvSolution; do cp system/$f.first system/$f; done"
    resume = "foamDictionary system/controlDict -entry startFrom -set latestTime"
    allrun(cavity, templates, MESH, SOLVER, templates, resume, "runApplication -s 2 icoFoam")
    [case] = run(foam, find_recipe(foam, cavity), tmp_path / "out", Options(steps=2), Progress())
    assert [each.end_time for each in report.load(case).runs] == pytest.approx([0.01, 0.02])
