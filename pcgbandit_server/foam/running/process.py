"""Runs one command in a case through PyFoam, and can stop all that it started."""

import contextlib
import math
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.running.logs import tail
from pcgbandit_server.foam.running.pyfoam import Runner

TICK_SECONDS = 0.2
# Standard input is a pipe from this process: if we are killed, it closes and the command ends too.
GUARD = 'exec 3<&0; ( (read _ <&3; kill -TERM 0) >/dev/null 2>&1 & ); exec "$@" </dev/null 3<&-'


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


def execute(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    *,
    name: str | None = None,
    log: Path | None = None,
    limit: float | None = None,
    tick: Callable[[], None] | None = None,
    hung: Callable[[Path], bool] = lambda _: False,
    abrupt: tuple[type[Exception], ...] = (),
) -> Outcome:
    """Run `command` in `folder`, into `log.NAME`, calling `tick` a few times a second.

    Whatever it started is stopped after `limit` seconds, once `hung` says so of its log, on an
    exception and at its own end.
    After one of the `abrupt` exceptions it is killed, so that a script's traps do not run.
    """
    name = name or Path(command[0]).name
    log = log or folder / f"log.{name}"
    removed = [f"-u{key}" for key in os.environ if key not in environment]
    changed = [f"{key}={new}" for key, new in environment.items() if os.environ.get(key) != new]
    words = shlex.join(["setsid", "sh", "-c", GUARD, "sh", "env", *removed, *changed, *command])
    with plain_path(folder) as path:
        runner = Runner(f"cd {shlex.quote(str(path))} && exec {words}", folder, log)
        start, finished = time.perf_counter(), False
        try:
            # In a thread of its own PyFoam never sees a Ctrl-C, which it would swallow.
            threading.Thread(target=runner.follow, daemon=True).start()
            deadline = start + (limit or math.inf)
            finished = _wait(runner, lambda: time.perf_counter() > deadline or hung(log), tick)
            seconds = time.perf_counter() - start
        except abrupt:
            runner.signal_group(signal.SIGKILL)
            raise
        finally:
            runner.signal_group(signal.SIGTERM) if finished else runner.stop()
    return Outcome(name, log, runner.run.run.wait(), seconds, timed_out=not finished)


def _wait(runner: Runner, give_up: Callable[[], bool], tick: Callable[[], None] | None) -> bool:
    """Whether the command ended in time. PyFoam calls a failure OK, so ask the process itself."""
    while not give_up():
        if runner.output_closed.wait(TICK_SECONDS):
            if runner.failure:
                raise runner.failure
            with contextlib.suppress(subprocess.TimeoutExpired):
                runner.run.run.wait(TICK_SECONDS)
                return True
        elif runner.run.status is not None:  # It has ended, but a child still holds its output.
            runner.signal_group(signal.SIGTERM)
        if tick:
            tick()
    return False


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
