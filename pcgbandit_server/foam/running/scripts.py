"""Runs a case's own scripts, with stand-ins on PATH for the commands that we must control."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.running import resolution
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.logs import end_of, tail
from pcgbandit_server.foam.running.process import Outcome, execute

# A script's parallel steps run in serial, so that it can then be decomposed for any number of
# ranks. What it does to the files of processor0, it does to the case itself.
SERIAL = {
    "mpirun": """
while [ $# -gt 0 ]; do case $1 in -* | [0-9]*) shift ;; *) break ;; esac; done
for word; do shift; [ "$word" = -parallel ] || set -- "$@" "$word"; done
exec "$@"
""",
    "decomposePar": "[ -e processor0 ] || ln -s . processor0",
    "redistributePar": "[ -e processor0 ] || ln -s . processor0",
    "reconstructPar": "",
    "reconstructParMesh": "",
}
SERIAL["mpiexec"] = SERIAL["mpirun"]
# Each command has a process group of its own, so `kill 0` ends just the script.
STOP = 'pwd -P > "${0%/*}/stopped-in"; kill -TERM 0'
FAILURE = re.compile(
    r"FOAM FATAL|BAD TERMINATION|error::printStack|: (command )?not found$", re.MULTILINE
)


@dataclass(frozen=True)
class StandIns:
    folder: Path
    environment: dict[str, str]

    def add(self, name: str, body: str) -> None:
        (self.folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.folder / name).chmod(0o755)

    def read(self, name: str) -> str:
        file = self.folder / name
        return os.fsdecode(file.read_bytes()).rstrip("\n") if file.exists() else ""

    def raise_refusal(self) -> None:
        if message := self.read("refusal"):
            raise UserError(message if message.startswith("--") else f"blockMesh failed:{message}")


@contextmanager
def stand_ins(environment: Mapping[str, str], factor: float) -> Iterator[StandIns]:
    """An environment in which blockMesh works at `factor` times the resolution."""
    with tempfile.TemporaryDirectory(prefix="pcgbandit-") as name:
        path = environment["PATH"]
        ours = StandIns(Path(name), {**environment, "PATH": name + os.pathsep + path})
        if factor != 1:
            real = shutil.which("blockMesh", path=path) or "/blockMesh"
            scale = shlex.join([sys.executable, "-Pm", resolution.__name__, str(factor), real])
            ours.add(
                "blockMesh",
                f'{scale} "$@" 2> "${{0%/*}}/errors" && exec touch "${{0%/*}}/scaled"\n'
                'tee "${0%/*}/refusal" < "${0%/*}/errors" >&2; kill -TERM 0',
            )
        try:
            yield ours
        except UserError:
            ours.raise_refusal()
            raise
        if factor != 1 and not (ours.folder / "scaled").exists():
            raise resolution.refuse("the case's scripts never ran blockMesh")


def script_text(folder: Path) -> str:
    """Allrun, and those of the case's other scripts that it leads to."""
    text, others = "", set(_scripts(folder))
    called = {folder / "Allrun"} & others
    while called:
        text += "".join(file.read_text(errors="replace") for file in called)
        others -= called
        called = {file for file in others if re.search(rf"{re.escape(file.name)}(?![\w.-])", text)}
    return text


def run_allrun(
    folder: Path, ours: StandIns, limit: float | None, tick: Callable[[], None] | None
) -> Outcome:
    """Run all of Allrun. It exits with 0 whatever happens to its steps, so read their logs."""
    outcome = _allrun(folder, ours, limit, tick)
    _check_logs(folder, solvers_in(folder), outcome)
    if "FOAM FATAL" in end_of(outcome.log):  # From a step that has no log of its own.
        raise UserError(f"A step of Allrun failed. {tail(outcome.log)}")
    return outcome.check()


def run_until_solver(
    folder: Path, ours: StandIns, limit: float | None, tick: Callable[[], None] | None
) -> Path:
    """Run Allrun in serial up to the start of its solver, and return the case that it is in."""
    solvers = solvers_in(folder)
    for name, body in (SERIAL | dict.fromkeys(solvers, STOP)).items():
        ours.add(name, body)
    outcome = _allrun(folder, ours, limit, tick)
    for parent, folders, _ in os.walk(folder):
        link = Path(parent, "processor0")
        if "processor0" in folders and link.is_symlink():
            link.unlink()
    _check_logs(folder, set(), outcome)
    if not (case := ours.read("stopped-in")):
        outcome.check()
        raise UserError(
            f"{folder / 'Allrun'} ended without starting the `application` of its controlDict. "
            f"Make the two name the same solver. {tail(outcome.log)}"
        )
    for log in Path(case).glob("log.*"):
        if not log.stat().st_size:  # The solver's: with it there, runApplication would skip.
            log.unlink()
    return folder / Path(case).relative_to(folder.resolve())


def solvers_in(folder: Path) -> set[str]:
    if Case(folder).exists:
        return {Case(folder).application}
    # Sub-cases that only make a mesh name a utility, and a template may be incomplete.
    text = "".join(file.read_text(errors="replace") for file in folder.rglob("controlDict*"))
    return set(re.findall(r"^\s*application\s+(\w*Foam)\s*;", text, re.MULTILINE))


def _scripts(folder: Path) -> Iterator[Path]:
    for file in filter(Path.is_file, folder.rglob("All*")):
        with file.open("rb") as stream:
            marked = stream.read(5).removeprefix(BOM_UTF8).startswith(b"#!")
        if marked or file.name.startswith("Allrun"):
            yield file


def _allrun(
    folder: Path, ours: StandIns, limit: float | None, tick: Callable[[], None] | None
) -> Outcome:
    for script in _scripts(folder):  # Undo what a zip file or a Windows editor does to them.
        script.write_bytes(script.read_bytes().removeprefix(BOM_UTF8).replace(b"\r\n", b"\n"))
        script.chmod(script.stat().st_mode | 0o100)
    return execute(["./Allrun"], folder, ours.environment, limit=limit, tick=tick)


def _check_logs(folder: Path, solvers: set[str], outcome: Outcome) -> None:
    if outcome.timed_out:
        outcome.check()
    logs = [*folder.rglob("log.*"), *folder.rglob("log"), *folder.rglob("*.log")]
    logs = [log for log in logs if log.is_file() and log != outcome.log]
    for log in sorted(logs, key=lambda log: log.stat().st_mtime_ns):
        step, text = log.name.removeprefix("log.").split(".")[0], end_of(log)
        unfinished = step in solvers and not re.search(r"^End\b", text, re.MULTILINE)
        if unfinished or FAILURE.search(text):
            raise UserError(f"{step} failed. {tail(log)}")
