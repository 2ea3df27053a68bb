"""Decomposes and reconstructs a case, and starts its solver on several ranks."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from pcgbandit_server.foam.editing import read_dictionary, set_entries
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import PROCESSOR, Case
from pcgbandit_server.foam.running.process import execute

HEADER = "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"
SCHEDULERS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE", "HYDRA_HOST_FILE")
ONE_MACHINE = {"UCX_TLS": "self,sm", "HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo"}


def decompose(
    foam: Installation,
    case: Path,
    ranks: int,
    limit: float | None = None,
    variables: Mapping[str, str] | None = None,
) -> None:
    """Keep the case's constraints, and its method too if that is set up for `ranks` parts."""
    top = case / "system/decomposeParDict"
    regions = [file.with_name(top.name) for file in case.glob("system/*/fvSchemes")]
    for file in (top, *regions):
        if not any(file.parent.glob(f"{file.name}.gz")) and not file.exists():
            file.write_text(HEADER)
        if read_dictionary(file).text("numberOfSubdomains") != str(ranks):
            entries = {"numberOfSubdomains": str(ranks), "method": "scotch"}
            stale = dict.fromkeys(
                ["regions", "distributed", "coeffs", "scotchCoeffs", "decomposer"]
            )
            set_entries(file, entries | stale)
    # With several threads, Scotch cuts the same mesh differently from one run to the next.
    environment = {"SCOTCH_PTHREAD_NUMBER": "1", **foam.environment, **(variables or {})}
    _for_each_region(["decomposePar"], Case(case), environment, limit)


def state_ranks(case: Case) -> None:
    """A solver refuses processor folders that decomposeParDict does not agree with."""
    file = case.path / "system/decomposeParDict"
    stated = case.processors and file.exists() and read_dictionary(file).text("numberOfSubdomains")
    if stated and stated != str(case.ranks):
        set_entries(file, {"numberOfSubdomains": str(case.ranks)})


def reconstruct(
    foam: Installation,
    case: Case,
    times: list[str],
    limit: float | None = None,
    variables: Mapping[str, str] | None = None,
) -> None:
    """The fields at the `times` that these options choose, and any mesh made in parallel."""
    environment, part = {**foam.environment, **(variables or {})}, case.parts[0]
    meshes = {
        file.parent for file in (*part.glob("*/polyMesh/faces*"), *part.glob("*/*/polyMesh/faces*"))
    }
    made = {mesh.relative_to(part).parts[0] for mesh in meshes if not _is_decomposed(mesh, case)}
    for instance in sorted(made, key=lambda name: -1 if name == "constant" else float(name)):
        chosen = ["-constant", "-time", "none"] if instance == "constant" else ["-time", instance]
        if not foam.openfoam.org:
            command = ["reconstructParMesh", *chosen]
        else:  # Its reconstructPar makes the mesh too.
            command = ["reconstructPar", *chosen[: 1 if instance == "constant" else 2], "-noFields"]
        _for_each_region([*command, *file_handler(case)], case, environment, limit)
    _for_each_region(["reconstructPar", *times, *file_handler(case)], case, environment, limit)


def _is_decomposed(mesh: Path, case: Case) -> bool:
    """Whether it is just a part of the serial mesh. decomposePar writes the addressing last."""
    serial = case.path / mesh.relative_to(case.parts[0])
    written, addressed = (
        [
            file.stat().st_mtime_ns
            for name in names
            for file in mesh.glob(f"{name}*")
            if file.is_file()
        ]
        for names in (("points", "faces", "owner"), ("cellProcAddressing",))
    )
    return any(serial.glob("faces*")) and bool(addressed) and max(written) <= max(addressed)


def remove_decomposition(case: Case) -> None:
    for path in case.path.iterdir():
        if PROCESSOR.fullmatch(path.name):
            path.unlink() if path.is_symlink() else shutil.rmtree(path)


def _for_each_region(
    command: list[str], case: Case, environment: Mapping[str, str], limit: float | None
) -> None:
    choices = [["-allRegions"]]
    listed = any(case.path.glob("constant/regionProperties*"))
    if not listed and case.named_application != "foamMultiRun":
        meshes = {
            mesh.parent.name
            for part in (case.path, case.parts[0])
            for mesh in part.glob("constant/*/polyMesh")
        }
        named = sorted(name for name in meshes if (case.path / "system" / name).is_dir())
        choices = [[], *(["-region", name] for name in named)]
    for choice in choices:
        name = ".".join([command[0], *choice[1:]])
        execute([*command, *choice], case.path, environment, name=name, limit=limit).check()


def file_handler(case: Case) -> list[str]:
    """The options with which a program finds a collated case, however that was asked for."""
    matches = [PROCESSOR.fullmatch(path.name) for path in case.processors]
    writers = [match["first"] for match in matches if match and match["first"]]
    ranges = ["-ioRanks", f"({' '.join(writers)})"] if writers else []
    return ["-fileHandler", "collated", *ranges] if case.collated else []


def mpirun(environment: Mapping[str, str], ranks: int) -> list[str]:
    oversubscribe = ["--oversubscribe"] * ("openmpi" in environment.get("FOAM_MPI", ""))
    return ["mpirun", *oversubscribe, "-n", str(ranks)]


def local_cores() -> int | None:
    """The cores that ranks may use. None in a batch job, where the scheduler places them."""
    return None if any(name in os.environ for name in SCHEDULERS) else len(os.sched_getaffinity(0))


def mpi_environment(foam: Installation) -> dict[str, str]:
    """`foam.environment`, in which conda-forge's MPICH stays off the network outside a job."""
    local = foam.openfoam.from_conda and local_cores()
    return (ONE_MACHINE if local else {}) | foam.environment
