"""Runs the solver of a prepared case."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.process import Outcome, execute
from pcgbandit_server.foam.running.progress import Progress


def solve(
    foam: Installation,
    case: Path,
    environment: Mapping[str, str] | None = None,
    *,
    limit: float | None = None,
    check: bool = True,
    progress: Progress | None = None,
    title: str | None = None,
) -> Outcome:
    """Run the case's application, with one rank for each processor folder.

    `environment` is added to the installation's, and `limit` is in seconds. With `check`, a
    failure or a cut-off raises UserError with the end of the log.
    """
    name, ranks = Case(case).application, len(Case(case).processors)
    complete = parallel.mpi_environment(foam) if ranks else foam.environment
    complete.update(environment or {})
    if not shutil.which(name, path=complete["PATH"]):
        raise UserError(
            f"The solver {name} is not on PATH. Build it for OpenFOAM {foam.openfoam.version}, "
            "or activate the installation that has it."
        )
    command = [*parallel.mpirun(complete, ranks), name, "-parallel"] if ranks else [name]
    with (progress or Progress()).follow(title or name, case, solving=True) as tick:
        outcome = execute(command, case, complete, name=name, limit=limit, tick=tick)
        return outcome.check() if check else outcome
