"""Builds probe.C, and writes cases for it: a unit box with one field for each solver entry."""

import hashlib
import subprocess
from collections import defaultdict, namedtuple
from pathlib import Path

from pcgbandit_server.foam.install.home import locked
from tests.support import trials

SOURCE = Path(__file__).with_name("probe.C")
Probed = namedtuple("Probed", "iterations initial final error")
CYCLIC = """left { type cyclic; neighbourPatch right; faces ((0 4 7 3)); }
right { type cyclic; neighbourPatch left; faces ((1 2 6 5)); }"""


def build(foam):
    """Returns the folder that holds the application. It is kept beside the plugin's build."""
    folder = foam.folder / f"probe-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:8]}"
    with locked(folder):
        if not (folder / "probe").exists():
            folder.mkdir(exist_ok=True)
            names, org = foam.environment, foam.openfoam.org
            libraries = ("OpenFOAM", "finiteVolume", "meshTools", *["dynamicMesh"] * (not org))
            command = [foam.toolchain.compiler, "-std=c++17", SOURCE, "-o", folder / "draft"]
            command += [f"-DOPENFOAM={foam.openfoam.release}"] * (not org)
            command += [f"-DWM_{names['WM_PRECISION_OPTION']}"]
            command += [f"-DWM_LABEL_SIZE={names['WM_LABEL_SIZE']}", "-DNoRepository"]
            for name in (*libraries, "OSspecific/POSIX"):
                command += ["-isystem", foam.openfoam.sources / name / "lnInclude"]
            # As in OpenFOAM's own applications, the search path decides which Pstream is loaded.
            found = [f"{names['FOAM_LIBBIN']}/{part}" for part in ("", names["FOAM_MPI"], "dummy")]
            command += [*(f"-L{each}" for each in found), f"-Wl,-rpath,{':'.join(found)}"]
            command += [f"-l{name}" for name in (*libraries, "Pstream")]
            subprocess.run(command, env=names, check=True)
            (folder / "draft").rename(folder / "probe")
    return folder


def write(case, name, text):
    (case / "system").mkdir(parents=True, exist_ok=True)
    header = f"FoamFile {{ version 2.0; format ascii; class dictionary; object {name}; }}\n"
    (case / "system" / name).write_text(header + text + "\n")


def write_mesh(case, cells, cyclic):
    corners = " ".join(f"({x} {y} {z})" for z in "01" for x, y in ("00", "10", "11", "01"))
    write(
        case,
        "blockMeshDict",
        f"""vertices ({corners});
        blocks (hex (0 1 2 3 4 5 6 7) ({cells}) simpleGrading (1 3 1));
        defaultPatch {{ name walls; type wall; }}
        boundary ({CYCLIC if cyclic else ""});""",
    )
    schemes = ("ddt", "grad", "div", "interpolation", "snGrad")
    laplacian = "laplacianSchemes { default Gauss linear uncorrected; }\n"
    write(case, "fvSchemes", laplacian + "\n".join(f"{name}Schemes {{}}" for name in schemes))
    write_controls(case, {}, 1, "")


def write_controls(case, entries, steps, more):
    usual = "solver PCGBandit; tolerance 1e-11; relTol 0;"
    solvers = "\n".join(f"{name} {{ {usual} {keys} }}" for name, keys in entries.items())
    write(case, "fvSolution", f"solvers {{\n{solvers}\n}}")
    write(
        case,
        "controlDict",
        f"""application probe; libs ("libPCGBandit.so"); randomSeed 1; writePrecision 17;
        startFrom startTime; startTime 0; stopAt endTime; endTime {steps}; deltaT 1;
        writeControl timeStep; writeInterval 1000000; {more}""",
    )


class ProbeTrial(trials.Trial):
    @property
    def results(self):
        """For each entry, what it gave in each step."""
        results = defaultdict(list)
        for line in self.log.splitlines():
            if line.startswith("probe "):
                _, name, *numbers = line.split()
                results[name].append(Probed(*map(float, numbers)))
        return dict(results)

    def assert_right(self, entries):
        assert self.results.keys() == entries.keys()
        wrong = {name: r for name, all in self.results.items() for r in all if not r.error < 1e-6}
        assert not wrong and not self.missed
