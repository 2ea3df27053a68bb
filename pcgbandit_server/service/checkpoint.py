"""Keeps what a shared server's groups have learned in a file, through restarts and kills."""

import itertools
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import filelock

from pcgbandit_server.errors import UserError
from pcgbandit_server.service.core import Core
from pcgbandit_server.store.files import write_whole

SAVE_SECONDS = 1.0
SAVE_SHARE = 0.01  # of the server's time at most, since no report is answered during an export

log = logging.getLogger(__name__)


class Checkpoint:
    """The one owner of a state folder. It restores `core` from there, and saves it when due."""

    def __init__(self, folder: Path, core: Core) -> None:
        self.core, self.file = core, folder / "groups.msgpack"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.lock = filelock.FileLock(folder / "lock")
            self.lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another server keeps its state in {folder}. "
                "Use that server, or give this one its own --state."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot keep the state in {folder}: {error.strerror}. Choose another --state."
            ) from None
        self._restore()
        self.saved, self.due, self.failing = core.changes, 0.0, False
        self.writer = ThreadPoolExecutor(1)  # A slow disk must not hold up the replies.
        self.writing: Future[None] | None = None

    def _restore(self) -> None:
        try:
            self.core.restore(self.file.read_bytes())
        except FileNotFoundError:
            pass
        except ValueError as error:
            names = (self.file.with_suffix(f".damaged-{n}.msgpack") for n in itertools.count(1))
            aside = self.file.rename(next(name for name in names if not name.exists()))
            log.warning("The groups start afresh, because %s. It is kept as %s", error, aside)

    def save_if_due(self) -> None:
        start = time.monotonic()
        idle = self.writing is None or self.writing.done()
        if idle and start >= self.due and self.core.changes != self.saved:
            self.writing = self.writer.submit(self._write, self.core.export(), self.core.changes)
            self.due = start + max(SAVE_SECONDS, (time.monotonic() - start) / SAVE_SHARE)

    def close(self) -> None:
        """Save what is left, and free the folder."""
        self.writer.shutdown()
        if self.core.changes != self.saved:
            self._write(self.core.export(), self.core.changes)
        self.lock.release()

    def _write(self, content: bytes, changes: int) -> None:
        try:
            write_whole(self.file, content)
        except UserError as error:
            if not self.failing:
                log.warning("%s Jobs are still served, and the last save is intact.", error)
            self.failing = True
            return
        if self.failing:
            log.info("Saved %s again", self.file)
        self.saved, self.failing = changes, False
