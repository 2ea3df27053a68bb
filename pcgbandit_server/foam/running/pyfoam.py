"""PyFoam's runner and log parser, without the habits that do not suit a library."""

import io
import logging
import os
import signal
import threading
import time
from pathlib import Path
from typing import Any

# On import PyFoam calls tput twenty times, which complains wherever there is no terminal.
_popen, os.popen = os.popen, lambda *_: io.StringIO()  # type: ignore[assignment]
try:
    from PyFoam.Basics.LineReader import LineReader
    from PyFoam.Execution.BasicRunner import BasicRunner, BasicRunnerCheck
    from PyFoam.Infrastructure import Logging
    from PyFoam.RunDictionary.SolutionDirectory import NoTouchSolutionDirectory
finally:
    os.popen = _popen

# Otherwise it keeps a journal in ~/.pyFoam, and fails where that is read-only.
Logging._definedLoggers.append("general")
logging.getLogger("general").addHandler(logging.NullHandler())

GRACE_SECONDS = 5.0


def latest_time(log: str) -> float | None:
    """The simulated time that a solver's log has reached. Its last line may be unfinished."""
    times = map(BasicRunnerCheck().getTime, reversed(log.splitlines()[:-1]))
    return next((each for each in times if each is not None), None)


class _BufferedReader(LineReader):
    """PyFoam's own reads a byte at a time, which slows the solver, and gives up on non-UTF-8."""

    text: io.TextIOWrapper | None = None

    def read_and_interrupt(self, fh: Any) -> tuple[bool, bool]:
        self.text = self.text or io.TextIOWrapper(io.BufferedReader(fh), "utf-8", "replace")
        return super().read_and_interrupt(self.text)


class Runner(BasicRunner):
    def __init__(self, shell_line: str, folder: Path, log: Path) -> None:
        self.folder = folder
        super().__init__([shell_line], silent=True, server=False, writeState=False, logname="-")
        self.dir, self.logFile = str(folder), str(log)
        self.run.reader = _BufferedReader(stripAllSpaces=False)
        self.run.daemon = True  # It lingers for two seconds after the process has ended.
        self.run.isLinux = False  # Turns off a memory watch that prints when a process ends.
        self.failure: Exception | None = None
        # Not Thread.join: after a Ctrl-C there, Python takes the thread for dead (bpo-45274).
        self.output_closed = threading.Event()

    def getSolutionDirectory(self, archive: None = None) -> NoTouchSolutionDirectory:
        return NoTouchSolutionDirectory(str(self.folder))

    def follow(self) -> None:
        try:
            self.start()
        except Exception as error:  # Such as a full disk. The caller's thread raises it.
            self.failure = error
        self.output_closed.set()

    def signal_group(self, number: int) -> bool:
        """Whether any process of the command was there to take the signal."""
        try:
            os.killpg(self.run.run.pid, number)
        except (AttributeError, ProcessLookupError):
            return False
        return True

    def stop(self) -> None:
        """Ask once, so that mpirun can end its ranks, which are in groups of their own."""
        deadline = time.monotonic() + GRACE_SECONDS
        number = int(signal.SIGTERM)
        while time.monotonic() < deadline:
            if self.signal_group(number):
                number = 0
            elif self.output_closed.is_set():
                return
            time.sleep(0.01)
        self.signal_group(signal.SIGKILL)
