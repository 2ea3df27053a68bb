"""Lets us see, change or stop each OpenFOAM program that a script starts, before it begins.

The script itself, its PATH and its `mpirun` stay as they are. gate.cpp is the other end:
a small library that is preloaded into the script's processes.
"""

import hashlib
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.home import locked
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.scripts import AS_IT_IS

VARIABLE, ORIGINAL = "PCGBANDIT_GATE", "PCGBANDIT_ORIGINAL"


@dataclass(frozen=True)
class Program:
    """One process of an OpenFOAM program. Each rank of a parallel run is one."""

    name: str
    executable: str
    arguments: list[str]
    folder: Path
    environment: dict[str, str]

    def option(self, name: str) -> str:
        """The word after an option, or an empty one."""
        pairs = zip(self.arguments, self.arguments[1:], strict=False)
        return next((value for word, value in pairs if word == name), "")

    @property
    def case(self) -> Case:
        return Case((self.folder / self.option("-case")).resolve())


def without_option(arguments: list[str], name: str) -> list[str]:
    """Less that option and its value."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if name not in (before, word)]


class Gate:
    """Calls `begin` and `end` for each program, one at a time, while the program waits.

    `begin` may return a command to run in the program's place. If either raises, the gate is shut:
    no program gets through any more, and `check` raises the same in the caller's thread.
    """

    def __init__(
        self, begin: Callable[[Program], list[str] | None], end: Callable[[Program], None]
    ) -> None:
        self._handlers: dict[str, Callable[[Program], list[str] | None]]
        self._handlers = {"begin": begin, "end": end}
        self._raised: Exception | None = None

    def check(self) -> None:
        if self._raised:
            raise self._raised

    @contextmanager
    def open(self, foam: Installation, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Yields the environment whose programs pass the gate."""
        preload = ":".join(filter(None, [str(library(foam)), environment.get("LD_PRELOAD")]))
        # A socket's path has at most 107 bytes, which a job's TMPDIR can exceed.
        with (
            tempfile.TemporaryDirectory(prefix="pcgbandit-", dir="/tmp") as folder,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            listener.bind(address := f"{folder}/gate")
            listener.listen(socket.SOMAXCONN)
            thread = threading.Thread(target=self._serve, args=(listener,), daemon=True)
            thread.start()
            try:
                yield {**environment, "LD_PRELOAD": preload, VARIABLE: address}
            finally:
                listener.shutdown(socket.SHUT_RDWR)
                thread.join()

    def _serve(self, listener: socket.socket) -> None:
        with ExitStack() as held, suppress(OSError):  # Until the listener is shut down
            while True:
                connection = listener.accept()[0]
                with suppress(OSError), connection.makefile("rb") as stream:
                    if answer := self._answer(stream.read()):
                        connection.sendall(b"".join(os.fsencode(w) + b"\0" for w in answer))
                # Unanswered, it waits for its script to be ended, and then exits.
                held.enter_context(connection) if self._raised else connection.close()

    def _answer(self, message: bytes) -> list[str] | None:
        words = os.fsdecode(message).split("\0")[:-1]
        if self._raised or len(words) < 5:  # It was killed while it spoke.
            return None
        event, executable, folder, count, *rest = words
        command, variables = rest[: int(count)], rest[int(count) :]
        environment = {key: value for key, _, value in (each.partition("=") for each in variables)}
        program = Program(Path(command[0]).name, executable, command[1:], Path(folder), environment)
        try:
            if event == "leave":
                raise UserError(
                    f"The script went to {folder}, where it would change the original instead of "
                    f"the copy, so it was stopped. Make it use relative paths. {AS_IT_IS}"
                )
            return ["go", *(self._handlers[event](program) or ())]
        except Exception as error:
            self._raised = error
            return None


def library(foam: Installation) -> Path:
    """Built at its first use, in a tenth of a second."""
    source = Path(__file__).with_suffix(".cpp")
    built = foam.folder / f"libgate-{hashlib.sha256(source.read_bytes()).hexdigest()[:8]}.so"
    if not built.exists():
        with locked(built):
            staged = built.with_suffix(".new")
            flags = ["-shared", "-fPIC", "-O1", "-fno-exceptions", "-nostdlib"]
            command = [foam.toolchain.compiler, *flags, str(source), "-lc", "-o", str(staged)]
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise UserError(f"{source} did not build. Run `pcgbandit doctor`.\n{done.stderr}")
            staged.replace(built)
    return built
