"""`run`, `compare`, `env` and `doctor`, as a user types them."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pcgbandit_server import report
from pcgbandit_server.foam.editing import enable, set_entries
from pcgbandit_server.foam.running import parallel

pytestmark = pytest.mark.usefixtures("foam")
SOLVER = "runApplication $(getApplication)"
PARALLEL = ("runApplication decomposePar", "runParallel $(getApplication)")
TWO_PARTS = {"numberOfSubdomains": "2", "method": "scotch"}


def marked_processes(mark):
    """Those whose environment holds `mark`, or that name it, as the private server does."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.fsencode(mark) in b"".join(
                (process / name).read_bytes() for name in ("environ", "cmdline")
            ):
                found.append(process.name)
        except OSError:
            continue
    return found


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def marked(tmp_path_factory):
    """An environment by whose TMPDIR a test can find every process that it caused."""
    return os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("t")) + "/"}


def test_help_imports_nothing_heavy():
    code = "import sys, pcgbandit_server.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "rich", "zmq", "PyFoam", "rattler", "docker"} & {*loaded}


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_tutorial_runs_directly_after_env(program, cavity, allrun, marked, ranks):
    with (cavity / "system/controlDict").open("a") as file:
        file.write("libs (PCGBandit);\n")
    solution = cavity / "system/fvSolution"
    solution.write_text(solution.read_text().replace("PCG;", "PCGBandit;"))
    set_entries(cavity / "system/decomposeParDict", TWO_PARTS)
    allrun(cavity, "runApplication blockMesh", *PARALLEL)
    job = "./Allrun" if ranks > 1 else "blockMesh && icoFoam > log.icoFoam"
    script = f'eval "$("$0" env)" && eval "$("$0" env)" && {job}'
    environment = marked | parallel.ONE_MACHINE
    subprocess.run(["sh", "-c", script, program], cwd=cavity, env=environment, check=True)
    results = report.load(cavity)
    assert (results.solves, results.runs[0].ranks, results.ended) == (200, ranks, True)
    eventually(lambda: not marked_processes(marked["TMPDIR"]))


def test_run_on_two_ranks_reconstructs(pcgbandit, tmp_path):
    done = pcgbandit("run", "multiRegionHeater", "--ranks", 2, "--steps", 3)
    case = tmp_path / "runs/multiRegionHeater"
    assert "heater" in done.stdout
    assert done.stdout.endswith("pcgbandit compare multiRegionHeater --steps=3 --ranks=2\n")
    assert report.load(case).runs[0].ranks == 2
    assert len(list(case.glob("0.*/topAir/p_rgh"))) == 1


def test_run_follows_a_whole_allrun_in_an_awkward_folder(
    pcgbandit, snapshot, cavity, tmp_path, allrun
):
    set_entries(cavity / "system/decomposeParDict", TWO_PARTS)
    allrun(cavity, "runApplication blockMesh", *PARALLEL, "touch finished")
    (cavity / "Allrun").chmod(0o644)
    case = cavity.rename(tmp_path / "ma cavité")
    before = snapshot(case)
    pcgbandit("run", ".", "--resolution", 2, "--end-time", 0.02, cwd=case)
    output = tmp_path / "runs/ma cavité"
    assert snapshot(case) == before
    assert (output / "finished").exists()
    assert "nCells: 1600" in (output / "log.blockMesh").read_text()
    assert report.load(output).runs[0].end_time == pytest.approx(0.02)


@pytest.mark.parametrize("switched", ["no", "by enable", "by hand"])
def test_compare_measures_both_and_leaves_the_original(
    pcgbandit, snapshot, cavity, tmp_path, switched
):
    set_entries(cavity / "system/fvSolution", {"solvers/p/tolerance": "1e-11"})
    if switched != "no":
        enable(cavity)
    if switched == "by hand":
        (cavity / "system/PCGBandit.undo.json").unlink()
    before = snapshot(cavity)
    done = pcgbandit("compare", cavity, "--end-time", 0.135, "--output", "é b")
    assert snapshot(cavity) == before
    assert all(text in done.stdout for text in ("Whole run", "Break-even", "at time 0.135"))
    own, ours = tmp_path / "é b/own", tmp_path / "é b/PCGBandit"
    assert ("DICPCG:  Solving for p" in (own / "log.icoFoam").read_text()) or switched == "by hand"
    stored = json.loads((ours / "postProcessing/PCGBandit/comparison.json").read_text())
    assert [len(steps) for steps in stored["steps"].values()] == [27, 27]
    assert "The answer is the same" in done.stdout and "no solver can gain" in done.stdout
    assert stored["missed"] == {"own": 0, "PCGBandit": 0}
    assert all(sum(stored["steps"][side]) < stored["runSeconds"][side] for side in stored["steps"])
    assert {each["field"] for each in stored["differences"] if each["relative"] < 1e-3} == {*"Up"}
    assert report.load(ours).saving.measured
    assert "GAMG:  Solving for p" in (tmp_path / "é b/second/log.icoFoam").read_text()


