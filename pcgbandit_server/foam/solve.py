"""Runs the solver of a prepared case."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.logs import crashed_on_exit
from pcgbandit_server.foam.running.process import Outcome, execute
from pcgbandit_server.foam.running.progress import Progress


def solve(
    foam: Installation,
    case: Path,
    environment: Mapping[str, str] | None = None,
    *,
    command: Sequence[str] = (),
    limit: float | None = None,
    check: bool = True,
    progress: Progress | None = None,
    title: str | None = None,
) -> Outcome:
    """Run the case's application, or `command`, on the ranks that the case is decomposed for.

    `environment` is added to the installation's, and `limit` is in seconds. With `check`, a
    failure or a cut-off raises UserError with the end of the log.
    """
    solved = Case(case)
    name = solved.application
    complete = parallel.mpi_environment(foam) if solved.processors else foam.environment
    complete.update(environment or {})
    words = list(command or [name])
    if not shutil.which(words[0], path=complete["PATH"]):
        raise UserError(
            f"The solver {name} is not on PATH. Build it for OpenFOAM {foam.openfoam.version}, "
            "or activate the installation that has it."
        )
    if solved.processors:
        handler = [] if "-fileHandler" in words else parallel.file_handler(solved)
        words = [*parallel.mpirun(complete, solved.ranks), *words, *handler, "-parallel"]
    with (progress or Progress()).follow(title or name, case, solving=True) as tick:
        outcome = execute(
            words, case, complete, name=name, limit=limit, tick=tick, hung=crashed_on_exit
        )
        return outcome.check() if check else outcome


def solver_variables(
    foam: Installation, scripts: Mapping[str, str], steps: int | None
) -> dict[str, str]:
    """A script's variables, with a way to the plugin and the limit on steps that it enforces."""
    variables = {**scripts, **({"PCGBANDIT_STEPS": str(steps)} if steps else {})}
    if "LD_LIBRARY_PATH" in variables:
        variables["LD_LIBRARY_PATH"] += f"{os.pathsep}{foam.library.parent}"
    return variables
