"""The folder that holds all that we download and build, which many processes may share."""

import errno
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from pcgbandit_server.errors import UserError

# What flock gives on Lustre mounted without it, and on NFS without its lock service.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def home() -> Path:
    """Return `PCGBANDIT_HOME`, by default the user's data folder."""
    given = os.environ.get("PCGBANDIT_HOME")
    folder = Path(given or platformdirs.user_data_path("pcgbandit")).expanduser().resolve()
    if unusable := re.search(r"[^\w/.+@~-]", str(folder)):
        raise UserError(
            f"OpenFOAM's wmake cannot build in {folder}, whose path holds {unusable[0]!r}. "
            "Set PCGBANDIT_HOME to a folder without spaces or punctuation."
        )
    return folder


def digest(identity: object) -> str:
    """A short name for whatever `identity` describes."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:8]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from changing `folder`, which need not exist yet."""
    import filelock  # Slow to load, and only a build needs it.

    # A lock that is only a file would outlast a job that the scheduler kills.
    lock = filelock.FileLock(f"{folder}.lock", fallback_to_soft=False)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            print(f"Waiting for another pcgbandit to finish with {folder}", file=sys.stderr)
            lock.acquire()
    except OSError as error:
        if error.errno in NO_FLOCK:
            raise UserError(
                f"The file system of {folder.parent} has no flock, which keeps two builds apart. "
                "Set PCGBANDIT_HOME to a folder on one that has, such as your home folder."
            ) from None
        raise UserError(
            f"Cannot write in {folder.parent}: {error.strerror}. "
            "Set PCGBANDIT_HOME to a folder that you can write."
        ) from None
    try:
        yield
    finally:
        lock.release()