def test_compare_takes_a_finite_area_field(pcgbandit):
    tutorial = "finiteArea/surfactantFoam/planeTransport"
    said = pcgbandit("compare", tutorial, "--steps", 3, "--fields", "Cs").stdout
    assert re.search(r"Solves of Cs.*missed their tolerance +0 of 3 +0 of 3", said, re.DOTALL)


def test_progress_is_plain_without_a_terminal(pcgbandit):
    environment = {key: value for key, value in os.environ.items() if key != "TERM"}
    said = pcgbandit("run", "hartmann", "--end-time", 0.05, env=environment).stderr
    assert re.fullmatch(r"Meshing\nmhdFoam\n(  time \S+ of 0.05\n)*", said)


def test_an_unknown_case_suggests_the_nearest(pcgbandit, tmp_path):
    assert "Did you mean pitzDaily?" in pcgbandit("run", "pitzdaly", status=1).stderr
    assert "not an OpenFOAM case" in pcgbandit("compare", tmp_path, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_and_a_refusal_leaves_nothing(pcgbandit, snapshot, cavity, tmp_path):
    before = snapshot(tmp_path)
    for arguments, message in [
        (["hartmann", "--output", cavity], "already exists"),
        ([cavity, "--output", cavity / "out"], "inside the case"),
        (["incompressible/icoFoam/elbow", "--output", "out", "--resolution", 2], "in full"),
        ([cavity, "--output", "out", "--end-time", -1], "later --end-time"),
    ]:
        assert message in pcgbandit("run", *arguments, status=1).stderr
        assert snapshot(tmp_path) == before


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize(
    ("file", "entries", "expected"),
    [
        ("blockMeshDict", {"vertices": None}, r"blockMesh failed.*log\.blockMesh.*vertices"),
        ("fvSchemes", {"ddtSchemes/default": "Oiler"}, r"icoFoam failed.*log\.icoFoam.*Oiler"),
        ("fvSolution", {"solvers/p/arm": "DICC"}, r"icoFoam failed.*DICC.*\bDIC\b"),
    ],
)
def test_a_failed_step_shows_its_log(pcgbandit, cavity, allrun, scripted, file, entries, expected):
    set_entries(cavity / "system" / file, entries)
    if scripted:
        allrun(cavity, "runApplication blockMesh", SOLVER, "exit 0")
    assert re.search(expected, pcgbandit("run", cavity, status=1).stderr, re.DOTALL)


@pytest.mark.parametrize(("number", "ranks"), [(signal.SIGINT, 2), (signal.SIGTERM, 1)])
def test_an_interrupt_stops_everything_and_keeps_what_was_learned(
    program, cavity, tmp_path, allrun, marked, number, ranks
):
    set_entries(cavity / "system/controlDict", {"endTime": "500", "writeInterval": "1000000"})
    set_entries(cavity / "system/fvSolution", {"solvers/p/minIter": "1"})
    set_entries(cavity / "system/decomposeParDict", TWO_PARTS)
    allrun(cavity, "runApplication blockMesh", *(PARALLEL if ranks > 1 else [SOLVER]), "touch late")
    output = tmp_path / "out"
    with subprocess.Popen(
        [program, "run", cavity, "--output", output],
        env=marked,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            eventually((output / "postProcessing/PCGBandit/state.msgpack").exists)
        finally:
            job.send_signal(number)
        assert "What was learned is kept" in job.communicate(timeout=60)[1]
    assert job.returncode == 130
    eventually(lambda: not marked_processes(marked["TMPDIR"]))
    assert not (output / "late").exists()
    assert report.load(output).solves > 0


def test_doctor_passes_on_a_sound_installation(pcgbandit):
    parts = re.findall(r"^ok +(\w+)", pcgbandit("doctor").stdout, re.MULTILINE)
    assert parts == ["OpenFOAM", "compiler", "library", "MPI", "server"]


def test_doctor_names_each_broken_part_and_its_remedy(pcgbandit, tmp_path):
    broken = {"PCGBANDIT_SERVER": f"ipc://{tmp_path}/absent", "HYDRA_LAUNCHER": "nonesuch"}
    said = pcgbandit("doctor", status=1, env=os.environ | broken).stdout
    assert re.findall(r"^FAILED +(\w+)", said, re.MULTILINE) == ["MPI", "server"]
    assert said.count("To mend it") == 2
    said = pcgbandit("doctor", status=1, env=os.environ | {"WM_PROJECT_DIR": "missing"}).stdout
    assert said.startswith("FAILED") and said.count("skipped") == 4
