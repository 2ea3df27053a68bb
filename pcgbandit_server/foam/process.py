"""Runs one command in a case through PyFoam, and can stop all that it started."""

import contextlib
import io
import logging
import os
import re
import shlex
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PyFoam.Basics.LineReader import LineReader
from PyFoam.Execution.BasicRunner import BasicRunner
from PyFoam.Infrastructure import Logging
from PyFoam.RunDictionary.SolutionDirectory import NoTouchSolutionDirectory

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.logs import tail

TICK_SECONDS = 0.2
GRACE_SECONDS = 5.0

# Otherwise PyFoam keeps a journal in ~/.pyFoam, and fails where that is read-only.
Logging._definedLoggers.append("general")
logging.getLogger("general").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Outcome:
    name: str
    log: Path
    returncode: int
    seconds: float
    timed_out: bool

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out

    def check(self) -> "Outcome":
        if self.ok:
            return self
        if self.timed_out:
            how = f"was stopped after {self.seconds:.0f} s"
        elif self.returncode < 0:
            how = f"was ended by a signal ({signal.strsignal(-self.returncode)})"
        else:
            how = f"failed with exit status {self.returncode}"
        raise UserError(f"{self.name} {how}. {tail(self.log)}")


class _BufferedReader(LineReader):
    """PyFoam's own reads a byte at a time, which slows the solver, and gives up on non-UTF-8."""

    text: io.TextIOWrapper | None = None

    def read_and_interrupt(self, fh: Any) -> tuple[bool, bool]:
        self.text = self.text or io.TextIOWrapper(io.BufferedReader(fh), "utf-8", "replace")
        return super().read_and_interrupt(self.text)


class _Runner(BasicRunner):
    def __init__(self, shell_line: str, folder: Path, log: Path) -> None:
        self.folder = folder
        super().__init__([shell_line], silent=True, server=False, writeState=False, logname="-")
        self.dir, self.logFile = str(folder), str(log)
        self.run.reader = _BufferedReader(stripAllSpaces=False)
        self.run.daemon = True  # It lingers for two seconds after the process has ended.
        self.run.isLinux = False  # Turns off a memory watch that prints when a process ends.
        self.failure: Exception | None = None

    def getSolutionDirectory(self, archive: None = None) -> NoTouchSolutionDirectory:
        return NoTouchSolutionDirectory(str(self.folder))

    def follow(self) -> None:
        try:
            self.start()
        except Exception as error:  # Such as a full disk. The caller's thread raises it.
            self.failure = error


def execute(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    *,
    name: str | None = None,
    limit: float | None = None,
    tick: Callable[[], None] | None = None,
) -> Outcome:
    """Run `command` in `folder`, into `log.NAME`, calling `tick` a few times a second.

    Whatever it started is stopped after `limit` seconds, on an exception and at its own end.
    """
    name = name or Path(command[0]).name
    log = folder / f"log.{name}"
    removed = [f"-u{key}" for key in os.environ if key not in environment]
    changed = [f"{key}={new}" for key, new in environment.items() if os.environ.get(key) != new]
    words = shlex.join(["setsid", "env", *removed, *changed, *command])
    with plain_path(folder) as path:
        runner = _Runner(f"cd {shlex.quote(str(path))} && exec {words} </dev/null", folder, log)
        # In its own thread PyFoam never sees a Ctrl-C, which it would swallow.
        follower = threading.Thread(target=runner.follow, daemon=True)
        start, timed_out = time.perf_counter(), False
        try:
            follower.start()
            while follower.is_alive() and not timed_out:
                follower.join(TICK_SECONDS)
                if tick:
                    tick()
                if runner.run.status is not None:  # It has ended; a child may hold its output.
                    _signal_group(runner, signal.SIGTERM)
                timed_out = follower.is_alive() and time.perf_counter() - start > (limit or 1e99)
            seconds = time.perf_counter() - start
        finally:
            _stop(runner, follower)
    if runner.failure:
        raise runner.failure
    return Outcome(name, log, runner.run.run.wait(), seconds, timed_out)


def _stop(runner: _Runner, follower: threading.Thread) -> None:
    if not follower.is_alive() and not runner.failure:
        runner.run.run.wait()  # Its output has closed: let it have its own exit status.
    deadline = time.monotonic() + GRACE_SECONDS
    while follower.is_alive() and not _signal_group(runner, signal.SIGTERM):
        follower.join(0.01)  # It has not started yet, or has just ended.
        if time.monotonic() > deadline:
            break
    follower.join(GRACE_SECONDS)
    _signal_group(runner, signal.SIGKILL if follower.is_alive() else signal.SIGTERM)


def _signal_group(runner: _Runner, number: int) -> bool:
    try:
        os.killpg(runner.run.run.pid, number)
    except (AttributeError, ProcessLookupError):
        return False
    return True


@contextlib.contextmanager
def plain_path(folder: Path) -> Iterator[Path]:
    """A path to `folder` that OpenFOAM accepts: it aborts in a folder named with a space."""
    folder = folder.resolve()
    if not re.search(r"""[\s'"$:]""", str(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="pcgbandit-") as scratch:
        (Path(scratch) / "case").symlink_to(folder)
        yield Path(scratch) / "case"
