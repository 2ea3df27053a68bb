"""The folder that holds all that we download and build, which many processes may share."""

import fcntl
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from pcgbandit_server.errors import UserError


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


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from changing `folder`, which need not exist yet."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_name(folder.name + ".lock").open("w")
    except OSError as error:
        raise UserError(
            f"Cannot write in {folder.parent}: {error.strerror}. "
            "Set PCGBANDIT_HOME to a folder that you can write."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another pcgbandit to finish with {folder}", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
