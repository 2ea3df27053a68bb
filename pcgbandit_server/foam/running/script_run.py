"""Runs a case's script as it is, behind the gate: to its end, or until it starts its solver."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import parallel, scripts
from pcgbandit_server.foam.running.case import MODULAR, NUMBER, PROCESSOR, Case
from pcgbandit_server.foam.running.gate import ORIGINAL, Gate, Program
from pcgbandit_server.foam.running.logs import end_of, tail
from pcgbandit_server.foam.running.process import Outcome, execute
from pcgbandit_server.foam.running.progress import Tick
from pcgbandit_server.foam.running.resolution import Scaler
from pcgbandit_server.foam.running.workspace import Workspace

FAILURE = re.compile(
    r"FOAM FATAL|BAD TERMINATION|error::printStack|: (command )?not found$", re.MULTILINE
)
# A batch script begins by going to the folder that it was submitted from.
SUBMIT_FOLDERS = ("SLURM_SUBMIT_DIR", "PBS_O_WORKDIR", "LS_SUBCWD", "SGE_O_WORKDIR")
_QUERIES = ("foamDictionary", "foamListTimes", "foamListRegions")
_NO_RUN = ("-postProcess", "-dry-run", "-help", "-doc", "-list")
# Converters, and the programs that only give another solver its first fields
_NO_SOLVER = re.compile(r"\w+ToFoam|\w*[pP]otentialFoam|\w+2[fF]oam")


class Stop(Exception):
    """Raised by `at_solver` to end the script there."""


class ScriptRun:
    """`at_solver` is called before each process of a solver, and may return another command."""

    def __init__(
        self,
        foam: Installation,
        workspace: Workspace,
        at_solver: Callable[[Program], list[str] | None],
    ) -> None:
        self.foam, self.workspace, self.at_solver = foam, workspace.root.resolve(), at_solver
        self.scaler = Scaler(workspace.factor)
        self._variables = dict.fromkeys(SUBMIT_FOLDERS, str(workspace.top.resolve()))
        if workspace.original != workspace.root:
            self._variables[ORIGINAL] = str(workspace.original)
        self.programs: list[str] = []
        """The names of those that have begun, in order and without repeats."""
        self.solvers: set[str] = set()
        self._decomposed: dict[Path, object] = {}

    def is_as_decomposed(self, case: Case) -> bool:
        """Whether the processor folders hold just what decomposePar made of the serial case."""
        return self._decomposed.get(case.path.resolve()) == _state(case)

    def command(
        self,
        words: Sequence[str],
        folder: Path,
        name: str,
        limit: float | None,
        tick: Tick | None,
    ) -> Outcome | None:
        """Run it into `log.NAME`. None if `at_solver` stopped it."""
        gate = Gate(self._begin, self._end)

        def watch() -> None:
            gate.check()
            if tick:
                tick()

        # The log is kept elsewhere meanwhile, since a script may begin by cleaning the case.
        with (
            tempfile.TemporaryDirectory(prefix="pcgbandit-") as scratch,
            gate.open(
                self.foam, parallel.mpi_environment(self.foam) | self._variables
            ) as environment,
            suppress(Stop),
        ):
            log, kept = Path(scratch, "log"), folder / f"log.{name}"
            try:
                outcome = execute(
                    words,
                    folder,
                    environment,
                    name=name,
                    log=log,
                    limit=limit,
                    tick=watch,
                    abrupt=(Stop, UserError),
                )
            finally:
                with suppress(FileNotFoundError):
                    shutil.move(log, kept)
            gate.check()
            return replace(outcome, log=kept)
        return None

    def script(self, script: Path, limit: float | None, tick: Tick | None) -> Outcome | None:
        """A script exits with 0 whatever happens to its steps, so their logs are read too."""
        for file in scripts.reached_from(script):  # A zip file does not keep the permission.
            file.chmod(file.stat().st_mode | 0o100)
        earlier = _logs(self.workspace)
        outcome = self.command([f"./{script.name}"], script.parent, script.name, limit, tick)
        if outcome and outcome.timed_out:
            outcome.check()
        own = script.with_name(f"log.{script.name}")
        logs = _logs(self.workspace)
        for log in sorted(logs, key=logs.__getitem__):
            if logs[log] == earlier.get(log) or log == own.resolve():
                continue
            step, text = log.name.removeprefix("log.").split(".")[0], end_of(log)
            unfinished = step in self.solvers and not re.search(r"^End\b", text, re.MULTILINE)
            if (outcome and unfinished) or FAILURE.search(text):
                raise UserError(f"{step} failed. {tail(log)}")
        if "FOAM FATAL" in end_of(own):  # From a step that has no log of its own.
            raise UserError(f"A step of {script.name} failed. {tail(own)}")
        return outcome and outcome.check()

    def _begin(self, program: Program) -> list[str] | None:
        if program.name in _QUERIES or any(word.startswith(_NO_RUN) for word in program.arguments):
            return None
        case = program.case
        if not case.path.is_relative_to(self.workspace):
            raise UserError(
                f"The script starts {program.name} in {case.path}, outside its copy, so it was "
                f"stopped. Make it use relative paths. {scripts.AS_IT_IS}"
            )
        command = None
        if program.name == "blockMesh":
            command = self.scaler.begin(program)
        elif self._is_solver(program):
            self._require_our_openfoam(program)
            command = self.at_solver(program)
            self.solvers.add(program.name)
        if program.name not in self.programs:
            self.programs.append(program.name)
        return command

    def _end(self, program: Program) -> None:
        if program.name == "blockMesh":
            self.scaler.end(program)
        elif program.name == "decomposePar" and program.case.exists:
            self._decomposed[program.case.path] = _state(program.case)

    def _is_solver(self, program: Program) -> bool:
        """A case that only makes a mesh names a utility as its application."""
        if not program.case.exists:
            return False
        if program.name in MODULAR:
            return True
        if program.name != program.case.named_application:
            return program.name.endswith("Foam") and not _NO_SOLVER.fullmatch(program.name)
        shipped = Path(program.executable).is_relative_to(self.foam.openfoam.root.resolve())
        alone = program.case.path == self.workspace
        return (
            (program.name.endswith("Foam") and "ToFoam" not in program.name) or alone or not shipped
        )

    def _require_our_openfoam(self, program: Program) -> None:
        ours, theirs = self.foam.openfoam.root, program.environment.get("WM_PROJECT_DIR")
        if theirs and os.path.realpath(theirs) != os.path.realpath(ours):
            raise UserError(
                f"The script uses the OpenFOAM in {theirs}, but the plugin is built for {ours}. "
                "Source the script's OpenFOAM in this shell, and give the command again."
            )


def _logs(folder: Path) -> dict[Path, int]:
    found = (log for pattern in ("log.*", "log", "*.log") for log in folder.rglob(pattern))
    return {log: log.stat().st_mtime_ns for log in found if log.is_file()}


def _state(case: Case) -> dict[Path, int]:
    """When each file of the mesh and the fields was last changed."""
    folders = [
        path
        for path in case.path.resolve().iterdir()
        if path.name == "constant" or NUMBER.fullmatch(path.name) or PROCESSOR.fullmatch(path.name)
    ]
    return {file: file.lstat().st_ctime_ns for folder in folders for file in folder.rglob("*")}
