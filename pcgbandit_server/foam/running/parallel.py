"""Decomposes a case, and starts its solver on several ranks."""

from collections.abc import Mapping
from pathlib import Path

from pcgbandit_server.foam.editing import read_dictionary, set_entries
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import NUMBER, Case
from pcgbandit_server.foam.running.process import Outcome, execute

HEADER = "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"
SCHEDULERS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE", "HYDRA_HOST_FILE")
ONE_MACHINE = {"UCX_TLS": "self,sm", "HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo"}


def decompose(foam: Installation, case: Path, ranks: int, limit: float | None = None) -> None:
    """Keep the case's constraints, and its method too if that is set up for `ranks` parts."""
    top = case / "system/decomposeParDict"
    regions = [file.with_name(top.name) for file in case.glob("system/*/fvSchemes")]
    for file in (top, *regions):
        if not file.exists():
            file.write_text(HEADER)
        if read_dictionary(file).text("numberOfSubdomains") != str(ranks):
            entries = {"numberOfSubdomains": str(ranks), "method": "scotch"}
            set_entries(file, {**entries, "regions": None, "distributed": None})
    command = ["decomposePar", *Case(case).all_regions]
    # With several threads, Scotch cuts the same mesh differently from one run to the next.
    execute(command, case, {"SCOTCH_PTHREAD_NUMBER": "1"} | foam.environment, limit=limit).check()


def reconstruct(foam: Installation, case: Path) -> Outcome:
    if any(NUMBER.fullmatch(file.parts[-3]) for file in case.glob("p*0/*/polyMesh/faces*")):
        execute(["reconstructParMesh", *Case(case).all_regions], case, foam.environment)
    return execute(["reconstructPar", *Case(case).all_regions], case, foam.environment)


def mpirun(environment: Mapping[str, str], ranks: int) -> list[str]:
    oversubscribe = ["--oversubscribe"] * ("openmpi" in environment.get("FOAM_MPI", ""))
    return ["mpirun", *oversubscribe, "-n", str(ranks)]


def mpi_environment(foam: Installation) -> dict[str, str]:
    """`foam.environment`, for ranks that all run on this machine.

    In a batch job the scheduler places the ranks, and nothing is changed.
    """
    environment = foam.environment
    if not foam.openfoam.from_conda or any(name in environment for name in SCHEDULERS):
        return environment
    return ONE_MACHINE | environment
