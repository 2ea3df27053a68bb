"""`pcgbandit doctor`: checks each part of an installation by using it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.editing.loadable import load_failure
from pcgbandit_server.foam.install import installation, toolchain
from pcgbandit_server.foam.install.openfoam import find_openfoam
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.logs import end_of
from pcgbandit_server.foam.running.recipes import Recipe
from pcgbandit_server.foam.solve import solve

LIMIT_SECONDS = 60
# Heat spreading through a cube. It is written out here because not every OpenFOAM has tutorials.
FILES = {
    "system/controlDict": """application laplacianFoam; startFrom startTime; startTime 0;
        stopAt endTime; endTime 10; deltaT 1; writeControl timeStep; writeInterval 100;""",
    "system/blockMeshDict": """
        vertices ((0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 1) (1 0 1) (1 1 1) (0 1 1));
        blocks (hex (0 1 2 3 4 5 6 7) (12 12 12) simpleGrading (1 1 1));
        boundary (); defaultPatch { name walls; type wall; }""",
    "system/fvSchemes": """ddtSchemes { default Euler; } gradSchemes { default Gauss linear; }
        divSchemes {} laplacianSchemes { default Gauss linear orthogonal; }""",
    "system/fvSolution": """solvers { T { solver PCG; preconditioner DIC; tolerance 1e-8; } }
        SIMPLE {}""",
    "constant/transportProperties": "DT 0.01;",
    "0/T": """dimensions [0 0 0 1 0 0 0]; internalField uniform 0;
        boundaryField { walls { type fixedValue; value uniform 1; } }""",
}
# For openfoam.org, where the solvers that last are modules: a flow that starts through that cube.
ORG_FILES = {
    "system/controlDict": FILES["system/controlDict"].replace(
        "application laplacianFoam", "solver incompressibleFluid"
    ),
    "system/blockMeshDict": FILES["system/blockMeshDict"],
    "system/fvSchemes": """ddtSchemes { default Euler; } gradSchemes { default Gauss linear; }
        divSchemes { default Gauss linear; } laplacianSchemes { default Gauss linear orthogonal; }
        interpolationSchemes { default linear; } snGradSchemes { default orthogonal; }""",
    "system/fvSolution": """solvers { "p.*" { solver PCG; preconditioner DIC; tolerance 1e-8; } }
        PIMPLE { momentumPredictor no; pRefCell 0; pRefValue 0; }""",
    "constant/physicalProperties": "viscosityModel constant; nu [0 2 -1 0 0 0 0] 0.001;",
    "constant/momentumTransport": "simulationType laminar;",
    "0/U": """dimensions [0 1 -1 0 0 0 0]; internalField uniform (0 0 0);
        boundaryField { walls { type fixedValue; value uniform (0.01 0 0); } }""",
    "0/p": """dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
        boundaryField { walls { type zeroGradient; } }""",
}
CLASSES = {"0/T": "volScalarField", "0/p": "volScalarField", "0/U": "volVectorField"}


class Finding(NamedTuple):
    part: str
    ok: bool | None  # None: not checked, because a part that it needs has failed.
    detail: str
    remedy: str = ""


class Check(NamedTuple):
    part: str
    needs: str | None
    run: Callable[[Path], str]
    remedy: str


def examine() -> Iterator[Finding]:
    sound: set[str | None] = {None}
    for check in CHECKS:
        if check.needs not in sound:
            yield Finding(check.part, None, f"needs the {check.needs} check to pass")
            continue
        with tempfile.TemporaryDirectory(prefix="pcgbandit-") as folder:
            try:
                finding = Finding(check.part, True, check.run(Path(folder)))
                sound.add(check.part)
            except (UserError, OSError, subprocess.SubprocessError) as error:
                finding = Finding(check.part, False, str(error), check.remedy)
        yield finding


def _case(foam: installation.Installation, folder: Path, ranks: int = 1) -> Path:
    header = "FoamFile {{ version 2.0; format ascii; class {}; object {}; }}\n"
    files = {
        name: header.format(CLASSES.get(name, "dictionary"), Path(name).name) + f"{text}\n"
        for name, text in (ORG_FILES if foam.openfoam.org else FILES).items()
    }
    recipe = Recipe("doctor", [], files=files)
    keys = {"deterministic": "yes"}  # So that even this short a run waits for its server.
    return prepare(foam, recipe, folder, ranks=ranks, keys=keys, limit=LIMIT_SECONDS)


def checked_solves(foam: installation.Installation, folder: Path, ranks: int = 1) -> int:
    case = _case(foam, folder, ranks)
    alone = {"PCGBANDIT_SERVER": "none", "PCGBANDIT_AUDIT": "PCGBandit"}
    solve(foam, case, alone, limit=LIMIT_SECONDS)
    solves = read_audit(case)
    if not solves or any(each.missed for each in solves):
        missed = sum(each.missed for each in solves)
        raise UserError(f"Of {len(solves)} solves, {missed} missed their tolerance.")
    return len(solves)


def _openfoam(_: Path) -> str:
    openfoam = find_openfoam()
    path = os.pathsep.join([str(openfoam.root / "bin"), *os.get_exec_path()])
    if not (program := shutil.which("foamRun" if openfoam.org else "laplacianFoam", path=path)):
        raise UserError(f"The programs of {openfoam.root} are not on PATH.")
    environment = {**os.environ, **openfoam.variables}
    started = subprocess.run([program, "-help"], env=environment, capture_output=True, text=True)
    if started.returncode:
        raise UserError(f"{program} does not start: {started.stderr.strip()}")
    tutorials = "" if openfoam.tutorials.is_dir() else "; no tutorials, so no bundled cases"
    return f"{openfoam.version}, {openfoam.options}, in {openfoam.root}{tutorials}"


def _compiler(folder: Path) -> str:
    chain = installation.ensure_toolchain().toolchain
    if (probe := toolchain.probe(chain, folder)).returncode:
        raise UserError(f"{chain.compiler} fails on a small program:\n{probe.stderr[-2000:]}")
    hypre = ", hypre" * ("-DPCGBANDIT_HYPRE" in chain.cxxflags)
    return f"{chain.compiler}, with ZeroMQ, msgpack, Eigen, xxHash{hypre}"


def _library(folder: Path) -> str:
    foam = installation.ensure_installed()
    if failure := load_failure(foam.environment):
        raise UserError(f"OpenFOAM cannot load {foam.library}:\n{failure}")
    return f"{checked_solves(foam, folder)} solves met their tolerance with {foam.library}"


def _mpi(folder: Path) -> str:
    count = checked_solves(installation.ensure_installed(), folder, 2)
    return f"{count} solves met their tolerance on 2 ranks"


def _server(folder: Path) -> str:
    address = os.environ.get("PCGBANDIT_SERVER")
    if address == "none":
        return "switched off by PCGBANDIT_SERVER=none, so runs will not learn"
    foam = installation.ensure_installed()
    outcome = solve(foam, _case(foam, folder), limit=LIMIT_SECONDS)
    if not any(bandit.learning for bandit in report.load(folder).bandits):
        said = [line for line in end_of(outcome.log).splitlines() if "server" in line]
        raise UserError("\n".join(["The solver ran, but no server answered it.", *said[:3]]))
    return f"{address or 'a private server'} chose the arms of a run"


REBUILD = "Remove the folder `builds` in PCGBANDIT_HOME, and run `pcgbandit install`."
CHECKS = (
    Check(
        "OpenFOAM",
        None,
        _openfoam,
        "Source your OpenFOAM's etc/bashrc, or unset WM_PROJECT_DIR to have one provided.",
    ),
    Check("compiler", "OpenFOAM", _compiler, f"Install it, or load its module. {REBUILD}"),
    Check("library", "OpenFOAM", _library, REBUILD),
    Check(
        "MPI",
        "library",
        _mpi,
        "Put the mpirun that OpenFOAM was built with first on PATH. Serial runs do not need it.",
    ),
    Check(
        "server",
        "library",
        _server,
        "If PCGBANDIT_SERVER is set, start `pcgbandit serve` there and check PCGBANDIT_KEYS. "
        "If not, reinstall this package, and check that TMPDIR can be written.",
    ),
)
